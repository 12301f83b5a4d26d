"""Continuous outcomes, with the identity link."""

from typing import Any, ClassVar

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family
from pmshrink.families.checks.residuals import normal_residuals
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.outcome_types import Measurements
from pmshrink.families.parameters import Named, Parameter, Spread
from pmshrink.families.projectors.base import Projector, SigmaProjector


def _add_sigma(name: str, data: Named) -> Any:
    import pymc as pm

    return pm.HalfStudentT(name, nu=3.0, sigma=data["sigma_scale"])


def _pooled_sigma(shares: Floats, sigma: Floats, spread: Spread) -> Floats:
    """Pool `sigma` so that a cluster's noise also holds the spread of its members' means."""
    return np.sqrt(shares @ sigma**2 + spread())


class Gaussian(Family):
    """The outcome is normal around `eta`, with the SD `sigma`."""

    name = "gaussian"
    link_name = "identity"
    parameters: ClassVar[tuple[Parameter, ...]] = (
        Parameter("sigma", _add_sigma, pool=_pooled_sigma, in_outcome_units=True),
    )
    outcome_type = Measurements()
    checks = (normal_residuals,)
    mean_range = -np.inf, np.inf
    largest_eta = np.inf
    link_label = "mean"
    projection = "least_squares"
    projector: ClassVar[type[Projector]] = SigmaProjector
    augmentation = "already_normal"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mu: Floats) -> Floats:
        return mu

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        sigma = named["sigma"]
        return -0.5 * ((obs.y - eta.squeeze(-1)) / sigma) ** 2 - np.log(np.sqrt(2 * np.pi) * sigma)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        variance = np.expand_dims(named["sigma"] ** 2, -1)
        return (obs.y[..., None] - eta) / variance, np.ones_like(eta) / variance

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        return eta.squeeze(-1) + named["sigma"] * rng.standard_normal(eta.shape[:-1])

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return named["sigma"] ** 2

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        observe_as(pm.Normal, obs, mu=eta, sigma=named["sigma"])

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        return -0.5 * ((obs.y - eta) / named["sigma"]) ** 2 - pt.log(named["sigma"])

    def log_constant(self, obs: Observations) -> Floats:
        return np.full(len(obs), -np.log(2 * np.pi) / 2)

    def outcome_unit(self, obs: Observations) -> float:
        centred = obs.y - obs.offset - self.null_intercept(obs)
        return float(np.sqrt(np.average(centred**2, weights=obs.weights)))

    def null_intercept(self, obs: Observations) -> float:
        return float(np.average(obs.y - obs.offset, weights=obs.weights))
