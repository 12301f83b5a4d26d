"""The measures of treating every row whose risk reaches a threshold."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, weighted_quantile
from pmshrink._base.options import fraction, one_or_many
from pmshrink.evaluation.events import Event, Happened
from pmshrink.evaluation.few_rows import widened_at_threshold
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.tables import measure_table
from pmshrink.families import Observations
from pmshrink.validation.censored import from_entry
from pmshrink.validation.statistic import Statistic

MOST_THRESHOLDS = 200
_FEWEST_THRESHOLDS = 20


def threshold_table(
    performance: Performance, event: Event, threshold: float, alpha: float
) -> pd.DataFrame:
    cases, positive = performance.held_out.cases, event.ranked_risks(performance)[:, 0] >= threshold
    shares = _shares(event.happened(cases.obs), positive)
    among = {name: cases.take(np.flatnonzero(whole)) for name, (_, whole) in shares.items()}
    performance = replace(performance, measures=partial(measures_at, event, threshold))
    table = measure_table(performance, alpha, among={**among, "positive": cases})
    return widened_at_threshold(table, event.family, cases, positive, threshold, alpha)


def decision_table(
    performance: Performance, event: Event, thresholds: Floats | None
) -> pd.DataFrame:
    obs, risks = performance.held_out.cases.obs, event.ranked_risks(performance)
    everyone = event.observed(obs).value
    if thresholds is None:
        thresholds = _usual_thresholds(risks, obs.weights, everyone)
    if obs.follow_up is not None:  # so that each observed risk reads its rows in order
        order = np.argsort((obs := from_entry(obs)).followed.exit)
        obs, risks = obs.take(order), risks[order]
    columns = {
        name: [_net_benefit(event, obs, risk >= each, each).value for each in thresholds]
        for name, risk in zip(("net_benefit", "baseline"), risks.T, strict=False)
    }
    table = pd.DataFrame(columns, pd.Index(thresholds, name="threshold"))
    return table.assign(treat_all=(everyone - thresholds) / (1 - thresholds), treat_none=0.0)


def checked_thresholds(given: Any) -> Floats | None:
    if given is None:
        return None
    values = list(one_or_many(given))
    if not 0 < len(values) <= MOST_THRESHOLDS:
        raise ValueError(
            f"thresholds must hold from 1 to {MOST_THRESHOLDS} risks, not {len(values):,}."
        )
    return np.unique([fraction("Each of thresholds", value) for value in values])


def _usual_thresholds(risks: Floats, weights: Floats, everyone: float) -> Floats:
    """Choose whole percents, or finer steps for a rare event, up to a risk that few rows reach."""
    top = weighted_quantile(risks.max(axis=1), 0.99, weights)
    top, steps = np.clip(np.fmax(top, 1.5 * everyone), 1e-9, 0.99), 100
    while top * steps < _FEWEST_THRESHOLDS:
        steps *= 10
    return np.arange(1, int(top * steps) + 1) / steps


def measures_at(
    event: Event, threshold: float, performance: Performance
) -> list[dict[str, Statistic]]:
    obs = performance.held_out.cases.obs
    happened = event.happened(obs)

    def share(counted: Bools, whole: Floats) -> Statistic:
        if not (total := obs.weights @ whole):
            return Statistic.undefined(len(obs), "No row is in its denominator.")
        value = min(float(obs.weights @ (counted * whole) / total), 1.0)
        return Statistic(value, happened.influence((counted - value) * whole / total))

    return [
        {name: share(*parts) for name, parts in _shares(happened, positive).items()}
        | {
            "positive": Statistic.average(positive.astype(float), obs.weights),
            "net_benefit": _net_benefit(event, obs, positive, threshold),
        }
        for positive in (event.ranked_risks(performance) >= threshold).T
    ]


def _shares(happened: Happened, positive: Bools) -> dict[str, tuple[Bools, Floats]]:
    """Give, for each share, which cases are right and how much each counts in the denominator."""
    event, free = happened.event, happened.free
    return {
        "sensitivity": (positive, event),
        "specificity": (~positive, free),
        "ppv": (event > 0, positive * (event + free)),
        "npv": (free > 0, ~positive * (event + free)),
    }


def _net_benefit(event: Event, obs: Observations, positive: Bools, threshold: float) -> Statistic:
    """Compute the true positives per row, less the false ones times the threshold's odds."""
    if not len(at := np.flatnonzero(positive)):
        return Statistic(0.0, np.zeros(len(obs)))
    treated = Statistic.average(positive.astype(float), obs.weights)
    risk = event.observed(obs.take(at))
    gain = (risk.value - threshold) / (1 - threshold)
    influence = gain * treated.influence
    influence[at] += treated.value * risk.influence / (1 - threshold)
    return Statistic(treated.value * gain, influence)
