"""How long each row was followed and how that ended, with its risk sets and Kaplan-Meier curves."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import digamma

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.options import positive
from pmshrink.families.ties import tied_to, with_ties

# Ties among fewer events change little, and a file that kept them would come close to holding
# their rows' times.
MANY_TIED = 5
_ROUNDING = 1e-12  # of a difference between sums of weights


class Within(float):
    """A time that is counted from each row's own entry."""


def asked_time(time: Any, within: Any) -> Any:
    """Join the user's `time` and `within` into the one value that `Survival.at` takes."""
    if within is None:
        return time
    if time is not None:
        raise ValueError("Give time, on the model's own scale, or within, from entry: not both.")
    return Within(positive("within", within))


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row is at risk after its `entry`, until its `exit`.

    At a tie, events come before censoring, and that before entry.
    """

    exit: Floats
    #: 0 where the row was censored, 1 where it left with the event, and from 2 up for each cause
    #: that competes with that.
    status: Floats
    #: None where all rows are at risk from time 0.
    entry: Floats | None = None
    #: The position of each row's stratum among the family's, if it has any.
    stratum: Ints | None = None
    #: A code for each row's person, where some people have several rows.
    person: Ints | None = None

    def take(self, rows: Any) -> Self:
        """Index every field by `rows`, which may also add an axis."""
        return replace(self, **{name: x[rows] for name, x in vars(self).items() if x is not None})

    @property
    def entries(self) -> Floats:
        """The `entry` of each row, even if that is 0."""
        return np.zeros_like(self.exit) if self.entry is None else self.entry

    @property
    def strata(self) -> Ints:
        """The `stratum` of each row, even if there is only one."""
        return np.zeros(self.exit.shape, np.intp) if self.stratum is None else self.stratum

    def since_entry(self) -> Self:
        """Count each row's time from its own entry."""
        if self.entry is None:
            return self
        return replace(self, exit=with_ties(self.exit - self.entry), entry=None)

    def with_events(self, are_events: Bools) -> Self:
        """Count these rows as events, and all the others as censored."""
        return replace(self, status=are_events.astype(float))

    def with_zeros_at(self, instant: float) -> Self:
        """Move exits at time 0 to `instant`, so that every row has some time at risk."""
        return replace(self, exit=np.where(self.exit > 0, self.exit, instant))

    def with_events_until(self, time: float) -> Self:
        """Count the events after `time` as censored."""
        return self.with_events(self.state_at(time)[0])

    def state_at(self, time: float) -> tuple[Bools, Bools]:
        """Mark the rows that have had the event by `time`, and those known to be free of it.

        A row that is censored at that very time was free until then. One that has left by another
        cause is free for good.
        """
        tied = tied_to(self.exit, time)
        event = (self.status == 1) & (self.exit <= tied)
        return event, ~event & ((self.exit >= tied) | (self.status > 1))

    def order(self) -> Floats:
        """Rank the rows by when they left. A censored row outlasts an event at the same time."""
        return 2.0 * np.unique(self.exit, return_inverse=True)[1] - (self.status > 0)

    def exposure(self, cuts: ArrayLike) -> Floats:
        """Give the time at risk as rows x the intervals between `cuts`. The last has no end."""
        starts, ends = np.append(0, cuts), np.append(cuts, np.inf)
        first, last = (
            np.maximum(self.entries[:, None], starts),
            np.minimum(self.exit[:, None], ends),
        )
        return (last - first).clip(min=0)

    def risk_sets(self, weights: Floats) -> "RiskSets":
        """Count the rows that are at risk, and those that leave, at each distinct time."""
        both = self.exit if self.entry is None else np.append(self.exit, self.entry)
        times, places = np.unique(both, return_inverse=True)
        place, entered = np.split(places, [len(self.exit)])
        events, competing, censored = (
            np.bincount(place, weights * marked, len(times))
            for marked in (self.status == 1, self.status > 1, self.status == 0)
        )
        entering = np.bincount(entered, weights[: len(entered)], len(times))
        at_risk = from_the_end(events + competing + censored - entering)
        at_risk[at_risk < _ROUNDING * weights.sum() * bool(len(entered))] = 0
        # A row that goes on as another has not left.
        censored = (censored - entering).clip(min=0) if self.person is not None else censored
        own = place, 1.0 * (self.status == 1), None if self.entry is None else entered
        return RiskSets(times, at_risk, events, competing, censored, *own)


class RiskSets(NamedTuple):
    """The weighted counts of a `FollowUp` at each of its distinct times, of exit or of entry."""

    times: Floats
    at_risk: Floats
    #: Those that leave with the event, by another cause, and without either.
    events: Floats
    competing: Floats
    censored: Floats
    #: For each row: the position of its exit in `times`, 1 if that is the event, and the position
    #: of any entry.
    place: Ints
    status: Floats
    entered: Ints | None

    @property
    def start(self) -> float:
        """The time after which the first row is at risk."""
        return 0.0 if self.entered is None else float(self.times[0])

    def per_row_at_risk(self, values: Floats) -> Floats:
        """Divide values by the number at risk at each time. Where that is 0, the result is too."""
        return np.divide(values, self.at_risk, out=np.zeros(len(values)), where=self.at_risk > 0)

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
        starts = np.union1d(np.append(self.start, cuts), self.times[self.events > 0])
        since = self.times - starts[np.searchsorted(starts, self.times) - 1]
        return self.times - self.tied * since

    def among_at_risk(self, values: Floats) -> Floats:
        """For each time, sum `values` (rows first) over the rows at risk of its events."""
        rows, shape = np.arange(len(self.place)), (len(self.times), len(self.place))
        ending, spared = (
            csr_array((share, (self.place, rows)), shape) @ values
            for share in (np.ones(len(rows)), self.status * self.tied[self.place])
        )
        if self.entered is not None:
            ending = ending - csr_array((np.ones(len(rows)), (self.entered, rows)), shape) @ values
        return from_the_end(ending) - spared

    def while_at_risk(self, values: Floats) -> Floats:
        """For each row, sum `values` (times last) over the times when it was at risk."""
        spared = self.status * (self.tied * values)[..., self.place]
        sums = np.cumsum(values, axis=-1)
        before = 0 if self.entered is None else sums[..., self.entered]
        return sums[..., self.place] - before - spared

    @property
    def survival(self) -> "Curve":
        """The Kaplan-Meier curve of the chance of being free of every cause."""
        return self._curve(self.events + self.competing, self.at_risk)

    @property
    def without_event(self) -> "Curve":
        """One less the Aalen-Johansen curve of the event's cumulative incidence."""
        if not self.competing.any():
            return self.survival
        rises = self.survival.before(self.times) * self.per_row_at_risk(self.events)
        return Curve(self.times[self.events > 0], 1 - np.r_[0, rises[self.events > 0].cumsum()])

    @property
    def uncensored(self) -> "Curve":
        """The reverse Kaplan-Meier curve, of the chance of still being followed."""
        assert self.entered is None  # censoring is on the time `since_entry`
        return self._curve(self.censored, np.append(self.at_risk[1:], 0) + self.censored)

    def _curve(self, leaving: Floats, among: Floats) -> "Curve":
        falls = leaving > 0
        return Curve(
            self.times[falls], np.cumprod(np.r_[1, (1 - leaving[falls] / among[falls]).clip(0)])
        )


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
