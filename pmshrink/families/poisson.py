"""Counts, with the log link."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family
from pmshrink.families.checks.base import Check
from pmshrink.families.checks.overdispersion import overdispersed_counts
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.outcome_types import Counts
from pmshrink.families.parameters import Named

_LARGEST_RATE = 1e18  # NumPy's Poisson generator refuses rates near 2^63


class Poisson(Family):
    """The outcome is a Poisson count with the mean `exp(eta)`."""

    name = "poisson"
    link_name = "log"
    ratio_label = "rate ratio"
    link_label = "log rate"
    outcome_type = Counts()
    checks: ClassVar[tuple[Check, ...]] = (overdispersed_counts,)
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
