"""Time and peak memory of a LOO selection as the rows and the columns grow.

Each size runs in a process of its own, on every core. Memory is the peak resident size beyond
what the process held once the reference was made (Linux only).
"""

import multiprocessing
import sys
import warnings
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


def measure(family: str, rows: int, columns: int) -> None:
    reference = make_reference(family, rows, columns)
    warnings.simplefilter("ignore")
    before = resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    seconds, _ = timed(lambda: pms.select(reference, validate="loo", seed=1, progress=False))
    peak = resident("VmHWM") - before
    print(f"{family:10}{rows:7,}{columns:9,}{seconds:9.1f} s{peak:8.0f} MB", flush=True)


if __name__ == "__main__":
    print(f"{'family':10}{'rows':>7}{'columns':>9}{'time':>11}{'peak':>11}", flush=True)
    for family in sys.argv[1:] or ["gaussian", "binomial"]:
        for size in SIZES:
            process = multiprocessing.get_context("spawn").Process(
                target=measure, args=(family, *size)
            )
            process.start()
            process.join()
