"""Counts, with the log link."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family, refuse_values
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.overdispersion import overdispersion
from pmshrink.families.parameters import Named

_LARGEST_RATE = 1e18  # NumPy's Poisson generator refuses rates near 2^63


class Poisson(Family):
    name = "poisson"
    ratio_label = "rate ratio"
    link_label = "log rate"
    outcome_kind = "counts"
    mean_range = 0.0, np.inf
    largest_eta = 300.0  # beyond it, a rate's square overflows
    projection = "poisson"
    augmentation: ClassVar[str | None] = "poisson"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        eta = eta.squeeze(-1)
        return obs.y * eta - np.exp(eta) - gammaln(obs.y + 1)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        mu = np.exp(eta)
        return obs.y[..., None] - mu, mu

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        rate = np.exp(eta.squeeze(-1))
        counts = rng.poisson(np.minimum(rate, _LARGEST_RATE))
        return np.where(rate > _LARGEST_RATE, rate, counts)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return 1 / mean

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        observe_as(pm.Poisson, obs, mu=pm.math.exp(eta))

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        return obs.y * eta - pt.exp(eta)

    def log_constant(self, obs: Observations) -> Floats:
        return -gammaln(obs.y + 1)

    def open_side(self, obs: Observations) -> Floats:
        return np.where(obs.y == 0, -1.0, 0.0)

    def check_outcome(self, obs: Observations, name: str) -> None:
        rule = "must hold counts: whole numbers from 0 up"
        refuse_values((obs.y < 0) | (obs.y != np.round(obs.y)), obs.y, name, rule)

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> str | None:
        if obs.y.max() <= 1:  # such an outcome varies less than any Poisson count of its mean
            return None
        mu = self.prediction(eta, {})
        ratio = overdispersion(obs.y - mu, mu, 1.0, obs.weights, parameters)
        if ratio is None:
            return None
        return (
            f"The counts are overdispersed: their variance is {ratio:.1f} times what a Poisson "
            'model allows, so its intervals are too narrow. Use family="negative_binomial".'
        )
