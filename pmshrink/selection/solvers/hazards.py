"""The solver for times to an event."""

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink.families import Named
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.selection.solvers.base import Irls, Solutions
from pmshrink.selection.space import TermSpace


class Hazards(Irls):
    """The targets are those of _kernels/projection/hazards.pxi. The intercept stays at 0."""

    @staticmethod
    def mean(space: TermSpace, eta: Floats, named: Named) -> Floats:
        # Taken out of eta, a large level can't reach the kernel's limits.
        level = eta @ space.share
        baseline = named[BASELINE] + _log_widths(space) + level[:, None]
        eta, baseline = (np.ascontiguousarray(x) for x in (eta - level[:, None], baseline))
        return _proj.hazard_targets(eta, baseline, space.uncensored, space.share)

    @staticmethod
    def information(space: TermSpace, eta: Floats, named: Named) -> Floats:
        """The chance of an observed event. The family's own figure depends on the outcome."""
        return Hazards.mean(space, eta, named)[:, : len(space)]

    @staticmethod
    def width(space: TermSpace) -> int:
        return _proj.hazard_width(len(space), len(_log_widths(space)))

    def _with_parameters(
        self, vectors: Floats, start: Floats | None, tolerance: float
    ) -> tuple[Solutions, Named]:
        log_widths = _log_widths(self.space)
        baselines = np.empty((len(self.means), len(log_widths)))
        fits = self.fit(vectors, start, tolerance, baselines)
        baselines += (intercept := self.on_basis(fits.coefficients)[:, :1]) - log_widths
        intercept[:] = 0  # from its rounding error
        return fits, {BASELINE: baselines}

    @property
    def _extras(self) -> int:
        return _proj.HAZARD_EXTRAS

    def _null_fit(self) -> Floats:
        return np.zeros((len(self.means), self._extras + 1))


def _log_widths(space: TermSpace) -> Floats:
    assert isinstance(space.family, Survival)
    return np.log(np.diff(space.family.ends))
