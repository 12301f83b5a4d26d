"""The recipe for a path of submodels. Validation repeats it without the held-out rows."""

from dataclasses import dataclass

import numpy as np

from pmshrink.arrays import Floats, Ints
from pmshrink.progress import Advance
from pmshrink.selection.clusters import cluster_labels, cluster_targets
from pmshrink.selection.projection import Projected, project_path
from pmshrink.selection.reference import Reference
from pmshrink.selection.search import Path, forward_search
from pmshrink.selection.space import TermSpace
from pmshrink.selection.workers import Workers


@dataclass(frozen=True)
class Procedure:
    """`select`'s options, with terms as positions in the design."""

    forced: tuple[int, ...]
    max_size: int
    max_draws: int | None
    clusters: int | None = 1
    exhaustive: bool = False
    #: The user's own terms, in place of a search.
    given: Path | None = None

    def search(
        self,
        space: TermSpace,
        reference: Reference,
        labels: Ints,
        log_weights: Floats,
        workers: Workers,
        advance: Advance,
    ) -> list[Path]:
        """A path for each row of `log_weights` (searches x draws)."""
        if self.given is not None:
            advance(len(log_weights))
            return [self.given] * len(log_weights)
        targets = cluster_targets(space, reference.draws, labels, log_weights, workers)
        return forward_search(space, targets, self.max_size, self.exhaustive, workers, advance)

    def run(
        self,
        reference: Reference,
        rng: np.random.Generator,
        workers: Workers,
        advance: Advance = lambda amount: None,
    ) -> "Run":
        """Cluster, search and project, on the rows of positive weight. `advance` is given 2."""
        space, draws = TermSpace(reference.dataset, self.forced), reference.draws
        labels = cluster_labels(space, draws, self.clusters, rng)
        (path,) = self.search(space, reference, labels, np.zeros((1, len(draws))), workers, advance)
        thinned = draws.thinned(self.max_draws)
        sizes = range(len(path) + 1)
        projected = project_path(space, draws, thinned, path, sizes, workers, advance)
        return Run(reference, space, labels, thinned, path, projected)


@dataclass(frozen=True, eq=False)
class Run:
    """What a procedure learnt from one reference."""

    reference: Reference
    space: TermSpace
    labels: Ints
    thinned: Ints
    path: Path
    #: The thinned draws at each size from 0.
    projected: list[Projected]
