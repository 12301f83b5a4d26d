"""The suggested submodel's held-out score under LOO and K-fold, on shapes where LOO is slow."""

import sys
import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import pmshrink as pms
from benchmarks.common import load
from benchmarks.problems import simulate

SHAPES = {"gaussian": (2000, 30), "binomial": (150, 40)}
NEW_ROWS = 2000


def splits(name: str) -> Iterator[tuple[pd.DataFrame, pd.Series, np.ndarray, np.ndarray]]:
    if name not in SHAPES:
        X, y = load(name)
        yield from ((X, y, *split) for split in KFold(5, shuffle=True, random_state=0).split(X))
        return
    rows, columns = SHAPES[name]
    for seed in range(5):
        X, outcome = simulate(name, rows + NEW_ROWS, columns, np.random.default_rng(seed))
        yield X, pd.Series(outcome), np.arange(rows), rows + np.arange(NEW_ROWS)


def compare(name: str) -> pd.DataFrame:
    results = []
    for X, y, train, held in splits(name):
        fit = pms.Model(X.iloc[train], y.iloc[train]).fit(seed=1, progress=False, n_jobs=1)
        for method in ("loo", "kfold"):
            start = time.process_time()
            found = pms.select(fit, validate=method, seed=1, progress=False, n_jobs=1)
            seconds, submodel = time.process_time() - start, found.submodel()
            score = submodel.log_density(X.iloc[held], y.iloc[held]).mean()
            results.append((method, submodel.size, score, seconds))
    table = pd.DataFrame(results, columns=["method", "terms", "elpd_per_row", "cpu_seconds"])
    scores = table["elpd_per_row"].to_numpy().reshape(-1, 2)
    table["diff"] = (scores - scores[:, :1]).ravel()
    by_method = table.groupby("method", sort=False)
    return by_method.mean().assign(diff_se=by_method["diff"].sem())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or [*SHAPES, "sonar"]:
        print(f"\n{name}\n{compare(name).round(4).to_string()}", flush=True)
