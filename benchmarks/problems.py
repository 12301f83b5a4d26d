"""Simulated data, and reference draws that every contender is given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from pmshrink._base.arrays import Floats

SIGNALS = np.array([1.0, -0.8, 0.7, -0.6, 0.5])


def simulate(
    family: str,
    rows: int,
    columns: int,
    rng: np.random.Generator,
    signals: Floats = SIGNALS,
    correlation: float = 0.5,
) -> tuple[pd.DataFrame, Floats]:
    """Equally correlated columns, of which the first few matter."""
    X = np.sqrt(1 - correlation) * rng.normal(size=(rows, columns))
    X += np.sqrt(correlation) * rng.normal(size=(rows, 1))
    eta = X[:, : len(signals)] @ signals
    outcomes = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame(X).add_prefix("x"), outcomes[family]()


def censored_times(eta: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Weibull times under these log hazard ratios, and the status. About 40% are censored."""
    event, censoring = (
        rng.weibull(1.5, len(eta)) * np.exp(-eta / 1.5),
        rng.uniform(0, 2.5, len(eta)),
    )
    return np.minimum(event, censoring), 1.0 * (event <= censoring)


@dataclass(frozen=True)
class Problem:
    name: str
    family: str
    X: pd.DataFrame
    y: Floats
    #: The posterior's coefficients, `Intercept` first.
    draws: pd.DataFrame

    @classmethod
    def fitted(cls, name: str, family: str, X: pd.DataFrame, y: Floats) -> "Problem":
        """4,000 draws under the default regularized horseshoe."""
        method = "nuts" if family == "poisson" else "gibbs"
        fit = pms.Model(X, y, family=family).fit(method, seed=1, progress=False)
        return cls(name, family, X, np.asarray(y), fit.draws)

    @classmethod
    def simulated(cls, family: str, rows: int, columns: int) -> "Problem":
        data = simulate(family, rows, columns, np.random.default_rng(1))
        return cls.fitted(f"{family} {rows} x {columns}", family, *data)

    def eta(self) -> Floats:
        draws = self.draws.to_numpy()
        return draws[:, :1] + draws[:, 1:] @ self.X.to_numpy(float).T

    def reference(self) -> pms.Reference:
        return pms.Reference(self.X, self.y, self.eta(), family=self.family)
