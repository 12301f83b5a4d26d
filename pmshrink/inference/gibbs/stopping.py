"""How many sweeps the Gibbs sampler makes for each kept draw."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.inference import convergence
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.inference.problem import Posterior, Settings

# Up to these sizes sweeps are so quick that nearly independent draws add little to the wait.
_CHEAP_COLUMNS, _CHEAP_LATENT, _CHEAP_THIN = 80, 1000, 4
# The worst of many ESS estimates is about half the number of draws even when those are
# independent. With fewer draws than this for each effective one, a target is out of reach.
_DRAWS_PER_EFFECTIVE = 2.5
# Likewise, the worst R-hat of independent draws stays under 1 + this / draws per chain.
_CHANCE_RHAT = 8
# A run that must end in a warning anyway aims at a quarter of its draws, and stops here.
_SHORT_RUN_SHARE, _SHORT_RUN_THIN = 0.25, 8
_FEWEST_TO_JUDGE = 20
_FIRST_CHECKED = 32


def first_thin(regression: Regression, settings: Settings, max_thin: int) -> int:
    latent = regression.likelihood.latent_count
    cheap = len(regression.position) <= _CHEAP_COLUMNS and latent <= _CHEAP_LATENT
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
    if 2 * thin > max_thin or posterior.trouble or settings.draws < _FEWEST_TO_JUDGE:
        return False

    def falls_short(bulk: Floats, tail: Floats, rhat: Floats) -> bool:
        ess = bulk if settings.refit else np.fmin(bulk, tail)
        return bool(np.any(np.nan_to_num(ess) < min_ess) or np.any(rhat > max_rhat))

    # tau and the largest coefficients mix worst, so a failure seldom needs the whole check.
    coefficients = posterior.reported()
    largest = np.argsort(-np.einsum("cdk,cdk->k", coefficients, coefficients))[:_FIRST_CHECKED]
    scales = [] if settings.refit else posterior.scales.values()
    intercept = posterior.by_chain(posterior.parameters.intercept)
    first = np.dstack([intercept, *scales, coefficients[:, :, largest]])
    if falls_short(*convergence.ess_and_rhat(first)):
        return True
    # This is remembered, and the fit's own diagnostics need it anyway.
    names, *figures = convergence.mixing_of(posterior)
    judged = ~np.isin(names, list(posterior.scales) if settings.refit else [])
    return falls_short(*(values[judged] for values in figures))
