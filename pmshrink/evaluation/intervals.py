"""Intervals that stay within the range of what they estimate."""

import numpy as np
from scipy.special import expit, logit, stdtrit

UNBOUNDED = -np.inf, np.inf


def interval(
    value: float, se: float, units: float, alpha: float, within: tuple[float, float] = UNBOUNDED
) -> tuple[float, float]:
    """Symmetric on the plain, log or logit scale, as the range has no end, one or two.

    `units` counts the independent observations behind the value.
    """
    margin = float(-stdtrit(max(units - 1, 1), alpha / 2)) * se
    if within == UNBOUNDED:
        return value - margin, value + margin
    lowest, highest = within
    if highest == np.inf:
        near, far = _above_zero(value - lowest, margin)
        return lowest + near, lowest + far
    if lowest == -np.inf:
        near, far = _above_zero(highest - value, margin)
        return highest - far, highest - near
    if within != (0, 1):
        span = highest - lowest
        near, far = interval((value - lowest) / span, se / span, units, alpha, (0, 1))
        return lowest + span * near, lowest + span * far
    if is_extreme(value):  # it has no spread, so this is the exact bound
        bound = (alpha / 2) ** (1 / units)
        return (bound, 1.0) if value > 0.5 else (0.0, 1 - bound)
    margin /= value * (1 - value)
    return float(expit(logit(value) - margin)), float(expit(logit(value) + margin))


def is_extreme(share: float) -> bool:
    return min(share, 1 - share) < 1e-12


@np.errstate(over="ignore")
def _above_zero(value: float, margin: float) -> tuple[float, float]:
    if value == 0:
        return 0.0, np.nan
    factor = np.exp(margin / value)
    return value / factor, value * factor
