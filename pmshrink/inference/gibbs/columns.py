"""A problem's columns as the Gibbs kernel orders and combines them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import ALL, CACHED_CELLS, Floats, Ints, Pick, chunks, positions
from pmshrink.data.lazy_columns import Matrix
from pmshrink.data.tables.columns import as_slice
from pmshrink.inference.block_guess import BlockGuess, guess_blocks
from pmshrink.inference.gibbs.passes import product
from pmshrink.inference.problem import Problem


def column_order(problem: Problem) -> Ints:
    """List the unpenalized columns, and then the penalized ones."""
    return np.argsort(problem.penalized, kind="stable")


@dataclass(frozen=True, eq=False)
class KernelColumns:
    """The intercept's column and then `column_order`, less what any group effects take up."""

    X: Matrix
    order: Pick
    #: Levels x these columns: how far the effects fall as each coefficient rises.
    follows: Floats
    #: Rows x levels, or None without groups.
    Z: sparse.csr_array | None = None

    @classmethod
    def of(cls, problem: Problem, *guesses: BlockGuess) -> Self:
        """Order a problem's columns, beside the given guess at its groups or else the usual one."""
        order = column_order(problem)
        for guess in guesses or guess_blocks(problem):
            return cls(problem.X, as_slice(order), guess.follows[:, np.r_[0, 1 + order]], guess.Z)
        return cls(problem.X, as_slice(order), np.zeros((0, 1 + len(order))))

    @property
    def count(self) -> int:
        return 1 + self.X.shape[1]

    def plain(self, rows: Pick = ALL) -> Floats:
        """Copy some rows as they are without any groups."""
        at = positions(len(self.X), rows)
        found = np.empty((len(at), self.count))
        found[:, 0] = 1
        for chunk in chunks(*found.shape, CACHED_CELLS):
            found[chunk, 1:] = self.X[as_slice(at[chunk])][:, self.order]
        return found

    def read(self, rows: Pick = ALL) -> Floats:
        """Copy some of the observations' rows."""
        found = self.plain(rows)
        return found if self.Z is None else found - self.Z[rows] @ self.follows

    def weighted(self, rows: slice, weights: Floats, dtype: type) -> Floats:
        """Copy some of the observations' rows, each times the root of its entry in `weights`."""
        at = positions(len(self.X), rows)
        found: Floats = np.empty((len(at), self.count), dtype)
        for chunk in chunks(len(at), self.count, CACHED_CELLS):
            own = as_slice(at[chunk])
            np.multiply(self.read(own), np.sqrt(weights[own, None]), out=found[chunk])
        return found

    def fit(self, beta: Floats) -> Floats:
        """Multiply by coefficients. The observations' rows are followed by one for each level."""
        slopes = np.empty(len(beta) - 1)
        slopes[self.order] = beta[1:]
        found = product(self.X, slopes)
        found += beta[0]
        if self.Z is None:
            return found
        taken = self.follows @ beta
        return np.concatenate([found - self.Z @ taken, -taken])

    def sums(self, values: Floats) -> Floats:
        """Sum each column's products with one value for each observation."""
        found = np.empty(self.count)
        found[0], found[1:] = values.sum(), product(self.X, values, True)[self.order]
        return found if self.Z is None else found - values @ self.Z @ self.follows
