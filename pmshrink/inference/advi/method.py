"""Automatic differentiation variational inference: several runs, and draws from the best."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.memory import require_memory
from pmshrink._base.progress import progress_bar
from pmshrink._base.threads import one_blas_thread
from pmshrink._base.workers import worker_threads
from pmshrink.inference.advi.options import Options
from pmshrink.inference.advi.report import described, trouble
from pmshrink.inference.advi.run import AdviRun, optimize, schedule
from pmshrink.inference.advi.starts import starts
from pmshrink.inference.parameterization import Parameterization
from pmshrink.inference.problem import Posterior, Problem, Settings

if TYPE_CHECKING:
    from pmshrink.inference.density import Density

#: A full-rank step costs the square of this count, and the steps needed grow with it too.
MAX_FULL_RANK_VARIABLES = 1000
# Less centring lowers the ELBO by many nats, as split tails do. More narrows the intervals.
_PARAMETERIZATION = Parameterization(centring=0.3)
_COMPARED_DRAWS = 1000  # the draws behind each run's coefficient means
_REFIT_RUNS = 2  # one from each kind of start


def sample(
    problem: Problem, settings: Settings, options: Options, full_rank: bool = False
) -> Posterior:
    """Approximate the posterior by independent normals, or by one with a full covariance matrix."""
    # The exact count of variables takes a compilation, but there is at least one for each column.
    fewest = (problem.X.shape[1] + 1 + problem.levels) * problem.family.predictors
    _require_room(problem, settings, fewest, full_rank)
    from pmshrink.inference.advi.steps import Steps
    from pmshrink.inference.density import Density

    rng = np.random.default_rng(settings.seed)
    stages = schedule(options.learning_rate, full_rank)
    count = min(settings.chains, _REFIT_RUNS) if settings.refit else settings.chains
    label = "Full-rank ADVI" if full_rank else "ADVI"
    with progress_bar(label, count * len(stages), settings.progress) as advance, one_blas_thread():
        density = Density(problem, _PARAMETERIZATION)
        _require_room(problem, settings, density.size, full_rank)
        steps = Steps(density)
        normals, streams = starts(density, count, rng), rng.spawn(count)

        @np.errstate(all="ignore")  # a run reports its own overflow
        def one_run(run: int) -> AdviRun:
            return optimize(steps, normals[run], stages, options, streams[run], advance)

        with worker_threads(min(settings.n_jobs, count), stop=steps.cancel) as workers:
            runs = workers.map(one_run, range(count))
            best = _best(runs, options)
            points, log_q = runs[best].approximation.draw(settings.chains * settings.draws, rng)
            (log_p,) = workers.map(steps.log_densities, [points])
        stats = {"lp": log_p[None], "log_q": log_q[None]}
        posterior = density.posterior(points[None], rng, stats=stats, approximate=True)
        del points
        posterior = replace(posterior, trouble=trouble(options, runs, best))
        if settings.refit:
            return posterior
        means = _coefficient_means(density, runs, rng)
    return described(posterior, problem, runs, best, means, full_rank)


sample_fullrank = partial(sample, full_rank=True)


def _best(runs: list[AdviRun], options: Options) -> int:
    if all(run.status == "nan" for run in runs):
        raise FloatingPointError(
            f"The ELBO went to NaN in every run of ADVI. Try "
            f'learning_rate={options.learning_rate / 10:g}, or method="nuts".'
        )
    return int(np.nanargmax([run.elbo for run in runs]))


def _coefficient_means(density: "Density", runs: list[AdviRun], rng: np.random.Generator) -> Floats:
    """Estimate each run's mean coefficients, as runs x coefficients. A failed run has NaN."""
    means = np.zeros((len(runs), density.problem.X.shape[1], density.problem.family.predictors))
    seed = rng.integers(2**63)
    for run, mean in zip(runs, means, strict=True):
        if run.status == "nan":
            mean[:] = np.nan
            continue
        # With the same noise for all, runs differ only as their approximations do.
        noise = np.random.default_rng(seed)
        for chunk in chunks(_COMPARED_DRAWS, density.size):
            points, _ = run.approximation.draw(chunk.stop - chunk.start, noise)
            slopes = density.posterior(points[None], rng, stats={}).parameters.slopes
            mean += slopes.sum(axis=0) / _COMPARED_DRAWS
    return means.reshape(len(runs), -1)


def _require_room(problem: Problem, settings: Settings, variables: int, full_rank: bool) -> None:
    columns, draws = problem.X.shape[1], settings.chains * settings.draws
    levels = f" and {problem.levels:,} groups" if problem.levels else ""
    if full_rank and variables > MAX_FULL_RANK_VARIABLES:
        raise ValueError(
            f"Full-rank ADVI fits a correlation for every pair of variables, and takes at most "
            f"{MAX_FULL_RANK_VARIABLES:,} variables. These {columns:,} columns{levels} need "
            f'{variables:,} or more. Use method="advi" or method="auto", or fewer columns.'
        )
    # Each run keeps its result, and a running one about twenty times that.
    parameters = variables * (variables if full_rank else 2)
    held = parameters * (settings.chains + 20 * min(settings.n_jobs, settings.chains))
    require_memory(
        draws * (variables + 2 * columns * problem.family.predictors) + held + 3 * problem.X.size,
        f"ADVI with {draws:,} draws of {variables:,} variables",
        "Lower draws or chains, or use fewer columns.",
    )
