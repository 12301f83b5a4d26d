"""Fits of tall data with few columns: `python -m benchmarks.tall [exact] [flat] [imputed] [rare]`.

Needs a quiet machine.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from benchmarks.cohort import Cohort
from benchmarks.common import load_survival, timed

QUIET = {"seed": 1, "progress": False}


def awkward_model(family: str) -> pms.Model:
    """Make a model with a log-normal column, and one whose five carriers have no event."""
    cohort = Cohort(30, 1)
    X = pd.DataFrame(cohort.markers(2000)).add_prefix("x")
    outcomes = cohort.outcomes(X.to_numpy())
    is_well = (outcomes["binomial"]["y"] == 0) & ~outcomes["survival"]["status"]
    X = X.assign(x0=np.exp(X.x0), x1=is_well & (is_well.cumsum() <= 5))
    return pms.Model(X, **outcomes[family])


def exact() -> None:
    """Compare long runs of Gibbs and NUTS, on columns that suit a Gaussian surrogate badly."""
    for family in "binomial", "survival":
        model = awkward_model(family)
        gibbs = model.fit(method="gibbs", draws=10_000, thin=2, **QUIET)
        nuts = model.fit(method="nuts", draws=5000, **QUIET)
        ours, theirs = (fit.parameters.slopes[..., 0] for fit in (gibbs, nuts))
        gaps = np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)
        errors = np.abs(ours.std(axis=0) / theirs.std(axis=0) - 1)
        for name, at in ("log-normal", 0), ("five carriers", 1), ("worst", slice(None)):
            print(f"{family}, {name}: mean {gaps[at].max():.3f} SD, SD {errors[at].max():.1%}")


def flat() -> None:
    X, times, status = load_survival("rotterdam")
    seconds, _ = timed(lambda: pms.Model(X, times, status=status, prior=pms.Flat()).fit(**QUIET))
    print(f"Flat on Rotterdam: {seconds:.1f} s")


def whole_job(name: str, X: pd.DataFrame, y: np.ndarray, **options: str) -> None:
    fitting, fit = timed(lambda: pms.Model(X, y, **options).fit(**QUIET))
    selecting, _ = timed(lambda: pms.select(fit, **QUIET))
    print(f"{name}: fit {fitting:.1f} s, select {selecting:.1f} s", *fit.diagnostics["trouble"])


def imputed() -> None:
    """Time a logistic job in which four columns each lack a tenth of their values."""
    cohort = Cohort(20, 1)
    y = cohort.outcomes(X := cohort.markers(50_000))["binomial"]["y"]
    X[:, :4][cohort.rng.random((len(X), 4)) < 0.1] = np.nan
    whole_job("50,000 x 20, imputed", pd.DataFrame(X).add_prefix("x"), y, missing="multiple")


def rare() -> None:
    """Time a logistic job with about ten events among many columns."""
    cohort = Cohort(250, 1)
    X = pd.DataFrame(cohort.markers(2000)).add_prefix("x")
    whole_job("2,000 x 250, rare", X, cohort.rng.binomial(1, expit(X @ cohort.slopes - 5.8)))


if __name__ == "__main__":
    CHECKS = {check.__name__: check for check in (flat, imputed, rare, exact)}
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
