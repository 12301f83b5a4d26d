"""Where ADVI's runs start."""

from typing import TYPE_CHECKING

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.inference.advi.normal import Normal

if TYPE_CHECKING:
    from pmshrink.inference.density import Density

_START_SD = 0.3  # of the guessed posterior SD: a narrow start can't overflow


def starts(density: "Density", count: int, rng: np.random.Generator) -> list[Normal]:
    """Draw mean-field starts, in turn under a prior too wide to shrink and under a typical one.

    A prior far tighter than the effects, as with `standardize=False` and large units, gives the
    ELBO two optima: with the effects, and with all of them at 0. No run crosses between the two.
    """
    widening = _widening(density, rng)
    return [
        Normal(density.start(rng) + widening * (run % 2 == 0), _START_SD * density.spread)
        for run in range(count)
    ]


def _widening(density: "Density", rng: np.random.Generator) -> Floats:
    """Find the least rise in all the prior's scales that puts each effect within one prior SD."""
    effects, probe = density.effects, density.guess.copy()
    if effects is None:
        return np.zeros(density.size)
    probe[effects] = np.abs(probe[effects]) + 2 * density.spread[effects]
    points = density.widenings(probe, density.scales)
    slopes, variances = density.penalized_at(points, rng)
    with np.errstate(over="ignore"):
        return points[np.sum(slopes**2 <= variances, axis=1).argmax()] - probe
