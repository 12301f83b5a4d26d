"""A quick ridge fit. It sets a sampler's units and starting points, and changes no posterior."""

from dataclasses import dataclass, replace

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.triangular import triangular_factor
from pmshrink.data.lazy_columns import Matrix
from pmshrink.families import Family, Named, Observations
from pmshrink.families.newton import NewtonFit
from pmshrink.inference.problem import Problem

_MAX_STEPS = 50
_SETTLED = 0.01  # nats
_MAX_COLUMNS = 2000  # beyond this, a Newton step costs as much as hundreds of gradients
_LOG_DISPERSION_RANGE = (-25.0, 25.0)


@dataclass(frozen=True, eq=False)
class Pilot:
    """A pilot fit's results. Its arrays run over the intercept and then the problem's columns."""

    estimate: Floats
    #: The likelihood's precision for each coefficient, with the others held fixed.
    information: Floats
    #: The family's parameters.
    named: Named


def condensed(family: Family, X: Matrix, obs: Observations) -> tuple[Floats, Observations]:
    """Give `[1 X]` and the outcome, in as few rows as have exactly the same likelihood.

    Normal rows shrink to the triangular factor of `[1 X y]`, which has their sums of squares. Only
    rows are mixed, so each coefficient keeps its meaning.
    """
    rows, size = len(X), X.shape[1] + 2
    if family.augmentation != "already_normal" or rows <= size or obs.blocks:
        return np.column_stack([np.ones(rows), X[:]]), obs
    weight = obs.weights.sum() / size
    root, y = np.sqrt(obs.weights / weight), obs.y - obs.offset

    def read(block: slice) -> Floats:
        return np.column_stack([np.ones(len(y[block])), X[block], y[block]]) * root[block, None]

    factor = triangular_factor(read, rows, size)
    return factor[:, :-1], Observations.of(factor[:, -1], np.full(size, weight))


@np.errstate(all="ignore")  # the search for the parameters tries extreme values
def pilot_fit(problem: Problem, matrix: Floats, obs: Observations) -> Pilot:
    """Fit a ridge regression to a problem's condensed rows. Wide data get only an intercept."""
    family, unit = problem.family, problem.family.outcome_unit(problem.obs)
    centre = np.append(problem.intercept_mean, np.zeros(problem.X.shape[1]))
    size = np.einsum("i,ij,ij->j", obs.mass, matrix, matrix) / obs.mass.sum()
    ridge = np.where(
        np.append(False, problem.penalized), size / unit**2, problem.unpenalized_sd**-2
    )
    fit = NewtonFit(family, replace(obs, offset=matrix @ centre + obs.offset), matrix, ridge)

    def best_named() -> Named:
        if not family.has_dispersion:
            return family.guessed(unit)
        with whole_imports():
            from scipy.optimize import minimize_scalar

        # The first term stops the search where the likelihood levels off, as at a large phi.
        found = minimize_scalar(
            lambda log: log / 2 - fit.objective(family.guessed(unit * np.exp(log))),
            bounds=_LOG_DISPERSION_RANGE,
        )
        return family.guessed(unit * float(np.exp(found.x)))

    named = best_named()
    # With fewer than two observations a column, the fit would take noise for signal.
    tall = len(centre) <= min(obs.mass.sum() / 2, _MAX_COLUMNS)
    for _ in range(_MAX_STEPS if tall else 0):
        before = fit.objective(named)
        fit.step(named)
        named = best_named()
        if fit.objective(named) < before + _SETTLED:
            break
    weights = obs.mass * family.information(obs, fit.eta[:, None], named)
    return Pilot(centre + fit.coefficients, np.einsum("i,ij,ij->j", weights, matrix, matrix), named)
