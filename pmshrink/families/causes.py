"""An event that other causes can forestall. Each cause has a proportional hazard of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families.base import Family
from pmshrink.families.observations import Observations
from pmshrink.families.outcome_types import Times
from pmshrink.families.parameters import Named
from pmshrink.families.predictors import PredictorAxis
from pmshrink.families.survival import BASELINE, Survival

_LARGEST_ETA, _TINY = 300.0, 1e-300


@dataclass(frozen=True)
class Causes(Survival):
    """Each cause is a survival model `alone`, in which the others count as censored.

    Their baselines lie end to end. The mean outcome is one cause's cumulative incidence.
    """

    projection = "causes"

    #: The event, and then the causes that compete with it.
    causes: tuple[str, ...] = ()
    #: Each cause's share of the training rows.
    shares: tuple[float, ...] = ()
    #: What a competing cause's KL and log density count for, beside the event's.
    competing_weight: float = 1.0
    #: The position of the cause that is predicted.
    cause: int = 0

    @classmethod
    def of(cls, survival: Survival, causes: tuple[str, ...]) -> Self:
        return cls(
            **{each.name: getattr(survival, each.name) for each in fields(Survival)}, causes=causes
        )

    @property
    def outcome_type(self) -> Times:
        return replace(self.alone.outcome_type, causes=self.causes)

    @property
    def axis(self) -> PredictorAxis:
        return PredictorAxis(self.causes)

    @cached_property
    def alone(self) -> Survival:
        return Survival(**{each.name: getattr(self, each.name) for each in fields(Survival)})

    @property
    def cause_weights(self) -> Floats:
        """What each cause's KL and log density count for."""
        return np.array([1, *[self.competing_weight] * (self.predictors - 1)])

    @property
    def score_notes(self) -> list[str]:
        """A summary's sentence on how held-out scores weigh the causes, if unequally."""
        note = (
            f"The elpd weighs the competing causes' log density by {self.competing_weight:.2g}, as "
            "they matter only by moving the event's risk. log_density() does not."
        )
        return [note] if self.competing_weight < 1 else []

    @property
    def stakes(self) -> Floats:
        return self.cause_weights * np.divide(self.shares, self.shares[0])

    def of_cause(self, obs: Observations, cause: int) -> Observations:
        """Give the rows as the model of one cause alone takes them."""
        blocks = tuple(block.alone for block in obs.blocks)
        return replace(obs, y=1.0 * (obs.followed.status == cause + 1), blocks=blocks)

    def learnt(self, obs: Observations) -> Self:
        """Also weigh the other causes by how far they move the event's risk: see docs/method.md."""
        rows = obs.followed
        sets = rows.with_events(rows.status > 1).risk_sets(obs.weights)
        hazard = np.cumsum(sets.per_row_at_risk(sets.events))
        since = 0 if sets.entered is None or rows.person is not None else hazard[sets.entered]
        weight = obs.weights * obs.y @ np.square(hazard[sets.place] - since) / sets.events.sum()
        shares = tuple(self.of_cause(obs, cause).mean for cause in range(self.predictors))
        return replace(super().learnt(obs), shares=shares, competing_weight=min(1, float(weight)))

    def timed_like(self, other: Family) -> Self:
        assert isinstance(other, Causes)
        return replace(super().timed_like(other), competing_weight=other.competing_weight)

    # Predictions

    def prediction(self, eta: Floats, named: Named) -> Floats:
        return self.chances(eta, named, *self.window)[0]

    def chances(
        self, eta: Floats, named: Named, first: Floats, last: Floats, strata: Ints
    ) -> tuple[Floats, Floats]:
        relative = np.exp(np.moveaxis(np.minimum(eta, _LARGEST_ETA), -1, 0), order="C")
        baselines = [self.by_interval(own, strata, last.max()) for own in self._baselines(named)]
        spans = pairwise([0, *self.ends[1:], np.inf])
        incidence, free = np.zeros(eta.shape[:-1]), np.ones(eta.shape[:-1])
        for (start, end), *hazards in zip(spans, *baselines, strict=False):
            width = np.minimum(end, last) - np.maximum(start, first)
            if (width > 0).any():
                rates = [own * hazard for own, hazard in zip(relative, hazards, strict=True)]
                total = sum(rates, np.array(_TINY))
                lost = free * np.expm1(total * -np.maximum(width, 0))
                incidence, free = incidence - lost * rates[self.cause] / total, free + lost
        return np.minimum(incidence, 1), free

    def shift(self, named: Named) -> Floats:
        return self.alone.shift(self._baselines(named)[self.cause])

    def ranked_by(self, eta: Floats, named: Named, predicted: Floats) -> Floats:
        return self.link(np.maximum(predicted, _TINY))

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        """Simulate times of the predicted cause, which are infinite where another comes first."""
        times = [
            self.alone.sample(eta[..., [cause]], own, trials, rng)
            for cause, own in enumerate(self._baselines(named))
        ]
        return np.where(times[self.cause] == np.min(times, axis=0), times[self.cause], np.inf)

    # The likelihood

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        return np.sum([self.alone.log_density(*each) for each in self.each(obs, eta, named)], 0)

    def score(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        densities = [self.alone.log_density(*each) for each in self.each(obs, eta, named)]
        return densities[0] + self.competing_weight * np.sum(densities[1:], axis=0)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        found = [self.alone.derivatives(*each) for each in self.each(obs, eta, named)]
        slopes, curvatures = (np.concatenate(own, axis=-1) for own in zip(*found, strict=True))
        return slopes, curvatures

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give the information on one cause's linear predictor, averaged over the causes."""
        return self.derivatives(obs, eta, named)[1].mean(axis=-1)

    def leverage(self, obs: Observations, eta: Floats, named: Named, some: slice) -> Floats:
        """Give the largest leverage for any cause."""
        return reduce(
            np.maximum, (self.alone.leverage(*x, some) for x in self.each(obs, eta, named))
        )

    def noise_statistic(self, obs: Observations) -> float:
        return float(1 / np.mean(np.reciprocal(self.shares)))

    def null_intercept(self, obs: Observations) -> Any:
        causes = (self.of_cause(obs, cause) for cause in range(self.predictors))
        return np.array([*map(self.alone.null_intercept, causes)])

    def each(
        self, obs: Observations, eta: Floats, named: Named
    ) -> Iterator[tuple[Observations, Floats, Named]]:
        """Yield what the likelihood of each cause `alone` takes."""
        for cause, own in enumerate(self._baselines(named)):
            yield self.of_cause(obs, cause), eta[..., cause, None], own

    def _baselines(self, named: Named) -> list[Named]:
        return self.axis.apart({BASELINE: named[BASELINE]})
