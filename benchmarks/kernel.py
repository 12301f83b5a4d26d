"""The kernel beside BLAS and batched NumPy, and on a second thread.

Run it with OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE unset, so that BLAS runs at its best.
"""

import numpy as np
from scipy.special import expit, softmax
from threadpoolctl import threadpool_info, threadpool_limits

import pmshrink as pms
from benchmarks import batched_numpy
from benchmarks.common import median_time, timed
from benchmarks.problems import Problem, simulate
from pmshrink import _proj
from pmshrink._base.options import draw_seed
from pmshrink._base.workers import worker_threads
from pmshrink.selection.clusters import cluster_labels, cluster_targets
from pmshrink.selection.search import forward_search
from pmshrink.selection.space import TermSpace
from pmshrink.validation.psis import smoothed_weights

SIZE = 20


def arithmetic_rate() -> None:
    """Counts only the screen's products, and times the whole of a logistic search."""
    rows, columns, clusters = 200, 20_000, 20
    rng = np.random.default_rng(1)
    X, y = simulate("binomial", rows, columns, rng)
    eta = rng.normal(0.1, 0.02, (clusters, 30)) @ X.iloc[:, :30].to_numpy().T
    reference = pms.Reference(X, y, eta, family="binomial")
    space, equal = TermSpace(reference.dataset, ()), np.zeros((1, clusters))
    with worker_threads(1) as workers:
        targets = cluster_targets(space, reference.draws, np.arange(clusters), equal, workers)
        seconds, _ = median_time(lambda: forward_search(space, targets, SIZE, False, workers), 9)
    # A step multiplies each column by each cluster's slope, by each basis vector, and by itself.
    ours = 2e-9 * rows * columns * sum(clusters + size + 2 for size in range(SIZE)) / seconds
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    print(f"A search of {rows} x {columns:,} on {clusters} clusters, in single precision")
    print(f"  kernel ({_proj.instruction_set()}) {ours:.0f} GFLOP/s")
    shapes = {"the same shape": (clusters + SIZE // 2, rows, columns), "a square": (1500,) * 3}
    for name, (height, depth, width) in shapes.items():
        left, right = (rng.random(shape, np.float32) for shape in [(height, depth), (depth, width)])
        theirs = 2e-9 * height * depth * width / median_time(lambda a=left, b=right: a @ b, 9)[0]
        print(
            f"  BLAS ({blas.get('architecture')}) on {name} {theirs:.0f} GFLOP/s: "
            f"the kernel runs at {ours / theirs:.0%} of it",
            flush=True,
        )


def projection() -> None:
    problem = Problem.simulated("binomial", 600, 30)
    reference, eta, X = problem.reference(), problem.eta(), problem.X.iloc[:, :10]
    theirs, (_, kl) = median_time(lambda: batched_numpy.project(X.to_numpy(), eta), 9)
    (one, submodel), (two, _) = (
        median_time(lambda n=n: pms.project(reference, X.columns, max_draws=None, n_jobs=n), 21)
        for n in (1, 2)
    )
    np.testing.assert_allclose(submodel.kl, kl.mean(), rtol=1e-8)
    print("4,000 draws onto 10 columns of 600 rows")
    print(f"  NumPy {theirs:.3f} s; kernel {one:.3f} s: {theirs / one:.1f}x")
    print(f"  two threads {two:.3f} s: {one / two:.2f}x one thread", flush=True)


def leave_one_out() -> None:
    problem = Problem.simulated("binomial", 500, 100)
    reference, mu = problem.reference(), expit(problem.eta())
    ours, selection = timed(
        lambda: pms.select(reference, validate="loo", clusters=20, seed=1, progress=False, n_jobs=1)
    )

    # NumPy is handed its clusters and targets, and makes no projection and no score.
    rng = np.random.default_rng(draw_seed(np.random.default_rng(1))).spawn(2)[0]
    labels = cluster_labels(TermSpace(reference.dataset, ()), reference.draws, 20, rng)
    members = labels == np.unique(labels)[:, None]
    log_weights, _ = smoothed_weights(np.log(np.where(problem.y, mu, 1 - mu)).T)
    X = ((problem.X - problem.X.mean()) / problem.X.std(ddof=0)).to_numpy()
    theirs, entries = 0.0, np.zeros((SIZE, X.shape[1]))
    for weights in softmax(log_weights, axis=1):
        totals = members @ weights
        targets = (members * weights) @ mu / totals[:, None]
        seconds, path = timed(lambda t=targets, w=totals: batched_numpy.search(X, t, w, SIZE))
        theirs += seconds
        entries[np.arange(SIZE), path] += 1
    frequencies = selection.frequencies.reindex(columns=problem.X.columns, fill_value=0)
    differing = np.abs(entries.cumsum(axis=0) - len(X) * frequencies.to_numpy()).sum() / 2
    print("LOO on 500 rows x 100 columns, 20 terms")
    print(
        f"  NumPy's searches alone {theirs:.1f} s; all of select {ours:.1f} s: {theirs / ours:.1f}x"
    )
    print(f"  {differing:.0f} of the {SIZE * len(X):,} sets differ")


if __name__ == "__main__":
    with threadpool_limits(1):
        arithmetic_rate()
        projection()
        leave_one_out()
