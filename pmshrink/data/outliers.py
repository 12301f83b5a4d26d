"""Warn of a value so far from the rest of its column that it is likely a slip or a code."""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.text import counted, listed
from pmshrink.data.dataset import Dataset
from pmshrink.data.scaling import Scaling
from pmshrink.data.tables.columns import label_of, numbers_in

# The share of a column's variance that counts as nearly all of it.
_NEARLY_ALL = 0.9
# A code such as 9999 may be in several rows. A value in more of them than this is a group.
_RARE = 0.05
# With fewer rows between its two ends, a column is an indicator or mostly zeros.
_FEWEST_BETWEEN = 5
# The chance that a whole table of normal or log-normal columns gets a warning.
_FALSE_ALARMS = 0.001
_MOST_SHOWN = 3
# A code for a gap, and how far it lies beyond the other values, as a share of their range.
_NINES, _APART = re.compile(r"-?9+(?:\.9+)?"), 0.25


class _Dominant(NamedTuple):
    share: float
    sentence: str


def dominant_value_warning(dataset: Dataset) -> str | None:
    """Word one warning for the outcome and all predictors that have a value far from the rest."""
    found, names = [], _suspects(dataset)
    table = dataset.table if names else dataset.rest
    for name in names:
        x = numbers_in(table[name])
        if dominant := _dominant(f"Column {name!r}", x, dataset, dataset.X.shape[1]):
            found.append(dominant)
    sentences = [dominant.sentence for dominant in sorted(found, reverse=True)[:_MOST_SHOWN]]
    if more := len(found) - len(sentences):
        sentences.append(f"There is such a value in {counted(more, 'more column')}.")
    if found:
        sentences.append("Such a value decides its column's coefficient almost alone.")
    if in_outcome := _dominant_outcome(dataset):
        sentences += [in_outcome.sentence, "Such an outcome can distort the whole fit."]
    if not sentences:
        return None
    return (
        f"{' '.join(sentences)} If it is a slip or a code for a gap, correct it or mark it as "
        "missing. If it is real, transform the column, as with log or clip."
    )


def _dominant_outcome(dataset: Dataset) -> _Dominant | None:
    """Find a far value in an outcome that is a measurement, a count or a follow-up time."""
    obs, outcome = dataset.obs, dataset.outcome
    if outcome.family.classes or outcome.family.outcome_type.name == "events":
        return None
    y, role = obs.as_given["y"], "time" if "status" in obs.as_given else "outcome"
    if found := _dominant(f"The {role} {outcome.name!r}", y, dataset, 1):
        return found
    # A code is still one in other units, as in Surv(days / 365.25, died).
    source = outcome.sources.get("y")
    if source is None or source.is_column:
        return None
    for name in source.variables:
        if name in dataset.rest.columns and name not in source.text:
            x = numbers_in(dataset.rest[name])
            found = _dominant(f"Column {name!r}", x, dataset, 1, only_codes=True)
            if found and np.array_equal(x == x.max(), y == y.max()):
                return found
    return None


def _dominant(
    subject: str, x: Floats, dataset: Dataset, columns: int, only_codes: bool = False
) -> _Dominant | None:
    """Find a value of `x` so far out that chance would hardly give one in so many `columns`."""
    weights = dataset.obs.weights
    rows = ~np.isnan(x) & (weights > 0)
    x, weights = x[rows], weights[rows]
    (value,), (share,) = _farthest(x[:, None], weights)
    codes = [end for end in (x.max(), x.min()) if _is_code(x, end, columns)]
    if codes:
        value, why = codes[0], "looks like a code"
    elif not only_codes and share >= _NEARLY_ALL and _chance(x, value) * columns < _FALSE_ALARMS:
        why = f"holds {share:.1%} of its variance"
    else:
        return None
    others = x[x != value]
    sentence = (
        f"{subject} has the value {label_of(value)} in row "
        f"{listed(dataset.index[rows][x == value], 3)}, which {why}: the other values run from "
        f"{others.min():.4g} to {others.max():.4g}."
    )
    return _Dominant(share, sentence)


def _is_code(x: Floats, value: float, columns: int) -> bool:
    """Say whether an extreme is all nines and apart from the rest, as 9999 is among days.

    A real extreme is exactly 9999 in about one column of 9999, so wider tables need more nines.
    """
    others = x[x != value]
    if not _NINES.fullmatch(label_of(value)) or abs(value) < 100 * columns or not len(others):
        return False
    return bool(np.abs(others - value).min() > _APART * np.ptp(others) > 0)


def _suspects(dataset: Dataset) -> list[str]:
    """Name the table's numeric columns behind the design columns that one value dominates.

    A column that only enters as `log(x)` is thus judged after the logarithm has tamed it.
    """
    design = dataset.design
    dominated = np.flatnonzero(_farthest(dataset.X, dataset.obs.weights)[1] >= _NEARLY_ALL)
    names: list[str] = []
    for at in np.unique(np.searchsorted(design.starts, dominated, "right") - 1):
        term = design.terms[at]
        if not term.recipe:
            names += term.variables
        for part in (design.parts[number] for number, _ in term.recipe):
            if part.levels is None:
                names += [v for v in part.expression.variables if v not in part.expression.text]
    return list(dict.fromkeys(names))


def _farthest(X: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Find each column's value farthest from its mean, and the share of the variance it holds.

    The share is 0 unless the value is rare and the column is continuous.
    """
    scaling = Scaling.of(X, weights)
    counts = (weights > 0)[:, None]
    low = X.min(axis=0, where=counts, initial=np.inf)
    high = X.max(axis=0, where=counts, initial=-np.inf)
    value = np.where(high - scaling.mean > scaling.mean - low, high, low)
    held, between = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for rows in chunks(*X.shape):
        held += weights[rows] @ (X[rows] == value) / weights.sum()
        between += ((X[rows] > low) & (X[rows] < high) & counts[rows]).sum(axis=0)
    judged = (held <= max(_RARE, 1.5 / counts.sum())) & (between >= _FEWEST_BETWEEN)
    odds = np.divide(held, 1 - held, out=np.zeros_like(held), where=judged)
    return value, odds * ((value - scaling.mean) * scaling.inverse_sd) ** 2


def _chance(x: Floats, value: float) -> float:
    """Bound the chance of a value so far out by Grubbs' test, on the log scale if `x` has one."""
    far = x == value
    if x.min() >= 0:
        x = np.log(x if x.min() > 0 else x + x[x > 0].min())
    others = x[~far]
    spread = others.std(ddof=1) * np.sqrt(1 + 1 / len(others))
    return float(2 * len(x) * stdtr(len(others) - 1, -abs(x[far][0] - others.mean()) / spread))
