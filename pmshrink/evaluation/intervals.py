"""Intervals that stay within the range of what they estimate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, stdtrit


@dataclass(frozen=True)
class Estimate:
    value: float
    se: float
    #: The independent units behind it.
    units: float
    #: The fewest independent events that would all have to go one way for a share of 0 or 1.
    events: float | None = None

    def margin(self, alpha: float) -> float:
        return float(-stdtrit(max(self.units - 1, 1), alpha / 2)) * self.se


type Interval = Callable[[Estimate, float], tuple[float, float]]


def symmetric(estimate: Estimate, alpha: float) -> tuple[float, float]:
    margin = estimate.margin(alpha)
    return estimate.value - margin, estimate.value + margin


def above_zero(estimate: Estimate, alpha: float) -> tuple[float, float]:
    """Symmetric on the log scale."""
    if estimate.value == 0:
        return 0.0, np.nan
    with np.errstate(over="ignore"):
        factor = np.exp(estimate.margin(alpha) / estimate.value)
    return estimate.value / factor, estimate.value * factor


def below_one(estimate: Estimate, alpha: float) -> tuple[float, float]:
    lower, upper = above_zero(Estimate(1 - estimate.value, estimate.se, estimate.units), alpha)
    return 1 - upper, 1 - lower


def share(estimate: Estimate, alpha: float) -> tuple[float, float]:
    """Symmetric on the logit scale. A share of 0 or 1 has no spread, and gets the exact bound."""
    value = estimate.value
    if min(value, 1 - value) < 1e-12:
        bound = (alpha / 2) ** (1 / (estimate.events or estimate.units))
        return (bound, 1.0) if value > 0.5 else (0.0, 1 - bound)
    margin = estimate.margin(alpha) / (value * (1 - value))
    return float(expit(logit(value) - margin)), float(expit(logit(value) + margin))
