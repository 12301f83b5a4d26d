"""How each likelihood gives the sampler Gaussian rows. docs/gibbs.md says how to add one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.triangular import triangular_factor
from pmshrink.inference.problem import Problem

# An exact Polya-Gamma variate takes time for each trial, where NUTS takes time for each cell.
_FEW_TRIALS = 100_000


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The data and parameters of an augmentation's `.pxi` file."""

    #: Column-major: the intercept and then `column_order`, in no more rows than columns.
    X: Floats
    #: For each row: the outcome, its number of single observations, and what is added to `X beta`.
    y: Floats
    mass: Floats
    offset: Floats
    #: The family's parameters, at the values that chains start around. The Gaussian rows' noise is
    #: a multiple of the one named `sigma`, if there is one.
    parameters: Mapping[str, float | Floats] = field(default_factory=dict)
    #: How many latent variates a sweep draws.
    latent_count: float = 0
    #: For tall data with latent variables, orthonormal and row-major: the columns are `basis @ X`.
    basis: Floats | None = None
    #: For tall data without them, the residual sum of squares that the rows of `X` leave out.
    unseen_squares: float = 0.0

    @property
    def has_sigma(self) -> bool:
        return "sigma" in self.parameters

    @property
    def own_parameters(self) -> dict[str, Floats]:
        """Those that the augmentation moves itself: all but `sigma`."""
        return {name: np.asarray(at) for name, at in self.parameters.items() if name != "sigma"}


class Augmentation(NamedTuple):
    likelihood: Callable[[Problem], Likelihood]
    #: What it can't sample exactly, as the object of "does not cover"; None if it can.
    refusal: Callable[[Problem], str | None] = lambda problem: None


def column_order(problem: Problem) -> Ints:
    """The unpenalized columns, and then the penalized ones."""
    return np.argsort(problem.penalized, kind="stable")


def _columns(problem: Problem, rows: slice = slice(None)) -> Floats:
    X, order = problem.X[rows], column_order(problem)
    ordered = np.ones((len(X), 1 + len(order)), order="F")
    for block in blocks(len(X), len(order)):
        ordered[block, 1:] = X[block][:, order]
    return ordered


def _with_latent_variables(
    problem: Problem, y: Floats, mass: Floats, latent_count: float, **parameters: float | Floats
) -> Likelihood:
    """For rows whose weights change in every sweep, so that the kernel has to reduce them."""
    X, basis = _columns(problem), None
    if len(X) > X.shape[1]:
        basis, X = linalg.qr(X, mode="economic", overwrite_a=True, check_finite=False)
        basis = np.ascontiguousarray(basis)
    offset = problem.obs.offset + problem.intercept_mean
    return Likelihood(np.asfortranarray(X), y, mass, offset, parameters, latent_count, basis)


def _already_normal(problem: Problem) -> Likelihood:
    """Rows of weight 1. Tall data shrink, once, to the triangle of a QR factorization."""
    obs, width = problem.obs, 1 + problem.X.shape[1]
    root, outcome = np.sqrt(obs.weights), obs.y - obs.offset - problem.intercept_mean

    def read(block: slice) -> Floats:
        return root[block, None] * np.column_stack([_columns(problem, block), outcome[block]])

    tall = len(obs) > width
    rows = triangular_factor(read, len(obs), width + 1) if tall else read(slice(None))
    X, y = np.asfortranarray(rows[:width, :-1]), rows[:width, -1].copy()
    sigma = float(np.sqrt(obs.weights @ outcome**2 / obs.mass.sum())) or problem.sigma_scale
    unseen = float(np.sum(rows[width:, -1] ** 2))
    ones, zeros = np.ones(len(y)), np.zeros(len(y))
    return Likelihood(X, y, ones, zeros, {"sigma": sigma}, unseen_squares=unseen)


def _polya_gamma(problem: Problem) -> Likelihood:
    """A row's events and trials both include its weight."""
    obs = problem.obs
    return _with_latent_variables(problem, obs.weights * obs.y, np.round(obs.mass), obs.mass.sum())


def _unfit_trials(problem: Problem) -> str | None:
    mass = problem.obs.mass
    fractional = ~np.isclose(mass, np.round(mass), rtol=1e-12, atol=0)
    if fractional.any():
        return (
            f"a {problem.family.name} model with fractional weights: weights times trials must be "
            f"whole numbers, and one is {mass[fractional][0]:.13g}"
        )
    most = max(_FEW_TRIALS, problem.X.size + len(mass))
    if mass.sum() > most:
        return (
            f"{mass.sum():,.0f} trials, weights included: each one costs time in every sweep, and "
            f"the limit for this table is {most:,}"
        )
    return None


def _gamma_weights(problem: Problem) -> Likelihood:
    obs = problem.obs
    sigma = problem.family.outcome_unit(obs) or problem.sigma_scale
    return _with_latent_variables(problem, obs.y, obs.weights, len(obs), sigma=sigma, nu=4.0)


#: By `Family.augmentation`. `_gibbs.pyx` has a table with the same keys.
AUGMENTATIONS = {
    "already_normal": Augmentation(_already_normal),
    "polya_gamma": Augmentation(_polya_gamma, _unfit_trials),
    "gamma_weights": Augmentation(_gamma_weights),
}
