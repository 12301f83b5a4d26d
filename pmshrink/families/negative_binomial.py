"""Overdispersed counts, with the log link and variance mu + mu^2 / phi."""

from typing import Any

import numpy as np
from scipy.special import betaln, expit

from pmshrink._base.arrays import Floats
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.parameters import Named, gamma_shape
from pmshrink.families.poisson import Poisson
from pmshrink.families.projectors.phi import PhiProjector

# Above this phi, a difference of gammaln loses more digits than Stirling's series does.
_STIRLING_PHI = 1e4


class NegativeBinomial(Poisson):
    """A Poisson whose rate is multiplied by a gamma variable of mean 1 and shape `phi`."""

    name = "negative_binomial"
    parameters = (gamma_shape("phi"),)
    checks = ()
    projector = PhiProjector
    projection = "negative_binomial"
    augmentation = "negative_binomial"

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        y, phi = obs.y, named["phi"]
        log_odds = eta.squeeze(-1) - np.log(phi)
        # betaln stays accurate at a huge phi, where a difference of gammaln does not.
        ways = -betaln(y + 1, phi) - np.log(y + phi)
        return ways - y * np.logaddexp(0, -log_odds) - phi * np.logaddexp(0, log_odds)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        y, phi = obs.y[..., None], np.expand_dims(named["phi"], -1)
        log_odds = eta - np.log(phi)
        high, low = expit(log_odds), expit(-log_odds)
        return y * low - phi * high, (y + phi) * high * low

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        with np.errstate(divide="ignore"):  # at a small phi the gamma can underflow to 0
            frailty = np.log(rng.gamma(named["phi"], 1 / named["phi"], size=eta.shape[:-1]))
        return super().sample(eta + frailty[..., None], {}, trials, rng)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return 1 / mean + 1 / named["phi"]

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        observe_as(pm.NegativeBinomial, obs, mu=pm.math.exp(eta), alpha=named["phi"])

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        y, phi = obs.y, named["phi"]
        total = y + phi
        # log(Gamma(y + phi) / Gamma(phi) / phi^y), which tends to 0 as phi grows.
        rising = pt.switch(
            phi < _STIRLING_PHI,
            pt.gammaln(total) - pt.gammaln(phi) - y * pt.log(phi),
            (total - 0.5) * pt.log1p(y / phi) - y - y / (12 * phi * total),
        )
        return rising + y * eta - total * pt.softplus(eta - pt.log(phi))
