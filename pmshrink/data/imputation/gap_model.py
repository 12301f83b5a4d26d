"""What a fitted model knows of the values that a new row's gaps could hold.

A design's matrix has a training mean in every gap. A `GapModel` says how to correct that, and what
doubt is left. Under missing="impute" it is one of those in `donors.py`, and under
missing="multiple" the one in `conditional.py`. Neither reads the new row's outcome.

Each suits only its own fit. Slopes that were fitted beside means expect a mean, and those of
imputed rows expect the gap's own value. docs/benchmarks.md measures what a swap would cost.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Pick
from pmshrink.blocks import SparseBlock
from pmshrink.data.imputation.inputs import Inputs


class Filling(NamedTuple):
    """A gap model's answer for some new rows."""

    #: Rows x columns, or 0: what to add to the design's matrix.
    change: Floats | float
    #: From draws of the slopes and a choice of these rows, to what their gaps could add to the
    #: linear predictor, as rows x draws x predictors. It is the same in every call.
    noise: Callable[[Floats, Pick], Floats]


class GapModel(ABC):
    @abstractmethod
    def filling(
        self, inputs: Inputs, values: Floats, slopes: Floats, sparse: Sequence[SparseBlock] = ()
    ) -> Filling:
        """Fill the gaps in `values` (rows x inputs), for a regression with these mean slopes.

        `sparse` holds the rows' sparse blocks, which say what groups they are in.
        """

    def for_new_groups(self) -> Self:
        """Forget anything that is known of single training groups."""
        return self


def in_new_groups(sparse: Sequence[SparseBlock], rows: int) -> Bools:
    """Mark the rows with a new level, whose gaps must vary independently of its effects."""
    is_new = np.zeros(rows, bool)
    for block in sparse:
        is_new |= block.is_new.any(axis=1)
    return is_new
