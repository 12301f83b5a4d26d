"""Between a dataset in the user's units and the problem that samplers see."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats, Ints, blocks

_CACHED_CELLS = 2**17  # a sparse product transposes its block, which is quick within the cache


@dataclass(frozen=True, eq=False)
class Units:
    """`eta = shift + outcome * (intercept + (X - centres) @ recipes @ coefficients) + offset`."""

    centres: Floats
    #: The design's columns x the problem's.
    recipes: sparse.csr_array
    outcome: float
    shift: float

    def scaled_matrix(self, X: Floats, rows: Ints) -> Floats:
        scaled = np.empty((len(rows), self.recipes.shape[1]))
        for block in blocks(len(rows), X.shape[1], _CACHED_CELLS):
            scaled[block] = (X[rows[block]] - self.centres) @ self.recipes
        scaled.flags.writeable = False
        return scaled

    def user_coefficients(self, intercept: Floats, slopes: Floats) -> Floats:
        """Draws x (1 + the design's columns), the intercept first."""
        result = np.empty((len(intercept), 1 + len(self.centres)))
        to_slopes = self.recipes.T * self.outcome
        for block in blocks(*result.shape, _CACHED_CELLS):
            result[block, 1:] = slopes[block] @ to_slopes
        result[:, 0] = self.shift + self.outcome * intercept - result[:, 1:] @ self.centres
        return result
