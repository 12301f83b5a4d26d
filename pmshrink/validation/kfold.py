"""Running a job that refits in each fold, and gathering the scores of the held-out rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import joblib
import numpy as np
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from pmshrink._base.arrays import Ints
from pmshrink._base.options import draw_seed
from pmshrink._base.progress import progress_bar
from pmshrink._base.text import counted
from pmshrink._base.threads import one_blas_thread
from pmshrink._base.workers import worker_threads
from pmshrink.data import Dataset, Weights
from pmshrink.validation.folds import Fold
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.new_levels import held_out_notes
from pmshrink.validation.scores import Scores

_THREADS_A_REFIT = 4  # a refit's chains keep this many busy

#: The work of one fold, given its generator and the threads that it may use.
type Job[R] = Callable[[Fold, np.random.Generator, int], R]


class FoldError(RuntimeError):
    """The work of one fold failed."""


class FoldResult[T](NamedTuple):
    """What the job of one fold hands back."""

    scores: Scores
    #: For each of the fold's refits: what went wrong in its sampling, a sentence each.
    troubles: list[tuple[str, ...]]
    #: Whatever else the caller needs of the fold, such as its search's path.
    extra: T


def gathered[T](
    dataset: Dataset,
    held_together: Ints | None,
    folds: Sequence[Fold],
    results: Sequence[FoldResult[T]],
    by_user: bool,
    what_ran: str,
) -> HeldOut:
    """Gather all folds' scores. `what_ran` begins a sentence that ends "in 5 folds"."""
    whole = "" if held_together is None else ", each group kept whole"
    whole = ", each person kept whole" if whole and held_together is dataset.obs.people else whole
    notes = held_out_notes(dataset, folds) + refit_notes(dataset.weights, results, by_user)
    return HeldOut.of(
        "kfold",
        dataset,
        Scores.stacked([result.scores for result in results]),
        np.concatenate([fold.counts for fold in folds]),
        held_together=held_together,
        notes=(f"{what_ran} in {len(folds)} folds{whole}.", *notes),
        folds=np.repeat(np.arange(len(folds)), [len(fold.rows) for fold in folds]),
    )


def refit_notes[T](weights: Weights, results: Sequence[FoldResult[T]], by_user: bool) -> list[str]:
    """Say how weighted rows were held out, and how the refits went.

    Refits `by_user` take whole rows, and tell nothing of their sampling.
    """
    troubles = [trouble for result in results for trouble in result.troubles]
    notes, refits = [], counted(len(troubles), "refit")
    if weights.note:
        notes.append(weights.note)
    elif troubles and by_user and weights.values.max() > 1:
        notes.append("Whole rows were held out, with all their copies, as refit= takes rows.")
    if troubled := [trouble for trouble in troubles if trouble]:
        first = " ".join(troubled[0])
        notes.append(f"{len(troubled)} of {refits} had sampling trouble. The first: {first}")
    elif troubles and not by_user:
        notes.append(f"No sampling trouble was reported in {refits}.")
    return notes


def over_folds[R](
    job: Job[R],
    folds: Sequence[Fold],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
    travels: bool,
    on_threads: bool = False,
) -> list[R]:
    """Run `job(fold, rng, threads)` for each fold, through joblib.

    Unless it `travels`, it leaves this process only for a backend that the user has configured.
    Without such a backend, a job that may run `on_threads` gets a core for each fold.
    """
    # Seeds are drawn here, so that the answer doesn't depend on where a fold runs.
    seeds, (backend, configured) = [draw_seed(rng) for _ in folds], get_active_backend()
    if isinstance(backend, LokyBackend) and configured is None:
        if on_threads:
            return _on_threads(job, folds, seeds, n_jobs, progress)
        # A new process must import and compile, so this one is used until its threads are busy.
        at_once = max(1, min(len(folds), n_jobs // _THREADS_A_REFIT)) if travels else 1
    else:
        at_once = joblib.effective_n_jobs(n_jobs)
    if isinstance(backend, MultiprocessingBackend):
        job = joblib.wrap_non_picklable_objects(job)  # plain pickle refuses a local function
    threads = max(1, n_jobs // min(at_once, len(folds)))
    tasks = [
        joblib.delayed(_in_fold)(job, *each, threads) for each in zip(folds, seeds, strict=True)
    ]
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(at_once, return_as=return_as)
    results = []
    with progress_bar("Refitting", len(folds), progress) as advance:
        for result in parallel(tasks):
            results.append(result)
            advance(1)
    return results


def _on_threads[R](
    job: Job[R], folds: Sequence[Fold], seeds: list[int], n_jobs: int, progress: bool
) -> list[R]:
    """Run a fold on each core. The folds of a last, short round share all cores."""
    left_over = len(folds) % n_jobs

    def of_fold(at: int) -> R:
        threads = n_jobs // left_over if at >= len(folds) - left_over else 1
        result = _in_fold(job, folds[at], seeds[at], threads)
        advance(1)
        return result

    with (
        progress_bar("Refitting", len(folds), progress) as advance,
        worker_threads(n_jobs) as workers,
    ):
        return workers.map(of_fold, range(len(folds)))


def _in_fold[R](job: Job[R], fold: Fold, seed: int, threads: int) -> R:
    with failing_as(fold), one_blas_thread():
        return job(fold, np.random.default_rng(seed), threads)


@contextmanager
def failing_as(fold: Fold) -> Iterator[None]:
    """Turn any error into one that names the fold."""
    try:
        yield
    except Exception as error:
        raise FoldError(f"Validation failed in {fold.name}: {error}") from error
