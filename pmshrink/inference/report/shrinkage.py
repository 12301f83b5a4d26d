"""How far the prior pulls the coefficients from their own estimates to 0."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.triangular import cholesky_in_place, gram_matrix, triangular_factor
from pmshrink._base.workers import worker_threads
from pmshrink.data.lazy_columns import is_large
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.gibbs.columns import KernelColumns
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
    information = mass.sum() * problem.variances[problem.penalized]
    for guess in guess_blocks(problem):
        left = guess.information_left(lambda part: problem.X[:, part], len(problem.penalized))
        information *= left[problem.penalized]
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


def effective_coefficients(problem: Problem, posterior: Posterior, n_jobs: int = 1) -> Floats:
    """Average over draws each penalized column's part of the trace of the hat matrix.

    The sum of `1 - kappa` is that trace only for uncorrelated columns and equally noisy rows.
    """
    penalized, count = problem.penalized, len(posterior.parameters)
    if not penalized.any() or np.isinf(posterior.variances[0, 0]).all():
        return np.ones(penalized.sum())
    side = min(len(problem.X), int(penalized.sum()))
    draws = np.clip(_WORK / (side**2 * (penalized.sum() + 10 * side)), _FEWEST_DRAWS, _MOST_DRAWS)
    some = np.unique(np.linspace(0, count - 1, int(draws)).astype(np.intp))
    sds = np.sqrt(posterior.variances.reshape(count, -1)[some], dtype=float)
    weights, columns, of_levels = _weighted_columns(problem, posterior.parameters.take(some))
    shape, free = (len(weights), columns.count), 1 + np.sum(~penalized)
    if is_large(*problem.X.shape):
        with worker_threads(n_jobs) as workers:
            read = partial(columns.weighted, weights=weights, dtype=np.float32)
            gram = gram_matrix(read, *shape, workers) + of_levels.T @ of_levels
            taken = np.linalg.lstsq(gram[:free, :free], gram[:free, free:])[0]
            gram = (gram[free:, free:] - gram[free:, :free] @ taken).astype(np.float32)
            return np.mean(workers.map(partial(_parts_from_gram, gram), list(sds)), axis=0)
    rows = triangular_factor(partial(columns.weighted, weights=weights, dtype=float), *shape)
    rows = (np.linalg.qr(np.vstack([of_levels, rows]), "r") if len(of_levels) else rows)[
        free:, free:
    ]
    return np.mean([_parts_from_rows(rows * sd) for sd in sds], axis=0)


def _parts_from_rows(rows: Floats) -> Floats:
    """Divide each direction's part of the trace among the columns, which are in prior SDs."""
    gains, directions = np.linalg.eigh(rows @ rows.T)
    gains, squares = gains.clip(min=0), np.square(directions.T @ rows)
    return gains / (1 + gains) / squares.sum(axis=1).clip(min=1e-300) @ squares


def _parts_from_gram(gram: Floats, sds: Floats) -> Floats:
    """Find the same by a Cholesky factor, which takes a tenth of the time of eigenvalues."""
    precision: np.ndarray = gram * np.outer(*[sds.astype(np.float32)] * 2)
    sizes = precision.diagonal().copy()
    np.fill_diagonal(precision, sizes + 1)
    inverse = linalg.lapack.strtri(cholesky_in_place(precision, sizes, np.float32), lower=1)[0]
    return 1 - np.square(inverse).sum(axis=0, dtype=float)


def _weighted_columns(
    problem: Problem, draws: ParameterDraws
) -> tuple[Floats, KernelColumns, Floats]:
    """Give each row's information, the columns less what groups take up, and the levels' rows."""
    family, obs, columns = problem.family, problem.obs, KernelColumns.of(problem)
    weights = obs.mass.copy()
    for chunk in chunks(len(obs), max(len(draws) * family.width, columns.count)):
        eta = draws.eta(problem.X[chunk], obs.take(chunk))
        weights[chunk] *= family.information(obs.for_draws(chunk), eta, draws.named).mean(axis=1)

    of_levels = np.zeros((0, columns.count))
    for guess in guess_blocks(problem):
        columns = KernelColumns.of(problem, replace(guess, weights=weights))
        of_levels = columns.follows / guess.sds[:, None]
    return weights, columns, of_levels
