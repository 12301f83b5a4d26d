"""The parts of a linear predictor, which is the sum of its blocks, intercept and offset.

Code that needs a block's part loops over a model's blocks, and a model may have none of a kind.
A `DenseBlock`, in inference/problem.py, is some columns of the design's matrix under one prior.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Bools, Floats, Ints, Pick

type _Named = Mapping[str, Floats]


class Block(ABC):
    """Columns of a linear predictor whose coefficients share a prior."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of the block's columns."""


@dataclass(frozen=True, eq=False)
class SparseBlock(Block):
    """A block with a column for each level of some terms, which every submodel keeps.

    Its coefficients, the *effects*, and their scales are among a model's named draws. The methods
    that add to `eta` take it as draws x rows x predictors.
    """

    #: Rows x terms: the column of each row's level. A new level has a negative code of its own.
    #: A design's blocks have no rows.
    codes: Ints

    @property
    @abstractmethod
    def labels(self) -> list[list[Any]]:
        """The labels of each term's levels."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Each term's name."""

    @property
    @abstractmethod
    def variables(self) -> list[str]:
        """The table's columns that the block reads."""

    @property
    @abstractmethod
    def coordinates(self) -> dict[str, list[str]]:
        """The labels along each dimension of the block's draws."""

    @property
    @abstractmethod
    def facts(self) -> dict[str, str]:
        """The block's lines in a summary's header, by label."""

    @abstractmethod
    def shapes(self, predictors: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        """Give the shape of one draw of each parameter, where effects end in `predictors`."""

    @abstractmethod
    def sds(self, named: _Named) -> Floats:
        """Get the SD of each term's effects, as draws x terms."""

    @abstractmethod
    def read(self, table: pd.DataFrame) -> Self:
        """Make the same block for the rows of a table."""

    @abstractmethod
    def trained_on(self, rows: Ints) -> Self:
        """Keep only the columns of these rows' levels. The other rows' levels become new."""

    @abstractmethod
    def add_known(self, eta: Floats, named: _Named) -> None:
        """Add to `eta` the effects of the rows' known levels."""

    @abstractmethod
    def add_new(self, eta: Floats, named: _Named, *, apart: bool = False) -> None:
        """Add to `eta` effects for the new levels, which integrate them out over the draws.

        They are the same in every call. New levels share them, unless they are wanted `apart`.
        """

    @abstractmethod
    def new_variance(self, named: _Named) -> Floats:
        """Compute the prior variance of what new levels add to each row, as rows x draws."""

    @abstractmethod
    def score_notes(self, shares_new: Floats, *, advise: bool = False) -> list[str]:
        """Say which levels some scores are for, given each term's share of rows in new ones."""

    @property
    def sizes(self) -> list[int]:
        """Each term's number of levels."""
        return [len(labels) for labels in self.labels]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def starts(self) -> Ints:
        """Term `t` owns the block's columns `starts[t]:starts[t + 1]`."""
        return np.cumsum([0, *self.sizes], dtype=np.intp)

    @property
    def matrix(self) -> sparse.csr_array:
        """The block's columns, as rows x levels."""
        return indicators(self.codes, self.size)

    @property
    def is_new(self) -> Bools:
        """Rows x terms: whether the row's level has no column."""
        return self.codes < 0

    def as_new(self, where: Bools | bool) -> Self:
        """Forget the rows' levels `where` (rows x terms) is true."""
        return replace(self, codes=np.where(where, -1, self.codes))

    def take(self, rows: Pick) -> Self:
        return replace(self, codes=self.codes[rows])

    def add_to(self, eta: Floats, named: _Named, *, apart: bool = False) -> None:
        """Add the block's whole part to `eta`, for known and new levels."""
        self.add_known(eta, named)
        self.add_new(eta, named, apart=apart)

    def scalars(self, named: _Named) -> dict[str, Floats]:
        """Label the draws that a summary shows beside the family's parameters."""
        return {f"SD of {name}": x for name, x in zip(self.names, self.sds(named).T, strict=True)}


def indicators(codes: Ints, count: int) -> sparse.csr_array:
    """Build rows x `count` columns, with a 1 at each of a row's codes that is among them."""
    rows, terms = np.nonzero((codes >= 0) & (codes < count))
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows, terms])), (len(codes), count))
