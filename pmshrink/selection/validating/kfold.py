"""K-fold: refit, cluster, search and project on the training rows alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from pmshrink._base.arrays import Ints
from pmshrink._base.options import draw_seed
from pmshrink._base.progress import progress_bar
from pmshrink._base.threads import one_blas_thread
from pmshrink._base.workers import worker_threads
from pmshrink.selection.clusters import Targets
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.reference import Reference, Refitter
from pmshrink.selection.search import Path
from pmshrink.selection.space import TermSpace
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.scores import Scores, score_run
from pmshrink.validation.auc import auc_within_folds
from pmshrink.validation.folds import Fold

_THREADS_A_REFIT = 4  # a refit's chains keep this many busy
_KEPT_CELLS = 2**26  # 540 MB for all folds; larger refits are made again for a longer search


class FoldError(RuntimeError):
    """The work of one fold failed."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    path: Path
    scores: Scores
    trouble: tuple[str, ...]


class _Refit(NamedTuple):
    """All that a longer search needs of a fold's refit."""

    #: With the thinned draws alone.
    reference: Reference
    labels: Ints
    targets: Targets | None


@dataclass(eq=False)
class Refits:
    """Repeats a procedure in each fold, and again with a larger `max_size` if it is asked to."""

    reference: Reference
    folds: Sequence[Fold]
    rng: np.random.Generator
    n_jobs: int
    progress: bool
    #: Whether a longer search may follow.
    keep: bool
    _kept: list[_Refit] = field(default_factory=list)

    def results(self, procedure: Procedure) -> list[FoldResult]:
        if self._kept:
            return self._searched_again(procedure)
        refitter = self.reference.refitter
        assert refitter is not None
        room = _KEPT_CELLS // len(self.folds) if self.keep else 0
        job = partial(_learn_and_score, refitter, procedure, room)
        # From a copy of the generator, so that refits too large to keep come out the same again.
        found = over_folds(
            job, self.folds, deepcopy(self.rng), self.n_jobs, self.progress, not refitter.by_user
        )
        kept = [refit for _, refit in found if refit is not None]
        self._kept = kept if len(kept) == len(found) else []
        return [result for result, _ in found]

    def _searched_again(self, procedure: Procedure) -> list[FoldResult]:
        results = []
        with (
            worker_threads(self.n_jobs) as workers,
            progress_bar("Searching the folds", 2 * len(self.folds), self.progress) as advance,
        ):
            for fold, (refitted, labels, targets) in zip(self.folds, self._kept, strict=True):
                with _naming(fold):
                    space = TermSpace(refitted.dataset, procedure.forced)
                    run = procedure.run_on_clusters(
                        refitted, space, labels, targets, workers, advance
                    )
                    results.append(_result(run, fold, procedure))
        return results


def cross_validate(refits: Refits, procedure: Procedure) -> HeldOut:
    reference, folds, results = refits.reference, refits.folds, refits.results(procedure)
    scores = Scores.stacked([result.scores for result in results])
    counts = np.concatenate([fold.counts for fold in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(fold.rows) for fold in folds])
    dataset, auc = reference.dataset, None
    if "auc" in dataset.family.metrics:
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


def _learn_and_score(
    refitter: Refitter,
    procedure: Procedure,
    room: int,
    fold: Fold,
    rng: np.random.Generator,
    n_jobs: int,
) -> tuple[FoldResult, _Refit | None]:
    """The refit comes back too, if it holds no more than `room` numbers."""
    refitted = refitter(fold.weights, draw_seed(rng), n_jobs)
    with worker_threads(n_jobs) as workers:
        run = procedure.run(refitted, rng, workers)
    result, dataset = _result(run, fold, procedure), refitted.dataset
    # A fold may have its own copy of the columns, and of the table that they came from.
    cells = refitted.draws.cells * len(run.thinned) // len(refitted.draws) + 2 * dataset.X.size
    if cells + (run.targets.means.size if run.targets else 0) > room:
        return result, None
    thinned = Reference.from_parts(
        dataset, refitted.draws.take(run.thinned), trouble=refitted.trouble
    )
    return result, _Refit(thinned, run.labels, run.targets)


def _result(run: Run, fold: Fold, procedure: Procedure) -> FoldResult:
    scores = score_run(run, fold.rows, procedure.max_size)
    return FoldResult(run.path, scores, run.reference.trouble)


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
    with _naming(fold), one_blas_thread():
        return job(fold, np.random.default_rng(seed), threads)


@contextmanager
def _naming(fold: Fold) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise FoldError(f"Validation failed in {fold.name}: {error}") from error
