"""The time for which a draw expects each row to be at risk, with causes, entry or strata.

Without those, censoring.py does the same more exactly.
"""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._proj import Layout, cause_targets
from pmshrink.families import Named, Observations
from pmshrink.families.follow_up import Curve
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.selection.censoring import LEAST_UNCENSORED

# Even an interval in which no row is followed needs a baseline.
_LEAST_EXPOSURE = 1e-12
_LARGEST_LOG = 300.0


def exposure_of(family: Survival, obs: Observations) -> Floats:
    """Find each row's times in each interval over its width, as intervals x 3 x rows.

    The first is the part after its entry, and the second the part of that for which it is
    uncensored. That counts as even over the third, which gives it the right mean. Censoring is
    taken on the time since entry, and parts of people keep their observed times.
    """
    rows, widths = obs.followed, np.diff(family.ends)[:, None]
    found = np.zeros((len(widths), 3, len(obs)))
    present, followed, reach = found.swapaxes(0, 1)
    if rows.person is not None:
        followed[:] = family.at_risk(obs).exposure(family.cuts).T
    else:
        since = (family.ends[:, None] - (0 if rows.entry is None else rows.entry)).clip(min=0)
        curve = rows.since_entry().risk_sets(obs.weights).uncensored
        followed[:], moment = (np.diff(_integral(curve, since, k), axis=0) for k in (1, 2))
        present[:], mean = np.diff(since, axis=0), moment / followed.clip(min=1e-300) - since[:-1]
        reach[:] = np.clip(2 * mean, 0, present)
    found /= widths[..., None]
    np.maximum(followed, _LEAST_EXPOSURE, out=followed)
    return found


def _integral(curve: Curve, times: Floats, power: int) -> Floats:
    """Integrate the curve times `t^(power - 1)`, from 0 to each of `times`."""
    starts, values = np.append(0, curve.times), curve.values.clip(min=LEAST_UNCENSORED)
    before = np.append(0, np.cumsum(values[:-1] * np.diff(starts**power)))
    at = np.searchsorted(curve.times, times)
    return (before[at] + values[at] * (times**power - starts[at] ** power)) / power


def hazard_targets(
    layout: Layout, family: Survival, exposure: Floats, share: Floats, eta: Floats, named: Named
) -> Floats:
    """Make each cause's target as layout.pxi has it, as draws x causes x the layout's width.

    `eta` is draws x rows x causes. A row leaves under all causes' hazards together.
    """
    levels = (share @ eta)[..., None]  # taken out of eta, a large level can't reach any limit
    eta = np.ascontiguousarray(eta.mT - levels)
    by_cause = {BASELINE: named[BASELINE].reshape(*eta.shape[:2], -1) + levels}
    logs = family.log_hazards(by_cause) + np.log(np.diff(family.ends))
    risks, baselines = (np.exp(np.minimum(x, _LARGEST_LOG)) for x in (eta, logs))
    baselines = np.ascontiguousarray(baselines).reshape(*eta.shape[:2], -1)
    targets = cause_targets(layout, risks, baselines, exposure, share)
    saturated = np.vecdot(targets[..., layout.events], logs.reshape(baselines.shape))
    targets[..., layout.events.stop] = -saturated - (targets[..., layout.means] * eta) @ share
    return targets
