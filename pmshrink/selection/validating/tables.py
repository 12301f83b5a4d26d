"""The tables of a validated selection."""

import numpy as np
import pandas as pd

from pmshrink.data import Dataset
from pmshrink.selection.search import Path
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import metrics_of
from pmshrink.validation.scores import Scores, unfloored

_UNPRINTED_NATS = 0.05


@np.errstate(invalid="ignore", over="ignore")
def performance(held_out: HeldOut) -> pd.DataFrame:
    """A row for each size, and a last one for the reference."""
    table = {}
    table["elpd"], table["elpd_se"] = held_out.total(lambda scores: scores.log_density)
    table["elpd_diff"], table["elpd_diff_se"] = unfloored(held_out.total(Scores.differences))
    table |= {name: each.values(held_out) for name, each in metrics_of(held_out.family).items()}
    return pd.DataFrame(table)


@np.errstate(invalid="ignore", over="ignore")
def imprecision(held_out: HeldOut) -> float:
    """The largest error that sampling the rows adds to `performance`, in standard errors."""
    if held_out.surrogate is None:
        return 0.0
    return max(
        held_out.imprecision(lambda scores: scores.log_density),
        held_out.imprecision(Scores.differences, _UNPRINTED_NATS),
        *(metric.imprecision(held_out) for metric in metrics_of(held_out.family).values()),
    )


@np.errstate(invalid="ignore", over="ignore")
def pointwise_table(dataset: Dataset, held_out: HeldOut) -> pd.DataFrame:
    """Each validated row's prediction and score at each size."""
    rows, prediction, elpd = held_out.pointwise(dataset.outcome.has_trials)
    sizes = elpd.shape[1] - 1
    labels = rows.index.to_flat_index().repeat(sizes), np.tile(np.arange(sizes), len(rows))
    columns = {name: rows[name].to_numpy().repeat(sizes) for name in rows.columns}
    columns["prediction"], columns["elpd"] = prediction[:, :-1].ravel(), elpd[:, :-1].ravel()
    columns["elpd_diff"] = (elpd[:, :-1] - elpd[:, -1:]).ravel()
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays(labels, names=["row", "size"]))


def frequency_table(dataset: Dataset, search: RepeatedSearch, ranking: Path) -> pd.DataFrame:
    """Sizes x terms: how often each term is among the first so many.

    The ranking's terms come first, then the others that any path holds, most frequent first.
    """
    sizes = len(ranking)
    entries = {term: [0.0] * sizes for term in set(ranking).union(*search.paths)}
    for path, weight in zip(search.paths, search.path_weights.tolist(), strict=True):
        for step, term in enumerate(path):
            entries[term][step] += weight
    shares = {t: np.cumsum(counts) / search.path_weights.sum() for t, counts in entries.items()}
    others = sorted(shares.keys() - set(ranking), key=lambda term: (-shares[term].sum(), term))
    names = dataset.design.terms
    table = pd.DataFrame(
        {names[term].name: shares[term].clip(max=1) for term in [*ranking, *others]},
        pd.RangeIndex(1, sizes + 1, name="size"),
    )
    return table.rename_axis(columns="term")
