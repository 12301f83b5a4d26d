"""The whole job on simulated cohorts, beside `cv.glmnet`'s logistic job on the same columns.

`python -m benchmarks.cohort ROWS COLUMNS JOB [JOB ...]`, where a job is binomial, survival,
gaussian or glmnet. Run one at a time for its own peak memory. Needs a quiet machine.
"""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored

import pmshrink as pms
from benchmarks.common import timed
from benchmarks.rivals import run_r
from pmshrink._base.arrays import Floats, chunks
from pmshrink.data import as_frame

FACTORS, EFFECTS, FRESH_ROWS = 20, 15, 50_000
#: The SD of what all the other columns add to the linear predictor.
BACKGROUND = 0.25

type Score = Callable[[Floats], Floats]


class Cohort:
    """Markers that share hidden factors, with effects of falling size on a weak background."""

    def __init__(self, columns: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng([25, columns, seed])
        loadings = rng.normal(size=(FACTORS, columns)) / np.arange(1, FACTORS + 1)[:, None]
        self.shared = rng.uniform(0.2, 0.7, columns)  # of each column's variance
        self.loadings = loadings * np.sqrt(self.shared) / np.linalg.norm(loadings, axis=0)
        self.slopes = rng.normal(size=columns) * BACKGROUND / np.sqrt(columns)
        sizes = 0.5 * 0.88 ** np.arange(EFFECTS) * rng.choice([-1, 1], EFFECTS)
        self.slopes[rng.choice(columns, EFFECTS, replace=False)] = sizes

    def markers(self, rows: int, dtype: type = float) -> Floats:
        X: Floats = np.empty((rows, len(self.slopes)), dtype)
        for part in chunks(*X.shape):
            own = self.rng.standard_normal(X[part].shape, np.float32) * np.sqrt(1 - self.shared)
            X[part] = own + self.rng.normal(size=(len(own), FACTORS)) @ self.loadings
        return X

    def outcomes(self, X: Floats) -> dict[str, dict[str, Any]]:
        """Give `Model`'s arguments for each family. About 5% of the rows have an event."""
        eta, rng = X @ self.slopes.astype(X.dtype), self.rng
        times = rng.weibull(1.3, len(X)) * np.exp((3.1 - eta) / 1.3)
        ends = rng.uniform(0.5, 1, len(X))
        return {
            "binomial": {"y": rng.binomial(1, expit(eta - 3.4))},
            "survival": {"y": np.minimum(times, ends), "status": times < ends},
            "gaussian": {"y": rng.normal(eta, 2)},
        }


def accuracies(cohort: Cohort, score: Score) -> str:
    """Score fresh rows, a few at a time, by the AUC and by Harrell's C."""
    parts = []
    for _ in range(FRESH_ROWS // 2000):
        found = cohort.outcomes(X := cohort.markers(2000))
        parts.append([score(X), found["binomial"]["y"], *found["survival"].values()])
    scores, events, times, status = np.hstack(parts)
    concordance = concordance_index_censored(status == 1, times, scores)[0]
    return f"AUC {roc_auc_score(events, scores):.4f}, C {concordance:.4f}"


def lasso(X: Floats, y: Floats, limit: float | None, terms: int | None) -> tuple[str, Score | None]:
    try:
        most = terms or X.shape[1] + 1  # glmnet's default
        printed = run_r("cohort.R", {"X": X, "y": y}, len(X), most, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"stopped after {limit} s", None
    seconds, *slopes = map(float, printed.split())
    return f"{seconds:.1f} s, {np.count_nonzero(slopes)} terms", lambda new: new @ slopes


def ours(cohort: Cohort, X: Floats, job: str, outcome: Any, more: bool) -> tuple[str, Score]:
    fitting, fit = timed(lambda: pms.Model(X, **outcome).fit(seed=1, progress=False))
    selecting, selection = timed(lambda: pms.select(fit, seed=1, progress=False))
    panel, peak = selection.submodel(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    found = f"fit {fitting:.1f} s, select {selecting:.1f} s, {panel.size} terms, "
    found += f"peak {peak / 1e9:.2f} GB ({peak / (8 * X.size):.2f} tables)"
    if more:
        other = deepcopy(cohort)  # so that every job is scored on the same fresh rows
        new = other.markers(len(X), X.dtype.type)
        rows = {"data": new, **other.outcomes(new)[job]}
        with tempfile.TemporaryDirectory() as folder:
            for name, call in further_calls(fit, selection, rows, Path(folder)):
                print(f"{name}: {timed(call)[0]:.1f} s", flush=True)
    return found, lambda new: panel.mean_linear_predictor(as_frame(new))


def further_calls(
    fit: pms.Fit, selection: pms.Selection, new: dict[str, Any], folder: Path
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Name the calls that follow a selection and refit nothing. `new` has as many fresh rows."""

    def plotted(name: str, result: Any, **options: Any) -> tuple[str, Callable[[], Any]]:
        plot = partial(getattr(pms, f"plot_{name}"), result, **options)
        return f"plot_{name}({type(result).__name__})", lambda: pms.save_plot(plot(), picture)

    panel, picture, is_survival = selection.submodel(), folder / "plot.png", "status" in new
    is_event = fit.family.name != "gaussian"
    yield "signals", fit.signals
    yield "stand_ins", selection.stand_ins
    yield from (plotted(name, fit) for name in ("shrinkage", "signals"))
    yield from (plotted(name, selection) for name in ("path", "performance", "stability"))
    for result in fit, selection, panel:
        kind, file = type(result).__name__, folder / "saved.nc"
        yield f"{kind}.summary", lambda result=result: str(result.summary())
        yield f"save({kind})", partial(pms.save, result, file)
        yield f"load({kind})", partial(pms.load, file)
    for result in fit, panel:
        kind, when = type(result).__name__, {"time": 0.5} if is_survival else {}
        yield plotted("coefficients", result)
        yield plotted("effect", result, variable=panel.terms[0])
        yield f"{kind}.predict", partial(result.predict, new["data"], **when)
        yield (
            f"evaluate({kind})",
            lambda x=result, y=when: str(pms.evaluate(x, **new, **y).summary()),
        )
        for name in ["calibration", "residuals"] + ["roc", "decision_curve"] * is_event:
            yield plotted(name, result, **new, **when)
        if is_survival:
            yield plotted("survival", result, **new, risk_groups=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int)
    parser.add_argument("jobs", nargs="+", choices=["binomial", "survival", "gaussian", "glmnet"])
    parser.add_argument("--seed", type=int, default=1, help="of the cohort")
    parser.add_argument("--single", action="store_true", help="give a float32 table")
    parser.add_argument("--more", action="store_true", help="time what follows a selection too")
    parser.add_argument("--limit", type=float, help="stop glmnet after so many seconds")
    parser.add_argument("--terms", type=int, help="end glmnet's path at so many terms")
    options = parser.parse_args()
    for job in options.jobs:
        cohort = Cohort(options.columns, options.seed)
        X = cohort.markers(options.rows, np.float32 if options.single else float)
        outcomes = cohort.outcomes(X)
        if job == "glmnet":
            found, score = lasso(X, outcomes["binomial"]["y"], options.limit, options.terms)
        else:
            found, score = ours(cohort, X, job, outcomes[job], options.more)
        print(f"{job}: {found}; {accuracies(cohort, score) if score else ''}", flush=True)


if __name__ == "__main__":
    main()
