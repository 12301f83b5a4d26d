"""Shrinkage regression for times to an event."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.options import flag
from pmshrink.estimators.base import ShrinkageEstimator
from pmshrink.estimators.follow_up import FollowUpParameters
from pmshrink.estimators.inputs import read_times, read_weights, seed_from
from pmshrink.results.survival_curves import (
    SurvivalCurves,
    default_times,
    require_survival,
    typical_risks,
)
from pmshrink.validation.censored import harrells_pairs
from pmshrink.validation.concordance import by_rank

_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class TimeFunction:
    """A row's curve: straight lines through the points `x` and `y`, and NaN outside `domain`."""

    x: Floats
    y: Floats
    #: As in scikit-survival, whose curves have the values `a * y + b`.
    a, b = 1.0, 0.0

    @property
    def domain(self) -> tuple[float, float]:
        return float(self.x[0]), float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        return np.interp(times, self.x, self.y, np.nan, np.nan)


@dataclass(kw_only=True, eq=False, repr=False)
class ShrinkageSurvival(FollowUpParameters, ShrinkageEstimator):
    """Proportional hazards with a shrinkage prior, with the conventions of scikit-survival.

    Parameters
    ----------
    offset : str, optional
        A column of ``X``, or an expression of its columns, that is added to the linear predictor.
        The column is then no predictor.
    event, censored : label, optional
        For a status in ``y`` that isn't boolean: the event, and the value or values that mean
        censored. Any other value is a cause that competes with the event.
    entry, strata, id : str or int, optional
        Columns of ``X``, by name or position, that mean what they do in :class:`pmshrink.Model`.
        They are then no predictors. ``strata`` may list several.
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : sequence of str or int
        Columns that are not shrunk, by name or position.
    blocks : dict, optional
        As for :class:`pmshrink.Model`. Columns may also be given by position.
    unpenalized_scale, standardize, missing, unseen
        As for :class:`pmshrink.Model`.
    weight_type : str, optional
        What ``sample_weight`` means, as for :class:`pmshrink.Model`. By default a weight counts as
        that many copies in the fit, as in scikit-learn, but validation holds out whole rows.
    method, draws, chains, fit_options, random_state, n_jobs, progress
        As for :class:`pmshrink.ShrinkageRegressor`.

    Attributes
    ----------
    fit_ : Fit
        The posterior. Pickling leaves out its training rows.
    coef_ : numpy.ndarray
        A mean log hazard ratio for each column of ``X``. A factor of three or more levels has its
        highest level's less its lowest's; ``fit_.params`` has every contrast. With competing risks
        there is a row for each cause, the event first.
    coef_names_ : numpy.ndarray
        Their names.
    unique_times_ : numpy.ndarray
        The times of ``return_array=True``: an even grid over the follow-up, and the times at which
        the baseline hazard changes. They aren't the training rows' own, which a pickle would show.
    """

    offset: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The predictors. Text and categorical columns become factors.
        y : structured array
            Two fields: whether the event happened, as a boolean, and the time. With ``censored``,
            the first holds each row's status.
        sample_weight : array, optional
            How much each row counts; see ``weight_type``.

        Returns
        -------
        self
        """
        table = self._training_table(X)
        own = read_times(self, y, table, self.censored) | self._follow_up_options(table)
        model = self._model(table, sample_weight=sample_weight, offset=self.offset, **own)
        fit = self._sample(model, seed_from(self.random_state))
        self._keep(fit, fit)
        return self

    @property
    def unique_times_(self) -> Floats:
        return default_times(require_survival(self.fit_.family, "unique_times_"))

    def predict(self, X: Any) -> Floats:
        """Predict each row's mean log hazard ratio against the average row. Higher is sooner.

        With competing risks, entry or strata, that ratio doesn't rank the risks. The score is then
        ``log(-log(1 - risk))``, for the risk within the median time to an event.
        """
        table, family = self._new_table(X), require_survival(self.fit_.family, "predict")
        if family.is_plain:
            return self.fit_.mean_linear_predictor(table)
        return family.link(typical_risks(self.fit_.predictor, table).clip(min=_TINY))

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Predict each row's chance of being free of the event, and of any that competes with it.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            Rows to predict, which are taken to be free at their entry.
        return_array : bool
            Give the values at `unique_times_` in place of functions.

        Returns
        -------
        numpy.ndarray
            Rows x times, or for each row a function of time with its points ``x`` and ``y`` and its
            ``domain``. Values are NaN past the last follow-up of the row's stratum.
        """
        return self._curves(X, return_array, lambda risk, free: free)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Predict minus the log of `predict_survival_function`, in the same form."""
        return self._curves(X, return_array, lambda risk, free: 0 - np.log(free.clip(min=_TINY)))

    def predict_cumulative_incidence_function(
        self, X: Any, return_array: bool = False, *, cause: Any = None
    ) -> np.ndarray:
        """Predict the risk of the event or another `cause`, like `predict_survival_function`."""
        return self._curves(X, return_array, lambda risk, free: risk, cause)

    def _curves(
        self, X: Any, as_array: bool, value: Callable[[Floats, Floats], Floats], cause: Any = None
    ) -> np.ndarray:
        """Predict a `value` of the incidence and the chance of being free, at `unique_times_`."""
        table = self._new_table(X)
        curves = SurvivalCurves(self.fit_.predictor.of_cause(cause), "predict", table, None, None)
        values, times = value(*curves.chances()), curves.times.to_numpy()
        if flag("return_array", as_array):
            return values
        functions = np.empty(len(values), object)
        for row, (own, entry) in enumerate(zip(values, curves.entries, strict=True)):
            x, y = times[~np.isnan(own)], own[~np.isnan(own)]
            if entry not in x:  # the curve is flat until then
                at = np.searchsorted(x, entry)
                x, y = np.insert(x, at, entry), np.insert(y, at, y[0])
            functions[row] = TimeFunction(x, y)
        return functions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute Harrell's C: the share of comparable pairs that `predict` orders rightly."""
        table = self._new_table(X)
        times = read_times(self, y, table, self.censored)
        weights = read_weights(sample_weight, len(table))
        obs = self.fit_.outcome.read(table, **times, weights=weights, need_y=True)
        risk = np.exp(self.predict(X).clip(-700, 700))
        return by_rank(harrells_pairs(self.fit_.family, obs), obs.weights, risk).value
