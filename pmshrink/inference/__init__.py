"""Samplers, one module each. They take a `Problem` and return a `Posterior`."""
