"""The whole job, a fit and a validated selection, beside `cv.glmnet` or our own logistic job.

`python -m benchmarks.whole_job SUITE [--only PATTERN] [--seeds 3]`. Needs Rscript with glmnet
(Debian: r-cran-glmnet), and a quiet machine.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.common import DATA, load, timed
from benchmarks.problems import simulate
from benchmarks.studies import FAMILIES, JUDGING, TUNING, modules, outcome, real

HERE = Path(__file__).resolve().parent
#: `Model`'s arguments by name.
type Study = dict[str, Any]
#: The SD of the simulated linear predictor.
STRENGTHS = {"weak": 1.0, "strong": 3.0}


def listed(name: str) -> Study:
    X, y = real(name)
    if FAMILIES[name] == "survival":
        return {"X": X, "y": y[:, 0], "status": y[:, 1]}
    return {"X": X, "y": y, "family": FAMILIES[name]}


def tall(name: str) -> Study:
    if name == "breast cancer":
        from sklearn.datasets import load_breast_cancer

        X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    else:
        X, y = load(name)
    if name == "roaches":
        offset = np.log(X.pop("exposure2"))
        return {"X": X, "y": y, "offset": offset, "family": "negative_binomial"}
    return {"X": X, "y": 1 * y, "family": "binomial" if y.nunique() == 2 else "gaussian"}


def five_effects(family: str, rows: int, columns: int) -> Study:
    X, y = simulate(family, rows, columns, np.random.default_rng([12, rows, columns]))
    return {"X": X, "y": y, "family": family}


def simulated(family: str, rows: int, columns: int, effects: int, strength: str) -> Study:
    """Scatter normal effects over columns that correlate at 0.5 in modules of 20."""
    rng = np.random.default_rng([24, rows, columns, effects])
    X = modules(rows, columns, 20, 0.5, rng)

    def eta() -> np.ndarray:
        summed = X.iloc[:, rng.choice(columns, effects, replace=False)] @ rng.normal(size=effects)
        return (STRENGTHS[strength] * summed / summed.std()).to_numpy()

    if family == "multinomial":
        y = np.argmax([eta() + rng.gumbel(size=rows) for _ in range(4)], axis=0)
    else:
        y = outcome(family, eta(), rng)
    return {"X": X, "y": y, "family": family}


def named(make: Callable[..., Study], *cases: tuple[Any, ...]) -> dict[str, Callable[[], Study]]:
    return {" ".join(map(str, case)): partial(make, *case) for case in cases}


def of_families(*families: str) -> dict[str, Callable[[], Study]]:
    return named(listed, *[(name,) for name, own in (TUNING | JUDGING).items() if own in families])


def our_times(study: Study, seeds: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        pd.to_pickle(study, path := Path(folder, "study.pkl"))
        printed = python("fit_and_select.py", str(path), str(seeds))
    return pd.DataFrame(json.loads(printed))


def glmnet_time(study: Study, *_: Any) -> float:
    X, family = pd.get_dummies(study["X"], drop_first=True), study["family"]
    theirs = {"negative_binomial": "poisson", "ordinal": "multinomial"}.get(family, family)
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([X, study.get("offset", np.zeros(len(X))), study["y"]])
        table.astype(float).T.tofile(path := Path(folder, "table.bin"))
        command = ["Rscript", HERE / "jobs/glmnet.R", path, str(len(X)), theirs]
        return float(subprocess.check_output(command, text=True))


def logistic_time(study: Study, seeds: int) -> float:
    """Time the job on the same columns, for the status or for the commonest class."""
    y = study["status"] if "status" in study else study["y"] == pd.Series(study["y"]).mode()[0]
    binary = {"X": study["X"], "y": 1 * y, "family": "binomial"}
    return our_times(binary, seeds).total.median()


#: Each suite's rival, and its studies.
SUITES = {
    "wide": (glmnet_time, of_families("gaussian", "binomial", "ordinal", "multinomial")),
    "tall": (
        glmnet_time,
        named(tall, *zip(["heart", "diabetes", "bodyfat", "roaches", "sonar", "breast cancer"]))
        | named(five_effects, ("gaussian", 150, 40), ("binomial", 3000, 25)),
    ),
    "simulated": (
        glmnet_time,
        named(
            simulated,
            ("binomial", 50, 20_000, 5, "strong"),
            ("gaussian", 50, 20_000, 500, "weak"),
            ("binomial", 200, 10_000, 50, "strong"),
            ("gaussian", 200, 2000, 50, "weak"),
            ("binomial", 200, 2000, 500, "weak"),
            ("gaussian", 600, 2000, 500, "strong"),
            ("binomial", 600, 2000, 5, "weak"),
            ("binomial", 600, 2000, 50, "strong"),
        ),
    ),
    "survival": (logistic_time, of_families("survival")),
    "classes": (
        logistic_time,
        of_families("multinomial") | named(simulated, ("multinomial", 100, 1000, 50, "weak")),
    ),
}


def python(script: str, *arguments: str, **env: str) -> str:
    return subprocess.check_output(
        [sys.executable, HERE / "jobs" / script, *arguments],
        env=os.environ | {"PYTHONPATH": str(HERE.parent)} | env,
        text=True,
    )


def first_use() -> float:
    """Time the README's example on heart, in a new process with empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        return timed(partial(python, "readme.py", str(DATA / "heart.csv"), **caches))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*SUITES, "first-use"])
    parser.add_argument("--only", default="", help="a regular expression that picks studies")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if options.suite == "first-use":
        print(f"{first_use():.1f} s")
        return
    (rival, studies), ratios = SUITES[options.suite], []
    print("| Study | Fit | Select | Slowest seed | Terms | Peak MB | Rival | Ratio |")
    for name in filter(partial(re.search, options.only), studies):
        given = studies[name](), options.seeds
        runs, theirs = our_times(*given), rival(*given)
        ours = runs.median()
        ratios.append(ours.total / theirs)
        print(
            f"| {name}{'' if runs.converged.all() else ', NOT CONVERGED'} | {ours.fit:.2f} "
            f"| {ours.select:.2f} | {runs.total.max() / ours.total:.1f} | {ours['size']:.0f} "
            f"| {runs.MB.max():.0f} | {theirs:.2f} | {ratios[-1]:.1f} |",
            flush=True,
        )
    print(f"Geometric mean: {gmean(ratios):.1f}")


if __name__ == "__main__":
    main()
