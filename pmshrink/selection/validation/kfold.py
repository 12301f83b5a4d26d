"""K-fold: refit, cluster, search and project on the training rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import joblib
import numpy as np
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from pmshrink.options import draw_seed
from pmshrink.progress import progress_bar
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.reference import Reference, Refitter
from pmshrink.selection.search import Path
from pmshrink.selection.validation.auc import auc_within_folds
from pmshrink.selection.validation.folds import Fold
from pmshrink.selection.validation.held_out import HeldOut
from pmshrink.selection.validation.scores import Scores, score_run
from pmshrink.selection.workers import worker_threads
from pmshrink.threads import one_blas_thread

_THREADS_A_REFIT = 4  # a refit's chains keep this many busy


class FoldError(RuntimeError):
    """The work of one fold failed."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    path: Path
    scores: Scores
    trouble: tuple[str, ...]


def cross_validate(
    reference: Reference,
    procedure: Procedure,
    folds: Sequence[Fold],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> HeldOut:
    results = repeat_procedure(reference, procedure, folds, rng, n_jobs, progress)
    scores = Scores.stacked([result.scores for result in results])
    counts = np.concatenate([fold.counts for fold in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(fold.rows) for fold in folds])
    dataset, auc = reference.dataset, None
    if dataset.family.classifies:
        obs = dataset.obs.take(scores.rows).reweighted(counts)
        auc = auc_within_folds(obs, scores.mean, numbers)
    return HeldOut(
        scores,
        counts,
        auc,
        paths=[result.path for result in results],
        path_weights=np.ones(len(folds)),
        folds=numbers,
        refit_trouble=tuple(result.trouble for result in results),
    )


def repeat_procedure(
    reference: Reference,
    procedure: Procedure,
    folds: Sequence[Fold],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> list[FoldResult]:
    assert reference.refitter is not None
    job = partial(_learn_and_score, reference.refitter, procedure)
    return over_folds(job, folds, rng, n_jobs, progress, not reference.refitter.by_user)


def _learn_and_score(
    refitter: Refitter, procedure: Procedure, fold: Fold, rng: np.random.Generator, n_jobs: int
) -> FoldResult:
    refitted = refitter(fold.weights, draw_seed(rng), n_jobs)
    with worker_threads(n_jobs) as workers:
        run = procedure.run(refitted, rng, workers)
    return FoldResult(run.path, score_run(run, fold.rows, procedure.max_size), refitted.trouble)


def over_folds[R](
    job: Callable[[Fold, np.random.Generator, int], R],
    folds: Sequence[Fold],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
    travels: bool,
) -> list[R]:
    """Run `job(fold, rng, threads)` for each fold, through joblib.

    Unless it `travels`, it leaves this process only for a backend that the user has configured.
    """
    backend, configured = get_active_backend()
    if isinstance(backend, LokyBackend) and configured is None:
        # A new process must import and compile, so this one is used until its threads are busy.
        at_once = max(1, min(len(folds), n_jobs // _THREADS_A_REFIT)) if travels else 1
    else:
        at_once = joblib.effective_n_jobs(n_jobs)
    if isinstance(backend, MultiprocessingBackend):
        job = joblib.wrap_non_picklable_objects(job)  # plain pickle refuses a local function
    threads = max(1, n_jobs // min(at_once, len(folds)))
    # Seeds are drawn here, so that the answer doesn't depend on where a fold runs.
    tasks = [joblib.delayed(_named)(job, fold, draw_seed(rng), threads) for fold in folds]
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(at_once, return_as=return_as)
    results = []
    with progress_bar("Refitting", len(folds), progress) as advance:
        for result in parallel(tasks):
            results.append(result)
            advance(1)
    return results


def _named[R](
    job: Callable[[Fold, np.random.Generator, int], R], fold: Fold, seed: int, threads: int
) -> R:
    try:
        with one_blas_thread():
            return job(fold, np.random.default_rng(seed), threads)
    except Exception as error:
        raise FoldError(f"Validation failed in {fold.name}: {error}") from error
