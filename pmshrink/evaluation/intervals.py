"""Intervals that stay within the range of what they estimate."""

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtri, stdtrit

from pmshrink.validation.cases import Cases

UNBOUNDED = -np.inf, np.inf


def interval(
    value: float, se: float, units: float, alpha: float, within: tuple[float, float] = UNBOUNDED
) -> tuple[float, float]:
    """Find a t interval for a value that lies `within` a range, from `units` independent units.

    It is symmetric on the plain, log or logit scale, as the range has no end, one or two.
    """
    margin = multiplier(units, alpha) * se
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
    if is_extreme(value):  # its standard error is 0, so use the exact binomial bound
        bound = (alpha / 2) ** (1 / units)
        return (bound, 1.0) if value > 0.5 else (0.0, 1 - bound)
    margin /= value * (1 - value)
    return float(expit(logit(value) - margin)), float(expit(logit(value) + margin))


def multiplier(units: float, alpha: float) -> float:
    """Find how many standard errors an interval reaches to either side, by Student's t."""
    return float(-stdtrit(max(units - 1, 1), alpha / 2))


def share_interval(value: float, se: float, among: Cases, alpha: float) -> tuple[float, float]:
    """Find Clopper and Pearson's interval for a share of the cases `among`.

    Its sample size is the one that would give this standard error, and at most their number.
    """
    if np.isnan(value):
        return np.nan, np.nan
    if is_extreme(value) or among.units < 2 or not se > 0:
        size = min(among.units, among.effective_observations)
    else:
        size = min(value * (1 - value) / se**2, among.effective_observations)
        if among.held_together is not None:  # few groups give a rough standard error
            size *= (ndtri(alpha / 2) / multiplier(among.units, alpha)) ** 2
    right, wrong = size * value, size * (1 - value)
    lower = betaincinv(right, wrong + 1, alpha / 2) if right > 0 else 0
    upper = betaincinv(right + 1, wrong, 1 - alpha / 2) if wrong > 0 else 1
    return float(lower), float(upper)


def is_extreme(share: float) -> bool:
    return min(share, 1 - share) < 1e-12


@np.errstate(over="ignore")
def _above_zero(value: float, margin: float) -> tuple[float, float]:
    if value == 0:
        return 0.0, np.nan
    factor = np.exp(margin / value)
    return value / factor, value * factor
