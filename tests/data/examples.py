"""A small clean table, and short ways to build from it."""

import numpy as np
import pandas as pd

from pmshrink.data import Dataset


def clean(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.uniform(1, 5, rows),
            "z": rng.normal(size=rows),
            "g": rng.permutation(np.resize(["b", "a", "c"], rows)),
            "h": rng.permutation(np.resize(["v", "u"], rows)),
            "y": rng.normal(10, 1, rows),
        }
    )


def build(formula="y ~ .", table=None, **options):
    return Dataset.from_formula(formula, clean() if table is None else table, **options)


def term_names(dataset):
    return [term.name for term in dataset.design.terms]


def with_column(values, name="v"):
    return clean(len(values)).assign(**{name: values})
