"""The search for new rows: a penalty for the covariance that few rows can't show.

With more columns than rows, some column matches the reference on the training rows by chance. On
new rows it won't, unless the reference gives it an effect too. So a candidate's slopes are also
held near the reference's. See docs/method.md.
"""

import numpy as np
from scipy.special import softmax

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.data.tables.columns import as_slice
from pmshrink.data.term_axes import TermAxes
from pmshrink.selection.clusters import members_of
from pmshrink.selection.search import Path
from pmshrink.selection.space import IN_SPAN, TermSpace

_TIE = 1e-9  # copies of a column differ by rounding
# Columns that correlate this closely do so on new rows too. They are looked for among the largest
# effects, a few at a time, since comparing all pairs would take the columns squared.
_NEAR_COPY, _COPY = 0.98, 1 - 1e-9
_ROUNDS, _AT_A_TIME = 2, 16


def mean_effects(space: TermSpace, slopes: Floats, labels: Ints, log_weights: Floats) -> Floats:
    """Average each cluster's effects under each row of `log_weights` (searches x draws).

    The result is searches x clusters x axes x predictors. Each mean is multiplied by the root of
    its cluster's weight, so that a search need only add up squares.
    """
    weights, means = softmax(log_weights, axis=1), []
    for own in members_of(labels):
        shares = weights[:, own] / np.sqrt(weights[:, own].sum(axis=1, keepdims=True) + 1e-300)
        by_predictor = [shares @ each[as_slice(own)] for each in np.moveaxis(slopes, 2, 0)]
        means.append(space.axes.effects(np.stack(by_predictor, axis=2)))
    return np.stack(means, axis=1)


def search_for_new_rows(
    space: TermSpace, effects: Floats, max_size: int, room: int, workers: Workers, advance: Advance
) -> list[Path]:
    """Find a path for each search of `mean_effects`, and report one unit of progress a search.

    It matches linear predictors by least squares in every family. Probabilities near 0 and 1, which
    wide data nearly always give, would hide how far each row lies from the boundary.
    """
    forced = space.design.columns_of(space.root.terms)
    centres = _with_copies_pooled(np.concatenate(effects), space.axes, forced)
    shape = len(effects), -1, effects.shape[2]  # each predictor of a cluster is a target of its own
    targets, centres = effects.mT.reshape(shape), centres.mT.reshape(shape)

    def run(search: int) -> Path:
        found = _Search(space, targets[search], centres[search])
        while len(found.path) < max_size and found.step(room):
            workers.stop_if_cancelled()
        advance(1)
        return tuple(found.path[:max_size])

    return workers.map(run, range(len(effects)))


class _Search:
    """A search is a Cholesky factorization of the shrunk covariance, with the best term as pivot.

    What each axis has beyond the chosen ones is then known without a fit.
    """

    def __init__(self, space: TermSpace, effects: Floats, centres: Floats) -> None:
        """Begin at the forced terms. `effects` and `centres` are targets x axes."""
        self.space, self.basis, self.path = space, space.root, list[int]()
        axes, strength, root = space.axes.values, space.penalty_strength, space.vectors(space.root)
        #: The factor's first `rank` rows are in use.
        self.factor, self.rank = root * space.share @ axes.T, len(root)
        self.covariances = effects @ axes * space.share @ axes.T + strength * centres
        self.covariances -= effects @ self.factor.T @ self.factor
        left = axes.any(axis=1) - np.square(self.factor).sum(axis=0)
        self.variances, self.is_open = left + strength, space.axes.by_term(left > IN_SPAN) > 0
        # Terms of several columns, or with parents, need whole matrices. These go by their width.
        by_width: dict[int, list[tuple[int, Ints]]] = {}
        for term in {*np.flatnonzero(space.widths > 1).tolist(), *space.parents}:
            own = space.design.columns_of([*space.parents.get(term, ()), term])
            by_width.setdefault(len(own), []).append((term, own))
        self.bundles = []
        for width, found in by_width.items():
            terms, own = map(np.array, zip(*found, strict=True))
            taken = self.factor.T[own]
            matrices = axes[own] * space.share @ axes[own].mT - taken @ taken.mT
            self.bundles.append((terms, own, matrices + strength * np.eye(width)))

    def step(self, room: int) -> bool:
        """Add the best term after its missing parents, and say whether any term was left to try."""
        space, drops = self.space, self._drops(room - len(self.path))
        if len(self.basis) >= len(space) or drops.max(initial=-1) < 0:
            return False
        best = int(np.argmax(drops >= drops.max() * (1 - _TIE)))
        parents = self._missing_parents(best)
        before = space.extended(self.basis, parents) if parents else self.basis
        after = space.extended(before, [best])
        self.is_open[best] = False
        if len(after) == len(before):
            self.is_open &= space.can_extend(self.basis)
            return True
        for axis in space.design.columns_of([*parents, best]):
            self._pivot(axis)
        self.basis, self.is_open[parents] = after, False
        self.path += [*parents, best]
        return True

    def _missing_parents(self, term: int) -> list[int]:
        return [parent for parent in self.space.parents.get(term, ()) if self.is_open[parent]]

    def _drops(self, room: int) -> Floats:
        """Find each term's drop in the objective per term that enters, or -1 if it can't enter."""
        squares = np.einsum("ta,ta->a", self.covariances, self.covariances)
        drops = self.space.axes.by_term(squares / self.variances)
        for terms, own, matrices in self.bundles:
            covariances = self.covariances.T[own]
            drops[terms] = (np.linalg.solve(matrices, covariances) * covariances).sum(axis=(1, 2))
        for term in self.space.parents:
            count = 1 + len(self._missing_parents(term))
            drops[term] = drops[term] / count if count <= room else -1
        return np.where(self.is_open, drops, -1)

    def _pivot(self, axis: int) -> None:
        """Take a chosen axis out of all others."""
        axes, sd = self.space.axes.values, np.sqrt(self.variances[axis])
        factor = self.factor[: self.rank]
        row = (axes @ (self.space.share * axes[axis]) - factor[:, axis] @ factor) / sd
        row[axis] = sd
        if self.rank == len(self.factor):
            self.factor = np.vstack([self.factor, np.empty_like(self.factor)])
        self.factor[self.rank], self.rank = row, self.rank + 1
        self.covariances -= np.outer(self.covariances[:, axis] / sd, row)
        self.variances -= row**2
        # The axis has nothing left. A variance of 1 keeps its matrices regular, and adds no drop.
        self.variances[axis] = 1
        for _, own, matrices in self.bundles:
            matrices -= row[own][:, :, None] * row[own][:, None]
            matrices += (own == axis)[:, None] * np.eye(own.shape[1])


def _with_copies_pooled(effects: Floats, axes: TermAxes, forced: Ints) -> Floats:
    """Give the effects of near copies to the one that has most, or to the first.

    A posterior spreads a signal over its copies, and the penalty would favour none of them.
    `effects` is targets x axes x predictors.
    """
    effects = np.array(effects.mT, order="C")
    effects[..., forced] = 0
    sizes = np.abs(effects).max(axis=(0, 1))  # 0 once an axis is dealt with
    for _ in range(_ROUNDS):
        largest = np.argsort(-sizes, kind="stable")[:_AT_A_TIME]
        for axis, with_all in zip(
            largest, axes.values[largest] * axes.share @ axes.values.T, strict=True
        ):
            if not sizes[axis]:
                continue
            group = np.flatnonzero((np.abs(with_all) >= _NEAR_COPY) & (sizes > 0))
            sizes[group] = 0
            if len(group) > 1:
                signs = np.sign(with_all[group])
                own = effects[..., group]
                pooled, most = own @ signs, np.square(own).sum(axis=1).argmax(axis=1)
                leaders, place = np.unique(most, return_inverse=True)
                alike = axes.values[group[leaders]] * axes.share @ axes.values[group].T
                heir = (np.abs(alike) >= _COPY).argmax(axis=1)[place]
                effects[..., group] = 0
                effects[np.arange(len(effects)), :, group[heir]] = pooled * signs[heir, None]
    return effects.mT
