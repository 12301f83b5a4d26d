"""A smooth curve of an outcome's mean, with a band that doesn't assume a model is right."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats, weighted_quantile
from pmshrink._base.interrupts import whole_imports
from pmshrink.evaluation.intervals import multiplier
from pmshrink.families import Family, Named, Observations
from pmshrink.families.newton import NewtonFit
from pmshrink.validation.cases import Cases, effective_units

_CURVE_STEPS = 40  # a curve that needs more is running off to infinity
_POINTS = 101
NO_CURVE = np.empty((0, 4))
#: A curve leaves out this share of the weight at each end, where single rows would steer it.
_TAIL = 0.01
#: For each number of knots, the quantiles at which they stand.
_KNOTS = {
    5: (0.05, 0.275, 0.5, 0.725, 0.95),
    4: (0.05, 0.35, 0.65, 0.95),
    3: (0.1, 0.5, 0.9),
    2: (_TAIL, 1 - _TAIL),
}
#: How many observations, or how many of the rarer of two outcomes, allow a fourth and fifth knot.
_ENOUGH = 100, 500
#: The least gap between knots, as a share of their range: folds turn one prediction into several.
_NEAREST_KNOTS = 0.05


@np.errstate(all="ignore")  # a curve or its band may run off to infinity
def smooth_curve(
    family: Family,
    named: Named,
    cases: Cases,
    x: Floats,
    alpha: float,
    scale: Floats | float = 1.0,
    influence: Callable[[Floats], Floats] = lambda terms: terms,
) -> Floats:
    """Estimate the cases' mean outcome along `x`, by the family's regression on a natural spline.

    The columns are `x`, the mean, and its pointwise lower and upper ends. There are no rows if `x`
    or the outcome doesn't vary enough. `scale` multiplies the cases' weights, as censoring weights
    do, and `influence` allows for having estimated it.
    """
    obs = cases.obs.reweighted(cases.obs.weights * scale)
    if not (obs.weights.any() and np.ptp(obs.y[obs.weights > 0])):
        return NO_CURVE
    level = float(family.null_intercept(obs))
    obs = replace(obs, offset=np.full(len(obs), level))
    for count in range(_knot_count(family, obs, cases), 1, -1):  # the most that converge
        knots = _apart(weighted_quantile(x, _KNOTS[count], obs.weights))
        if 2 <= len(knots) < np.count_nonzero(obs.weights):
            fit = NewtonFit(family, obs, _basis(x, knots))
            if fit.converges(named, 1e-6, _CURVE_STEPS):
                break
    else:
        return NO_CURVE

    lowest, highest = weighted_quantile(x, _KNOTS[2], cases.obs.weights)
    grid = np.linspace(lowest, highest, _POINTS)
    basis = _basis(grid, knots)
    moves = [influence(scale * fit.influence(named, column)) for column in range(len(knots))]
    se = np.sqrt(np.vecdot(basis @ cases.covariance(moves), basis).clip(min=0))
    # The fit's own residuals are too small, by the share of the units that it uses up.
    spare = max(cases.units - len(knots), 1)
    margin = multiplier(spare + 1, alpha) * se * np.sqrt(max(cases.units - 1, 1) / spare)
    eta = level + basis @ fit.coefficients
    return np.column_stack([grid, *map(family.mean, (eta, eta - margin, eta + margin))])


def _knot_count(family: Family, obs: Observations, cases: Cases) -> int:
    size, side = cases.effective_observations, family.outcome_type.open_side(obs)
    for end in (-1, 1):
        others = np.flatnonzero((side != end) & (obs.weights > 0))
        if len(others) < len(obs):
            size = min(size, effective_units(obs.weights[others], cases.copies[others]))
    return 3 + int(np.searchsorted(_ENOUGH, size, "right"))


def _apart(knots: Floats) -> Floats:
    least = max(_NEAREST_KNOTS * np.ptp(knots), 1e-10 * np.abs(knots).max())
    return knots[np.diff(knots, prepend=-np.inf) > least]


def _basis(x: Floats, knots: Floats) -> Floats:
    """Build a natural cubic spline's basis, whose coefficients are its values at the knots."""
    with whole_imports():  # it loads scipy.optimize, which most jobs never need
        from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = x.clip(knots[0], knots[-1])
    return spline(inside) + (x - inside)[:, None] * spline(inside, 1)
