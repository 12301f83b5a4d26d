"""Automatic differentiation variational inference. It starts in `method.py`."""
