"""The class axis as users see it: a level of an index, or nothing if there are no classes.

Inside, a result has a last axis for grades, classes or linear predictors, if only of length 1.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import match_labels
from pmshrink.families import Family
from pmshrink.families.causes import Causes
from pmshrink.families.predictors import Label


def by_class(
    classes: Sequence[Label], index: pd.Index, name: str | None = None, *, last: bool = False
) -> pd.Index:
    """Give an index a first or `last` level of any classes. Its own level is then called `name`."""
    if not classes:
        return index
    axes = [pd.Index(classes, name="class"), index.to_flat_index().rename(name or index.name)]
    return crossed(*(axes[::-1] if last else axes))


def column_by_class(values: Floats, index: Any, classes: Sequence[Label], name: str) -> Any:
    """Make a frame of rows x classes, or a series of this name if there are no classes."""
    if not classes:
        return pd.Series(values.ravel(), index, name=name)
    return pd.DataFrame(values, index, pd.Index(classes, name="class"), copy=False)


def crossed(*axes: pd.Index) -> pd.Index:
    """Put each label of an axis under each of those before, unsorted but quick to look up."""
    if len(axes) == 1:
        return axes[0]
    codes, levels = zip(*(axis.factorize(use_na_sentinel=False) for axis in axes), strict=True)
    every = [own.ravel() for own in np.meshgrid(*codes, indexing="ij")]
    return pd.MultiIndex(levels, every, names=[axis.name for axis in axes])


def class_option(families: Sequence[Family], option: str, value: Any) -> list[Any]:
    """Pass an option to those families that have a predictor for each class, and None to others.

    It is refused if none of them takes it.
    """
    if value is not None and not any(family.axis.is_relative for family in families):
        raise ValueError(f"{option} is for multinomial models, and this one is {families[0].name}.")
    return [value if family.axis.is_relative else None for family in families]


def class_position(family: Family, label: Any, option: str) -> int:
    """Find the position of the class that the user's `option` names, or refuse the label."""
    (at,) = match_labels([label_of(label)], [label_of(each) for each in family.classes])
    if at < 0:
        raise ValueError(f"{option}={label!r} is not a class: {listed(family.classes, 12)}.")
    return int(at)


def with_cause(family: Family, cause: Any) -> Family:
    """Make a family predict the cause that the user names. None is the event."""
    if cause is None:
        return family
    if not isinstance(family, Causes):
        raise ValueError("cause is for a model with competing risks, and this one has none.")
    (at,) = match_labels([label_of(cause)], family.causes)
    if at < 0:
        raise ValueError(f"cause={cause!r} is not one of the causes: {listed(family.causes, 10)}.")
    return replace(family, cause=int(at))


def cause_position(family: Family) -> int:
    """Find the position of the cause that a family predicts. Without causes it is 0."""
    return family.cause if isinstance(family, Causes) else 0


def of_own_cause(family: Family, values: Floats) -> Floats:
    """Keep only the predicted cause along the last axis, if the family has several causes."""
    return values[..., [cause_position(family)]] if family.axis.is_separate else values


def against_class(family: Family, values: Floats, base: int) -> Floats:
    """Turn relative predictors, along the last axis, into each other class against the `base`."""
    if not family.axis.is_relative:
        return values
    return np.delete(values, base, axis=-1) - values[..., base, None]


def contrast_label(family: Family) -> str:
    """Name the scale of what `against_class` gives."""
    return "log odds" if family.axis.is_relative else family.link_label


def as_labels(family: Family, codes: np.ndarray) -> Any:
    """Turn an outcome's codes into the values that users know."""
    return pd.Index(family.classes).to_numpy()[codes.astype(np.intp)] if family.classes else codes


def prediction_columns(family: Family, means: Floats, prefix: str = "") -> dict[str, Any]:
    """Lay out predictions as a table's columns: with classes, the likeliest and all chances."""
    if not family.classes:
        return {f"{prefix}prediction": means}
    chances = {f"{prefix}probability[{c}]": means[:, k] for k, c in enumerate(family.classes)}
    return {f"{prefix}prediction": as_labels(family, means.argmax(axis=1))} | chances
