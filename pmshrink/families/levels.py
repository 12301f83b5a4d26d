"""What grades and classes share: each row has one of several levels."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families.base import Family, constant_error
from pmshrink.families.observations import Observations
from pmshrink.families.parameters import Named
from pmshrink.families.predictors import Label

_MOST_COUNTED = 12  # levels in a summary's header


@dataclass(frozen=True)
class Levels(Family):
    """`obs.y` is a position in `classes`. A prediction has a last axis with each one's chance."""

    ratio_label = "odds ratio"
    mean_labels = "probability", "share"
    outcome_kind = "levels"
    mean_range = 0.0, 1.0
    largest_eta = 30.0
    calibration = "by_class"

    #: A fold keeps them all, even one that its training rows lack.
    labels: tuple[Label, ...] = ()
    #: Of the training rows, with half a row added to each.
    shares: tuple[float, ...] = ()

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.labels

    def with_classes(self, classes: Sequence[Label]) -> Self:
        return replace(self, labels=tuple(classes), shares=(1 / len(classes),) * len(classes))

    def learnt(self, obs: Observations) -> Self:
        counts = self.counts(obs) + 0.5
        return replace(self, shares=tuple((counts / counts.sum()).tolist()))

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        if np.ptp(obs.y) == 0:
            raise constant_error(name, repr(self.labels[int(obs.y[0])]), where)

    def counts(self, obs: Observations) -> Floats:
        return np.bincount(self.strata(obs), obs.weights, len(self.labels)).astype(float)

    def facts(self, obs: Observations, units: Floats) -> dict[str, str]:
        counts, count = self.counts(obs.reweighted(units)), len(self.labels)
        each = [f"{label} ({rows:,.0f})" for label, rows in zip(self.labels, counts, strict=True)]
        if count > _MOST_COUNTED:
            return {"Levels": f"{count}, the rarest {each[counts.argmin()]}"}
        return {"Levels": ", ".join(each)}

    # The likelihood

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        below = self.prediction(eta, named)[..., :-1].cumsum(axis=-1)
        return (below < rng.random(below.shape[:-1])[..., None]).sum(axis=-1, dtype=float)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        """`mean` is from `noise_statistic`, which for levels is the information itself."""
        return 1 / mean

    def unusualness(self, obs: Observations) -> Floats:
        return 1 - np.take(self.shares, self.strata(obs))

    def strata(self, obs: Observations) -> Ints:
        return obs.y.astype(np.intp)

    def projection_scale(self, named: Named) -> None:
        return None

    # For samplers

    @abstractmethod
    def log_chances(self, eta: Any, named: Named) -> Any:
        """The logarithm of `prediction`, on tensors of rows."""

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(y: Any, log_chances: Any, weights: Any) -> Any:
            return weights * pm.logp(pm.Categorical.dist(logit_p=log_chances), y)

        def random(log_chances: Any, weights: Any, rng: Any, size: Any) -> Any:
            return (log_chances + rng.gumbel(size=log_chances.shape)).argmax(axis=-1)

        log_chances, y = pt.as_tensor(self.log_chances(eta, named)), self.strata(obs)
        if np.all(obs.weights == 1):
            pm.Categorical("y", logit_p=log_chances, observed=y, dims="row")
            return
        weights = pm.Data("weights", obs.weights, dims="row")
        given = {"logp": logp, "random": random, "signature": "(k),()->()", "dtype": "int64"}
        pm.CustomDist("y", log_chances, weights, **given, observed=y, dims="row")

    def log_constant(self, obs: Observations) -> Floats:
        return np.zeros(len(obs))


def levels_first(values: Floats) -> Floats:
    """A copy with the last axis first. NumPy is slow along a short last axis."""
    return np.array(np.moveaxis(values, -1, 0), order="C")
