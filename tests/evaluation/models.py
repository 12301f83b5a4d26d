"""Models whose predictions are known, and a reference that refits in closed form."""

import numpy as np
import pandas as pd

from pmshrink import Model, Reference, Submodel
from pmshrink.results.draws import ParameterDraws

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


def fixed(formula, table, coefficients, dispersion=None, **options):
    """A submodel with one draw and no training rows."""
    dataset = Model.from_formula(formula, table, **options).dataset
    named = {each.name: np.array([dispersion]) for each in dataset.family.parameters}
    parameters = ParameterDraws.of(np.array([coefficients], float)[..., None], named)
    column_sd = np.ones(len(coefficients) - 1)
    return Submodel(dataset.design, dataset.outcome, parameters, column_sd, kl=0, forced=())


def linear_data(rows, effects, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, len(effects)))).add_prefix("x")
    return X, X.to_numpy() @ effects + rng.normal(size=rows)


def ridge_reference(X, y, precision=1.0, draws=200, refit=True):
    """The exact posterior under a flat intercept, normal slopes and sigma = 1."""
    Z = np.column_stack([np.ones(len(X)), X])
    prior = np.diag([0, *[precision] * X.shape[1]])

    def fit(rows, seed):
        covariance = np.linalg.inv(Z[rows].T @ Z[rows] + prior)
        # In pairs of opposite sign, so that the draws' mean is the posterior's.
        noise = np.random.default_rng(seed).normal(size=(draws // 2, Z.shape[1]))
        noise = np.vstack([noise, -noise]) @ np.linalg.cholesky(covariance).T
        return (covariance @ Z[rows].T @ y[rows] + noise) @ Z.T, np.ones(draws)

    eta, sigma = fit(np.arange(len(y)), 0)
    return Reference(X, y, eta, family="gaussian", dispersion=sigma, refit=fit if refit else None)


def exponential(terms, table, slopes, level):
    """Like `fixed`, for `Surv(time, died)` with a constant hazard."""
    formula = f"Surv(time, died) ~ {terms}"
    intervals = len(Model.from_formula(formula, table).dataset.family.cuts) + 1
    return fixed(formula, table, [0, *slopes], np.full(intervals, float(level)))
