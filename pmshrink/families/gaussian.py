"""Continuous outcomes, with the identity link."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.triangular import triangular_factor
from pmshrink.families.base import DispersionProjector, Family
from pmshrink.families.observations import Observations


class Gaussian(Family):
    name = "gaussian"
    dispersion_name = "sigma"
    dispersion_in_outcome_units = True
    link_label = "mean"
    kernel_case = None

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mu: Floats) -> Floats:
        return mu

    def log_density(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> Floats:
        assert dispersion is not None
        return -0.5 * ((y - eta) / dispersion) ** 2 - np.log(np.sqrt(2 * np.pi) * dispersion)

    def derivatives(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> tuple[Floats, Floats]:
        assert dispersion is not None
        return (y - eta) / dispersion**2, np.ones_like(eta) / dispersion**2

    def sample(
        self, eta: Floats, dispersion: Floats | None, trials: Floats, rng: np.random.Generator
    ) -> Floats:
        assert dispersion is not None
        return eta + dispersion * rng.standard_normal(eta.shape)

    def noise_variance(self, mean: Any, dispersion: Any) -> Any:
        return dispersion**2

    def mean_slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def distribution(self, eta: Any, dispersion: Any, trials: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": dispersion}

    def log_kernel(self, y: Any, eta: Any, dispersion: Any, trials: Any) -> Any:
        import pytensor.tensor as pt

        return -0.5 * ((y - eta) / dispersion) ** 2 - pt.log(dispersion)

    def log_constant(self, y: Floats, trials: Floats) -> Floats:
        return np.full(len(y), -np.log(2 * np.pi) / 2)

    def add_dispersion(self, name: str, sigma_scale: Any) -> Any:
        import pymc as pm

        return pm.HalfStudentT(name, nu=3.0, sigma=sigma_scale)

    def condensed(self, X: Floats, obs: Observations) -> tuple[Floats, Observations]:
        """The rows of the triangular factor of `[1 X y]`, which has the same sums of squares.

        Only rows are mixed, so each coefficient keeps its meaning.
        """
        rows, size = len(X), X.shape[1] + 2
        if rows <= size:
            return super().condensed(X, obs)
        weight = obs.weights.sum() / size
        root, y = np.sqrt(obs.weights / weight), obs.y - obs.offset

        def read(block: slice) -> Floats:
            return np.column_stack([np.ones(len(y[block])), X[block], y[block]]) * root[block, None]

        factor = triangular_factor(read, rows, size)
        return factor[:, :-1], Observations.of(factor[:, -1], np.full(size, weight))

    def exact_predictor(self, obs: Observations) -> Floats:
        return obs.y - obs.offset

    def outcome_unit(self, obs: Observations) -> float:
        centred = obs.y - obs.offset - self.null_intercept(obs)
        return float(np.sqrt(np.average(centred**2, weights=obs.weights)))

    def standardized(self, obs: Observations, unit: float) -> tuple[Observations, float]:
        shift = self.null_intercept(obs)
        y = (obs.y - obs.offset - shift) / unit
        return replace(obs, y=y, offset=np.zeros(len(obs))), shift

    def null_intercept(self, obs: Observations) -> float:
        return float(np.average(obs.y - obs.offset, weights=obs.weights))

    def cluster_dispersion(
        self, shares: Floats, dispersion: Floats | None, spread: Callable[[], Floats]
    ) -> Floats:
        assert dispersion is not None
        return np.sqrt(shares @ dispersion**2 + spread())

    def dispersion_projector(
        self, mu: Floats, dispersion: Floats | None, share: Floats
    ) -> DispersionProjector:
        assert dispersion is not None
        # kl = log(sigma_proj / sigma)
        return lambda eta, kl: dispersion * np.exp(kl)
