"""How many sweeps the Gibbs sampler makes for each kept draw."""

import numpy as np

from pmshrink.arrays import BLOCK_CELLS, Floats, Ints, blocks
from pmshrink.inference import convergence
from pmshrink.inference.gibbs_regression import Regression
from pmshrink.inference.problem import Posterior, Settings

# Up to these sizes sweeps are so quick that nearly independent draws add little to the wait.
_CHEAP_COLUMNS, _CHEAP_TRIALS, _CHEAP_THIN = 80, 1000, 4
# The worst of many ESS estimates is about half the number of draws even when those are
# independent. With fewer draws than this for each effective one, a target is out of reach.
_DRAWS_PER_EFFECTIVE = 2.5
# Likewise, the worst R-hat of independent draws stays under 1 + this / draws per chain.
_CHANCE_RHAT = 8
# A run that must end in a warning anyway aims at a quarter of its draws, and stops here.
_SHORT_RUN_SHARE, _SHORT_RUN_THIN = 0.25, 8
# A chain is judged in this many batches, so it needs as many draws.
_BATCHES = 20
_ALL_CHECKED = 160
_SUSPECTS = 32  # by each of eight measures


def first_thin(regression: Regression, settings: Settings, max_thin: int) -> int:
    trials = 0 if regression.has_sigma else regression.mass
    cheap = len(regression.position) <= _CHEAP_COLUMNS and trials <= _CHEAP_TRIALS
    return min(_CHEAP_THIN, max_thin) if cheap and not settings.refit else 1


def should_double(posterior: Posterior, settings: Settings, thin: int, max_thin: int) -> bool:
    """Whether the draws fall short of `sampling_trouble`'s limits, and more sweeps could help."""
    max_rhat, min_ess = convergence.MAX_RHAT, float(convergence.MIN_ESS)
    if settings.refit:
        max_rhat, min_ess = convergence.REFIT_MAX_RHAT, convergence.REFIT_MIN_ESS
    max_rhat = max(max_rhat, 1 + _CHANCE_RHAT / settings.draws)
    total = settings.chains * settings.draws
    if total < _DRAWS_PER_EFFECTIVE * min_ess:
        min_ess, max_thin = _SHORT_RUN_SHARE * total, min(max_thin, _SHORT_RUN_THIN)
    if 2 * thin > max_thin or posterior.trouble or settings.draws < _BATCHES:
        return False

    def falls_short(draws: Floats) -> bool:
        bulk, tail, rhat = convergence.ess_and_rhat(draws)
        ess = bulk if settings.refit else np.fmin(bulk, tail)
        return bool(np.any(np.nan_to_num(ess) < min_ess) or np.any(rhat > max_rhat))

    scalars = [posterior.intercept, *([] if settings.refit else posterior.scales.values())]
    if posterior.dispersion is not None:
        scalars.append(posterior.dispersion)
    coefficients = posterior.coefficients
    return falls_short(np.stack(scalars, axis=-1)) or falls_short(
        coefficients[:, :, suspects(coefficients)]
    )


def suspects(draws: Floats) -> Ints:
    """The variables that may mix worst. To rank the draws of all would take as long as sampling.

    They are those whose place among their own quantiles differs most between batches of draws:
    half chains for R-hat, and shorter ones for the ESS.
    """
    chains, length, count = draws.shape
    if count <= _ALL_CHECKED:
        return np.arange(count)
    size = length // _BATCHES
    drift = np.empty((8, count))
    for block in blocks(count, chains * length, BLOCK_CELLS // 16):
        part = np.ascontiguousarray(np.moveaxis(draws[:, : size * _BATCHES, block], 2, 0))
        ordered = np.sort(part.reshape(len(part), -1))
        ranks = (np.array([0.05, 0.5, 0.95]) * ordered.shape[1]).astype(int)
        low, median, high = ordered[:, ranks].T[..., None, None]
        # What the tail ESS, the bulk and the folded R-hat see.
        views = [part <= low, part <= high, part <= median, np.log(np.abs(part - median) + 1e-30)]
        for row, values in enumerate(views):
            means = values.reshape(len(part), 2 * chains, -1, size).mean(axis=3)
            total = values.var(axis=(1, 2)) + 1e-300
            drift[2 * row, block] = means.var(axis=(1, 2)) / total
            drift[2 * row + 1, block] = means.mean(axis=2).var(axis=1) / total
    return np.unique(np.argsort(drift, axis=1)[:, -_SUSPECTS:])
