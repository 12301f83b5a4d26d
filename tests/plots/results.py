"""Results to plot, made without sampling."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from pmshrink import Fit, Model, select
from tests.fakes import fake_fit, simulated_fit

HOSTILE = ["$x^$", "_first", "cost $ or $", "a\\b\\$", "<script>&", "two\nlines", "50% _x_"]
LONG = [f"serum concentration of the marker {n} at the first visit (mg/dl)" for n in "ABCDEFG"]


@cache
def small_fit(family="gaussian"):
    return simulated_fit(family)[0]


@cache
def named_fit(names, rows=150):
    """Effects of falling size and alternating sign, in the order of the names."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(rows, len(names))), columns=list(names))
    beta = 2 * (-0.7) ** np.arange(len(names))
    y = pd.Series(X @ beta + rng.normal(size=rows), name="$y_$")
    return fake_fit(Model(X, y), draws=100, tau=np.abs(beta) + 0.01)


def numbered(count):
    return tuple(f"gene{number}" for number in range(count))


@cache
def selection_of(fit, max_size=None, validate="loo"):
    return select(fit, max_size=max_size, validate=validate, seed=1, progress=False, n_jobs=1)


def advi_fit(ends=(-200.0, -200.4, -203.0), status=None, best=0):
    """Runs that climb from far below to these ends."""
    rng, fit = np.random.default_rng(0), small_fit()
    runs = []
    for run, end in enumerate(ends):
        steps = np.arange(1, 41 + 3 * run)
        elbo = end - 1e5 * 0.5**steps + rng.normal(0, 0.1, len(steps))
        runs.append(pd.DataFrame({"run": run, "iteration": 200 * steps, "elbo": elbo}))
    posterior = replace(
        fit.posterior,
        approximate=True,
        elbo=pd.concat(runs, ignore_index=True).assign(elbo_se=0.1),
        diagnostics={"best_run": best, "status": np.array(status or ["converged"] * len(ends))},
    )
    return Fit(fit.model, posterior, method="advi", settings=fit.settings, options={})
