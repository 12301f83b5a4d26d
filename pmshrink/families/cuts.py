"""Where the baseline hazard may change: at quantiles of the events, and where it is abrupt."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats, weighted_quantile
from pmshrink.families.follow_up import MANY_TIED, RiskSets

#: A cumulative hazard, as a function of time.
type Hazard = Callable[[Floats], Floats]

_TIE = 1e-9
_PER_ROOT, _MOST_QUANTILES, _MOST_INTERVALS = 2.6, 20, 50
# No cut is added once the intervals average this few events: it would only follow noise.
_EVENTS_EACH = 3
#: Events at one time get an interval that begins this share of the time before it.
_BRIEF = 1e-3
# A cut is added while the risk strays from Kaplan-Meier's by more than both of these. They leave
# room for the prior and the predictors, within a goal of 0.02 or one standard error.
_RISK_GAP, _ERRORS = 0.015, 0.75
# And while the intervals are expected to move a slope further than this from Cox's, in its
# standard errors.
_SLOPE_GAP = 0.02
_FEWEST_EVENTS = 2  # on either side of such a cut, so that no hazard rests on one row


def cuts_for(sets: RiskSets, first: Floats | None = None) -> Floats:
    """Choose the cuts: to quantiles or the `first` ones, add those that risks and slopes need.

    Only times and statuses play a part, so the cuts favour no predictor.
    """
    cuts = _quantile_cuts(sets) if first is None else first
    most = min(_MOST_INTERVALS, sets.events.sum() / _EVENTS_EACH - _TIE)
    while len(cuts) + 1 < most:
        hazard = _fitted_hazard(sets, cuts)
        cut = _cut_for_risks(sets, cuts, hazard) or _cut_for_slopes(sets, cuts, hazard)
        if cut is None:
            break
        cuts = np.union1d(cuts, cut)
    return cuts if len(cuts) else (sets.start + sets.times[-1:]) / 2


def _quantile_cuts(sets: RiskSets) -> Floats:
    """Cut at quantiles of the events, more closely at both ends, where hazards change most."""
    count = int(np.clip(round(_PER_ROOT * sets.events.sum() ** (1 / 3)), 2, _MOST_QUANTILES))
    shares = np.sin(np.pi / 2 * np.arange(1, count) / count) ** 2
    cuts = np.unique(weighted_quantile(sets.times, shares, sets.events))
    return cuts[cuts < sets.times[-1]]


def _fitted_hazard(sets: RiskSets, cuts: Floats) -> Hazard:
    """Fit the maximum-likelihood cumulative hazard that runs straight between the cuts."""
    ends, interval = np.r_[sets.start, cuts, sets.times[-1]], np.searchsorted(cuts, sets.times)
    lived = np.cumsum(sets.at_risk * np.diff(sets.times, prepend=0))
    exposure = np.diff(np.interp(ends, np.append(0, sets.times), np.append(0, lived)))
    exposure -= np.bincount(interval, sets.events * (sets.times - sets.untied(cuts)))
    rises = np.bincount(interval, sets.events) / exposure.clip(min=1e-300) * np.diff(ends)
    at_ends = np.append(0, np.cumsum(rises))
    return lambda times: np.interp(times, ends, at_ends)


def _cut_for_risks(sets: RiskSets, cuts: Floats, hazard: Hazard) -> float | None:
    """Find the time, at or just before an event, at which the risk strays furthest, if too far."""
    curve, happened = sets.survival, sets.events > 0
    events, at_risk = sets.events[happened], sets.at_risk[happened]
    greenwood = np.cumsum(events / at_risk / np.maximum(at_risk - events, 1))
    allowed = np.maximum(_RISK_GAP, _ERRORS * curve.values[1:] * np.sqrt(greenwood))
    allowed = np.maximum(allowed, curve.values[:-1] / at_risk)  # no hazard follows one row's step
    allowed[:-1][curve.values[1:-1] == 0] = np.inf  # the first to enter have left before the next
    times = np.array([sets.start + (1 - _BRIEF) * (curve.times - sets.start), curve.times])
    strays = np.abs(np.exp(-hazard(times)) - curve.after(times)) / allowed
    is_end = np.isin(times, [*cuts, sets.times[-1]])
    # A brief interval around a few events would flatter their density under LOO.
    before, by = np.append(0, np.cumsum(events))[np.searchsorted(curve.times, times, "right")]
    strays[is_end | (is_end[::-1] & (by - before < MANY_TIED - _TIE))] = 0
    worst = _first_largest(strays)
    return float(times.flat[worst]) if strays.flat[worst] > 1 + _TIE else None


def _cut_for_slopes(sets: RiskSets, cuts: Floats, hazard: Hazard) -> float | None:
    """Find a time that splits the interval which is likely to move slopes furthest from Cox's.

    The two models' scores differ by the running excess of events over their expected number, times
    each change in a predictor's mean among the rows at risk. That mean changes by chance as rows
    leave, and drifts as those of high risk go first.
    """
    interval, rises = np.searchsorted(cuts, sets.times), np.diff(hazard(sets.times), prepend=0)
    excess = np.cumsum(sets.events - (sets.at_risk - sets.events * sets.tied) * rises)
    share = sets.per_row_at_risk(excess)
    by_chance = np.bincount(interval, share**2 * (sets.events + sets.censored))
    variance = by_chance + np.bincount(interval, share * sets.events) ** 2 / 2
    events = np.bincount(interval, sets.events)
    after = np.cumsum(events)[interval] - np.cumsum(sets.events)
    fewer = np.minimum(after, events[interval] - after)
    can_cut = (sets.events > 0) & (fewer > _FEWEST_EVENTS - _TIE)
    variance *= np.bincount(interval, can_cut) > 0
    if variance.sum() <= _SLOPE_GAP**2 * events.sum():
        return None
    inside = np.flatnonzero(can_cut & (interval == _first_largest(variance)))
    return float(sets.times[inside[_first_largest((excess * share)[inside])]])


def _first_largest(values: Floats) -> int:
    """Find the flat position of the largest value, so that rounding can't break a tie."""
    return int(np.argmax(values >= values.max() * (1 - _TIE)))
