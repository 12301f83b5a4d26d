"""Where a spline's inner knots go: at the rows' quantiles, as in R's `ns` and `bs`."""

import numpy as np

from pmshrink._base.arrays import Floats

# Values closer than this share of the range differ only by rounding, as 0.1 + 0.2 and 0.3 do.
_TIED = 1e-9


def quantile_knots(x: Floats, copies: Floats, count: int, low: float, high: float) -> list[float]:
    """Place `count` different knots strictly between `low` and `high`, among the rows there."""
    if count == 0:
        return []
    if low >= high:
        raise ValueError("it needs more than one different value")
    gap = _TIED * (high - low)
    within = (x >= low - gap) & (x <= high + gap)
    values, group = np.unique(x[within], return_inverse=True)
    is_new = np.diff(values, prepend=-np.inf) > gap
    values, totals = values[is_new], np.bincount((is_new.cumsum() - 1)[group], copies[within])
    values = np.where(values <= low + gap, low, np.where(values >= high - gap, high, values))
    if len(values) and _are_apart(knots := _quantiles(values, totals, count), low, high):
        return knots
    return _around_ties(values, totals, count, low, high)


def _around_ties(
    values: Floats, copies: Floats, count: int, low: float, high: float
) -> list[float]:
    """Give a value that would hold several knots just one, and place the rest by the other rows.

    `low` and `high` are knots already, so their rows are left out.
    """
    inside = (values > low) & (values < high)
    values, copies = values[inside], copies[inside]
    if count == 0 or len(values) <= count:  # the curve can fit each value on its own
        return _quantiles(np.r_[low, values, high], np.ones(len(values) + 2), count)
    # Fractional weights may leave these rows under one copy each.
    knots = _quantiles(values, copies / min(copies.mean(), 1), count)
    if _are_apart(knots, low, high):
        return knots
    spike = int(np.argmax(copies))
    share_below = copies[:spike].sum() / np.delete(copies, spike).sum()
    # Neither side gets more knots than it has values.
    below = min(max(round((count - 1) * share_below), count - len(values) + spike), spike)
    return [
        *_around_ties(values, copies, below, low, values[spike]),
        float(values[spike]),
        *_around_ties(values, copies, count - 1 - below, values[spike], high),
    ]


def _are_apart(knots: list[float], low: float, high: float) -> bool:
    return bool((np.diff([low, *knots, high]) > 0).all())


def _quantiles(values: Floats, copies: Floats, count: int) -> list[float]:
    """Find NumPy's quantiles at `count` even shares, as if each sorted value were repeated."""
    ends = np.cumsum(copies)
    rank = np.linspace(0, 1, count + 2)[1:-1] * (ends[-1] - 1)
    below, above = (
        values[np.minimum(np.searchsorted(ends, np.floor(rank) + step), len(values) - 1)]
        for step in (0.5, 1.5)
    )
    return (below + (rank - np.floor(rank)) * (above - below)).tolist()
