"""Events in trials, with the logit link."""

from typing import Any

import numpy as np
from scipy.special import expit, gammaln, logit

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family
from pmshrink.families.checks.overdispersion import overdispersed_events
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.outcome_types import Events
from pmshrink.families.parameters import Named


class Binomial(Family):
    """Each of a row's trials is an event with the chance `expit(eta)`."""

    name = "binomial"
    link_name = "logit"
    ratio_label = "odds ratio"
    link_label = "log odds"
    mean_labels = "probability", "share"
    outcome_type = Events()
    checks = (overdispersed_events,)
    mean_range = 0.0, 1.0
    largest_eta = 30.0  # beyond it, a probability rounds to 1
    projection = "logistic"
    augmentation = "polya_gamma"

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def link(self, mu: Floats) -> Floats:
        return logit(mu)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        y, trials, ways, eta = obs.y, obs.trials, self.log_constant(obs), eta.squeeze(-1)
        # No term is positive, so nothing cancels at extreme eta.
        wrong_side = y * np.minimum(eta, 0) - (trials - y) * np.maximum(eta, 0)
        return ways + wrong_side - trials * np.log1p(np.exp(-np.abs(eta)))

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        y, trials, high, low = obs.y[..., None], obs.trials[..., None], expit(eta), expit(-eta)
        return y * low - (trials - y) * high, trials * (high * low)

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        return rng.binomial(np.asarray(trials, np.int64), expit(eta.squeeze(-1))).astype(float)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return 1 / (mean * (1 - mean))

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        trials = pm.Data("trials", obs.trials.astype(np.int64), dims="row")
        observe_as(pm.Binomial, obs, n=trials, logit_p=eta)

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        return obs.y * eta - obs.trials * pt.softplus(eta)

    def log_constant(self, obs: Observations) -> Floats:
        return gammaln(obs.trials + 1) - gammaln(obs.y + 1) - gammaln(obs.trials - obs.y + 1)
