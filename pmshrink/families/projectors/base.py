"""The interface of a projector, and the one for a Gaussian's `sigma`."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.parameters import Named


class Projector:
    """Projects the parameters of some draws, for one submodel after another. This one has none.

    `mu` holds the draws' means as draws x rows, and `share` the rows' weights, which add up to 1.
    """

    def __init__(self, mu: Floats, named: Named, share: Floats) -> None:
        self._mu, self._named, self._share = mu, named, share

    def __call__(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        """Give a submodel's parameters, and its KL under them.

        `eta()` computes its linear predictor as draws x rows, and `kl` is what the solver found.
        """
        return {}, kl


class SigmaProjector(Projector):
    """Widens a Gaussian's `sigma` to take in what the submodel misses."""

    def __call__(self, eta: Callable[[], Floats], kl: Floats) -> tuple[Named, Floats]:
        # The least-squares KL is the log of the projected sigma over the draw's.
        return {"sigma": self._named["sigma"] * np.exp(kl)}, kl
