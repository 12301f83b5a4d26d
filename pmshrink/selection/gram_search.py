"""Forward search by least squares, on as much of the columns' Gram matrix as it needs."""

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.workers import Workers
from pmshrink.selection.costs import Pricing
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.space import IN_SPAN, TermSpace

_TIE = 1e-9  # copies of a column differ by rounding
_RIDGE = 1e-6  # above the rounding of a table in single precision
# A shortlist has the best few terms of each step, and goes some steps further than the path.
_RIVALS, _FURTHER_STEPS = 4, 5


class GramSearch:
    """A search is a Cholesky factorization of the shrunk covariance, with the best term as pivot.

    What each axis has beyond the chosen ones is then known without a fit.
    """

    def __init__(
        self,
        space: TermSpace,
        eta: Floats,
        strength: float,
        centres: Floats | float = 0,
        pricing: Pricing | None = None,
    ) -> None:
        """Begin at the forced terms. Each row of `eta` is a centred target.

        A ridge of this `strength` pulls its effects to `centres`, which is targets x axes.
        """
        self.space, self.basis, self.path = space, space.root, list[int]()
        self.pricing = pricing
        axes, root = space.axes.values, space.vectors(space.root)
        #: The factor's first `rank` rows are in use.
        self.factor, self.rank = (axes @ (root * space.share).T).T.copy(), len(root)
        rest = eta - eta * space.share @ root.T @ root
        self.covariances = (axes @ (rest * space.share).T).T + strength * centres
        #: What is left of the objective.
        self.left = np.sum(rest**2 @ space.share) + strength * np.sum(np.square(centres))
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
        space, drops = self.space, self.drops(room - len(self.path))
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

    def drops(self, room: int) -> Floats:
        """Find each term's drop in the objective for its price, or -1 if it can't enter."""
        squares = np.einsum("ta,ta->a", self.covariances, self.covariances)
        drops = self.space.axes.by_term(squares / self.variances)
        for terms, own, matrices in self.bundles:
            covariances = self.covariances.T[own]
            drops[terms] = (np.linalg.solve(matrices, covariances) * covariances).sum(axis=(1, 2))
        counts = np.ones(len(drops))
        counts[list(self.space.parents)] += [
            len(self._missing_parents(t)) for t in self.space.parents
        ]
        drops = self.pricing(self.path).credit(drops, self.left) if self.pricing else drops / counts
        return np.where(self.is_open & (counts <= room), drops, -1)

    def _pivot(self, axis: int) -> None:
        """Take a chosen axis out of all others."""
        axes, sd = self.space.axes.values, np.sqrt(self.variances[axis])
        factor = self.factor[: self.rank]
        row = (axes @ (self.space.share * axes[axis]) - factor[:, axis] @ factor) / sd
        row[axis] = sd
        if self.rank == len(self.factor):
            self.factor = np.vstack([self.factor, np.empty_like(self.factor)])
        self.factor[self.rank], self.rank = row, self.rank + 1
        self.left = max(self.left - np.sum(self.covariances[:, axis] ** 2) / sd**2, 0)
        self.covariances -= np.outer(self.covariances[:, axis] / sd, row)
        self.variances -= row**2
        # The axis has nothing left. A variance of 1 keeps its matrices regular, and adds no drop.
        self.variances[axis] = 1
        for _, own, matrices in self.bundles:
            matrices -= row[own][:, :, None] * row[own][:, None]
            matrices += (own == axis)[:, None] * np.eye(own.shape[1])


class Shortlist:
    """The terms of a large table that are worth a search under the family's own likelihood."""

    def __init__(
        self, space: TermSpace, draws: ReferenceDraws, which: Ints, pricing: Pricing | None = None
    ) -> None:
        """Aim at the columns' part of some draws' mean linear predictor."""
        eta = draws.mean_eta(which, space.rows) - space.offset[:, None]
        # Every submodel has the blocks' effects, so columns that mimic those are of no use.
        for block in space.dataset.obs.blocks:
            less = {k: -x[which].mean(axis=0, keepdims=True) for k, x in draws.named.items()}
            block.take(space.rows).add_known(eta[None], less)
        self._search = GramSearch(
            space, ((eta - space.share @ eta) * space.family.stakes**0.5).T, _RIDGE, pricing=pricing
        )
        self._marks = np.zeros(len(space.widths), bool)

    def for_size(self, size: int, workers: Workers) -> Bools:
        """Mark the terms for a path of this size, with their parents."""
        search, room = self._search, len(self._marks)
        while len(search.path) < size + _FURTHER_STEPS:
            workers.stop_if_cancelled()
            for term in np.argsort(-search.drops(room), kind="stable")[:_RIVALS]:
                self._marks[[term, *search.space.parents.get(term, ())]] = True
            if not search.step(room):
                break
        return self._marks.copy()
