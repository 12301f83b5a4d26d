"""Measures of predictive performance. Each comes with its derivative by every case's weight."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families import Observations
from pmshrink.validation.auc import mass_below


@dataclass(frozen=True, eq=False)
class Measure:
    value: float
    influence: Floats
    #: A sentence on why the rows can't give it, if they can't.
    why_undefined: str | None = None

    @classmethod
    def undefined(cls, cases: int, why: str) -> Self:
        return cls(np.nan, np.full(cases, np.nan), why)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.influence - other.influence)


def average(values: Floats, weights: Floats) -> Measure:
    mean = float(np.average(values, weights=weights))
    return Measure(mean, (values - mean) / weights.sum())


def squared_error(obs: Observations, mean: Floats) -> Measure:
    """For events, the Brier score."""
    return average((obs.y - mean) ** 2, obs.weights)


def accuracy(obs: Observations, mean: Floats) -> Measure:
    return average(((mean > 0.5) == obs.y).astype(float), obs.weights)


def rmse(obs: Observations, mean: Floats) -> Measure:
    error = squared_error(obs, mean)
    root = np.sqrt(error.value)
    return Measure(root, error.influence / (2 * root or 1))


def r2(obs: Observations, mean: Floats) -> Measure:
    if np.ptp(obs.y) == 0:
        return Measure.undefined(len(obs), "R2 needs an outcome that varies.")
    error, variance = squared_error(obs, mean), average((obs.y - obs.mean) ** 2, obs.weights)
    ratio = error.value / variance.value
    return Measure(1 - ratio, (ratio * variance.influence - error.influence) / variance.value)


def auc(obs: Observations, mean: Floats, folds: Ints) -> Measure:
    """Over the pairs that share a fold. Its influences are those of DeLong's variance."""
    events, others = obs.weights * obs.y, obs.weights * (1 - obs.y)
    # For each case: the pairs that it is part of, and those of them that are ranked rightly.
    pairs, right = np.empty((2, len(obs)))
    order = np.argsort(folds, kind="stable")
    for at in np.split(order, np.flatnonzero(np.diff(folds[order])) + 1):
        is_event, risk = obs.y[at] == 1, mean[at]
        pairs[at] = np.where(is_event, others[at].sum(), events[at].sum())
        above = events[at].sum() - mass_below(risk, events[at])
        right[at] = np.where(is_event, mass_below(risk, others[at]), above)
    if not (total := events @ pairs):
        why = "The AUC needs an event and a non-event, and under K-fold both in one fold."
        return Measure.undefined(len(obs), why)
    value = min(float(events @ right / total), 1.0)
    return Measure(value, (right - value * pairs) / total)
