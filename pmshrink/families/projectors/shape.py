"""The gamma shape closest in KL to a reference draw, with the means fixed.

Write `g(a) = log(a) - digamma(a)`. If the solver's KL under the draw's shape `a` is `kl`, the best
shape `b` has `g(b) = g(a) + kl / a`. The KL that is left is the rise in the entropy of `log(y)`.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammaln

from pmshrink._base.arrays import Floats
from pmshrink.families.parameters import Named
from pmshrink.families.projectors.base import Projector

_STEPS = 16  # each leaves under a fifth of the error
# Above this shape, the differences below lose more digits than Stirling's series does.
_STIRLING_SHAPE = 1e4


class ShapeProjector(Projector):
    """Lowers a gamma's `shape` to take in what the submodel misses."""

    def __call__(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        own = shape = self._named["shape"]
        wanted = _log_less_digamma(own) + kl / own
        for _ in range(_STEPS):  # g(b) is nearly in proportion to 1 / b
            shape = shape * (_log_less_digamma(shape) / wanted)
        return {"shape": shape}, np.maximum(_entropy_of_log(shape) - _entropy_of_log(own), 0)


def _log_less_digamma(shape: Floats) -> Floats:
    series = (1 + 1 / (6 * shape)) / (2 * shape)
    return np.where(shape < _STIRLING_SHAPE, np.log(shape) - digamma(shape), series)


def _entropy_of_log(shape: Floats) -> Floats:
    """Give the entropy of the logarithm of a gamma variable."""
    series = np.log(2 * np.pi * np.e / shape) / 2 + 1 / (6 * shape)
    return np.where(shape < _STIRLING_SHAPE, shape * (1 - digamma(shape)) + gammaln(shape), series)
