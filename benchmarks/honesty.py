"""Is the reported elpd what new data gives? Twenty simulations of each setting, under defaults.

    python -m benchmarks.honesty [noise] [signals] [wide]

Optimism is the reported elpd per row at the suggested size, minus that of the suggested submodel
on 10,000 fresh rows. The unvalidated path is the full-data ranking, scored by the same LOO weights
without repeating the search, at the size that the same rule then suggests.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import norm

import pmshrink as pms
from benchmarks.problems import SIGNALS, simulate
from pmshrink.validation.psis import smoothed_weights

SIMULATIONS, ROWS, FRESH = 20, 100, 10_000
SETTINGS = {"noise": (50, 0 * SIGNALS), "signals": (50, SIGNALS), "wide": (1000, SIGNALS)}


def unvalidated(fit: pms.Fit, ranking: list[str], X: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Rows x sizes, with the reference last."""

    def log_lik(model: pms.Fit | pms.Submodel) -> np.ndarray:
        return norm.logpdf(y[:, None], model.predict_draws(X), model.dispersion)

    log_weights, reference = smoothed_weights(log_lik(fit))[0], fit.as_reference()
    path = [pms.project(reference, ranking[:k], max_draws=None) for k in range(len(ranking) + 1)]
    return pd.DataFrame([logsumexp(log_weights + log_lik(m), axis=1) for m in [*path, fit]]).T


def simulation(setting: str, seed: int) -> dict[str, float]:
    columns, signals = SETTINGS[setting]
    rng = np.random.default_rng([seed, columns, int(signals.any())])
    X, y = simulate("gaussian", ROWS, columns, rng, signals)
    new_X, new_y = simulate("gaussian", FRESH, columns, rng, signals)
    fit = pms.Model(X, y).fit(seed=rng, progress=False)
    selection = pms.select(fit, seed=rng, progress=False)
    with warnings.catch_warnings(record=True, action="always") as shortfall:
        size = selection.suggest_size()

    def on_fresh_rows(size: int) -> float:
        return selection.submodel(size).log_density(new_X, new_y).mean()

    scores = unvalidated(fit, selection.ranking, X, y)
    gaps = scores.iloc[:, :-1].sub(scores.iloc[:, -1], axis=0)
    good = (gaps.sum() + np.sqrt(ROWS) * gaps.std() >= 0) | (gaps.sum() >= -4)
    naive_size = int(good.idxmax()) if good.any() else len(selection.ranking)
    elpd, largest = selection.table["elpd"] / ROWS, len(selection.ranking)
    optimism = elpd[size] - on_fresh_rows(size)
    return {
        "K-fold ran": selection.validation == "kfold",
        "a size qualified": not shortfall,
        "suggested size 0": size == 0,
        "suggested size": size,
        "optimism": optimism,
        "optimism where K-fold ran": optimism if selection.validation == "kfold" else np.nan,
        "optimism above its own 2 SE": optimism > 2 * selection.table["elpd_se"][size] / ROWS,
        "optimism at the largest size": elpd[largest] - on_fresh_rows(largest),
        "unvalidated: suggested size 0": naive_size == 0,
        "unvalidated: optimism": scores[naive_size].mean() - on_fresh_rows(naive_size),
        "unvalidated: optimism at the largest": scores[largest].mean() - on_fresh_rows(largest),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for setting in sys.argv[1:] or SETTINGS:
        runs = pd.DataFrame([simulation(setting, seed) for seed in range(SIMULATIONS)], dtype=float)
        print(f"\n{setting}: {ROWS} rows x {SETTINGS[setting][0]:,} columns")
        print(runs.agg(["mean", "sem", "sum"]).T.round(4).to_string(), flush=True)
