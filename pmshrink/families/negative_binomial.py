"""Overdispersed counts, with the log link and variance mu + mu^2 / phi."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaln, expit

from pmshrink._base.arrays import Floats
from pmshrink.families.base import DispersionProjector
from pmshrink.families.observations import Observations
from pmshrink.families.phi_projection import PhiProjector
from pmshrink.families.poisson import Poisson

# Above this phi, a difference of gammaln loses more digits than Stirling's series does.
_STIRLING_PHI = 1e4


class NegativeBinomial(Poisson):
    """A Poisson whose rate is multiplied by a gamma variable of mean 1 and shape `phi`."""

    name = "negative_binomial"
    dispersion_name = "phi"
    kernel_case = "negative_binomial"

    def log_density(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> Floats:
        assert dispersion is not None
        log_odds = eta - np.log(dispersion)
        # betaln stays accurate at a huge phi, where a difference of gammaln does not.
        ways = -betaln(y + 1, dispersion) - np.log(y + dispersion)
        return ways - y * np.logaddexp(0, -log_odds) - dispersion * np.logaddexp(0, log_odds)

    def derivatives(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> tuple[Floats, Floats]:
        assert dispersion is not None
        log_odds = eta - np.log(dispersion)
        high, low = expit(log_odds), expit(-log_odds)
        return y * low - dispersion * high, (y + dispersion) * high * low

    def sample(
        self, eta: Floats, dispersion: Floats | None, trials: Floats, rng: np.random.Generator
    ) -> Floats:
        assert dispersion is not None
        with np.errstate(divide="ignore"):  # at a small phi the gamma can underflow to 0
            frailty = np.log(rng.gamma(dispersion, 1 / dispersion, size=eta.shape))
        return super().sample(eta + frailty, None, trials, rng)

    def noise_variance(self, mean: Any, dispersion: Any) -> Any:
        return 1 / mean + 1 / dispersion

    def distribution(self, eta: Any, dispersion: Any, trials: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": dispersion}

    def log_kernel(self, y: Any, eta: Any, dispersion: Any, trials: Any) -> Any:
        import pytensor.tensor as pt

        phi, total = dispersion, y + dispersion
        # log(Gamma(y + phi) / Gamma(phi) / phi^y), which tends to 0 as phi grows.
        rising = pt.switch(
            phi < _STIRLING_PHI,
            pt.gammaln(total) - pt.gammaln(phi) - y * pt.log(phi),
            (total - 0.5) * pt.log1p(y / phi) - y - y / (12 * phi * total),
        )
        return rising + y * eta - total * pt.softplus(eta - pt.log(phi))

    def add_dispersion(self, name: str, sigma_scale: Any) -> Any:
        import pymc as pm

        return pm.Deterministic(name, 1 / pm.HalfNormal(f"{name}_inverse_root", 1.0) ** 2)

    def free_dispersion(self, dispersion: float) -> float:
        return float(-np.log(dispersion) / 2)

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> None:
        return None

    def cluster_dispersion(
        self, shares: Floats, dispersion: Floats | None, spread: Callable[[], Floats]
    ) -> Floats:
        assert dispersion is not None
        return 1 / (shares @ (1 / dispersion))

    def dispersion_projector(
        self, mu: Floats, dispersion: Floats | None, share: Floats
    ) -> DispersionProjector:
        assert dispersion is not None
        projector = PhiProjector(mu, dispersion, share)
        return lambda eta, kl: projector.project(np.exp(eta()))
