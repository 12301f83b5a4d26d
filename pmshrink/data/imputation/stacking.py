"""The imputations stacked as one table, on which submodels are searched and projected."""

from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.dataset import Dataset
from pmshrink.data.imputation.blank_groups import averaged_in_blank_groups
from pmshrink.data.imputation.gaps import Gaps

# A row with gaps appears this often. More copies hardly change a projection.
_COPIES = 5


def stacked(gaps: Gaps, donors: Ints) -> tuple[Dataset, Floats]:
    """Stack the training rows under all imputations, and count the units that each row holds.

    A row with gaps shares its weight among a few copies, which take turns among the imputations.
    """
    obs = gaps.dataset.obs
    counts = np.where(gaps.missing.any(axis=1), min(_COPIES, len(donors)), obs.mass > 0)
    rows = np.repeat(np.arange(len(counts)), counts)
    turns = (np.cumsum(counts[rows] > 1) - 1) % len(donors)
    sources = np.empty((len(rows), len(gaps.names)), np.intp)
    for turn, own in enumerate(donors):
        sources[turns == turn] = gaps.sources(own)[rows[turns == turn]]
    copies = gaps.take(rows, sources)
    obs = copies.obs.reweighted(obs.weights[rows] / counts[rows])
    X = averaged_in_blank_groups(gaps, donors, copies.X, rows)
    return replace(copies, obs=obs, X=X), gaps.dataset.weights.units[rows] / counts[rows]
