"""Shrinkage factors: how far the prior pulls each coefficient from its own estimate to 0."""

from collections.abc import Iterator

import numpy as np

from pmshrink.arrays import Floats, blocks
from pmshrink.design import Scaling
from pmshrink.inference.problem import Posterior, Problem


def kappa_blocks(problem: Problem, posterior: Posterior) -> Iterator[tuple[slice, Floats]]:
    """Blocks of the problem's penalized columns, each with its chains x draws x columns.

    `kappa_j = 1 / (1 + n * var(x_j) * v_j / s^2)`.
    """
    mass = problem.obs.mass
    information = mass.sum() * Scaling.of(problem.X, mass).sd[problem.penalized] ** 2
    noise = np.asarray(problem.family.noise_variance(problem.obs.mean, posterior.dispersion))
    for part in blocks(len(information), posterior.intercept.size):
        with np.errstate(over="ignore"):  # an infinite ratio is a kappa of 0, as it should be
            ratio = information[part] * posterior.variances[..., part] / noise[..., None]
        yield part, 1 / (1 + ratio)
