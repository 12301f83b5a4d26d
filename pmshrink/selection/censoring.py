"""How censoring cuts short the time at risk, as the table that the kernel reads."""

import numpy as np

from pmshrink._base.arrays import Floats, chunks
from pmshrink._proj import CENSORING_TERMS
from pmshrink.families import Observations
from pmshrink.families.survival import Survival

_CELLS = 256  # straight lines between so many points are good to about 1e-6
# Intervals that the user fixed may reach past a fold's last follow-up, and still need a baseline.
LEAST_UNCENSORED = 1e-6


def uncensored_table(family: Survival, obs: Observations) -> Floats:
    """Tabulate the time at risk of a row that starts each interval, as a share of its width.

    That is a function of the row's cumulative hazard `a` over the interval. First come the
    coefficients of its power series, which serves up to `a = 1`. Then comes its ratio to the time
    without censoring, at points that are even in `1 / a`. The last point is repeated.
    """
    curve, ends = obs.risk_sets().uncensored, family.ends
    a, powers = 1 / np.linspace(1e-12, 1, _CELLS + 1), np.arange(1, CENSORING_TERMS + 1)
    values = curve.values.clip(min=LEAST_UNCENSORED)
    drops, first = -np.diff(values), curve._replace(values=values).after(ends[:-1])
    table = np.repeat(first[:, None], len(powers) + len(a), axis=1)
    for j, row in enumerate(table):
        inside = np.flatnonzero((curve.times > ends[j]) & (curve.times < ends[j + 1]))
        for part in chunks(len(inside), len(row)):
            when = (curve.times[inside[part], None] - ends[j]) / (ends[j + 1] - ends[j])
            before = np.hstack([when**powers, np.expm1(-a * when) / np.expm1(-a)])
            row -= drops[inside[part]] @ (1 - before)
    table[:, : len(powers)] /= -np.cumprod(-powers)
    return np.column_stack([table, table[:, -1]])
