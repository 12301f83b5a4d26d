"""Columns that are constant but for rounding, such as a float32 total of shares.

Scaled to an SD of 1, their rounding error would pass for a predictor.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.data.formula.parsing import Written, variables_of
from pmshrink.data.scaling import CONSTANT
from pmshrink.data.tables.frames import positions_of

# The range, in steps from one float32 to the next, that a sum of a thousand shares can reach.
_MOST_STEPS = 32
# The same where the digits are so few that they may as well be a measurement's.
_MOST_COARSE_STEPS = 8
# A few rows rule out nearly every column, which spares a pass over the table.
_FIRST_ROWS = 16


def without_rounding(
    table: pd.DataFrame, written: Sequence[Written], notes: list[str]
) -> pd.DataFrame:
    """The table with such predictors made exactly constant. Codes in `C(x)` stay as they are."""
    factors = [factor for term in written for factor in term]
    codes = {v for f in factors if not isinstance(f, str) and f.declared for v in variables_of(f)}
    names = list(dict.fromkeys(v for f in factors for v in variables_of(f) if v not in codes))
    positions = positions_of(table, names)
    positions = positions[[dtype.kind == "f" for dtype in table.dtypes.to_numpy()[positions]]]
    first = table.iloc[:_FIRST_ROWS, positions].to_numpy(float, na_value=np.nan)
    low, high = np.fmin.reduce(first), np.fmax.reduce(first)
    with np.errstate(all="ignore"):
        varies = (high - low) / np.abs(high) > 2 * _MOST_STEPS * np.finfo(np.float32).eps
    constants = {}
    for name in table.columns[positions[~varies & (high != 0)]]:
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
    """Whether `x` holds several values, which are one number but for floating-point error.

    A small spread alone proves nothing, as timestamps show. The values must be neighbouring
    float32s, whatever their type is now.
    """
    values = np.unique(x[np.isfinite(x)])
    if len(values) < 2 or (values == np.round(values)).all():
        return False
    spread, size = values[-1] - values[0], np.abs(values).max()
    if spread <= CONSTANT * size:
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


def _is_printed(value: float, single: np.float32) -> bool:
    # pandas' default parser may miss the last bits.
    prints = [float(f"{single:.{digits}g}") for digits in range(6, 16)]
    return bool(np.isclose(value, prints, rtol=1e-15, atol=0).any())
