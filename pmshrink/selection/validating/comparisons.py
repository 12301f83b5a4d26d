"""Each size against one model: on all rows, and without any rows that swamp the comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Weights
from pmshrink.validation.held_out import HeldOut

_MOST_TRIMMED = 0.01  # the share of rows that may be trimmed, though one row always may
_FEWEST_GROUPS = 10  # among fewer groups, one often holds half of the variation by chance


@dataclass(frozen=True, eq=False)
class Comparison:
    """A comparison holds each size's held-out elpd, less that of one model."""

    #: By size: the difference in elpd `diff` and its `se`, then `trimmed_diff` and `trimmed_se`
    #: without that size's swamping rows. `score` is without any size's, so that sizes compare.
    table: pd.DataFrame
    #: Each size's swamping rows. Files don't hold them.
    swamping: Sequence[Ints] = ()

    @classmethod
    def untrimmed(cls, diff: Floats, se: Floats) -> Self:
        return cls(_table(diff, se, diff, se, diff))

    @property
    def best(self) -> int:
        return int(self.table["score"].idxmax())

    def passes(self, tolerance: float, prefix: str = "") -> Bools:
        """Mark the sizes within a standard error or `tolerance`. `prefix` may be "trimmed_"."""
        diff, se = (self.table[prefix + name].to_numpy() for name in ("diff", "se"))
        return (diff + se >= 0) | (diff >= -tolerance)

    def qualifies(self, tolerance: float) -> Bools:
        """Mark the sizes that pass both with and without the swamping rows."""
        return self.passes(tolerance) & self.passes(tolerance, "trimmed_")


def compare(held_out: HeldOut, model: int) -> Comparison:
    """Compare every size's held-out elpd with that of `model`."""
    weights, held_together = held_out.weights, held_out.held_together
    diff, se = held_out.total(lambda s: s.differences(model)[:, :-1])
    rows, exact = held_out.by_row(held_out.scores.differences(model))
    values = held_out.surrogate.differences(model) if held_out.surrogate else exact
    values[rows] = exact
    centred = values[:, :-1] - _medians(values[:, :-1], weights.values)
    swamping = [_swamping_rows(column, weights, held_together) for column in centred.T]
    trimmed, score, alike = np.array([diff, se]), diff, dict[bytes, list[int]]()
    for size in np.flatnonzero([len(dropped) for dropped in swamping]).tolist():
        alike.setdefault(swamping[size].tobytes(), []).append(size)
    for sizes in alike.values():
        dropped = swamping[sizes[0]]
        trimmed[:, sizes] = _total_without(dropped, held_out, held_together, [*sizes, model])
    dropped = np.unique(np.concatenate(swamping))
    if 0 < len(dropped) < len(held_out.obs) - 1:
        score = _total_without(dropped, held_out, None, [*range(len(swamping)), model])[0]
    return Comparison(_table(diff, se, *trimmed, score), swamping)


def _table(*columns: Floats) -> pd.DataFrame:
    names = "diff", "se", "trimmed_diff", "trimmed_se", "score"
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def _swamping_rows(centred: Floats, weights: Weights, held_together: Ints | None) -> Ints:
    """Find the rows that swamp a standard error, or the whole groups where it counts groups."""
    if held_together is not None and held_together.max() + 1 >= _FEWEST_GROUPS:
        totals = np.bincount(held_together, weights.values * centred)
        found = dominant((totals - np.median(totals)) ** 2, np.ones(len(totals)))
        return np.flatnonzero(np.isin(held_together, found))
    deviations = weights.per_unit * centred
    found = dominant(deviations**2, weights.units)
    # A standard error needs two units.
    rest = np.delete(np.arange(len(centred)) if held_together is None else held_together, found)
    return found if rest.min() < rest.max() else found[:0]


def _medians(values: Floats, weights: Floats) -> Floats:
    uneven = weights if np.ptp(weights) else None  # weights need a sort, which takes far longer
    return np.quantile(values, 0.5, axis=0, weights=uneven, method="inverted_cdf")


def dominant(squares: Floats, copies: Floats, as_remaining: Floats | None = None) -> Ints:
    """Find the largest set of squares, up to the limit, of which each exceeds the sum of the rest.

    So two outliers of one size, or two copies of one, can't hide each other. An entry that remains
    counts as its value in `as_remaining`, if that is given.
    """
    order = np.argsort(-squares)
    # Summed from the smallest up, since a subtraction would lose them beside the largest.
    others = squares if as_remaining is None else as_remaining
    remaining = np.append(np.cumsum((copies * others)[order][:0:-1])[::-1], 0)
    allowed = np.cumsum(copies[order]) <= max(1, _MOST_TRIMMED * copies.sum())
    (ends,) = np.nonzero(allowed & (squares[order] > remaining))
    return np.sort(order[: ends.max(initial=-1) + 1])


def _total_without(
    dropped: Ints, held_out: HeldOut, held_together: Ints | None, models: list[int]
) -> Floats:
    """Total the differences from the last model without some rows. A second row has the SEs."""
    kept = np.ones(len(held_out.obs), bool)
    kept[dropped] = False
    if held_together is not None:
        # A dropped group must not count. Its rows weigh nothing, so any other can hold them.
        held_together = np.unique(
            np.where(kept, held_together, held_together[kept][0]), return_inverse=True
        )[1]
    weights = Weights(held_out.weights.values * kept, held_out.weights.type)
    trimmed = replace(held_out, weights=weights, held_together=held_together)
    return np.array(trimmed.total(lambda scores: scores.of_models(models).differences()))[:, :-1]
