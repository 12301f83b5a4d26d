"""The metrics that a family may list beside the elpd. A new one is an entry in `METRICS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families import Observations
from pmshrink.validation.auc import auc_by_rank
from pmshrink.validation.cases import sums_by
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores
from pmshrink.validation.statistic import Statistic


@dataclass(frozen=True)
class Metric(ABC):
    #: As a sentence names it.
    label: str
    range: tuple[float, float]
    lower_is_better: bool

    @abstractmethod
    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        """One model's value, with the influence of each of `held_out.cases`."""

    @abstractmethod
    def values(self, held_out: HeldOut) -> Floats:
        """Every model's value on all rows, even if only a sample of them was scored."""

    @abstractmethod
    def imprecision(self, held_out: HeldOut) -> float:
        """The largest error that such a sample adds to `values`, in their standard errors."""


@dataclass(frozen=True)
class _Average(Metric):
    """A function of the average over single trials of `per_trial(y, mean)`."""

    per_trial: Callable[[Floats, Floats], Floats]
    from_average: Callable[[Statistic, Observations], Statistic] = lambda average, obs: average

    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        obs, mean = held_out.cases.obs, held_out.scores.mean[held_out.cases.entries, model]
        return self.from_average(Statistic.average(self.per_trial(obs.y, mean), obs.weights), obs)

    def values(self, held_out: HeldOut) -> Floats:
        obs, (totals, _) = held_out.obs, held_out.total(partial(self._per_row, held_out))
        # A total that is estimated from a sample of the rows can fall below 0.
        averages = [Statistic(x, np.zeros(1)) for x in np.maximum(totals, 0) / obs.mass.sum()]
        return np.array([self.from_average(average, obs).value for average in averages])

    def imprecision(self, held_out: HeldOut) -> float:
        return held_out.imprecision(partial(self._per_row, held_out))

    def _per_row(self, held_out: HeldOut, scores: Scores) -> Floats:
        entries, y, trials, _ = held_out.family.single_trials(held_out.obs.take(scores.rows))
        values = self.per_trial(y[:, None], scores.mean[entries])
        return sums_by(entries, trials, values, len(scores.rows))


class _Auc(Metric):
    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        entries = held_out.cases.entries
        folds = None if held_out.folds is None else held_out.folds[entries]
        auc = auc_by_rank(held_out.cases.obs, held_out.scores.mean[entries, model], folds)
        # LOO has its own unbiased value. The pooled ranks are good enough for the spread.
        return auc if held_out.auc is None else replace(auc, value=float(held_out.auc[model]))

    def values(self, held_out: HeldOut) -> Floats:
        if held_out.auc is not None:
            return held_out.auc
        models = range(held_out.scores.mean.shape[1])
        return np.array([self.statistic(held_out, model).value for model in models])

    def imprecision(self, held_out: HeldOut) -> float:
        return held_out.auc_imprecision


def _squared_error(y: Floats, mean: Floats) -> Floats:
    return (y - mean) ** 2


def _is_right(y: Floats, mean: Floats) -> Floats:
    return ((mean > 0.5) == y).astype(float)


def _root(error: Statistic, obs: Observations) -> Statistic:
    root = np.sqrt(error.value)
    return Statistic(root, error.influence / (2 * root or 1))


def _explained(error: Statistic, obs: Observations) -> Statistic:
    if np.ptp(obs.y) == 0:
        return Statistic.undefined(len(obs), "R2 needs an outcome that varies.")
    variance = Statistic.average((obs.y - obs.mean) ** 2, obs.weights)
    ratio = error.value / variance.value
    return Statistic(1 - ratio, (ratio * variance.influence - error.influence) / variance.value)


#: By the names in `Family.metrics`, and in the order of an evaluation's rows.
METRICS: dict[str, Metric] = {
    "r2": _Average("R2", (-np.inf, 1), False, _squared_error, _explained),
    "rmse": _Average("RMSE", (0, np.inf), True, _squared_error, _root),
    "auc": _Auc("AUC", (0, 1), False),
    "brier": _Average("Brier score", (0, 1), True, _squared_error),
    "accuracy": _Average("accuracy", (0, 1), False, _is_right),
}
