"""Dealing the rows, or their copies, into folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.memory import require_memory
from pmshrink._base.options import draw_seed, whole_number
from pmshrink._base.text import listed
from pmshrink.data import Dataset

DEFAULT_FOLDS = 5
_MOST_COPIES = 10**9  # the limit of NumPy's hypergeometric sampler


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of the rows' weights, into a part for training and a part to score."""

    #: How errors name the fold, such as "fold 2 of 5".
    name: str
    #: Each row's weight in training.
    weights: Floats
    #: The held-out rows, and how much of each one's weight this fold scores.
    rows: Ints
    counts: Floats


def make_folds(
    dataset: Dataset,
    folds: Any,
    held_together: Ints | None,
    splits_copies: bool,
    rng: np.random.Generator,
) -> list[Fold]:
    """Make folds from a count or a splitter. Each row's counts in them add up to its weight."""
    weights = dataset.obs.weights
    whole_rows = held_together is not None or not splits_copies or not dataset.weights.splits_rows
    # A predefined split names a fold for each row, not for each copy.
    copies = np.ones_like(weights) if whole_rows or hasattr(folds, "test_fold") else weights
    strata = dataset.family.outcome_type.strata(dataset.obs)
    if folds is None or isinstance(folds, Number):
        count = DEFAULT_FOLDS if folds is None else whole_number("folds", folds, minimum=2)
        if held_together is None:
            held_out = _dealt(copies.astype(np.int64), strata, count, rng)
        else:
            held_out = _dealt_by_group(held_together, strata, count, rng)
        splits: Iterable[tuple[Floats, Floats]] = [(copies - held, held) for held in held_out]
    elif hasattr(folds, "split") and not isinstance(folds, str):
        splits = _split(folds, dataset, copies.astype(np.intp), held_together)
    else:
        raise TypeError(f"folds must be a count or a scikit-learn splitter, not {folds!r}.")

    made, times_held = [], np.zeros(len(weights))
    for train, held in splits:
        if len(rows := np.flatnonzero(held)):
            made.append((weights / copies * train, rows, held[rows]))
            times_held += held
    if not times_held.all():
        raise ValueError(
            f"The splitter in folds never holds out row {listed(dataset.index[times_held == 0])}, "
            "so the validation would not cover the data. Use one such as KFold or RepeatedKFold."
        )
    found = []
    for number, (training, rows, held) in enumerate(made, 1):
        name = f"fold {number} of {len(made)}"
        where = f" in the training rows of {name}"
        dataset.outcome.require_variation(dataset.obs.reweighted(training), where)
        found.append(Fold(name, training, rows, held / times_held[rows] * weights[rows]))
    return found


def folds_without(dataset: Dataset, rows: Ints, splits_copies: bool) -> list[Fold]:
    """Make a fold for each of these rows, to refit where importance sampling fails."""
    weights, folds = dataset.obs.weights, []
    left_out = dataset.weights.per_unit if splits_copies else weights
    for row, label in zip(rows, dataset.index[rows].tolist(), strict=True):
        training = weights.copy()
        training[row] -= left_out[row]
        name = f"the refit without row {label!r}"
        folds.append(Fold(name, training, np.array([row]), weights[[row]]))
    return folds


def _dealt(copies: np.ndarray, strata: Ints, count: int, rng: np.random.Generator) -> Floats:
    """Deal each row's copies into folds at random, and count those held out as folds x rows."""
    if copies.sum() >= _MOST_COPIES:
        raise ValueError(
            f"The weights stand for {copies.sum():,} rows, and K-fold deals fewer than "
            f"{_MOST_COPIES:,}. If they are not counts of rows, pass weight_type='sampling'."
        )
    count = min(count, int(copies.sum()))
    held, dealt = np.zeros((count, len(copies))), 0
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        left = copies[rows]
        # Each stratum goes on where the last one stopped, which evens out the folds' sizes.
        total = int(left.sum())
        sizes = total // count + ((np.arange(count) - dealt) % count < total % count)
        for fold, size in enumerate(sizes):
            taken = rng.multivariate_hypergeometric(left, size)
            held[fold, rows], left = taken, left - taken
        dealt += total
    return held


@whole_imports()
def _dealt_by_group(
    held_together: Ints, strata: Ints, count: int, rng: np.random.Generator
) -> Floats:
    """Deal whole groups into folds, and mark the held-out rows as folds x rows."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if held_together.max() == 0:
        raise ValueError("groups has a single value, so no group can be held out.")
    count = min(count, int(held_together.max()) + 1)
    stratify = strata.any() and np.bincount(strata).max() >= count and count <= held_together.max()
    kind = StratifiedGroupKFold if stratify else GroupKFold
    splitter = kind(count, shuffle=True, random_state=draw_seed(rng))
    # scikit-learn warns of a stratum with fewer rows than folds, which is where strata matter most.
    # Copies of all rows avoid that, and leave the strata's shares, and so the folds, as they are.
    fewest = np.unique(strata, return_counts=True)[1].min()
    rows = np.repeat(np.arange(len(held_together)), -(-count // fewest) if stratify else 1)
    held_out = np.zeros((count, len(held_together)))
    for fold, (_, held) in enumerate(splitter.split(rows, strata[rows], held_together[rows])):
        held_out[fold, rows[held]] = 1
    return held_out


def _split(
    splitter: Any, dataset: Dataset, copies: Ints, held_together: Ints | None
) -> Iterator[tuple[Floats, Floats]]:
    """Let a splitter deal the copies, and count each row's in training and held out."""
    require_memory(
        6 * int(copies.sum()),
        f"Splitting the {copies.sum():,} copies that the weights stand for",
        "Give folds as a count.",
    )
    rows = np.repeat(np.arange(len(copies)), copies)
    predefined = len(getattr(splitter, "test_fold", rows))
    if predefined == dataset.n_given != len(rows):
        splitter = type(splitter)(splitter.test_fold[dataset.kept])
    elif predefined != len(rows):
        raise ValueError(f"folds assigns {predefined:,} rows, but there are {dataset.n_given:,}.")
    labels = {} if held_together is None else {"groups": held_together}
    for train, held in splitter.split(rows[:, None], dataset.obs.y[rows], **labels):
        if held_together is not None and np.isin(held_together[held], held_together[train]).any():
            raise ValueError(
                "The splitter in folds puts rows of one group on both sides of a fold. Use one "
                "such as GroupKFold, or give folds as a count."
            )
        if len(np.intersect1d(train, held)):
            raise ValueError("The splitter in folds trains on rows that it holds out.")
        in_training, held_out = (
            np.bincount(rows[side], minlength=len(copies)).astype(float) for side in (train, held)
        )
        yield in_training, held_out
