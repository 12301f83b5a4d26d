"""An evaluation's tables: its measures, and each row's scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink.evaluation import intervals, measures
from pmshrink.evaluation.calibration import Calibration
from pmshrink.evaluation.cases import Cases
from pmshrink.evaluation.intervals import Estimate, Interval
from pmshrink.evaluation.measures import Measure
from pmshrink.evaluation.scored import Scored
from pmshrink.selection.validation.metrics import against_last, log_density
from pmshrink.selection.validation.totals import Pointwise, by_row, total

_BOUNDED: dict[str, Interval] = {
    "auc": intervals.share,
    "brier": intervals.share,
    "accuracy": intervals.share,
    "rmse": intervals.above_zero,
    "r2": intervals.below_one,
}


def measure_table(scored: Scored, models: Sequence[Calibration], alpha: float) -> pd.DataFrame:
    """A row per measure of the first model, with its difference from any second."""
    cases = models[0].cases
    found = [_measures(scored, number, model) for number, model in enumerate(models)]
    elpds = _elpd(scored, log_density)
    estimates = {"elpd": elpds[0]} | _estimates(cases, found[0])
    if "auc" in estimates:
        estimates["auc"] = replace(estimates["auc"], events=_separate_pairs(cases))
    table = pd.DataFrame(
        [
            (one.value, one.se, *_BOUNDED.get(name, intervals.symmetric)(one, alpha))
            for name, one in estimates.items()
        ],
        index=pd.Index(list(estimates), name="measure"),
        columns=["estimate", "se", "lower", "upper"],
    )
    if len(models) == 1:
        return table
    table["baseline"] = [elpds[1].value, *(measure.value for measure in found[1].values())]
    paired = _estimates(cases, {name: found[0][name] - found[1][name] for name in found[0]})
    table[["diff", "diff_se", "diff_lower", "diff_upper"]] = [
        (one.value, one.se, *intervals.symmetric(one, alpha))
        for one in [_elpd(scored, against_last)[0], *paired.values()]
    ]
    return table


def _measures(scored: Scored, number: int, calibration: Calibration) -> dict[str, Measure]:
    held_out, entries, obs = scored.held_out, calibration.cases.entries, calibration.cases.obs
    mean = held_out.scores.mean[entries, number]
    if calibration.family.classifies:
        folds = np.zeros_like(entries) if held_out.folds is None else held_out.folds[entries]
        auc = measures.auc(obs, mean, folds)
        if held_out.auc is not None:
            # LOO has its own unbiased AUC. The pooled one is good enough for the spread.
            auc = replace(auc, value=float(held_out.auc[number]))
        found = {
            "auc": auc,
            "brier": measures.squared_error(obs, mean),
            "accuracy": measures.accuracy(obs, mean),
        }
    else:
        found = {"r2": measures.r2(obs, mean), "rmse": measures.rmse(obs, mean)}
    found["calibration_slope"] = calibration.slope()
    found["calibration_intercept"] = calibration.intercept()
    return found


def _estimates(cases: Cases, found: dict[str, Measure]) -> dict[str, Estimate]:
    units = cases.units
    return {
        name: Estimate(measure.value, cases.standard_error(measure.influence), units)
        for name, measure in found.items()
    }


def _elpd(scored: Scored, pointwise: Pointwise) -> list[Estimate]:
    """A row's density is that of all its trials together, so here they are one unit."""
    weights, groups = scored.weights, scored.groups
    units = weights.units.sum() if groups is None else groups.max() + 1
    totals, errors = total(scored.obs, weights, scored.held_out, groups, pointwise)
    return [Estimate(value, se, float(units)) for value, se in zip(totals, errors, strict=True)]


def _separate_pairs(cases: Cases) -> float | None:
    """How many pairs of an event and a non-event can be formed with no unit in two of them."""
    sides = [np.flatnonzero(cases.obs.y == side) for side in (0, 1)]
    return min(cases.take(at).units for at in sides) if all(map(len, sides)) else None


def pointwise_table(scored: Scored, has_trials: bool) -> pd.DataFrame:
    held_out = scored.held_out
    rows, elpd = by_row(held_out, held_out.scores.log_density)
    obs = scored.obs.take(rows)
    prediction = obs.trials[:, None] * by_row(held_out, held_out.scores.mean)[1]
    columns = {"y": obs.y} | ({"trials": obs.trials} if has_trials else {})
    columns |= {"weight": obs.weights, "prediction": prediction[:, 0], "elpd": elpd[:, 0]}
    if elpd.shape[1] > 1:
        columns |= {"baseline_prediction": prediction[:, 1], "baseline_elpd": elpd[:, 1]}
        columns["elpd_diff"] = elpd[:, 0] - elpd[:, 1]
    table = pd.DataFrame(columns, scored.index[rows])
    if held_out.folds is not None and len(held_out.folds) == len(rows):
        table["fold"] = held_out.folds[np.argsort(held_out.scores.rows)]
    return table
