"""Gaps in the predictors. docs/missing.md has the methods.

The training rows' gaps are found by `gaps.py`, and imputed several times by `imputer.py`. A new
row's gaps are filled by the model in `gap_model.py`.
"""
