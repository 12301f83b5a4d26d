"""Frames for results that have a value for each grade or class."""

from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import match_labels
from pmshrink.families import Family


def class_index(family: Family) -> pd.Index:
    return pd.Index(family.classes, name="class")


def crossed(*axes: pd.Index) -> pd.MultiIndex:
    """Each of the last under each of those before. Levels keep this order, so lookups are quick."""
    codes, levels = zip(
        *(axis.to_flat_index().factorize(use_na_sentinel=False) for axis in axes), strict=True
    )
    every = [own.ravel() for own in np.meshgrid(*codes, indexing="ij")]
    return pd.MultiIndex(levels, every, names=[axis.name for axis in axes])


def class_position(family: Family, label: Any, option: str) -> int:
    (at,) = match_labels([label_of(label)], [label_of(each) for each in family.classes])
    if at < 0:
        raise ValueError(f"{option}={label!r} is not a class: {listed(family.classes, 12)}.")
    return int(at)


def as_labels(family: Family, codes: np.ndarray) -> Any:
    """An outcome's values as users know them."""
    return class_index(family).to_numpy()[codes.astype(np.intp)] if family.classes else codes


def prediction_columns(family: Family, means: Floats, prefix: str = "") -> dict[str, Any]:
    """For a table of rows. With classes: the likeliest, and each one's probability."""
    if not family.classes:
        return {f"{prefix}prediction": means}
    chances = {f"{prefix}probability[{c}]": means[:, k] for k, c in enumerate(family.classes)}
    return {f"{prefix}prediction": as_labels(family, means.argmax(axis=1))} | chances
