"""Continuous outcomes with heavy-tailed noise, so that a few wild values move little."""

from typing import Any

import numpy as np
from scipy.special import betaln, ndtri

from pmshrink._base.arrays import Floats
from pmshrink.families.checks.residuals import wild_residuals
from pmshrink.families.gaussian import Gaussian
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.outcome_types import Measurements
from pmshrink.families.parameters import Named, Parameter, pooled_harmonic_mean
from pmshrink.families.projectors.t_scale import ScaleProjector

_TYPICAL = 0.75  # a quantile of distances: the median is 0 where half of the rows tie


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _add_nu(name: str, data: Named) -> Any:
    import pymc as pm

    # Shifted so that the outcome always has a mean, which is then its location.
    return pm.Deterministic(name, 1 + pm.Gamma(f"{name}_beyond_one", 2.0, 0.1))


class _RarelyTied(Measurements):
    """Measurements of which no value takes up over half of the rows."""

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        super().check_training(obs, name, where)
        values, kind = np.unique(obs.y - obs.offset, return_inverse=True)
        copies = np.bincount(kind, obs.weights)
        # The other rows could all pass for outliers, and the posterior would pile up at sigma = 0.
        if copies.max() - 2 >= copies.sum() - copies.max():
            raise ValueError(
                f"The outcome {name!r} is {values[copies.argmax()]:.12g} in over half of the "
                f"observations{where}, which leaves a Student-t model no noise. Use "
                'family="gaussian" or a family for counts, or make the outcome binary.'
            )


class StudentT(Gaussian):
    """A Gaussian whose precision is multiplied, row by row, by a gamma variable of mean 1."""

    name = "student_t"
    parameters = (
        *Gaussian.parameters,
        Parameter("nu", _add_nu, lambda nu: np.log(nu - 1), pooled_harmonic_mean, typical=4),
    )
    outcome_type = _RarelyTied()
    checks = (wild_residuals,)
    projector = ScaleProjector
    augmentation = "gamma_weights"

    def null_intercept(self, obs: Observations) -> float:
        """Take the median, so that one wild value can't move the priors that are centred on it."""
        return _quantile(obs.y - obs.offset, obs.weights, 0.5)

    def outcome_unit(self, obs: Observations) -> float:
        """Give the SD of normal data that have the same typical distance from the median."""
        distances = np.abs(obs.y - obs.offset - self.null_intercept(obs))
        typical = _quantile(distances, obs.weights, _TYPICAL)
        return typical / ndtri((1 + _TYPICAL) / 2) or super().outcome_unit(obs)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        nu, width = named["nu"], np.sqrt(named["nu"]) * named["sigma"]
        # betaln stays accurate at a huge nu, where a difference of gammaln does not.
        constant = betaln(0.5, nu / 2) + np.log(width)
        return -(nu + 1) / 2 * np.log1p(((obs.y - eta.squeeze(-1)) / width) ** 2) - constant

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        nu, residual = named["nu"], obs.y - eta.squeeze(-1)
        slope = (nu + 1) * residual / (nu * named["sigma"] ** 2 + residual**2)
        return slope[..., None], self.information(obs, eta, named)[..., None]

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        return eta.squeeze(-1) + named["sigma"] * rng.standard_t(named["nu"], eta.shape[:-1])

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return named["sigma"] ** 2 * (named["nu"] + 3) / (named["nu"] + 1)

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        observe_as(pm.StudentT, obs, nu=named["nu"], mu=eta, sigma=named["sigma"])

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        nu, width = named["nu"], pt.sqrt(named["nu"]) * named["sigma"]
        constant = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - pt.log(width)
        return constant - (nu + 1) / 2 * pt.log1p(((obs.y - eta) / width) ** 2)

    def log_constant(self, obs: Observations) -> Floats:
        return np.full(len(obs), -np.log(np.pi) / 2)
