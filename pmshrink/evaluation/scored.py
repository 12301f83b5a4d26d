"""Predictions for the rows that an evaluation scores, however they were made."""

from dataclasses import dataclass

import pandas as pd

from pmshrink.arrays import Floats, Ints
from pmshrink.design import Weights
from pmshrink.families import Observations
from pmshrink.selection.validation.held_out import HeldOut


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
