"""Data and timing for the benchmarks."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("PMSHRINK_DATA", Path(__file__).resolve().parents[2] / "shared/data"))


def read(name: str) -> pd.DataFrame:
    paths = sorted(DATA.glob(f"{name}.csv*"))
    if not paths:
        raise SystemExit(f"{name}.csv is not in {DATA}. Set PMSHRINK_DATA to its folder.")
    # A wide CSV is read as a block for each column, which pandas warns of. A copy joins them.
    return pd.read_csv(paths[0]).copy()


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The predictors and outcome of a public data set in `DATA`."""
    table = read(name)
    outcome = table.pop("siri" if name == "bodyfat" else "y")
    return table, outcome


def load_survival(name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The predictors, times and 0/1 status of the complete rows."""
    table = read(name).dropna().drop(columns=["rtime", "recur"], errors="ignore")
    times, status = (table.pop(column).to_numpy() for column in table.columns[:2])
    return table, times, 1 * (status == status.max())


def timed[T](job: Callable[[], T]) -> tuple[float, T]:
    """Wall-clock seconds, and the result."""
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def median_time[T](job: Callable[[], T], repeats: int = 5) -> tuple[float, T]:
    """The median of several timings, and the last result."""
    runs = [timed(job) for _ in range(repeats)]
    return statistics.median(seconds for seconds, _ in runs), runs[-1][1]
