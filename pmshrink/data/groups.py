"""Group terms such as `(1 | centre)`: their levels, and each row's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Ints
from pmshrink.data.classes import plain_label
from pmshrink.data.formula.syntax import quoted, spelt
from pmshrink.data.parts import match_labels, refuse_misspelt
from pmshrink.data.tables.columns import (
    distinct,
    gap_matrix,
    holds_numbers,
    is_categorical,
    label_of,
)
from pmshrink.data.tables.screening import folded, twins_among
from pmshrink.families.base import Label

MOST_TERMS = 10  # work grows with their pairs


@dataclass(frozen=True, eq=False)
class Grouping:
    """A level is a combination of the variables' values."""

    variables: tuple[str, ...]
    #: Those that have training rows.
    levels: tuple[tuple[Label, ...], ...]

    @classmethod
    def learn(cls, variables: Sequence[str], table: pd.DataFrame) -> Self:
        """From rows without gaps. Levels are sorted, or in a categorical's order."""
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
        return f"(1 | {':'.join(map(spelt, self.variables))})"

    @cached_property
    def labels(self) -> list[Label]:
        return [own[0] if len(own) == 1 else _joined(own) for own in self.levels]

    def among(self, kept: Ints) -> Self:
        return replace(self, levels=tuple(self.levels[at] for at in kept))

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Each row's level. A new one has a negative code of its own, as has each gap."""
        rows = np.arange(len(frame))
        absent = [name for name in self.variables if name not in frame.columns]
        for name in absent:
            if twins := [own for own in frame.columns if folded(own) == folded(name)]:
                raise ValueError(f"The table has the column {twins[0]!r}. Name it {name!r}.")
        if absent or not len(frame):
            return -1 - rows
        columns, known = [], []
        for at, name in enumerate(self.variables):
            ours, seen = pd.factorize(
                np.array([group_label(level[at]) for level in self.levels], object)
            )
            codes, values = distinct(frame[name])
            labels = [group_label(value) for value in values]
            found = match_labels(labels, seen.tolist())
            refuse_misspelt(name, [labels[new] for new in np.flatnonzero(found < 0)], seen.tolist())
            found = np.where(found < 0, len(seen) + np.arange(len(found)), found)
            columns.append(np.where(codes < 0, -1 - rows, np.append(found, 0)[codes]))
            known.append(ours)
        both = pd.MultiIndex.from_arrays(
            [np.append(*pair) for pair in zip(known, columns, strict=True)]
        )
        # The training levels come first, and so keep their positions.
        cells = both.factorize()[0][len(self.levels) :]
        return np.where(cells < len(self.levels), cells, len(self.levels) - 1 - cells)


def learn_groups(terms: Sequence[Sequence[str]], table: pd.DataFrame) -> tuple[Grouping, ...]:
    once = {frozenset(variables): variables for variables in terms}
    if len(once) > MOST_TERMS:
        raise ValueError(f"There are {len(once)} group terms, and the limit is {MOST_TERMS}.")
    return tuple(Grouping.learn(variables, table) for variables in once.values())


def refuse_single_rows(groups: Sequence[Grouping], rows: float) -> None:
    """For a family with its own noise."""
    for each in groups:
        if len(each.levels) >= rows:
            raise ValueError(
                f"The group term {each.term} has a level for each row, so its effects can't be "
                "told from the noise. Leave it out."
            )


def level_starts(groups: Sequence[Grouping]) -> Ints:
    """The terms' levels are numbered one term after another, from these."""
    return np.cumsum([0, *(len(each.levels) for each in groups)], dtype=np.intp)


def level_names(groups: Sequence[Grouping]) -> list[str]:
    return [f"{each.name}[{label}]" for each in groups for label in each.labels]


def group_codes(groups: Sequence[Grouping], frame: pd.DataFrame) -> Ints | None:
    """Rows x terms, in that numbering. New levels stay negative."""
    if not groups:
        return None
    codes = np.column_stack([each.codes(frame) for each in groups])
    return np.where(codes < 0, codes, codes + level_starts(groups)[:-1])


def level_indicators(codes: Ints, levels: int) -> sparse.csr_array:
    """Rows x levels, from rows x terms: 1 where the row has the level."""
    rows, terms = np.nonzero((codes >= 0) & (codes < levels))
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows, terms])), (len(codes), levels))


def with_rows(
    groups: Sequence[Grouping], codes: Ints, rows: Ints
) -> tuple[tuple[Grouping, ...], Ints]:
    """Only the levels of these rows, and all rows' `codes` with the other levels as new ones."""
    starts, kept = level_starts(groups), np.unique(codes[rows])
    kept = kept[kept >= 0]
    renumbered = -1 - np.arange(starts[-1])
    renumbered[kept] = np.arange(len(kept))
    parts = np.split(kept, np.searchsorted(kept, starts[1:-1]))
    fewer = tuple(
        g.among(own - first) for g, own, first in zip(groups, parts, starts, strict=False)
    )
    return fewer, np.where(codes < 0, codes, renumbered[codes.clip(0)])


def joined_labels(table: pd.DataFrame, term: object) -> pd.Series | None:
    """Each row's label, if `term` joins the table's columns as "site:ward" does."""
    if not isinstance(term, str) or term in table.columns:
        return None
    if not set(variables := term.split(":")).issubset(table.columns):
        return None
    labels = [_joined(row) for row in table[variables].itertuples(index=False)]
    return pd.Series(labels, table.index).mask(gap_matrix(table, variables).any(axis=1))


def _joined(values: Sequence[object]) -> str:
    return ":".join(quoted(label) if ":" in label else label for label in map(group_label, values))


def group_label(value: object) -> str:
    """A day is the same group as a timestamp, a date or text."""
    return label_of(value).removesuffix(" 00:00:00")


def _ranked(column: pd.Series) -> tuple[Ints, list[Label]]:
    """Each row's place among the column's labels, and those."""
    (codes, values), numeric = distinct(column), holds_numbers(column)
    key = (
        column.cat.categories.get_loc if is_categorical(column) else float if numeric else label_of
    )
    labels = {label_of(value): plain_label(value, numeric) for value in sorted(values, key=key)}
    if twins := twins_among(column.name, list(labels)):
        raise ValueError(f"{twins} Spell them alike.")
    places = {label: at for at, label in enumerate(labels)}
    return np.array([places[label_of(value)] for value in values])[codes], list(labels.values())
