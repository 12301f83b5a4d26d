"""Whether counts vary more than a family without a dispersion allows."""

from scipy.special import chdtrc

from pmshrink._base.arrays import Floats

# The excess must be both large and unlikely by chance: either alone raises false alarms.
_LARGE, _BY_CHANCE = 1.5, 0.001


def overdispersion(
    residual: Floats, variance: Floats, skew: Floats | float, weights: Floats, parameters: float
) -> float | None:
    """The observed variance over the model's, if it is clearly too high.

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
