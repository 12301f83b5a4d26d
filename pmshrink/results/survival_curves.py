"""Survival curves, which only a survival model has."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.memory import require_memory
from pmshrink._base.options import fraction, generator
from pmshrink.data import as_frame
from pmshrink.families import Family
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.results.classes import crossed
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.predictions import Predictor


class SurvivalCurves:
    """The curves of some rows at some times. `caller` is named if the model has no curves.

    They are of being free of every cause since entry, or else of the predicted cause's `incidence`.
    """

    def __init__(
        self,
        predictor: Predictor,
        caller: str,
        new: Any,
        times: Any,
        offset: Any,
        incidence: bool = False,
    ) -> None:
        self._family = family = require_survival(predictor.family, caller)
        self._predictor, self._table, self._is_incidence = predictor, as_frame(new), incidence
        given = family.curve_times if times is None else family.checked_times(times, "times")
        require_memory(
            4 * len(self._table) * len(given),
            f"Predicting {len(self._table):,} rows at {len(given):,} times",
            "Pass fewer rows or times.",
        )
        self._obs = obs = predictor.outcome.read(self._table, offset=offset, need_y=False)
        self._times, entries = pd.Index(given, name="time"), obs.followed.entries
        for time in () if times is None else given:
            entered = np.flatnonzero(entries <= time)
            family.at(time).require_predictable(obs.take(entered), self._table.index[entered])
        ends = np.full(len(family.cell_table), np.inf)
        for stratum, _, last in family.stretches if times is None else ():
            ends[stratum] = last
        #: Rows x times: those past the last follow-up of the row's own stratum.
        self._is_unknown = given > ends[obs.followed.strata, None]

    def means(self) -> pd.DataFrame:
        curves = np.empty((len(self._table), len(self._times)))
        for rows, eta in self._predictor.linear_predictor(self._table, self._obs):
            for at, draws in self._draws(rows, eta):
                curves[rows, at] = draws.mean(axis=1)
        curves[self._is_unknown] = np.nan
        return pd.DataFrame(curves, self._table.index, self._times, copy=False)

    def intervals(self, alpha: float) -> pd.DataFrame:
        table, times, tail = self._table, self._times, fraction("alpha", alpha) / 2
        ends, link = np.empty((len(table), len(times), 2)), self._predictor.scale("link", None)
        for rows, eta in self._predictor.drawn(link, table, self._obs, generator(0), jointly=False):
            for at, draws in self._draws(rows, eta):
                ends[rows, at] = np.quantile(draws, [tail, 1 - tail], axis=1).T
        ends[self._is_unknown] = np.nan
        both = crossed(table.index.to_flat_index().rename("row"), times)
        return pd.DataFrame(ends.reshape(-1, 2), both, ["lower", "upper"])

    def _draws(self, rows: slice, eta: Floats) -> Iterator[tuple[int, Floats]]:
        """Yield each time's position and its values as rows x draws, from the earliest time on."""
        family, named = (
            self._family.for_rows(self._obs.for_draws(rows)),
            self._predictor.parameters.named,
        )
        first, _, strata = replace(family, time=0.0).window
        incidence, free = np.zeros(1), np.ones(1)
        for at in np.argsort(self._times.to_numpy()).tolist():
            last = np.maximum(first, self._times[at])
            risk, staying = family.chances(eta, named, first, last, strata)
            incidence = incidence + free * risk if self._is_incidence else incidence
            free, first = free * staying, last
            yield at, incidence if self._is_incidence else free


def require_survival(family: Family, caller: str) -> Survival:
    """Refuse a family other than survival, with an error that names the `caller`."""
    if not isinstance(family, Survival):
        raise ValueError(f"{caller} is for survival models, and this one is {family.name}.")
    return family


def baseline_hazard(
    family: Survival, parameters: ParameterDraws, times: Any, stratum: int = 0, cause: int = 0
) -> Floats:
    """Compute a cumulative baseline hazard from the start to some times, for the means' slopes."""
    named = family.axis.apart({BASELINE: parameters.named[BASELINE]})[cause]
    # The mean of its log goes with the coefficients' means, as the two add up in a log hazard.
    logs = np.log(family.cumulative_hazard(family.ends[1:, None], named, stratum))
    return np.interp(times, family.ends, np.append(0, np.exp(logs.mean(axis=1))))
