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
_FIRST_CHECKED, _FIRST_SHARE = 32, 1 / 32
# A run grows by its shortfall and this margin. The shortfall is a noisy estimate, and a run that
# was judged again after every few sweeps would pass by luck: hence the bounds.
_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.05, 1.25, 2.0


def next_thin(posterior: Posterior, settings: Settings, thin: float, max_thin: float) -> float:
    """Give the sweeps a draw that should meet `sampling_trouble`'s limits.

    It is `thin` itself if they are met, or if more sweeps can't help.
    """
    max_rhat, min_ess = convergence.limits(settings.refit)
    max_rhat = np.maximum(max_rhat, 1 + _CHANCE_RHAT / settings.draws)
    total = settings.chains * settings.draws
    if total < _DRAWS_PER_EFFECTIVE * np.max(min_ess):
        min_ess, max_thin = _SHORT_RUN_SHARE * total, min(max_thin, _SHORT_RUN_THIN)
    if thin >= max_thin or posterior.trouble or settings.draws < _FEWEST_TO_JUDGE:
        return thin

    def shortfall(bulk: Floats, tail: Floats, rhat: Floats) -> float:
        """Give the factor by which the run must grow, for the ESS and R-hat to pass."""
        ess = np.nan_to_num(np.fmin(bulk, tail)).clip(min=1)
        return float(np.fmax(min_ess / ess, (rhat - 1) / (max_rhat - 1)).max())

    short = 0.0
    if not settings.refit:
        short = shortfall(*convergence.ess_and_rhat(_suspects(posterior), settings.n_jobs))
    if short <= 1:  # this is remembered, and the fit's own diagnostics need it anyway
        short = shortfall(
            *convergence.judged_mixing(posterior, settings.refit, settings.n_jobs)[1:]
        )
    if short <= 1:
        return thin
    return min(thin * float(np.clip(_MARGIN * short, _LEAST_GROWTH, _MOST_GROWTH)), max_thin)


def _suspects(posterior: Posterior) -> Floats:
    """Pick the draws that mix worst, so that a failure seldom needs the whole check."""
    coefficients, draws = posterior.reported(), posterior.parameters
    some = coefficients[:, :: 1 + coefficients.shape[1] // 100]
    count = max(_FIRST_CHECKED, int(_FIRST_SHARE * some.shape[2]))
    largest = np.argsort(-np.einsum("cdk,cdk->k", some, some))[:count]
    scalars = map(posterior.by_chain, [draws.intercept, *draws.block_scales.values()])
    return np.dstack([*scalars, *posterior.scales.values(), coefficients.take(np.sort(largest), 2)])
