"""The tables of a validated selection."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pmshrink.data import Dataset
from pmshrink.results.classes import as_labels, prediction_columns
from pmshrink.selection.search import Path
from pmshrink.selection.validating.held_out_kl import HeldOutKl
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import metrics_of
from pmshrink.validation.scores import Scores, unfloored

_UNPRINTED_NATS = 0.05


@np.errstate(invalid="ignore", over="ignore")
def performance(held_out: HeldOut, kl: HeldOutKl) -> pd.DataFrame:
    """Tabulate the held-out measures, with a row for each size and a last for the reference."""
    table = {}
    table["elpd"], table["elpd_se"] = held_out.total(lambda scores: scores.log_density)
    table["elpd_diff"], table["elpd_diff_se"] = unfloored(held_out.total(Scores.differences))
    table["held_out_kl"] = np.append(kl.values, 0)
    table["gain_kept"] = np.append(kl.gain_kept, 1)
    table["gain_kept_se"] = np.append(kl.gain_kept_se, 0)
    table |= {name: each.values(held_out) for name, each in metrics_of(held_out.family).items()}
    return pd.DataFrame(table)


@np.errstate(invalid="ignore", over="ignore")
def imprecision(held_out: HeldOut) -> float:
    """Find the largest error that sampling the rows adds to `performance`, in standard errors."""
    if held_out.surrogate is None:
        return 0.0
    return max(
        held_out.imprecision(lambda scores: scores.log_density),
        held_out.imprecision(Scores.differences, _UNPRINTED_NATS),
        *(metric.imprecision(held_out) for metric in metrics_of(held_out.family).values()),
    )


@np.errstate(invalid="ignore", over="ignore")
def pointwise_table(dataset: Dataset, held_out: HeldOut) -> pd.DataFrame:
    """Tabulate each validated row's prediction and score at each size."""
    rows, prediction, elpd = held_out.pointwise(dataset.outcome.has_trials)
    sizes = elpd.shape[1] - 1
    labels = rows.index.to_flat_index().repeat(sizes), np.tile(np.arange(sizes), len(rows))
    columns = {name: rows[name].to_numpy().repeat(sizes) for name in rows.columns}
    family = dataset.family
    columns |= prediction_columns(family, prediction[:, :-1].reshape(-1, *family.mean_shape))
    columns["y"], columns["elpd"] = as_labels(family, columns["y"]), elpd[:, :-1].ravel()
    columns["elpd_diff"] = (elpd[:, :-1] - elpd[:, -1:]).ravel()
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays(labels, names=["row", "size"]))


def frequency_table(dataset: Dataset, search: RepeatedSearch, ranking: Path) -> pd.DataFrame:
    """Tabulate, as sizes x terms, the share of paths that hold each term at each size.

    The ranking's terms come first, then the others that any path holds, most frequent first.
    """
    others = sorted(set().union(*search.paths) - set(ranking))
    table = found_by_size(dataset, search, len(ranking), {t: [] for t in [*ranking, *others]})
    order = np.argsort(-table.iloc[:, len(ranking) :].sum().to_numpy(), kind="stable")
    return table.iloc[:, np.r_[: len(ranking), len(ranking) + order]]


def found_by_size(
    dataset: Dataset, search: RepeatedSearch, sizes: int, alike: Mapping[int, Sequence[int]]
) -> pd.DataFrame:
    """Tabulate by size the share of paths that hold each key of `alike`, or one of its values."""
    counts_for: dict[int, list[int]] = {}
    for column, (term, others) in enumerate(alike.items()):
        for each in (term, *others):
            counts_for.setdefault(each, []).append(column)
    entries = np.zeros((sizes, len(alike)))
    for path, weight in zip(search.paths, search.path_weights.tolist(), strict=True):
        # Backwards, so that the earliest step stands.
        steps = {c: s for s in reversed(range(len(path))) for c in counts_for.get(path[s], ())}
        entries[list(steps.values()), list(steps)] += weight
    return pd.DataFrame(
        (entries.cumsum(axis=0) / search.path_weights.sum()).clip(max=1),
        pd.RangeIndex(1, sizes + 1, name="size"),
        pd.Index([dataset.design.terms[term].name for term in alike], name="term"),
    )
