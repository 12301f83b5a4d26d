"""Which of the user's rows and columns take part in training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Ints
from pmshrink._base.text import counted, listed
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.outcome import role_numbers
from pmshrink.data.tables.columns import gap_matrix, gaps_in
from pmshrink.data.tables.frames import stored_index

IMPUTING = "impute", "multiple"
# Each column with gaps has its own regression, in every pass of every imputation of every fold.
_MOST_GAPPY = 1000


@dataclass(frozen=True)
class Rows:
    kept: Ints
    #: By role (see `Outcome.sources`): the kept rows of what was given as values.
    given: dict[str, pd.Series]
    #: The predictors to leave out, which hold no value or only row labels.
    empty: frozenset[str]
    #: The predictors with gaps left to impute.
    gappy: frozenset[str]
    notes: list[str]


def choose_rows(
    frame: pd.DataFrame,
    predictors: Sequence[str],
    implied: Collection[str],
    values: Mapping[str, pd.Series],
    sources: Mapping[str, Expression],
    missing: str,
    grouping: Sequence[str],
) -> Rows:
    """Choose the training rows and predictors, and drop or refuse gaps as `missing` says.

    `implied` are the predictors that the user didn't name, which are left out if they are empty. A
    gap in a `grouping` column is never imputed.
    """
    notes: list[str] = []
    live = np.ones(len(frame), bool)
    index = stored_index(frame)
    if labels := [name for name in index if name in implied]:
        notes.append(
            f"Left out {listed(labels)}, which pandas stored as the table's index. To use it as "
            "a predictor, name it in a formula."
        )
        predictors = [name for name in predictors if name not in labels]

    def leave_out(rows: Bools, reason: str) -> None:
        if count := int((rows & live).sum()):
            notes.append(f"Dropped {counted(count, 'row')} {reason}.")
            live[rows] = False

    def read(role: str) -> pd.Series:
        if role in values:
            return values[role][live]
        return sources[role].series(frame[list(sources[role].variables)][live])

    def spread(flags: Bools) -> Bools:
        everywhere = np.zeros(len(frame), bool)
        everywhere[live] = flags
        return everywhere

    first, present = ("weights", "trials", "offset"), {*values, *sources}
    roles = [role for role in first if role in present] + sorted(present - {*first})
    # First, because nothing else in a row of weight 0 may matter.
    if "weights" in roles:
        leave_out(spread(role_numbers("weights", read("weights")) == 0), "of weight 0")
    if "trials" in roles:
        none = role_numbers("trials", read("trials")) == 0
        successes = read("y")[none]
        if (successes[~gaps_in(successes)] != 0).any():
            raise ValueError(f"The outcome {successes.name!r} counts successes where trials is 0.")
        leave_out(spread(none), "with 0 trials")
    series = {role: read(role) for role in roles}
    role_gaps = {role: spread(gaps_in(series[role])) for role in roles}
    blank = role_gaps["y"].copy()
    if blank.any():
        blank[blank] = gap_matrix(frame[blank], list(frame.columns.drop(index))).all(axis=1)
        leave_out(blank, "without any value")
    if not live.any():
        raise ValueError(f"The table has no rows to fit. {' '.join(notes)}".strip())

    gaps = gap_matrix(frame, predictors)
    gaps[~live] = False
    is_empty = gaps.sum(axis=0) == live.sum()
    empty = [predictors[at] for at in np.flatnonzero(is_empty).tolist()]
    if named := [name for name in empty if name not in implied]:
        raise ValueError(f"Column {listed(named)} is empty: all its values are missing.")
    if empty:
        notes.append(f"Left out {counted(len(empty), 'empty column')}: {listed(empty)}.")
        gaps[:, is_empty] = False

    unusable = {str(series[r].name): int((role_gaps[r] & live).sum()) for r in reversed(roles)}
    ungrouped = gap_matrix(frame, grouping)
    unusable |= dict(zip(grouping, ungrouped[live].sum(axis=0).tolist(), strict=True))
    counts = dict(zip(predictors, gaps.sum(axis=0).tolist(), strict=True))
    if missing == "raise" and (found := _tally(unusable | counts)):
        raise ValueError(
            f'There are missing values (NaN) in {found}. Use missing="drop" to leave those rows '
            'out, missing="multiple" to impute the predictors several times, or missing="impute" '
            "to fill them with their means."
        )
    lost = np.any(list(role_gaps.values()), axis=0) | ungrouped.any(axis=1)
    if missing == "drop":
        lost |= gaps.any(axis=1)
        unusable |= counts
    leave_out(lost, f"with missing values in {_tally(unusable)}")
    if not live.any():
        raise ValueError(f"No rows are left to fit. {notes[-1]}")
    left = {}
    if missing in IMPUTING:
        left = dict(zip(predictors, gaps[live].sum(axis=0).tolist(), strict=True))
        if hollow := [name for name, count in left.items() if count == live.sum()]:
            raise ValueError(f"Column {listed(hollow)} has values only in rows that are dropped.")
        if found := _tally(left):
            how = "with training means" if missing == "impute" else "by chained equations"
            notes.append(f"Imputed missing values {how} in {found}.")
    gappy = frozenset(name for name, count in left.items() if count)
    if missing == "multiple" and len(gappy) > _MOST_GAPPY:
        raise ValueError(
            f'missing="multiple" takes at most {_MOST_GAPPY:,} columns with gaps, and this '
            f'table has {len(gappy):,}. Use missing="impute", or fewer columns.'
        )
    given = {role: own[live] for role, own in values.items()}
    return Rows(np.flatnonzero(live), given, frozenset(empty + labels), gappy, notes)


def _tally(counts: Mapping[str, int], limit: int = 10) -> str:
    found = [f"{name!r} ({count:,})" for name, count in counts.items() if count]
    more = f" and {counted(len(found) - limit, 'more column')}" if len(found) > limit else ""
    return ", ".join(found[:limit]) + more
