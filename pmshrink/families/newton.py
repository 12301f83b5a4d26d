"""Maximum likelihood for a regression's coefficients, on a family's `derivatives`."""

from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats, chunks
from pmshrink.families.base import Family
from pmshrink.families.observations import Observations
from pmshrink.families.parameters import Named

_HALVINGS = 60


def single_derivatives(
    family: Family, obs: Observations, eta: Floats, named: Named
) -> tuple[Floats, Floats]:
    """Give `Family.derivatives` for a regression with one linear predictor, without its axis."""
    slope, curvature = family.derivatives(obs, eta[..., None], named)
    return slope.squeeze(-1), curvature.squeeze(-1)


class NewtonFit:
    """A regression with one linear predictor, fitted by Newton's method or Fisher scoring.

    The coefficients start at 0, and `ridge` is their prior precision around it. The family's
    parameters are held at the values that each call is given.
    """

    def __init__(self, family: Family, obs: Observations, X: Floats, ridge: Any = 0.0) -> None:
        self.coefficients, self.eta = np.zeros(X.shape[1]), obs.offset
        self._family, self._obs, self._X, self._ridge = family, obs, X, np.full(X.shape[1], ridge)

    def objective(self, named: Named) -> float:
        """Give the log-likelihood, less the ridge's penalty."""
        fit = self._obs.weights @ self._family.log_density(self._obs, self.eta[:, None], named)
        return float(fit - self._ridge @ self.coefficients**2 / 2)

    @np.errstate(all="ignore")  # a step that overflows is halved
    def step(self, named: Named, reach: float = np.inf) -> Floats:
        """Move uphill, changing no row's `eta` by more than `reach`. Returns the full step."""
        score, curvature = single_derivatives(self._family, self._obs, self.eta, named)
        gradient = (self._obs.weights * score) @ self._X - self._ridge * self.coefficients
        step = self._solve(curvature, gradient)
        start, eta, move = self.coefficients, self.eta, self._X @ step
        floor = self.objective(named)
        floor -= 1e-8 * abs(floor)  # rounding must not stop the last, tiny steps
        for length in min(1, reach / np.abs(move).max()) * 0.5 ** np.arange(_HALVINGS):
            self.coefficients, self.eta = start + length * step, eta + length * move
            if self.objective(named) >= floor:
                return step
        self.coefficients, self.eta = start, eta
        return step

    def converges(self, named: Named, precision: float = 1e-9, steps: int = 200) -> bool:
        """Step to the maximum, and say whether it was reached."""
        unit = self._family.outcome_unit(self._obs) or 1
        tolerance = precision * unit + 1e-14 * np.abs(self._obs.offset).max()
        for number in range(steps):
            # Where the likelihood is nearly straight, a full step would overshoot vastly.
            step = self.step(named, reach=2.0 ** (number + 3) * unit)
            if np.abs(step).max() <= tolerance * max(1, np.abs(self.coefficients).max() / unit):
                return True
        return False

    def influence(self, named: Named, column: int) -> Floats:
        """Find how far one more copy of each row would move this column's coefficient."""
        score, curvature = single_derivatives(self._family, self._obs, self.eta, named)
        return score * (self._X @ self._solve(curvature, np.eye(len(self._ridge))[column]))

    def _solve(self, curvature: Floats, gradient: Floats) -> Floats:
        hessian, root = np.diag(self._ridge), np.sqrt(self._obs.weights * curvature)
        for chunk in chunks(*self._X.shape):
            rows = self._X[chunk] * root[chunk, None]
            hessian += rows.T @ rows
        # The Hessian can be singular: far from the maximum one row may hold all the curvature,
        # and beside very precise data the ridge on duplicated columns is lost to rounding.
        scale = np.sqrt(np.diag(hessian))
        balanced = hessian / np.outer(scale, scale) + 1e-12 * np.eye(len(scale))
        return np.linalg.solve(balanced, gradient / scale) / scale
