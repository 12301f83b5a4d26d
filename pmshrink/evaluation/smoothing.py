"""A smooth curve of an outcome's mean, with a band that doesn't assume a model is right."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink.evaluation.intervals import multiplier
from pmshrink.families import Family, Named, Observations
from pmshrink.families.newton import NewtonFit
from pmshrink.validation.cases import Cases, effective_units

_STEPS = 200
_CURVE_STEPS = 40  # a curve that needs more is running off to infinity
_POINTS = 101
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


def best_fit(
    family: Family,
    obs: Observations,
    Z: Floats,
    named: Named,
    precision: float = 1e-9,
    steps: int = _STEPS,
) -> NewtonFit | None:
    """Fit the regression on `Z` by maximum likelihood. Returns None if it doesn't converge."""
    unit = family.outcome_unit(obs) or 1
    tolerance = precision * unit + 1e-14 * np.abs(obs.offset).max()
    fit = NewtonFit(family, obs, Z, ridge=np.zeros(Z.shape[1]))
    for number in range(steps):
        # Where the likelihood is nearly straight, a full step would overshoot vastly.
        step = fit.step(named, reach=2.0 ** (number + 3) * unit)
        if np.abs(step).max() <= tolerance * max(1, np.abs(fit.coefficients).max() / unit):
            return fit
    return None


def smooth_curve(
    family: Family,
    named: Named,
    cases: Cases,
    x: Floats,
    alpha: float,
    scale: Floats | float = 1.0,
    influence: Callable[[Floats], Floats] = lambda terms: terms,
) -> pd.DataFrame:
    """Estimate the cases' mean outcome along `x`, by the family's regression on a natural spline.

    The table has `x`, `mean`, and the pointwise `lower` and `upper`, or no rows if `x` or the
    outcome doesn't vary enough. `scale` multiplies the cases' weights, as censoring weights do, and
    `influence` allows for having estimated it.
    """
    obs = cases.obs.reweighted(cases.obs.weights * scale)
    found = None
    if obs.weights.any() and np.ptp(obs.y[obs.weights > 0]):
        found = _spline_fit(family, named, obs, x, _knot_count(family, obs, cases))
    if found is None:
        return no_curve("x", "mean")
    fit, knots, level = found
    lowest, highest = _quantiles(x, cases.obs.weights, _KNOTS[2])
    grid = np.linspace(lowest, highest, _POINTS)
    basis = _basis(grid, knots)
    moves = [influence(scale * fit.influence(named, column)) for column in range(len(knots))]
    se = np.sqrt(np.vecdot(basis @ cases.covariance(moves), basis).clip(min=0))
    # The fit's own residuals are too small, by the share of the units that it uses up.
    spare = max(cases.units - len(knots), 1)
    margin = multiplier(spare + 1, alpha) * se * np.sqrt(max(cases.units - 1, 1) / spare)
    eta = level + basis @ fit.coefficients
    with np.errstate(over="ignore"):
        values = grid, *map(family.mean, (eta, eta - margin, eta + margin))
    return pd.DataFrame(np.column_stack(values), columns=["x", "mean", "lower", "upper"])


def no_curve(x: str, mean: str) -> pd.DataFrame:
    return pd.DataFrame(columns=[x, mean, "lower", "upper"], dtype=float)


def _knot_count(family: Family, obs: Observations, cases: Cases) -> int:
    size, side = cases.effective_observations, family.outcome_type.open_side(obs)
    for end in (-1, 1):
        others = np.flatnonzero((side != end) & (obs.weights > 0))
        if len(others) < len(obs):
            size = min(size, effective_units(obs.weights[others], cases.copies[others]))
    return 3 + int(np.searchsorted(_ENOUGH, size, "right"))


def _spline_fit(
    family: Family, named: Named, obs: Observations, x: Floats, most: int
) -> tuple[NewtonFit, Floats, float] | None:
    """Fit with the most knots that converge. Returns the fit, the knots and the fit's offset."""
    level = float(family.null_intercept(obs))
    obs = replace(obs, offset=np.full(len(obs), level))
    for count in range(most, 1, -1):
        knots = _apart(_quantiles(x, obs.weights, _KNOTS[count]))
        if not 2 <= len(knots) < np.count_nonzero(obs.weights):
            continue
        with np.errstate(all="ignore"):
            fit = best_fit(family, obs, _basis(x, knots), named, 1e-6, _CURVE_STEPS)
        if fit is not None:
            return fit, knots, level
    return None


def _quantiles(x: Floats, weights: Floats, shares: tuple[float, ...]) -> Floats:
    # The shares are lowered a trifle, or rounding in a sum of weights could move a quantile.
    return np.quantile(x, np.subtract(shares, 1e-9), weights=weights, method="inverted_cdf")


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
