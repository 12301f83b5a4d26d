"""What only a survival model predicts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.memory import require_memory
from pmshrink._base.options import fraction, generator
from pmshrink.data import as_frame
from pmshrink.families import Observations
from pmshrink.families.survival import Survival
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.predictions import Predictor


class CurvePredictor(Predictor):
    def predict_survival(self, new: Any, times: Any = None, *, offset: Any = None) -> pd.DataFrame:
        """Each row's posterior mean chance of being free of the event, at several times.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        times : sequence of float, optional
            From 0 to the last follow-up. By default, enough of those to draw a curve.
        offset : column name, array or number, optional
            As in `predict`.

        Returns
        -------
        pandas.DataFrame
            Rows x times, under the index of `new`.
        """
        table, obs, index, baselines = self._for_curves("predict_survival", new, times, offset)
        curves = np.empty((len(table), len(index)))
        for rows, eta in self.linear_predictor(table, obs):
            for at, draws in enumerate(_survival_draws(eta.squeeze(-1), baselines)):
                curves[rows, at] = draws.mean(axis=1)
        return pd.DataFrame(curves, table.index, index, copy=False)

    def predict_survival_interval(
        self, new: Any, times: Any = None, alpha: float = 0.05, *, offset: Any = None
    ) -> pd.DataFrame:
        """A central interval for each value of `predict_survival`.

        Where gaps are imputed, it allows for the values that a row's gaps could hold.

        Parameters
        ----------
        new, times, offset
            As in `predict_survival`.
        alpha : float
            The probability outside each interval.

        Returns
        -------
        pandas.DataFrame
            Columns ``lower`` and ``upper``, by ``row`` and ``time``.
        """
        method, tail = "predict_survival_interval", fraction("alpha", alpha) / 2
        table, obs, index, baselines = self._for_curves(method, new, times, offset)
        ends, link = np.empty((len(table), len(index), 2)), self._scale("link", None)
        for rows, eta in self._drawn(link, table, obs, generator(0), jointly=False):
            for at, draws in enumerate(_survival_draws(eta, baselines)):
                ends[rows, at] = np.quantile(draws, [tail, 1 - tail], axis=1).T
        labels = table.index.to_flat_index().repeat(len(index)), np.tile(index, len(table))
        both = pd.MultiIndex.from_arrays(labels, names=["row", "time"])
        return pd.DataFrame(ends.reshape(-1, 2), both, ["lower", "upper"])

    def baseline_survival(self, times: Any = None) -> pd.Series:
        """The survival curve of a row whose linear predictor is 0, at the parameters' means.

        That row has the training mean in every column, and no offset. Another row's risk by time
        ``t`` is about ``1 - baseline_survival[t] ** exp(linear predictor)``; `predict` averages
        that over the draws.

        Parameters
        ----------
        times : sequence of float, optional
            By default, the ends of the baseline hazard's intervals. Between those, the curve's
            logarithm is a straight line.

        Returns
        -------
        pandas.Series
            By time.
        """
        family = self.require_survival("baseline_survival")
        times = family.ends if times is None else family.checked_times(times, "times")
        hazard = np.interp(times, family.ends, baseline_hazard(family, self.parameters))
        return pd.Series(np.exp(-hazard), pd.Index(times, name="time"), name="baseline_survival")

    def require_survival(self, caller: str) -> Survival:
        if not isinstance(family := self.family, Survival):
            raise ValueError(f"{caller} is for survival models, and this one is {family.name}.")
        return family

    def _for_curves(
        self, method: str, new: Any, times: Any, offset: Any
    ) -> tuple[pd.DataFrame, Observations, pd.Index, Floats]:
        """The rows, the times, and the cumulative baseline hazard as times x draws."""
        family, table = self.require_survival(method), as_frame(new)
        times = family.curve_times if times is None else family.checked_times(times, "times")
        require_memory(
            (4 * len(table) + 3 * len(self.parameters)) * len(times),
            f"Predicting {len(table):,} rows at {len(times):,} times",
            "Pass fewer rows or times.",
        )
        obs = self.outcome.read(table, offset=offset, need_y=False)
        baselines = family.cumulative_hazard(times[:, None], self.parameters.named)
        return table, obs, pd.Index(times, name="time"), baselines


def baseline_hazard(family: Survival, parameters: ParameterDraws) -> Floats:
    """The cumulative hazard at the ends of the intervals. It runs straight between them."""
    # The mean of its log goes with the coefficients' means, as the two add up in a log hazard.
    logs = np.log(family.cumulative_hazard(family.ends[1:, None], parameters.named))
    return np.append(0, np.exp(logs.mean(axis=1)))


def _survival_draws(eta: Floats, baselines: Floats) -> Iterator[Floats]:
    """Rows x draws, for each time."""
    relative = np.exp(np.minimum(eta, 300))
    return (np.exp(-baseline * relative) for baseline in baselines)
