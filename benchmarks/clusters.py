"""What the number of clusters does to a plain search's time, and to held-out scores.

One fit to each of five outer folds serves every count. A row's score is its log predictive
density, averaged over the sizes from 1 to 20, and counts are compared row by row.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import pmshrink as pms
from benchmarks.common import load
from benchmarks.problems import simulate

COUNTS = (20, 5, 1)
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
REAL = ("heart", "diabetes", "bodyfat", "sonar", "ovarian", "riboflavin")
SIMULATED = {"gaussian": (100, 300), "binomial": (200, 100)}


def compare(name: str) -> pd.DataFrame:
    if name in SIMULATED:
        X, outcome = simulate(name, *SIMULATED[name], np.random.default_rng(1))
        y = pd.Series(outcome)
    else:
        X, y = load(name)
    scores, seconds = np.empty((len(COUNTS), len(y))), np.zeros(len(COUNTS))
    for train, held in KFold(5, shuffle=True, random_state=0).split(X):
        model = pms.Model(X.iloc[train], y.iloc[train])
        fit = model.fit("gibbs", draws=500, chains=2, thin=2, **QUIET)
        for at, count in enumerate(COUNTS):
            start = time.process_time()
            found = pms.select(fit, search="plain", validate=None, clusters=count, **QUIET)
            seconds[at] += time.process_time() - start
            submodels = map(found.submodel, range(1, len(found.ranking) + 1))
            each = [s.log_density(X.iloc[held], y.iloc[held]) for s in submodels]
            scores[at, held] = np.mean(each, axis=0)
    gains = scores - scores[0]
    columns = {
        "elpd": scores.sum(axis=1),
        "elpd_diff": gains.sum(axis=1),
        "diff_se": gains.std(axis=1, ddof=1) * np.sqrt(len(y)),
        "cpu_seconds": seconds / 5,
    }
    return pd.DataFrame(columns, pd.Index(COUNTS, name="clusters"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or [*REAL, *SIMULATED]:
        print(f"\n{name}\n{compare(name).round(2).to_string()}", flush=True)
