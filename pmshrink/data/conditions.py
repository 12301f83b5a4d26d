"""What an expression such as `status == "dead"` learns about the columns that it tests.

A condition is false for every value that it doesn't name. So without a record of the training
values, a misspelt label or another coding would pass for "no".
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pmshrink._base.options import suggestion
from pmshrink._base.text import listed
from pmshrink.data.formula.expressions import Expression, Test
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.frames import column_named
from pmshrink.data.tables.labels import (
    appearance,
    distinct_labels,
    find_labels,
    is_fraction,
    match_labels,
    refuse_twins,
    tidied,
)

# A column with more values than this is open-ended: new rows may well bring others.
_MOST_CODES = 10
# The usual ways to code yes and no, which one study swaps for another.
_BINARY_CODINGS = {0, 1}, {1, 2}, {-1, 1}


def with_known_values(
    expression: Expression,
    table: pd.DataFrame,
    notes: list[str],
    quantities: Collection[str] = (),
    role: str | None = None,
) -> Expression:
    """Record in an expression the values that its tested columns have in these training rows.

    `quantities` are the columns that the model computes with elsewhere, which are no codes.
    `role` is its key in `Outcome.sources`, or None for a predictor.
    """
    known, closed = {}, []
    for name, test in expression.tests.items():
        values = distinct_labels(table[name])[1]
        are_few = len(values) <= _MOST_CODES
        if name in expression.text:
            known[name] = _known_labels(expression.label, test, values, are_few, notes)
            for other in test.columns:
                _require_same_spelling(table, name, other)
            if len(values) == 2 or (role and are_few):
                closed.append(name)
        elif are_few and name not in quantities and _are_codes(values, test, role):
            known[name] = tuple(label_of(value + 0) for value in sorted(values))  # True is 1
            closed.append(name)
        elif fractions := dict.fromkeys(filter(is_fraction, [*test.named, *test.thresholds])):
            known[name] = tuple(fractions)  # so that a float32 0.7 is not below 0.7
    return replace(expression, known=known, closed=tuple(closed))


def with_named_labels(expression: Expression) -> Expression:
    """Record in an expression only the labels that it names, for want of training rows."""
    tests = {name: test for name, test in expression.tests.items() if name in expression.text}
    return replace(expression, known={name: test.named for name, test in tests.items()})


def require_known_values(
    expressions: Iterable[Expression], frame: pd.DataFrame, advice: str = ""
) -> None:
    """Refuse new rows in which a tested column has a code that the training rows lacked."""
    for expression in expressions:
        for name in expression.closed:
            known, values = expression.known[name], distinct_labels(column_named(frame, name))[1]
            found = find_labels(name, [label_of(value) for value in values], known)
            if unseen := [value for value, at in zip(values, found, strict=True) if at < 0]:
                shown = listed(sorted(known), 12) if name in expression.text else ", ".join(known)
                raise ValueError(
                    f"Column {name!r} has the value {listed(unseen)}, but {expression.label} was "
                    f"fitted to {shown}, so it may be coded differently. Recode it as in "
                    f"training{advice}."
                )


def _are_codes(values: Sequence[Any], test: Test, role: str | None) -> bool:
    """Say whether a new number beside these few training `values` would suggest another coding.

    In a predictor such as `I(grade == 3)` or `I(n == 0)`, it is more likely just another value.
    """
    if role is None:
        return set(values) in _BINARY_CODINGS
    return role == "status" or bool(test.named) or len(values) == 2


def _known_labels(
    condition: str, test: Test, values: Sequence[Any], keep_all: bool, notes: list[str]
) -> tuple[str, ...]:
    """List the labels that a condition names, and then others of its column's training `values`."""
    labels = [label_of(value) for value in values]
    found = match_labels(test.named, labels)
    for label in (label for label, at in zip(test.named, found, strict=True) if at < 0):
        absent = f"{condition} compares with {label!r}, which no row holds."
        # A list may name more than this table has, but not in another spelling.
        if label in test.equal or _resembles(label, labels):
            raise ValueError(absent + suggestion(label, labels))
        notes.append(absent)
    others = sorted(tidied(label) for at, label in enumerate(labels) if at not in found)
    # Many labels may be people's names, so of those only the ones that could be confused are kept.
    return *test.named, *(label for label in others if keep_all or _resembles(label, test.named))


def _resembles(label: str, others: Collection[str]) -> bool:
    return appearance(label) in map(appearance, others)


def _require_same_spelling(table: pd.DataFrame, first: str, second: str) -> None:
    """Refuse two columns that are compared with each other, but spell a label differently."""
    values = [value for name in (first, second) for value in distinct_labels(table[name])[1]]
    labels = {tidied(label_of(value)) for value in values}
    refuse_twins(f"{first} or {second}", labels)
