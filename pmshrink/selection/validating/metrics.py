"""The tables of a validated selection."""

from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Dataset
from pmshrink.families import Observations
from pmshrink.selection.search import Path
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.scores import Scores
from pmshrink.validation.totals import Pointwise, by_row, sampling_error, total

# A density can underflow to 0. Two that do are taken as equal, and squares stay finite.
_LOWEST_LOG_DENSITY = -1e100
_UNPRINTED_NATS = 0.05


def differences(scores: Scores, model: int = -1) -> Floats:
    """Each model's log density less that of `model`."""
    floored = np.maximum(scores.log_density, _LOWEST_LOG_DENSITY)
    return floored - floored[:, [model]]


def unfloored(totals: Any) -> Floats:
    """Totals of `differences` as they are shown: infinite where the floor made them."""
    return np.where(
        np.abs(totals) > -_LOWEST_LOG_DENSITY / 1e10, np.copysign(np.inf, totals), totals
    )


def log_density(obs: Observations, scores: Scores) -> Floats:
    return scores.log_density


def against_last(obs: Observations, scores: Scores) -> Floats:
    return differences(scores)


def squared_error(obs: Observations, scores: Scores) -> Floats:
    return (obs.y[:, None] - scores.mean) ** 2


def brier(obs: Observations, scores: Scores) -> Floats:
    failures = obs.trials - obs.y
    return obs.y[:, None] * (1 - scores.mean) ** 2 + failures[:, None] * scores.mean**2


def correct(obs: Observations, scores: Scores) -> Floats:
    return np.where(scores.mean > 0.5, obs.y[:, None], (obs.trials - obs.y)[:, None])


@np.errstate(invalid="ignore", over="ignore")
def performance(dataset: Dataset, held_out: HeldOut, groups: Ints | None) -> pd.DataFrame:
    """A row for each size, and a last one for the reference."""
    obs, weights = dataset.obs, dataset.weights

    def mean_of(pointwise: Pointwise) -> Floats:
        return np.maximum(total(obs, weights, held_out, groups, pointwise)[0], 0) / obs.mass.sum()

    table = {}
    table["elpd"], table["elpd_se"] = total(obs, weights, held_out, groups, log_density)
    compared = total(obs, weights, held_out, groups, against_last)
    table["elpd_diff"], table["elpd_diff_se"] = unfloored(compared)
    if held_out.auc is not None:
        table |= {"auc": held_out.auc, "brier": mean_of(brier), "accuracy": mean_of(correct)}
    else:
        error = mean_of(squared_error)
        variance = np.average((obs.y - obs.mean) ** 2, weights=obs.weights)
        table |= {"rmse": np.sqrt(error), "r2": 1 - error / variance}
    return pd.DataFrame(table)


@np.errstate(invalid="ignore", over="ignore")
def imprecision(dataset: Dataset, held_out: HeldOut) -> float:
    """The largest error that sampling the rows adds to a metric, in its standard errors."""
    if held_out.surrogate is None:
        return 0.0
    obs, weights, worst = dataset.obs, dataset.weights, held_out.auc_imprecision
    others = [squared_error] if held_out.auc is None else [brier, correct]
    for pointwise in (log_density, against_last, *others):
        error = sampling_error(obs, weights, held_out, pointwise)
        se = total(obs, weights, held_out, None, pointwise)[1]
        shows = error > (_UNPRINTED_NATS if pointwise is against_last else 0)
        worst = np.fmax.reduce(error[shows] / se[shows], initial=worst)
    return float(worst)


@np.errstate(invalid="ignore", over="ignore")
def pointwise_table(dataset: Dataset, held_out: HeldOut) -> pd.DataFrame:
    """Each validated row's prediction and score at each size."""
    scores = held_out.scores
    rows, elpd = by_row(held_out, scores.log_density)
    _, mean = by_row(held_out, scores.mean)
    obs, sizes = dataset.obs.take(rows), elpd.shape[1] - 1
    labels = dataset.index[rows].to_flat_index().repeat(sizes)
    index = pd.MultiIndex.from_arrays(
        [labels, np.tile(np.arange(sizes), len(rows))], names=["row", "size"]
    )
    columns = {
        "y": obs.y.repeat(sizes),
        "trials": obs.trials.repeat(sizes),
        "weight": obs.weights.repeat(sizes),
        "prediction": (obs.trials[:, None] * mean[:, :-1]).ravel(),
        "elpd": elpd[:, :-1].ravel(),
        "elpd_diff": (elpd[:, :-1] - elpd[:, -1:]).ravel(),
    }
    if not dataset.outcome.has_trials:
        del columns["trials"]
    return pd.DataFrame(columns, index)


def frequency_table(dataset: Dataset, held_out: HeldOut, ranking: Path) -> pd.DataFrame:
    """Sizes x terms: how often each term is among the first so many.

    The ranking's terms come first, then the others that any path holds, most frequent first.
    """
    sizes = len(ranking)
    entries = {term: np.zeros(sizes) for term in ranking}
    for path, weight in zip(held_out.paths, held_out.path_weights, strict=True):
        for step, term in enumerate(path):
            entries.setdefault(term, np.zeros(sizes))[step] += weight
    shares = {t: np.cumsum(counts) / held_out.path_weights.sum() for t, counts in entries.items()}
    others = sorted(shares.keys() - set(ranking), key=lambda term: (-shares[term].sum(), term))
    names = dataset.design.terms
    table = pd.DataFrame(
        {names[term].name: shares[term].clip(max=1) for term in [*ranking, *others]},
        pd.RangeIndex(1, sizes + 1, name="size"),
    )
    return table.rename_axis(columns="term")
