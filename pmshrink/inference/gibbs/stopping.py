"""How many sweeps the Gibbs sampler makes for each kept draw."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.inference import convergence
from pmshrink.inference.problem import Posterior, Settings

# The worst of many ESS estimates is about half the number of draws even when those are
# independent. With fewer draws than this for each effective one, a target is out of reach.
_DRAWS_PER_EFFECTIVE = 2.5
# Likewise, the worst R-hat of independent draws stays under 1 + this / draws per chain.
_CHANCE_RHAT = 8
# A run that must end in a warning anyway aims at a quarter of its draws, and stops here.
_SHORT_RUN_SHARE, _SHORT_RUN_THIN = 0.25, 8
_FEWEST_TO_JUDGE = 20
_NEARLY_WORST = 3
_FIRST_CHECKED, _FIRST_SHARE = 32, 1 / 32
# A run grows by its shortfall and this margin. The shortfall is a noisy estimate, and a run that
# was judged again after every few sweeps would pass by luck: hence the bounds.
_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.05, 1.25, 2.0


def refit_draws(chains: int) -> int:
    """Give the fewest draws a chain that can meet a refit's limits."""
    for_rhat = _CHANCE_RHAT / (convergence.REFIT_MAX_RHAT - 1)
    return round(max(for_rhat, 4 * convergence.REFIT_MIN_ESS / chains))


def next_thin(posterior: Posterior, settings: Settings, thin: float, max_thin: float) -> float:
    """Give the sweeps a draw that should meet `sampling_trouble`'s limits.

    It is `thin` itself if they are met, or if more sweeps can't help.
    """
    max_rhat, min_ess = convergence.MAX_RHAT, float(convergence.MIN_ESS)
    if settings.refit:
        max_rhat, min_ess = convergence.REFIT_MAX_RHAT, convergence.REFIT_MIN_ESS
    max_rhat = max(max_rhat, 1 + _CHANCE_RHAT / settings.draws)
    total = settings.chains * settings.draws
    if total < _DRAWS_PER_EFFECTIVE * min_ess:
        min_ess, max_thin = _SHORT_RUN_SHARE * total, min(max_thin, _SHORT_RUN_THIN)
    if thin >= max_thin or posterior.trouble or settings.draws < _FEWEST_TO_JUDGE:
        return thin

    def shortfall(bulk: Floats, tail: Floats, rhat: Floats) -> float:
        """Give the factor by which the run must grow, for the ESS and R-hat to pass."""
        ess = np.nan_to_num(bulk if settings.refit else np.fmin(bulk, tail)).min()
        return max(min_ess / max(ess, 1), (np.fmax.reduce(rhat, initial=1) - 1) / (max_rhat - 1))

    short = shortfall(*convergence.ess_and_rhat(_suspects(posterior, settings), settings.n_jobs))
    if short <= 1:
        # This is remembered, and the fit's own diagnostics need it anyway.
        names, *figures = convergence.mixing_of(posterior, settings.n_jobs)
        judged = ~np.isin(names, list(posterior.scales) if settings.refit else [])
        short = shortfall(*(values[judged] for values in figures))
    if short <= 1:
        return thin
    return min(thin * float(np.clip(_MARGIN * short, _LEAST_GROWTH, _MOST_GROWTH)), max_thin)


def tau_lags(posterior: Posterior, settings: Settings) -> bool:
    """Tell whether tau mixes about as slowly as anything does."""
    if "tau" not in posterior.scales:
        return False
    draws = np.dstack([posterior.scales["tau"], _suspects(posterior, settings)])
    ess = np.nan_to_num(np.fmin(*convergence.ess_and_rhat(draws, settings.n_jobs)[:2]))
    return bool(ess[0] <= _NEARLY_WORST * ess.min())


def _suspects(posterior: Posterior, settings: Settings) -> Floats:
    """Pick the draws that mix worst, so that a failure seldom needs the whole check."""
    coefficients = posterior.reported()
    some = coefficients[:, :: 1 + settings.draws // 100]
    count = max(_FIRST_CHECKED, int(_FIRST_SHARE * some.shape[2]))
    largest = np.argsort(-np.einsum("cdk,cdk->k", some, some))[:count]
    scales = [] if settings.refit else posterior.scales.values()
    of_blocks = posterior.parameters.block_scales
    scales = [*scales, *map(posterior.by_chain, of_blocks.values())]
    intercept = posterior.by_chain(posterior.parameters.intercept)
    return np.dstack([intercept, *scales, coefficients.take(np.sort(largest), axis=2)])
