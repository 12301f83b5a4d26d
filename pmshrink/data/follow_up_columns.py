"""Reading a time to an event from its columns: the causes, the entry, the strata and the people."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import one_or_many
from pmshrink._base.text import counted, listed
from pmshrink.data.tables.columns import distinct, label_of, numbers_in
from pmshrink.data.tables.labels import (
    distinct_labels,
    label_codes,
    labels_in_order,
    match_labels,
    places_among,
    refuse_twins,
)
from pmshrink.families.causes import Causes
from pmshrink.families.follow_up import FollowUp
from pmshrink.families.survival import Survival
from pmshrink.families.ties import with_ties

#: The event and the causes that compete with it.
MOST_STATUSES = 10
_MOST_STRATA = 50
_NAMES_PEOPLE = re.compile(r".*id|patient|subject|person|participant", re.IGNORECASE)
# Rows are taken for parts of people where so many more than chance gives go on from the row above.
_GOING_ON = 0.1

type Given = Mapping[str, pd.Series]


def strata_roles(count: int) -> list[str]:
    """Name the roles of the columns that make the strata."""
    return ["strata", *(f"strata {number}" for number in range(2, count + 1))][:count]


def is_strata(role: str) -> bool:
    return role.startswith("strata")


def named_statuses(statuses: pd.Series, censored: Any) -> tuple[list[str], list[str]]:
    """Split a column's labels into those that `censored` names, and the others."""
    found = _in_order(statuses)
    asked = [label_of(value) for value in one_or_many(censored)]
    at = match_labels(asked, found)
    if (at < 0).any():
        raise ValueError(
            f"censored names {listed(np.array(asked)[at < 0].tolist())}, which is not a value of "
            f"the status {statuses.name!r}: {listed(found, MOST_STATUSES)}."
        )
    named = [found[each] for each in sorted(set(at))]
    return named, [label for label in found if label not in named]


def with_causes(
    family: Survival, statuses: pd.Series, is_event: Floats, censored: Any
) -> tuple[Survival, tuple[str, ...]]:
    """Let every status but the event's and the `censored` ones compete. Give those too."""
    events, others = _in_order(statuses[is_event > 0]), _in_order(statuses[is_event == 0])
    if censored is None:
        # Codes repeat. Where most rows have a value of their own, a measurement is being tested.
        if 1 < len(others) <= max(MOST_STATUSES, np.sum(is_event == 0) / 2):
            raise ValueError(
                f"Beside the event, the status {statuses.name!r} has the values "
                f"{listed(others, MOST_STATUSES)}. Say which mean censored, as "
                f"censored={others[0]!r} or a list. The others then compete with the event: they "
                "end the risk of it, as a death does. If none does, give a status of 0 and 1."
            )
        return family, tuple(others) if len(others) == 1 else ()
    named = named_statuses(statuses, censored)[0]
    if both := [label for label in named if label in events]:
        raise ValueError(f"censored names {listed(both)}, which is the event.")
    competing = [label for label in others if label not in named]
    if len(competing) >= MOST_STATUSES:
        raise ValueError(
            f"The status {statuses.name!r} has {len(competing):,} causes that compete with the "
            f"event, and at most {MOST_STATUSES - 1} can. Recode the minor ones as one cause."
        )
    causes = " or ".join(events), *competing
    return Causes.of(family, causes) if competing else family, tuple(named)


def with_strata(family: Survival, given: Given) -> Survival:
    """Give the family a stratum for each combination of labels that the rows have."""
    columns = [own for role, own in sorted(given.items()) if is_strata(role)]
    if not columns:
        return family
    for own in columns:
        refuse_twins(str(own.name), distinct_labels(own)[1])
    labels = [_in_order(own) for own in columns]
    codes = np.column_stack([places_among(*each) for each in zip(columns, labels, strict=True)])
    if len(found := np.unique(codes, axis=0)) > _MOST_STRATA:
        raise ValueError(
            f"{listed(own.name for own in columns)} would make {len(found):,} strata, and at most "
            f"{_MOST_STRATA} can be fitted. Cut a number into a few bands, or use a group term "
            "such as (1 | centre)."
        )
    strata = [tuple(own[at] for own, at in zip(labels, row, strict=True)) for row in found]
    return replace(family, strata=tuple(strata))


def follow_up_of(
    family: Survival, given: Given, is_event: Floats, censored: tuple[str, ...]
) -> FollowUp:
    """Check and convert the rows' follow-up. Rows that are only to be predicted leave at entry."""
    times = {role: _times(given[role]) for role in ("y", "entry") if role in given}
    if times:  # so that one row's exit is exactly the next one's entry
        tied = with_ties(np.concatenate(list(times.values())))
        times = dict(zip(times, np.split(tied, len(times)), strict=True))
    entry, status = times.get("entry"), is_event
    if entry is not None:
        _check_entry(given, entry, times.get("y"))
    if isinstance(family, Causes) and "y" in given:
        status = _causes(family, given.get("cause", given["status"]), is_event, censored)
    exits = times.get("y", np.zeros(len(status)) if entry is None else entry)
    rows = FollowUp(exits, status, entry, _strata(family, given) if family.strata else None)
    return _with_people(rows, given["id"]) if "id" in given and "y" in given else rows


def refuse_hidden_people(rows: FollowUp, table: pd.DataFrame) -> None:
    """Refuse rows that look like parts of people, as a fold would then train on a held-out one."""
    if rows.entry is None:
        return
    advice = (
        "A later row reveals that its person survived, so name the column that tells people apart "
        "with id=. If each row is another person, pass id=range(len(table))."
    )
    for name in filter(_NAMES_PEOPLE.fullmatch, table.columns):
        people = distinct(table[name])[0]
        if len(np.unique(people)) < len(people) and not len(_overlapping(rows, people)):
            raise ValueError(f"Some values of {name!r} have several rows. {advice}")
    times, counts = np.unique(rows.entry, return_counts=True)
    by_chance = counts[np.searchsorted(times, rows.exit[np.isin(rows.exit, times)])].sum()
    going_on = int(np.count_nonzero(rows.entry[1:] == rows.exit[:-1]))
    if going_on > 4 + _GOING_ON * len(rows.exit) + 2 * by_chance / len(rows.exit):
        raise ValueError(f"{going_on:,} rows enter just when the row above them leaves. {advice}")
    # In any order of the rows, a time that just one row leaves at and one enters at is no chance.
    ends, leaving = np.unique(rows.exit[rows.status == 0], return_counts=True)
    going_on = len(np.intersect1d(ends[leaving == 1], times[counts == 1]))
    if going_on > 4 + _GOING_ON * len(rows.exit) + len(ends) * _share_in(
        rows.exit[rows.status > 0], times
    ):
        raise ValueError(f"{going_on:,} rows enter just when another leaves. {advice}")


def refuse_split_people(groups: Ints, people: Ints | None) -> None:
    """Refuse the user's `groups` if they don't keep each person's rows together."""
    if people is not None and len(set(zip(people, groups, strict=True))) > len(set(people)):
        raise ValueError("groups puts a person's rows into several groups. Give each just one.")


def _share_in(values: Floats, others: Floats) -> float:
    return float(np.isin(values, others).sum() / max(len(values), 1))


def _in_order(column: pd.Series) -> list[str]:
    values = distinct_labels(column)[1]
    return labels_in_order(values, all(isinstance(x, int | float | np.number) for x in values))


def _times(time: pd.Series) -> Floats:
    if time.dtype.kind in "mM":
        raise ValueError(
            f"The time {time.name!r} must be a number, but it holds {time.dtype} values. Give the "
            "time from the start of follow-up, such as (end - start).dt.days."
        )
    return numbers_in(time)


def _check_entry(given: Given, entry: Floats, exits: Floats | None) -> None:
    name, index = given["entry"].name, given["entry"].index
    if (bad := entry < 0).any():
        raise ValueError(f"The entry {name!r} is below 0 in row {listed(index[bad])}.")
    if exits is not None and (bad := exits <= entry).any():
        raise ValueError(
            f"The exit {given['y'].name!r} must come after the entry {name!r}, but doesn't in "
            f"{counted(bad.sum(), 'row')}: {listed(index[bad])}. Correct them, or leave them out."
        )


def _causes(
    family: Causes, statuses: pd.Series, is_event: Floats, censored: tuple[str, ...]
) -> Floats:
    """Number each row's status as `FollowUp` does."""
    found = places_among(statuses, known := (*censored, *family.causes[1:]))
    if (is_new := (found < 0) & (is_event == 0)).any():
        raise ValueError(
            f"The status {statuses.name!r} holds {listed(_in_order(statuses[is_new]))}, which "
            f"training had neither as the event nor among {listed(known, MOST_STATUSES)}. Recode "
            "those rows, or leave them out."
        )
    return np.where(found >= len(censored), found - len(censored) + 2, is_event)


def _strata(family: Survival, given: Given) -> Ints:
    """Find each row's stratum, and refuse a new one."""
    columns = [given[role] for role in strata_roles(len(family.strata[0]))]
    is_own = np.ones((len(columns[0]), len(family.strata)), bool)
    for column, labels in zip(columns, zip(*family.strata, strict=True), strict=True):
        levels = list(dict.fromkeys(labels))
        is_own &= places_among(column, levels)[:, None] == [*map(levels.index, labels)]
    if (is_new := ~is_own.any(axis=1)).any():
        label = ", ".join(label_of(own[is_new].iloc[0]) for own in columns)
        raise ValueError(
            f"Row {listed(columns[0].index[is_new][:1])} is in the stratum {label!r} of "
            f"{listed(own.name for own in columns)}, which training lacked, so its baseline "
            f"hazard is unknown. The strata are {listed(family.stratum_names, 10)}. Recode such "
            "rows, or leave them out."
        )
    return is_own.argmax(axis=1)


def _with_people(rows: FollowUp, ids: pd.Series) -> FollowUp:
    """Note the people if some have several rows, and refuse rows of one person that overlap."""
    if (people := label_codes(ids)).max(initial=-1) == len(people) - 1:
        return rows
    if len(found := _overlapping(rows, people)):
        how = (
            "" if rows.entry is not None else " Give each its start, as Surv(start, stop, status)."
        )
        raise ValueError(
            f"The rows of {ids.name!r} {listed(ids.iloc[found].unique())} overlap in time, as row "
            f"{listed(ids.index[found[:1]])} does. A person's rows must follow one another.{how}"
        )
    return replace(rows, person=people)


def _overlapping(rows: FollowUp, people: Ints) -> Ints:
    """Find the rows that enter before another of the same person has left."""
    order = np.lexsort((rows.entries, people))
    earlier, later = order[:-1], order[1:]
    return later[(people[earlier] == people[later]) & (rows.entries[later] < rows.exit[earlier])]
