"""Each family's solver, and its draws as that solver's targets."""

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import one_of
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.solvers.base import Irls, LeastSquares, Solver
from pmshrink.selection.solvers.grouped_least_squares import GroupedLeastSquares
from pmshrink.selection.solvers.hazards import Hazards
from pmshrink.selection.solvers.levels import Classes, Grades
from pmshrink.selection.space import TermSpace

#: By `Family.projection`.
SOLVERS: dict[str, type[Solver]] = {
    "least_squares": LeastSquares,
    **dict.fromkeys(["logistic", "poisson", "negative_binomial"], Irls),
    "hazards": Hazards,
    "grades": Grades,
    "classes": Classes,
}


def means_of(space: TermSpace, draws: ReferenceDraws, which: Ints) -> Floats:
    """These draws' targets on the training rows."""
    named = draws.named_of(which)
    means = _solver_class(space).mean(space, draws.eta(which, space.rows), named)
    return means if space.groups is None else np.hstack([means, space.groups.tails(named)])


def information_of(space: TermSpace, draws: ReferenceDraws, which: Ints) -> Floats:
    """Draws x training rows: one trial's, as a projection counts it."""
    return _solver_class(space).information(
        space, draws.eta(which, space.rows), draws.named_of(which)
    )


def target_width(space: TermSpace) -> int:
    return _solver_class(space).width(space) + (space.groups.tail_width if space.groups else 0)


def solver_for(space: TermSpace, means: Floats, named: Named, workers: Workers) -> Solver:
    return _solver_class(space)(space, means, named, workers)


def _solver_class(space: TermSpace) -> type[Solver]:
    solver = SOLVERS[one_of("A family's projection", space.family.projection, SOLVERS)]
    return GroupedLeastSquares if solver is LeastSquares and space.groups else solver
