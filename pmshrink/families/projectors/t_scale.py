"""The Student-t scale closest in KL to a reference draw, with the locations and `nu` fixed.

Write the draw's noise as `sqrt(nu) * tan(t)`, in units of its `sigma`. For a submodel whose
location is off by `g * sqrt(nu)`, and whose scale is `s` times the draw's,

    KL = log(s) + (nu + 1) / 2 * E[log(cos(t)^2 + (g * cos(t) + sin(t))^2 / s^2)]

That is bounded and smooth however heavy the tails are, so a short quadrature over `t` is enough.
A second one stands in for the rows' values of `g`, which are the same at every step towards `s`.
"""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.parameters import Named
from pmshrink.families.projectors.base import Projector
from pmshrink.families.projectors.quadrature import few_nodes

_ANGLES = 24  # good to 0.05% from nu = 3; heavier tails under gaps of many sigma get 2%
_FEWEST_GAPS, _GAPS_PER_E = 5, 1.5  # more nodes for each factor of e that the squared gaps span
_TOLERANCE = 1e-3  # in log(s^2); Newton's last step leaves about its square
_MAX_STEPS = 100


class ScaleProjector(Projector):
    """Projects a Student-t's `sigma`, and keeps its `nu`. The rule over `t` is found once."""

    def __init__(self, mu: Floats, named: Named, share: Floats) -> None:
        super().__init__(mu, named, share)
        self._nu = nu = named["nu"]
        # Gauss's rule for the density of sin(t), (1 - x^2)^(nu / 2 - 1), by Golub and Welsch.
        k, nus = np.arange(2, _ANGLES), nu[:, None]
        squares = np.hstack([1 / (nus + 1), k * (k + nus - 2) / ((2 * k + nus - 2) ** 2 - 1)])
        jacobi = np.zeros((len(nu), _ANGLES, _ANGLES))
        jacobi[:, np.arange(1, _ANGLES), np.arange(_ANGLES - 1)] = np.sqrt(squares)
        sines, vectors = np.linalg.eigh(jacobi)
        self._sin, self._cos = sines[:, None], np.sqrt(1 - sines**2)[:, None]
        self._angle_weights = vectors[:, :1] ** 2

    def __call__(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        sigma = self._named["sigma"]
        ratio, own_kl = self.project((self._mu - eta()) / sigma[:, None])
        return {"sigma": sigma * ratio, "nu": self._nu}, own_kl * (kl > 0)

    def project(self, gaps: Floats) -> tuple[Floats, Floats]:
        """Find each draw's `s` and KL, from the gaps in location (draws x rows) over `sigma`."""
        squares = gaps**2
        unit = np.exp(np.log1p(squares) @ self._share)  # a typical one, whatever a few rows do
        nodes, weights = self._few_gaps(squares, unit)
        weights = weights[:, :, None] * self._angle_weights * (self._nu + 1)[:, None, None]
        g = np.sqrt(nodes / self._nu[:, None])[:, :, None]
        # At every pair of nodes: the submodel's squared error over nu, and its weight.
        errors = ((g + self._sin / self._cos) ** 2).reshape(len(g), -1)
        weights = weights.reshape(len(g), -1)
        square = unit  # s^2
        for _ in range(_MAX_STEPS):
            bounded = errors / (errors + square[:, None])
            weighted = weights * bounded
            total = weighted.sum(axis=1)
            # The best s makes the total 1, and its logarithm is nearly straight in log(s^2).
            step = np.log(total) * total / (total - np.vecdot(weighted, bounded))
            square = square * np.exp(step.clip(-2, 2))
            if np.abs(step).max() < _TOLERANCE:
                inside = self._cos**2 * (1 + errors / square[:, None]).reshape(*g.shape[:2], -1)
                kl = (np.log(square) + np.vecdot(weights, np.log(inside).reshape(len(g), -1))) / 2
                return np.sqrt(square), np.maximum(kl, 0)
        raise RuntimeError("The projection of a Student-t scale did not converge.")

    def _few_gaps(self, squares: Floats, unit: Floats) -> tuple[Floats, Floats]:
        """Find a few weighted squared gaps that average a smooth function as the rows' do."""
        logs = np.log1p(squares / unit[:, None])
        half = np.maximum(logs.max(axis=1, keepdims=True) / 2, 1e-300)
        x, count = logs / half - 1, _FEWEST_GAPS + int(_GAPS_PER_E * 2 * half.max())
        nodes, weights = few_nodes(x, self._share, count)
        return unit[:, None] * np.expm1(half * (nodes + 1)), weights
