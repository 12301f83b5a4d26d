"""How censoring cuts short the time at risk, as the table that the kernel reads."""

import numpy as np

from pmshrink._base.arrays import Floats, blocks
from pmshrink.families import Observations
from pmshrink.families.follow_up import RiskSets
from pmshrink.families.survival import Survival

_CELLS = 512  # straight lines between so many points are good to about 1e-6
# Intervals that the user fixed may reach past a fold's last follow-up, and still need a baseline.
_LEAST_UNCENSORED = 1e-6


def uncensored_table(family: Survival, obs: Observations) -> Floats:
    """Intervals x points: the share of the expected time at risk that censoring leaves.

    It depends on a row's cumulative hazard `a` over the interval, since a high one spends its time
    early. The points are even in `a / (1 + a)`, and the last is repeated.
    """
    curve, ends = RiskSets.of(obs).uncensored, family.ends
    even = np.linspace(1e-12, 1 - 1e-12, _CELLS + 1)
    a, drops = even / (1 - even), -np.diff(curve.values)
    table = np.repeat(curve.after(ends[:-1])[:, None], len(a), axis=1)
    for j, row in enumerate(table):
        inside = np.flatnonzero((curve.times > ends[j]) & (curve.times < ends[j + 1]))
        for part in blocks(len(inside), len(a)):
            when = (curve.times[inside[part], None] - ends[j]) / (ends[j + 1] - ends[j])
            row -= drops[inside[part]] @ (1 - np.expm1(-a * when) / np.expm1(-a))
    return np.column_stack([table, table[:, -1]]).clip(min=_LEAST_UNCENSORED)
