"""The training rows, as leave-one-out and predictive checks count them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmshrink.arrays import Floats, Ints
from pmshrink.design import Dataset
from pmshrink.memory import require_memory


@dataclass(frozen=True, eq=False)
class HoldOuts:
    """What is held out at a time: one copy of a row or, under fractional weights, a whole row."""

    #: Positions in the dataset of the rows with positive weight.
    rows: Ints
    #: How many hold-outs each of those rows makes.
    copies: Ints
    #: The weight of one of its held.
    weights: Floats

    @classmethod
    def of(cls, weights: Floats) -> Self:
        rows = np.flatnonzero(weights > 0)
        if has_fractions(weights):
            return cls(rows, np.ones_like(rows), weights[rows])
        # ArviZ counts observations by the length of its pointwise arrays, so copies are listed.
        require_memory(
            8 * weights.sum(),
            f"Listing the {weights.sum():,.0f} copies that the weights stand for",
            "Use evaluate(), or give counts of a binary outcome as trials=.",
        )
        return cls(rows, weights[rows].astype(np.intp), np.ones(len(rows)))

    def __len__(self) -> int:
        return int(self.copies.sum())

    @property
    def positions(self) -> Ints:
        """Each hold-out's row in the dataset."""
        return np.repeat(self.rows, self.copies)


def has_fractions(weights: Floats) -> bool:
    return bool(np.any(weights != np.round(weights)))


def row_coordinates(dataset: Dataset, positions: Ints) -> dict[str, tuple[str, np.ndarray]]:
    """The dimension `row`: the user's labels, or numbers and `row_label` where those repeat."""
    index = dataset.index
    if pd.api.types.is_integer_dtype(index) and not index.hasnans:
        labels = index.to_numpy(np.int64)[positions]
    else:
        # NetCDF can hold text, but not tuples, periods or a mixture of types.
        labels = np.array([str(label) for label in index], dtype=object)[positions]
    if pd.Index(labels).is_unique:
        return {"row": ("row", labels)}
    return {"row": ("row", np.arange(len(labels))), "row_label": ("row", labels)}
