"""Selection beside group slopes: `python -m benchmarks.slope_selection [all] [coverage] [time]`.

all: how far a projection onto all terms moves any draw, for each family.
coverage: a submodel's 95% intervals for the mean slope and for rows of new sites.
time: the CPU time of a fit and a validated selection with one slope, over that with intercepts.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from pmshrink.families import FAMILIES

QUIET = {"progress": False, "n_jobs": 1}
SHORT = {"chains": 1, "tune": 200, "draws": 400}
RUNS, MEAN_SLOPE = 100, 0.5
#: The sites' intercepts and slopes have SDs of 1 and 0.5, and a correlation of 0.4.
COVARIANCE = [[1, 0.2], [0.2, 0.25]]
#: Rows, sites and noise columns.
SHAPES = {"small": (600, 30, 15), "large": (20_000, 2000, 15)}
SLOPE, INTERCEPT = "y ~ . + (1 + dose | site)", "y ~ . + (1 | site)"


def study(
    rng: np.random.Generator,
    rows: int,
    sites: int,
    noise: int = 5,
    family: str = "gaussian",
    moderation: float = 0,
) -> pd.DataFrame:
    """`a`, `b`, `c` and the site's own `size` matter, and `size` may also move its slope."""
    site, names = np.arange(rows) % sites, ["dose", "a", "b", "c", *(f"x{j}" for j in range(noise))]
    table = pd.DataFrame(rng.normal(size=(rows, len(names))), columns=names)
    size = rng.normal(size=sites)[site]
    intercept, slope = rng.multivariate_normal([0, MEAN_SLOPE], COVARIANCE, sites)[site].T
    eta = intercept + (slope + moderation * size) * table.dose + 0.5 * size
    eta += table[["a", "b", "c"]] @ [1, 0.5, 0.5]
    latent = eta + rng.logistic(size=rows)
    outcomes = {
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta / 2)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta / 2) * rng.gamma(3, 1 / 3, rows)),
        "ordinal": lambda: np.digitize(latent, [-1, 1]),
        "multinomial": lambda: np.digitize(latent, [-1, 1]),
        "survival": lambda: rng.exponential(np.exp(-eta / 2)),
    }
    y = outcomes.get(family, lambda: eta + rng.normal(size=rows))()
    return table.assign(size=size, site=site, y=y)


def all_terms() -> None:
    for family in FAMILIES:
        table = study(np.random.default_rng(23), 300, 20, family=family)
        formula = SLOPE.replace("y", "Surv(y, y < 3)", family == "survival")
        fit = pms.Model.from_formula(formula, table, family=family).fit(seed=1, **SHORT, **QUIET)
        full = pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1)
        tables = "draws", "group_effects", "group_sd", "group_correlation"
        moved = {name: (getattr(full, name) - getattr(fit, name)).abs() for name in tables}
        print(family, *(f"{name} {x.max(axis=None):.0e}" for name, x in moved.items()), sep=", ")


def exact_interval(table: pd.DataFrame) -> np.ndarray:
    """The mean slope's interval when the variances are known, which shows the seeds' own luck."""
    X = table[["dose", "a", "b", "c", "size"]].assign(moderator=table.dose * table["size"])
    X, site = np.column_stack([np.ones(len(X)), X]), table.site.to_numpy()
    between = X[:, :2] @ COVARIANCE @ X[:, :2].T * np.equal.outer(site, site)
    weighted = np.linalg.solve(np.eye(len(X)) + between, X)
    covariance = np.linalg.inv(X.T @ weighted)
    return covariance[1] @ weighted.T @ table.y + np.array([-1.96, 1.96]) * covariance[1, 1] ** 0.5


def coverage() -> None:
    """The submodel keeps `dose` and `a`, and leaves out all other terms that matter."""
    found = {}
    for name, moderation in ("main effects left out", 0), ("and a moderator", 0.25):
        formula, runs = SLOPE + " + dose:size" * bool(moderation), []
        for seed in range(RUNS):
            rng = np.random.default_rng([23, seed])
            table = study(rng, 240, 24, moderation=moderation)
            new = study(rng, 200, 200, moderation=moderation).drop(columns="site")
            fit = pms.Model.from_formula(formula, table).fit(seed=seed, **SHORT, **QUIET)
            (low, high), is_far = exact_interval(table), new.dose.abs() > 1.5
            run = {("known variances", "mean slope"): low < MEAN_SLOPE < high}
            for model, result in ("fit", fit), ("submodel", pms.project(fit, ["a"], n_jobs=1)):
                low, high = result.conf_int().loc["dose"]
                ends = result.predict_interval(new, seed=seed)
                is_covered = new.y.between(ends.lower, ends.upper)
                run[model, "mean slope"] = low < MEAN_SLOPE < high
                run[model, "new sites"] = is_covered.mean()
                run[model, "new sites, far doses"] = is_covered[is_far].mean()
            runs.append(run)
        found[name] = pd.DataFrame(runs).mean()
    print(pd.DataFrame(found).round(3).to_string())


def whole_job(formula: str, table: pd.DataFrame, seed: int) -> tuple[float, str]:
    start = time.process_time()
    fit = pms.Model.from_formula(formula, table).fit(seed=seed, **QUIET)
    fitted = time.process_time()
    selection = pms.select(fit, seed=seed, **QUIET)
    end, trouble = time.process_time(), " ".join(["", *fit.diagnostics["trouble"]])
    seconds = f"{fitted - start:.2f} + {end - fitted:.2f} s"
    return end - start, f"{seconds} ({selection.validation}){trouble}"


def times(shapes: tuple[str, ...] = (*SHAPES,), families: str = "gaussian binomial") -> None:
    whole_job(SLOPE, study(np.random.default_rng(0), 60, 6, 0), 1)  # for the imports
    for shape in shapes:
        for family in families.split():
            table = study(np.random.default_rng(23), *SHAPES[shape], family)
            (ours, text), (theirs, other) = (whole_job(f, table, 1) for f in (SLOPE, INTERCEPT))
            print(family, shape, f"{text}, against {other}: {ours / theirs:.2f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"all": all_terms, "coverage": coverage, "time": times}
    for part in sys.argv[1:] or parts:
        parts[part]()
