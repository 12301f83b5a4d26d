"""Shrinkage logistic regression for any number of classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from pmshrink._base.arrays import Floats
from pmshrink._base.options import one_of
from pmshrink.estimators.base import ShrinkageEstimator
from pmshrink.estimators.classes import CLASS_FAMILIES, Labelled, by_class
from pmshrink.estimators.inputs import read_outcome, seed_from


@dataclass(kw_only=True, eq=False, repr=False)
class ShrinkageClassifier(ClassifierMixin, ShrinkageEstimator):
    """Bayesian logistic regression with a shrinkage prior, as a scikit-learn classifier.

    Parameters
    ----------
    family : {"binomial", "multinomial", "ordinal"}, optional
        By default binomial for two classes. For more it is multinomial, or ordinal if ``y`` is an
        ordered pandas categorical.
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
        The labels, sorted. Of two, the second is the event.
    coef_ : numpy.ndarray
        A posterior mean log odds ratio for each column of ``X``, in its units: one row, or for a
        multinomial model a row for each class, and those average 0. A factor of three or more
        levels has its highest level's effect less its lowest's; ``fit_.params`` has every contrast.
        The odds are those of the event, or with three or more grades of a higher one.
    coef_names_ : numpy.ndarray
        Their names.
    intercept_ : numpy.ndarray
        The posterior mean intercept of each row of ``coef_``. For three or more grades it is 0:
        see ``fit_.cutpoints``.
    """

    family: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The predictors. Text and categorical columns become factors.
        y : array
            The labels of the classes.
        sample_weight : array, optional
            How much each row counts; see ``weight_type``.

        Returns
        -------
        self
        """
        table = self._training_table(X)
        outcome = read_outcome(self, y, table)
        check_classification_targets(outcome.to_numpy())
        labelled = Labelled.of(outcome, one_of("family", self.family, [*CLASS_FAMILIES, None]))
        _, outcome, family, event = labelled
        model = self._model(table, outcome, sample_weight, family=family, event=event)
        fit = self._sample(model, seed_from(self.random_state))
        self.intercept_ = np.atleast_1d(self._keep(fit, fit, labelled))
        self.coef_ = np.atleast_2d(self.coef_)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Predict log probabilities; with two classes, the log odds of ``classes_[1]``.

        Those are nearer 0 than ``X @ coef_.T + intercept_``, which ignores the uncertainty.
        """
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict_proba(self, X: Any) -> Floats:
        """Predict posterior mean probabilities, with a column for each of ``classes_``."""
        probabilities: Floats = softmax(self.predict_log_proba(X), axis=1)
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the logarithms of the probabilities of ``predict_proba``."""
        table = self._new_table(X)
        if self.fit_.family.classes:
            chances = by_class(self.classes_, self.fit_, self.fit_.predict(table).to_numpy())
            return np.log(chances.clip(min=np.finfo(float).tiny))
        # From both classes' log probabilities, so that it stays finite where one rounds to 1.
        both = [self.fit_.log_density(table, self.classes_[[k]].repeat(len(table))) for k in (0, 1)]
        logs: Floats = log_softmax(np.column_stack(both), axis=1)
        return logs

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
