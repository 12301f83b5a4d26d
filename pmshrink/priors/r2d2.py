"""A prior on the share of variance explained, and on how the columns divide it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from pmshrink._base.arrays import Floats
from pmshrink._base.options import fraction, positive
from pmshrink.priors.base import Prior
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.priors.site import Site

# With a smaller shape, over a millionth of the prior is at variances that the Gibbs kernel's
# range of numbers leaves out.
_SMALLEST_SHAPE = 0.05


@dataclass(frozen=True)
class R2D2(Prior):
    """A Beta prior on R², divided among the columns by a Dirichlet.

    ``beta_j ~ Normal(0, sqrt(v_j))`` with ``v_j = s^2 * share_j * R2 / (1 - R2)``, where ``s``
    is the noise scale.

    Parameters
    ----------
    mean_r2 : float
        The prior mean of R², between 0 and 1.
    precision : float
        How sure that guess is: ``R2 ~ Beta(mean_r2 * precision, (1 - mean_r2) * precision)``.
    concentration : float
        ``share ~ Dirichlet(concentration)``. Smaller values give R² to fewer columns.
    """

    takes_blocks = True

    mean_r2: float = 0.5
    precision: float = 2.0
    concentration: float = 0.5

    def __post_init__(self) -> None:
        self._validate(fraction, "mean_r2")
        self._validate(positive, "precision", "concentration")

    def constants(self, p: int, n: float) -> dict[str, float]:
        return {
            "explained": self.mean_r2 * self.precision,
            "unexplained": (1 - self.mean_r2) * self.precision,
            "concentration": self.concentration,
        }

    def scale_mixture(self, p: int, n: float) -> ScaleMixture | None:
        explained, unexplained, concentration = self.constants(p, n).values()
        if min(explained, unexplained, concentration) < _SMALLEST_SHAPE:
            return None
        shapes = explained, unexplained
        return ScaleMixture("chi", 2 * concentration, follows_noise=True, r2_shapes=shapes)

    def widening_cost(self, effects: Floats, p: int, n: float, noise_scale: float) -> Floats:
        odds = np.sum((effects / noise_scale) ** 2, axis=-1)
        explained = self.mean_r2 * self.precision
        chance = betainc(self.precision - explained, explained, 1 / (1 + odds))
        return -np.log(np.maximum(chance, np.finfo(float).tiny))

    def noise_power(self, count: int) -> float:
        return 2 * (1 - self.mean_r2) * self.precision

    def add_to(self, site: Site) -> tuple[Any, Any]:
        import pymc as pm

        shapes = site.common("explained"), site.common("unexplained")
        r2 = site.report("R2", pm.Beta(site.label("R2"), *shapes, dims=site.global_dims))
        # Normalized gammas are Dirichlet. They keep one variable per column, and work for one.
        shape = site.common("concentration")
        parts = pm.Gamma(site.label("share_raw"), shape, 1.0, dims=site.local_dims)
        unit = site.noise_scale * pm.math.sqrt(r2 / (1 - r2) / site.by_block(parts, r2))
        scale = pm.math.sqrt(parts) * site.by_local(unit)
        return site.scaled(scale), scale
