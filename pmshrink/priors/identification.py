"""Collinearity and separation: the directions in which a likelihood never falls.

Both checks need columns of about unit size.
"""

from bisect import bisect_left

import numpy as np
from scipy.linalg import solve_triangular

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.triangular import triangular_factor

_COLLINEAR = 1e-7  # the share of a column outside the span of the others, as in R's lm
_NEGLIGIBLE = 1e-6  # ten times the LP solver's tolerance
_ROWS_PER_COLUMN = 5  # rows added to the LP at a time


def dependent_columns(X: Floats) -> list[int]:
    """Find the first set of columns that is linearly dependent beside an intercept, if any."""
    rows, count = X.shape
    factor = triangular_factor(lambda block: _with_ones(X[block]), rows, count + 1)
    outside = np.zeros(count + 1)
    outside[: len(factor)] = np.abs(np.diag(factor)) / np.sqrt(rows)
    if outside.min() > _COLLINEAR:
        return []
    last = int(np.argmax(outside <= _COLLINEAR))
    recipe = solve_triangular(factor[:last, :last], factor[:last, last])[1:]
    return [*np.flatnonzero(np.abs(recipe) > _NEGLIGIBLE).tolist(), last - 1]


def separating_columns(X: Floats, side: Floats, candidates: int | None = None) -> list[int]:
    """Find columns that can move some rows to their open `side` and none against it, if any.

    A row of side 0 must not move at all. Columns after the first `candidates` are like the
    intercept: always at hand, and never named.
    """
    slopes = _separating_slopes(X, side) if side.any() else None
    if slopes is None:
        return []
    slopes, free = slopes[:candidates], np.arange(len(slopes))[len(slopes[:candidates]) :]
    # The best direction also leans on columns that it could do without.
    used = np.argsort(-np.abs(slopes))[: np.count_nonzero(slopes)]
    needed = bisect_left(
        range(len(used)),
        True,
        key=lambda k: _separating_slopes(X[:, np.append(used[:k], free)], side) is not None,
    )
    return sorted(used[:needed].tolist())


def _separating_slopes(X: Floats, side: Floats) -> Floats | None:
    """Find slopes that separate the rows, or None.

    The linear programme starts on a few rows, and gains those that its answer violates.
    """
    gain = np.append(side.mean(), side @ X / len(X))
    batch = _ROWS_PER_COLUMN * len(gain)
    active = np.arange(0, len(X), max(1, len(X) // batch))
    while True:
        direction = _best_direction(_with_ones(X[active]), side[active], gain)
        if gain @ direction < _NEGLIGIBLE:
            return None
        move = direction[0] + X @ direction[1:]
        violation = np.where(side == 0, np.abs(move), -side * move)
        violation[active] = 0
        worst = np.argsort(-violation)[:batch]
        worst = worst[violation[worst] > _NEGLIGIBLE / 10]
        if not len(worst):
            return direction[1:]
        active = np.append(active, worst)


@whole_imports()
def _best_direction(rows: Floats, side: Floats, gain: Floats) -> Floats:
    """Maximize the gain over directions of unit L1 norm, which favours few columns."""
    from scipy.optimize import linprog

    both_signs = np.hstack([rows, -rows])
    pinned = side == 0
    against = -side[~pinned, None] * both_signs[~pinned]
    result = linprog(
        np.append(-gain, gain),
        A_ub=np.vstack([against, np.ones(2 * len(gain))]),
        b_ub=np.append(np.zeros(len(against)), 1.0),
        A_eq=both_signs[pinned],
        b_eq=np.zeros(pinned.sum()),
    )
    if not result.success:
        raise RuntimeError(f"The check for separation failed: {result.message}")
    return result.x[: len(gain)] - result.x[len(gain) :]


def _with_ones(X: Floats) -> Floats:
    return np.column_stack([np.ones(len(X)), X])
