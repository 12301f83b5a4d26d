"""The outcome, with everything that the likelihood needs beside it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Observations:
    """One value per row in each field. `y` counts successes where there are trials."""

    y: Floats
    weights: Floats
    offset: Floats
    trials: Floats

    @classmethod
    def of(
        cls,
        y: Floats,
        weights: Floats | None = None,
        offset: Floats | None = None,
        trials: Floats | None = None,
    ) -> Self:
        """Fill in weight 1, offset 0 and one trial."""

        def filled(values: Floats | None, default: float) -> Floats:
            return np.full(len(y), default) if values is None else np.asarray(values, float)

        return cls(
            np.asarray(y, float), filled(weights, 1.0), filled(offset, 0.0), filled(trials, 1.0)
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def mass(self) -> Floats:
        """How many single observations each row stands for."""
        return self.weights * self.trials

    @property
    def mean(self) -> float:
        """The weighted mean outcome, per trial."""
        return float(self.weights @ self.y / self.mass.sum())

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.y[rows], self.weights[rows], self.offset[rows], self.trials[rows])

    def for_draws(self, rows: Ints | slice = slice(None)) -> Self:
        """These rows, shaped to broadcast against rows x draws."""
        return type(self)(*(values[rows, None] for values in vars(self).values()))

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=np.asarray(weights, float))
