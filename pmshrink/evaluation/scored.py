"""Predictions for the rows that an evaluation scores, however they were made."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Weights
from pmshrink.families import Observations
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.scores import Scores


@dataclass(frozen=True, eq=False)
class RefitScores:
    """How the scores of all rows change when the models are made from only some of them."""

    #: From the models themselves, and from each refit.
    full: Scores
    scores: list[Scores]
    #: For each refit, whether it was trained on each row.
    trained: list[Bools]
    #: The share of the data that a refit goes without, on average.
    left_out: float


@dataclass(frozen=True, eq=False)
class Scored:
    #: "new", "kfold" or "loo".
    method: str
    obs: Observations
    weights: Weights
    #: Rows x models.
    offsets: Floats
    index: pd.Index
    groups: Ints | None
    #: Its models are the result and then any baseline. A row has an entry for each of its folds.
    held_out: HeldOut
    #: Under cross-validation: how much of each entry's row its fit was made without.
    left_out: Floats | None
    notes: list[str]
    #: Under cross-validation.
    refits: RefitScores | None = None
    #: Where LOO repeated the search for only a sample of the rows: its scores for those.
    #: `held_out` then has every row's score on the full-data path.
    sample: HeldOut | None = None

    def with_scores(self, scores: Scores) -> Self:
        """The same entries with other predictions."""
        return replace(self, held_out=replace(self.held_out, scores=scores))

    def in_sample(self, scores: Scores) -> Self:
        """The same rows, all scored by one fit."""
        return replace(self, held_out=one_entry_a_row(scores, self.obs.weights), left_out=None)


def one_entry_a_row(scores: Scores, weights: Floats, auc: Floats | None = None) -> HeldOut:
    return HeldOut(scores, weights, auc, paths=[], path_weights=np.empty(0))
