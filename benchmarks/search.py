"""Selection on 20 clusters beside an earlier checkout: the same draws, one thread each.

`python -m benchmarks.search CHECKOUT [--quick]`, where CHECKOUT is a copy of commit 3f119e3 with
its kernels built. `--quick` leaves out fewer rows of the wide data, and fits their reference to
their first columns alone; the search still has all the columns.
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.common import load
from benchmarks.problems import simulate
from benchmarks.whole_job import HERE, python

QUICK_ROWS, QUICK_COLUMNS = 20, 500
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def save_draws(path: Path, family: str, X: pd.DataFrame, y: np.ndarray, fitted: int) -> None:
    """Draws under the default prior, from a fit to the first `fitted` columns."""
    with warnings.catch_warnings(action="ignore"):
        fit = pms.Model(X.iloc[:, :fitted], y, family=family).fit(seed=1, progress=False)
    draws = fit.draws.to_numpy()
    eta = draws[:, :1] + draws[:, 1:] @ X.to_numpy(float)[:, :fitted].T
    dispersion = {} if fit.dispersion is None else {"dispersion": fit.dispersion}
    np.savez(path, X=X.to_numpy(float), y=y, eta=eta, family=family, **dispersion)


def compare(name: str, checkout: Path, path: Path, **options: object) -> None:
    old, new = (
        json.loads(python(each, "search.py", str(path), json.dumps(options), **ONE_THREAD))
        for each in (checkout, HERE.parent)
    )
    same = [
        set(theirs[:size]) == set(ours[:size])
        for theirs, ours in zip(old["paths"], new["paths"], strict=True)
        for size in range(1, len(theirs) + 1)
    ]
    print(
        f"{name:42} {old['seconds']:8.3f} s {new['seconds']:8.3f} s "
        f"{old['seconds'] / new['seconds']:6.1f}x {np.mean(same):8.2%} of {len(same):,}",
        flush=True,
    )


def main(checkout: Path, quick: bool, path: Path) -> None:
    print(f"{'CPU time':42} {'earlier':>10} {'now':>10} {'ratio':>7}  steps with the same set")
    X, y = load("heart")
    save_draws(path, "binomial", X, y.to_numpy(), X.shape[1])
    compare("heart, unvalidated", checkout, path, validate=None, max_size=19)
    for family in ("poisson", "binomial"):
        save_draws(path, family, *simulate(family, 500, 100, np.random.default_rng(1)), 100)
        compare(f"{family} 500 x 100, unvalidated", checkout, path, validate=None, max_size=19)
    compare("binomial 500 x 100, LOO", checkout, path, validate="loo", max_size=20)
    rows, fitted = (QUICK_ROWS, QUICK_COLUMNS) if quick else (200, 20_000)
    for family in ("gaussian", "binomial"):
        save_draws(path, family, *simulate(family, 200, 20_000, np.random.default_rng(1)), fitted)
        name = f"{family} 200 x 20,000, LOO of {rows} rows"
        compare(name, checkout, path, validate="loo", max_size=20, loo_rows=rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(given.checkout.resolve(), given.quick, Path(folder, "draws.npz"))
