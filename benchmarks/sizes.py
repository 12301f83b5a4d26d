"""The size rule: `python -m benchmarks.sizes [noise] [strong] [loo] [seeds] [refits]`.

noise: how often the size is 0 where no column matters, under default settings.
strong: the size with five strong effects among 50 columns, beside the rule of the elpd alone.
loo: the held-out KL under LOO and K-fold, over the KL of the same submodels on fresh rows.
seeds: the sizes that eight seeds of `select` suggest from one fit of a real study.
refits: the sizes under default refits and far longer ones, with the same seeds and so folds.
"""

import sys
import warnings
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.problems import SIGNALS, simulate
from benchmarks.studies import FAMILIES, SHORT_CHAINS, Split, outcome, real
from pmshrink._base.arrays import Floats

SIMULATIONS, SEEDS, FRESH = 20, 8, 2000
OUTCOMES = "gaussian", "binomial", "survival"
SHAPES = {"tall": (150, 30), "wide": (60, 300)}
WITH_SIGNAL = "riboflavin", "eyedata", "ovarian", "west", "sorlie", "cookie"
QUIET = {"progress": False, "n_jobs": 1}


def simulated(family: str, rows: int, columns: int, effects: Floats, seed: int) -> Split:
    rng = np.random.default_rng([22, seed, columns, len(family)])
    X = simulate("gaussian", rows + FRESH, columns, rng)[0]
    y = outcome(family, X.iloc[:, : len(effects)].to_numpy() @ effects, rng)
    return Split(family, X[:rows], y[:rows], X[rows:], y[rows:])


def selected(study: Split, seed: int) -> pms.Selection:
    return pms.select(study.model().fit(seed=seed, **QUIET), seed=seed, **QUIET)


def noise() -> None:
    for shape, (rows, columns) in SHAPES.items():
        for family in OUTCOMES:
            studies = (simulated(family, rows, columns, 0 * SIGNALS, s) for s in range(SIMULATIONS))
            found = [selected(study, seed) for seed, study in enumerate(studies)]
            zeros = sum(each.suggest_size() == 0 for each in found)
            gains = np.sort([each.validated.rule.gain for each in found])[-3:].round(1)
            print(f"{shape} {family}: size 0 in {zeros}; the largest gains are {gains}", flush=True)


def strong() -> None:
    for family, rows in zip(OUTCOMES, (100, 300, 150), strict=True):
        found = []
        for seed in range(SIMULATIONS):
            selection = selected(simulated(family, rows, 50, SIGNALS, seed), seed)
            for rule, tolerance in {"default": None, "elpd alone": 4}.items():
                terms = selection.ranking[: selection.suggest_size(tolerance=tolerance)]
                found.append((rule, len(terms), {f"x{j}" for j in range(5)} <= set(terms)))
        table = pd.DataFrame(found, columns=["rule", "size", "all five"]).groupby("rule")
        table = table.agg({"size": ["min", "median", "max"], "all five": "sum"})
        print(f"\n{family}, {rows} rows\n{table.to_string()}", flush=True)


def loo() -> None:
    sizes = [0, 2, 5, 10, 20]
    for rows, columns in (100, 50), (100, 1000):
        found = []
        for seed in range(SIMULATIONS // 2):
            study = simulated("gaussian", rows, columns, 0.5 * np.tile(SIGNALS, 2), seed)
            fit = study.model().fit(seed=seed, **QUIET)
            full = study.predicted_by(fit)
            for method in ("loo", "kfold"):
                selection = pms.select(fit, max_size=20, validate=method, seed=seed, **QUIET)
                for size in sizes:
                    missed = np.mean((full - study.predicted_by(selection.submodel(size))) ** 2)
                    fresh = np.log1p(missed / study.error(full)) / 2
                    found.append((method, size, selection.table.held_out_kl[size], fresh))
        table = pd.DataFrame(found, columns=["method", "size", "reported", "fresh"])
        means = table.groupby(["method", "size"]).mean()
        ratios = (means.reported / means.fresh).unstack()
        print(f"\n{rows} x {columns}\n{ratios.round(2).to_string()}", flush=True)


def seeds() -> None:
    for name in WITH_SIGNAL:
        X, y = real(name)
        fit = Split(FAMILIES[name], X, y, X, y).model().fit(**SHORT_CHAINS, seed=1, **QUIET)
        found = [pms.select(fit, seed=seed, **QUIET) for seed in range(SEEDS)]
        by_elpd = [each.suggest_size(tolerance=4) for each in found]
        print(name, [each.suggest_size() for each in found], "by elpd alone", by_elpd, flush=True)


def short_and_long(name: str) -> str:
    """Long refits have four chains of at least 230 sweeps, and an ESS of 100."""
    warnings.simplefilter("ignore")
    X, y = real(name)
    fit = Split(FAMILIES[name], X, y, X, y).model().fit(seed=1, **QUIET)

    def sizes() -> list[int]:
        return [pms.select(fit, seed=seed, **QUIET).suggest_size() for seed in range(SEEDS // 2)]

    short = sizes()
    limits = {"REFIT_MAX_RHAT": np.full(2, 1.05), "REFIT_MIN_ESS": np.full(2, 100)}
    lengths = {"_REFIT_CHAINS": 4, "_REFIT_TUNE": 70, "_REFIT_DRAWS": 160}
    with (
        patch.multiple("pmshrink.inference.convergence", **limits),
        patch.multiple("pmshrink.inference.gibbs.method", **lengths),
    ):
        long = sizes()
    by_refits = np.abs(np.subtract(short, long)).mean()
    by_seed = np.abs(np.subtract.outer(long, long))[np.triu_indices(len(long), 1)].mean()
    return f"| {name} | {short} | {long} | {by_refits:.1f} | {by_seed:.1f} |"


def refits() -> None:
    print("| Study | Default | Long | Mean change by the refits | By a new seed |")
    jobs = map(joblib.delayed(short_and_long), WITH_SIGNAL)
    for row in joblib.Parallel(-1, return_as="generator_unordered")(jobs):
        print(row, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"noise": noise, "strong": strong, "loo": loo, "seeds": seeds, "refits": refits}
    for part in sys.argv[1:] or parts:
        parts[part]()
