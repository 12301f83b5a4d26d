"""Simulated problems whose reference is a ridge regression in closed form, so nothing samples."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import pmshrink as pms
from pmshrink._base.options import draw_seed
from pmshrink.selection.clusters import cluster_labels
from pmshrink.selection.space import TermSpace
from tests.selection import plain

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial"]
PHI = 4.0


@dataclass
class Case:
    family: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    trials: np.ndarray
    draws: int
    prior_sd: float
    eta: np.ndarray = None
    dispersion: np.ndarray = None

    @property
    def mass(self):
        return self.weights * self.trials

    def refit(self, rows, seed):
        """Draws from the Laplace approximation to a ridge regression on these rows."""
        rng, Z = np.random.default_rng(seed), plain.with_intercept(self.X, range(self.X.shape[1]))
        precision = np.diag([0.01] + [self.prior_sd**-2] * self.X.shape[1])
        beta, mass, y = np.zeros(Z.shape[1]), self.mass[rows], (self.y / self.trials)[rows]
        for _ in range(40):
            mu = plain.mean(self.family, Z[rows] @ beta + self.offset[rows])
            factor, weight = (
                (1, 1) if self.family == "gaussian" else plain.irls_weights(self.family, mu, PHI)
            )
            hessian = Z[rows].T * (mass * weight) @ Z[rows] + precision
            step = np.linalg.solve(
                hessian, Z[rows].T @ (mass * factor * (y - mu)) - precision @ beta
            )
            beta += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-12:
                break
        draws = rng.multivariate_normal(beta, np.linalg.inv(hessian), self.draws, method="cholesky")
        centre = {"gaussian": 1, "negative_binomial": PHI}.get(self.family)
        dispersion = None if centre is None else centre * rng.lognormal(0, 0.07, self.draws)
        return draws @ Z.T + self.offset, dispersion

    def fitted(self, **changes):
        case = replace(self, **changes)
        case.eta, case.dispersion = case.refit(np.arange(len(case.y)), 0)
        return case

    def reference(self, X=None, **options):
        given = {"weights": self.weights, "offset": self.offset, "dispersion": self.dispersion}
        given["weight_type"] = "frequency"
        if self.trials.max() > 1:
            given["trials"] = self.trials
        X = self.X if X is None else X
        return pms.Reference(X, self.y, self.eta, family=self.family, **given | options)


def simulate(family, rows=60, columns=6, draws=120, seed=0, extras=False, signal=1.0, prior_sd=0.7):
    """With `extras`, the rows have whole-number weights, offsets and (binomial) trials."""
    rng = np.random.default_rng(seed)
    X = 0.8 * rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(rows, 1))
    weights, offset, trials = np.ones(rows), np.zeros(rows), np.ones(rows)
    if extras:
        weights, offset = rng.integers(1, 4, rows).astype(float), rng.normal(0, 0.4, rows)
        trials = rng.integers(1, 5, rows).astype(float) if family == "binomial" else trials
    beta = signal * 0.8 * (-0.6) ** np.arange(columns)
    mu = plain.mean(family, 0.3 + X @ beta + offset)
    y = plain.distribution(family, mu, 1 if family == "gaussian" else PHI, trials).rvs(
        random_state=rng
    )
    return Case(family, X, y.astype(float), weights, offset, trials, draws, prior_sd).fitted()


def select(source, **options):
    return pms.select(source, **{"seed": 1, "progress": False, "n_jobs": 1} | options)


def labels_used(reference, clusters, seed=1):
    """The clusters that `select` finds under this seed."""
    rng = np.random.default_rng(draw_seed(np.random.default_rng(seed))).spawn(2)[0]
    return cluster_labels(TermSpace(reference.dataset, ()), reference.draws, clusters, rng)


def names(columns):
    return [f"x{j}" for j in columns]


def projpred_case(shared, name):
    """The reference that projpred was given, and its answers."""
    data = pd.read_csv(shared(f"data/{name}.csv"))
    draws = pd.read_csv(shared(f"expected/{name}_draws.csv"))
    y = data.pop("siri" if name == "bodyfat" else "y")
    eta = draws[["Intercept"]].to_numpy() + draws[data.columns].to_numpy() @ data.to_numpy().T
    family = "gaussian" if "sigma" in draws else "binomial"
    reference = pms.Reference(data, y, eta, family=family, dispersion=draws.get("sigma"))
    return reference, json.loads(shared(f"expected/{name}_expected.json").read_text())
