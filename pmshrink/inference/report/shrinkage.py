"""How far the prior pulls the coefficients from their own estimates to 0."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats, blocks
from pmshrink._base.triangular import triangular_factor
from pmshrink.data import Scaling
from pmshrink.inference.problem import Posterior, Problem

# The hat matrix is averaged over this many draws, or as few as fit in so many multiplications.
_MOST_DRAWS, _FEWEST_DRAWS, _WORK = 200, 10, 2e9


def summed_variances(variances: Floats, owners: sparse.csr_array) -> Floats:
    """From the prior's columns to the user's, along the last axis: a contrast has two levels'."""
    flat = variances.reshape(math.prod(variances.shape[:-1]), variances.shape[-1])
    return (flat @ owners.T).reshape(*variances.shape[:-1], owners.shape[0])


def kappa_blocks(
    problem: Problem, posterior: Posterior, owners: sparse.csr_array
) -> Iterator[tuple[slice, Floats]]:
    """Blocks of the rows of `owners`, each with its chains x draws x rows.

    `kappa_j = 1 / (1 + n * var(x_j) * v_j / s^2)`.
    """
    mass = problem.obs.mass
    information = mass.sum() * Scaling.of(problem.X, mass).sd[problem.penalized] ** 2
    noise = np.asarray(problem.family.noise_variance(problem.obs.mean, posterior.dispersion))
    for part in blocks(owners.shape[0], posterior.intercept.size):
        used = np.unique(owners[part].indices)
        with np.errstate(over="ignore"):  # an infinite ratio is a kappa of 0, as it should be
            ratio = information[used] * posterior.variances[..., used] / noise[..., None]
        yield part, 1 / (1 + summed_variances(ratio, owners[part][:, used]))


def effective_coefficients(problem: Problem, posterior: Posterior) -> float:
    """The penalized columns' part of the trace of the hat matrix, averaged over draws.

    The sum of `1 - kappa` is that trace only for uncorrelated columns and equally noisy rows.
    """
    penalized, count = problem.penalized, posterior.intercept.size
    if not penalized.any() or np.isinf(posterior.variances[0, 0]).all():
        return float(penalized.sum())
    side = min(len(problem.X), int(penalized.sum()))
    draws = np.clip(_WORK / (side**2 * (penalized.sum() + 10 * side)), _FEWEST_DRAWS, _MOST_DRAWS)
    some = np.unravel_index(
        np.unique(np.linspace(0, count - 1, int(draws)).astype(np.intp)), posterior.intercept.shape
    )
    rows = _informative_rows(problem, posterior, some)
    traces = []
    for variances in posterior.variances[some]:
        scaled = rows * np.sqrt(variances)
        gains = np.linalg.eigvalsh(scaled @ scaled.T).clip(min=0)
        traces.append(np.sum(gains / (1 + gains)))
    return float(np.mean(traces))


def _informative_rows(problem: Problem, posterior: Posterior, some: tuple) -> Floats:
    """`R`, where `R'R` is the penalized columns' information beyond the other columns'."""
    family, obs = problem.family, problem.obs
    coefficients, intercept = posterior.coefficients[some], posterior.intercept[some]
    dispersion = None if posterior.dispersion is None else posterior.dispersion[some]
    order = np.argsort(problem.penalized, kind="stable")

    weights = obs.mass.copy()
    for block in blocks(len(obs), len(intercept)):
        eta = problem.X[block] @ coefficients.T + intercept + obs.offset[block, None]
        with np.errstate(divide="ignore", over="ignore"):  # a certain outcome tells nothing
            each = np.ones_like(eta) / family.noise_variance(family.mean(eta), dispersion)
        weights[block] *= each.mean(axis=1)

    def read(block: slice) -> Floats:
        rows = np.column_stack([np.ones_like(weights[block]), problem.X[block][:, order]])
        return rows * np.sqrt(weights[block, None])

    free = 1 + np.sum(~problem.penalized)
    return triangular_factor(read, len(obs), 1 + len(order))[free:, free:]
