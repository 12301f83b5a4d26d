"""How often the 95% intervals of `at_threshold` and `calibration_curve` hold the truth.

    python -m benchmarks.clinical [--runs 400]

The models are fixed, and scored on new rows. coverage.py measures cross-validated intervals.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from tests.evaluation.known_risks import TIME, patients
from tests.evaluation.models import exponential, fixed

THRESHOLD, POPULATION = 0.25, 10**6  # the second is a seed that no run has
MEASURES = ["sensitivity", "specificity", "ppv", "npv", "positive", "net_benefit"]


def truth(risk: np.ndarray, predicted: np.ndarray) -> pd.Series:
    risk, positive = np.asarray(risk), np.asarray(predicted) >= THRESHOLD
    found = [
        np.average(positive, weights=risk),
        np.average(~positive, weights=1 - risk),
        risk[positive].mean() if positive.any() else np.nan,
        1 - risk[~positive].mean() if not positive.all() else np.nan,
        positive.mean(),
        np.mean(positive * (risk - THRESHOLD)) / (1 - THRESHOLD),
    ]
    return pd.Series(found, MEASURES)


def covered(evaluation: pms.Evaluation, own: pd.Series, baseline: pd.Series) -> pd.Series:
    table, found = evaluation.at_threshold(THRESHOLD), []
    for prefix, value in (("", own), ("diff_", own - baseline)):
        lower, upper = table[f"{prefix}lower"], table[f"{prefix}upper"]
        found.append(1.0 * value.between(lower, upper)[lower.notna() & value.notna()])
    return pd.concat(found, keys=["own", "diff"])


def report(name: str, runs: list[pd.Series], band: list[float]) -> None:
    shares = 100 * pd.DataFrame(runs).mean()
    curve = f"; calibration band {100 * np.mean(band):.1f}%" if band else ""
    print(f"{name}: {shares.min():.1f} to {shares.max():.1f}%{curve}", flush=True)


def surveyed(seed: int) -> pd.DataFrame:
    return patients(300, seed).assign(w=np.random.default_rng([1, seed]).lognormal(size=300))


def case_control(seed: int) -> pd.DataFrame:
    table = patients(1500, seed)
    chance = np.where(table.y == 1, 0.5, 0.15)
    return table.assign(w=1 / chance)[np.random.default_rng([1, seed]).random(1500) < chance]


def clustered(rows: int, seed: int) -> pd.DataFrame:
    """Sites of 20 rows differ in their patients and in their risks."""
    rng, site = np.random.default_rng(seed), np.arange(rows) // 20
    mix, level, a, b = rng.normal(size=(4, rows))
    a = 0.6 * mix[site] + 0.8 * a
    risk = expit(-0.7 + a + 0.5 * b + level[site])
    y = 1 * (rng.random(rows) < risk)
    return pd.DataFrame({"a": a, "b": b, "site": site, "of_y": risk, "y": y})


def on_new_rows(runs: int) -> None:
    some, everyone = patients(), patients(200_000, POPULATION)
    binary = fixed("y ~ a + b", some, [-0.7, 1, 0.5]), fixed("y ~ a", some, [-0.7, 0.9])
    timed = exponential("a + b", some, [1, 0.5], -0.7), exponential("a", some, [0.9], -0.7)
    sampling = {"weights": "w", "weight_type": "sampling"}
    designs: dict[str, tuple[Callable[[int], pd.DataFrame], dict]] = {
        "100 rows": (partial(patients, 100), {}),
        "300 rows, survey weights": (surveyed, sampling),
        "Case-control, about 450 rows": (case_control, sampling),
        "15 groups of 20": (partial(clustered, 300), {"groups": "site"}),
        "Survival, 200 rows": (partial(patients, 200), {"time": TIME}),
    }
    for name, (sample, options) in designs.items():
        grouped, time = "groups" in options, options.get("time")
        models, risk = (timed, "of_death") if time else (binary, "of_y")
        population = clustered(10**6, POPULATION) if grouped else everyone
        true = [truth(population[risk], m.predict(population, time=time)) for m in models]
        found, band = [], []
        for seed in range(runs):
            evaluation = pms.evaluate(models[0], sample(seed), baseline=models[1], **options)
            found.append(covered(evaluation, *true))
            if not grouped:  # elsewhere the model is the true one
                curve = evaluation.calibration_curve()
                band += curve.predicted.between(curve.lower, curve.upper).tolist()
        report(name, found, band)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    on_new_rows(parser.parse_args().runs)
