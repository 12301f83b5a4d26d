"""A group term: one column of effects, such as the intercepts or the slopes of `(dose | site)`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data.formula.syntax import spelt
from pmshrink.data.groups.levels import joined, level_codes, ranked
from pmshrink.families.predictors import Label


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group term: an intercept or a slope for each combination of its variables' values."""

    variables: tuple[str, ...]
    #: The levels that have training rows.
    levels: tuple[tuple[Label, ...], ...]
    #: The design's column that the effects multiply; None for intercepts.
    slope: str | None = None
    #: Whether the effects are correlated with those of the term before.
    is_correlated: bool = False
    #: A factor's reference level has no column. Its slope multiplies 1 less these, the others'.
    others: tuple[str, ...] = ()
    #: The slope's name in results, where that of its column would mislead.
    alias: str | None = None

    @classmethod
    def learn(cls, variables: Sequence[str], table: pd.DataFrame) -> Self:
        """Learn the levels from rows without gaps, sorted or in a categorical's order."""
        ranks, labels = zip(*(ranked(table[name]) for name in variables), strict=True)
        cells = np.unique(np.column_stack(ranks), axis=0).tolist()
        levels = tuple(
            tuple(own[at] for own, at in zip(labels, cell, strict=True)) for cell in cells
        )
        grouping = cls(tuple(variables), levels)
        if len(levels) < 2:
            raise ValueError(f"The group term {grouping.term} has a single level. Leave it out.")
        return grouping

    @property
    def name(self) -> str:
        """The name of the grouping, such as "site" or "site:ward"."""
        return ":".join(self.variables)

    @property
    def term(self) -> str:
        """The term as a formula would write it, for messages."""
        effect = "1" if self.slope is None else f"0 + {self.slope_name}"
        return f"({effect} | {':'.join(map(spelt, self.variables))})"

    @property
    def slope_name(self) -> str:
        return "Intercept" if self.slope is None else self.alias or self.slope

    @property
    def effect_name(self) -> str:
        """The term's name in results, such as "site" or "dose | site"."""
        return self.name if self.slope is None else f"{self.slope_name} | {self.name}"

    @property
    def constant(self) -> float:
        """What the effects multiply in a row whose columns are all 0."""
        return float(self.slope is None or bool(self.others))

    @property
    def weights(self) -> dict[str, float]:
        """What each of the design's columns adds to the `constant`, per unit."""
        if self.slope is None or self.others:
            return dict.fromkeys(self.others, -1.0)
        return {self.slope: 1.0}

    @cached_property
    def labels(self) -> list[Label]:
        return [own[0] if len(own) == 1 else joined(own) for own in self.levels]

    def among(self, kept: Ints) -> Self:
        """Keep only the levels at these positions."""
        return replace(self, levels=tuple(self.levels[at] for at in kept))

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Find each row's level among this term's. A new level has a negative code."""
        return level_codes(frame, self.variables, self.levels)
