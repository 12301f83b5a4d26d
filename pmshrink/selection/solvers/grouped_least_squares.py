"""Least squares beside group effects, which is generalized least squares."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.selection.new_rows import Penalty
from pmshrink.selection.solvers.base import Irls, Solutions
from pmshrink.selection.space import TermSpace

_ROUNDING = 1e-12  # of the KL at size 0, in what is left after a subtraction


class GroupedLeastSquares(Irls):
    """Newton's method has tolerances for a linear predictor of the order of 1.

    So the targets lose their offset and level, and the kernel sees them in a unit of their own.
    """

    def __init__(self, space: TermSpace, targets: Floats, named: Named, workers: Workers) -> None:
        super().__init__(space, targets, named, workers)
        assert space.groups is not None
        self._groups, rows, gaps = space.groups, len(space), self.means - space.offset
        self._level = gaps @ space.share
        gaps -= self._level[:, None]
        # From the outcome, so that it is the same for any part of the targets.
        self._unit = float(space.family.outcome_unit(space.dataset.obs))
        self._scaled = np.hstack([gaps, self.targets[:, rows:]]) / self._unit
        self._scaled[:, rows + self.lead :] /= self._unit
        self._last: tuple[Floats, tuple[Floats, Floats, Floats]] | None = None

    @staticmethod
    def mean(space: TermSpace, eta: Floats, named: Named) -> Floats:
        return eta

    def fit(
        self,
        vectors: Floats,
        start: Floats | None,
        tolerance: float,
        log_baselines: Floats | None = None,
    ) -> Solutions:
        if self._groups.codes.shape[1] > 1:
            return super().fit(vectors, start, tolerance)
        # With a single term there is a closed form, in sums by level.
        # One path's bases are the first rows of one array, whose products then serve them all.
        size, whole = len(vectors), _begun_by(vectors)
        _, sums, shrink, left = self._beside_effects
        last = self._last  # read once, as threads share it
        if last is None or last[0] is not whole:
            self._last = last = whole, self._normal_equations(whole)
        means, hessian, gradient = last[1]
        means, hessian, gradient = means[:size], hessian[:, :size, :size], gradient[:, :size]
        coefficients = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        moves = shrink * (sums - coefficients @ means) / np.sqrt(self._groups.levels)
        rest = left - np.vecdot(coefficients, gradient)
        kl = np.where(rest > _ROUNDING * left, rest, 0) / (2 * (self.scale / self._unit) ** 2)
        return Solutions(np.hstack([moves, coefficients]), kl)

    def on_basis(self, unknowns: Floats) -> Floats:
        coefficients = self._unit * super().on_basis(unknowns)
        coefficients[:, 0] += self._level
        return coefficients

    def searches(self, root: Floats, penalty: Penalty | None = None) -> Callable[..., _proj.Search]:
        return super().searches(
            root, penalty and penalty._replace(effects=penalty.effects / self._unit)
        )

    def _normal_equations(self, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """The vectors' sums by level, and each target's Hessian and gradient beside the effects."""
        (gaps, sums, shrink, _), means = (
            self._beside_effects,
            self._groups.sums_by_level(vectors).copy("C"),
        )
        hessian = np.eye(len(means)) - np.array([own * means @ means.T for own in shrink])
        return means, hessian, gaps @ vectors.T - (shrink * sums) @ means.T

    def _moves(self, unknowns: Floats) -> Floats:
        return self._unit * unknowns[:, : self.lead]

    def _parameters(
        self, eta: Callable[[], Floats], kl: Floats, price: Floats
    ) -> tuple[Named, Floats]:
        # As `LeastSquares` gives it, the family's part is that with sigma projected too.
        return super()._parameters(eta, np.log1p(2 * np.maximum(kl - price, 0)) / 2 + price, price)

    @cached_property
    def _problem(self) -> tuple[str, Floats, Floats, Floats, Floats]:
        space = self.space
        return "normal", self._scaled, self.scale / self._unit, space.share, np.zeros(len(space))

    @cached_property
    def _saturated(self) -> Floats:
        return np.zeros(len(self.means))

    @cached_property
    def _beside_effects(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The gaps less the effects, times the rows' shares; their sums by level; what turns such
        a sum into a move; and the mean square that is left of the gaps, with the moves' price.
        """
        rows, share, groups = len(self.space), self.space.share, self._groups
        gaps = self._scaled[:, :rows] - self._scaled[:, rows:-1].take(groups.codes[:, 0], 1)
        sums, weighted = np.ascontiguousarray(groups.sums_by_level(gaps)), gaps * share
        price = (self.scale[:, None] / self._unit) ** 2 / self._scaled[:, -1:]
        shrink = 1 / (groups.sums_by_level(np.ones(rows)) + price)
        return weighted, sums, shrink, np.vecdot(weighted, gaps) - np.vecdot(shrink * sums, sums)

    def _null_fit(self) -> Floats:
        return np.zeros((len(self.means), 1))

    def _mean_weights(self) -> Floats:
        return (self._unit / self.scale) ** 2


def _begun_by(rows: Floats) -> Floats:
    """The array of which these are the first rows, or else they themselves."""
    whole = rows.base
    if (
        isinstance(whole, np.ndarray)
        and whole[: len(rows)].__array_interface__ == rows.__array_interface__
    ):
        return whole
    return rows
