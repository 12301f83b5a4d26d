"""The samplers, a folder each. They take a `Problem` and return a `Posterior`."""
