"""The collapsed Gibbs sampler. It starts in `method.py`, and its moves are in `_kernels/gibbs/`."""
