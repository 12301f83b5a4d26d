"""The rows on which a points score is laid out and measured."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.text import counted
from pmshrink.data import Dataset, Design, Outcome, Weights, as_frame
from pmshrink.data.tables.frames import positions_of
from pmshrink.data.typical import SHARES
from pmshrink.data.weights import checked_weight_type, weight_type_of
from pmshrink.families import Observations
from pmshrink.handover.points.bands import as_values

SIMULATED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class PointsRows:
    """The rows of positive weight on which a points score is laid out or measured."""

    table: pd.DataFrame
    obs: Observations
    weight_type: str
    has_outcomes: bool
    #: Which rows they are, to follow "Measured on".
    source: str
    are_real: bool = True

    @property
    def weights(self) -> Weights:
        return Weights(self.obs.weights, self.weight_type)

    @classmethod
    def training(cls, design: Design, dataset: Dataset, filled: Dataset) -> Self:
        """Take the training rows. `filled` has them too, without gaps after multiple imputation."""
        rows = np.flatnonzero(dataset.obs.mass > 0)
        how = "" if filled is dataset else ", each under one of its imputations"
        source = (
            f"the {len(rows):,} training rows{how}. They chose and fitted the model, so the "
            "accuracy in every column is too hopeful: read only the differences"
        )
        places = rows if filled is dataset else np.searchsorted(filled.kept, dataset.kept[rows])
        table = filled.table[_columns(design)].iloc[places]
        return cls(table, dataset.obs.take(rows), dataset.outcome.weight_type, True, source)

    @classmethod
    def recalibrating(cls, dataset: Dataset) -> Self:
        """Take the rows that recalibrated a submodel."""
        source = (
            f"the {counted(len(dataset.obs), 'row')} that recalibrated the model, so the accuracy "
            "in every column is too hopeful: read only the differences"
        )
        table = dataset.table[_columns(dataset.design)]
        return cls(table, dataset.obs, dataset.outcome.weight_type, True, source)

    @classmethod
    def given(
        cls,
        design: Design,
        outcome: Outcome,
        data: Any,
        weight_type: str | None = None,
        **columns: Any,
    ) -> Self:
        """Read a user's rows, with their outcomes if they have any. See `Outcome.read`."""
        table = as_frame(data)
        positions_of(table, _columns(design))
        design.require_known_codes(table)

        def is_there(role: str) -> bool:
            source = outcome.sources.get(role)
            is_named = source is not None and set(source.variables) <= set(table.columns)
            return is_named or columns.get(role) is not None

        has_outcomes, source = is_there("y"), ""
        if outcome.has_offset and not has_outcomes and not is_there("offset"):
            columns["offset"], source = 0.0, ", at an offset of 0"
        obs = outcome.read(table, **columns, need_y=has_outcomes, need_weights=is_there("weights"))
        if not len(rows := np.flatnonzero(obs.mass > 0)):
            raise ValueError("data has no row of positive weight.")
        obs, kind = obs.take(rows), checked_weight_type(weight_type) or outcome.weight_type
        if weight_type is None and columns.get("weights") is not None:
            kind = weight_type_of(obs.weights)
        source = f"the {counted(len(rows), 'row')} of data{source}"
        if has_outcomes:
            source += ". If any of them trained the model, read only the differences"
        obs = obs.reweighted(Weights.of(obs.weights, kind).values)
        return cls(table[_columns(design)].iloc[rows], obs, kind, has_outcomes, source)

    @classmethod
    def simulated(cls, design: Design) -> Self:
        """Simulate rows from what a saved submodel knows of each variable alone."""
        if design.blocks:
            raise ValueError(
                "A points score for known groups needs their rows, and this submodel holds none. "
                "Pass some: points(data, known_groups=True)."
            )
        source = (
            "rows simulated from each variable's stored quartiles or levels, as if the variables "
            "were unrelated, since this submodel holds no rows. That is only a rough guide: use "
            "points(data) or accuracy_on(data) with real rows"
        )
        table = simulated_table(design, SIMULATED_ROWS)
        obs = Observations.of(np.zeros(SIMULATED_ROWS))
        return cls(table, obs, "frequency", False, source, are_real=False)


def _columns(design: Design) -> list[str]:
    return list(dict.fromkeys([*design.variables, *design.block_variables]))


def simulated_table(design: Design, count: int) -> pd.DataFrame:
    """Simulate unrelated variables from the quartiles and levels that a design holds."""
    if design.typical is None:
        raise ValueError(
            "A points score needs rows to choose its bands, and this submodel holds neither "
            "rows nor quartiles. Pass rows like those it is for: points(data)."
        )
    rng, even = np.random.default_rng(0), (np.arange(count) + 0.5) / count
    columns = {}
    for name in design.variables:
        if part := design.factors.get(name):
            values = np.array(as_values(part.levels or (), name in design.text_variables), object)
            column = values[np.searchsorted(np.cumsum(part.means)[:-1], even)]
        elif (typical := design.typical[name]).levels:
            column = np.resize(np.array(typical.levels), count)
        elif typical.quartiles:
            (low, high), (q1, q3) = typical.bounds, typical.quartiles
            column = np.interp(even, SHARES, [low, q1, float(typical.value), q3, high])
        else:
            raise ValueError(f"This submodel knows no values of {name!r}. Use points(data).")
        columns[name] = rng.permutation(column)
    return pd.DataFrame(columns, range(count))
