"""Which question a validation answered: that for known groups, or for new ones."""

from collections.abc import Sequence

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Dataset
from pmshrink.data.groups import Grouping
from pmshrink.validation.folds import Fold


def held_out_notes(dataset: Dataset, folds: Sequence[Fold] | None = None) -> list[str]:
    """A sentence for each group term. Without `folds`, single rows were left out."""
    if dataset.obs.groups is None:
        return []
    shares = np.average(new_group_shares(dataset, folds), 0, dataset.obs.weights)
    notes = group_notes(dataset.design.groups, shares)
    for at in np.flatnonzero(shares < 1 - 1e-9):
        notes[at] += f" To judge it on new groups, pass groups={dataset.design.groups[at].name!r}."
    return notes


def new_group_shares(dataset: Dataset, folds: Sequence[Fold] | None = None) -> Floats:
    """Find how much of each row is scored by a fit that lacks its group, as rows x group terms."""
    codes, weights = dataset.obs.groups, dataset.obs.weights
    if codes is None:
        return np.zeros((len(weights), 0))
    if folds is None:
        return np.column_stack(
            [1.0 * (np.bincount(own, dataset.weights.units)[own] <= 1) for own in codes.T]
        )
    new = np.zeros(codes.shape)
    for fold in folds:
        new[fold.rows] += fold.counts[:, None] * ~np.isin(codes[fold.rows], codes[fold.weights > 0])
    return new / weights[:, None]


def group_notes(groups: Sequence[Grouping], shares_new: Floats) -> list[str]:
    notes = []
    for each, share in zip(groups, shares_new, strict=True):
        known = f"known groups of {each.name!r}, whose effects are used"
        if share >= 1 - 1e-9:
            what = f"new groups of {each.name!r}, whose effects are integrated out"
        elif share < 0.005:
            what = f"new rows from {known}"
        else:
            what = f"new rows from {known}, except for {share:.0%} of the rows, whose group was new"
        notes.append(f"The scores are for {what}.")
    return notes
