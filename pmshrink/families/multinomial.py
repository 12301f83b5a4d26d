"""Unordered classes, under the softmax."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.levels import Levels
from pmshrink.families.observations import Observations
from pmshrink.families.outcome_types import Classes
from pmshrink.families.parameters import Named
from pmshrink.families.predictors import PredictorAxis


@dataclass(frozen=True)
class Multinomial(Levels):
    """Each class has its own linear predictor, and only their differences matter."""

    name = "multinomial"
    link_name = "softmax"
    link_label = "score"
    projection = "classes"
    augmentation = "classes"

    @property
    def outcome_type(self) -> Classes:
        return Classes(self.labels, self.shares)

    @property
    def axis(self) -> PredictorAxis:
        return PredictorAxis(self.labels, is_relative=True)

    # The likelihood

    def mean(self, eta: Floats) -> Floats:
        odds = np.exp(below := _below_the_top(eta), out=below)
        odds /= odds.sum(axis=0)
        return np.moveaxis(odds, 0, -1)

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def prediction(self, eta: Floats, named: Named) -> Floats:
        return self.mean(eta)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        below, own = _below_the_top(eta), obs.codes
        own = np.take_along_axis(below, own[(None,) * (below.ndim - own.ndim)], 0)[0]
        return own - np.log(np.exp(below, out=below).sum(axis=0))

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        """Differentiate in each class's linear predictor, with the others held fixed."""
        chances = self.mean(eta)
        return (obs.y[..., None] == np.arange(len(self.labels))) - chances, chances * (1 - chances)

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give the information on one class's linear predictor, averaged over the classes."""
        chances = self.mean(eta)
        return (1 - np.einsum("...k,...k->...", chances, chances)) / len(self.labels)

    def noise_statistic(self, obs: Observations) -> float:
        return float(1 - np.sum((self.counts(obs) / obs.weights.sum()) ** 2)) / len(self.labels)

    def leverage(self, obs: Observations, eta: Floats, named: Named, some: slice) -> Floats:
        """Give the largest leverage of any class against the rest."""
        below = _below_the_top(eta[:, some])
        odds, is_top = np.exp(below), below == 0
        # Beside the top class, a subtraction would lose the others.
        others = (odds * ~is_top).sum(axis=0) + (is_top.sum(axis=0) - 1)
        rest, total = np.where(is_top, others, others + 1 - odds), others + 1
        log_odds = below - np.log(rest.clip(min=1e-300))
        return (log_odds.var(axis=-1) * (odds * rest / total**2).mean(axis=-1)).max(axis=0)

    # The likelihood in PyMC

    def log_chances(self, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        return pt.special.log_softmax(eta, axis=-1)

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        is_own = pt.eq(obs.y[:, None], pt.arange(eta.shape[1]))
        return (is_own * self.log_chances(eta, named)).sum(axis=1)

    def null_intercept(self, obs: Observations) -> Any:
        return np.log(self.shares) - np.log(self.shares).mean()


def _below_the_top(eta: Floats) -> Floats:
    """Subtract each row's largest linear predictor from them all, and put the classes first."""
    below = np.array(np.moveaxis(eta, -1, 0), order="C")  # NumPy is slow along a short last axis
    below -= below.max(axis=0)
    return below
