"""Group terms such as `(1 + dose | centre)`: their levels, and each row's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data.classes import plain_label
from pmshrink.data.formula.syntax import quoted, spelt
from pmshrink.data.tables.columns import (
    distinct,
    gap_matrix,
    has_number_type,
    holds_numbers,
    label_of,
)
from pmshrink.data.tables.frames import as_series
from pmshrink.data.tables.labels import (
    distinct_labels,
    find_labels,
    folded,
    label_codes,
    match_labels,
    refuse_twins,
    sorted_labels,
    tidied,
)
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
        ranks, labels = zip(*(_ranked(table[name]) for name in variables), strict=True)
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
        return ":".join(self.variables)

    @property
    def term(self) -> str:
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
        return [own[0] if len(own) == 1 else _joined(own) for own in self.levels]

    def among(self, kept: Ints) -> Self:
        return replace(self, levels=tuple(self.levels[at] for at in kept))

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Find each row's level. A new one has a negative code of its own, as has each gap."""
        rows = np.arange(len(frame))
        given = [
            _group_column(frame, name, (own[at] for own in self.levels))
            for at, name in enumerate(self.variables)
        ]
        if any(column is None for column in given) or not len(frame):
            return -1 - rows
        columns, known = [], []
        for at, (name, column) in enumerate(zip(self.variables, given, strict=True)):
            ours, seen = pd.factorize(np.array([label_of(own[at]) for own in self.levels], object))
            codes, values = distinct(column)
            labels = [label_of(value) for value in values]
            found = find_labels(name, labels, seen.tolist())
            if (new := found < 0).any():
                found[new] = len(seen) + label_codes(pd.Series(labels, name=name)[new])
            columns.append(np.where(codes < 0, -1 - rows, np.append(found, 0)[codes]))
            known.append(ours)
        both = pd.MultiIndex.from_arrays(
            [np.append(*pair) for pair in zip(known, columns, strict=True)]
        )
        # The training levels come first, and so keep their positions.
        cells = both.factorize()[0][len(self.levels) :]
        return np.where(cells < len(self.levels), cells, len(self.levels) - 1 - cells)


def joined_labels(table: pd.DataFrame, term: object) -> pd.Series | None:
    """Label each row, if `term` joins the table's columns as "site:ward" does."""
    if not isinstance(term, str) or term in table.columns:
        return None
    if not set(variables := term.split(":")).issubset(table.columns):
        return None
    for name in variables:
        refuse_twins(name, distinct_labels(table[name])[1])
    labels = [_joined(row) for row in table[variables].itertuples(index=False)]
    return pd.Series(labels, table.index).mask(gap_matrix(table, variables).any(axis=1))


def _joined(values: Sequence[object]) -> str:
    return ":".join(quoted(label) if ":" in label else label for label in map(group_label, values))


def group_label(value: object) -> str:
    """Write a group's label without spare spaces, and a day alike as timestamp, date or text."""
    return tidied(label_of(value))


def _ranked(column: pd.Series) -> tuple[Ints, list[Label]]:
    """Find each row's place among the column's sorted labels, and those labels."""
    (codes, values), numeric = distinct_labels(column), holds_numbers(column)
    refuse_twins(column.name, values)
    order = sorted_labels(column, values)
    places = {label_of(value): at for at, value in enumerate(order)}
    ranks = np.array([places[label_of(value)] for value in values])
    return ranks[codes], [plain_label(value, numeric) for value in order]


def _group_column(frame: pd.DataFrame, name: str, levels: Iterable[Label]) -> pd.Series | None:
    """Read a group variable of new rows from a column or the index. None means new groups."""
    if name in frame.columns:
        return frame[name]
    if name in frame.index.names:
        return as_series(frame.index.get_level_values(name), name)
    for place, names in ("column", frame.columns), ("index", frame.index.names):
        if twins := [own for own in names if own and folded(str(own)) == folded(name)]:
            raise ValueError(f"The table has the {place} {twins[0]!r}. Name it {name!r}.")
    # Numbers in an index without a name are row numbers, whatever the groups are called.
    if frame.index.names == [None] and not has_number_type(frame.index.dtype):
        labels = [label_of(label) for label in frame.index.unique()]
        if (match_labels(labels, [label_of(level) for level in levels]) >= 0).any():
            raise ValueError(
                f"The table has no column {name!r}, but its index holds such labels. Name the "
                f"index with rename_axis({name!r}), or for new groups drop it with "
                "reset_index(drop=True)."
            )
    return None
