"""Forward search: add, one at a time, the term that leaves the least weighted KL.

The steps are compiled, in _kernels/projection/search.pxi. This divides searches among threads.
"""

from concurrent.futures import CancelledError

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import blocks
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.selection.clusters import Targets
from pmshrink.selection.new_rows import with_copies_pooled
from pmshrink.selection.solvers.base import ProjectionError
from pmshrink.selection.solvers.ridge import Ridge
from pmshrink.selection.space import TermSpace

type Path = tuple[int, ...]

_SEARCHES_PER_TASK = 8  # they share the kernel's scratch space


def forward_search(
    space: TermSpace,
    targets: Targets,
    max_size: int,
    exhaustive: bool,
    workers: Workers,
    advance: Advance = lambda amount: None,
    room: int | None = None,
) -> list[Path]:
    """Find each search's terms in order of entry. Reports one unit of progress a search."""
    count, solver = len(targets.weights), targets.solver(space, workers)
    if targets.effects is None:
        ridge, candidates = None, space.candidates
    else:
        effects = targets.effects.reshape(-1, *targets.effects.shape[2:])
        effects = with_copies_pooled(effects, space.axes, space.design.columns_of(space.root.terms))
        ridge = Ridge(space.penalty_strength * solver.mean_weights(), effects)
        candidates = space.candidate_axes
    new_kernel = solver.searches(space.vectors(space.root), ridge)
    allowed = np.ones(len(space.widths), np.uint8)
    allowed[list(space.root.terms)] = False
    weights = np.ascontiguousarray(targets.weights)
    max_size, room = (len(allowed) if n is None else min(n, len(allowed)) for n in (max_size, room))

    def poll() -> None:
        if workers.cancelled:
            raise CancelledError

    def run(searches: slice) -> list[Path]:
        kernel, paths = new_kernel(candidates, allowed, weights, max_size, exhaustive, poll), []
        for search in range(count)[searches]:
            try:
                paths.append(kernel.run(search, room))
            except _proj.NotConverged as failure:
                raise ProjectionError.of(*failure.args) from None
            advance(1)
        return paths

    parts = list(blocks(count, 1, _SEARCHES_PER_TASK))
    return [path for paths in workers.map(run, parts) for path in paths]
