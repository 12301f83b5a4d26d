"""The negative binomial `phi` closest in KL to a reference draw, with the means fixed.

For a submodel with means `m`, the expected log density has this slope in its shape `a`:

    E[digamma(y + a) - digamma(a)] - log(1 + mu / a)  +  log(1 + d) - d,   d = (mu - m) / (a + m)

The first part is a Laplace transform of the reference's generating function, so it needs no sum
over counts, which may reach millions. It is 0 at `a = phi`. The second is never positive, so the
root lies at or below `phi`.
"""

from collections.abc import Callable, Iterable

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.parameters import Named
from pmshrink.families.projectors.base import Projector
from pmshrink.families.projectors.quadrature import few_nodes

_NODE_SPACING = 0.4  # in log t; the trapezoid rule's error is about exp(-pi^2 / spacing)
_FEWEST_MEANS, _MEANS_PER_E = 12, 7  # more for each factor of e that the means span
_SMALLEST_SHAPE = 1e-6
_TOLERANCE = 1e-7  # in log(phi)
_MAX_STEPS = 100  # bisection alone needs under 40


class PhiProjector(Projector):
    """Projects `phi`. The part of the slope that depends on the reference alone is found once."""

    def __init__(self, mu: Floats, named: Named, share: Floats) -> None:
        super().__init__(mu, named, share)
        self._phi = phi = named["phi"]
        # Below the first node the integrand falls as t^2; past the last, exp(-a t) is 0.
        first = 1e-6 / max(mu.max(), phi.max(), 1.0)
        self._nodes = np.exp(np.arange(np.log(first), np.log(40 / _SMALLEST_SHAPE), _NODE_SPACING))
        means, weights = _few_means(mu, share)
        decay, shape = -np.expm1(-self._nodes), phi[:, None]
        distinct, place = np.unique(decay, return_inverse=True)  # the later nodes' are all 1

        def averaged(exponents: Iterable[Floats]) -> Floats:
            """Average 1 - exp(-x) over the means, in a column for each of the exponents."""
            return np.column_stack([np.vecdot(-np.expm1(-x), weights) for x in exponents])

        spread_out = averaged(shape * np.log1p(means * (d / shape)) for d in distinct)
        at_the_mean = averaged(means * t for t in self._nodes)
        self._integrand = _NODE_SPACING * (spread_out[:, place] * self._nodes / decay - at_the_mean)

    def __call__(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        return {"phi": self.project(np.exp(eta()))}, kl

    def project(self, means: Floats) -> Floats:
        """Find the `phi` for a submodel's means, by Newton's method on log(a) in a bracket."""
        high = np.log(self._phi)
        low = np.minimum(np.log(_SMALLEST_SHAPE), high)
        gap = (self._mu - means) / np.maximum(means, self._mu).clip(min=1e-300)
        guess = np.maximum(-np.log(1 / self._phi + gap**2 @ self._share), low)
        todo = np.arange(len(guess))
        for _ in range(_MAX_STEPS):
            here = guess[todo]
            slope, curvature = self._slope(np.exp(here), means[todo], todo)
            low[todo] = np.where(slope > 0, here, low[todo])
            high[todo] = np.where(slope > 0, high[todo], here)
            with np.errstate(divide="ignore", invalid="ignore"):
                # The slope falls like 1 / a^2; Newton does better on a^2 times it.
                newton = here - slope / (curvature + 2 * slope)
            inside = (newton >= low[todo]) & (newton <= high[todo])
            guess[todo] = np.where(inside, newton, (low[todo] + high[todo]) / 2)
            todo = todo[np.abs(guess[todo] - here) > _TOLERANCE]
            if not len(todo):
                return np.exp(guess)
        raise RuntimeError(f"The projection of phi did not converge for {len(todo)} draws.")

    def _slope(self, shape: Floats, means: Floats, draws: np.ndarray) -> tuple[Floats, Floats]:
        """Give the expected log density's slope at `shape`, and its derivative in log(shape)."""
        a, mu = shape[:, None], self._mu[draws]
        terms = np.exp(-a * self._nodes) * self._integrand[draws]
        d = (mu - means) / (a + means)
        log_ratio = np.log1p(np.abs(mu - means) / (a + np.minimum(mu, means))) * np.sign(d)
        slope = terms.sum(axis=1) + (log_ratio - d) @ self._share
        curvature = (d**2 / (a + mu)) @ self._share - terms @ self._nodes
        return slope, shape * curvature


def _few_means(mu: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Find a few weighted means that average a smooth function of log(mu) as the rows do."""
    logs = np.log(mu.clip(min=1e-300))
    low, half = logs.min(), max(np.ptp(logs) / 2, 1e-3)
    count = _FEWEST_MEANS + int(_MEANS_PER_E * 2 * half)
    if count >= len(share):
        return mu, share
    nodes, weights = few_nodes((logs - low) / half - 1, share, count)
    return np.exp(low + half * (nodes + 1)), weights
