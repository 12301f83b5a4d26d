"""The grades or classes of an outcome, and their order."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.text import listed
from pmshrink.data.tables.columns import holds_numbers, is_categorical, label_of
from pmshrink.data.tables.labels import distinct_labels, tidied
from pmshrink.families import Family
from pmshrink.families.predictors import Label

MOST_CLASSES = 100
# With more classes than this, and fewer than two rows to each, the labels name rows.
_FEW_CLASSES = 10
# The usual codes for "unknown" and the like.
_CODE = re.compile(r"-?(9+|7+|8+|9+[78])")


def has_order(y: pd.Series) -> bool:
    return is_categorical(y) and bool(y.cat.ordered)


def family_of_classes(y: pd.Series) -> str:
    """Choose the default family for an outcome that is known to hold labels."""
    if len(distinct_labels(y)[1]) <= 2:
        return "binomial"
    return "ordinal" if has_order(y) else "multinomial"


def spell_numbers(labels: Sequence[str]) -> bool:
    """Say whether the labels are all different numbers, as codes that were read as text are."""
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce")
    return bool(np.isfinite(numbers).all() and numbers.is_unique)


def classes_in(y: pd.Series, family: Family) -> list[Label]:
    """List the outcome's classes that occur: in a categorical's own order, or else sorted."""
    name, values, numeric = str(y.name), distinct_labels(y)[1], holds_numbers(y)
    if len(values) > MOST_CLASSES:
        raise ValueError(
            f"The outcome {name!r} has {len(values):,} different values, and "
            f'family="{family.name}" takes at most {MOST_CLASSES}. Merge them, or for a '
            'measurement use family="gaussian".'
        )
    if not family.is_ordered and len(values) > max(_FEW_CLASSES, len(y) / 2):
        raise ValueError(
            f"The outcome {name!r} has {len(values):,} classes in {len(y):,} rows, so most have a "
            'single row. Merge them, or for a measurement use family="gaussian".'
        )
    if is_categorical(y) and (has_order(y) or not family.is_ordered):
        values.sort(key=y.cat.categories.get_loc)
    elif numeric:
        values.sort(key=float)
        _refuse_codes(name, values)
    elif family.is_ordered:
        raise ValueError(
            f"The outcome {name!r} has the labels {listed(sorted(map(label_of, values)), 8)}, and "
            "their order is not stated. Give it from the lowest grade to the highest, as in "
            f"table[{name!r}] = pandas.Categorical(table[{name!r}], [...], ordered=True). For "
            'classes without an order, use family="multinomial".'
        )
    else:
        values.sort(key=lambda value: tidied(label_of(value)))
        if spell_numbers([*map(label_of, values)]):
            _refuse_codes(name, sorted(values, key=float))
    return [plain_label(value, numeric) for value in values]


def plain_label(value: Any, numeric: bool) -> Label:
    """Convert a class to a type that JSON holds. Gaps turn whole numbers into floats: undo that."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    label = label_of(value)
    return label if not numeric else int(label) if float(value).is_integer() else float(label)


def _refuse_codes(name: str, values: Sequence[Any]) -> None:
    """Refuse a code such as 99 that lies further from the other values than their whole range."""
    rest = [float(value) for value in values if not _is_code(value)]
    if len(rest) < 2:
        return
    span = rest[-1] - rest[0]
    strays = [
        label_of(value)
        for value in values
        if _is_code(value) and not rest[0] - span <= float(value) <= rest[-1] + span
    ]
    if strays:
        raise ValueError(
            f"The outcome {name!r} is {rest[0]:g} to {rest[-1]:g}, but for {', '.join(strays)}. If "
            'that is a code for a gap, replace it with NaN and use missing="drop". If it is a real '
            "level, make the column a pandas.Categorical, with ordered=True for grades."
        )


def _is_code(value: Any) -> bool:
    return not 0 <= float(value) < 9 and bool(_CODE.fullmatch(label_of(value)))
