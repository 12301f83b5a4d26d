"""Priors on the penalized coefficients. Only a prior's own class knows which prior it is."""

from pmshrink.priors.base import Prior
from pmshrink.priors.flat import Flat
from pmshrink.priors.global_scale import Lasso, Ridge
from pmshrink.priors.horseshoe import Horseshoe, RegularizedHorseshoe
from pmshrink.priors.mixture import ScaleMixture
from pmshrink.priors.r2d2 import R2D2

PRIORS: dict[str, type[Prior]] = {
    prior.__name__: prior for prior in (Flat, Ridge, Lasso, Horseshoe, RegularizedHorseshoe, R2D2)
}

__all__ = [
    "PRIORS",
    "R2D2",
    "Flat",
    "Horseshoe",
    "Lasso",
    "Prior",
    "RegularizedHorseshoe",
    "Ridge",
    "ScaleMixture",
]
