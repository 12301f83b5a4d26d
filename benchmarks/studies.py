"""Real studies, split into the rows that every method is given and those that judge it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.model_selection import KFold, StratifiedKFold
from sksurv.metrics import concordance_index_censored

import pmshrink as pms
from benchmarks.common import load_survival, read
from benchmarks.problems import censored_times
from pmshrink._base.arrays import Floats

#: The family of each wide study on which constants may be chosen.
TUNING = {
    "riboflavin": "gaussian",
    "cookie": "gaussian",
    "ovarian": "binomial",
    "gravier": "binomial",
    "srbct": "multinomial",
    "breast_tcga": "multinomial",
    "sorlie": "survival",
}
#: The other wide studies only judge.
JUDGING = {
    "wheat": "gaussian",
    "eyedata": "gaussian",
    "west": "binomial",
    "cervical": "ordinal",
    "glioma": "multinomial",
    "dlbcl": "survival",
    "chop": "survival",
}
TALL = {"diabetes": "gaussian", "heart": "binomial", "sonar": "binomial", "pbc": "survival"}
FAMILIES = TUNING | JUDGING | TALL
OUTER_FOLDS = 5
#: A shorter fit, as there are many of them. Its refits are those of a default fit.
SHORT_CHAINS = {"method": "gibbs", "chains": 2, "draws": 200}


class Split(NamedTuple):
    family: str
    X: pd.DataFrame
    #: Classes are coded from 0. For survival, the time and the status are its columns.
    y: Floats
    new: pd.DataFrame
    new_y: Floats

    def model(self, **options: Any) -> pms.Model:
        if self.family == "survival":
            return pms.Model(self.X, self.y[:, 0], status=self.y[:, 1], **options)
        return pms.Model(self.X, self.y, family=self.family, **options)

    def predicted_by(self, result: pms.Fit | pms.Submodel) -> Floats:
        """The new rows' means or chances; for survival, their log relative hazards."""
        if self.family == "survival":
            return result.mean_linear_predictor(self.new)
        return result.predict(self.new).to_numpy()

    def error(self, predicted: Floats) -> float:
        """The mean squared error, the log loss, or minus Cox's log partial likelihood an event."""
        y = self.new_y
        if self.family == "gaussian":
            return float(np.mean((y - predicted) ** 2))
        if self.family == "survival":
            at_risk, died = y[:, 0] >= y[y[:, 1] == 1, :1], y[:, 1] == 1
            return float(np.mean(logsumexp(predicted[None], axis=1, b=at_risk) - predicted[died]))
        own = _by_class(predicted)[np.arange(len(y)), y.astype(int)]
        # As in cv.glmnet, no one row may cost more than a probability of 1e-5 does.
        return float(-np.log(own.clip(min=1e-5)).mean())

    def accuracy(self, predicted: Floats) -> float:
        """The share of classes that are right, or Harrell's C. A Gaussian outcome has none."""
        y = self.new_y
        if self.family == "gaussian":
            return np.nan
        if self.family == "survival":
            return concordance_index_censored(y[:, 1] == 1, y[:, 0], predicted)[0]
        return float(np.mean(_by_class(predicted).argmax(axis=1) == y))


def _by_class(chances: Floats) -> Floats:
    return chances if chances.ndim > 1 else np.column_stack([1 - chances, chances])


def splits(name: str) -> Iterator[Split]:
    """A study's outer folds."""
    (X, y), family = real(name), FAMILIES[name]
    kind = KFold if family == "gaussian" else StratifiedKFold
    folds = kind(OUTER_FOLDS, shuffle=True, random_state=0)
    for train, held in folds.split(X, y if y.ndim == 1 else y[:, 1]):
        yield Split(family, X.iloc[train], y[train], X.iloc[held], y[held])


def real(name: str) -> tuple[pd.DataFrame, Floats]:
    """A study's predictors, and its outcome as `Split` holds it."""
    if FAMILIES[name] == "survival":
        X, *y = load_survival(name)
        return X, np.column_stack(y)
    X = read(name)
    y = X.pop("y" if "y" in X else X.columns[0]).to_numpy()
    return X, y if FAMILIES[name] == "gaussian" else 1.0 * np.unique(y, return_inverse=True)[1]


def modules(
    rows: int, columns: int, size: int, correlation: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Columns in blocks of this size, which correlate within a block."""
    shared = rng.normal(size=(rows, columns // size)).repeat(size, axis=1)
    X = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=shared.shape)
    return pd.DataFrame(X).add_prefix("x")


def outcome(family: str, eta: Floats, rng: np.random.Generator) -> Floats:
    if family == "survival":
        return np.column_stack(censored_times(eta, rng))
    return rng.normal(eta) if family == "gaussian" else 1.0 * rng.binomial(1, expit(eta))
