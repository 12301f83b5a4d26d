"""The recipe for a path of submodels. Validation repeats it without the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.selection.clusters import Targets, balanced_sample, cluster_labels, cluster_targets
from pmshrink.selection.costs import Costs, Pricing
from pmshrink.selection.gram_search import Shortlist
from pmshrink.selection.new_rows import mean_effects, search_for_new_rows
from pmshrink.selection.projection import Projected, project_path
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.row_sample import (
    EVEN_ROWS,
    EVEN_ROWS_TO_RANK,
    project_by_sample,
    sampled_space,
)
from pmshrink.selection.search import Path, forward_search
from pmshrink.selection.solvers.table import target_width
from pmshrink.selection.space import TermSpace

# This leaves errors under 1e-4 in predictions, far below those of sampling the draws.
_SAMPLE_TOLERANCE = 1e-4

#: What searches aim at: the clusters' means, or for new rows their `mean_effects`.
type Aim = Targets | Floats


class Search(NamedTuple):
    """What is searched: the terms on some rows, for one aim or several."""

    space: TermSpace
    aim: Aim
    #: For a large table, the terms that are worth a fit.
    shortlist: Shortlist | None
    pricing: Pricing | None

    @property
    def cells(self) -> int:
        """How many numbers the aim holds."""
        if isinstance(self.aim, Targets):
            return self.aim.weights.size * target_width(self.space)
        return max(self.aim.size, 1)


@dataclass(frozen=True)
class Procedure:
    """A procedure holds the options of `select`, with terms as positions in the design."""

    forced: tuple[int, ...]
    max_size: int
    max_draws: int | None
    clusters: int | None = 1
    exhaustive: bool = False
    for_new_rows: bool = False
    #: The penalty on a submodel's slopes. With 0 the projection is exact.
    ridge: float = 0.0
    #: The user's own terms, in place of a search.
    given: Path | None = None
    #: The user's `max_size`, if any: a term enters only if its parents fit within that too.
    room: int | None = None
    #: The size of a balanced sample of the thinned draws, to project in place of them all. Such a
    #: run only predicts, so of many rows it also takes a sample.
    max_projected: int | None = None
    costs: Costs | None = None

    def aim(
        self,
        space: TermSpace,
        draws: ReferenceDraws,
        labels: Ints,
        log_weights: Floats,
        workers: Workers,
    ) -> Aim:
        """Summarize the clusters under each row of `log_weights` (searches x draws)."""
        if self.given is not None:
            return np.empty((len(log_weights), 0))
        if self.for_new_rows and draws.slopes is not None:
            return mean_effects(space, draws.slopes, labels, log_weights)
        return cluster_targets(space, draws, labels, log_weights, workers)

    def paths(
        self, search: Search, workers: Workers, advance: Advance = lambda amount: None
    ) -> list[Path]:
        """Find each search's path, and report one unit of progress a search."""
        space, aim, shortlist, pricing = search
        size, room = self.max_size, len(space.widths) if self.room is None else self.room
        if isinstance(aim, Targets):
            return forward_search(
                space, aim, size, self.exhaustive, workers, advance, room, shortlist, pricing
            )
        if self.given is None:
            return search_for_new_rows(space, aim, size, room, workers, advance, pricing)
        advance(len(aim))
        return [self.given] * len(aim)

    def searched(
        self,
        reference: Reference,
        rng: np.random.Generator,
        workers: Workers,
        advance: Advance = lambda amount: None,
    ) -> "Run":
        """Cluster and search on the rows of positive weight, and report one unit of progress."""
        space, draws = reference.projecting.space(self.forced), reference.projecting.draws
        is_rough = self.max_projected is not None
        sample = sampled_space(space, draws, EVEN_ROWS if is_rough else EVEN_ROWS_TO_RANK)
        on = sample if sample and (is_rough or not self.exhaustive) else space
        labels = cluster_labels(on, draws, self.clusters, rng)
        aim = self.aim(on, draws, labels, np.zeros((1, len(draws))), workers)
        pricing = Pricing(self.costs, reference.dataset, self.forced) if self.costs else None
        shortlist = None
        if on.is_large and isinstance(aim, Targets) and not self.exhaustive:
            shortlist = Shortlist(on, draws, draws.thinned(self.max_draws), pricing)
        search = Search(on, aim, shortlist, pricing)
        (path,) = self.paths(search, workers, advance)
        return Run(self, reference, on if is_rough else space, labels, search, path, [])

    def run(self, reference: Reference, rng: np.random.Generator, workers: Workers) -> "Run":
        """Search, and project onto every size."""
        return self.searched(reference, rng, workers).continued(self, workers)

    def last(self, reference: Reference, rng: np.random.Generator, workers: Workers) -> Projected:
        """Search, and project onto the largest size alone."""
        run = self.searched(reference, rng, workers)
        return run.project([len(run.path)], workers)[0]


@dataclass(frozen=True, eq=False)
class Run:
    """A run holds what a procedure learnt from one reference."""

    procedure: Procedure
    reference: Reference
    space: TermSpace
    #: Each draw's cluster.
    labels: Ints
    search: Search
    path: Path
    #: The projections so far, for each size from 0.
    projected: list[Projected]

    def continued(
        self, procedure: Procedure, workers: Workers, advance: Advance = lambda amount: None
    ) -> "Run":
        """Finish the run under a procedure that may have another `ridge` or a larger `max_size`.

        Projections under the same ridge are kept as far as the path stays the same. It
        reads only the thinned draws, and reports one unit of progress.
        """
        path, known = self.path, self.projected if procedure.ridge == self.procedure.ridge else []
        if procedure.max_size != self.procedure.max_size:
            (path,) = procedure.paths(self.search, workers)
            known = [each for size, each in enumerate(known) if path[:size] == self.path[:size]]
        run = replace(self, procedure=procedure, path=path)
        added = run.project(range(len(known), len(path) + 1), workers, advance)
        return replace(run, projected=[*known, *added])

    def project(
        self, sizes: Sequence[int], workers: Workers, advance: Advance = lambda amount: None
    ) -> list[Projected]:
        """Project the thinned draws onto the path's first terms, for each of `sizes`."""
        draws, ridge = self.reference.projecting.draws, self.procedure.ridge
        options = self.path, sizes, workers, advance, ridge
        if (count := self.procedure.max_projected) is None or count >= len(self.thinned):
            return project_by_sample(self.space, draws, self.thinned, *options)
        which = balanced_sample(self.space, draws, self.thinned, count)
        return project_path(self.space, draws, which, *options, _SAMPLE_TOLERANCE)

    @cached_property
    def thinned(self) -> Ints:
        """The positions of the draws that stand for the reference."""
        return self.reference.draws.thinned(self.procedure.max_draws)

    @cached_property
    def complete(self) -> bool:
        """Whether every term is on the path, or lies in the span of the path's terms."""
        return not self.space.can_extend(self.space.extended(self.space.root, self.path)).any()

    @property
    def repeatable(self) -> Procedure:
        """The procedure that validation repeats, which goes no further than this run's path."""
        return replace(self.procedure, max_size=len(self.path))
