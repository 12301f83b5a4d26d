"""The recipe for a path of submodels. Validation repeats it without the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.selection.clusters import Targets, cluster_labels, cluster_targets
from pmshrink.selection.projection import Projected, project_path
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.search import Path, forward_search
from pmshrink.selection.space import IN_SPAN, TermSpace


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

    def search(
        self,
        space: TermSpace,
        reference: Reference,
        labels: Ints,
        log_weights: Floats,
        workers: Workers,
        advance: Advance,
    ) -> list[Path]:
        """Find a path for each row of `log_weights` (searches x draws)."""
        if self.given is not None:
            advance(len(log_weights))
            return [self.given] * len(log_weights)
        targets = cluster_targets(
            space, reference.projecting.draws, labels, log_weights, workers, self.for_new_rows
        )
        return forward_search(
            space, targets, self.max_size, self.exhaustive, workers, advance, self.room
        )

    def run(
        self,
        reference: Reference,
        rng: np.random.Generator,
        workers: Workers,
        advance: Advance = lambda amount: None,
    ) -> "Run":
        """Cluster, search and project, on the rows of positive weight.

        The search and the projection each report one unit of progress.
        """
        clustered = self._clustered(reference, rng, workers)
        return self.run_on_clusters(reference, *clustered, workers, advance)

    def last(self, reference: Reference, rng: np.random.Generator, workers: Workers) -> Projected:
        """Give the largest submodel of a run, without the work of the others."""
        space, _, targets = self._clustered(reference, rng, workers)
        path = self._path(space, targets, workers, lambda amount: None)
        draws = reference.projecting.draws
        thinned = draws.thinned(self.max_draws)
        return project_path(space, draws, thinned, path, [len(path)], workers, ridge=self.ridge)[0]

    def _clustered(
        self, reference: Reference, rng: np.random.Generator, workers: Workers
    ) -> tuple[TermSpace, Ints, Targets | None]:
        space, draws = reference.projecting.space(self.forced), reference.projecting.draws
        labels, targets = cluster_labels(space, draws, self.clusters, rng), None
        if self.given is None:
            equal = np.zeros((1, len(draws)))
            targets = cluster_targets(space, draws, labels, equal, workers, self.for_new_rows)
        return space, labels, targets

    def _path(
        self, space: TermSpace, targets: Targets | None, workers: Workers, advance: Advance
    ) -> Path:
        if targets is None:
            advance(1)
            return self.given or ()
        return forward_search(
            space, targets, self.max_size, self.exhaustive, workers, advance, self.room
        )[0]

    def run_on_clusters(
        self,
        reference: Reference,
        space: TermSpace,
        labels: Ints,
        targets: Targets | None,
        workers: Workers,
        advance: Advance = lambda amount: None,
        known: Sequence[Projected] = (),
    ) -> "Run":
        """Search and project with the clusters of an earlier run, reading only the thinned draws.

        `known` holds a shorter run's projections under the same ridge. They are reused, since a
        longer path begins like a shorter one.
        """
        path = self._path(space, targets, workers, advance)
        draws, sizes = reference.projecting.draws, range(len(known), len(path) + 1)
        thinned = draws.thinned(self.max_draws)
        projected = project_path(space, draws, thinned, path, sizes, workers, advance, self.ridge)
        return Run(self, reference, space, labels, targets, thinned, path, [*known, *projected])


@dataclass(frozen=True, eq=False)
class Run:
    """A run holds what a procedure learnt from one reference."""

    procedure: Procedure
    reference: Reference
    space: TermSpace
    #: Each draw's cluster.
    labels: Ints
    #: What the search aimed at; None where the terms were given.
    targets: Targets | None
    #: The draws that are projected.
    thinned: Ints
    path: Path
    #: The thinned draws' projections, for each size from 0.
    projected: list[Projected]

    @cached_property
    def complete(self) -> bool:
        """Whether every term is on the path, or lies in the span of the path's terms."""
        space = self.space
        vectors = space.vectors(space.extended(space.root, self.path))
        return bool(np.all(space.variances - space.explained_by(vectors) <= IN_SPAN))

    @property
    def repeatable(self) -> Procedure:
        """The procedure that validation repeats, which goes no further than this run's path."""
        return replace(self.procedure, max_size=len(self.path))
