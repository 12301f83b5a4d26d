"""An evaluation's tables: its measures, and each row's scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pmshrink.evaluation.intervals import UNBOUNDED, interval, is_extreme, share_interval
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.sampled_search import sample_corrections
from pmshrink.evaluation.training_variance import CONCORDANCES, training_variances
from pmshrink.results.classes import as_labels, prediction_columns
from pmshrink.validation.cases import Cases
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import metrics_of


def measure_table(
    performance: Performance,
    alpha: float,
    *,
    among: Mapping[str, Cases] | None = None,
    sides: Sequence[Cases] | None = None,
) -> pd.DataFrame:
    """Tabulate the result's measures with intervals, and their differences from any baseline.

    `among` has, for each measure that is a share, the cases in its denominator. `sides` are the
    cases with and without the event, if it is a set of grades or classes.
    """
    training, corrections = training_variances(performance), sample_corrections(performance)
    family, cases, among = performance.held_out.family, performance.held_out.cases, among or {}
    ranges = {name: metric.range for name, metric in metrics_of(family).items()}
    ranges |= {"observed_expected": (0, np.inf), "auc": (0, 1)}
    rows: dict[str, list[float]] = {}
    for key, statistic in performance.statistics.items():
        (role, name), (correction, sampling) = key, corrections.get(key, (0.0, 0.0))
        value, units = statistic.value + correction, performance.units(name)
        if role == "baseline":
            rows[name].append(value)
            continue
        variance = performance.variance(name, statistic.influence) + training.get(key, 0) + sampling
        if role == "diff" and (name == "accuracy" or name in among) and np.isfinite(value):
            # Two models may disagree on a few rows only, or none. So count one more each way.
            variance += 2 / (among.get(name, cases).effective_observations + 2) ** 2
        if role == "result" and name in CONCORDANCES and is_extreme(value):
            units = min(units, _separate_pairs(cases, sides) or units)
        within = ranges.get(name, UNBOUNDED) if role == "result" else UNBOUNDED
        se = np.sqrt(variance)
        if role == "result" and name in among:
            ends = share_interval(value, se, among[name], alpha)
        else:
            ends = interval(value, se, units, alpha, within)
        rows.setdefault(name, []).extend([value, se, *ends])
    columns = ["estimate", "se", "lower", "upper"]
    if len(performance.models) > 1:
        columns += ["baseline", "diff", "diff_se", "diff_lower", "diff_upper"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"), columns)


def _separate_pairs(cases: Cases, sides: Sequence[Cases] | None) -> float | None:
    """Count pairs of unlike outcomes that share no unit, which bound a perfect concordance.

    Without `sides`, each pair has one case of the commonest outcome and one of any other.
    """
    if sides is None:
        _, codes = np.unique(cases.obs.y, return_inverse=True)
        is_usual = codes == np.bincount(codes, cases.obs.weights).argmax()
        sides = [cases.take(np.flatnonzero(side)) for side in (is_usual, ~is_usual)]
    return min(side.units for side in sides) if all(len(side.obs) for side in sides) else None


def pointwise_table(held_out: HeldOut, has_trials: bool) -> pd.DataFrame:
    table, prediction, elpd = held_out.pointwise(has_trials)
    family = held_out.family
    columns = {name: column.to_numpy() for name, column in table.items()}
    columns["y"] = as_labels(family, columns["y"])
    for model, prefix in enumerate(("", "baseline_")[: elpd.shape[1]]):
        columns |= prediction_columns(family, prediction[:, model], prefix)
        columns[f"{prefix}elpd"] = elpd[:, model]
    table = pd.DataFrame(columns, table.index)
    if elpd.shape[1] > 1:
        table["elpd_diff"] = elpd[:, 0] - elpd[:, 1]
    if held_out.folds is not None and len(held_out.folds) == len(table):
        table["fold"] = held_out.folds[np.argsort(held_out.scores.rows)]
    return table
