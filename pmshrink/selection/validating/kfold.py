"""K-fold: refit, cluster, search and project on the training rows alone."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import draw_seed
from pmshrink._base.progress import progress_bar
from pmshrink._base.workers import worker_threads
from pmshrink.selection.clusters import FEWEST_BALANCED, MANY_ROWS
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.projection import Projected
from pmshrink.selection.references.reference import Refitter
from pmshrink.selection.search import Path
from pmshrink.selection.validating.repeated import RepeatedSearch, score_run
from pmshrink.selection.validating.work import has_slow_projections
from pmshrink.validation.folds import Fold
from pmshrink.validation.kfold import FoldResult, failing_as, gathered, over_folds
from pmshrink.validation.scores import Scores

#: While the size is in doubt, the rows are dealt into folds again, up to this many times in all.
MOST_DEALS = 3
_KEPT_CELLS = 2**26  # 540 MB for a deal's folds; larger refits are made again for a longer search
# A fold of wide or long data projects about so many draws x rows. The fewer the rows, the more the
# draws' submodels differ, and so the more draws their average needs.
_PROJECTED_CELLS = 7000
# So few draws cost at most a thirtieth of a nat for each coefficient, whatever the rows. Among so
# many, that is lost in the standard error. Group effects would be too many coefficients.
_VERY_MANY_ROWS, _DRAWS_FOR_VERY_MANY = 20_000, 16


@dataclass(eq=False)
class Refits:
    """The refits of one deal of folds, kept for a longer search or another ridge if they fit."""

    refitter: Refitter
    folds: Sequence[Fold]
    rng: np.random.Generator
    n_jobs: int
    progress: bool
    #: Whether to keep the refits, as another procedure may follow.
    keep: bool
    #: Whether each core gets a fold of its own.
    at_once: bool = False
    _kept: list[Run] = field(default_factory=list)
    _results: dict[Procedure, list[FoldResult[Path]]] = field(default_factory=dict)

    def results(self, procedure: Procedure) -> list[FoldResult[Path]]:
        """Run a procedure in each fold. Only its `max_size` and `ridge` may vary between calls."""
        if procedure not in self._results:
            run = self._searched_again if self._kept else self._refitted
            self._results[procedure] = run(procedure)
        return self._results[procedure]

    def _refitted(self, procedure: Procedure) -> list[FoldResult[Path]]:
        room = _KEPT_CELLS // len(self.folds) if self.keep else 0
        job = partial(_learn_and_score, self.refitter, procedure, room)
        # From a copy of the generator, so that refits too large to keep come out the same again.
        rng, travels = deepcopy(self.rng), not self.refitter.by_user
        found = over_folds(job, self.folds, rng, self.n_jobs, self.progress, travels, self.at_once)
        kept = [refit for _, refit in found if refit is not None]
        self._kept = kept if len(kept) == len(found) else []
        return [result for result, _ in found]

    def _searched_again(self, procedure: Procedure) -> list[FoldResult[Path]]:
        def of_fold(at: int) -> FoldResult[Path]:
            last = self._kept[at]
            scores = self._results[last.procedure][at].scores
            known = {each: scores.of_models([size]) for size, each in enumerate(last.projected)}
            with failing_as(self.folds[at]):
                self._kept[at] = run = last.continued(procedure, workers, advance)
                run.space.release()
                return _result(run, self.folds[at], known)

        with (
            worker_threads(self.n_jobs) as workers,
            progress_bar("Searching the folds", len(self.folds), self.progress) as advance,
        ):
            return workers.map(of_fold, range(len(self.folds)))


@dataclass(eq=False)
class KFoldValidator:
    """This validator scores a path in the folds of one or more deals of the rows."""

    deals: list[Refits]
    #: Deals the rows anew. None where the user chose the folds, or no other folds exist.
    deal: Callable[[], Refits] | None
    reason: str
    held_together: Ints | None = None
    pareto_k: Floats | None = None

    def __call__(self, run: Run) -> RepeatedSearch:
        procedure, count = run.repeatable, len(self.deals)
        dataset, by_user = run.reference.dataset, self.deals[0].refitter.by_user
        # With few rows, least squares makes all draws cheap.
        is_iterative = run.space.family.projection != "least_squares"
        is_slow = is_iterative and (dataset.is_wide or has_slow_projections(dataset))
        if is_slow or len(dataset.obs) > MANY_ROWS:
            draws = max(_PROJECTED_CELLS // len(dataset.obs), FEWEST_BALANCED)
            if len(dataset.obs) > _VERY_MANY_ROWS and not dataset.obs.blocks:
                draws = _DRAWS_FOR_VERY_MANY
            procedure = replace(procedure, max_projected=draws)
        results = [result for each in self.deals for result in each.results(procedure)]
        folds = [replace(f, counts=f.counts / count) for each in self.deals for f in each.folds]
        ran = f"Validated by K-fold, because {self.reason}. "
        if count > 1:
            ran += f"The size was in doubt, so the rows were dealt into folds {count} times. "
        ran += "The model was refitted and the search repeated"
        held_out = gathered(dataset, self.held_together, folds, results, by_user, ran)
        paths = [result.extra for result in results]
        return RepeatedSearch(held_out, paths, np.ones(len(paths)), self.pareto_k)

    def repeat(self) -> bool:
        """Add another deal of the rows if one is allowed, and say whether it was."""
        before = len(self.deals)
        if self.deal is not None and before < MOST_DEALS:
            with suppress(ValueError):  # an unlucky deal of groups can leave a fold one outcome
                self.deals.append(self.deal())
        return len(self.deals) > before


def _learn_and_score(
    refitter: Refitter,
    procedure: Procedure,
    room: int,
    fold: Fold,
    rng: np.random.Generator,
    n_jobs: int,
) -> tuple[FoldResult[Path], Run | None]:
    """Refit, search and score one fold. Keep the refit if it holds at most `room` numbers."""
    refitted = refitter(fold.weights, draw_seed(rng), n_jobs)
    with worker_threads(n_jobs) as workers:
        run = procedure.run(refitted, rng, workers)
    result, (dataset, draws, _) = _result(run, fold), refitted.projecting
    cells = draws.cells * len(run.thinned) // len(draws) + run.search.cells
    cells += sum(each.parameters.cells for each in run.projected)
    if dataset.design.is_relearnt:
        cells += 2 * dataset.X.size
    run.space.release()
    kept = replace(run, reference=refitted.thinned_to(run.thinned)) if cells <= room else None
    return result, kept


def _result(run: Run, fold: Fold, known: Mapping[Projected, Scores] = {}) -> FoldResult[Path]:
    scores = score_run(run, fold.rows, run.procedure.max_size, known=known)
    return FoldResult(scores, [run.reference.trouble], run.path)
