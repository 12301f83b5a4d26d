"""The block of group effects: a normal intercept for each level of each group term."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.normals import even_normals
from pmshrink.blocks import SparseBlock
from pmshrink.data.groups import Grouping
from pmshrink.families import Named

#: The names of the draws: draws x all terms' levels x predictors, and draws x terms.
GROUP_EFFECTS, GROUP_SD = "group_effects", "group_sd"
#: The parameters of every kind of sparse block, each with the name of its dimension. All are in the
#: outcome's units, and effects have a last axis of linear predictors.
BLOCK_EFFECTS, BLOCK_SCALES = {GROUP_EFFECTS: "group"}, {GROUP_SD: "group_term"}


@dataclass(frozen=True, eq=False)
class GroupBlock(SparseBlock):
    """All of a model's group terms: samplers and projections solve for their effects together.

    A term's effects are Normal(0, sd), and its `sd` is half-t(3, sigma_scale).
    """

    terms: tuple[Grouping, ...]

    @property
    def labels(self) -> list[list[Any]]:
        return [term.labels for term in self.terms]

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term.variables))

    @property
    def coordinates(self) -> dict[str, list[str]]:
        levels = [f"{term.name}[{label}]" for term in self.terms for label in term.labels]
        return {"group_term": self.names} | ({"group": levels} if levels else {})

    @property
    def facts(self) -> dict[str, str]:
        return {f"Groups of {t.name}": str(len(t.levels)) for t in self.terms if t.levels}

    def shapes(self, predictors: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        return {GROUP_EFFECTS: (self.size, *predictors), GROUP_SD: (len(self.terms),)}

    def sds(self, named: Named) -> Floats:
        return named[GROUP_SD]

    def read(self, table: pd.DataFrame) -> Self:
        codes = np.column_stack([term.codes(table) for term in self.terms])
        return replace(self, codes=np.where(codes < 0, codes, codes + self.starts[:-1]))

    def trained_on(self, rows: Ints) -> Self:
        starts, kept = self.starts, np.unique(self.codes[rows])
        kept = kept[kept >= 0]
        renumbered = -1 - np.arange(self.size)
        renumbered[kept] = np.arange(len(kept))
        by_term = zip(self.terms, starts[:-1], starts[1:], strict=True)
        terms = tuple(t.among(kept[(kept >= a) & (kept < b)] - a) for t, a, b in by_term)
        codes = np.where(self.is_new, self.codes, renumbered[self.codes.clip(0)])
        return replace(self, codes=codes, terms=terms)

    def add_known(self, eta: Floats, named: Named) -> None:
        effects = named[GROUP_EFFECTS]
        for levels in self.codes.T:
            known = slice(None) if levels.min(initial=0) >= 0 else levels >= 0
            # Either way of indexing gives its result the memory layout of `eta`.
            at = levels[known]
            eta[:, known] += effects.take(at, 1) if eta.flags.c_contiguous else effects[:, at]

    def add_new(self, eta: Floats, named: Named, *, apart: bool = False) -> None:
        sds, is_new = named[GROUP_SD], self.is_new
        for term in np.flatnonzero(is_new.any(axis=0)):
            new = np.flatnonzero(is_new[:, term])
            normals = _normals(len(sds), sds.shape[1], eta.shape[2])[:, term, None]
            if apart:
                levels, places = np.unique(self.codes[new, term], return_inverse=True)
                orders = [np.random.default_rng([term, -n]).permutation(len(sds)) for n in levels]
                normals = normals[np.column_stack(orders)[:, places], 0]
            effects = sds[:, term, None, None] * normals
            eta[:, new] += effects - effects.mean(axis=0)

    def new_variance(self, named: Named) -> Floats:
        return self.is_new @ np.square(named[GROUP_SD]).T

    def score_notes(self, shares_new: Floats, *, advise: bool = False) -> list[str]:
        notes = []
        for name, share in zip(self.names, shares_new, strict=True):
            what = f"new rows from known groups of {name!r}, whose effects are used"
            advice = f" To judge it on new groups, pass groups={name!r}." if advise else ""
            if share >= 1 - 1e-9:
                what, advice = f"new groups of {name!r}, whose effects are integrated out", ""
            elif share >= 0.005:
                what += f", except for {share:.0%} of the rows, whose group was new"
            notes.append(f"The scores are for {what}.{advice}")
        return notes


@lru_cache(8)
def _normals(draws: int, terms: int, predictors: int) -> Floats:
    return even_normals(draws, terms * predictors).reshape(draws, terms, predictors)
