"""The base of priors with a global scale `tau`, and the ridge and lasso, which have no other."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtr

from pmshrink._base.arrays import Floats
from pmshrink._base.options import positive
from pmshrink.priors.base import Prior
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.priors.site import Site


def half_t_cost(size: Floats, df: float) -> Floats:
    """Compute minus the log of the chance that a half-t of scale 1 exceeds `size`."""
    return -np.log(np.maximum(2 * stdtr(df, -size), np.finfo(float).tiny))


@dataclass(frozen=True)
class GlobalScalePrior(Prior):
    """A prior whose `tau` is fixed, or half-t."""

    takes_blocks = True

    tau: float | None = field(default=None, kw_only=True)

    @abstractmethod
    def scale_mixture(self, p: int, n: float) -> ScaleMixture: ...

    @property
    def follows_noise(self) -> bool:
        """Whether the scale of `tau` is a multiple of the noise scale."""
        return False

    @property
    def structure(self) -> Hashable:
        return type(self), self.tau is None, self.follows_noise

    def constants(self, p: int, n: float) -> dict[str, float]:
        fields = vars(self.scale_mixture(p, n))
        return {name: value for name, value in fields.items() if isinstance(value, int | float)}

    def widening_cost(self, effects: Floats, p: int, n: float, noise_scale: float) -> Floats:
        mixture = self.scale_mixture(p, n)
        if mixture.tau is not None:
            return super().widening_cost(effects, p, n, noise_scale)
        return half_t_cost(effects.max(axis=-1) / mixture.global_scale, mixture.global_df)

    def _add_tau(self, site: Site) -> Any:
        if self.tau is not None:
            return site.by_local(site.constants["tau"])
        scale = site.constants["global_scale"]
        if self.follows_noise:
            scale = site.noise_scale * scale
        tau = site.half_t("tau_raw", site.common("global_df"), site.global_dims) * scale
        if (ceiling := site.constants.get("tau_ceiling")) is not None:
            import pytensor.tensor as pt

            tau = ceiling * pt.arcsinh(tau / ceiling)
        return site.by_local(site.report("tau", tau))

    def _refuse_together(self, given: list[str]) -> None:
        if len(given) > 1:
            raise ValueError(
                f"{' and '.join(given)} each set the global scale. Give only one of them."
            )


@dataclass(frozen=True)
class _OneScalePrior(GlobalScalePrior):
    global_scale: float = 1.0

    def __post_init__(self) -> None:
        self._validate(positive, "global_scale")
        if self.tau is not None:
            self._validate(positive, "tau")
            self._refuse_together(["tau"] if self.global_scale == 1 else ["tau", "global_scale"])


@dataclass(frozen=True)
class Ridge(_OneScalePrior):
    """Normal coefficients with one shared scale: for many small effects.

    ``beta_j ~ Normal(0, tau)`` and ``tau ~ half-Cauchy(global_scale)``.

    Parameters
    ----------
    global_scale : float
        The scale of the prior on ``tau``.
    tau : float, optional
        Fixes ``tau``, in place of ``global_scale``.
    """

    def scale_mixture(self, p: int, n: float) -> ScaleMixture:
        return ScaleMixture("constant", tau=self.tau, global_scale=self.global_scale)

    def add_to(self, site: Site) -> tuple[Any, Any]:
        tau = self._add_tau(site)
        return site.scaled(tau), tau


@dataclass(frozen=True)
class Lasso(_OneScalePrior):
    """Laplace coefficients with one shared scale: the Bayesian lasso.

    ``beta_j ~ Laplace(0, tau)`` and ``tau ~ half-Cauchy(global_scale)``.

    Parameters
    ----------
    global_scale : float
        The scale of the prior on ``tau``.
    tau : float, optional
        Fixes ``tau``, in place of ``global_scale``.
    """

    def scale_mixture(self, p: int, n: float) -> ScaleMixture:
        return ScaleMixture("exponential", tau=self.tau, global_scale=self.global_scale)

    def add_to(self, site: Site) -> tuple[Any, Any]:
        import pymc as pm

        tau = self._add_tau(site)
        return site.scaled(tau, pm.Laplace), tau

    def variances(self, scale: Floats, coefficients: Floats, rng: np.random.Generator) -> Floats:
        # Given beta and tau, tau^2 / v is inverse Gaussian. The floor keeps its mean finite.
        size = np.maximum(np.abs(coefficients) / scale, 1e-8)
        return scale**2 / rng.wald(1 / size, 1.0)
