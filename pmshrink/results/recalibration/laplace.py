"""The mode and curvature of a log density in a few unknowns, by finite differences.

A family has derivatives in its linear predictor only, and not in its own parameters.
"""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports

#: From points x unknowns to a value for each point.
type LogDensity = Callable[[Floats], Floats]

_STEP = 0.01  # in SDs: small against any skew, and large against rounding
_NEAR = 0.01  # the squared distance from the mode, in SDs, that counts as having reached it


@np.errstate(all="ignore")  # a step that overflows is shortened
def mode_and_precision(
    density: LogDensity, start: Floats, units: Floats
) -> tuple[Floats, Floats] | None:
    """Find the maximum and minus the Hessian there, or None if there is no maximum.

    `units` has a change in each unknown that matters.
    """
    with whole_imports():
        from scipy.optimize import minimize

    sds = _sds(density, start, units)

    def loss(moved: Floats) -> tuple[float, Floats]:
        value, slopes, _ = _along(density, start + moved * sds, np.diag(sds))
        return (-value, -slopes) if np.isfinite(slopes).all() else (np.inf, np.zeros(len(sds)))

    found = minimize(loss, np.zeros(len(sds)), jac=True, method="BFGS", options={"gtol": 1e-4})
    mode = start + found.x * sds
    sds = _sds(density, mode, units)
    axes = np.diag(sds)
    _, slopes, own = _along(density, mode, axes)
    precision = np.diag(own)
    for i in range(1, len(sds)):
        both = _along(density, mode, axes[i] + axes[:i])[2]
        precision[i, :i] = precision[:i, i] = (both - own[i] - own[:i]) / 2
    if not np.isfinite(precision).all() or np.linalg.eigvalsh(precision)[0] <= 0:
        return None
    step = np.linalg.solve(precision, slopes)
    return (mode + step * sds, precision / np.outer(sds, sds)) if step @ slopes < _NEAR else None


def _sds(density: LogDensity, at: Floats, units: Floats) -> Floats:
    """Find each unknown's SD with the others held, up to its unit."""
    return units / np.sqrt(np.fmax(np.abs(_along(density, at, np.diag(units))[2]), 1))


def _along(density: LogDensity, at: Floats, directions: Floats) -> tuple[float, Floats, Floats]:
    """Give the density's value, and its slope and minus its curvature in each direction."""
    values = density(np.vstack([at, at + _STEP * directions, at - _STEP * directions]))
    here, (ahead, behind) = values[0], np.split(values[1:], 2)
    return here, (ahead - behind) / (2 * _STEP), (2 * here - ahead - behind) / _STEP**2
