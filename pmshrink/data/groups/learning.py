"""From the group terms as they were written to a design's: one for each intercept and slope."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from pmshrink.data.formula.group_terms import WrittenGroups
from pmshrink.data.formula.parsing import Written
from pmshrink.data.groups.block import GroupBlock
from pmshrink.data.groups.terms import Grouping
from pmshrink.data.parts import Part
from pmshrink.data.terms import Term

MOST_TERMS = 10  # samplers and projections do work for each pair of terms


def learn_groups(
    written: Sequence[WrittenGroups],
    table: pd.DataFrame,
    terms: Mapping[Written, Term],
    parts: Mapping[int, Part],
) -> tuple[GroupBlock, ...]:
    """Learn any block of group terms, with the table's rows. `terms` has each slope's own term."""
    once = {each._replace(variables=tuple(sorted(each.variables))): each for each in written}
    groupings: dict[frozenset[str], Grouping] = {}
    found: list[Grouping] = []
    for each in once.values():
        if (key := frozenset(each.variables)) not in groupings:
            groupings[key] = Grouping.learn(each.variables, table)
        if each.has_intercept:
            _refuse_constant(groupings[key], [terms[slope] for slope in each.slopes], table)
        first, *others = _effects(each, groupings[key], terms, parts)
        found += [first, *(replace(term, is_correlated=each.is_correlated) for term in others)]
    if len(found) > MOST_TERMS:
        raise ValueError(
            f"There are {len(found)} group terms, and the limit is {MOST_TERMS}. Each intercept "
            "counts, and so does each column of a slope."
        )
    names = [term.effect_name for term in found]
    for term in (term for term in found if names.count(term.effect_name) > 1):
        raise ValueError(
            f"The group terms hold {term.term} twice. Keep one: (x | {term.name}) has an "
            f"intercept too, and (0 + x | {term.name}) has none."
        )
    return tuple(block.read(table) for block in GroupBlock.of(found))


def _effects(
    written: WrittenGroups,
    grouping: Grouping,
    terms: Mapping[Written, Term],
    parts: Mapping[int, Part],
) -> Iterator[Grouping]:
    """Yield a term for any intercept, and for each column of each slope."""
    spanned = {frozenset(slope) for slope in written.slopes}
    if written.has_intercept:
        spanned.add(frozenset())
        yield grouping
    for slope in written.slopes:
        term = terms[slope]
        factors = [parts[number] for number, _ in term.recipe if parts[number].levels]
        if factors and len(slope) > 1 and any(frozenset(slope) - {f} not in spanned for f in slope):
            raise ValueError(
                f"The group slope {term.name!r} needs its lower-order terms before the bar too. "
                "Write * in place of :."
            )
        if len(slope) == 1 and factors and len(factors[0].means) > 1 and frozenset() not in spanned:
            # As in R, the first factor stands in for a missing intercept, with all its levels.
            spanned.add(frozenset())
            reference, *names = (term.name + suffix for suffix in factors[0].suffixes(full=True))
            yield replace(grouping, slope=reference, others=term.columns)
            for column, name in zip(term.columns, names, strict=True):
                yield replace(grouping, slope=column, alias=name)
        else:
            yield from (replace(grouping, slope=column) for column in term.columns)


def _refuse_constant(grouping: Grouping, slopes: Sequence[Term], table: pd.DataFrame) -> None:
    """Refuse a slope that no group's rows can tell from their intercept."""
    for term in slopes:
        counts = table[list(term.variables)].groupby(grouping.codes(table)).nunique()
        if counts.to_numpy().max() <= 1:
            raise ValueError(
                f"{term.name!r} is constant within each group of {grouping.name!r}, so a group "
                "has no slope of it. Take it out of that group term, and keep it as a plain term."
            )
