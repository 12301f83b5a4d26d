"""Clusters of similar draws, which stand in for all of them during a search."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import vq
from scipy.special import softmax

from pmshrink._base.arrays import CHUNK_CELLS, Floats, Ints, chunks, evenly_spaced, positions
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.families.parameters import pooled
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.solvers.base import Solver
from pmshrink.selection.solvers.table import layout_of, solver_for, targets_of
from pmshrink.selection.space import TermSpace
from pmshrink.validation.cases import sums_by

_SKETCH_SIZE = 16
_ITERATIONS = 5
_BALANCING_ROUNDS = 2
_CACHED_CELLS = 2**19
#: With more rows the draws lie close together, and a few hundred give a cluster's mean.
MANY_ROWS = 2000
_MEAN_DRAWS = 400
# Where their targets would hold more cells than this, a balanced sample of these stands for them.
_MEAN_CELLS, FEWEST_BALANCED = 2**25, 50


@dataclass(frozen=True, eq=False)
class Targets:
    """The clusters that one or more searches aim at."""

    #: Searches x clusters x the width of the solver's layout.
    means: Floats
    #: The family's and the blocks' parameters, each with searches x clusters first.
    named: Named
    #: Searches x clusters. Each search's sum to 1.
    weights: Floats

    def solver(self, space: TermSpace, workers: Workers) -> Solver:
        """Hand all searches' clusters to one solver, search after search."""
        named = {name: x.reshape(-1, *x.shape[2:]) for name, x in self.named.items()}
        return solver_for(space, self.means.reshape(self.weights.size, -1), named, workers)


def cluster_labels(
    space: TermSpace, draws: ReferenceDraws, count: int | None, rng: np.random.Generator
) -> Ints:
    """Cluster the draws' linear predictors by k-means. Labels run from 0, and none is unused."""
    if count is None or count >= len(draws):
        return np.arange(len(draws))
    if count == 1:
        return np.zeros(len(draws), np.intp)
    points = _sketch(space, draws, rng)
    centres = points[rng.choice(len(points), count, replace=False)]
    # SciPy's kmeans2 would warn of an empty cluster, which repeated draws can cause.
    for _ in range(_ITERATIONS):
        labels = vq(points, centres, check_finite=False)[0]
        sizes = np.bincount(labels, minlength=count)[:, None]
        np.divide(
            sums_by(labels, np.ones(len(points)), points, count), sizes, centres, where=sizes > 0
        )
    return np.unique(labels, return_inverse=True)[1]


def balanced_sample(space: TermSpace, draws: ReferenceDraws, which: Ints, count: int) -> Ints:
    """Choose `count` of the draws `which` whose predictions have the same mean and spread as all.

    The draws are put in strata by their distance from the mean. Each stratum gives the draw that
    best offsets those from the others, which leaves far less error than thinning does.
    """
    if count >= len(which):
        return which
    some = evenly_spaced(len(space), MANY_ROWS)
    rows, root = positions(len(space.dataset.obs), space.rows)[some], np.sqrt(space.share[some])
    family = space.family.for_rows(space.dataset.obs.for_draws(rows))
    means = family.prediction(draws.by_row(which, rows), draws.named_of(which))
    gaps = np.moveaxis(means - means.mean(axis=1, keepdims=True), 0, -1) * root
    gaps = gaps.reshape(len(which), -1)
    strata = np.array_split(np.argsort(np.vecdot(gaps, gaps), kind="stable"), count)
    chosen = np.array([stratum[0] for stratum in strata])
    error = gaps[chosen].sum(axis=0)
    for _ in range(_BALANCING_ROUNDS):
        for at, stratum in enumerate(strata):
            errors = gaps[stratum] + (error - gaps[chosen[at]])
            best = np.vecdot(errors, errors).argmin()
            chosen[at], error = stratum[best], errors[best]
    return which[chosen]


def members_of(labels: Ints) -> list[Ints]:
    """List each cluster's draws, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _sketch(space: TermSpace, draws: ReferenceDraws, rng: np.random.Generator) -> Floats:
    """Find each draw's coordinates in the span of a few draws picked at random.

    Unlike a random projection, this ignores the rows' order, and treats weights as copies.
    """
    picked = rng.choice(len(draws), min(_SKETCH_SIZE + 1, len(draws)), replace=False)
    share = space.share.repeat(space.family.predictors)

    def eta(which: Ints | slice) -> Floats:
        return draws.by_draw(which, space.rows).reshape(-1, len(share))

    anchors = eta(picked)
    directions = anchors[1:] - anchors[0]
    variances, rotation = np.linalg.eigh((directions * share) @ directions.T)
    scales = np.where(variances > 1e-10 * variances[-1], variances, np.inf) ** -0.5
    axes = (directions * share).T @ (rotation * scales)
    parts = chunks(len(draws), len(share))
    return np.concatenate([eta(part) @ axes for part in parts]) - anchors[0] @ axes


def cluster_targets(
    space: TermSpace, draws: ReferenceDraws, labels: Ints, log_weights: Floats, workers: Workers
) -> Targets:
    """Average each cluster's draws under each row of `log_weights` (searches x draws)."""
    family, layout = space.family, layout_of(space)
    members = members_of(labels)
    if len(log_weights) == 1 and len(space) > MANY_ROWS:
        members = [own[evenly_spaced(len(own), _MEAN_DRAWS)] for own in members]
        count = max(_MEAN_CELLS // layout.width, FEWEST_BALANCED)
        members = [balanced_sample(space, draws, own, count) for own in members]
    means = np.zeros((len(log_weights), len(members), layout.width))
    log_totals = np.empty(means.shape[:2])

    def summarize(cluster: int) -> Named:
        own = members[cluster]
        top = log_weights[:, own].max(axis=1)
        shares = np.exp(log_weights[:, own] - top[:, None])
        log_totals[:, cluster] = top + np.log(shares.sum(axis=1))
        shares /= shares.sum(axis=1, keepdims=True)

        def member_means() -> Iterator[tuple[Floats, Floats]]:
            # A chunk stays in the cache, unless adding it to every search would then cost more.
            cells = min(CHUNK_CELLS, max(_CACHED_CELLS, len(log_weights) * layout.width))
            for part in chunks(len(own), layout.width, CHUNK_CELLS if space.is_large else cells):
                yield shares[:, part], targets_of(space, draws, own[part])

        def spread() -> Floats:
            origin = means[0, cluster, layout.means]  # near every search's, so that little cancels

            def squares(targets: Floats) -> Floats:
                return (targets[:, layout.means] - origin) ** 2 @ space.share

            second = sum(share @ squares(mu) for share, mu in member_means())
            return np.maximum(second - squares(means[:, cluster]), 0)

        for share, mu in member_means():
            means[:, cluster] += share @ mu
        if not layout.intervals:  # rounding can carry a mean of probabilities past 1
            of_rows = means[:, cluster, layout.means]
            np.clip(of_rows, *family.mean_range, out=of_rows)
        named = draws.named_of(own)
        found = dict(pooled(family.parameters, shares, named, spread))
        for block in space.blocks:
            found |= family.axis.together(
                [block.pooled(shares, x) for x in family.axis.apart(named)]
            )
        return found

    by_cluster = workers.map(summarize, range(len(members)))
    named = {name: np.stack([each[name] for each in by_cluster], axis=1) for name in by_cluster[0]}
    return Targets(means, named, softmax(log_totals, axis=1))
