"""The labels of groups: their order, how they are written, and which of them a row has."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data.classes import plain_label
from pmshrink.data.formula.syntax import quoted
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


def level_codes(
    frame: pd.DataFrame, variables: Sequence[str], levels: Sequence[Sequence[Label]]
) -> Ints:
    """Find each row's place among `levels`. Each new level, and each gap, has a negative code."""
    rows = np.arange(len(frame))
    given = [
        _group_column(frame, name, (own[at] for own in levels)) for at, name in enumerate(variables)
    ]
    if any(column is None for column in given) or not len(frame):
        return -1 - rows
    columns, known = [], []
    for at, (name, column) in enumerate(zip(variables, given, strict=True)):
        ours, seen = pd.factorize(np.array([label_of(own[at]) for own in levels], object))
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
    cells = both.factorize()[0][len(levels) :]
    return np.where(cells < len(levels), cells, len(levels) - 1 - cells)


def joined_labels(table: pd.DataFrame, term: object) -> pd.Series | None:
    """Label each row, if `term` joins the table's columns as "site:ward" does."""
    if not isinstance(term, str) or term in table.columns:
        return None
    if not set(variables := term.split(":")).issubset(table.columns):
        return None
    for name in variables:
        refuse_twins(name, distinct_labels(table[name])[1])
    labels = [joined(row) for row in table[variables].itertuples(index=False)]
    return pd.Series(labels, table.index).mask(gap_matrix(table, variables).any(axis=1))


def joined(values: Sequence[object]) -> str:
    """Write the label of a level that has several variables, such as "north:3"."""
    return ":".join(quoted(label) if ":" in label else label for label in map(group_label, values))


def group_label(value: object) -> str:
    """Write a group's label without spare spaces, and a day alike as timestamp, date or text."""
    return tidied(label_of(value))


def ranked(column: pd.Series) -> tuple[Ints, list[Label]]:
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
