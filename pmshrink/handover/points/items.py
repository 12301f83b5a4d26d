"""The items of a points score: a variable's bands, or those of variables that interact."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints, chunks, weighted_quantile
from pmshrink._base.text import listed
from pmshrink.data import Design
from pmshrink.data.tables.columns import label_of, numbers_in
from pmshrink.data.tables.labels import distinct_labels
from pmshrink.handover.points.bands import (
    Bands,
    are_whole,
    as_typed,
    as_values,
    best_cuts,
    is_code,
)
from pmshrink.handover.points.rows import PointsRows
from pmshrink.results.report.labels import Labels

#: The most lines that variables which interact may take. More can't be read.
MOST_LINES = 100
# About how many values stand for each line, in its average effect.
_VALUES_A_LINE = 200


@dataclass(frozen=True, eq=False)
class Item:
    """An item of a points score, with a line for each combination of its variables' bands."""

    bands: tuple[Bands, ...]
    #: Each line's average part of the linear predictor.
    effects: Floats

    def lines(self, table: pd.DataFrame) -> Ints:
        """Find each row's line."""
        codes = [each.codes(table) for each in self.bands]
        return np.ravel_multi_index(codes, [len(each) for each in self.bands])

    def printed(self, points: Ints, fixed: Collection[str], labels: Labels) -> list[tuple]:
        """List the rows of the table of points: the variable, the band and its points."""
        bands, points = self._merged(points, fixed)
        name = ", ".join(labels.variable(each.variable) for each in bands)
        cells = product(*(each.names(labels) for each in bands))
        return [(name, ", ".join(c), p) for c, p in zip(cells, points.tolist(), strict=True)]

    def _merged(self, points: Ints, fixed: Collection[str]) -> tuple[list[Bands], Ints]:
        """Join neighbouring ranges of equal points, except those of the `fixed` variables."""
        bands, points = list(self.bands), points.reshape([len(each) for each in self.bands])
        for axis, each in enumerate(bands):
            if each.levels is None and each.variable not in fixed:
                own = np.moveaxis(points, axis, 0)
                kept = [k for k in range(len(each.cuts)) if (own[k] != own[k + 1]).any()]
                bands[axis] = replace(each, cuts=tuple(each.cuts[k] for k in kept))
                points = points.take([0, *(k + 1 for k in kept), *[-1] * each.has_gaps], axis)
        return bands, points.ravel()


@dataclass(frozen=True, eq=False)
class Adjustments:
    """What each of some bands, such as known groups, adds to the intercept and to the slopes."""

    bands: Bands
    intercepts: Floats
    #: Bands x the design's columns.
    slopes: Floats


def linear_part(design: Design, slopes: Floats, table: pd.DataFrame) -> Floats:
    parts = chunks(len(table), 1 + len(slopes))
    return np.concatenate([design.matrix(table.iloc[rows]) @ slopes for rows in parts])


def score_items(
    design: Design,
    slopes: Floats,
    adjustments: Sequence[Adjustments],
    rows: PointsRows,
    max_bands: int,
    cuts: Mapping[str, tuple[float, ...]],
) -> list[Item]:
    """Make an item of each set of terms that share variables, and of each of the `adjustments`.

    Bands that adjust some terms' slopes share an item with those terms, as if they interacted.
    """
    average = np.zeros(len(slopes))
    if any(each.slopes.any() for each in adjustments):
        average = np.average(design.matrix(rows.table), 0, rows.obs.mass)
    # Slopes turn about the average row. About 0, items could have huge points that cancel.
    levels = {each: each.intercepts + each.slopes @ average for each in adjustments}
    items = []
    for terms in _sharing_variables(design):
        own, columns = design.restrict(terms), design.columns_of(terms)
        crossed = [each for each in adjustments if each.slopes[:, columns].any()]
        widest = max((each.bands for each in crossed), key=len, default=None)
        bands = _bands_that_fit(design, own, slopes[columns], widest, rows, max_bands, cuts)
        shared = _average_effects(own, slopes[columns], bands, rows)
        if not crossed:
            items.append(Item(bands, shared))
        for each in crossed:
            changes = each.slopes[:, columns]
            level = levels.pop(each, 0) - changes @ average[columns]
            effects = [_average_effects(own, x, bands, rows) for x in changes]
            items.append(Item((each.bands, *bands), (level[:, None] + effects + shared).ravel()))
            shared = np.zeros_like(shared)
    return items + [Item((each.bands,), level) for each, level in levels.items()]


def _bands_that_fit(
    design: Design,
    own: Design,
    slopes: Floats,
    beside: Bands | None,
    rows: PointsRows,
    max_bands: int,
    cuts: Mapping[str, tuple[float, ...]],
) -> tuple[Bands, ...]:
    """Band the variables of the design's terms in `own`, which share an item with any `beside`."""
    effects = linear_part(own, slopes, rows.table[list(own.variables)])
    # Lines multiply, so variables that interact get fewer bands.
    for most in range(max_bands, min(max_bands, 3) - 1, -1):
        bands = [_bands(design, x, rows, effects, most, cuts.get(x)) for x in own.variables]
        lines = math.prod(map(len, bands)) * (len(beside) if beside else 1)
        if lines <= MOST_LINES or (len(bands) == 1 and not beside):
            return tuple(bands)
    too_many = f"so their points would take {lines:,} lines, and the limit is {MOST_LINES}"
    if beside:
        raise ValueError(
            f"Each {beside.variable!r} has its own effect of {listed(own.variables)}, {too_many}. "
            "Leave out known_groups=True, or use to_excel()."
        )
    raise ValueError(
        f"{listed(own.variables)} act together, in {listed(t.name for t in own.terms)}, "
        f"{too_many}. Project onto terms without the interaction, or use to_excel()."
    )


def _sharing_variables(design: Design) -> list[list[int]]:
    """Split the terms into sets that have no variable in common."""
    sets: list[tuple[set[str], list[int]]] = []
    for at, term in enumerate(design.terms):
        touched = [each for each in sets if not each[0].isdisjoint(term.variables)]
        names = set(term.variables).union(*(names for names, _ in touched))
        terms = sorted([at, *(t for _, terms in touched for t in terms)])
        sets = [*(each for each in sets if each not in touched), (names, terms)]
    return sorted(terms for _, terms in sets)


def _bands(
    design: Design,
    name: str,
    rows: PointsRows,
    effects: Floats,
    most: int,
    cuts: tuple[float, ...] | None,
) -> Bands:
    column, has_gaps = rows.table[name], design.fills is not None
    levels = design.factors[name].levels if name in design.factors else None
    if levels is None and name in design.text_variables:
        levels = tuple(sorted(set(map(label_of, distinct_labels(column)[1]))))
    if levels is not None:
        if cuts is not None:
            raise ValueError(f"cuts names {name!r}, which is a factor: each level has its points.")
        return Bands(name, levels, has_gaps=has_gaps)
    values = numbers_in(column)
    if not (seen := ~np.isnan(values)).any():
        raise ValueError(f"Column {name!r} is empty in these rows, so it can't be put in bands.")
    values = as_typed(values[seen])
    if cuts is None and is_code(values):
        return Bands(name, tuple(map(label_of, np.unique(values))), has_gaps=has_gaps)
    cuts = cuts or best_cuts(values, effects[seen], rows.obs.mass[seen], most)
    is_whole = rows.are_real and are_whole(values)
    return Bands(name, None, cuts, is_whole, has_gaps)


def _average_effects(
    design: Design, slopes: Floats, bands: Sequence[Bands], rows: PointsRows
) -> Floats:
    """Average each line's effect over its bands' values, crossed so that no line needs rows."""
    ranges = sum(each.levels is None for each in bands)
    count = max(1, round(_VALUES_A_LINE ** (1 / max(ranges, 1))))
    values = [_values_of(design, each, rows, count) for each in bands]
    places = np.indices([each.size for each in values]).reshape(len(bands), -1)
    grid = {b.variable: v.ravel()[at] for b, v, at in zip(bands, values, places, strict=True)}
    try:
        effects = linear_part(design, slopes, pd.DataFrame(grid))
    except ValueError as error:
        raise ValueError(
            f"{listed(design.variables)} can't be given points, as some of their bands have no "
            f"value together. Compute the term as a column of the table, and fit again. {error}"
        ) from None
    effects = effects.reshape([size for each in values for size in each.shape])
    return effects.mean(axis=tuple(range(1, effects.ndim, 2))).ravel()


def _values_of(design: Design, bands: Bands, rows: PointsRows, count: int) -> np.ndarray:
    """Choose bands x values that stand for each band: a level, or evenly spaced quantiles."""
    if bands.levels is not None:
        known = as_values(bands.levels, bands.variable in design.text_variables)
        return np.array([*known, *[None] * bands.has_gaps], object)[:, None]
    values, codes = numbers_in(rows.table[bands.variable]), bands.codes(rows.table)
    shares = (np.arange(count) + 0.5) / count
    found = np.full((len(bands), count), np.nan)
    for at, name in enumerate(bands.names()[: len(bands.cuts) + 1]):
        if not (own := codes == at).any():
            raise ValueError(
                f"No row has {bands.variable!r} in the band {name!r}, so its points can't be "
                "found. Leave out one of its cuts."
            )
        found[at] = weighted_quantile(values[own], shares, rows.obs.mass[own])
    return found
