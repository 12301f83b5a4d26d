"""Pareto-smoothed importance weights for leaving out one row (Vehtari et al. 2024).

ArviZ gives the same weights one row at a time. That took a quarter of a validated selection, and
it raises on a row whose tail is constant.
"""

import numpy as np
from scipy.special import exprel, softmax

from pmshrink._base.arrays import CACHED_CELLS, Floats, chunks

_SHORTEST_TAIL = 5
_HARMLESS_RATIO = 10.0


def reliable_k(draws: int) -> float:
    """Give the largest Pareto k at which this many draws give a reliable estimate."""
    return min(0.7, 1 - 1 / np.log10(max(draws, 10)))


def smoothed_weights(log_lik: Floats) -> tuple[Floats, Floats]:
    """Give the normalized log weights (rows x draws) without each row, and its Pareto k."""
    log_weights = np.subtract(log_lik.min(axis=1, keepdims=True), log_lik, order="C")
    rows, draws = log_weights.shape
    pareto_k = np.full(rows, np.inf)
    tail = int(min(draws / 5, 3 * np.sqrt(draws)))
    for part in chunks(rows, draws, CACHED_CELLS):
        chunk = log_weights[part]
        if tail >= _SHORTEST_TAIL:
            pareto_k[part] = _smooth_tails(chunk, tail)
        chunk -= np.log(np.exp(chunk).sum(axis=1, keepdims=True))
    if tail >= _SHORTEST_TAIL:
        # No tail can be fitted to tied weights, but nearly equal ones need none.
        unfitted = np.flatnonzero(np.isinf(pareto_k))
        pareto_k[unfitted[log_weights[unfitted].max(axis=1) < np.log(_HARMLESS_RATIO / draws)]] = 0
    return log_weights, pareto_k


def _smooth_tails(log_ratios: Floats, tail: int) -> Floats:
    """Put a fitted distribution's quantiles in place of each row's largest ratios; return k.

    Each row's largest ratio is 1. A row that can't be fitted stays as it is, with k infinite.
    """
    rows = np.arange(len(log_ratios))[:, None]
    largest = np.argpartition(log_ratios, -tail - 1, axis=1)[:, -tail - 1 :]
    largest = largest[rows, np.argsort(log_ratios[rows, largest], axis=1)]
    ratios = np.exp(log_ratios[rows, largest])
    cutoff = ratios[:, :1]
    with np.errstate(all="ignore"):
        k, scale = _generalized_pareto(ratios[:, 1:] - cutoff)
        exponential = -np.log1p(-(np.arange(tail) + 0.5) / tail)
        quantiles = cutoff + scale[:, None] * exponential * exprel(k[:, None] * exponential)
    fitted = np.isfinite(k) & (scale > 0)
    log_ratios[rows[fitted], largest[fitted, 1:]] = np.log(np.minimum(quantiles[fitted], 1))
    return np.where(fitted, k, np.inf)


def _generalized_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Estimate a Pareto shape and scale for each sorted row, by Zhang and Stephens' method."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    quartile = excess[:, [int(size / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = size * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * softmax(profile, axis=1)).sum(axis=1)
    shape = np.log1p(-theta[:, None] * excess).mean(axis=1)
    # A prior worth ten draws pulls the shape towards 0.5.
    return (size * shape + 5) / (size + 10), -shape / theta
