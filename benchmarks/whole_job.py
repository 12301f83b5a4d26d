"""The whole job, a fit and a validated selection, beside `cv.glmnet`.

`python -m benchmarks.whole_job [NAME ...]`. Needs Rscript with glmnet (Debian: r-cran-glmnet).
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.common import DATA, load, timed
from benchmarks.problems import SIGNALS, simulate

HERE = Path(__file__).resolve().parent
REAL = [
    "heart",
    "diabetes",
    "bodyfat",
    "roaches",
    "sonar",
    "breast cancer",
    "ovarian",
    "riboflavin",
]
SIMULATED = {
    "gaussian 150 x 40": ("gaussian", 150, 40),
    "binomial 3,000 x 25": ("binomial", 3000, 25),
    "gaussian 102 x 5,966": ("gaussian", 102, 5966),
    "separable 72 x 7,129": ("separable", 72, 7129),
}
#: These are left out of the geometric mean.
LARGE = {
    "binomial 500 x 5,000": ("binomial", 500, 5000),
    "poisson 200 x 2,000": ("poisson", 200, 2000),
    "negative binomial 200 x 2,000": ("negative_binomial", 200, 2000),
}


def table_of(name: str) -> tuple[pd.DataFrame, str]:
    """With the outcome as `y` and any offset as `offset`; and the family."""
    if name in SIMULATED | LARGE:
        family, rows, columns = (SIMULATED | LARGE)[name]
        rng = np.random.default_rng([12, rows, columns])
        drawn = {"separable": "binomial", "negative_binomial": "poisson"}.get(family, family)
        X, y = simulate(drawn, rows, columns, rng)
        if family == "separable":  # many genes differ between the classes, as in leukaemia
            X.iloc[:, 5:105] += np.outer(y, rng.normal(0, 1.2, 100))
        if family == "negative_binomial":
            y = rng.poisson(rng.gamma(3, 1 / 3, rows) * np.exp(X.iloc[:, :5] @ SIGNALS))
        return X.assign(y=y), "binomial" if family == "separable" else family
    if name == "breast cancer":
        from sklearn.datasets import load_breast_cancer

        X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    elif name == "srbct":
        X = pd.read_csv(DATA / "srbct.csv.gz")
        y = X.pop("class") == "EWS"
    else:
        X, y = load(name)
    X = X.copy()  # a wide CSV is read as a block for each column, which pandas warns of
    if name == "roaches":
        exposure = X.pop("exposure2")
        return X.assign(y=y, offset=np.log(exposure)), "negative_binomial"
    return X.assign(y=1 * y), "binomial" if y.nunique() == 2 else "gaussian"


def python(script: str, *arguments: str, **env: str) -> str:
    return subprocess.check_output(
        [sys.executable, HERE / "jobs" / script, *arguments],
        env=os.environ | {"PYTHONPATH": str(HERE.parent)} | env,
        text=True,
        stderr=subprocess.DEVNULL,
    )


def time_glmnet(table: pd.DataFrame, family: str, folder: Path) -> float:
    offset = table.get("offset", 0.0)
    ordered = table.drop(columns=["y", "offset"], errors="ignore").assign(offset=offset, y=table.y)
    ordered.to_numpy(float).T.tofile(folder / "table.bin")
    theirs = "poisson" if family == "negative_binomial" else family
    command = ["Rscript", HERE / "jobs/glmnet.R", folder / "table.bin", str(len(table)), theirs]
    return float(subprocess.check_output(command, text=True))


def first_use() -> float:
    """The README's example on heart, in a new process with empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        return timed(lambda: python("readme.py", str(DATA / "heart.csv"), **caches))[0]


def main(names: list[str]) -> None:
    rows = {}
    for name in names or [*REAL, "srbct", *SIMULATED, *LARGE]:
        table, family = table_of(name)
        with tempfile.TemporaryDirectory() as folder:
            table.to_pickle(path := Path(folder, "table.pkl"))
            ours = json.loads(python("fit_and_select.py", str(path), family))
            glmnet = time_glmnet(table, family, Path(folder))
        rows[name] = ours | {"glmnet": glmnet, "times glmnet": ours["total"] / glmnet}
        print(name, rows[name], flush=True)
    found = pd.DataFrame(rows).T.infer_objects()
    print(found.round(2).to_string())
    print(f"Geometric mean: {gmean(found['times glmnet'].drop(LARGE, errors='ignore')):.1f}")
    if not names:
        print(f"First use: {first_use():.1f} s")


if __name__ == "__main__":
    main(sys.argv[1:])
