"""Wide studies, split into the rows that every method is given and those that judge it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

import pmshrink as pms
from benchmarks.common import load, load_survival, read
from benchmarks.problems import censored_times
from pmshrink._base.arrays import Floats

REAL = {"riboflavin": "gaussian", "ovarian": "binomial", "srbct": "binomial", "sorlie": "survival"}
#: The family, and how many columns have effects.
SIMULATED = {
    "sparse linear": ("gaussian", 5),
    "sparse logistic": ("binomial", 5),
    "many linear": ("gaussian", 60),
    "many logistic": ("binomial", 60),
}
ROWS, COLUMNS, FRESH, MODULE = 100, 1000, 2000, 10


class Split(NamedTuple):
    family: str
    X: pd.DataFrame
    #: For survival, with the time and the status as columns.
    y: Floats
    new: pd.DataFrame
    new_y: Floats

    def model(self) -> pms.Model:
        if self.family == "survival":
            return pms.Model(self.X, self.y[:, 0], status=self.y[:, 1])
        return pms.Model(self.X, self.y, family=self.family)

    def error_of(self, result: pms.Fit | pms.Submodel) -> float:
        if self.family == "survival":
            return self.error(result.mean_linear_predictor(self.new))
        return self.error(result.family.link(result.predict(self.new).to_numpy()))

    def error(self, eta: Floats) -> float:
        """The mean squared error, the log loss, or minus Cox's log partial likelihood an event."""
        y = self.new_y
        if self.family == "gaussian":
            return float(np.mean((y - eta) ** 2))
        if self.family == "binomial":
            # As in cv.glmnet, no one row may cost more than a probability of 1e-5 does.
            return float(-np.log(expit((2 * y - 1) * eta).clip(min=1e-5)).mean())
        at_risk = y[:, 0] >= y[y[:, 1] == 1, :1]
        return float(np.mean(logsumexp(eta[None], axis=1, b=at_risk) - eta[y[:, 1] == 1]))


def splits(name: str, repeats: int) -> Iterator[Split]:
    """Five outer folds for each repeat; or as many simulations, each judged on fresh rows."""
    if name in SIMULATED:
        family, count = SIMULATED[name]
        for seed in range(5 * repeats):
            rng = np.random.default_rng([14, count, len(family), seed])
            X = modules(ROWS + FRESH, COLUMNS, MODULE, 0.7, rng)
            eta = X.iloc[:, rng.choice(COLUMNS, count, replace=False)] @ rng.choice([-1, 1], count)
            y = outcome(
                family, eta.to_numpy() / eta.std() * (2 if family == "gaussian" else 3), rng
            )
            yield Split(family, X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:])
        return
    X, y = real(name)
    kind = RepeatedKFold if REAL[name] == "gaussian" else RepeatedStratifiedKFold
    folds = kind(n_splits=5, n_repeats=repeats, random_state=0)
    for train, held in folds.split(X, y if y.ndim == 1 else y[:, 1]):
        yield Split(REAL[name], X.iloc[train], y[train], X.iloc[held], y[held])


def real(name: str) -> tuple[pd.DataFrame, Floats]:
    if name == "sorlie":
        X, *y = load_survival(name)
        return X, np.column_stack(y)
    if name == "srbct":
        X = read(name)
        return X, 1.0 * (X.pop("class") == "EWS").to_numpy()
    X, y = load(name)
    return X, y.to_numpy(float)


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
