"""The block of group effects in the hand-over: as lookups in an equation, and as points."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.data import Design, Outcome
from pmshrink.data.formula.tree import Node
from pmshrink.data.groups.block import GroupBlock
from pmshrink.data.groups.levels import group_label
from pmshrink.data.groups.terms import Grouping
from pmshrink.data.tables.columns import label_of
from pmshrink.handover.columns import Columns
from pmshrink.handover.points.bands import Bands
from pmshrink.handover.points.items import MOST_LINES, Adjustments
from pmshrink.handover.tree import (
    Addend,
    Equation,
    Estimate,
    Filled,
    Level,
    Lookup,
    Number,
    Step,
    Sum,
)
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.report.labels import Labels

#: These end the names of the steps, where known and new groups have an equation each.
KNOWN, NEW = " in a known group", " in a new group"


class GroupLookups:
    """Writes the effects of a design's known groups as addends of its linear predictors."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._level = columns, cache(self._make_level)
        self._factors = cache(self._make_factors)

    def addends(
        self, point: ParameterDraws, draws: ParameterDraws, k: int, tag: str
    ) -> Iterator[Addend]:
        """Look up each term's effect on predictor `k` of `point`. The `draws` set its rounding."""
        columns = self._columns
        for terms in _by_grouping(columns.design) if point.has_known_groups else ():
            drawn, by_term = _effects(columns.design, draws), _effects(columns.design, point)
            first = terms[0]
            levels = tuple(self._level(first, at) for at in range(len(first.variables)))
            keys = [tuple(map(group_label, level)) for level in first.levels]
            errors = _rounding_errors(np.dstack([drawn[term][..., k] for term in terms]))
            for term, error in zip(terms, errors, strict=True):
                effects = [Estimate(effect, error) for effect in by_term[term][0, :, k].tolist()]
                values = dict(zip(keys, effects, strict=True))
                lookup = Lookup(levels, values, columns.new_group is not None)
                slope = f"{columns.labels.column(term.slope_name)} | " if term.slope else ""
                name = f"effect({slope}{columns.labels.variable(term.name)}){tag}"
                step = columns.step(name, lookup)
                yield Addend(None, (step, *self._factors(term)))

    def either(self, known: Equation, new: Equation) -> Equation:
        """Join the equations for known and for new groups, of which the row's group chooses one."""
        level = self._level(_terms(self._columns.design)[0], 0)
        results = tuple(
            self._columns.step(own.name.replace(KNOWN, ""), Filled(own, (level,), other))
            for own, other in zip(known.results, new.results, strict=True)
        )
        notes = (*known.notes, "A new or blank one gets a prediction that averages over them.")
        if known.baseline:
            notes += ("The values of the baseline survival S0 are for a known group.",)
        predictors = known.predictors + new.predictors
        return replace(known, predictors=predictors, results=results, notes=notes)

    def _make_level(self, term: Grouping, at: int) -> Step:
        column = self._columns.inputs[term.variables[at]]
        levels = tuple(dict.fromkeys(group_label(level[at]) for level in term.levels))
        needs = (column,) * column.may_be_missing
        level = Level(column, levels, needs, self._columns.new_group, is_group=True)
        return Step(column.title, level)

    def _make_factors(self, term: Grouping) -> tuple[Node, ...]:
        """Write what a term's effect is multiplied by, which for an intercept is nothing."""
        columns = self._columns
        if term.slope is None:
            return ()
        if not term.constant:
            return columns.factors(term.slope)
        # A factor's reference level has no column of its own.
        others = [Addend(Number(w), columns.factors(name)) for name, w in term.weights.items()]
        value = Sum((Addend(Number(term.constant)), *others))
        return (columns.step(columns.labels.column(term.slope_name), value),)


@dataclass(frozen=True)
class _GroupBands(Bands):
    """A group term in a points score, with a band for each known group."""

    term: Grouping = field(kw_only=True)

    def codes(self, table: pd.DataFrame) -> Ints:
        if ((codes := self.term.codes(table)) < 0).any():
            raise ValueError(
                f"{self.variable!r} names no known group in row {listed(table.index[codes < 0])}. "
                "For new groups, make the score without known_groups=True."
            )
        return codes


def group_adjustments(design: Design, point: ParameterDraws) -> Iterator[Adjustments]:
    """Gather what each grouping's terms add to the intercept and the slopes of a points score."""
    by_term = _effects(design, point)
    for terms in _by_grouping(design):
        first = terms[0]
        if len(first.levels) > MOST_LINES:
            raise ValueError(
                f"known_groups=True would give {first.name!r} {len(first.levels):,} lines of "
                f"points, and the limit is {MOST_LINES}. Leave it out, or use to_excel()."
            )
        effects = np.column_stack([by_term[term][0, :, 0] for term in terms])
        weights = [[term.weights.get(name, 0) for name in design.column_names] for term in terms]
        bands = _GroupBands(first.name, tuple(map(label_of, first.labels)), term=first)
        yield Adjustments(bands, effects @ [term.constant for term in terms], effects @ weights)


def group_notes(model: Design, exported: Design, labels: Labels) -> list[str]:
    """Say whom the predictions are for, in words for a reader who has never seen the model."""
    names = [labels.variable(terms[0].name) for terms in _by_grouping(model)]
    if exported.blocks:
        return [f"Each {name!r} of the original study has its own adjustment." for name in names]
    return [
        f"The prediction is for a new {name!r}: it averages over the differences between those "
        "of the original study."
        for name in names
    ]


def has_one_group_column(design: Design) -> bool:
    """Tell whether a row is either known or new. With more columns, it can be new in some alone."""
    return len(design.block_variables) == 1


def refuse_group_labels(design: Design, outcome: Outcome, advice: str) -> None:
    """Refuse a term or strata that read a group's column as labels, as ``dose:site`` does."""
    if shared := sorted(set(outcome.row_variables).intersection(design.block_variables)):
        raise ValueError(
            f"The groups of {shared[0]!r} also make the strata, so a new one has no baseline "
            "hazard. Export with known_groups=True, or fit without those strata."
        )
    labelled = set(design.text_variables)
    for part in design.parts.values():
        labelled.update(part.expression.variables if part.levels else part.expression.known)
    labelled &= set(design.block_variables)
    for term in design.terms:
        if labelled.intersection(term.variables):
            raise ValueError(
                f"The term {term.name!r} holds the groups' labels, and has no value for a new "
                f"group. {advice}"
            )


def _terms(design: Design) -> list[Grouping]:
    return [term for each in design.blocks if isinstance(each, GroupBlock) for term in each.terms]


def _by_grouping(design: Design) -> list[list[Grouping]]:
    """Collect the terms that have the same groups, as an intercept and its slopes do."""
    found: dict[str, list[Grouping]] = {}
    for term in _terms(design):
        found.setdefault(term.name, []).append(term)
    return list(found.values())


def _rounding_errors(effects: Floats) -> list[float]:
    """Find the error that text may make in each term, from draws x levels x terms of effects.

    It is a hundredth of the least SD that an effect has when its level's other effects and the
    levels' mean are held fixed. Predictions can be far more certain than the plain SD suggests.
    """
    effects = effects - effects.mean(axis=1, keepdims=True)
    centred = (effects - effects.mean(axis=0)).swapaxes(0, 1) / np.sqrt(len(effects))
    each_last = (np.roll(centred, -1 - at, axis=2) for at in range(effects.shape[2]))
    return [float(np.abs(np.linalg.qr(x, "r")[:, -1, -1]).min()) / 100 for x in each_last]


def _effects(design: Design, draws: ParameterDraws) -> dict[Grouping, Floats]:
    """Give each group term its effects, as draws x levels x predictors."""
    effects = (own for block in design.blocks for own in block.effects(draws.named))
    return dict(zip(_terms(design), effects, strict=True))
