"""Each family's solver, and its draws as that solver's targets."""

from pmshrink import _proj
from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import one_of
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.solvers.base import Solver
from pmshrink.selection.solvers.causes import ByCause
from pmshrink.selection.solvers.hazards import Hazards
from pmshrink.selection.solvers.least_squares import GeneralizedLeastSquares, LeastSquares
from pmshrink.selection.solvers.levels import Classes, Grades
from pmshrink.selection.space import TermSpace

#: By `Family.projection`.
SOLVERS: dict[str, type[Solver]] = {
    "least_squares": LeastSquares,
    **dict.fromkeys(["logistic", "poisson", "negative_binomial", "gamma"], Solver),
    "hazards": Hazards,
    "causes": ByCause,
    "grades": Grades,
    "classes": Classes,
}


def targets_of(space: TermSpace, draws: ReferenceDraws, which: Ints) -> Floats:
    """Make the targets of the draws `which`, on the training rows."""
    eta = draws.by_draw(which, space.rows)
    return _solver_class(space).targets_of(space, eta, draws.named_of(which))


def information_of(space: TermSpace, draws: ReferenceDraws, which: Ints) -> Floats:
    """Find what one trial in each training row tells a projection, as draws x rows."""
    eta = draws.by_draw(which, space.rows)
    return _solver_class(space).information(space, eta, draws.named_of(which))


def layout_of(space: TermSpace) -> _proj.Layout:
    """Name the parts of this space's targets and unknowns."""
    return _solver_class(space).layout_of(space)


def target_width(space: TermSpace) -> int:
    """Count the numbers that a solver holds for each target, with the effects that it may move."""
    layout = layout_of(space)
    return layout.width + layout.moves.stop


def solver_for(space: TermSpace, targets: Floats, named: Named, workers: Workers) -> Solver:
    """Hand some targets and their parameters to the solver of the space's family."""
    return _solver_class(space)(space, targets, named, workers)


def _solver_class(space: TermSpace) -> type[Solver]:
    solver = SOLVERS[one_of("A family's projection", space.family.projection, SOLVERS)]
    return GeneralizedLeastSquares if solver is LeastSquares and space.blocks else solver
