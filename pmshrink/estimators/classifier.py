"""Shrinkage logistic regression for two classes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.estimators.base import ShrinkageEstimator
from pmshrink.estimators.inputs import read_outcome, seed_from
from pmshrink.priors import Prior


class ShrinkageClassifier(ClassifierMixin, ShrinkageEstimator):
    """Bayesian logistic regression with a shrinkage prior, as a binary scikit-learn classifier.

    Parameters
    ----------
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : sequence of str or int
        Columns that are not shrunk, by name or position.
    unpenalized_scale, weight_type, standardize, missing, unseen
        As for :class:`pmshrink.Model`.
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
    classes_ : numpy.ndarray
        The two labels, sorted. The second is the event.
    coef_ : numpy.ndarray
        One row, with a posterior mean log odds ratio for each column of ``X``, in its units. A
        factor of three or more levels has its highest level's effect less its lowest's;
        ``fit_.params`` has every contrast.
    coef_names_ : numpy.ndarray
        Their names.
    intercept_ : numpy.ndarray
        The intercept's posterior mean, of shape (1,).
    """

    def __init__(
        self,
        *,
        prior: Prior | None = None,
        unpenalized: Any = (),
        unpenalized_scale: float = 5,
        weight_type: str | None = None,
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "raise",
        method: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        fit_options: Mapping[str, Any] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The predictors. Text and categorical columns become factors.
        y : array
            Labels of two classes.
        sample_weight : array, optional
            How much each row counts; see ``weight_type``.

        Returns
        -------
        self
        """
        table = self._training_table(X)
        outcome = read_outcome(self, y, table)
        labels = outcome.to_numpy()
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes):,} classes: "
                f"{listed(classes)}. Wrap the classifier in OneVsRestClassifier."
            )
        model = self._model(table, outcome, sample_weight, family="binomial", event=classes[-1])
        self.fit_ = fit = self._sample(model, seed_from(self.random_state))
        intercept, slopes, self.coef_names_ = self._coefficients(fit, fit)
        self.classes_, self.intercept_, self.coef_ = classes, np.array([intercept]), slopes[None]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of each row's posterior mean probability of ``classes_[1]``.

        It is nearer 0 than ``X @ coef_.T + intercept_``, which ignores the uncertainty.
        """
        table = self._new_table(X)
        # From both classes' log probabilities, so that it stays finite where one rounds to 1.
        other, event = (
            self.fit_.log_density(table, self.classes_[[at]].repeat(len(table))).to_numpy()
            for at in (0, 1)
        )
        odds: Floats = event - other
        return odds

    def predict_proba(self, X: Any) -> Floats:
        """Posterior mean probabilities, with a column for each of ``classes_``."""
        probabilities: Floats = expit(np.outer(self.decision_function(X), [-1, 1]))
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        logs: Floats = log_expit(np.outer(self.decision_function(X), [-1, 1]))
        return logs

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class of each row."""
        is_event = self.decision_function(X) > 0
        return np.asarray(self.classes_[is_event.astype(int)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
