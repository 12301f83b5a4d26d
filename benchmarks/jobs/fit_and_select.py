"""Time default fits and selections of a pickled study, under whichever pmshrink is on the path.

Arguments: the file, which holds `Model`'s arguments by name, and the number of seeds.
"""

import json
import resource
import sys
import time
import warnings

import pandas as pd

import pmshrink as pms

study = pd.read_pickle(sys.argv[1])
Model, select = pms.Model, pms.select
for late in ("pmshrink.fit", "pmshrink.refit", "scipy.stats", "sklearn.model_selection"):
    __import__(late)  # imports are not timed


def run(seed: int) -> dict[str, float]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        start = time.perf_counter()
        fit = Model(**study).fit(seed=seed, progress=False)
        fitted = time.perf_counter()
        size = select(fit, seed=seed, progress=False).suggest_size()
        end = time.perf_counter()
    return {
        "fit": fitted - start,
        "select": end - fitted,
        "total": end - start,
        "size": size,
        "converged": not any(warning.category is pms.SamplingWarning for warning in caught),
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }


print(json.dumps([run(1 + seed) for seed in range(int(sys.argv[2]))]))
