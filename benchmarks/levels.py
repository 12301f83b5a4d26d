"""Grades and classes: `python -m benchmarks.levels [time] [search] [wide] [noise]`.

time: the whole job beside a logistic one on the same columns.
search: the search beside one fit by `polr` or `multinom` for each candidate and cluster.
wide: convergence on cervical and srbct.
noise: the size that is suggested where no column matters.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from benchmarks.common import median_time, read, timed
from benchmarks.problems import SIGNALS, simulate
from benchmarks.rivals import level_projections
from pmshrink._base.arrays import Floats
from pmshrink._base.workers import worker_threads
from pmshrink.selection.clusters import cluster_labels, cluster_targets
from pmshrink.selection.search import forward_search
from pmshrink.selection.solvers.table import solver_for
from pmshrink.selection.space import TermSpace

SHAPES = (150, 40), (300, 20), (700, 10), (3000, 25), (120, 600), (200, 2000)
LEVELS, CLUSTERS, TIMED_STEPS, TIMED_CLUSTERS = 4, 20, 3, 2
QUIET = {"seed": 1, "progress": False}
#: The family and the outcome.
REAL = {
    "retinopathy": ("ordinal", "rerl"),
    "glass": ("multinomial", "Type"),
    "cervical": ("ordinal", "Stage"),
    "srbct": ("multinomial", "class"),
}


def load(name: str) -> tuple[pd.DataFrame, pd.Series, str]:
    table, (family, outcome) = read(name).drop(columns="lerl", errors="ignore"), REAL[name]
    return table.drop(columns=outcome), table[outcome], family


def whole_job(X: pd.DataFrame, y: Floats, family: str) -> pms.Selection:
    fit = pms.Model(X, y, family=family).fit(**QUIET)
    if trouble := fit.diagnostics["trouble"]:
        print("   ", *trouble)
    return pms.select(fit, **QUIET)


def outcomes(X: pd.DataFrame, signals: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """The same five columns matter in each. A class's effects are the signals, shuffled."""
    Z = X.iloc[:, : len(signals)].to_numpy()
    latent = Z @ signals + rng.logistic(size=len(X))
    effects = np.array([rng.permutation(signals) for _ in range(LEVELS)]).T
    return {
        "binomial": rng.binomial(1, expit(Z @ signals)),
        "ordinal": np.searchsorted(np.linspace(-1.5, 1.5, LEVELS - 1), latent),
        "multinomial": (Z @ effects + rng.gumbel(size=(len(X), LEVELS))).argmax(axis=1),
    }


def time() -> None:
    def compare(name: str, X: pd.DataFrame, by_family: dict[str, Floats]) -> None:
        runs = {f: timed(lambda f=f, y=y: whole_job(X, y, f)) for f, y in by_family.items()}
        each = [
            f"{family} {seconds:.2f} s ({seconds / runs['binomial'][0]:.2f}, {found.validation})"
            for family, (seconds, found) in runs.items()
        ]
        print(f"{name:12}", ", ".join(each), flush=True)

    whole_job(*simulate("binomial", 50, 5, np.random.default_rng(0)), "binomial")  # for the imports
    for rows, columns in SHAPES:
        rng = np.random.default_rng([15, rows, columns])
        X, _ = simulate("binomial", rows, columns, rng)
        compare(f"{rows} x {columns}", X, outcomes(X, SIGNALS, rng))
    for name in REAL:
        X, y, family = load(name)
        event = y > y.median() if family == "ordinal" else y == y.mode()[0]
        event = y == y.max() if not event.any() else event
        compare(f"{name} ({y.nunique()})", X, {"binomial": event, family: y})


def search() -> None:
    for name in ("retinopathy", "glass"):
        X, y, family = load(name)
        reference = pms.Model(X, y, family=family).fit(**QUIET).as_reference()
        space, draws, count = TermSpace(reference.dataset, ()), reference.draws, X.shape[1]
        labels = cluster_labels(space, draws, CLUSTERS, np.random.default_rng(0))
        with worker_threads(1) as workers:
            targets = cluster_targets(space, draws, labels, np.zeros((1, len(draws))), workers)
            ours, (path,) = median_time(
                lambda: forward_search(space, targets, count, False, workers)  # noqa: B023
            )
        # A few steps from along the path. Their times are joined by a line.
        steps, seconds, gap = np.linspace(0, count - 2, TIMED_STEPS).astype(int), [], 0.0
        chances = targets.means[0].reshape(CLUSTERS, -1, len(X)).swapaxes(1, 2)
        for step in steps:
            sets = [[*path[:step], other] for other in path[step:]]
            fits = [
                level_projections(family, space.columns.T, own, sets)
                for own in chances[:TIMED_CLUSTERS]
            ]
            seconds.append(np.median([fit[0] for own in fits for fit in own]))
            gap = max(gap, _gap(reference, chances[0], sets[0], fits[0][0][1]))
        each = np.interp(np.arange(count), steps, seconds)
        theirs = CLUSTERS * each @ np.arange(count, 0, -1)
        print(
            f"{name}: {1000 * ours:.1f} ms, R about {theirs:.0f} s: {theirs / ours:,.0f} times. "
            f"R's loss is up to {gap:.1e} above ours."
        )


def _gap(reference: pms.Reference, chances: Floats, columns: list[int], theirs: float) -> float:
    space = TermSpace(reference.dataset, ())
    with worker_threads(1) as workers:
        solver = solver_for(space, chances.T.reshape(1, -1), {}, workers)
        (kl,) = solver.fit(space.vectors(space.extended(space.root, columns)), None, 1e-11).kl
    return theirs - (kl - np.sum(chances * np.log(chances)) / len(chances))


def wide() -> None:
    for name in ("cervical", "srbct"):
        X, y, family = load(name)
        for seed in range(3):
            model = pms.Model(X, y, family=family)
            seconds, fit = timed(lambda: model.fit(seed=seed, progress=False))  # noqa: B023
            shown = ("max_rhat", "min_ess_bulk", "min_ess_tail", "thin", "trouble")
            print(name, f"{seconds:.1f} s", {k: fit.diagnostics[k] for k in shown}, flush=True)


def noise() -> None:
    sizes = []
    for seed in range(20):
        rng = np.random.default_rng([15, seed])
        X, _ = simulate("binomial", 100, 50, rng)
        by_family = outcomes(X, 0 * SIGNALS, rng)
        del by_family["binomial"]
        sizes.append({f: whole_job(X, y, f).suggest_size() for f, y in by_family.items()})
    print("Size 0 in 20:", (pd.DataFrame(sizes) == 0).sum().to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"time": time, "search": search, "wide": wide, "noise": noise}
    for part in sys.argv[1:] or parts:
        parts[part]()
