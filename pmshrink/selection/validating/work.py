"""Whether LOO is worth its work, by a rough count from the sizes. No clock is read."""

from pmshrink.selection.procedure import Run
from pmshrink.selection.solvers.table import target_width
from pmshrink.validation.folds import DEFAULT_FOLDS

# K-fold is noisier and trains on fewer rows. So LOO runs if it takes under the first figure, or
# under so many times K-fold's work. Work is in nanoseconds of one core.
_AFFORDABLE, _WORTH = 1e9, 2
# For each row and draw: its importance weight, and its score under one submodel.
_WEIGHING, _SCORING = 70, 25
# For each row and draw of a projection, by `Family.projection`; and for each set of terms.
_PROJECTING, _BY_ITERATION, _SET = {"least_squares": 2, "hazards": 60}, 25, 5e5
# The share of the searches' steps that reach a set of their own, over (columns / rows)^2. Terms
# of pure noise keep it above the second figure.
_DISAGREEMENT, _LEAST_DISAGREEMENT = 2.4, 0.01
# For each search and row: a draw's part in the targets, and a column's in a cluster's step.
_AIMING, _SEARCHING = 0.06, 0.1


def loo_is_too_slow(run: Run, loo_rows: int) -> bool:
    """Whether K-fold should take the place of LOO, which may search without so many rows."""
    reference, sizes = run.reference, len(run.path) + 1
    rows, columns = reference.dataset.X.shape
    draws, cells = len(reference.draws), rows * len(run.thinned)
    family = run.space.family
    cells *= family.width
    each = _PROJECTING.get(family.projection, _BY_ITERATION)
    for block in reference.dataset.design.blocks:
        has_closed_form = family.projection == "least_squares" and len(block.names) == 1
        each = 2 * each if has_closed_form else max(each, _BY_ITERATION) * (1 + len(block.names))
    path = sizes * (_SET + cells * each)
    scoring = sizes * cells * _SCORING
    clusters = int(run.labels.max()) + 1
    search = target_width(run.space) * draws * _AIMING
    search += rows * clusters * sizes * columns * family.predictors * _SEARCHING
    disagreement = min(1, max(_LEAST_DISAGREEMENT, _DISAGREEMENT * (columns / rows) ** 2))
    loo = (
        rows * draws * family.predictors * _WEIGHING
        + path
        + loo_rows * (search + disagreement * path)
        + scoring
    )
    if loo < _AFFORDABLE or reference.refitter is None:
        return False
    return loo > _WORTH * (DEFAULT_FOLDS * (reference.refitter.work() + path) + scoring)
