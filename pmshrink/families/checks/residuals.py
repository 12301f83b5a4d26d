"""Whether the residuals of a measurement look like its family's noise."""

import numpy as np

from pmshrink._base.arrays import Floats, weighted_quantile
from pmshrink._base.text import counted
from pmshrink.families.checks.base import Finding, Fitted

_WILD = 20  # in upper quartiles of the absolute residuals: their median is 0 if half the rows tie


def normal_residuals(fitted: Fitted) -> Finding:
    """Warn of residuals that are clearly skewed or heavy-tailed."""
    obs = fitted.obs
    residuals, count = obs.y - fitted.eta.squeeze(-1), obs.weights.sum()
    # A few wild values skew the residuals too, so skew is judged without the extremes.
    tail = min(max(0.05, 2.5 / count), 0.5)
    ends = weighted_quantile(residuals, [tail, 1 - tail], obs.weights)
    skew = _standardized_moment(residuals.clip(*ends), obs.weights, 3)
    kurtosis = _standardized_moment(residuals, obs.weights, 4) - 3
    # Each must be both large and unlikely by chance: either alone raises false alarms.
    if abs(skew) > max(0.8, 3.5 * np.sqrt(6 / count)):
        is_amount = skew > 0 and obs.y.min() > 0
        example = ", such as its logarithm" if is_amount else ""
        gamma = ' To predict its mean, as for a cost, use family="gamma".' if is_amount else ""
        return Finding(
            f"The residuals are far from normal: their skewness is {skew:.1f}. Fit a transform "
            f'of the outcome{example}, or use family="student_t" if a few values are wild.{gamma}'
        )
    if kurtosis > max(2.5, 6 * np.sqrt(24 / count)):
        return Finding(
            f"The residuals are far from normal: their excess kurtosis is {kurtosis:.1f}, so a "
            'few rows sway the fit. Check those rows, or use family="student_t".'
        )
    return Finding()


def wild_residuals(fitted: Fitted) -> Finding:
    """Warn of outcomes so far from the fit that they would decide the RMSE."""
    distances = np.abs(fitted.obs.y - fitted.eta.squeeze(-1))
    typical = weighted_quantile(distances, 0.75, fitted.obs.weights)
    if not (wild := np.sum(distances > _WILD * typical)):
        return Finding()
    return Finding(
        f"In {counted(wild, 'row')} the outcome is over {_WILD} typical residuals from the "
        "fit. Check the values. The model discounts them, but the RMSE and R2 don't, so "
        "judge it by the elpd."
    )


def _standardized_moment(values: Floats, weights: Floats, power: int) -> float:
    """Average a power of the standardized values. It is 0 if they don't vary."""
    centred = values - np.average(values, weights=weights)
    sd = np.sqrt(np.average(centred**2, weights=weights))
    return float(np.average((centred / (sd or 1)) ** power, weights=weights))
