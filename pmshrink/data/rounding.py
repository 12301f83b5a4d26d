"""Columns that are constant but for rounding, such as a total of shares, or 1 less that total.

Scaled to an SD of 1, their rounding error would pass for a predictor.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.text import listed
from pmshrink.data.formula.parsing import Written, variables_of
from pmshrink.data.scaling import CONSTANT
from pmshrink.data.tables.frames import positions_of

# The range, in steps from one float32 to the next, that a sum of a thousand shares can reach.
_MOST_STEPS = 32
# The range allowed to values with so few digits that they may as well be a measurement's.
_MOST_COARSE_STEPS = 8
# What shares add up to. A whole less their total is a few steps between neighbouring floats.
_WHOLES = (1, 100)
_STEPS = [float(np.spacing(kind(x))) for x in _WHOLES for kind in (np.float32, np.float64)]
# The remainder of a total has few binary digits, where a measurement uses all that a float has.
_MOST_BITS = 10
# A few rows rule out nearly every column, which spares a pass over the table.
_FIRST_ROWS = 16


def without_rounding(
    table: pd.DataFrame, written: Sequence[Written], notes: list[str]
) -> pd.DataFrame:
    """Make exactly constant the predictors that vary only by rounding. Codes in `C(x)` stay."""
    factors = [factor for term in written for factor in term]
    codes = {v for f in factors if not isinstance(f, str) and f.declared for v in variables_of(f)}
    names = list(dict.fromkeys(v for f in factors for v in variables_of(f) if v not in codes))
    positions = positions_of(table, names)
    positions = positions[[dtype.kind == "f" for dtype in table.dtypes.to_numpy()[positions]]]
    first = table.iloc[:_FIRST_ROWS, positions].to_numpy(float, na_value=np.nan)
    low, high = np.fmin.reduce(first), np.fmax.reduce(first)
    with np.errstate(all="ignore"):
        varies = (high - low) / np.abs(high) > 2 * _MOST_STEPS * np.finfo(np.float32).eps
    is_tiny = np.fmax(-low, high) <= _MOST_STEPS * max(_STEPS)
    suspects = [*positions[~varies & ~is_tiny]]
    # Sparse columns start with zeros too, and there may be many.
    for chunk in chunks(is_tiny.sum(), len(table)):
        own = positions[is_tiny][chunk]
        sizes = np.fmax.reduce(np.abs(table.iloc[:, own].to_numpy(float, na_value=np.nan)))
        suspects.extend(own[sizes <= _MOST_STEPS * max(_STEPS)])
    constants = {}
    for name in table.columns[sorted(suspects)]:
        x = table[name].to_numpy(float, na_value=np.nan)
        if differs_by_rounding(x):
            constants[name] = np.where(np.isnan(x), np.nan, np.nanmedian(x))
    if not constants:
        return table
    notes.append(f"Took {listed(constants)} as constant: the values differ only by rounding.")
    table = table.copy(deep=False)
    for name, values in constants.items():
        table[name] = values
    return table


def differs_by_rounding(x: Floats) -> bool:
    """Say whether `x` holds several values that are one number but for floating-point error.

    A small spread alone proves nothing, as timestamps show. The values must be neighbouring
    float32s, whatever their type is now, or what is left of them beside 0.
    """
    values = np.unique(x[np.isfinite(x)])
    if len(values) < 2 or (values == np.round(values)).all():
        return False
    spread, size = values[-1] - values[0], np.abs(values).max()
    if spread <= CONSTANT * size or is_remainder(x):
        return True
    singles = values.astype(np.float32)
    step, gaps = float(np.spacing(np.float32(size))), np.diff(singles)
    if spread > _MOST_STEPS * step or not 0 < gaps.min() <= step:
        return False
    if (singles == values).all():
        return True
    # A text file holds them to some number of digits, and a total is a round number.
    is_total = values[0] <= float(f"{np.median(values):.3g}") <= values[-1]
    is_coarse = np.diff(values).min() > step and spread > _MOST_COARSE_STEPS * step
    return is_total and not is_coarse and all(map(_is_printed, values, singles))


def is_remainder(x: Floats) -> bool:
    """Say whether `x` is 0 but for a few multiples of the machine's epsilon, as `1 - total` is.

    A measurement in tiny units may be as small, but its values are no such multiples.
    """
    x = x[np.isfinite(x)]
    if not len(errors := x[x != 0]) or not x.min() <= 0 <= x.max():
        return False
    steps = [step for step in _STEPS if step / 8 <= np.abs(errors).max() <= _MOST_STEPS * step]
    if not steps:
        return False
    # Shares that were subtracted one by one leave finer multiples, and the smallest very fine ones.
    digits = np.frexp(errors.astype(np.float32))[0] * 2**_MOST_BITS
    if np.mean(digits == np.round(digits)) > 0.5:
        return True
    multiples = 2 * errors / min(steps)  # floats are twice as dense just below 1
    return np.allclose(multiples, np.round(multiples), rtol=1e-5, atol=0)  # printed to six digits


def _is_printed(value: float, single: np.float32) -> bool:
    """Say whether `value` is this float32, printed to between 6 and 15 digits."""
    # pandas' default parser may miss the last bits.
    prints = [float(f"{single:.{digits}g}") for digits in range(6, 16)]
    return bool(np.isclose(value, prints, rtol=1e-15, atol=0).any())
