"""Forward search: add, one at a time, the term that leaves the least weighted KL.

The steps are compiled, in _kernels/projection/search.pxi. Here searches go to threads.
"""

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import chunks
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.selection.clusters import Targets
from pmshrink.selection.costs import Pricing
from pmshrink.selection.gram_search import Shortlist
from pmshrink.selection.solvers.base import ProjectionError
from pmshrink.selection.space import TermSpace

type Path = tuple[int, ...]

_SEARCHES_PER_TASK = 8  # the searches of a task share the kernel's scratch space


def forward_search(
    space: TermSpace,
    targets: Targets,
    max_size: int,
    exhaustive: bool,
    workers: Workers,
    advance: Advance = lambda amount: None,
    room: int | None = None,
    shortlist: Shortlist | None = None,
    pricing: Pricing | None = None,
) -> list[Path]:
    """Find each search's terms in order of entry, and report one unit of progress a search.

    A term enters only if it and its missing parents fit within `room` terms.
    """
    solver = targets.solver(space, workers)
    new_kernel = solver.searches(space.vectors(space.root))
    weights, allowed = solver.search_weights(targets.weights), np.ones(len(space.widths), np.uint8)
    if shortlist is None:
        candidates = space.candidates
    else:
        marks = shortlist.for_size(max_size, workers)
        candidates, allowed = space.candidates_among(marks), marks.astype(np.uint8)
    allowed[list(space.root.terms)] = False
    count, poll = len(weights), workers.stop_if_cancelled
    max_size, room = (len(allowed) if n is None else min(n, len(allowed)) for n in (max_size, room))

    def run(searches: slice) -> list[Path]:
        kernel, paths = new_kernel(candidates, allowed, weights, max_size, exhaustive, poll), []
        for search in range(count)[searches]:
            try:
                paths.append(kernel.run(search, room, pricing))
            except _proj.NotConverged as failure:
                raise ProjectionError.of(*failure.args) from None
            advance(1)
        return paths

    parts = list(chunks(count, 1, _SEARCHES_PER_TASK))
    return [path for paths in workers.map(run, parts) for path in paths]
