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
from pmshrink.families.follow_up import Within
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.results.classes import crossed
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.predictions import Predictor


class SurvivalCurves:
    """The curves of some rows at some times. `caller` is named if the model has no curves.

    They are of being free of every cause since entry, or else of the predicted cause's `incidence`.
    With `within`, the times count from each row's entry, and may go past what is known of it.
    """

    def __init__(
        self,
        predictor: Predictor,
        caller: str,
        new: Any,
        times: Any,
        offset: Any,
        incidence: bool = False,
        within: bool = False,
    ) -> None:
        self._family = family = require_survival(predictor.family, caller)
        self._predictor, self._table, self._is_incidence = predictor, as_frame(new), incidence
        is_asked = times is not None and not within
        given = family.checked_times(times, "times") if is_asked else times
        given = default_times(family) if given is None else given
        require_memory(
            4 * len(self._table) * len(given),
            f"Predicting {len(self._table):,} rows at {len(given):,} times",
            "Pass fewer rows or times.",
        )
        self._obs = obs = predictor.outcome.read(self._table, offset=offset, need_y=False)
        self.times, entries = pd.Index(given, name="time"), obs.followed.entries
        for time in given if is_asked else ():
            entered = np.flatnonzero(entries <= time)
            family.at(time).require_predictable(obs.take(entered), self._table.index[entered])
        #: The time after which each row is at risk.
        self.entries, strata = entries, obs.followed.strata
        if obs.followed.entry is None:
            self.entries = entries + family.start
        if not is_asked:  # every curve must at least begin where someone was at risk
            replace(family, time=Within(0)).require_predictable(obs, self._table.index)
        self._within, until = within, given + within * self.entries[:, None]
        #: Rows x times: those past the last follow-up of the row's own stratum.
        self._is_unknown = (until > last_known(family)[strata, None]) & (not is_asked)

    def chances(self) -> Floats:
        """Give the posterior means of the incidence and of being free, as 2 x rows x times."""
        curves = np.empty((2, len(self._table), len(self.times)))
        for rows, eta in self._predictor.linear_predictor(self._table, self._obs):
            for at, incidence, free in self._draws(rows, eta):
                curves[:, rows, at] = incidence.mean(axis=1), free.mean(axis=1)
        curves[:, self._is_unknown] = np.nan
        return curves

    def means(self) -> pd.DataFrame:
        curves = self.chances()[0 if self._is_incidence else 1]
        return pd.DataFrame(curves, self._table.index, self.times)

    def intervals(self, alpha: float) -> pd.DataFrame:
        table, times, tail = self._table, self.times, fraction("alpha", alpha) / 2
        ends, link = np.empty((len(table), len(times), 2)), self._predictor.scale("link", None)
        for rows, eta in self._predictor.drawn(link, table, self._obs, generator(0), jointly=False):
            for at, incidence, free in self._draws(rows, eta):
                draws = incidence if self._is_incidence else free
                ends[rows, at] = np.quantile(draws, [tail, 1 - tail], axis=1).T
        ends[self._is_unknown] = np.nan
        both = crossed(table.index.to_flat_index().rename("row"), times)
        return pd.DataFrame(ends.reshape(-1, 2), both, ["lower", "upper"])

    def _draws(self, rows: slice, eta: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each time's position, with the incidence and the chance of being free by then."""
        family, named = (
            self._family.for_rows(self._obs.for_draws(rows)),
            self._predictor.parameters.named,
        )
        first, _, strata = replace(family, time=0.0).window
        incidence, free, origin = np.zeros(1), np.ones(1), first if self._within else 0
        for at in np.argsort(self.times.to_numpy()).tolist():
            last = np.maximum(first, origin + self.times[at])
            risk, staying = family.chances(eta, named, first, last, strata)
            incidence, free, first = incidence + free * risk, free * staying, last
            yield at, incidence, free


def last_known(family: Survival) -> Floats:
    """Give the last follow-up of each stratum, or of the only one."""
    ends = np.full(len(family.cell_table), family.last_follow_up)
    for stratum, _, last in family.stretches:
        ends[stratum] = last
    return ends


def default_times(family: Survival) -> Floats:
    """Give enough times to draw each stratum's curve to its end."""
    return np.union1d(family.curve_times, last_known(family))


def typical_risks(predictor: Predictor, table: pd.DataFrame, offset: Any = None) -> Floats:
    """Rank rows by their risk within the typical wait for an event, at the parameters' means."""
    obs = predictor.outcome.read(table, offset=offset, need_y=False)
    eta, named = predictor.at_the_means(table, offset)[:, None], predictor.parameters.mean().named
    return predictor.family.for_rows(obs.for_draws()).prediction(eta, named)[:, 0]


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
