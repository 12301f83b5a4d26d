"""A result's draws as labelled tables: its coefficients, and its other parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import SparseBlock
from pmshrink.data import Design, Outcome
from pmshrink.families.ordinal import CUTPOINTS, Ordinal
from pmshrink.results.classes import by_class, column_by_class
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.report.labels import NO_LABELS, Labels
from pmshrink.results.report.tables import central_intervals, column_sds


class NotInModelError(ValueError, AttributeError):
    """The model lacks what was asked for. As an AttributeError, it lets `hasattr` work."""


@dataclass(frozen=True, eq=False)
class ParameterTables:
    """Labels and summarizes the draws of a result. Each table is a fresh copy."""

    design: Design
    outcome: Outcome
    parameters: ParameterDraws
    #: Which of the intercept and the slopes are shown as coefficients.
    reported: slice

    def draws(self) -> pd.DataFrame:
        draws = self.parameters.coefficients()[:, self.reported].mT
        return self.by_draw(draws.reshape(len(draws), -1), self._index(NO_LABELS), copy=False)

    def means(self) -> Any:
        return self._labelled(self.parameters.mean().coefficients()[0, self.reported], "mean")

    def sds(self) -> Any:
        return self._labelled(self._summarized(column_sds).T, "sd")

    def intervals(self, alpha: float, labels: Labels) -> pd.DataFrame:
        ends = self._summarized(partial(central_intervals, alpha=alpha))
        return pd.DataFrame(ends.reshape(-1, 2), self._index(labels), ["lower", "upper"])

    def cutpoints(self) -> pd.DataFrame:
        if not isinstance(family := self.outcome.family, Ordinal):
            raise NotInModelError(
                f"Only an ordinal model has cutpoints; this one is {family.name}."
            )
        names = pd.Index(family.cutpoint_names, name="cutpoint")
        return self.by_draw(self.parameters.named[CUTPOINTS], names)

    def group_sds(self) -> pd.DataFrame:
        return self.by_draw(self.block.sds(self.parameters.named)).rename_axis(columns="term")

    def group_correlations(self) -> pd.DataFrame:
        if not (draws := self.block.correlations(self.parameters.named)):
            raise NotInModelError("This model has no correlated group slope, such as (x | centre).")
        return self.by_draw(draws).rename_axis(columns="pair")

    def group_effects(self) -> pd.DataFrame:
        if not (block := self.block).size:
            raise ValueError("This submodel is for new groups, and holds no group's effect.")
        frames = []
        for labels, effects in zip(block.labels, block.effects(self.parameters.named), strict=True):
            levels = pd.Index(labels, dtype=object, name="level")
            columns = by_class(self.outcome.family.axis.labels, levels)
            frames.append(self.by_draw(effects.mT.reshape(len(effects), -1), columns))
        return pd.concat(frames, axis=1, keys=block.names, names=["term"])

    @property
    def block(self) -> SparseBlock:
        """The model's sparse block. Asking for it refuses a model that has none."""
        if not self.design.blocks:
            raise NotInModelError("This model has no group term, such as (1 | centre).")
        return self.design.blocks[0]

    def by_draw(self, values: Any, columns: Any = None, copy: bool = True) -> pd.DataFrame:
        index = pd.RangeIndex(len(self.parameters), name="draw")
        return pd.DataFrame(values, index, columns, copy=copy)

    def for_summary(
        self, columns: Ints, labels: Labels
    ) -> Iterator[tuple[str | None, list[str], Floats]]:
        """Give the title, names and draws of a table of these columns, for each predictor."""
        names = [INTERCEPT, *(self.design.column_names[at] for at in columns)][self.reported]
        draws = self.parameters.coefficients(columns)[:, self.reported]
        classes = labels.classes(self.outcome.name, self.outcome.family.axis.labels)
        titles = [f"{labels.variable(self.outcome.name)} = {label}" for label in classes]
        for k, title in enumerate(titles or [None]):
            if names:
                yield title, labels.columns(names), draws[..., k]

    def scalars(self) -> dict[str, Floats]:
        """Label the draws of the family's and the blocks' parameters that a summary shows."""
        shown = self.parameters.single_numbers
        if isinstance(self.outcome.family, Ordinal):
            shown |= {f"cutpoint {name}": x.to_numpy() for name, x in self.cutpoints().items()}
        for block in self.design.blocks:
            shown |= block.scalars(self.parameters.named)
        return shown

    @property
    def _names(self) -> list[str]:
        return [INTERCEPT, *self.design.column_names][self.reported]

    def _index(self, labels: Labels) -> pd.Index:
        classes = labels.classes(self.outcome.name, self.outcome.family.axis.labels)
        return by_class(classes, pd.Index(labels.columns(self._names)), "coefficient")

    def _labelled(self, values: Floats, name: str) -> Any:
        return column_by_class(values, self._names, self.outcome.family.axis.labels, name)

    def _summarized(self, summarize: Callable[[Floats], Floats]) -> Floats:
        """Summarize the draws as predictors x coefficients, without making a copy of them."""
        arrays = [self.parameters.intercept[:, None], self.parameters.slopes]
        found = [
            np.concatenate([summarize(draws[..., k]) for draws in arrays if draws.size])
            for k in range(self.outcome.family.predictors)
        ]
        return np.array(found)[:, self.reported]
