"""Other software's draws, whose class axis may be absent, in any order, or without its baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import match_labels
from pmshrink.families import Family


def places_among(values: Iterable[Any], others: Iterable[Any] | None) -> Ints:
    """Find each value's position among the others by its label, or -1."""
    return match_labels(
        [*map(label_of, values)], [*map(label_of, () if others is None else others)]
    )


def are_labels(index: pd.Index | None) -> bool:
    """Tell whether an index holds labels: 0, 1, 2, ... may be mere positions."""
    return index is not None and not index.equals(pd.RangeIndex(len(index)))


def eta_by_predictor(eta: Floats, dataset: Dataset) -> Floats:
    """Check the shape of a user's `eta`, and give it as draws x rows x predictors."""
    rows, family = dataset.n_given, dataset.family
    if eta.shape[1:] == (rows, *family.axis.shape) and len(eta):
        return np.atleast_3d(eta)
    if family.axis.labels:
        raise ValueError(
            f"eta must be draws x {rows:,} rows x the classes {listed(family.classes, 12)}, but "
            f"its shape is {eta.shape}. A baseline class's linear predictor is 0."
        )
    advice = " Pass its transpose." if eta.ndim == 2 and len(eta) == rows else ""
    raise ValueError(
        f"eta must be draws x rows, with {rows:,} rows, but its shape is {eta.shape}.{advice}"
    )


def in_class_order(values: Floats, family: Family, labels: pd.Index | None) -> Floats:
    """Order the last axis as the family's classes, if its `labels` are those classes."""
    if not family.axis.labels or not are_labels(labels):
        return values
    found = places_among(family.classes, labels)
    return values[..., found] if (found >= 0).all() else values


def by_level_and_class(name: str, values: Floats, columns: pd.Index, family: Family) -> Floats:
    """Turn any (class, level) columns of a frame's draws into draws x levels x classes."""
    if columns.nlevels != 2 or not family.axis.labels:
        return values
    levels, of_class = columns.unique(1), places_among(columns.get_level_values(0), family.classes)
    cells = np.full((len(levels), len(family.classes)), -1)
    cells[levels.get_indexer(columns.get_level_values(1)), of_class] = np.arange(len(columns))
    if (of_class < 0).any() or (cells < 0).any() or cells.size != len(columns):
        raise ValueError(
            f"{name} must have one (class, level) column for each level and each of the classes "
            f"{listed(family.classes, 12)}."
        )
    return values[:, cells]


def with_baseline(values: Floats, family: Family, occurring: Ints) -> Floats:
    """Put zeros for a baseline class first on the last axis, and keep the `occurring` classes."""
    return np.insert(values, 0, 0, axis=-1)[..., occurring] if family.axis.labels else values
