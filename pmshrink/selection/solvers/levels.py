"""The solvers for grades and classes. A target holds each level's chances, level after level."""

import numpy as np

from pmshrink._base.arrays import Floats, blocks
from pmshrink.families import Named
from pmshrink.families.ordinal import CUTPOINTS
from pmshrink.selection.solvers.base import Irls, Solutions
from pmshrink.selection.space import TermSpace

_LEAST_CHANCE = 1e-100  # a level without any would have no finite fit
_CACHED_CELLS = 2**16


class _Levels(Irls):
    @staticmethod
    def mean(space: TermSpace, eta: Floats, named: Named) -> Floats:
        targets = np.empty((len(eta), space.family.width, len(space)))
        for part in blocks(len(eta), targets[0].size, _CACHED_CELLS):
            chances = space.family.prediction(
                eta[part], {k: x[part, None] for k, x in named.items()}
            )
            np.maximum(chances.swapaxes(1, 2), _LEAST_CHANCE, out=targets[part])
        return targets.reshape(len(eta), -1)

    @staticmethod
    def width(space: TermSpace) -> int:
        return space.family.width * len(space)

    @property
    def _chances(self) -> Floats:
        """Targets x levels x rows."""
        return self.means.reshape(len(self.means), -1, len(self.space))


class Grades(_Levels):
    """The unknowns are those of _kernels/projection/grades.pxi."""

    def _with_parameters(
        self, vectors: Floats, start: Floats | None, tolerance: float
    ) -> tuple[Solutions, Named]:
        fits = self.fit(vectors, start, tolerance)
        gaps = np.exp(fits.coefficients[:, self.lead : self.lead + self._extras])
        return fits, {CUTPOINTS: np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0)))}

    @property
    def _extras(self) -> int:
        return self.space.family.width - 2

    def _null_fit(self) -> Floats:
        shares = self._chances @ self.space.share
        below, above = shares.cumsum(axis=1), shares[:, ::-1].cumsum(axis=1)[:, ::-1]
        # A difference of two cutpoints would lose a rare grade's gap.
        gaps = np.log1p(shares[:, 1:-1] / below[:, :-2]) + np.log1p(shares[:, 1:-1] / above[:, 2:])
        intercept = np.log(above[:, 1] / below[:, 0]) - self.space.share @ self.space.offset
        return np.column_stack([np.log(gaps), intercept])

    def _mean_weights(self) -> Floats:
        return (1 - (self._chances**3).sum(axis=1)) @ self.space.share / 3


class Classes(_Levels):
    """The unknowns are each vector's coefficients for all classes but the last, which has 0."""

    def on_basis(self, unknowns: Floats) -> Floats:
        others = super().on_basis(unknowns).reshape(len(unknowns), -1, self._others)
        every = np.pad(others, ((0, 0), (0, 0), (0, 1)))
        return every - every.mean(axis=2, keepdims=True)

    @property
    def _others(self) -> int:
        return self.space.family.width - 1

    def _null_fit(self) -> Floats:
        logs = np.log(self._chances @ self.space.share)
        return logs[:, :-1] - logs[:, -1:]

    def _mean_weights(self) -> Floats:
        """The curvature along a contrast of the classes, averaged over such contrasts."""
        return (1 - (self._chances**2).sum(axis=1)) @ self.space.share / self._others
