"""A weighted sample of many rows, on which projections take a time that doesn't grow with them.

A draw's targets have no noise, so a sample errs only by its chance correlations with the terms that
a submodel leaves out. docs/method.md says how large that error is.
"""

from collections.abc import Sequence

import numpy as np

from pmshrink._base.arrays import ALL, Ints, chunks, positions, systematic_weights
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.families import Family
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.selection.projection import TOLERANCE, Projected, project_path
from pmshrink.selection.references.draws import ReferenceDraws, StoredDraws
from pmshrink.selection.search import Path
from pmshrink.selection.space import TermSpace
from pmshrink.validation.importance import leverage, typical

#: A sample has so many rows at even chances. The search that users see has more, as near ties show.
EVEN_ROWS, EVEN_ROWS_TO_RANK = 3000, 30_000
_ROWS_A_COEFFICIENT = 50  # further rows, for each effective one
_ROWS_A_STRATUM = 300
_LARGEST_SHARE = 0.5  # a larger sample would save too little
_MEASURED_DRAWS = 24
# This leaves errors far below the sample's own.
_TOLERANCE = 1e-8


def sampled_space(
    space: TermSpace, draws: ReferenceDraws, even_rows: int, path: Path = ()
) -> TermSpace | None:
    """Sample rows by their leverage in the reference and on the path, if that saves much time.

    Least squares is quick on all rows, and a group's effect needs all its own.
    """
    dataset, most = space.dataset, _LARGEST_SHARE * len(space)
    if most < even_rows or dataset.obs.blocks or space.family.projection == "least_squares":
        return None
    rows, some = positions(len(dataset.obs), space.rows), draws.thinned(_MEASURED_DRAWS)
    leverages = np.square(space.vectors(space.extended(space.root, path))).sum(axis=0) * space.share
    for part in chunks(len(rows), len(some) * space.family.width):
        obs, eta = dataset.obs.for_draws(rows[part]), draws.by_row(some, rows[part])
        leverages[part] += leverage(space.family, obs, eta, draws.named_of(some))
    chances = np.fmin(even_rows * space.share + _ROWS_A_COEFFICIENT * leverages, 1)
    if dataset.obs.follow_up:  # a small stratum's baseline needs its own rows
        strata = dataset.obs.follow_up.strata[rows]
        chances = np.fmax(chances, np.fmin(_ROWS_A_STRATUM / np.bincount(strata)[strata], 1))
    if chances.sum() > most:
        return None
    times = np.zeros(len(dataset.obs))
    times[rows] = systematic_weights(chances)
    return space.reweighted(times * dataset.obs.mass.sum() / (times @ dataset.obs.mass))


def project_by_sample(
    space: TermSpace,
    draws: ReferenceDraws,
    which: Ints,
    path: Path,
    sizes: Sequence[int],
    workers: Workers,
    advance: Advance,
    ridge: float,
) -> list[Projected]:
    """Do as `project_path` does. Of many rows, a sample gives the draws' distances from their mean.

    The mean itself is projected on all rows.
    """
    options = path, sizes, workers
    if len(sizes) and (sample := sampled_space(space, draws, EVEN_ROWS, path[: sizes[-1]])):
        named = typical(space.family, draws.named_of(which), len(which))
        mean, first = StoredDraws(draws.mean_eta(which, ALL)[None], named), np.arange(1)
        exact, rough = workers.map(
            lambda own: project_path(own, mean, first, *options, ridge=ridge, tolerance=_TOLERANCE),
            [space, sample],
        )
        # Rounding decides whether a column that is all but in the others' span has a coefficient.
        if np.array_equal(exact[-1].columns, rough[-1].columns):
            found = project_path(sample, draws, which, *options, advance, ridge, _TOLERANCE)
            return [_moved(space.family, *each) for each in zip(found, rough, exact, strict=True)]
    return project_path(space, draws, which, *options, advance, ridge, TOLERANCE)


def _moved(family: Family, found: Projected, start: Projected, end: Projected) -> Projected:
    """Move every draw as far as `end` lies from `start`, which are single draws."""
    own, old, new = found.parameters, start.parameters, end.parameters
    named = {INTERCEPT: own.intercept + new.intercept - old.intercept}
    for each in family.parameters:
        named[each.name] = each.moved(*(draws.named[each.name] for draws in (own, old, new)))
    parameters = ParameterDraws(own.slopes + new.slopes - old.slopes, named)
    return Projected(found.columns, parameters, (found.kl + end.kl - start.kl).clip(min=0))
