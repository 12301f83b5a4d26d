"""The No-U-Turn sampler. `method.py` runs it."""
