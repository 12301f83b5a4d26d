"""A quick ridge fit. It sets a sampler's units and starting points, and changes no posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from pmshrink._base.arrays import Floats, blocks
from pmshrink.families import Named, Observations
from pmshrink.inference.problem import Problem

_MAX_STEPS = 50
_SETTLED = 0.01  # nats
_MAX_COLUMNS = 2000  # beyond this, a Newton step costs as much as hundreds of gradients
_LOG_DISPERSION_RANGE = (-25.0, 25.0)


@dataclass(frozen=True, eq=False)
class Pilot:
    """Arrays run over the intercept and then the problem's columns."""

    estimate: Floats
    #: The likelihood's precision for each coefficient, with the others held fixed.
    information: Floats
    #: The family's parameters.
    named: Named


@np.errstate(all="ignore")  # a step that overflows is halved
def pilot_fit(problem: Problem, matrix: Floats, obs: Observations) -> Pilot:
    """Fisher scoring on the problem's condensed rows. Wide data get the intercept-only fit."""
    family, unit = problem.family, problem.family.outcome_unit(problem.obs)
    centre = np.append(problem.intercept_mean, np.zeros(problem.X.shape[1]))
    size = np.einsum("i,ij,ij->j", obs.mass, matrix, matrix) / obs.mass.sum()
    ridge = np.where(
        np.append(False, problem.penalized), size / unit**2, problem.unpenalized_sd**-2
    )

    def score(estimate: Floats, eta: Floats, named: Named) -> float:
        fit = obs.weights @ family.log_density(obs, eta, named)
        return float(fit - ridge @ (estimate - centre) ** 2 / 2)

    def best_named(estimate: Floats, eta: Floats) -> Named:
        if not family.parameters:
            return {}
        # The first term stops the search where the likelihood levels off, as at a large phi.
        found = minimize_scalar(
            lambda log: log / 2 - score(estimate, eta, family.guessed(unit * np.exp(log))),
            bounds=_LOG_DISPERSION_RANGE,
        )
        return family.guessed(unit * float(np.exp(found.x)))

    def row_weights(eta: Floats, named: Named) -> Floats:
        return obs.mass / family.noise_variance(family.mean(eta), named)

    estimate, eta = centre, matrix @ centre + obs.offset
    named = best_named(estimate, eta)
    # With fewer than two observations a column, the fit would take noise for signal.
    tall = len(centre) <= min(obs.mass.sum() / 2, _MAX_COLUMNS)
    for _ in range(_MAX_STEPS if tall else 0):
        weights, before = row_weights(eta, named), score(estimate, eta, named)
        slopes = obs.weights * family.derivatives(obs, eta, named)[0]
        gradient = slopes @ matrix - ridge * (estimate - centre)
        step = _solve(_gram(matrix, weights) + np.diag(ridge), gradient)
        move = matrix @ step
        for length in 0.5 ** np.arange(40):
            if score(estimate + length * step, eta + length * move, named) > before:
                estimate, eta = estimate + length * step, eta + length * move
                break
        named = best_named(estimate, eta)
        if score(estimate, eta, named) < before + _SETTLED:
            break
    information = np.einsum("i,ij,ij->j", row_weights(eta, named), matrix, matrix)
    return Pilot(estimate, information, named)


def _gram(matrix: Floats, weights: Floats) -> Floats:
    total = np.zeros((matrix.shape[1], matrix.shape[1]))
    for block in blocks(*matrix.shape):
        rows = matrix[block] * np.sqrt(weights[block, None])
        total += rows.T @ rows
    return total


def _solve(hessian: Floats, gradient: Floats) -> Floats:
    # Beside very precise data the ridge is lost to rounding; duplicated columns still need one.
    scale = np.sqrt(np.diag(hessian))
    balanced = hessian / np.outer(scale, scale) + 1e-12 * np.eye(len(scale))
    return np.linalg.solve(balanced, gradient / scale) / scale
