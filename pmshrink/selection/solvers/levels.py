"""The solvers for grades and classes, whose targets hold each level's chances."""

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats, chunks
from pmshrink.families import Named
from pmshrink.families.ordinal import CUTPOINTS
from pmshrink.selection.solvers.base import Solutions, Solver
from pmshrink.selection.space import TermSpace

_LEAST_CHANCE = 1e-100  # a level without any would have no finite fit
_CACHED_CELLS = 2**16


class _Levels(Solver):
    @classmethod
    def layout_of(cls, space: TermSpace) -> _proj.Layout:
        return space.layout(space.family.projection, levels=space.family.width)

    @classmethod
    def targets_of(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        targets = np.empty((len(eta), space.family.width, len(space)))
        for part in chunks(len(eta), targets[0].size, _CACHED_CELLS):
            own = {each.name: named[each.name][part, None] for each in space.family.parameters}
            np.maximum(space.family.prediction(eta[part], own).mT, _LEAST_CHANCE, out=targets[part])
        return targets.reshape(len(eta), -1)

    @property
    def _chances(self) -> Floats:
        """The targets, as targets x levels x rows."""
        return self.targets.reshape(-1, self.layout.levels, self.layout.rows)


class Grades(_Levels):
    """This solver projects ordered grades. Its extras are the logs of the cutpoints' gaps."""

    def _fitted_parameters(self, fits: Solutions) -> Named:
        gaps = np.exp(fits.unknowns[:, self.layout.extras])
        return {CUTPOINTS: np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0)))}

    def _null_fit(self) -> Floats:
        shares = self._chances @ self.space.share
        below, above = shares.cumsum(axis=1), shares[:, ::-1].cumsum(axis=1)[:, ::-1]
        # A difference of two cutpoints would lose a rare grade's gap.
        gaps = np.log1p(shares[:, 1:-1] / below[:, :-2]) + np.log1p(shares[:, 1:-1] / above[:, 2:])
        intercept = np.log(above[:, 1] / below[:, 0]) - self.space.share @ self.space.offset
        return np.column_stack([np.log(gaps), intercept])


class Classes(_Levels):
    """This solver projects unordered classes. Its predictors count from the last class."""

    def _null_fit(self) -> Floats:
        logs = np.log(self._chances @ self.space.share)
        return logs[:, :-1] - logs[:, -1:]
