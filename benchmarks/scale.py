"""Time and peak memory as the rows and the columns grow.

    python -m benchmarks.scale [gaussian] [binomial] [tall]

The first two run LOO selections; `tall` runs `loo()` and predictions on 200,000 rows. Each size has
a process of its own, and every core. Memory is the peak resident size beyond what the process held
before the call (Linux only).
"""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pmshrink as pms
from benchmarks.common import timed
from benchmarks.problems import SIGNALS, simulate

SIZES = [(200, 200), (2000, 200), (200, 2000), (5000, 200), (200, 20000)]
DRAWS = 4000


def resident(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def make_reference(family: str, rows: int, columns: int) -> pms.Reference:
    """Draws shaped like a horseshoe's: the signals, and a few other columns in each draw."""
    rng = np.random.default_rng(1)
    X, y = simulate(family, rows, columns, rng)
    values = X.to_numpy()
    error = (1.4 if family == "gaussian" else 3) / np.sqrt(rows)
    eta = rng.normal(SIGNALS, error, (DRAWS, len(SIGNALS))) @ values[:, : len(SIGNALS)].T
    for _ in range(5):
        eta += rng.normal(0, error, (DRAWS, 1)) * values.T[rng.integers(columns, size=DRAWS)]
    sigma = rng.lognormal(0, 1 / np.sqrt(2 * rows), DRAWS) if family == "gaussian" else None
    return pms.Reference(X, y, eta, family=family, dispersion=sigma)


def measure(label: str, rows: int, columns: int, job: Callable[[], object]) -> None:
    before = resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = timed(job)
    peak = resident("VmHWM") - before
    print(f"{label:17}{rows:8,}{columns:9,}{seconds:9.1f} s{peak:8.0f} MB", flush=True)


def selection(family: str, rows: int, columns: int) -> None:
    reference = make_reference(family, rows, columns)
    options = {"validate": "loo", "seed": 1, "progress": False}
    measure(family, rows, columns, lambda: pms.select(reference, **options))


def tall(rows: int = 200_000, columns: int = 300) -> None:
    X, y = simulate("gaussian", rows, columns, np.random.default_rng(1))
    fit = pms.Model(X, y).fit("gibbs", seed=1, progress=False)
    measure("loo", rows, columns, fit.loo)
    measure("predict", rows, columns, lambda: fit.predict(X))
    measure("predict_interval", rows, columns, lambda: fit.predict_interval(X, seed=1))


if __name__ == "__main__":
    print(f"{'':17}{'rows':>8}{'columns':>9}{'time':>11}{'peak':>11}", flush=True)
    for name in sys.argv[1:] or ["gaussian", "binomial", "tall"]:
        for job, given in (
            [(tall, ())] if name == "tall" else [(selection, (name, *s)) for s in SIZES]
        ):
            process = multiprocessing.get_context("spawn").Process(target=job, args=given)
            process.start()
            process.join()
