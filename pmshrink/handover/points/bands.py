"""A variable's values in a few readable bands: its levels, or ranges between round numbers."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.data.tables.columns import distinct, label_of, numbers_in
from pmshrink.data.tables.frames import column_named
from pmshrink.data.tables.labels import match_labels
from pmshrink.results.report.labels import Labels

#: Up to this many values, a column of fractions is taken for a code such as 0, 0.5 and 1.
_FEW_VALUES = 5
#: The least share of the rows in a band that is not the user's own.
_LEAST_SHARE = 0.01
#: The round numbers within a power of ten, for cuts that rise by a ratio.
_RATIO_STEPS = [(1, 1.5, 2, 3, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)]


@dataclass(frozen=True)
class Bands:
    """A variable's bands: its `levels`, or the ranges between `cuts`, each with its lower end."""

    variable: str
    levels: tuple[str, ...] | None = None
    cuts: tuple[float, ...] = ()
    #: Whether the values are whole numbers, so that "50 to 59" says it all.
    is_whole: bool = False
    #: Whether gaps have a band, which is the last.
    has_gaps: bool = False

    def __len__(self) -> int:
        return (len(self.cuts) + 1 if self.levels is None else len(self.levels)) + self.has_gaps

    def names(self, labels: Labels | None = None) -> list[str]:
        if self.levels is not None:
            names = [labels.level(self.variable, x) if labels else x for x in self.levels]
        else:
            names = [self._range(*ends) for ends in pairwise([None, *self.cuts, None])]
        return names + ["(missing)"] * self.has_gaps

    def codes(self, table: pd.DataFrame) -> Ints:
        """Find each row's band."""
        column = column_named(table, self.variable)
        if self.levels is None:
            values = as_typed(numbers_in(column))
            codes = np.where(np.isnan(values), -1, np.searchsorted(self.cuts, values, "right"))
        else:
            codes, seen = distinct(column)
            found = match_labels([label_of(value) for value in seen], self.levels)
            if others := [value for value, at in zip(seen, found, strict=True) if at < 0]:
                raise ValueError(
                    f"Column {self.variable!r} holds {listed(others)}, but the score has points "
                    f"only for {listed(self.levels, 10)}. If it is a number in the model, make "
                    f"the score with cuts={{{self.variable!r}: [...]}}."
                )
            codes = np.append(found, -1)[codes]
        if not self.has_gaps and (codes < 0).any():
            raise ValueError(
                f"Column {self.variable!r} is missing in row {listed(column.index[codes < 0])}. "
                'Fill the gaps, leave these rows out, or make the model with missing="impute".'
            )
        return np.where(codes < 0, len(self) - 1, codes)

    def _range(self, low: float | None, high: float | None) -> str:
        if low is None:
            return "any" if high is None else f"below {_shown(high)}"
        if high is None:
            return f"{_shown(low)} or more"
        if not (self.is_whole and low.is_integer() and high.is_integer()):
            return f"{_shown(low)} to below {_shown(high)}"
        return _shown(low) if high - low == 1 else f"{_shown(low)} to {_shown(high - 1)}"


def as_values(levels: Sequence[str], is_text: bool) -> list[Any]:
    """Convert levels to the values of a table, as another term may read them as numbers."""
    return list(levels) if is_text else [ast.literal_eval(level) for level in levels]


@np.errstate(all="ignore")
def as_typed(values: Floats) -> Floats:
    """Take rounding error out of short decimals, so that a float32 0.7 is not below a cut at 0.7.

    This is `label_of`'s rule, for a whole array.
    """
    scale = 10 ** (6 - np.floor(np.log10(np.abs(values))))
    short = np.round(values * scale) / scale
    same = (short.astype(np.float32) == values) | np.isclose(short, values, rtol=1e-15, atol=0)
    return np.where(same & (values != np.round(values)), short, values)


def is_code(values: Floats) -> bool:
    """Tell whether a numeric column is better shown value by value than in ranges."""
    found = np.unique(values)
    return len(found) <= 2 or (len(found) <= _FEW_VALUES and not are_whole(found))


def are_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def best_cuts(values: Floats, effects: Floats, weights: Floats, most: int) -> tuple[float, ...]:
    """Choose the regular series of round numbers whose bands best keep `effects` apart."""
    order = np.argsort(values)
    values, weights = values[order], weights[order] / weights.sum()
    centred = effects[order] - weights @ effects[order]
    shares, sums = (np.append(0, np.cumsum(x)) for x in (weights, weights * centred))

    def filled(cuts: Sequence[float], least: float) -> list[float]:
        kept, below = [], 0.0
        for cut, share in zip(cuts, shares[np.searchsorted(values, cuts)], strict=True):
            if share - below > least and 1 - share > least:
                kept.append(cut)
                below = share
        return kept

    def explained(cuts: list[float]) -> float:
        ends = [0, *np.searchsorted(values, cuts), len(values)]
        return float(np.sum(np.diff(sums[ends]) ** 2 / np.diff(shares[ends])))

    # Where nearly all rows share one value, the few others must still get a band.
    for least in _LEAST_SHARE, 1e-12:
        low, high = values[
            np.searchsorted(shares[1:], [least, 1 - least]).clip(max=len(values) - 1)
        ]
        series = _round_series(low, high, values[values > 0], are_whole(values), most)
        options = [
            cuts[first : first + most - 1]
            for cuts in (filled(each, least) for each in series)
            if cuts
            for first in range(max(1, len(cuts) - most + 2))
        ]
        if options:
            return tuple(max(options, key=explained))
    return ()


def checked_cuts(name: str, given: Any) -> tuple[float, ...]:
    cuts = np.atleast_1d(given)
    if cuts.dtype.kind not in "fiu" or cuts.ndim != 1 or not len(cuts):
        raise TypeError(f"cuts[{name!r}] must be numbers, such as [50, 60, 70], not {given!r}.")
    if not np.isfinite(cuts).all() or (np.diff(cuts.astype(float)) <= 0).any():
        raise ValueError(f"cuts[{name!r}] must be finite and rise, but they are {given!r}.")
    return tuple(as_typed(cuts.astype(float)).tolist())


def _round_series(
    low: float, high: float, positive: Floats, is_whole: bool, most: int
) -> Iterator[list[float]]:
    """Propose cuts: even steps from the widest, then steps by a ratio for a skewed column."""
    if not low < high:
        return
    top = math.floor(math.log10(high - low))
    for power in range(top, top - 2 - len(str(most)), -1):
        for size in 5, 2.5, 2, 1:
            step = size * 10.0**power
            if (high - low) / step <= 4 * most and (step.is_integer() or not is_whole):
                places = range(math.floor(low / step), math.floor(high / step) + 2)
                yield [round(at * step, 1 - power) for at in places]
    if low >= 0:
        powers = range(
            math.floor(math.log10(max(low, positive[0]))), math.ceil(math.log10(high)) + 1
        )
        for sizes in _RATIO_STEPS:
            cuts = [float(f"{size}e{power}") for power in powers for size in sizes]
            yield [cut for cut in cuts if cut.is_integer() or not is_whole]


def _shown(value: float) -> str:
    return f"{value:z.15g}"
