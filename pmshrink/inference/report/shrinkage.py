"""How far the prior pulls the coefficients from their own estimates to 0."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.triangular import triangular_factor
from pmshrink.data import Scaling
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.problem import Posterior, Problem
from pmshrink.inference.specification import Specification
from pmshrink.results.draws import ParameterDraws

# The hat matrix is averaged over this many draws, or as few as fit in so many multiplications.
_MOST_DRAWS, _FEWEST_DRAWS, _WORK = 200, 10, 2e9


def summed_variances(variances: Floats, owners: sparse.csr_array) -> Floats:
    """Sum prior columns' variances for each design column: a contrast has two levels' variance."""
    flat = variances.reshape(math.prod(variances.shape[:-1]), variances.shape[-1])
    return (flat @ owners.T).reshape(*variances.shape[:-1], owners.shape[0])


def kappa_chunks(
    problem: Problem, posterior: Posterior, owners: sparse.csr_array
) -> Iterator[tuple[slice, Floats]]:
    """Yield the shrinkage factors of the rows of `owners` in pieces, as chains x draws x rows.

    `kappa_j = 1 / (1 + n * var(x_j) * v_j / s^2)`, with `n` less what sparse blocks take.
    """
    mass = problem.obs.mass
    information = mass.sum() * Scaling.of(problem.X, mass).sd[problem.penalized] ** 2
    for guess in guess_blocks(problem):
        information *= guess.information_left(problem.X[:, problem.penalized])
    noise = problem.family.noise_variance(problem.noise_statistic, posterior.parameters.named)
    noise = posterior.by_chain(np.broadcast_to(noise, len(posterior.parameters)))
    for part in chunks(owners.shape[0], noise.size):
        used = np.unique(owners[part].indices)
        with np.errstate(over="ignore"):  # an infinite ratio is a kappa of 0, as it should be
            ratio = information[used] * posterior.variances[..., used] / noise[..., None]
        yield part, 1 / (1 + summed_variances(ratio, owners[part][:, used]))


def mean_kappa(model: Specification, posterior: Posterior) -> pd.Series:
    """Average each penalized design column's shrinkage factor. One without a coefficient has 1."""
    columns, owners = model.prior_columns.shrunk
    means = np.ones(len(model.penalized))
    for part, draws in kappa_chunks(model.problem, posterior, owners):
        means[columns[part]] = draws.mean(axis=(0, 1))
    return pd.Series(means, list(model.dataset.design.column_names), name="kappa")[model.penalized]


def effective_coefficients(problem: Problem, posterior: Posterior) -> float:
    """Average over draws the penalized columns' part of the trace of the hat matrix.

    The sum of `1 - kappa` is that trace only for uncorrelated columns and equally noisy rows.
    """
    penalized, count = problem.penalized, len(posterior.parameters)
    if not penalized.any() or np.isinf(posterior.variances[0, 0]).all():
        return float(penalized.sum())
    side = min(len(problem.X), int(penalized.sum()))
    draws = np.clip(_WORK / (side**2 * (penalized.sum() + 10 * side)), _FEWEST_DRAWS, _MOST_DRAWS)
    some = np.unique(np.linspace(0, count - 1, int(draws)).astype(np.intp))
    rows = _informative_rows(problem, posterior.parameters.take(some))
    traces = []
    for variances in posterior.variances.reshape(count, -1)[some]:
        scaled = rows * np.sqrt(variances)
        gains = np.linalg.eigvalsh(scaled @ scaled.T).clip(min=0)
        traces.append(np.sum(gains / (1 + gains)))
    return float(np.mean(traces))


def _informative_rows(problem: Problem, draws: ParameterDraws) -> Floats:
    """Compute `R`, where `R'R` is the penalized columns' information beyond the other columns'."""
    family, obs = problem.family, problem.obs
    order = np.argsort(problem.penalized, kind="stable")

    weights = obs.mass.copy()
    for chunk in chunks(len(obs), len(draws) * family.width):
        eta = draws.eta(problem.X[chunk], obs.take(chunk))
        weights[chunk] *= family.information(obs.for_draws(chunk), eta, draws.named).mean(axis=1)

    X, constant = problem.X, np.ones(len(obs))
    for guess in guess_blocks(problem):
        guess = replace(guess, weights=weights)
        beside = np.vstack(
            [np.column_stack([constant, X]) - guess.Z @ guess.follows, guess.follows]
        )
        X, constant, weights = beside[:, 1:], beside[:, 0], np.append(weights, guess.sds**-2)

    def read(chunk: slice) -> Floats:
        rows = np.column_stack([constant[chunk], X[chunk][:, order]])
        return rows * np.sqrt(weights[chunk, None])

    free = 1 + np.sum(~problem.penalized)
    return triangular_factor(read, len(X), 1 + len(order))[free:, free:]
