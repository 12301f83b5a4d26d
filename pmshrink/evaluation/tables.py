"""An evaluation's tables: its measures, and each row's scores."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink.evaluation import intervals
from pmshrink.evaluation.cases import Cases
from pmshrink.evaluation.intervals import Estimate, Interval
from pmshrink.evaluation.measured import Key, Measured
from pmshrink.evaluation.sampled_search import sample_corrections
from pmshrink.evaluation.scored import Scored
from pmshrink.evaluation.training_variance import training_variances
from pmshrink.validation.totals import by_row

_BOUNDED: dict[str, Interval] = {
    "auc": intervals.share,
    "brier": intervals.share,
    "accuracy": intervals.share,
    "rmse": intervals.above_zero,
    "r2": intervals.below_one,
}


def measure_table(measured: Measured, alpha: float) -> pd.DataFrame:
    """A row per measure of the first model, with its difference from any second."""
    estimates = _estimates(measured)
    own = {name: one for (subject, name), one in estimates.items() if subject == "result"}
    if "auc" in own:
        own["auc"] = replace(own["auc"], events=_separate_pairs(measured.cases))
    table = pd.DataFrame(
        [
            (one.value, one.se, *_BOUNDED.get(name, intervals.symmetric)(one, alpha))
            for name, one in own.items()
        ],
        index=pd.Index(list(own), name="measure"),
        columns=["estimate", "se", "lower", "upper"],
    )
    if len(measured.models) == 1:
        return table
    table["baseline"] = [estimates["baseline", name].value for name in own]
    table[["diff", "diff_se", "diff_lower", "diff_upper"]] = [
        (one.value, one.se, *intervals.symmetric(one, alpha))
        for one in (estimates["diff", name] for name in own)
    ]
    return table


def _estimates(measured: Measured) -> dict[Key, Estimate]:
    scored, estimates = measured.scored, {}
    training = {} if scored.refits is None else training_variances(measured, scored.refits)
    corrections = {} if scored.sample is None else sample_corrections(measured, scored.sample)
    for key, measure in measured.measures.items():
        correction, sampling = corrections.get(key, (0.0, 0.0))
        variance = measured.variance(key[1], measure.influence) + training.get(key, 0) + sampling
        if key == ("diff", "accuracy"):
            # Two models may disagree on a few rows only, or none. So count one more each way.
            variance += 2 / (measured.cases.effective_observations + 2) ** 2
        estimates[key] = Estimate(
            measure.value + correction, np.sqrt(variance), measured.units(key[1])
        )
    return estimates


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
