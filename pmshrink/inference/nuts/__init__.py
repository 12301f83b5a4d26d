"""The No-U-Turn sampler. It starts in `method.py`."""
