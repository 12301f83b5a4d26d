"""Shrinkage regression for measurements and counts."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin

from pmshrink._base.arrays import Floats
from pmshrink._base.options import one_of
from pmshrink.estimators.base import ShrinkageEstimator
from pmshrink.estimators.inputs import read_outcome, seed_from
from pmshrink.families import FAMILIES

_OUTCOMES = "measurements", "counts"
_FAMILIES = [name for name, family in FAMILIES.items() if family.outcome_type.name in _OUTCOMES]


@dataclass(kw_only=True, eq=False, repr=False)
class ShrinkageRegressor(RegressorMixin, ShrinkageEstimator):
    """Bayesian regression with a shrinkage prior, as a scikit-learn regressor.

    Parameters
    ----------
    family : str
        One of the :ref:`families <families>` for measurements or counts.
    offset : str, optional
        A column of ``X``, or an expression such as ``"log(days)"``, that is added to the linear
        predictor. The column is then no predictor.
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : sequence of str or int
        Columns that are not shrunk, by name or position.
    blocks : dict, optional
        As for :class:`pmshrink.Model`. Columns may also be given by position.
    unpenalized_scale, sigma_scale, standardize, missing, unseen
        As for :class:`pmshrink.Model`.
    weight_type : str, optional
        What ``sample_weight`` means, as for :class:`pmshrink.Model`. By default a weight counts as
        that many copies in the fit, as in scikit-learn, but validation holds out whole rows.
    method, draws, chains
        As for :meth:`pmshrink.Model.fit`.
    fit_options : dict, optional
        The method's own options, such as ``{"tune": 500}``.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
        An integer repeats a result.
    n_jobs : int, optional
        The cores to use. As in scikit-learn, None is one and -1 is all.
    progress : bool
        Show progress bars.

    Attributes
    ----------
    fit_ : Fit
        The posterior, for summaries, intervals, plots, selection and saving. Pickling leaves
        out its training rows.
    coef_ : numpy.ndarray
        A posterior mean for each column of ``X``, in its units. A factor of three or more levels
        has its highest level's effect less its lowest's; ``fit_.params`` has every contrast.
    coef_names_ : numpy.ndarray
        Their names.
    intercept_ : float
        The intercept's posterior mean.
    """

    family: str = "gaussian"
    offset: str | None = None
    sigma_scale: float = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The predictors. Text and categorical columns become factors.
        y : array
            The outcome.
        sample_weight : array, optional
            How much each row counts; see ``weight_type``.

        Returns
        -------
        self
        """
        table = self._training_table(X)
        outcome, family = read_outcome(self, y, table), one_of("family", self.family, _FAMILIES)
        own = {"family": family, "offset": self.offset, "sigma_scale": self.sigma_scale}
        model = self._model(table, outcome, sample_weight, **own)
        fit = self._sample(model, seed_from(self.random_state))
        self.intercept_ = self._keep(fit, fit)
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the posterior mean outcome of each row of ``X``."""
        table = self._new_table(X)
        means: Floats = self.fit_.predict(table).to_numpy(copy=True)
        return means
