"""What the measures of a censored outcome count: pairs of rows, and outcomes by a time.

The chance of being uncensored comes from the scored rows themselves, just before each time.
Times count from each row's entry. A row that has left by a competing cause is known never to have
the event, so it stays a control.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink.families import Family, Observations
from pmshrink.families.follow_up import from_the_end
from pmshrink.families.survival import Survival
from pmshrink.families.ties import tied_to
from pmshrink.validation.concordance import Pairs
from pmshrink.validation.statistic import Statistic

_NO_PAIR = "A C index needs an event and a row that outlasts it, and under K-fold both in one fold."


class Known(NamedTuple):
    """How many rows each row stands for, among those with the event by a time and those without."""

    event: Floats
    free: Floats


def from_entry(obs: Observations) -> Observations:
    """Count the rows' times from their own entries."""
    return replace(obs, follow_up=obs.followed.since_entry())


def still_followed(obs: Observations, time: float) -> Bools:
    """Mark the rows that are followed until `time`, and have not had the event by then."""
    return obs.followed.since_entry().with_events(obs.y > 0).state_at(time)[1]


def known_by(family: Family, obs: Observations) -> Known:
    """Weigh the rows whose state at the horizon is known, by one over their chance of that."""
    assert family.horizon is not None
    obs = from_entry(obs)
    event, free = obs.followed.state_at(family.horizon)
    time = tied_to(obs.followed.exit, family.horizon)
    uncensored = obs.risk_sets().uncensored.before(np.minimum(obs.followed.exit, time))
    weights = np.divide(1, uncensored, out=np.zeros(len(obs)), where=uncensored > 0)
    return Known(np.where(event, weights, 0), np.where(free, weights, 0))


def harrells_pairs(family: Family, obs: Observations) -> Pairs:
    """Pair each event with every row that outlasts it, for Harrell's C.

    Rows that are parts of people stay on the model's own time scale, where an event is paired only
    with those that have entered by then. So it doesn't matter where a follow-up is split.
    """
    assert isinstance(family, Survival)
    is_split = family.has_episodes and family.time is None
    rows, ones = obs.followed if is_split else obs.followed.since_entry(), np.ones(len(obs))
    pairs = Pairs(obs.y, ones, order := rows.order(), _NO_PAIR)
    pairs = pairs._replace(lower_order=np.where(rows.status > 1, np.inf, order))
    if rows.entry is None:
        return pairs
    yet_to_enter = Pairs(obs.y, -ones, rows.exit, _NO_PAIR, np.nextafter(rows.entry, np.inf))
    return pairs._replace(more=(yet_to_enter,))


def unos_pairs(family: Family, obs: Observations) -> Pairs:
    """Take Harrell's pairs up to the horizon, weighted to undo the censoring (Uno et al. 2011).

    A row that left earlier by a competing cause had to stay uncensored only until then.
    """
    rows, (event, free) = obs.followed.since_entry(), known_by(family, obs)
    order, competing = rows.order(), rows.status > 1
    gone = Pairs(event, free * competing, -order, _NO_PAIR, 0.5 - order)
    return Pairs(event**2, np.ones(len(obs)), order, _NO_PAIR, more=(gone,) * bool(competing.any()))


def events_by_then(family: Family, obs: Observations) -> Pairs:
    """Pair each event by the horizon with every row that is still free then, for the AUC."""
    why = "The AUC needs a row with the event by the time, and one that is followed until then."
    return Pairs(*known_by(family, obs), None, why)


def observed_risk(obs: Observations, time: float) -> Statistic:
    """Estimate the risk by `time` by Aalen-Johansen, with the influences of its delta method.

    Without competing events, these are Kaplan-Meier's risk and Greenwood's variance.
    """
    obs = from_entry(obs)
    sets = obs.risk_sets()
    time = float(tied_to(sets.times, time))
    survival, spared, counted = sets.survival, sets.without_event, sets.times <= time
    if sets.times[-1] < time and survival.after(time) > 0:
        return Statistic.undefined(len(obs), "An observed risk needs a row followed to the time.")
    # An event adds to the risk at its own time. Leaving by any cause takes from all later risk.
    leaving, later = sets.events + sets.competing, spared.after(sets.times) - spared.after(time)
    left, adds = sets.at_risk - leaving, sets.per_row_at_risk(counted * survival.before(sets.times))
    are_left = left > 1e-9 * sets.at_risk
    takes = np.divide(counted * later, left, out=np.zeros(len(left)), where=are_left)
    expected = np.cumsum(sets.per_row_at_risk(adds * sets.events - takes * leaving))
    own = obs.y * adds[sets.place] - (obs.followed.status > 0) * takes[sets.place]
    return Statistic(1 - float(spared.after(time)), own - expected[sets.place])


def censoring_influence(obs: Observations, time: float) -> Callable[[Floats], Floats]:
    """Make a function for each row's influence on a sum, through the weights of `known_by` too.

    The function takes the sum's terms for one copy of each row, with those weights in them.
    """
    sets, is_censored = from_entry(obs).risk_sets(), obs.followed.status == 0
    time, staying = float(tied_to(sets.times, time)), np.append(sets.at_risk[1:], 0)
    inverse = np.divide(sets.times < time, staying, out=np.zeros(len(staying)), where=staying > 0)
    hazard = sets.censored * inverse / (staying + sets.censored).clip(min=np.finfo(float).tiny)

    def influence(terms: Floats) -> Floats:
        later = np.append(from_the_end(np.bincount(sets.place, obs.weights * terms))[1:], 0)
        exposure = np.append(0, np.cumsum(later * hazard))
        # An event comes before any censoring at its time.
        until = sets.place + is_censored
        return terms + is_censored * (later * inverse)[sets.place] - exposure[until]

    return influence
