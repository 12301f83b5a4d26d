"""The solver for times to an event."""

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink.families import Named
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.selection.solvers.base import Solutions, Solver
from pmshrink.selection.space import TermSpace


class Hazards(Solver):
    """This solver projects proportional hazards. Each fit has its own baseline, and intercept 0."""

    @classmethod
    def layout_of(cls, space: TermSpace) -> _proj.Layout:
        return space.layout("hazards", intervals=len(_log_widths(space)))

    @classmethod
    def targets_of(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        # Taken out of eta, a large level can't reach the kernel's limits.
        levels = (eta.squeeze(-1) @ space.share)[:, None]
        centred = np.ascontiguousarray(eta.squeeze(-1) - levels)
        baselines = np.ascontiguousarray(named[BASELINE] + _log_widths(space) + levels)
        layout = cls.layout_of(space)
        return _proj.hazard_targets(layout, centred, baselines, space.uncensored, space.share)

    @classmethod
    def information(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        """Find each row's chance of an observed event, which needs no outcome."""
        return cls.targets_of(space, eta, named)[:, cls.layout_of(space).means]

    def _fitted_parameters(self, fits: Solutions) -> Named:
        assert fits.log_baselines is not None
        intercepts = fits.unknowns[:, self.layout.coefficients][:, :1]
        baselines = fits.log_baselines + (intercepts - _log_widths(self.space))
        intercepts[:] = 0  # from their rounding error
        return {BASELINE: baselines}

    def _null_fit(self) -> Floats:
        return np.zeros((len(self.targets), 0))


def _log_widths(space: TermSpace) -> Floats:
    assert isinstance(space.family, Survival)
    return np.log(np.diff(space.family.ends))
