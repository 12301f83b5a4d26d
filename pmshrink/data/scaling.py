"""The means and SDs that centre and scale the user's columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import CACHED_CELLS, Bools, Floats, chunks
from pmshrink.data.lazy_columns import Matrix

# A column that varies by less than this share of its size holds rounding error alone.
CONSTANT = 1e-13


@dataclass(frozen=True, eq=False)
class Scaling:
    """Weighted means and SDs (ddof=0). A constant column has SD 0."""

    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, X: Matrix, mass: Floats) -> Self:
        """Compute each column's mean and SD over the rows of positive mass."""
        rows = np.flatnonzero(mass > 0)
        share = mass[rows] / mass.sum()
        # Measured from the first row, a constant column is exactly 0.
        origin = X[rows[0]].astype(float)
        shift, variance = np.zeros(X.shape[1]), np.zeros(X.shape[1])
        for chunk in chunks(len(rows), X.shape[1], CACHED_CELLS):
            shift += share[chunk] @ (X[rows[chunk]] - origin)
        mean = origin + shift
        for chunk in chunks(len(rows), X.shape[1], CACHED_CELLS):
            variance += share[chunk] @ (X[rows[chunk]] - mean) ** 2
        sd = np.sqrt(variance)
        return cls(mean, np.where(sd > CONSTANT * np.abs(mean), sd, 0.0))

    @property
    def varies(self) -> Bools:
        return self.sd > 0

    @property
    def inverse_sd(self) -> Floats:
        """1 / SD, and 0 for a constant column, whose coefficient is then 0 in any units."""
        return np.divide(1, self.sd, out=np.zeros_like(self.sd), where=self.varies)


def observed_means(X: Floats, mass: Floats) -> Floats:
    """Average each column over the rows where it is not NaN. A column without any gets 0."""
    totals, seen = np.zeros((2, X.shape[1]))
    for rows in chunks(*X.shape):
        present = ~np.isnan(X[rows])
        totals += mass[rows] @ np.where(present, X[rows], 0)
        seen += mass[rows] @ present
    return totals / np.where(seen > 0, seen, 1)
