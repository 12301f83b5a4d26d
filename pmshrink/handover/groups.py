"""The block of group effects in the hand-over: as lookups in an equation, and as points."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.data import Design
from pmshrink.data.group_effects import GROUP_EFFECTS, GroupBlock
from pmshrink.data.groups import Grouping, group_label
from pmshrink.data.tables.columns import label_of
from pmshrink.handover.columns import Columns
from pmshrink.handover.points.bands import Bands
from pmshrink.handover.points.items import MOST_LINES, Item
from pmshrink.handover.tree import Addend, Equation, Estimate, Filled, Level, Lookup, Step
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.report.labels import Labels

#: These end the names of the steps, where known and new groups have an equation each.
KNOWN, NEW = " in a known group", " in a new group"


class GroupLookups:
    """Writes the effects of a design's known groups as addends of its linear predictors."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._level = columns, cache(self._make_level)

    def addends(
        self, point: ParameterDraws, draws: ParameterDraws, k: int, tag: str
    ) -> Iterator[Addend]:
        """Look up each term's effect on predictor `k` of `point`. The `draws` set its rounding."""
        columns = self._columns
        if not point.has_known_groups:
            return
        drawn = _effects(columns.design, draws)
        for term, effects in _effects(columns.design, point).items():
            error = float(drawn[term][..., k].std(axis=0).min()) / 100
            values = {
                tuple(map(group_label, level)): Estimate(effect, error)
                for level, effect in zip(term.levels, effects[0, :, k].tolist(), strict=True)
            }
            levels = tuple(self._level(term, at) for at in range(len(term.variables)))
            lookup = Lookup(levels, values, columns.new_group is not None)
            name = f"effect({columns.labels.variable(term.name)}){tag}"
            yield Addend(None, (columns.step(name, lookup),))

    def either(self, known: Equation, new: Equation) -> Equation:
        """Join the equations for known and for new groups, of which the row's group chooses one."""
        level = self._level(self._columns.design.groups[0], 0)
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


def group_items(design: Design, point: ParameterDraws) -> Iterator[Item]:
    """Make an item of a points score from each group term."""
    for term, effects in _effects(design, point).items():
        if len(term.levels) > MOST_LINES:
            raise ValueError(
                f"known_groups=True would give {term.name!r} {len(term.levels):,} lines of points, "
                f"and the limit is {MOST_LINES}. Leave it out, or use to_excel()."
            )
        bands = _GroupBands(term.name, tuple(map(label_of, term.labels)), term=term)
        yield Item((bands,), effects[0, :, 0])


def group_notes(model: Design, exported: Design, labels: Labels) -> list[str]:
    """Say whom the predictions are for, in words for a reader who has never seen the model."""
    names = [labels.variable(term.name) for term in model.groups]
    if exported.groups:
        return [f"Each {name!r} of the original study has its own adjustment." for name in names]
    return [
        f"The prediction is for a new {name!r}: it averages over the differences between those "
        "of the original study."
        for name in names
    ]


def has_one_group_column(design: Design) -> bool:
    """Tell whether a row is either known or new. With more columns, it can be new in some alone."""
    return sum(len(term.variables) for term in design.groups) == 1


def refuse_group_labels(design: Design, advice: str) -> None:
    """Refuse a term that reads a group's column as labels, as ``dose:site`` does."""
    labelled = set(design.text_variables)
    for part in design.parts.values():
        labelled.update(part.expression.variables if part.levels else part.expression.known)
    labelled &= {name for term in design.groups for name in term.variables}
    for term in design.terms:
        if labelled.intersection(term.variables):
            raise ValueError(
                f"The term {term.name!r} holds the groups' labels, and has no value for a new "
                f"group. {advice}"
            )


def _effects(design: Design, draws: ParameterDraws) -> dict[Grouping, Floats]:
    """Give each group term its effects, as draws x levels x predictors."""
    found: dict[Grouping, Floats] = {}
    for block in design.blocks:
        assert isinstance(block, GroupBlock)
        by_term = np.split(draws.named[GROUP_EFFECTS], block.starts[1:-1], axis=1)
        found |= zip(block.terms, by_term, strict=True)
    return found
