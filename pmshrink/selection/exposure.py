"""The time for which a draw expects each row to be at risk, with causes, entry or strata.

Without those, censoring.py and the kernel do the same more quickly.
"""

from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._proj import Layout
from pmshrink.families import Named, Observations
from pmshrink.families.follow_up import Curve
from pmshrink.families.survival import BASELINE, Survival

# Even an interval in which no row is followed needs a baseline.
_LEAST_UNCENSORED, _LEAST_EXPOSURE = 1e-6, 1e-12
_LARGEST_LOG = 300.0


class Exposure(NamedTuple):
    """Each row's time in each interval, as intervals x rows, in units of the interval's width."""

    #: The part that lies after its entry, and the part of that for which it is uncensored.
    present: Floats
    followed: Floats
    #: The followed time counts as even over so much of the first, which gives it the right mean.
    reach: Floats

    @classmethod
    def of(cls, family: Survival, obs: Observations) -> Self:
        """Take censoring on the time since entry. Parts of people keep their observed times."""
        rows, widths = obs.followed, np.diff(family.ends)[:, None]
        if rows.person is not None:
            observed = family.at_risk(obs).exposure(family.cuts).T / widths
            return cls(np.zeros_like(widths), observed, np.zeros_like(widths))
        since = (family.ends[:, None] - (0 if rows.entry is None else rows.entry)).clip(min=0)
        curve = rows.since_entry().risk_sets(obs.weights).uncensored
        followed, moment = (np.diff(_integral(curve, since, k), axis=0) for k in (1, 2))
        present, mean = np.diff(since, axis=0), moment / followed.clip(min=1e-300) - since[:-1]
        return cls(present / widths, followed / widths, np.clip(2 * mean, 0, present) / widths)


def _integral(curve: Curve, times: Floats, power: int) -> Floats:
    """Integrate the curve times `t^(power - 1)`, from 0 to each of `times`."""
    starts, values = np.append(0, curve.times), curve.values.clip(min=_LEAST_UNCENSORED)
    before = np.append(0, np.cumsum(values[:-1] * np.diff(starts**power)))
    at = np.searchsorted(curve.times, times)
    return (before[at] + values[at] * (times**power - starts[at] ** power)) / power


def hazard_targets(
    layout: Layout, family: Survival, exposure: Exposure, share: Floats, eta: Floats, named: Named
) -> Floats:
    """Make each cause's target as layout.pxi has it, as draws x causes x the layout's width.

    `eta` is draws x rows x causes. A row leaves under all causes' hazards together.
    """
    levels = (share @ eta)[..., None]  # taken out of eta, a large level can't reach any limit
    eta = np.ascontiguousarray(eta.mT - levels)
    by_cause = {BASELINE: named[BASELINE].reshape(*eta.shape[:2], -1) + levels}
    logs = family.log_hazards(by_cause) + np.log(np.diff(family.ends))
    relative, baselines = (np.exp(np.minimum(x, _LARGEST_LOG)) for x in (eta, logs))
    members = share[:, None] * (layout.row_strata[:, None] == np.arange(layout.strata))
    targets = np.zeros((*eta.shape[:2], layout.width))
    means, events, alive = targets[..., layout.means], np.empty(logs.shape), np.ones(1)
    for j, (present, followed, reach) in enumerate(zip(*exposure, strict=True)):
        own = baselines[..., j]
        rates = relative * (own.take(layout.row_strata, axis=-1) if layout.strata > 1 else own)
        falls = -rates.sum(axis=1, keepdims=True)
        within = np.minimum(falls * reach, -1e-300)
        at_risk = np.expm1(within) / within * alive * np.maximum(followed, _LEAST_EXPOSURE)
        targets[..., layout.exposure_in(j)] = at_risk
        rates *= at_risk
        means += rates
        events[..., j] = rates @ members + 1e-150
        alive = np.maximum(alive * np.exp(falls * present), 1e-80)  # subnormals are slow
    targets[..., layout.events] = events.reshape(*eta.shape[:2], -1)
    targets[..., layout.events.stop] = -(events * logs).sum(axis=(2, 3)) - (means * eta) @ share
    return targets
