"""A part is what a term multiplies: a number, a basis or a factor, with what it has learnt."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.options import suggestion
from pmshrink._base.text import listed
from pmshrink.data.conditions import with_known_values
from pmshrink.data.formula.degrees import degrees_of
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.syntax import Factor
from pmshrink.data.rounding import is_remainder
from pmshrink.data.tables.columns import (
    distinct,
    holds_numbers,
    is_categorical,
    label_of,
    numbers_in,
)
from pmshrink.data.tables.frames import column_named
from pmshrink.data.tables.labels import distinct_labels, find_labels, match_labels, sorted_labels
from pmshrink.data.tables.screening import screen_labels


@dataclass(frozen=True, eq=False)
class Part:
    expression: Expression
    #: A factor's levels, the reference first; None for numbers.
    levels: tuple[str, ...] | None
    #: Training means of the columns, or shares of the levels. They stand in at gaps.
    means: tuple[float, ...]
    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def learn(
        cls,
        factor: Factor,
        frame: pd.DataFrame,
        mass: Floats,
        notes: list[str],
        quantities: Collection[str],
    ) -> Self:
        """Learn a formula's factor as numbers or as levels, from rows that all have positive mass.

        `quantities` are the columns that any term computes with.
        """
        expression = with_text(factor.expression, frame)
        state: dict[str, Any] = {}
        if expression.is_column:
            column = frame[expression.variables[0]]
            is_factor = factor.declared or is_categorical(column) or bool(expression.text)
            if not expression.text:
                numbers_in(column)  # infinity is no level either
            if is_factor:
                notes.extend(screen_labels(column, factor.declared))
        else:
            for name in expression.text:
                notes.extend(screen_labels(frame[name]))
            expression = with_known_values(expression, frame, notes, quantities)
            values, whole = expression.evaluate(frame, state, mass)
            is_factor = factor.declared or values.dtype.kind != "f"
            if not whole.any() or (is_factor and values.ndim > 1):
                raise ValueError(f"{expression.label} gives no usable column.")
            if not is_factor and values.ndim == 1 and is_remainder(values):
                raise ValueError(f"{expression.label} is 0 but for rounding. Leave it out.")
            column = pd.Series(values if is_factor else [], name=expression.label)
        levels = _levels(column, factor) if is_factor else None
        if sum(isinstance(side, str) for side in degrees_of(factor)) > 1:
            # A product of columns is filled as an interaction is: by its columns, one at a time.
            state["fills"] = dict.fromkeys(expression.variables)
        return cls(expression, levels, (), state).relearn(frame, mass)

    def relearn(self, frame: pd.DataFrame, mass: Floats) -> Self:
        """Learn the state and means again from the rows of positive mass, keeping the columns."""
        state = deepcopy(self.state)  # what these rows can't show stays as it was
        if self.levels is not None:
            codes = self._codes(frame, state, mass, average_unseen=False)
            totals = np.bincount(codes[codes >= 0], mass[codes >= 0], len(self.levels))
            means = totals / totals.sum() if totals.any() else np.array(self.means)
        else:
            values, whole = self.expression.evaluate(frame, state, mass)
            means = np.average(values.reshape(len(values), -1), axis=0, weights=mass[whole])
            for name in state.get("fills", ()):
                mean = np.average(numbers_in(frame[name])[whole], weights=mass[whole])
                state["fills"][name] = float(mean)
        return replace(self, means=tuple(means.tolist()), state=state)

    def suffixes(self, full: bool) -> list[str]:
        if self.levels is None:
            width = len(self.means)
            return [""] if width == 1 else [f"[{column + 1}]" for column in range(width)]
        if full or len(self.levels) == 1:
            return [f"[{level}]" for level in self.levels]
        return [f"[T.{level}]" for level in self.levels[1:]]

    def columns(self, frame: pd.DataFrame, full: bool, average_unseen: bool) -> Floats:
        """Code a table as rows x columns, with means at gaps. `full` keeps the reference level."""
        if self.levels is not None:
            return self.indicators(self._codes(frame, self.state, None, average_unseen), full)
        if fills := self.state.get("fills"):
            numbers = {name: numbers_in(column_named(frame, name)) for name in fills}
            frame = pd.DataFrame(numbers, frame.index).fillna(fills)
        values, whole = self.expression.evaluate(frame, self.state)
        out = np.tile(self.means, (len(frame), 1))
        out[whole] = values.reshape(-1, len(self.means))
        return out

    def indicators(self, codes: Ints, full: bool) -> Floats:
        """Code a factor's columns for rows at these levels, where -1 is a gap."""
        means = np.array(self.means)
        known: Bools = (codes >= 0) & (means[codes] > 0)
        out = np.zeros((len(codes), len(means)))
        out[known, codes[known]] = 1
        out[~known] = means
        if full:
            return out
        # In a fold without the reference level, the first level present takes its place.
        out[:, np.argmax(means > 0)] = 0
        return out[:, 1:] if len(means) > 1 else out

    def labels_of(self, values: Iterable[Any]) -> list[str]:
        """Spell a table's values as labels, to be matched with the levels."""
        return [label_of(value) for value in values]

    def _codes(
        self, frame: pd.DataFrame, state: dict[str, Any], mass: Floats | None, average_unseen: bool
    ) -> Ints:
        """Find each row's position among the levels, or -1 at a gap or an unseen level."""
        assert self.levels is not None
        if self.expression.is_column:
            codes, values = distinct(self.expression.series(frame))
        else:
            computed, whole = self.expression.evaluate(frame, state, mass)
            codes = np.full(len(frame), -1)
            codes[whole], values = distinct(pd.Series(computed))
        labels = self.labels_of(values)
        name = self.expression.variables[0] if self.expression.is_column else self.expression.label
        found = find_labels(name, labels, self.levels)
        unseen = [label for label, at in zip(labels, found, strict=True) if at < 0]
        if unseen and not average_unseen:
            raise ValueError(
                f"Column {name!r} has the unseen level {listed(unseen)}; the training rows have "
                f"{listed(self.levels, 10)}.{suggestion(unseen[0], self.levels)} A model made "
                'with unseen="average" gives new levels the average effect.'
            )
        return np.append(found, -1)[codes]


def with_text(expression: Expression, frame: pd.DataFrame) -> Expression:
    """Record which of an expression's variables hold text, so that new rows can't change that."""
    text = tuple(name for name in expression.variables if not holds_numbers(frame[name]))
    return replace(expression, text=text)


def _levels(column: pd.Series, factor: Factor) -> tuple[str, ...]:
    values = sorted_labels(column, distinct_labels(column)[1])
    levels = list(dict.fromkeys(map(label_of, values)))
    label = factor.expression.label
    if factor.levels is not None:
        places = dict(zip(levels, match_labels(levels, factor.levels), strict=True))
        if others := [level for level in levels if places[level] < 0]:
            raise ValueError(f"{label} leaves out {listed(others)}, which the table holds.")
        levels.sort(key=places.__getitem__)
    if factor.reference is not None:
        (at,) = match_labels([factor.reference], levels)
        if at < 0:
            raise ValueError(
                f"The reference of {label} is not among its levels: {listed(levels, 10)}."
            )
        levels.insert(0, levels.pop(at))
    return tuple(levels)
