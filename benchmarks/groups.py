"""Group effects: `python -m benchmarks.groups [honesty] [search] [scale]`.

honesty: intervals and selection where groups hold most of the variance.
search: the search on bdf beside projpred's, which fits each candidate and cluster by lme4.
scale: the whole job beside that without groups, each in a process of its own.
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from benchmarks.common import median_time, read, timed
from benchmarks.problems import SIGNALS, simulate
from benchmarks.rivals import run_r
from pmshrink._base.workers import worker_threads
from pmshrink.selection.clusters import cluster_labels, cluster_targets
from pmshrink.selection.search import forward_search
from pmshrink.selection.space import TermSpace

QUIET = {"seed": 1, "progress": False}
CLUSTERS, TIMED_STEPS, RUNS, SELECTIONS = 20, 3, 100, 20
#: Rows, groups and columns.
SHAPES = (600, 30, 20), (5000, 100, 30), (20_000, 2000, 50)


def study(rng: np.random.Generator, groups: int, each: int, signal: float = 1) -> pd.DataFrame:
    """`real`, `null` and `g*` are the groups' own columns. The groups' SD is twice the noise's."""
    group = np.repeat(np.arange(groups), each)
    own = pd.DataFrame(
        rng.normal(size=(groups, 6))[group], columns=["real", "null", *(f"g{k}" for k in range(4))]
    )
    table = own.join(pd.DataFrame(rng.normal(size=(len(group), 10))).add_prefix("x"))
    eta = signal * (2 * table.real + 0.5 * table.x0) + 2 * rng.normal(size=groups)[group]
    return table.assign(centre=group, y=eta + rng.normal(size=len(group)))


def honesty() -> None:
    formula, found = "y ~ . + (1 | centre)", []
    for seed in range(RUNS):
        rng = np.random.default_rng([16, seed])
        table, new = study(rng, 40, 8), study(rng, 200, 1).drop(columns="centre")
        fit = pms.Model.from_formula(formula, table).fit(**QUIET)
        flat = pms.Model.from_formula(formula, table, prior=pms.Ridge(tau=100.0)).fit(**QUIET)
        every, few = [term.name for term in fit.design.terms], ["real", "null", "x0"]
        small, run = pms.project(fit, few), {}
        for name, result in {
            "fit": fit,
            "all terms": pms.project(fit, every),
            "three terms": small,
            "wide prior, all terms": pms.project(flat, every),
            "wide prior, three terms": pms.project(flat, few),
        }.items():
            run[f"null covers 0: {name}"] = np.prod(result.conf_int().loc["null"]) < 0
        for name, result in ("fit", fit), ("submodel", small):
            ends = result.predict_interval(new, seed=seed)
            run[f"new centres covered: {name}"] = new.y.between(ends.lower, ends.upper).mean()
        if seed < SELECTIONS:
            noise = pms.Model.from_formula(formula, study(rng, 40, 8, 0)).fit(**QUIET)
            for name, groups in ("rows", None), ("centres", "centre"):
                selection = pms.select(fit, groups=groups, **QUIET)
                run[f"real among the first two: {name}"] = "real" in selection.ranking[:2]
                run[f"real selected: {name}"] = "real" in selection.submodel().terms
                run[f"noise selects nothing: {name}"] = not pms.select(
                    noise, groups=groups, **QUIET
                ).suggest_size()
        found.append(run)
    print(pd.DataFrame(found).astype(float).agg(["mean", "count"]).T.round(3).to_string())


def search() -> None:
    table = read("bdf").drop(columns="aritPOST")
    X = pd.get_dummies(table.drop(columns=["langPOST", "schoolNR"]), drop_first=True, dtype=float)
    model = pms.Model(X.join(table.schoolNR), table.langPOST, group_effects="schoolNR")
    reference = model.fit(**QUIET).as_reference()
    space, draws, count = TermSpace(reference.dataset, ()), reference.draws, X.shape[1]
    labels = cluster_labels(space, draws, CLUSTERS, np.random.default_rng(0))
    with worker_threads(1) as workers:
        targets = cluster_targets(space, draws, labels, np.zeros((1, len(draws))), workers)
        ours, (path,) = median_time(lambda: forward_search(space, targets, count, False, workers))
    # A few steps from along the path. Their times are joined by a line.
    steps, some = np.linspace(0, len(path) - 2, TIMED_STEPS).astype(int), draws.thinned(400)
    given = {
        "X": space.columns[list(path)].T,
        "y": table.langPOST,
        "groups": reference.dataset.obs.blocks[0].codes,
        "eta": draws.by_row(some).squeeze(-1),
        "sigma": draws.named["sigma"][some],
    }
    seconds = np.array(run_r("multilevel.R", given, len(X), CLUSTERS, *steps).split(), float)
    theirs = np.interp(np.arange(len(path)), steps, seconds) @ (count - np.arange(len(path)))
    print(f"{1000 * ours:.1f} ms, projpred about {theirs:.0f} s: {theirs / ours:,.0f} times")


def whole_job(
    family: str, rows: int, groups: int, columns: int, with_groups: bool
) -> tuple[float, str]:
    rng = np.random.default_rng([16, rows])
    X, group = simulate("gaussian", rows, columns, rng)[0], rng.permutation(rows) % groups
    eta = X.iloc[:, : len(SIGNALS)] @ SIGNALS + rng.normal(size=groups)[group]
    y = eta + rng.normal(size=rows) if family == "gaussian" else rng.binomial(1, expit(eta))
    pms.select(pms.Model(X.iloc[:50, :3], y[:50]).fit(**QUIET), **QUIET)  # for the imports
    X, options = (X.assign(centre=group), {"group_effects": "centre"}) if with_groups else (X, {})
    fitting, fit = timed(lambda: pms.Model(X, y, **options).fit(**QUIET))
    selecting, selection = timed(lambda: pms.select(fit, **QUIET))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    trouble = " ".join(["", *fit.diagnostics["trouble"]])
    return (
        fitting + selecting,
        f"{fitting:.1f} + {selecting:.1f} s ({selection.validation}), {peak:.2f} GB{trouble}",
    )


def scale() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for family in "gaussian", "binomial":
            for shape in SHAPES:
                plain, grouped = (
                    pool.submit(whole_job, family, *shape, g).result() for g in (False, True)
                )
                ratio = grouped[0] / plain[0]
                print(family, shape, f"{grouped[1]}, against {plain[1]}: {ratio:.2f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"honesty": honesty, "search": search, "scale": scale}
    for part in sys.argv[1:] or parts:
        parts[part]()
