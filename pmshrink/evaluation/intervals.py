"""Intervals that stay within the range of what they estimate."""

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtri, stdtrit

from pmshrink.validation.cases import Cases

UNBOUNDED = -np.inf, np.inf


@np.errstate(over="ignore")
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
    if np.isinf(span := highest - lowest):
        if value == (end := lowest if highest == np.inf else highest):
            return (end, np.nan) if end == lowest else (np.nan, end)
        factor = np.exp(margin / (value - end))
        return end + (value - end) / factor, end + (value - end) * factor
    if is_extreme(share := (value - lowest) / span):  # its SE is 0, so use the binomial bound
        room = span * (1 - (alpha / 2) ** (1 / units))
        return (highest - room, highest) if share > 0.5 else (lowest, lowest + room)
    margin /= span * share * (1 - share)
    lower, upper = lowest + span * expit(logit(share) + np.array([-margin, margin]))
    return lower, upper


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
