"""Survival curves, which only a survival model has."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.memory import require_memory
from pmshrink._base.options import fraction, generator
from pmshrink.data import as_frame
from pmshrink.families import Family
from pmshrink.families.survival import Survival
from pmshrink.results.classes import crossed
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.predictions import Predictor


class SurvivalCurves:
    """The curves of some rows at some times. `caller` is named if the model has no curves."""

    def __init__(
        self, predictor: Predictor, caller: str, new: Any, times: Any, offset: Any
    ) -> None:
        family, parameters = require_survival(predictor.family, caller), predictor.parameters
        self._predictor, self._table = predictor, as_frame(new)
        times = family.curve_times if times is None else family.checked_times(times, "times")
        require_memory(
            (4 * len(self._table) + 3 * len(parameters)) * len(times),
            f"Predicting {len(self._table):,} rows at {len(times):,} times",
            "Pass fewer rows or times.",
        )
        self._obs = predictor.outcome.read(self._table, offset=offset, need_y=False)
        self._times = pd.Index(times, name="time")
        #: The cumulative baseline hazard, as times x draws.
        self._baselines = family.cumulative_hazard(times[:, None], parameters.named)

    def means(self) -> pd.DataFrame:
        curves = np.empty((len(self._table), len(self._times)))
        for rows, eta in self._predictor.linear_predictor(self._table, self._obs):
            for at, draws in enumerate(self._draws(eta)):
                curves[rows, at] = draws.mean(axis=1)
        return pd.DataFrame(curves, self._table.index, self._times, copy=False)

    def intervals(self, alpha: float) -> pd.DataFrame:
        table, times, tail = self._table, self._times, fraction("alpha", alpha) / 2
        ends, link = np.empty((len(table), len(times), 2)), self._predictor.scale("link", None)
        for rows, eta in self._predictor.drawn(link, table, self._obs, generator(0), jointly=False):
            for at, draws in enumerate(self._draws(eta)):
                ends[rows, at] = np.quantile(draws, [tail, 1 - tail], axis=1).T
        both = crossed(table.index.to_flat_index().rename("row"), times)
        return pd.DataFrame(ends.reshape(-1, 2), both, ["lower", "upper"])

    def _draws(self, eta: Floats) -> Iterator[Floats]:
        """Compute the survival as rows x draws, for each time in turn."""
        relative = np.exp(np.minimum(eta[..., 0], 300))
        return (np.exp(-baseline * relative) for baseline in self._baselines)


def require_survival(family: Family, caller: str) -> Survival:
    """Refuse a family other than survival, with an error that names the `caller`."""
    if not isinstance(family, Survival):
        raise ValueError(f"{caller} is for survival models, and this one is {family.name}.")
    return family


def baseline_hazard(family: Survival, parameters: ParameterDraws, times: Any) -> Floats:
    """Compute the cumulative baseline hazard at some times, for the coefficients' means."""
    # The mean of its log goes with the coefficients' means, as the two add up in a log hazard.
    logs = np.log(family.cumulative_hazard(family.ends[1:, None], parameters.named))
    return np.interp(times, family.ends, np.append(0, np.exp(logs.mean(axis=1))))
