"""The rows that an effect is averaged over."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink.data import Dataset, Outcome, as_frame
from pmshrink.families import Observations


def is_averaged(average: Any) -> bool:
    """Read the option `average`, which is False, True or a table."""
    if isinstance(average, bool | np.bool_):
        return bool(average)
    if average is None or pd.api.types.is_scalar(average):
        raise TypeError(f"average must be True, False or a table of rows, not {average!r}.")
    return True


@dataclass(frozen=True, eq=False)
class Population:
    """Rows of positive weight, with their offsets, groups, strata and entries."""

    table: pd.DataFrame
    obs: Observations

    @classmethod
    def of(
        cls,
        average: Any,
        own: Callable[[], Dataset | None],
        outcome: Outcome,
        offset: float | None,
        first: pd.DataFrame,
    ) -> Self:
        """Take the user's table, or for True the result's `own` rows. An `offset` is every row's.

        The single row `first` stands in for any column that a table lacks.
        """
        if isinstance(average, bool | np.bool_):
            table, obs = _own_rows(own())
        else:
            table = as_frame(average)
            table = with_values(table, first.drop(columns=table.columns, errors="ignore"))
            weights = outcome.sources.get("weights")
            has_weights = weights is not None and set(weights.variables) <= set(table.columns)
            obs = outcome.read(table, offset=offset, need_y=False, need_weights=has_weights)
        if offset is not None:
            obs = replace(obs, offset=np.full(len(obs), offset))
        if not len(rows := np.flatnonzero(obs.mass > 0)):
            raise ValueError("average has no row of positive weight.")
        return cls(table, obs) if len(rows) == len(obs) else cls(table.iloc[rows], obs.take(rows))


def with_values(table: pd.DataFrame, row: pd.DataFrame) -> pd.DataFrame:
    """Give every row of a table the values of a single `row`."""
    changed = table.copy(deep=False)
    for name, values in row.items():
        changed[name] = values.to_numpy().repeat(len(table))
    return changed


def _own_rows(rows: Dataset | None) -> tuple[pd.DataFrame, Observations]:
    if rows is None:
        raise ValueError(
            "average=True needs the training rows, and this submodel holds none, as a loaded one "
            "doesn't. Pass the rows to average over, as in average=patients."
        )
    if rows.obs.people is not None:
        raise ValueError(
            "Some people have several training rows, and average=True would count each of them. "
            "Pass a table with one row a person, as in average=first_visits."
        )
    return rows.table, rows.obs
