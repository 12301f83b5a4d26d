"""The conversion between a dataset in the user's units and the problem that samplers see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import CACHED_CELLS, Floats, Ints, chunks
from pmshrink.blocks import SparseBlock
from pmshrink.data.lazy_columns import LazyColumns, Matrix, is_large
from pmshrink.data.tables.columns import as_slice
from pmshrink.families import Named, Observations


@dataclass(frozen=True, eq=False)
class Units:
    """The shifts and scales between a problem's coefficients and the user's linear predictor.

    `eta = shift + outcome * (intercept + (X - centres) @ recipes @ coefficients) + offset`.
    """

    centres: Floats
    #: The design's columns x the problem's.
    recipes: sparse.csr_array
    outcome: float
    shift: float
    #: The `basis` that standardizes each sparse block's values.
    bases: tuple[Floats, ...] = ()

    def scaled_rows(self, obs: Observations) -> Observations:
        """Standardize the values of these rows' sparse blocks."""
        pairs = zip(obs.blocks, self.bases, strict=True)
        return replace(obs, blocks=tuple(block.rebased(basis) for block, basis in pairs))

    def block_draws(
        self, sparse_blocks: Sequence[SparseBlock], named: Named, *, to_user: bool
    ) -> dict[str, Floats]:
        """Convert the sparse blocks' draws to the user's units, or from them."""
        found: dict[str, Floats] = {}
        for block, basis in zip(sparse_blocks, self.bases, strict=True):
            basis = self.outcome * basis
            found |= block.converted(named, basis if to_user else np.linalg.inv(basis))
        return found

    def scaled_matrix(self, X: Floats, rows: Ints) -> Matrix:
        """Give the problem's columns in these rows of a dataset's matrix."""
        lazy = LazyColumns(X, rows, self.centres, self.recipes)
        if is_large(*lazy.shape):
            return lazy
        scaled = np.asarray(lazy)
        scaled.flags.writeable = False
        return scaled

    def user_coefficients(self, intercept: Floats, slopes: Floats) -> Floats:
        """Convert a sampler's draws to the design's coefficients, the intercept first."""
        shape, intercept = intercept.shape, intercept.ravel()
        slopes = slopes.mT.reshape(len(intercept), slopes.shape[1])
        result = np.empty((len(intercept), 1 + len(self.centres)))
        recipes = self.recipes * self.outcome
        # Most columns are a multiple of one of the problem's, and need no sparse product.
        mixed = np.flatnonzero(np.diff(recipes.indptr) != 1)
        first = np.minimum(recipes.indptr[:-1], recipes.nnz - 1)
        if recipes.nnz:
            sources, factors = as_slice(recipes.indices[first]), recipes.data[first]
            for chunk in chunks(*result.shape, CACHED_CELLS):
                np.multiply(slopes[chunk, sources], factors, out=result[chunk, 1:])
        to_mixed = recipes[mixed].T
        for chunk in chunks(*result.shape, CACHED_CELLS) if len(mixed) else ():
            result[chunk, 1 + mixed] = slopes[chunk] @ to_mixed
        result[:, 0] = self.shift + self.outcome * intercept - result[:, 1:] @ self.centres
        return result.reshape(*shape, -1).mT
