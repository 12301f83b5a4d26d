"""Draws of a regression's parameters: the one form that posteriors and projections take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmshrink._base.arrays import ALL, Floats, Ints, Pick, chunks, positions
from pmshrink.blocks import SparseBlock
from pmshrink.data import BLOCK_EFFECTS, BLOCK_SCALES
from pmshrink.data.lazy_columns import Matrix
from pmshrink.data.tables.columns import as_slice
from pmshrink.families import Family, Observations

INTERCEPT = "Intercept"
_READ_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class ParameterDraws:
    """Draws of a model's parameters, along each array's first axis, chain after chain."""

    #: Draws x columns x predictors.
    slopes: Floats
    #: The intercept (draws x predictors), the family's parameters and the blocks'. Where a family
    #: reports no intercept, it only centres the linear predictor.
    named: Mapping[str, Floats]

    @classmethod
    def of(cls, coefficients: Floats, named: Mapping[str, Floats]) -> Self:
        """Split draws x (1 + columns) x predictors into intercept and slopes, and add `named`."""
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
        others = INTERCEPT, *BLOCK_EFFECTS, *BLOCK_SCALES
        return {name: values for name, values in self.named.items() if name not in others}

    @property
    def block_effects(self) -> dict[str, Floats]:
        return {name: self.named[name] for name in BLOCK_EFFECTS if name in self.named}

    @property
    def block_scales(self) -> dict[str, Floats]:
        return {name: self.named[name] for name in BLOCK_SCALES if name in self.named}

    @property
    def of_blocks(self) -> dict[str, Floats]:
        """The parameters of the sparse blocks."""
        return self.block_effects | self.block_scales

    @property
    def has_known_groups(self) -> bool:
        return any(effects.size for effects in self.block_effects.values())

    @property
    def single_numbers(self) -> dict[str, Floats]:
        """The family's parameters other than vectors."""
        return {name: values for name, values in self.of_family.items() if values.ndim == 1}

    @property
    def cells(self) -> int:
        return self.slopes.size + sum(values.size for values in self.named.values())

    def eta(
        self,
        X: Matrix,
        obs: Observations,
        rows: Pick = ALL,
        *,
        by_draw: bool = False,
        apart: bool = False,
    ) -> Floats:
        """Compute the linear predictor of `obs`, the `rows` of `X`, as rows x draws x predictors.

        `by_draw` keeps each draw's values together in memory, as a search reads them. `apart` is
        for `SparseBlock.add_new`.
        """
        draws, columns, predictors = self.slopes.shape
        slopes = self.slopes.mT.reshape(draws * predictors, columns)
        eta: Floats = np.empty((len(obs), len(slopes)), order="F" if by_draw else "C")
        at = positions(len(X), rows)
        for part in chunks(len(at), columns, _READ_CELLS):  # as picking or converting rows copies
            np.matmul(X[as_slice(at[part])], slopes.T, out=eta[part])
        eta += self.intercept.ravel()
        eta += obs.offset[:, None]
        eta = eta.reshape(len(obs), draws, predictors)
        for block in obs.blocks:
            block.add_to(eta.swapaxes(0, 1), self.named, apart=apart)
        return eta

    def coefficients(self, columns: Ints | slice = slice(None)) -> Floats:
        """Copy the intercept and these slopes, side by side."""
        return np.concatenate([self.intercept[:, None], self.slopes[:, columns]], axis=1)

    def spread(self, columns: Ints, among: Ints) -> Self:
        """Place the slopes of `columns` `among` more, whose own are 0. Further slopes stay last."""
        further = self.slopes.shape[1] - len(columns)
        places = [*map(among.tolist().index, columns), *range(len(among), len(among) + further)]
        slopes = np.zeros((len(self), len(among) + further, self.slopes.shape[2]))
        slopes[:, places] = self.slopes
        return replace(self, slopes=slopes)

    def reported(self, family: Family) -> Self:
        """Give the draws as results hold them: an ordinal intercept goes into the cutpoints."""
        intercept, named = family.intercept_rule.reported(self.intercept, self.of_family)
        return type(self)(self.slopes, {INTERCEPT: intercept, **named, **self.of_blocks})

    def anchored(self, family: Family) -> Self:
        """Express the same model by a linear predictor whose level the data pin down."""
        level, named = family.intercept_rule.anchored(self.of_family)
        intercept = self.intercept + np.expand_dims(level, -1)
        return type(self)(self.slopes, {**self.named, INTERCEPT: intercept, **named})

    def for_predicting(self, family: Family, blocks: Sequence[SparseBlock]) -> Self:
        """Fix the blocks' SDs at their medians, if the outcome is a count.

        Over the SD's long tail a new group's mean count is infinite, and one draw would rule.
        """
        named = dict(self.named)
        for block in blocks if family.mean_range == (0, np.inf) else ():
            named |= block.typical(self.named)
        return replace(self, named=named)

    def take(self, draws: Ints | slice) -> Self:
        return self.mapped(lambda values: values[draws])

    def mean(self) -> Self:
        """Take the means, as a single draw."""
        return self.mapped(lambda values: values.mean(axis=0, keepdims=True))

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        return type(self)(change(self.slopes), {k: change(v) for k, v in self.named.items()})
