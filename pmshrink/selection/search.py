"""Forward search: add, one at a time, the term that leaves the least weighted KL.

The steps are compiled, in _kernels/projection/search.pxi. Here searches go to threads.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from copy import copy

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.families.gaussian import Gaussian
from pmshrink.selection.clusters import Targets
from pmshrink.selection.new_rows import with_copies_pooled
from pmshrink.selection.solvers.base import ProjectionError
from pmshrink.selection.solvers.least_squares import LeastSquares
from pmshrink.selection.solvers.ridge import Ridge
from pmshrink.selection.space import TermSpace

type Path = tuple[int, ...]

_SEARCHES_PER_TASK = 8  # the searches of a task share the kernel's scratch space
# The kernel takes a tiny loss for rounding error, so smaller effects are scaled up to this.
_LEAST_EFFECT = 1e-3


def forward_search(
    space: TermSpace,
    targets: Targets,
    max_size: int,
    exhaustive: bool,
    workers: Workers,
    advance: Advance = lambda amount: None,
    room: int | None = None,
) -> list[Path]:
    """Find each search's terms in order of entry, and report one unit of progress a search.

    A term enters only if it and its missing parents fit within `room` terms.
    """
    if targets.effects is None:
        new_kernel = targets.solver(space, workers).searches(space.vectors(space.root))
        candidates, weights = space.candidates, targets.weights
    else:
        new_kernel, weights = _for_new_rows(space, targets.effects, targets.weights, workers)
        candidates = space.candidate_axes
    allowed = np.ones(len(space.widths), np.uint8)
    allowed[list(space.root.terms)] = False
    count, weights = len(weights), np.ascontiguousarray(weights)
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

    parts = list(chunks(count, 1, _SEARCHES_PER_TASK))
    return [path for paths in workers.map(run, parts) for path in paths]


def _for_new_rows(
    space: TermSpace, effects: Floats, weights: Floats, workers: Workers
) -> tuple[Callable[..., _proj.Search], Floats]:
    """Prepare a search that matches the clusters' linear predictors, and give its targets' weights.

    It uses least squares for every family. Probabilities near 0 and 1, which wide data nearly
    always give, would hide how far each row lies from the boundary.
    """
    predictors, effects = effects.shape[-1], effects.reshape(-1, *effects.shape[2:])
    centres = with_copies_pooled(effects, space.axes, space.design.columns_of(space.root.terms))
    unit = min(np.abs(centres).max(initial=0) / _LEAST_EFFECT, 1) or 1
    # Each linear predictor of a cluster is a target of its own.
    effects, centres = (each.mT.reshape(-1, each.shape[1]) / unit for each in (effects, centres))
    linear, ones = copy(space), np.ones(len(effects))
    linear.family, linear.blocks, linear.offset = Gaussian(), [], np.zeros(len(space))
    solver = LeastSquares(linear, effects @ space.axes.values, {"sigma": ones}, workers)
    ridge = Ridge(space.penalty_strength * ones, centres[..., None])
    searches = solver.searches(space.vectors(space.root), ridge)
    return searches, weights.repeat(predictors, axis=1) / predictors
