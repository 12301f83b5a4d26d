"""Shrinkage regression for times to an event."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.interpolate import make_interp_spline

from pmshrink._base.arrays import Floats
from pmshrink.estimators.base import ShrinkageEstimator
from pmshrink.estimators.inputs import read_times, read_weights, seed_from
from pmshrink.validation.censored import harrells_pairs
from pmshrink.validation.concordance import by_rank


@dataclass(kw_only=True, eq=False, repr=False)
class ShrinkageSurvival(ShrinkageEstimator):
    """Proportional hazards with a shrinkage prior, with the conventions of scikit-survival.

    Parameters
    ----------
    offset : str, optional
        A column of ``X``, or an expression of its columns, that is added to the linear predictor.
        The column is then no predictor.
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : sequence of str or int
        Columns that are not shrunk, by name or position.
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
        highest level's less its lowest's; ``fit_.params`` has every contrast.
    coef_names_ : numpy.ndarray
        Their names.
    """

    offset: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The predictors. Text and categorical columns become factors.
        y : structured array
            Two fields: whether the event happened, as a boolean, and the time.
        sample_weight : array, optional
            How much each row counts; see ``weight_type``.

        Returns
        -------
        self
        """
        table = self._training_table(X)
        model = self._model(table, read_times(self, y, table), sample_weight, offset=self.offset)
        fit = self._sample(model, seed_from(self.random_state))
        self._keep(fit, fit)
        return self

    def predict(self, X: Any) -> Floats:
        """Predict each row's mean log hazard ratio against the average row. Higher is sooner."""
        table = self._new_table(X)
        return self.fit_.mean_linear_predictor(table)

    def predict_survival_function(self, X: Any) -> np.ndarray:
        """Predict for each row a function from times to its chance of being free of the event.

        It is NaN past the last follow-up. ``fit_.predict_survival`` gives a table instead.
        """
        table = self._new_table(X)
        curves = self.fit_.predict_survival(table)
        functions = np.empty(len(curves), object)
        for row, curve in enumerate(curves.to_numpy()):
            functions[row] = make_interp_spline(curves.columns, curve, k=1)
            functions[row].extrapolate = False
        return functions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute Harrell's C: the share of comparable pairs that `predict` orders rightly."""
        table = self._new_table(X)
        y, weights = read_times(self, y, table), read_weights(sample_weight, len(table))
        obs = self.fit_.outcome.read(table, y=y, weights=weights, need_y=True)
        risk = np.exp(self.fit_.mean_linear_predictor(table).clip(-700, 700))
        return by_rank(harrells_pairs(self.fit_.family, obs), obs.weights, risk).value
