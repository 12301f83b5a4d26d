"""Pareto-smoothed importance weights for leaving out one row (Vehtari et al. 2024)."""

import numpy as np
from scipy.special import log_softmax

from pmshrink.arrays import Floats

_FEWEST_DRAWS = 25  # fewer leave under five draws in the tail, too few to fit
_HARMLESS_RATIO = 10.0


def reliable_k(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(0.7, 1 - 1 / np.log10(max(draws, 2)))


def smoothed_weights(log_lik: Floats) -> tuple[Floats, Floats]:
    """Normalized log weights (rows x draws), and each row's Pareto k."""
    from arviz_stats.base import array_stats

    log_weights = log_softmax(-log_lik, axis=1)
    pareto_k = np.full(len(log_lik), np.inf)
    if log_lik.shape[1] < _FEWEST_DRAWS:
        return log_weights, pareto_k
    for row, values in enumerate(log_lik):
        try:
            with np.errstate(all="ignore"):
                smoothed, k = array_stats.psislw(values)  # it negates the values itself
        except ValueError:  # the tail is constant
            k = np.nan
        if np.isfinite(k):
            log_weights[row], pareto_k[row] = smoothed, k
        elif log_weights[row].max() < np.log(_HARMLESS_RATIO / len(values)):
            # No tail can be fitted to tied weights, but nearly equal ones need none.
            pareto_k[row] = 0.0
    return log_weights, pareto_k
