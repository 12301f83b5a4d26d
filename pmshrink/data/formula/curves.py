"""The columns of `s(x)`: a natural cubic spline less its straight part, scaled for smoothness.

Independent normal coefficients on them give the usual penalty on the second derivative.
"""

import math
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink.data.formula.knots import quantile_knots

#: `s(.)` gives a curve to each numeric column with so many different values.
FEWEST_VALUES = 10
# Of that many, the outer knots leave out this share at either end. So one wild value doesn't bend
# the curve, and a saved model holds nobody's extreme.
_TAIL = 0.01


def curve_knots(x: Floats, copies: Floats, count: int) -> list[float]:
    """Place `count` knots, or one for each value if those are fewer. They follow x's units."""
    if len(values := np.unique(x)) < 3:
        raise ValueError("a curve needs at least three different values. Write the column alone")
    left_out = math.ceil(_TAIL * len(values)) if len(values) >= FEWEST_VALUES else 0
    low, high = values[[left_out, -1 - left_out]].tolist()
    return [low, *quantile_knots(x, copies, min(count, len(values)) - 2, low, high), high]


def curve_heights(x: Floats, copies: Floats, knots: list[float]) -> Floats:
    """Find the columns' heights at the knots, as knots x columns.

    In these rows the columns are uncorrelated with x and with each other. The smoothest comes
    first, and their variances fall from it and average 1.
    """
    spline = _natural(knots, np.eye(len(knots)))
    gaps = np.diff(spline.x)
    # The second derivative is straight between knots, so this integrates its square.
    penalty = np.diag(gaps[1:] + gaps[:-1]) / 3 + np.diag(gaps[1:-1], -1) / 6
    heights = np.linalg.pinv(np.linalg.cholesky(penalty).T @ spline(spline.x[1:-1], 2))
    line = np.column_stack([np.ones(len(knots)), spline.x])
    rows = _continued(spline, knots, x) * np.sqrt(copies / copies.sum())[:, None]
    heights -= line @ np.linalg.lstsq(rows @ line, rows @ heights)[0]
    _, sds, turn = np.linalg.svd(rows @ heights, full_matrices=False)
    heights = heights @ turn.T / np.sqrt(np.mean(sds**2))
    return heights * np.where(heights[0] < 0, -1, 1)


def curve_columns(knots: list[float], heights: list[list[float]], x: Floats) -> Floats:
    """Compute the columns with these heights at the knots, as rows x columns."""
    return _continued(_natural(knots, np.array(heights)), knots, x)


@whole_imports()
def _natural(knots: list[float], heights: Floats) -> Any:
    from scipy.interpolate import CubicSpline

    return CubicSpline(_along(knots, np.array(knots)), heights, bc_type="natural")


def _continued(spline: Any, knots: list[float], x: Floats) -> Floats:
    """Evaluate a spline, which goes on straight beyond its outer knots."""
    place = _along(knots, x)
    beyond = np.column_stack([np.minimum(place, 0), np.maximum(place - 1, 0)])
    return spline(place.clip(0, 1)) + beyond @ spline([0, 1], 1)


def _along(knots: list[float], x: Floats) -> Floats:
    return (x - knots[0]) / (knots[-1] - knots[0])
