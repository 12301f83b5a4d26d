"""The solver for times to an event."""

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink.families import Named
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.selection.exposure import hazard_targets
from pmshrink.selection.solvers.base import Solutions, Solver
from pmshrink.selection.space import TermSpace


class Hazards(Solver):
    """This solver projects proportional hazards. Each fit has its own baseline, and intercept 0."""

    @classmethod
    def layout_of(cls, space: TermSpace) -> _proj.Layout:
        strata, intervals = _survival(space).cell_table.shape
        own = space.dataset.obs.followed.strata[space.rows]
        return space.layout("hazards", intervals=intervals, strata=strata, row_strata=own)

    @classmethod
    def targets_of(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        family, layout = _survival(space), cls.layout_of(space)
        if not family.is_plain:
            found = hazard_targets(layout, family, space.exposure, space.share, eta, named)
            return found.reshape(len(eta), -1)
        # Taken out of eta, a large level can't reach the kernel's limits.
        levels = (eta.squeeze(-1) @ space.share)[:, None]
        centred = np.ascontiguousarray(eta.squeeze(-1) - levels)
        baselines = np.ascontiguousarray(named[BASELINE] + _log_widths(space) + levels)
        return _proj.hazard_targets(layout, centred, baselines, space.uncensored, space.share)

    @classmethod
    def information(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        """Find each row's chance of an observed event, which needs no outcome."""
        return cls.targets_of(space, eta, named)[:, cls.layout_of(space).means]

    def _fitted_parameters(self, fits: Solutions) -> Named:
        assert fits.log_baselines is not None
        intercepts = fits.unknowns[:, self.layout.coefficients][:, :1]
        family = _survival(self.space)
        widths = np.tile(_log_widths(self.space), len(family.cell_table))
        baselines = (fits.log_baselines + (intercepts - widths))[:, family.cell_places]
        intercepts[:] = 0  # from their rounding error
        return {BASELINE: baselines}

    def _null_fit(self) -> Floats:
        return np.zeros((len(self.targets), 0))


def _survival(space: TermSpace) -> Survival:
    assert isinstance(space.family, Survival)
    return space.family


def _log_widths(space: TermSpace) -> Floats:
    return np.log(np.diff(_survival(space).ends))
