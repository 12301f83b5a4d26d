"""Skewed positive outcomes, with the log link and variance mu^2 / shape."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family
from pmshrink.families.checks.overdispersion import overdispersed_amounts
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.outcome_types import Amounts
from pmshrink.families.parameters import Named, gamma_shape
from pmshrink.families.projectors.shape import ShapeProjector


class Gamma(Family):
    """The outcome is `exp(eta)` times a gamma variable of mean 1 and shape `shape`."""

    name = "gamma"
    link_name = "log"
    ratio_label = "mean ratio"
    link_label = "log mean"
    parameters = (gamma_shape("shape"),)
    outcome_type = Amounts()
    checks = (overdispersed_amounts,)
    mean_range = 0.0, np.inf
    largest_eta = 300.0  # beyond it, a mean's square overflows
    projection = "gamma"
    projector = ShapeProjector
    augmentation = "gamma"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        shape, log_y = named["shape"], np.log(obs.y)
        gap = log_y - eta.squeeze(-1)
        return shape * (np.log(shape) - 1) - gammaln(shape) - shape * (np.expm1(gap) - gap) - log_y

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        shape, ratio = np.expand_dims(named["shape"], -1), obs.y[..., None] * np.exp(-eta)
        return shape * (ratio - 1), shape * ratio

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        noise = rng.gamma(named["shape"], 1 / named["shape"], size=eta.shape[:-1])
        # At a small shape the noise can underflow to 0, which has no density.
        return np.maximum(np.exp(eta.squeeze(-1)) * noise, np.finfo(float).tiny)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return 1 / named["shape"]

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        observe_as(pm.Gamma, obs, alpha=named["shape"], beta=named["shape"] * pm.math.exp(-eta))

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        shape, gap = named["shape"], pt.log(obs.y) - eta
        return shape * (pt.log(shape) - 1) - pt.gammaln(shape) - shape * (pt.expm1(gap) - gap)

    def log_constant(self, obs: Observations) -> Floats:
        return -np.log(obs.y)
