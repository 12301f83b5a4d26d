"""A value computed from weighted rows, with what its standard error needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats


@dataclass(frozen=True, eq=False)
class Statistic:
    """An estimate with each row's influence on it, from which its standard error follows."""

    value: float
    #: The value's derivative by each weight.
    influence: Floats
    #: A sentence on why the rows can't give it, if they can't.
    why_undefined: str | None = None

    @classmethod
    def average(cls, values: Floats, weights: Floats) -> Self:
        """Take the weighted mean of `values`."""
        mean = float(np.average(values, weights=weights))
        return cls(mean, (values - mean) / weights.sum())

    @classmethod
    def undefined(cls, count: int, why: str) -> Self:
        """Make the statistic that `count` rows can't give, with the reason."""
        return cls(np.nan, np.full(count, np.nan), why)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.influence - other.influence)
