"""Kaplan-Meier curves of the time to the event, and of the time to censoring."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families.observations import Observations

MANY_TIED = 5  # fewer change little, and a file would come close to holding their rows' times


class RiskSets(NamedTuple):
    """Weighted counts at each distinct time. Where both happen at once, events come first."""

    times: Floats
    #: Each row's position in `times`.
    place: Ints
    at_risk: Floats
    events: Floats
    censored: Floats

    @classmethod
    def of(cls, obs: Observations) -> "RiskSets":
        times, place = np.unique(obs.times, return_inverse=True)
        events = np.bincount(place, obs.weights * obs.y)
        censored = np.bincount(place, obs.weights * (1 - obs.y))
        return cls(times, place, from_the_end(events + censored), events, censored)

    @property
    def tied(self) -> Floats:
        """For each time with many events, the share of its hazard that they weren't exposed to.

        As in Efron's rule, they are taken to have come one after another. The share is about a
        half, and more where they are a large part of the rows at risk.
        """
        many, shares = self.events >= MANY_TIED - 1e-9, np.zeros(len(self.times))
        events, left = self.events[many], self.at_risk[many] - self.events[many]
        hazard = digamma(left + events + 1) - digamma(left + 1)
        shares[many] = (1 - 1 / hazard + left / events).clip(1 / 3, 1)  # against rounding
        return shares

    def untied(self, cuts: Floats) -> Floats:
        """For each time, when its events are taken to have come: since the last event or cut."""
        starts = np.union1d(np.append(0, cuts), self.times[self.events > 0])
        since = self.times - starts[np.searchsorted(starts, self.times) - 1]
        return self.times - self.tied * since

    def among_at_risk(self, status: Floats, values: Floats) -> Floats:
        """For each time, the sum of `values` (rows first) over the rows at risk of its events."""
        rows, shape = np.arange(len(status)), (len(self.times), len(status))
        ending, spared = (
            csr_array((share, (self.place, rows)), shape) @ values
            for share in (np.ones(len(rows)), status * self.tied[self.place])
        )
        return from_the_end(ending) - spared

    def while_at_risk(self, status: Floats, values: Floats) -> Floats:
        """For each row, the sum of `values` (times last) over the times when it was at risk."""
        spared = status * (self.tied * values)[..., self.place]
        return np.cumsum(values, axis=-1)[..., self.place] - spared

    @property
    def survival(self) -> "Curve":
        return self._curve(self.events, self.at_risk)

    @property
    def uncensored(self) -> "Curve":
        """The reverse Kaplan-Meier curve."""
        return self._curve(self.censored, np.append(self.at_risk[1:], 0) + self.censored)

    def _curve(self, leaving: Floats, among: Floats) -> "Curve":
        falls = leaving > 0
        return Curve(self.times[falls], np.cumprod(np.r_[1, 1 - leaving[falls] / among[falls]]))


class Curve(NamedTuple):
    """A step function. `values` has 1, and then its value from each of `times` on."""

    times: Floats
    values: Floats

    def after(self, times: Floats | float) -> Floats:
        return self.values[np.searchsorted(self.times, times, "right")]

    def before(self, times: Floats | float) -> Floats:
        return self.values[np.searchsorted(self.times, times, "left")]

    @property
    def median(self) -> float | None:
        below = self.times[self.values[1:] <= 0.5 + 1e-12]
        return float(below[0]) if len(below) else None


def from_the_end(values: Floats) -> Floats:
    """Along the first axis, the sum of each entry and all later ones."""
    return np.cumsum(values[::-1], axis=0)[::-1]


def follow_up_facts(obs: Observations, units: Floats) -> dict[str, str]:
    sets, facts = RiskSets.of(obs), {"Events": f"{units @ obs.y:.10g}"}
    if (median := sets.uncensored.median) is not None:
        facts["Median follow-up"] = _shown(median)
    return facts | {"Last follow-up": _shown(sets.times[-1])}


def _shown(time: float) -> str:
    return f"{time:.0f}" if time >= 1000 else f"{time:.4g}"
