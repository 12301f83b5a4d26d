"""Intervals at a time by which few have had the event, or until which few are followed.

A measure that rests on a few rows has no standard error that can be trusted. benchmarks/few_left.py
measures the coverage.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from pmshrink._base.arrays import Bools, Floats
from pmshrink.evaluation.survival_designs import time_option
from pmshrink.families import Family, Observations
from pmshrink.families.survival import Survival
from pmshrink.families.ties import tied_to
from pmshrink.validation.cases import Cases
from pmshrink.validation.censored import from_entry, known_by, still_followed
from pmshrink.validation.statistic import Statistic

FEWEST_ROWS = 10
#: The measures that rest on the events by the time, and on the rows that are followed until then.
_ON_EVENTS = "uno_c", "auc", "calibration_slope"
_ON_FOLLOWED = "auc", "brier", "observed_expected", "net_benefit"


def require_followed(family: Family, obs: Observations, units: Floats) -> None:
    """Refuse a time until which too few rows are followed. `units` counts each row's copies."""
    if not isinstance(family, Survival) or family.time is None:
        return
    if (left := units @ still_followed(obs, family.time)) >= FEWEST_ROWS:
        return
    sets, option = from_entry(obs).reweighted(units).risk_sets(), time_option(family)
    # Just before a time, its events are still free.
    usable = sets.times[(sets.at_risk >= FEWEST_ROWS) & (sets.times > 0)]
    advice = f"Leave {option} out, or score more rows."
    if len(usable):
        advice = f"Choose a time before {_rounded_down(usable[-1]):.6g}, in the outcome's unit."
    raise ValueError(
        f"Measures at a time need {FEWEST_ROWS} rows that are still followed and free of the "
        f"event, but {option}={family.time:.12g} leaves {left:.0f}. {advice}"
    )


def without_unsound_errors(
    statistics: dict[str, Statistic], family: Family, cases: Cases
) -> dict[str, Statistic]:
    """Remove the standard error, and so the interval, of each measure with too few cases."""
    found = dict(statistics)
    for names, side, what in _sides(family, cases):
        if side.observations >= FEWEST_ROWS:
            continue
        why = (
            f"With fewer than {FEWEST_ROWS} {what}, the measures that rest on them get no interval."
        )
        if names is _ON_EVENTS:
            why += _earliest_time(cases)
        for name in found.keys() & names:
            if not found[name].why_undefined:
                unknown = np.full(len(cases.obs), np.nan)
                found[name] = replace(found[name], influence=unknown, why_undefined=why)
    return found


def units_behind(name: str, family: Family, cases: Cases) -> float:
    """Count the independent units on a measure's scarcer side, its degrees of freedom."""
    sides = [side for names, side, _ in _sides(family, cases) if name in names and len(side.obs)]
    return min((side.units for side in sides), default=np.inf)


def widened_risk(
    ends: tuple[float, float], family: Family, cases: Cases, alpha: float
) -> tuple[float, float]:
    """Widen an interval for the cases' risk by the time, if few are left or few had the event.

    It takes in the beta product interval of Fay, Brittain and Proschan, by the method of moments.
    Unlike Greenwood's, that allows for the events that so few rows could not show. Rows that left
    by a competing cause stay at risk, for as long as they would have stayed uncensored.
    """
    assert family.horizon is not None
    obs = from_entry(cases.obs)
    horizon = float(tied_to(obs.followed.exit, family.horizon))
    event, free = known_by(family, obs)
    sides = still_followed(obs, horizon), event
    if min(cases.take(np.flatnonzero(side)).observations for side in sides) >= FEWEST_ROWS:
        return ends
    weights = obs.weights * cases.effective_observations / obs.weights.sum()
    sets = obs.followed.risk_sets(weights)
    counted = (sets.events > 0) & (sets.times <= horizon)
    times, events = sets.times[counted], sets.events[counted]
    at_risk = sets.at_risk[counted] * sets.without_event.before(times) / sets.survival.before(times)
    spared, left = at_risk - events + 1, weights @ free * sets.uncensored.before(horizon)
    most = _product_quantile(spared, events, 1 - alpha / 2) if len(events) else 1.0
    least = (
        _product_quantile(np.append(spared, left), np.append(events, 1), alpha / 2) if left else 0
    )
    return min(ends[0], 1 - most), max(ends[1], 1 - least)


def widened_at_threshold(
    table: pd.DataFrame,
    family: Family,
    cases: Cases,
    positive: Bools,
    threshold: float,
    alpha: float,
) -> pd.DataFrame:
    """Apply `widened_risk` to the measures that are risks on one side of a threshold."""
    if not isinstance(family, Survival):
        return table
    treated, table = np.average(positive, weights=cases.obs.weights), table.copy()
    gain = float(treated) / (1 - threshold)
    # Each measure is a straight line in the risk of its rows.
    lines = {
        "ppv": (positive, 0.0, 1.0),
        "npv": (~positive, 1.0, -1.0),
        "net_benefit": (positive, -gain * threshold, gain),
    }
    for name, (rows, level, slope) in lines.items():
        if rows.any():
            risks = np.sort((table.loc[name, ["lower", "upper"]].to_numpy(float) - level) / slope)
            risks = widened_risk(tuple(risks), family, cases.take(np.flatnonzero(rows)), alpha)
            table.loc[name, ["lower", "upper"]] = np.sort(level + slope * np.array(risks))
    return table


def _sides(family: Family, cases: Cases) -> list[tuple[tuple[str, ...], Cases, str]]:
    """List each kind of case that can be scarce, as its measures, its cases and its name."""
    if not isinstance(family, Survival):
        return []
    sides: list[tuple[tuple[str, ...], Floats, str]] = [(("c_index",), cases.obs.y, "events")]
    if family.time is not None:
        event = known_by(family, cases.obs).event
        free = still_followed(cases.obs, family.time).astype(float)
        sides += [(_ON_EVENTS, event, "events by the time"), (_ON_FOLLOWED, free, "rows left then")]
    return [(names, cases.take(np.flatnonzero(counts)), what) for names, counts, what in sides]


def _earliest_time(cases: Cases) -> str:
    """Write a sentence on when there have been enough events for an interval, if ever."""
    exits = cases.obs.followed.since_entry().exit
    for time in np.unique(exits[cases.obs.y == 1])[:FEWEST_ROWS]:
        by_then = np.flatnonzero(cases.obs.y * (exits <= time))
        if cases.take(by_then).observations >= FEWEST_ROWS:
            return f" They get one at a time after {-_rounded_down(-time):.6g}."
    return ""


def _rounded_down(time: float) -> float:
    """Round a time down to four digits, so that advice which quotes it stays true."""
    step = 10 ** (np.floor(np.log10(abs(time))) - 3)
    return float(np.floor(time / step + 1e-9) * step)


def _product_quantile(a: Floats, b: Floats, share: float) -> float:
    """Approximate a quantile of a product of Beta(a, b) variables, by matching two moments."""
    mean = np.prod(a / (a + b))
    size = (1 / mean - 1) / np.expm1(np.log1p(b / a / (a + b + 1)).sum()) - 1
    return float(betaincinv(mean * size, (1 - mean) * size, share))
