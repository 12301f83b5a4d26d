"""Survival models: `python -m benchmarks.survival [time] [honesty]`.

time: the whole job beside a logistic one on the same columns.
honesty: twenty simulations of noise and of real effects, each scored on 10,000 fresh rows.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from benchmarks.common import load_survival, timed
from benchmarks.problems import SIGNALS, censored_times, simulate

SHAPES = (150, 40), (300, 20), (700, 10), (3000, 25)
SIMULATIONS, ROWS, COLUMNS, FRESH = 20, 150, 50, 10_000
QUIET = {"seed": 1, "progress": False}


def whole_job(X: pd.DataFrame, y: np.ndarray, **status: np.ndarray) -> pms.Selection:
    fit = pms.Model(X, y, **status).fit(**QUIET)
    if trouble := fit.diagnostics["trouble"]:
        print("   ", *trouble)
    return pms.select(fit, **QUIET)


def time() -> None:
    def compare(name: str, X: pd.DataFrame, times: np.ndarray, status: np.ndarray, y: np.ndarray):
        ours, found = timed(lambda: whole_job(X, times, status=status))
        theirs, other = timed(lambda: whole_job(X, y))
        ran = f"{found.validation}, {other.validation}"
        print(f"{name:12} {ours:6.2f} s, logistic {theirs:6.2f} s: {ours / theirs:.2f} ({ran})")

    whole_job(*simulate("binomial", 50, 5, np.random.default_rng(0)))  # for the imports
    for rows, columns in SHAPES:
        rng = np.random.default_rng([13, rows, columns])
        X, _ = simulate("binomial", rows, columns, rng)
        eta = X.iloc[:, :5].to_numpy() @ SIGNALS
        compare(f"{rows} x {columns}", X, *censored_times(eta, rng), rng.binomial(1, expit(eta)))
    for name in ("pbc", "gbsg", "rotterdam"):
        X, times, status = load_survival(name)
        compare(name, X, times, status, status)


def honesty() -> None:
    def simulation(signals: np.ndarray, seed: int) -> dict[str, float]:
        rng = np.random.default_rng([13, seed, int(signals.any())])
        X, _ = simulate("binomial", ROWS + FRESH, COLUMNS, rng)
        times, status = censored_times(X.iloc[:, :5].to_numpy() @ signals, rng)
        selection = whole_job(X[:ROWS], times[:ROWS], status=status[:ROWS])
        small = selection.submodel()
        fresh = pms.evaluate(small, X[ROWS:], times[ROWS:], status=status[ROWS:]).table
        reported = selection.table.loc[small.size]
        elpd = reported.elpd / ROWS - fresh.estimate["elpd"] / FRESH
        c_index = reported.c_index - fresh.estimate["c_index"]
        # The selection's table gives C no standard error, but `evaluate` does.
        own = pms.evaluate(small, **QUIET).table.loc["c_index"]
        gap = own.estimate - fresh.estimate["c_index"]
        return {
            "size 0": small.size == 0,
            "size": small.size,
            "elpd optimism a row": elpd,
            "elpd within 2 SE": abs(elpd) <= 2 * reported.elpd_se / ROWS,
            "C optimism": c_index,
            "evaluate's C optimism": gap,
            "evaluate's C within 2 SE": abs(gap) <= 2 * own.se,
        }

    for name, signals in {"noise": 0 * SIGNALS, "signals": SIGNALS}.items():
        runs = pd.DataFrame([simulation(signals, seed) for seed in range(SIMULATIONS)], dtype=float)
        print(f"\n{name}\n{runs.agg(['mean', 'sem', 'sum']).T.round(4).to_string()}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"time": time, "honesty": honesty}
    for part in sys.argv[1:] or parts:
        parts[part]()
