"""What the measures of a censored outcome count: pairs of rows, and outcomes by a time.

The chance of being uncensored comes from the scored rows themselves, just before each time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families import Family, Observations
from pmshrink.families.follow_up import from_the_end
from pmshrink.families.ties import tied_to
from pmshrink.validation.concordance import Pairs
from pmshrink.validation.statistic import Statistic


class Known(NamedTuple):
    """How many rows each row stands for, among those with the event by a time and those without."""

    event: Floats
    free: Floats


def known_by(family: Family, obs: Observations) -> Known:
    """Weigh the rows whose state at the horizon is known, by one over their chance of that."""
    assert family.horizon is not None
    event, free = obs.followed.state_at(family.horizon)
    time = tied_to(obs.followed.exit, family.horizon)
    uncensored = obs.risk_sets().uncensored.before(np.minimum(obs.followed.exit, time))
    weights = np.divide(1, uncensored, out=np.zeros(len(obs)), where=uncensored > 0)
    return Known(np.where(event, weights, 0), np.where(free, weights, 0))


def harrells_pairs(family: Family, obs: Observations) -> Pairs:
    """Pair each event with every row that outlasts it, for Harrell's C."""
    why = "A C index needs an event and a row that outlasts it, and under K-fold both in one fold."
    return Pairs(obs.y, np.ones(len(obs)), obs.followed.order(), why)


def unos_pairs(family: Family, obs: Observations) -> Pairs:
    """Take Harrell's pairs up to the horizon, weighted to undo the censoring (Uno et al. 2011)."""
    return harrells_pairs(family, obs)._replace(higher=known_by(family, obs).event ** 2)


def events_by_then(family: Family, obs: Observations) -> Pairs:
    """Pair each event by the horizon with every row that is still free then, for the AUC."""
    why = "The AUC needs a row with the event by the time, and one that is followed until then."
    return Pairs(*known_by(family, obs), None, why)


def observed_risk(obs: Observations, time: float) -> Statistic:
    """Estimate the risk by `time` by Kaplan-Meier. Its influences give Greenwood's variance."""
    sets = obs.risk_sets()
    time = float(tied_to(sets.times, time))
    survival, counted = float(sets.survival.after(time)), sets.times <= time
    if sets.times[-1] < time and survival > 0:
        return Statistic.undefined(len(obs), "An observed risk needs a row followed to the time.")
    left = sets.at_risk - sets.events
    inverse = np.divide(counted, left, out=np.zeros(len(left)), where=left > 1e-9 * sets.at_risk)
    exposure = np.cumsum(inverse * sets.events / sets.at_risk)
    return Statistic(1 - survival, survival * (obs.y * inverse[sets.place] - exposure[sets.place]))


def censoring_influence(obs: Observations, time: float) -> Callable[[Floats], Floats]:
    """Make a function for each row's influence on a sum, through the weights of `known_by` too.

    The function takes the sum's terms for one copy of each row, with those weights in them.
    """
    sets = obs.risk_sets()
    time, staying = float(tied_to(sets.times, time)), np.append(sets.at_risk[1:], 0)
    inverse = np.divide(sets.times < time, staying, out=np.zeros(len(staying)), where=staying > 0)
    hazard = sets.censored * inverse / (staying + sets.censored).clip(min=np.finfo(float).tiny)

    def influence(terms: Floats) -> Floats:
        later = np.append(from_the_end(np.bincount(sets.place, obs.weights * terms))[1:], 0)
        exposure = np.append(0, np.cumsum(later * hazard))
        # An event comes before any censoring at its time.
        until = sets.place + (obs.y == 0)
        return terms + (1 - obs.y) * (later * inverse)[sets.place] - exposure[until]

    return influence
