"""Leaving rows out of a posterior by weighing its draws, and the signs that this fails."""

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Dataset
from pmshrink.families import Family, Named, Observations
from pmshrink.families.parameters import pooled
from pmshrink.validation.psis import smoothed_weights

#: In a linear model a row's true Pareto k is its leverage, so the two share a limit.
HIGH_LEVERAGE = 0.7
_INFORMATION_DRAWS = 1000


class LeftOutRows:
    """Importance weights that leave out one unit of each row, from `eta` by row and draw."""

    def __init__(self, dataset: Dataset, rows: Ints | slice, eta: Floats, named: Named) -> None:
        self.family, self.obs = dataset.family, dataset.obs.for_draws(rows)
        self.eta, self.named, self.per_unit = eta, named, dataset.weights.per_unit[rows, None]
        #: The log density of one copy of each row, and that of the part which is left out.
        self.log_density = self.family.log_density(self.obs, eta, named)
        self.log_lik = np.multiply(self.log_density, self.per_unit, order="C")
        self.log_weights, self.pareto_k = smoothed_weights(self.log_lik)

    @property
    def high_leverage(self) -> Bools:
        """Which rows all but decide their own fit."""
        left_out = self.obs.reweighted(self.per_unit)
        return leverage(self.family, left_out, self.eta, self.named) > HIGH_LEVERAGE

    def excess(self, rows: Bools) -> Floats:
        """Find how far these rows' largest weights lie above an equal share, before smoothing."""
        log_lik = self.log_lik[rows]
        ratios = np.exp(log_lik.min(axis=1, keepdims=True) - log_lik)
        return 1 / ratios.sum(axis=1) - 1 / ratios.shape[1]


def leverage(family: Family, obs: Observations, eta: Floats, named: Named) -> Floats:
    """Find the share of what is known about each row's `eta` that comes from that row.

    Near 1, no draw lies where the posterior without the row does. The estimate of k sees only
    the draws, and can miss that. `obs` is shaped for draws, with the weight that is left out.
    """
    some = slice(None, None, max(1, eta.shape[1] // _INFORMATION_DRAWS))
    # The parameters are pooled, or a few draws with almost no noise would make every row of wide
    # data look high.
    return obs.mass[:, 0] * family.leverage(obs, eta, typical(family, named, eta.shape[1]), some)


def typical(family: Family, named: Named, draws: int) -> Named:
    """Pool all draws into one value for each of the family's parameters."""
    return pooled(family.parameters, np.full((1, draws), 1 / draws), named, lambda: np.zeros(1))
