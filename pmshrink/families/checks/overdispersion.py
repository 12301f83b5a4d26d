"""Whether outcomes vary more than their family allows."""

import numpy as np
from scipy.special import chdtrc, expit

from pmshrink._base.arrays import Floats
from pmshrink.families.checks.base import Finding, Fitted

# The excess must be both large and unlikely by chance: either alone raises false alarms.
_LARGE, _BY_CHANCE = 1.5, 0.001


def overdispersed_counts(fitted: Fitted) -> Finding:
    """Warn of counts that vary more than a Poisson model allows."""
    obs, mu = fitted.obs, np.exp(fitted.eta.squeeze(-1))
    if obs.y.max() <= 1:  # such an outcome varies less than any Poisson count of its mean
        return Finding()
    if (ratio := _variance_ratio(obs.y - mu, mu, 1.0, obs.weights, fitted.parameters)) is None:
        return Finding()
    return Finding(
        f"The counts are overdispersed: their variance is {ratio:.1f} times what a Poisson "
        'model allows, so its intervals are too narrow. Use family="negative_binomial".'
    )


def overdispersed_events(fitted: Fitted) -> Finding:
    """Warn of counts of events that vary more than independent trials allow."""
    obs, eta = fitted.obs, fitted.eta.squeeze(-1)
    if not (several := obs.trials > 1).any():  # a single trial's mean fixes its variance
        return Finding()
    chance = expit(eta)
    residual, variance = obs.y - obs.trials * chance, obs.trials * chance * expit(-eta)
    share = obs.weights @ (variance * several) / (obs.weights @ variance or 1)
    weights = obs.weights * several
    ratio = _variance_ratio(residual, variance, 1 - 2 * chance, weights, share * fitted.parameters)
    if ratio is None:
        return Finding()
    return Finding(
        f"The counts of events are overdispersed: their variance is {ratio:.1f} times what "
        "independent trials allow, so the intervals are too narrow. Leave trials out, and fit "
        'each row\'s share of events with family="gaussian". For rare events, fit the counts '
        'with family="negative_binomial" and the log of the trials as offset.'
    )


def overdispersed_amounts(fitted: Fitted) -> Finding:
    """Warn of amounts whose variance is above a gamma's, whose shape follows the typical rows."""
    obs, shape = fitted.obs, fitted.named["shape"]
    squares = shape * (obs.y * np.exp(-fitted.eta.squeeze(-1)) - 1) ** 2
    ratio = float(np.average(squares, weights=obs.weights))
    # A gamma's own kurtosis says how far chance alone moves that ratio.
    if ratio < max(_LARGE, 1 + 3.5 * np.sqrt((2 + 6 / shape) / obs.weights.sum())):
        return Finding()
    return Finding(
        f"The largest outcomes are extreme: the variance is {ratio:.1f} times a gamma's, so the "
        f"effects' intervals should be about {np.sqrt(ratio):.1f} times as wide. For effects, fit "
        'the logarithm of the outcome with family="gaussian". Predicted means stay valid.'
    )


def _variance_ratio(
    residual: Floats, variance: Floats, skew: Floats | float, weights: Floats, parameters: float
) -> float | None:
    """Give the observed variance over the model's, if it is clearly too high.

    `skew` is each row's third moment over its variance. This is Pearson's statistic, changed so
    that one event where almost none was expected can't swamp it: each square loses the part that
    the residual itself predicts, and rows of small variance count for little.

    The weights' sum is the effective number of rows, so one chi-square serves both their types.
    """
    worth = variance / (1 + variance)
    statistic = weights @ (residual * (residual - skew) / (1 + variance))
    # The fit spends its parameters on the rows in proportion to their variance.
    spent = parameters * (weights @ (worth * variance)) / (weights @ variance or 1)
    freedom = max(float(weights @ worth - spent), 1.0)
    if statistic > _LARGE * freedom and chdtrc(freedom, statistic) < _BY_CHANCE:
        return float(statistic / freedom)
    return None
