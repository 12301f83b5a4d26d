"""What every layer needs: options, arrays, threads, memory and progress."""
