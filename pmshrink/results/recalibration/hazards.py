"""The likelihood of a new cohort's times, whose baseline hazard can have a thousand pieces."""

from functools import cached_property

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.results.recalibration.laplace import mode_and_precision
from pmshrink.results.recalibration.likelihood import Likelihood

_STEP = 1e-4


class HazardsLikelihood(Likelihood):
    """Searches the `linear` unknowns alone, as they give each factor's mode in closed form.

    That mode is a cell's events over its expected events, with 1 added to each by the prior.
    """

    family: Survival

    def fitted(self) -> tuple[Floats, Floats] | None:
        def profile(sets: Floats) -> Floats:
            return np.array([self._profiled(each)[0] for each in sets])

        units = self.units[self.linear]
        if not (found := mode_and_precision(profile, self.start()[self.linear], units)):
            return None
        mode, own = found
        # Each factor is independent of the others, around a mode that follows the linear unknowns.
        logs, counts = self._profiled(mode)[1], 1 + self._totals[1].ravel()
        moved = np.array([self._profiled(mode + step)[1] for step in np.diag(_STEP * units)])
        follows = (moved - logs) / (_STEP * units[:, None])
        mixed = -follows * counts
        precision = np.block([[own - mixed @ follows.T, mixed], [mixed.T, np.diag(counts)]])
        return np.append(mode, logs), precision

    def _profiled(self, linear: Floats) -> tuple[float, Floats]:
        """Maximize over the factors. Give the log posterior, up to a constant, and their logs."""
        exposure, events, of_rows = self._totals
        eta = self._linear_predictor(linear[None], slice(None))[:, 0]
        expected = (exposure @ np.exp(eta)).T.ravel() * np.exp(self.point.named[BASELINE][0])
        logs = np.log1p(events.ravel()) - np.log1p(expected)
        return float(np.vdot(of_rows, eta) + (1 + events.ravel()) @ logs), logs

    @cached_property
    def _totals(self) -> tuple[sparse.csr_array, Floats, Floats]:
        """The weighted time at risk (cells x rows) and events (causes x cells; rows x causes)."""
        family, weights = self.family, self.obs.weights[:, None]
        rows, count = family.at_risk(self.obs), family.cell_table.max() + 1
        times = weights * rows.exposure(family.cuts)
        row, interval = np.nonzero(times)
        places = family.cell_table[rows.strata[row], interval], row
        exposure = sparse.csr_array((times[row, interval], places), (count, len(weights)))
        of_rows = weights * (rows.status[:, None] == 1 + np.arange(family.predictors))
        last = family.cell_table[rows.strata, family.interval(rows.exit)]
        return exposure, np.array([np.bincount(last, own, count) for own in of_rows.T]), of_rows
