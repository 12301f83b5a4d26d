"""How often the interval of `contrast(average=True)` holds a trial's true average effect.

python -m benchmarks.average_effects [runs]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms

ROWS = 400


def risks(table: pd.DataFrame, treated) -> pd.Series:
    return expit(-1 + 1.2 * table.a - 0.8 * table.b - 0.7 * treated)


def patients(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(rng.normal(size=(rows, 5)), columns=[*"abcde"])
    table["treated"] = rng.integers(2, size=rows)
    return table.assign(y=rng.binomial(1, risks(table, table.treated)))


def truths(table: pd.DataFrame) -> dict[str, float]:
    without, given = (risks(table, treated).mean() for treated in (0, 1))
    return {"mean": given - without, "ratio": given / without}


def one_run(population: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
    trial, found = patients(ROWS, rng), {}
    model = pms.Model.from_formula("y ~ .", trial, unpenalized=["treated"])
    fit = model.fit("gibbs", draws=400, chains=2, thin=1, seed=rng, progress=False, n_jobs=1)
    for scale, truth in truths(trial).items():
        row = fit.contrast(treated=(0, 1), average=True, scale=scale).iloc[0]
        found[row.measure] = {
            "truth": truth,
            "estimate": row.estimate,
            "covers the trial's": float(row.lower <= truth <= row.upper),
            "covers the population's": float(row.lower <= population[scale] <= row.upper),
        }
    return pd.DataFrame(found).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", pms.SamplingWarning)
    runs, rng = int(sys.argv[1]) if sys.argv[1:] else 300, np.random.default_rng(0)
    population = truths(patients(10**6, rng))
    print(f"Means of {runs} trials of {ROWS} patients, with 95% intervals")
    print((sum(one_run(population, rng) for _ in range(runs)) / runs).round(3).to_string())
