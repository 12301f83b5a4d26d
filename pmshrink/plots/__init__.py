"""Matplotlib plots of fits, selections and evaluations. Each returns its axes."""
