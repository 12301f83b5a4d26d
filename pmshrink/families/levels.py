"""What grades and classes share: each row has one of several levels."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.base import Family
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.parameters import Named
from pmshrink.families.predictors import Label


@dataclass(frozen=True)
class Levels(Family):
    """A family whose `obs.y` is a position in `classes`, and which predicts each one's chance."""

    ratio_label = "odds ratio"
    mean_labels = "probability", "share"
    mean_range = 0.0, 1.0
    largest_eta = 30.0
    calibration = "by_class"

    #: A fold keeps every level, even one that its training rows lack.
    labels: tuple[Label, ...] = ()
    #: The levels' shares of the training rows, with half a row added to each.
    shares: tuple[float, ...] = ()

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.labels

    def with_classes(self, classes: Sequence[Label]) -> Self:
        """Set the levels, with equal shares until the family has learnt theirs."""
        return replace(self, labels=tuple(classes), shares=(1 / len(classes),) * len(classes))

    def learnt(self, obs: Observations) -> Self:
        counts = self.counts(obs) + 0.5
        return replace(self, shares=tuple((counts / counts.sum()).tolist()))

    def counts(self, obs: Observations) -> Floats:
        """Sum the weights of each level's rows."""
        return np.bincount(obs.codes, obs.weights, len(self.labels)).astype(float)

    # The likelihood

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        below = self.prediction(eta, named)[..., :-1].cumsum(axis=-1)
        return (below < rng.random(below.shape[:-1])[..., None]).sum(axis=-1, dtype=float)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        """Invert `noise_statistic`, which for levels is the information itself."""
        return 1 / mean

    # The likelihood in PyMC

    @abstractmethod
    def log_chances(self, eta: Any, named: Named) -> Any:
        """Give the logarithm of `prediction`, on tensors of rows."""

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        observe_as(pm.Categorical, obs, logit_p=self.log_chances(eta, named))
