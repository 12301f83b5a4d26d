"""Draws of a regression's parameters: the one form that posteriors and projections take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints, along_first, over_columns
from pmshrink.families import Family

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class ParameterDraws:
    """Every array has the draws along its first axis, chain after chain."""

    #: Draws x columns, and x linear predictors where a row has several.
    slopes: Floats
    #: The intercept and the family's parameters. Where a family reports no intercept, it only
    #: centres the linear predictor.
    named: Mapping[str, Floats]

    @classmethod
    def of(cls, coefficients: Floats, named: Mapping[str, Floats]) -> Self:
        """From draws x (1 + columns), the intercept first, and the family's parameters."""
        return cls(coefficients[:, 1:], {INTERCEPT: coefficients[:, 0], **named})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        named = {name: np.concatenate([p.named[name] for p in parts]) for name in parts[0].named}
        return cls(np.concatenate([part.slopes for part in parts]), named)

    def __len__(self) -> int:
        return len(self.slopes)

    @property
    def intercept(self) -> Floats:
        return self.named[INTERCEPT]

    @property
    def of_family(self) -> dict[str, Floats]:
        return {name: values for name, values in self.named.items() if name != INTERCEPT}

    @property
    def single_numbers(self) -> dict[str, Floats]:
        """The family's parameters other than vectors."""
        return {name: values for name, values in self.of_family.items() if values.ndim == 1}

    def eta(self, X: Floats, offset: Floats, *, by_draw: bool = False) -> Floats:
        """The linear predictor, as rows x draws (x linear predictors).

        `by_draw` keeps each draw's values together in memory, as a search reads them.
        """
        if self.slopes.ndim > 2:
            eta = over_columns(lambda slopes: slopes @ X.T, self.slopes).swapaxes(0, 1)
        else:
            eta = (self.slopes @ X.T).T if by_draw else X @ self.slopes.T
        eta += self.intercept
        eta += along_first(offset, eta)
        return eta

    def coefficients(self, columns: Ints | slice = slice(None)) -> Floats:
        """A copy of the intercept and these slopes, side by side."""
        return np.concatenate([self.intercept[:, None], self.slopes[:, columns]], axis=1)

    def reported(self, family: Family) -> Self:
        """As results hold them: an ordinal model's intercept goes into its cutpoints."""
        intercept, named = family.reported(self.intercept, self.of_family)
        return type(self)(self.slopes, {INTERCEPT: intercept, **named})

    def anchored(self, family: Family) -> Self:
        """The same model, with a linear predictor that the data pin down."""
        level, named = family.anchored(self.of_family)
        return type(self)(self.slopes, {INTERCEPT: self.intercept + level, **named})

    def take(self, draws: Ints | slice) -> Self:
        return self.mapped(lambda values: values[draws])

    def mean(self) -> Self:
        """The means, as a single draw."""
        return self.mapped(lambda values: values.mean(axis=0, keepdims=True))

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        return type(self)(change(self.slopes), {k: change(v) for k, v in self.named.items()})
