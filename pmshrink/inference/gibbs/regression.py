"""A problem's data as the Gibbs kernel takes it, with no more rows than columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from pmshrink._base.arrays import BLOCK_CELLS, Floats, Ints, blocks
from pmshrink.data.scaling import Scaling
from pmshrink.inference.problem import Problem

# Relative to the outcome's spread. Further down, the residuals are rounding error.
_SMALLEST_SIGMA = 1e-9


@dataclass(frozen=True, eq=False)
class Regression:
    """The columns are the intercept, the unpenalized ones and the penalized ones."""

    #: Column-major. The rows themselves, or fewer that give the same likelihood.
    X: Floats
    #: A Gaussian's outcome for each row of `X`, or the events in each observed row.
    target: Floats
    #: The problem's position of each column after the intercept.
    position: Ints
    #: How many columns come before the penalized ones, and their coefficients' prior SD.
    free: int
    free_sd: float
    #: The variance of each penalized column.
    column_size: Floats
    #: The number of single observations, and the SD of one on the link scale before fitting.
    mass: float
    noise_sd: float
    #: What the kernel's log density leaves out.
    log_constant: float

    sigma_scale: float = 1.0
    smallest_sigma: float = 0.0
    #: Gaussian observations beyond the rows of `X`, and their residual sum of squares.
    unseen_count: float = 0.0
    unseen_squares: float = 0.0

    #: None for a Gaussian. Both include the weights, and `offset` the intercept's prior mean.
    trials: Floats | None = None
    offset: Floats | None = None
    #: For tall binomial data, orthonormal and row-major: the observed columns are `basis @ X`.
    basis: Floats | None = None

    @property
    def has_sigma(self) -> bool:
        return self.trials is None


def regression_of(problem: Problem) -> Regression:
    position = np.argsort(problem.penalized, kind="stable")
    unfilled = Regression(
        X=np.empty((0, 0)),
        target=np.empty(0),
        position=position,
        free=1 + int(np.sum(~problem.penalized)),
        free_sd=problem.unpenalized_sd,
        column_size=Scaling.of(problem.X, problem.obs.mass).sd[problem.penalized] ** 2,
        mass=float(problem.obs.mass.sum()),
        noise_sd=1.0,
        log_constant=problem.log_jacobian,
    )
    return LIKELIHOODS[problem.family.augmentation](problem, unfilled)


def _columns(X: Floats, position: Ints) -> Floats:
    ordered = np.ones((len(X), 1 + len(position)), order="F")
    for block in blocks(len(X), len(position)):
        ordered[block, 1:] = X[block][:, position]
    return ordered


def _least_squares(problem: Problem, unfilled: Regression) -> Regression:
    """Tall data shrink to the triangle of a QR factorization, a block of rows at a time."""
    obs, width = problem.obs, 1 + problem.X.shape[1]
    root = np.sqrt(obs.weights)
    outcome = obs.y - obs.offset - problem.intercept_mean
    rows = np.empty((0, width + 1))
    for block in blocks(len(obs), width, max(BLOCK_CELLS, 2 * width**2)):
        more = np.column_stack([_columns(problem.X[block], unfilled.position), outcome[block]])
        rows = np.vstack([rows, root[block, None] * more])
        if len(rows) > width:
            rows = np.linalg.qr(rows, mode="r")
    seen = rows[:width]
    spread = float(np.sqrt(obs.weights @ outcome**2 / unfilled.mass)) or problem.sigma_scale
    return replace(
        unfilled,
        X=np.asfortranarray(seen[:, :-1]),
        target=seen[:, -1].copy(),
        noise_sd=spread,
        sigma_scale=problem.sigma_scale,
        smallest_sigma=_SMALLEST_SIGMA * spread,
        unseen_count=unfilled.mass - len(seen),
        unseen_squares=float(np.sum(rows[width:, -1] ** 2)),
    )


def _logistic(problem: Problem, unfilled: Regression) -> Regression:
    obs, family = problem.obs, problem.family
    X, basis = _columns(problem.X, unfilled.position), None
    if len(X) > X.shape[1]:
        basis, X = linalg.qr(X, mode="economic", overwrite_a=True, check_finite=False)
    # At eta = 0 each trial has probability 1 / 2, and what remains is the binomial coefficient.
    ways = family.log_density(obs, np.zeros(len(obs)), {}) + obs.trials * np.log(2)
    return replace(
        unfilled,
        X=np.asfortranarray(X),
        target=obs.weights * obs.y,
        noise_sd=float(np.sqrt(family.noise_variance(obs.mean, {}))),
        log_constant=unfilled.log_constant + float(obs.weights @ ways),
        trials=np.round(obs.mass),
        offset=obs.offset + problem.intercept_mean,
        basis=None if basis is None else np.ascontiguousarray(basis),
    )


#: The likelihoods that the kernel knows, by the family's `augmentation`.
LIKELIHOODS: dict[str | None, Callable[[Problem, Regression], Regression]] = {
    "none_needed": _least_squares,
    "polya_gamma": _logistic,
}
