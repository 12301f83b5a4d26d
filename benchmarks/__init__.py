"""Speed and honesty benchmarks. Run each as `python -m benchmarks.NAME`."""
