"""A variable's typical value and spread, coarse enough to be no training row's own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import distinct_labels

#: A number, or a level's label.
type Value = float | str

# Fewer rows than this must not set an end of a range, or put a label on record.
_FEWEST_ROWS = 5
_MOST_LABELS = 20
SHARES = np.array([0.01, 0.25, 0.5, 0.75, 0.99])


@dataclass(frozen=True)
class Typical:
    #: The median, or the commonest level.
    value: Value
    #: A factor's levels, the reference first, or the values of a number that takes only two.
    levels: tuple[Value, ...] = ()
    #: A continuous number's lower and upper quartiles, and about its 1st and 99th percentiles.
    quartiles: tuple[float, ...] = ()
    bounds: tuple[float, ...] = ()

    @property
    def span(self) -> tuple[float, float]:
        """The range in which nearly all of a numeric variable's rows lie."""
        low, high = map(float, self.bounds or self.levels)
        return low, high

    @property
    def plausible(self) -> tuple[float, float]:
        """A range twice as wide as `span`. A value outside it suggests another unit or coding."""
        low, high = self.span
        return low - (high - low) / 2, high + (high - low) / 2


def typical_label(column: pd.Series, mass: Floats) -> Typical:
    """Find a text column's common labels, in rows of positive mass. Rare ones are left out."""
    codes, values = distinct_labels(column)
    seen = codes >= 0
    totals, rows = np.bincount(codes[seen], mass[seen]), np.bincount(codes[seen])
    order = np.argsort(-totals, kind="stable")[:_MOST_LABELS]
    common = [label_of(values[at]) for at in order if rows[at] >= _FEWEST_ROWS]
    return Typical(common[0] if common else "", tuple(sorted(common)))


def typical_numbers(columns: Floats, mass: Floats) -> list[Typical]:
    """Summarize each numeric variable of columns x rows of positive mass, with NaN at gaps."""
    ordered, counts, places = _quantile_places(columns, mass)
    inmost = np.minimum(_FEWEST_ROWS - 1, (counts - 1) // 4)[:, None]
    last = counts[:, None] - 1
    found = np.take_along_axis(ordered, np.clip(places, inmost, last - inmost), axis=1)
    # Where over 98% of rows share a value, the others still give a range.
    widest = np.take_along_axis(ordered, np.hstack([inmost, last - inmost]), axis=1)
    found[:, ::4] = np.where(found[:, :1] == found[:, 4:], widest, found[:, ::4])
    typical = [Typical(m, (), (q1, q3), (a, b)) for a, q1, m, q3, b in _coarse(found).tolist()]

    low, high = ordered[:, :1], np.take_along_axis(ordered, last, axis=1)
    lows, highs = (ordered == low).sum(axis=1), (ordered == high).sum(axis=1)
    for at in np.flatnonzero(lows + highs == counts):
        ends = float(low[at, 0]), float(high[at, 0])
        is_coded = ends[0].is_integer() and ends[1] - ends[0] == 1
        if is_coded or min(lows[at], highs[at]) >= _FEWEST_ROWS:
            typical[at] = Typical(float(found[at, 2]), ends)
    return typical


def _quantile_places(columns: Floats, mass: Floats) -> tuple[Floats, np.ndarray, np.ndarray]:
    """Sort each column with its gaps last, count its values, and locate its quantiles."""
    counts = (~np.isnan(columns)).sum(axis=1)
    shares = SHARES - 1e-9  # or rounding in a sum of weights could move a quantile
    if np.ptp(mass) == 0:
        return np.sort(columns), counts, (counts[:, None] * shares).astype(np.intp)
    order = np.argsort(columns)
    ordered = np.take_along_axis(columns, order, axis=1)
    totals = np.cumsum(np.where(np.isnan(ordered), 0, mass[order]), axis=1)
    places = [(totals < share * totals[:, -1:]).sum(axis=1) for share in shares]
    return ordered, counts, np.column_stack(places)


def _coarse(quantiles: Floats) -> Floats:
    """Round quantiles to the second digit of their spread, but never beyond the outer two.

    A transform may be undefined out there. A value near 0 keeps two digits of its own, as its
    logarithm needs them.
    """
    low, q1, _, q3, high = quantiles.T
    spread = np.where(q3 > q1, q3 - q1, np.where(high > low, high - low, np.inf))
    size = np.minimum(spread[:, None], np.abs(quantiles))
    digits = 1 - np.floor(np.log10(np.where(size > 0, size, 1)))
    # Whole powers of 10 are exact, and their inverses are not.
    up, down = 10 ** np.clip(digits, 0, 300), 10 ** np.maximum(-digits, 0)
    steps = np.round(quantiles * up / down, 6)
    nearest = np.round(steps) * down / up + 0.0
    low, high = (np.ceil(steps) * down / up)[:, :1], (np.floor(steps) * down / up)[:, 4:]
    inward = np.clip(np.hstack([low, nearest[:, 1:4], high]), low, high) + 0.0
    return np.where(low <= high, inward, quantiles[:, 2:3])
