"""What delayed entry, competing causes and several rows a person allow an evaluation to ask."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.options import positive
from pmshrink._base.text import counted
from pmshrink.data import Dataset, Outcome
from pmshrink.families import Family, Observations
from pmshrink.families.causes import Causes
from pmshrink.families.follow_up import asked_time
from pmshrink.families.survival import Survival

_ONE_ROW_EACH = (
    "Measures by a time need one row a person. Leave the time out, or pass within= and new data in "
    "which each person's first row runs on to their first event, or else to their last exit."
)
_JOINED = (
    "A training person whose rows were joined into one passes for new, and makes the scores too "
    "hopeful."
)


def time_option(family: Family) -> str:
    """Name the option that sets the time of an evaluation's risks."""
    return "within" if isinstance(family, Survival) and family.first_entry is not None else "time"


def at_asked_time(family: Family, time: Any, within: Any) -> Family:
    """Set the family to `evaluate`'s `time` or `within`, if either was given."""
    if (asked := asked_time(time, within)) is None:
        return family
    if within is not None and not isinstance(family, Survival):
        raise ValueError(f"within is for survival, and this model is {family.name}.")
    if within is not None:
        return family.at(asked)
    if time_option(family) == "within":
        raise ValueError(
            "With delayed entry, time= would give each row's risk over another span. Pass within=, "
            "for the risk in so long from each row's entry."
        )
    return family.at(positive("time", time))


def missing_time(family: Family, wanted: str) -> ValueError:
    """Make the error for what is `wanted` of an evaluation that has no time."""
    advice = f"Pass {time_option(family)}= to evaluate()"
    if isinstance(family, Survival) and family.has_episodes:
        advice += ", with new rows that are one to a person"
    return ValueError(f"{wanted} needs the risks by a time. {advice}.")


def require_training_time(family: Family, training: Dataset) -> None:
    """Refuse a time at which the training rows can't be cross-validated."""
    if not isinstance(family, Survival) or family.time is None:
        return
    if training.obs.people is not None:
        raise ValueError(f"Some people have several training rows. {_ONE_ROW_EACH}")
    if family.first_entry is None:  # the last to enter get a note, as no choice of time suits them
        family.require_predictable(training.obs, training.index)


def for_new_rows(
    family: Family, outcome: Outcome, table: pd.DataFrame, obs: Observations, groups: Any
) -> tuple[Family, list[str]]:
    """Tell the family if new rows are parts of people, and refuse a time then. Also give notes."""
    if not isinstance(family, Survival):
        return family, []
    if obs.people is not None:
        if family.time is not None:
            raise ValueError(f"Some people have several rows in data. {_ONE_ROW_EACH}")
        return replace(family, has_episodes=True), []
    source = outcome.sources.get("id")
    has_id = source is not None and set(source.variables) <= set(table.columns)
    if has_id or groups is False or not (family.has_episodes and np.ptp(obs.followed.entries)):
        return family, [_JOINED] * family.has_episodes
    if family.time is not None:
        include = f"Include the column {source.label!r}, or if" if source else "If"
        raise ValueError(
            "Measures by a time need one row a person, and data doesn't tell people apart. "
            f"{include} each row is another person, pass groups=False."
        )
    note = "The intervals take each row as another person. If it isn't, name people with groups=."
    return family, [note] * (groups is None)


def design_notes(family: Family, obs: Observations) -> list[str]:
    """Say how the measures count competing events and entries."""
    notes = []
    if isinstance(family, Causes):
        notes.append("Someone with a competing event counts as never having the event.")
        notes += family.score_notes
    if not isinstance(family, Survival) or obs.followed.entry is None:
        return notes
    if family.has_episodes and family.time is None:
        return [*notes, "The C index compares each event with the rows at risk at that time."]
    notes.append("The measures count time from each row's entry.")
    if family.time and (late := np.sum(obs.followed.entry + family.time > family.last_follow_up)):
        notes.append(
            f"The risks of {counted(late, 'row')} reach past the last follow-up, and assume that "
            "the late hazard goes on."
        )
    return notes
