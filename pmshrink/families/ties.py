"""Times that differ only by rounding, as age at exit less age at entry does, are one time."""

import numpy as np

from pmshrink._base.arrays import Floats

# These are shares of a typical time. The first is the tolerance of R's survival::aeqSurv.
DOUBLE = float(np.finfo(float).eps) ** 0.5
# The error of a difference between float32 ages that are 300 times as large.
_SINGLE = 4e-5
# No run of times that is wider than this is rounding error.
_WIDEST = 1e-3
# Gaps between times are rounding error if at least `_FEWEST` are `_LEAP` times smaller than all the
# others. Continuous times do that by chance in one study of 8,000.
_FEWEST, _LEAP = 3, 20
# They must be this small too, unless the times are float32s. A day is more, up to 13 years.
_HIDDEN = 2e-4


def with_ties(times: Floats) -> Floats:
    """Give each run of times that differ only by rounding its smallest value, or 0 if it has 0."""
    values, place = np.unique(np.append(times, 0), return_inverse=True)
    if len(values) < 2:
        return times
    gaps, scale = np.diff(values), float(np.median(np.abs(times[times != 0])))
    tied = values
    for tolerance in sorted(_tolerances(values, scale)):
        is_first = np.append(True, gaps > tolerance)
        run = np.cumsum(is_first) - 1
        low, high = values[is_first][run], values[np.append(is_first[1:], True)][run]
        # In a very large study, small gaps can chain times that are far apart.
        is_narrow = high - low <= min(4 * tolerance, _WIDEST * scale)
        tied = np.where(is_narrow, np.where((low <= 0) & (high >= 0), 0.0, low), tied)
    return tied[place[:-1]]


def tied_to(known: Floats, times: Floats | float, within: float = _SINGLE) -> Floats:
    """Replace each of `times` with the nearest `known` time, if they differ only by rounding."""
    known = np.unique(known)
    nearest = known[np.searchsorted((known[:-1] + known[1:]) / 2, times)]
    return np.where(np.abs(nearest - times) <= within * np.abs(times), nearest, times)


def _tolerances(values: Floats, scale: float) -> list[float]:
    """List the sizes of rounding error that these sorted, distinct times show."""
    found, largest = [DOUBLE * scale], _HIDDEN * scale
    if not (values % 0.25).any():  # counts of days or seconds, perhaps with a half for 0
        return found
    with np.errstate(over="ignore"):
        if (values.astype(np.float32) == values).all():
            found, largest = [*found, _SINGLE * scale], _WIDEST * scale
    # A text file or a change of unit hides that times were float32s, but their gaps still show it.
    gaps = np.sort(np.diff(values))[_FEWEST - 1 :]
    is_last = (gaps[1:] >= _LEAP * gaps[:-1]) & (gaps[:-1] <= largest)
    return found + gaps[:-1][is_last].tolist()
