"""The manifest's entries for a `Design` and an `Outcome`, which hold no rows."""

from typing import Any

from pmshrink.data import Design, Outcome, Term
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.groups.block import GroupBlock
from pmshrink.data.groups.by_cause import GroupsByCause
from pmshrink.data.groups.terms import Grouping
from pmshrink.data.parts import Part
from pmshrink.data.tables.columns import label_of
from pmshrink.data.typical import Typical
from pmshrink.data.weights import WEIGHT_TYPES
from pmshrink.families import Family, family_named
from pmshrink.families.causes import Causes
from pmshrink.families.multinomial import Multinomial
from pmshrink.families.ordinal import Ordinal
from pmshrink.families.predictors import PredictorAxis
from pmshrink.families.survival import Survival
from pmshrink.storage.codecs import (
    PLAIN,
    TUPLE,
    Codec,
    choice,
    dict_of,
    flagged,
    optional,
    record,
    stored_as,
    tuple_of,
    unless,
)
from pmshrink.storage.container import Reader, Writer
from pmshrink.storage.format_1_rules import Format1Part

_UNCHECKED_EXPRESSION = record(
    Expression,
    label=PLAIN,
    variables=TUPLE,
    source=PLAIN,
    text=TUPLE,
    known=unless({}, dict_of(TUPLE)),
    closed=unless((), TUPLE),
)
_BUILT_TERM = record(
    Term, name=PLAIN, columns=TUPLE, variables=TUPLE, parents=TUPLE, recipe=tuple_of(TUPLE)
)
_SURVIVAL = {
    "cuts": TUPLE,
    "last_follow_up": PLAIN,
    "median_event_time": PLAIN,
    "instant": PLAIN,
    "tied_times": TUPLE,
    "untied_times": TUPLE,
    "keeps_cuts": PLAIN,
    "first_entry": unless(None, PLAIN),
    "has_episodes": unless(False, PLAIN),
    "strata": unless((), tuple_of(TUPLE)),
    "cells": unless((), TUPLE),
    "cell_shares": unless((), TUPLE),
    "stretches": unless((), tuple_of(TUPLE)),
}
_ONE_CAUSE = record(Survival, **_SURVIVAL)
_CAUSES = record(Causes, **_SURVIVAL, causes=TUPLE, shares=TUPLE, competing_weight=PLAIN)
#: What families learn from the training rows, by name.
_LEARNT = {
    "survival": Codec(
        lambda family, writer: (_CAUSES if family.axis.labels else _ONE_CAUSE).write(
            family, writer
        ),
        lambda stored, reader: (_CAUSES if "causes" in stored else _ONE_CAUSE).read(stored, reader),
    ),
    **{kind.name: record(kind, labels=TUPLE, shares=TUPLE) for kind in (Ordinal, Multinomial)},
}


def _write_expression(expression: Expression, writer: Writer) -> Any:
    if expression.functions:
        raise ValueError(
            f"{expression.label} can't be saved, because it calls a function of your own and a "
            "saved file holds no code. Compute it as a column of the table, and fit again."
        )
    return _UNCHECKED_EXPRESSION.write(expression, writer)


def _read_expression(stored: Any, reader: Reader) -> Expression:
    expression: Expression = _UNCHECKED_EXPRESSION.read(stored, reader)
    if not expression.has_only_known_transforms:
        raise ValueError(
            f"The stored formula holds {expression.source!r}, which is not made of the known "
            "transforms."
        )
    return expression


def _write_term(term: Term, writer: Writer) -> Any:
    """Store a term, or only its name if it is a numeric column, which keeps a wide design short."""
    return term.name if term == Term.column(term.name) else _BUILT_TERM.write(term, writer)


def _read_term(stored: Any, reader: Reader) -> Any:
    return Term.column(stored) if isinstance(stored, str) else _BUILT_TERM.read(stored, reader)


def _write_event(event: object, writer: Writer) -> object:
    return event if isinstance(event, str | int | float | None) else label_of(event)


def _write_family(family: Family, writer: Writer) -> Any:
    if family.name not in _LEARNT:
        return family.name
    return {"name": family.name} | _LEARNT[family.name].write(family, writer)


def _read_family(stored: Any, reader: Reader) -> Family:
    if isinstance(stored, str) and stored not in _LEARNT:
        return family_named(stored)
    return _LEARNT[stored["name"]].read(stored, reader)


_EXPRESSION = Codec(_write_expression, _read_expression)
_PART_FIELDS = {
    "expression": _EXPRESSION,
    "levels": optional(TUPLE),
    "means": TUPLE,
    "state": PLAIN,
}
_PART = flagged(
    "rounded_levels", Format1Part, record(Format1Part, **_PART_FIELDS), record(Part, **_PART_FIELDS)
)
_TYPICAL = record(Typical, value=PLAIN, levels=TUPLE, quartiles=TUPLE, bounds=TUPLE)
_GROUP_TERM = record(
    Grouping,
    variables=TUPLE,
    levels=tuple_of(TUPLE),
    slope=unless(None, PLAIN),
    is_correlated=unless(False, PLAIN),
    others=unless((), TUPLE),
    alias=unless(None, PLAIN),
)


def _write_blocks(blocks: tuple[GroupBlock, ...], writer: Writer) -> Any:
    """Store the group terms. Where each cause has its own SDs, the first term lists the causes."""
    terms = [_GROUP_TERM.write(term, writer) for block in blocks for term in block.terms]
    if isinstance(blocks[0], GroupsByCause):
        terms[0]["causes"] = blocks[0].axis.labels
    return terms


def _read_blocks(stored: Any, reader: Reader) -> tuple[GroupBlock, ...]:
    blocks = GroupBlock.of([_GROUP_TERM.read(term, reader) for term in stored])
    if stored and "causes" in stored[0]:
        return (GroupsByCause.beside(blocks[0], PredictorAxis(tuple(stored[0]["causes"]))),)
    return blocks


_BLOCKS = Codec(_write_blocks, _read_blocks)
DESIGN = record(
    Design,
    terms=tuple_of(Codec(_write_term, _read_term)),
    parts=dict_of(_PART, key=int),
    fills=PLAIN,
    average_unseen=PLAIN,
    array_width=PLAIN,
    blocks=stored_as("groups", unless((), _BLOCKS)),
    typical=unless(None, dict_of(_TYPICAL)),
    imputations=unless(0, PLAIN),
    joint_gaps=unless(False, PLAIN),
    column_blocks=unless({}, dict_of(TUPLE)),
)
OUTCOME = record(
    Outcome,
    name=PLAIN,
    family=Codec(_write_family, _read_family),
    event=Codec(_write_event, PLAIN.read),
    has_offset=PLAIN,
    has_trials=PLAIN,
    labels=optional(TUPLE),
    sources=dict_of(_EXPRESSION),
    weight_type=choice("weight_type", WEIGHT_TYPES),
    censored=TUPLE,
)
