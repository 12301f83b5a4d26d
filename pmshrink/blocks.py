"""The parts of a linear predictor, which is the sum of its blocks, intercept and offset.

Code that needs a block's part loops over a model's blocks, and a model may have none of a kind.
A `DenseBlock`, in inference/dense_blocks.py, is some columns of the matrix under one prior.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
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
    #: The `values`, or None where all are 1. `valued` sets them.
    slope_values: Floats | None = field(default=None, kw_only=True)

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
    def grouping_names(self) -> list[str]:
        """The name of what gives each term its levels. An intercept and its slopes share one."""

    @property
    @abstractmethod
    def slope_names(self) -> list[str | None]:
        """The name of the column that each term's effects multiply; None for intercepts."""

    @property
    @abstractmethod
    def sloped(self) -> list[tuple[str, list[str]]]:
        """For each set of correlated terms: its grouping's name, and the columns of its slopes."""

    @property
    @abstractmethod
    def variables(self) -> list[str]:
        """The table's columns that give the rows their levels."""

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
    def effects(self, named: _Named) -> list[Floats]:
        """Get each term's effects, as draws x levels x predictors."""

    @abstractmethod
    def sds(self, named: _Named) -> dict[str, Floats]:
        """Get the draws of the SD of each term's effects, by the term's name."""

    @abstractmethod
    def correlations(self, named: _Named) -> dict[str, Floats]:
        """Get the draws of each correlation between two terms, by the pair's name."""

    @abstractmethod
    def loose(self, draws: int, mass: Floats) -> dict[str, Floats]:
        """Make draws of a spread that is too wide to shrink any effect of these rows."""

    @abstractmethod
    def typical(self, named: _Named) -> dict[str, Floats]:
        """Replace each draw of the effects' spread by one typical value."""

    @abstractmethod
    def read(self, table: pd.DataFrame) -> Self:
        """Find the levels of a table's rows. `Design.read_blocks` gives them their values too."""

    @abstractmethod
    def recipes(self, columns: Sequence[str]) -> tuple[Floats, Floats]:
        """Give `a` and `B` such that the `values` are `a + X @ B`, for an `X` of these columns."""

    @abstractmethod
    def basis(self, mass: Floats) -> Floats:
        """Find the terms x terms matrix by which to multiply the `values` to standardize them."""

    @abstractmethod
    def converted(self, named: _Named, basis: Floats) -> dict[str, Floats]:
        """Convert the draws of the block that is `rebased` by `basis` to draws of this one.

        A multiple of the basis also multiplies the effects and their SDs, as new units do.
        """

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
    def alone(self) -> "SparseBlock":
        """The block of one linear predictor, where they are separate. Otherwise it is this one."""
        return self

    @property
    def has_slopes(self) -> bool:
        """Whether any term's effects multiply a column of the design."""
        return any(self.slope_names)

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
        return indicators(self.codes, self.size, self.slope_values)

    @property
    def values(self) -> Floats:
        """Rows x terms: what multiplies the effect of the row's level. An intercept has 1."""
        if self.slope_values is None:
            assert not self.has_slopes
            return np.broadcast_to(1.0, self.codes.shape)
        return self.slope_values

    @property
    def groupings(self) -> list[int]:
        """The first term of each grouping."""
        names = self.grouping_names
        return [names.index(name) for name in dict.fromkeys(names)]

    @property
    def runs(self) -> list[range]:
        """The terms in runs of one grouping, whose effects are solved for a level at a time."""
        names = self.grouping_names
        firsts = [t for t, name in enumerate(names) if t == 0 or name != names[t - 1]]
        return [range(*ends) for ends in pairwise([*firsts, len(names)])]

    @property
    def is_new(self) -> Bools:
        """Rows x terms: whether the row's level has no column."""
        return self.codes < 0

    @property
    def negated(self) -> Self:
        """A block that takes out of `eta` what this one adds."""
        return replace(self, slope_values=-self.values)

    def is_named(self, text: str) -> bool:
        """Tell whether a user's text names one of the terms, as "site" and "(1 | site)" do."""
        after_bar = text.rpartition("|")[2].strip(" )").replace("`", "")
        return not {text, after_bar}.isdisjoint(self.grouping_names)

    def valued(self, columns: Sequence[str], X: Floats) -> Self:
        """Give the rows their `values`, from their matrix `X` of these columns."""
        if not self.has_slopes:
            return self
        constants, weights = self.recipes(columns)
        used = weights.any(axis=1)
        return replace(self, slope_values=constants + X[:, used] @ weights[used])

    def as_new(self, where: Bools | bool) -> Self:
        """Forget the rows' levels `where` (rows x terms) is true."""
        return replace(self, codes=np.where(where, -1, self.codes))

    def take(self, rows: Pick) -> Self:
        """Keep only these rows."""
        values = None if self.slope_values is None else self.slope_values[rows]
        return replace(self, codes=self.codes[rows], slope_values=values)

    def rebased(self, basis: Floats) -> Self:
        """Multiply the `values` by a `basis`."""
        return replace(self, slope_values=self.values @ basis) if self.has_slopes else self

    def add_to(self, eta: Floats, named: _Named, *, apart: bool = False) -> None:
        """Add the block's whole part to `eta`, for known and new levels."""
        self.add_known(eta, named)
        self.add_new(eta, named, apart=apart)

    def scalars(self, named: _Named) -> dict[str, Floats]:
        """Label the draws that a summary shows beside the family's parameters."""
        sds = {f"SD of {name}": x for name, x in self.sds(named).items()}
        return sds | {f"Correlation of {name}": x for name, x in self.correlations(named).items()}


def indicators(codes: Ints, count: int, values: Floats | None = None) -> sparse.csr_array:
    """Build rows x `count` columns, with 1 or its value at each of a row's codes among them."""
    rows, terms = np.nonzero((codes >= 0) & (codes < count))
    entries = np.ones(len(rows)) if values is None else values[rows, terms]
    return sparse.csr_array((entries, (rows, codes[rows, terms])), (len(codes), count))
