"""Where ADVI's runs start."""

from typing import TYPE_CHECKING

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.inference.advi.normal import Normal

if TYPE_CHECKING:
    from pmshrink.inference.density import Density

_START_SD = 0.3  # of the guessed posterior SD: a narrow start can't overflow
_LOG_WIDENINGS = np.arange(100.0)


def starts(density: "Density", count: int, rng: np.random.Generator) -> list[Normal]:
    """Dispersed mean-field starts, alternately under a prior too wide to shrink and a typical one.

    A prior far tighter than the effects, as with `standardize=False` and large units, gives the
    ELBO two optima: with the effects, and with all of them at 0. No run crosses between the two.
    """
    widening = _widening(density, rng)
    return [
        Normal(density.start(rng) + widening * (run % 2 == 0), _START_SD * density.spread)
        for run in range(count)
    ]


def _widening(density: "Density", rng: np.random.Generator) -> Floats:
    """The least rise in all the prior's scales that puts each effect within one prior SD."""
    if "beta_z" not in density.places:
        return np.zeros(density.size)
    scales, probe, effects = np.zeros(density.size), density.guess.copy(), density.places["beta_z"]
    for name, place in density.places.items():
        scales[place] = name.startswith("beta_") and name != "beta_z"
    probe[effects] = np.abs(probe[effects]) + 2 * density.spread[effects]
    with np.errstate(all="ignore"):
        found = density.posterior(probe + _LOG_WIDENINGS[None, :, None] * scales, rng, stats={})
        free = found.coefficients[0][:, density.problem.penalized] ** 2 <= found.variances[0]
    return _LOG_WIDENINGS[free.sum(axis=1).argmax()] * scales
