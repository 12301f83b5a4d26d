"""How long each row was followed and how that ended, with its risk sets and Kaplan-Meier curves."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import digamma

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.families.ties import tied_to

# Ties among fewer events change little, and a file that kept them would come close to holding
# their rows' times.
MANY_TIED = 5


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row is at risk from time 0 until its `exit`. Events come before censoring at a tie."""

    exit: Floats
    #: 1 where the row left with the event, and 0 where it was censored.
    status: Floats

    def take(self, rows: Any) -> Self:
        """Index every field by `rows`, which may also add an axis."""
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def with_zeros_at(self, instant: float) -> Self:
        """Move exits at time 0 to `instant`, so that every row has some time at risk."""
        return replace(self, exit=np.where(self.exit > 0, self.exit, instant))

    def with_events_until(self, time: float) -> Self:
        """Count the events after `time` as censored."""
        return replace(self, status=self.state_at(time)[0].astype(float))

    def state_at(self, time: float) -> tuple[Bools, Bools]:
        """Mark the rows that have had the event by `time`, and those known to be free of it.

        A row that is censored at that very time was free until then.
        """
        tied = tied_to(self.exit, time)
        event = (self.status == 1) & (self.exit <= tied)
        return event, ~event & (self.exit >= tied)

    def order(self) -> Floats:
        """Rank the rows by when they left. A censored row outlasts an event at the same time."""
        return 2.0 * np.unique(self.exit, return_inverse=True)[1] - self.status

    def exposure(self, cuts: ArrayLike) -> Floats:
        """Give the time at risk as rows x the intervals between `cuts`. The last has no end."""
        starts = np.append(0, cuts)
        return np.clip(self.exit[:, None] - starts, 0, np.append(np.diff(starts), np.inf))

    def risk_sets(self, weights: Floats) -> "RiskSets":
        """Count the rows that are at risk, and those that leave, at each distinct time."""
        times, place = np.unique(self.exit, return_inverse=True)
        events = np.bincount(place, weights * self.status)
        censored = np.bincount(place, weights * (1 - self.status))
        at_risk = from_the_end(events + censored)
        return RiskSets(times, at_risk, events, censored, place, self.status)


class RiskSets(NamedTuple):
    """The weighted counts of a `FollowUp` at each of its distinct times."""

    times: Floats
    at_risk: Floats
    events: Floats
    censored: Floats
    #: For each row: the position of its exit in `times`, and its status.
    place: Ints
    status: Floats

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
        """Move each time with many events back, by its `tied` share, to the last event or cut."""
        starts = np.union1d(np.append(0, cuts), self.times[self.events > 0])
        since = self.times - starts[np.searchsorted(starts, self.times) - 1]
        return self.times - self.tied * since

    def among_at_risk(self, values: Floats) -> Floats:
        """For each time, sum `values` (rows first) over the rows at risk of its events."""
        rows, shape = np.arange(len(self.place)), (len(self.times), len(self.place))
        ending, spared = (
            csr_array((share, (self.place, rows)), shape) @ values
            for share in (np.ones(len(rows)), self.status * self.tied[self.place])
        )
        return from_the_end(ending) - spared

    def while_at_risk(self, values: Floats) -> Floats:
        """For each row, sum `values` (times last) over the times when it was at risk."""
        spared = self.status * (self.tied * values)[..., self.place]
        return np.cumsum(values, axis=-1)[..., self.place] - spared

    @property
    def survival(self) -> "Curve":
        """The Kaplan-Meier curve of the chance of being free of the event."""
        return self._curve(self.events, self.at_risk)

    @property
    def uncensored(self) -> "Curve":
        """The reverse Kaplan-Meier curve, of the chance of still being followed."""
        return self._curve(self.censored, np.append(self.at_risk[1:], 0) + self.censored)

    def _curve(self, leaving: Floats, among: Floats) -> "Curve":
        falls = leaving > 0
        return Curve(self.times[falls], np.cumprod(np.r_[1, 1 - leaving[falls] / among[falls]]))


class Curve(NamedTuple):
    """A falling step function. `values` has 1, and then its value from each of `times` on."""

    times: Floats
    values: Floats

    def after(self, times: Floats | float) -> Floats:
        """Give the curve's values just after these times."""
        return self.values[np.searchsorted(self.times, times, "right")]

    def before(self, times: Floats | float) -> Floats:
        """Give the curve's values just before these times."""
        return self.values[np.searchsorted(self.times, times, "left")]

    @property
    def median(self) -> float | None:
        """The time at which the curve reaches a half, if it does."""
        below = self.times[self.values[1:] <= 0.5 + 1e-12]
        return float(below[0]) if len(below) else None


def from_the_end(values: Floats) -> Floats:
    """Sum each entry with all later ones, along the first axis."""
    return np.cumsum(values[::-1], axis=0)[::-1]
