"""Judging predictions for held-out rows, for `select` and `evaluate` alike."""
