"""Continuous outcomes, with the identity link."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.triangular import triangular_factor
from pmshrink.families.base import Family, Projector
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.parameters import Named, Parameter


def _add_sigma(name: str, data: Named) -> Any:
    import pymc as pm

    return pm.HalfStudentT(name, nu=3.0, sigma=data["sigma_scale"])


def _moment(values: Floats, weights: Floats, power: int) -> float:
    """Of the standardized values; 0 if they don't vary."""
    centred = values - np.average(values, weights=weights)
    sd = np.sqrt(np.average(centred**2, weights=weights))
    return float(np.average((centred / (sd or 1)) ** power, weights=weights))


class Gaussian(Family):
    name = "gaussian"
    parameters: ClassVar[tuple[Parameter, ...]] = (
        Parameter("sigma", _add_sigma, in_outcome_units=True),
    )
    outcome_kind = "measurements"
    mean_range = -np.inf, np.inf
    largest_eta = np.inf
    link_label = "mean"
    projection = "least_squares"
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

    def condensed(self, X: Floats, obs: Observations) -> tuple[Floats, Observations]:
        """The rows of the triangular factor of `[1 X y]`, which has the same sums of squares.

        Only rows are mixed, so each coefficient keeps its meaning.
        """
        rows, size = len(X), X.shape[1] + 2
        if rows <= size or obs.groups is not None:
            return super().condensed(X, obs)
        weight = obs.weights.sum() / size
        root, y = np.sqrt(obs.weights / weight), obs.y - obs.offset

        def read(block: slice) -> Floats:
            return np.column_stack([np.ones(len(y[block])), X[block], y[block]]) * root[block, None]

        factor = triangular_factor(read, rows, size)
        return factor[:, :-1], Observations.of(factor[:, -1], np.full(size, weight))

    def exact_predictor(self, obs: Observations) -> Floats:
        return obs.y - obs.offset

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> str | None:
        residuals, count = obs.y - eta.squeeze(-1), obs.weights.sum()
        # A few wild values skew the residuals too, so skew is judged without the extremes.
        tail = min(max(0.05, 2.5 / count), 0.5)
        ends = np.quantile(residuals, [tail, 1 - tail], weights=obs.weights, method="inverted_cdf")
        skew = _moment(residuals.clip(*ends), obs.weights, 3)
        kurtosis = _moment(residuals, obs.weights, 4) - 3
        # Each must be both large and unlikely by chance: either alone raises false alarms.
        if abs(skew) > max(0.8, 3.5 * np.sqrt(6 / count)):
            example = ", such as its logarithm" if skew > 0 and obs.y.min() > 0 else ""
            return (
                f"The residuals are far from normal: their skewness is {skew:.1f}. Fit a transform "
                f'of the outcome{example}, or use family="student_t" if a few values are wild.'
            )
        if kurtosis > max(2.5, 6 * np.sqrt(24 / count)):
            return (
                f"The residuals are far from normal: their excess kurtosis is {kurtosis:.1f}, so a "
                'few rows sway the fit. Check those rows, or use family="student_t".'
            )
        return None

    def outcome_unit(self, obs: Observations) -> float:
        centred = obs.y - obs.offset - self.null_intercept(obs)
        return float(np.sqrt(np.average(centred**2, weights=obs.weights)))

    def standardized(self, obs: Observations, unit: float) -> tuple[Observations, float]:
        shift = self.null_intercept(obs)
        y = (obs.y - obs.offset - shift) / unit
        return replace(obs, y=y, offset=np.zeros(len(obs))), shift

    def null_intercept(self, obs: Observations) -> float:
        return float(np.average(obs.y - obs.offset, weights=obs.weights))

    def pooled(self, shares: Floats, named: Named, spread: Callable[[], Floats]) -> Named:
        return {"sigma": np.sqrt(shares @ named["sigma"] ** 2 + spread())}

    def projector(self, mu: Floats, named: Named, share: Floats) -> Projector:
        # kl = log(sigma_proj / sigma)
        return lambda eta, kl: ({"sigma": named["sigma"] * np.exp(kl)}, kl)
