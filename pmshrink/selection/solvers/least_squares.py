"""The solvers for an identity link, which use closed forms where there are any."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink.families import Named
from pmshrink.selection.groups import inverses
from pmshrink.selection.solvers.base import Solutions, Solver
from pmshrink.selection.space import TermSpace

_ROUNDING = 1e-12  # of the KL at size 0, in what is left after a subtraction


class _Centred(NamedTuple):
    """Targets less the offset: their mean `levels`, and the `gaps` from those."""

    levels: Floats
    gaps: Floats
    mean_squares: Floats
    unit: float


class LeastSquares(Solver):
    """This solver uses least squares, which on an orthonormal basis is a matrix product.

    The kernel's tolerances suit a linear predictor of the order of 1. So the unknowns count from
    each target's level, and in a unit of the targets' own.
    """

    @classmethod
    def layout_of(cls, space: TermSpace) -> _proj.Layout:
        return space.layout("normal")

    @classmethod
    def targets_of(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        return eta.squeeze(-1)

    def fit(
        self, vectors: Floats, start: Floats | None, tolerance: float, ridge: Floats | None = None
    ) -> Solutions:
        """Project the targets. With a normal outcome, the KL is that with sigma projected too."""
        if ridge is not None:
            fits, kl, _ = self._by_newton(vectors, start, tolerance, ridge)
            return Solutions(fits, np.log1p(2 * kl) / 2)
        (_, gaps, total, unit), share = self._centred, self.space.share
        known = np.zeros((len(gaps), 1)) if start is None else start
        added = gaps @ (vectors[known.shape[1] :] * share).T / unit
        fits = np.concatenate([known, added], axis=1)
        left = total - unit**2 * np.vecdot(fits, fits)
        # Where little is left, that subtraction loses its digits.
        if len(at := (left < 1e-4 * total).nonzero()[0]):
            left[at] = np.square(gaps[at] - unit * fits[at] @ vectors) @ share
        kl = np.log1p(left / self.dispersions**2) / 2
        return Solutions(fits, np.where(kl < _proj.ROUNDING, 0, kl))

    def on_basis(self, unknowns: Floats) -> Floats:
        coefficients = self._unit * unknowns[:, self.layout.coefficients]
        coefficients[:, 0] += self._centred.levels
        return coefficients[..., None]

    def searches(self, root: Floats) -> Callable[..., _proj.Search]:
        if self.space.blocks:
            return super().searches(root)
        targets = self.layout, self.targets, self.dispersions
        return partial(
            _proj.LeastSquaresSearch, *targets, self.space.share, self.space.offset, root
        )

    @cached_property
    def _centred(self) -> _Centred:
        gaps = self.targets - self.space.offset
        # Taken out first, a large mean doesn't round away the rest.
        levels = gaps @ self.space.share
        gaps -= levels[:, None]
        squares = np.square(gaps) @ self.space.share
        unit = float(np.sqrt(np.mean(squares + self.dispersions**2)))
        return _Centred(levels, gaps, squares, unit)

    @property
    def _unit(self) -> float:
        return self._centred.unit

    @cached_property
    def _problem(self) -> tuple[_proj.Layout, Floats, Floats, Floats, Floats]:
        gaps, sigmas = self._centred.gaps / self._unit, self.dispersions / self._unit
        return self.layout, gaps, sigmas, self.space.share, np.zeros(len(self.space))

    def _null_fit(self) -> Floats:
        return np.zeros((len(self.targets), 1))


class GeneralizedLeastSquares(LeastSquares):
    """This solver uses least squares beside a block's effects, which may move at a price.

    With a single grouping, each level's effects are eliminated apart from the others'.
    """

    #: The last vectors that `_normal_equations` was given, and its result.
    _last: tuple[Floats, tuple[Floats, Floats, Floats]] | None = None

    def fit(
        self, vectors: Floats, start: Floats | None, tolerance: float, ridge: Floats | None = None
    ) -> Solutions:
        (block,) = self.space.blocks
        if len(block.groupings) > 1 or ridge is not None:
            return self._by_newton(vectors, start, tolerance, ridge)
        # One path's bases are the first rows of one array, whose equations then serve them all.
        size, whole = len(vectors), _begun_by(vectors)
        last = self._last  # read once, as threads share it
        if last is None or last[0] is not whole:
            self._last = last = whole, self._normal_equations(whole)
        (by_level, hessian, gradient), (_, sums, shrink, total) = last[1], self._beside_effects
        hessian, gradient = hessian[:, :size, :size], gradient[:, :size]
        coefficients = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        moves = _moves(shrink, sums - coefficients @ by_level[:size])
        moves = moves.take(block.order, 1) / np.sqrt(block.size)
        left = total - np.vecdot(coefficients, gradient)
        kl = np.where(left > _ROUNDING * total, left, 0) * (self._unit / self.dispersions) ** 2 / 2
        return Solutions(np.hstack([moves, coefficients]), kl)

    def _normal_equations(self, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Sum the vectors by level, and eliminate the moves from each Hessian and gradient."""
        weighted, sums, shrink, _ = self._beside_effects
        by_level = self.space.blocks[0].sums_by_level(vectors)
        taken = np.stack([_moves(shrink, own[None]) @ by_level.T for own in by_level], axis=1)
        gradient = weighted @ vectors.T - _moves(shrink, sums) @ by_level.T
        return by_level, np.eye(len(vectors)) - taken, gradient

    @cached_property
    def _beside_effects(self) -> tuple[Floats, Floats, Floats, Floats]:
        """What the normal equations of all bases share, in the kernel's unit.

        These are the gaps less the effects, times the rows' shares; their sums by level; the
        matrices from such sums to moves; and the mean square that is left, with the moves' price.
        """
        (block,), (targets,), share = self.space.blocks, self.blocks, self.space.share
        gaps = -self._centred.gaps
        block.add_known(gaps[..., None], self.named)
        gaps /= -self._unit
        sums, weighted = block.sums_by_level(gaps), gaps * share
        prices = np.einsum("t,tab->abt", self.dispersions**2, targets.precisions, order="C")
        hessians = block.groupings[0].products_by_level(share)[:, :, None] + prices[..., None]
        shrink = np.moveaxis(inverses(hessians), 2, 0)
        left = np.vecdot(weighted, gaps) - np.vecdot(_moves(shrink, sums), sums)
        return weighted, sums, shrink, left

    def _project_parameters(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        # The family expects the KL with sigma projected too, as `LeastSquares.fit` gives it.
        return self._projector(eta, np.log1p(2 * kl) / 2)


def _moves(shrink: Floats, sums: Floats) -> Floats:
    """Multiply each level's sums by its matrix. `shrink` is targets x terms x terms x levels."""
    by_term = sums.reshape(len(sums), *shrink.shape[2:])
    return np.einsum("tabl,tbl->tal", shrink, by_term).reshape(len(shrink), -1)


def _begun_by(rows: Floats) -> Floats:
    """Find the array of which these are the first rows, or else return them."""
    whole = rows.base
    if (
        isinstance(whole, np.ndarray)
        and whole[: len(rows)].__array_interface__ == rows.__array_interface__
    ):
        return whole
    return rows
