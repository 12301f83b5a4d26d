"""Events in trials, with the logit link."""

from typing import Any

import numpy as np
from scipy.special import expit, gammaln, logit

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family, refuse_values
from pmshrink.families.observations import Observations
from pmshrink.families.overdispersion import overdispersion


class Binomial(Family):
    name = "binomial"
    ratio_name = "odds ratio"
    link_label = "log odds"
    kernel_case = "logistic"
    classifies = True

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def link(self, mu: Floats) -> Floats:
        return logit(mu)

    def log_density(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> Floats:
        ways = self.log_constant(y, trials)
        # No term is positive, so nothing cancels at extreme eta.
        wrong_side = y * np.minimum(eta, 0) - (trials - y) * np.maximum(eta, 0)
        return ways + wrong_side - trials * np.log1p(np.exp(-np.abs(eta)))

    def derivatives(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> tuple[Floats, Floats]:
        return y * expit(-eta) - (trials - y) * expit(eta), trials * self.mean_slope(eta)

    def sample(
        self, eta: Floats, dispersion: Floats | None, trials: Floats, rng: np.random.Generator
    ) -> Floats:
        return rng.binomial(np.asarray(trials, np.int64), expit(eta)).astype(float)

    def noise_variance(self, mean: Any, dispersion: Any) -> Any:
        return 1 / (mean * (1 - mean))

    def mean_slope(self, eta: Floats) -> Floats:
        return expit(eta) * expit(-eta)

    def distribution(self, eta: Any, dispersion: Any, trials: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Binomial, {"n": trials, "logit_p": eta}

    def log_kernel(self, y: Any, eta: Any, dispersion: Any, trials: Any) -> Any:
        import pytensor.tensor as pt

        return y * eta - trials * pt.softplus(eta)

    def log_constant(self, y: Floats, trials: Floats) -> Floats:
        return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)

    def open_side(self, obs: Observations) -> Floats:
        return (obs.y == obs.trials).astype(float) - (obs.y == 0)

    def check_outcome(self, y: Floats, trials: Floats, name: str) -> None:
        rule = "must be 0 or 1" if np.all(trials == 1) else "must count successes, from 0 to trials"
        refuse_values((y < 0) | (y > trials) | (y != np.round(y)), y, name, rule)

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> str | None:
        rows = np.flatnonzero(obs.trials > 1)  # a single trial's mean fixes its variance
        if not len(rows):
            return None
        information = obs.mass * self.mean_slope(eta)
        share = information[rows].sum() / (information.sum() or 1)
        obs, eta = obs.take(rows), eta[rows]
        residual, variance = self.derivatives(obs.y, eta, None, obs.trials)
        skew = 1 - 2 * expit(eta)
        ratio = overdispersion(residual, variance, skew, obs.weights, share * parameters)
        if ratio is None:
            return None
        return (
            f"The counts of events are overdispersed: their variance is {ratio:.1f} times what "
            "independent trials allow, so the intervals are too narrow. Leave trials out, and fit "
            'each row\'s share of events with family="gaussian". For rare events, fit the counts '
            'with family="negative_binomial" and the log of the trials as offset.'
        )
