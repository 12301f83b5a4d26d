"""The fixed rows of tall data: Gaussians that stand in for most observations throughout a run."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg

from pmshrink._base.arrays import Floats
from pmshrink._base.triangular import cholesky_in_place, gram_matrix
from pmshrink._base.workers import Workers
from pmshrink.data.lazy_columns import is_large
from pmshrink.inference.gibbs.columns import KernelColumns
from pmshrink.inference.gibbs.live import Live


@dataclass(frozen=True, eq=False)
class FixedRows:
    """One linear predictor's fixed rows, as the kernel's `FixedSurrogate` reads them."""

    columns: KernelColumns
    live: Live
    #: Each observation's curvature, times sigma^2. It is 0 for those that the live ones stand for.
    weights: Floats
    #: Column-major: the Cholesky factor of the columns' Gram matrix under those weights.
    lower: Floats
    #: How far each observation's centre lies above the mean of its fit.
    leads: Floats
    #: What corrects the triangle's target for the jitter and the rounding in `lower`.
    base: Floats

    @classmethod
    def of(
        cls, columns: KernelColumns, weights: Floats, live: Live, workers: Workers | None = None
    ) -> Self:
        """Fix all rows but the `live` ones, under these weights."""
        weights = weights.copy()
        weights[live.rows] = 0
        dtype = np.float32 if is_large(*columns.X.shape) else np.float64
        read = partial(columns.weighted, weights=weights, dtype=dtype)
        gram = gram_matrix(read, len(weights), columns.count, workers)
        # A column whose carriers are all live has next to nothing on the diagonal.
        sizes = gram.diagonal() + weights.mean() * np.square(columns.read(live.rows)).sum(axis=0)
        lower = cholesky_in_place(gram, sizes, dtype)
        return cls(columns, live, weights, lower, np.zeros(len(weights)), np.zeros(len(gram)))

    @classmethod
    def empty(cls, columns: KernelColumns) -> Self:
        """Make rows that say nothing, for a chain that is only asked about its likelihood."""
        zeros, square = np.zeros(len(columns.X)), np.zeros((columns.count,) * 2, order="F")
        return cls(columns, Live(np.zeros(0, np.intp), zeros[:0]), zeros, square, zeros, square[0])

    def near(self, beta: Floats, leads: Floats) -> Self:
        """Give the rows these `leads`, and the right gradient at `beta` despite any rounding."""
        fit = self.columns.fit(beta)[: len(leads)]
        pull = self.columns.sums(self.weights * fit)
        base = beta @ self.lower
        base -= linalg.solve_triangular(self.lower, pull, lower=True, check_finite=False)
        return replace(self, leads=leads, base=base)

    @cached_property
    def X(self) -> Floats:
        """The Gaussian rows: the triangle, the live observations and the levels.

        The triangle is upside down, so that a column's zeros come first and can be skipped.
        """
        parts = self.lower.T[::-1], self.columns.read(self.live.rows), -self.columns.follows
        return np.concatenate(parts, out=np.empty((self.columns.count, sum(map(len, parts)))).T)
