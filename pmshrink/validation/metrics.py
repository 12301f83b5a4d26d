"""The metrics that a family may list beside the elpd. A new one is an entry in `METRICS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families import Family, Observations
from pmshrink.validation.cases import sums_by
from pmshrink.validation.censored import events_by_then, harrells_pairs, known_by, unos_pairs
from pmshrink.validation.concordance import (
    Pairing,
    by_rank,
    events_and_others,
    higher_and_lower_grades,
)
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores
from pmshrink.validation.statistic import Statistic

_ALL_BUT_CERTAIN = 1 - 1e-9


@dataclass(frozen=True)
class Metric(ABC):
    """A measure of held-out predictions, such as the RMSE."""

    #: The metric's name in a table, and in a sentence.
    name: str
    label: str
    range: tuple[float, float]
    lower_is_better: bool

    @abstractmethod
    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        """Compute one model's value, with the influence of each of `held_out.cases`."""

    @abstractmethod
    def values(self, held_out: HeldOut) -> Floats:
        """Estimate every model's value on all rows, even if only a sample of them was scored."""

    @abstractmethod
    def imprecision(self, held_out: HeldOut) -> float:
        """Find the largest error that sampling the rows adds to `values`, in standard errors."""


@dataclass(frozen=True)
class _Average(Metric):
    """A metric that follows from the average over single trials of `per_trial(y, mean)`."""

    per_trial: Callable[[Floats, Floats], Floats]
    from_average: Callable[[Statistic, Observations], Statistic] = lambda average, obs: average

    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        obs, models = held_out.cases.obs, slice(model, model + 1 or None)
        mean = self._means(held_out, held_out.scores, models)[held_out.cases.entries, 0]
        return self.from_average(Statistic.average(self.per_trial(obs.y, mean), obs.weights), obs)

    def values(self, held_out: HeldOut) -> Floats:
        obs, (totals, _) = held_out.obs, held_out.total(partial(self._per_row, held_out))
        # A total that is estimated from a sample of the rows can fall below 0.
        averages = [Statistic(x, np.zeros(1)) for x in np.maximum(totals, 0) / obs.mass.sum()]
        return np.array([self.from_average(average, obs).value for average in averages])

    def imprecision(self, held_out: HeldOut) -> float:
        return held_out.imprecision(partial(self._per_row, held_out))

    def _per_row(self, held_out: HeldOut, scores: Scores) -> Floats:
        obs = held_out.obs.take(scores.rows)
        entries, y, trials, _ = held_out.family.outcome_type.single_trials(obs)
        values = self.per_trial(y[:, None], self._means(held_out, scores, slice(None))[entries])
        return sums_by(entries, trials, values, len(scores.rows))

    def _means(self, held_out: HeldOut, scores: Scores, models: slice) -> Floats:
        return scores.mean[:, models]


@dataclass(frozen=True)
class _Accuracy(_Average):
    """The accuracy, for which a model that doesn't tell rows apart predicts the commonest class.

    Such a model's held-out chances won't do: among equal classes, leaving a row out makes its own
    class the rarest.
    """

    def _means(self, held_out: HeldOut, scores: Scores, models: slice) -> Floats:
        means, are_constant = scores.mean[:, models].copy(), held_out.are_constant[models]
        if are_constant.any():
            means[:, are_constant] = np.average(held_out.observed, 0, held_out.obs.mass)
        return means


@dataclass(frozen=True)
class _CensoredBrier(Metric):
    """The Brier score at a time. Rows of known outcome stand for those censored before it."""

    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        obs, risk = held_out.cases.obs, held_out.scores.mean[held_out.cases.entries, model]
        return Statistic.average(self._error(*known_by(held_out.family, obs), risk), obs.weights)

    def values(self, held_out: HeldOut) -> Floats:
        return held_out.total(partial(self._per_row, held_out))[0] / held_out.obs.mass.sum()

    def imprecision(self, held_out: HeldOut) -> float:
        return held_out.imprecision(partial(self._per_row, held_out))

    def _per_row(self, held_out: HeldOut, scores: Scores) -> Floats:
        event, free = (x[scores.rows, None] for x in known_by(held_out.family, held_out.obs))
        return self._error(event, free, scores.mean)

    @staticmethod
    def _error(event: Floats, free: Floats, risk: Floats) -> Floats:
        return event * (1 - risk) ** 2 + free * risk**2


@dataclass(frozen=True)
class _Concordance(Metric):
    """The share of a `Pairing`'s pairs of rows that the risks rank rightly."""

    pairing: Pairing

    def statistic(self, held_out: HeldOut, model: int) -> Statistic:
        obs, entries = held_out.cases.obs, held_out.cases.entries
        folds = None if held_out.folds is None else held_out.folds[entries]
        pairs = self.pairing(held_out.family, obs)
        risk = held_out.family.outcome_type.risk(held_out.scores.mean[entries, model])
        # Risks that are all but certain are ranked by their linear predictors.
        beyond = 1 + np.exp(held_out.scores.eta[entries, model].clip(0, 700))
        risk = np.where(risk > _ALL_BUT_CERTAIN, beyond, risk)
        found = by_rank(pairs, obs.weights, risk, folds)
        # LOO has its own unbiased value. The pooled ranks are good enough for the spread.
        own = held_out.by_pairs.get(self.pairing)
        return found if own is None else replace(found, value=float(own.values[model]))

    def values(self, held_out: HeldOut) -> Floats:
        if self.pairing in held_out.by_pairs:
            return held_out.by_pairs[self.pairing].values
        models = range(held_out.scores.mean.shape[1])
        return np.array([self.statistic(held_out, model).value for model in models])

    def imprecision(self, held_out: HeldOut) -> float:
        own = held_out.by_pairs.get(self.pairing)
        return 0.0 if own is None else own.imprecision


def _squared_error(y: Floats, mean: Floats) -> Floats:
    return (y - mean) ** 2


def _is_right(y: Floats, mean: Floats) -> Floats:
    return ((mean > 0.5) == y).astype(float)


def _gaps(y: Floats, chances: Floats) -> Floats:
    return chances - (y[..., None] == np.arange(chances.shape[-1]))


def _class_errors(y: Floats, chances: Floats) -> Floats:
    """Sum the squared errors over the classes. Halve the sum for two, as scikit-learn does."""
    return np.square(_gaps(y, chances)).sum(axis=-1) / (2 if chances.shape[-1] == 2 else 1)


def _ranked_errors(y: Floats, chances: Floats) -> Floats:
    """Average the binary Brier score over the cutpoints."""
    return np.square(_gaps(y, chances).cumsum(axis=-1)[..., :-1]).mean(axis=-1)


def _is_likeliest(y: Floats, chances: Floats) -> Floats:
    return (chances.argmax(axis=-1) == y).astype(float)


def _root(error: Statistic, obs: Observations) -> Statistic:
    root = np.sqrt(error.value)
    return Statistic(root, error.influence / (2 * root or 1))


def _explained(error: Statistic, obs: Observations) -> Statistic:
    if np.ptp(obs.y) == 0:
        return Statistic.undefined(len(obs), "R2 needs an outcome that varies.")
    variance = Statistic.average((obs.y - obs.mean) ** 2, obs.weights)
    ratio = error.value / variance.value
    return Statistic(1 - ratio, (ratio * variance.influence - error.influence) / variance.value)


#: By the keys in `Family.outcome_type.metrics`, and in the order of an evaluation's rows.
METRICS: dict[str, Metric] = {
    "r2": _Average("r2", "R2", (-np.inf, 1), False, _squared_error, _explained),
    "rmse": _Average("rmse", "RMSE", (0, np.inf), True, _squared_error, _root),
    "c_index": _Concordance("c_index", "Harrell's C", (0, 1), False, harrells_pairs),
    "grade_c_index": _Concordance("c_index", "C index", (0, 1), False, higher_and_lower_grades),
    "uno_c": _Concordance("uno_c", "Uno's C", (0, 1), False, unos_pairs),
    "auc": _Concordance("auc", "AUC", (0, 1), False, events_and_others),
    "censored_auc": _Concordance("auc", "AUC", (0, 1), False, events_by_then),
    "brier": _Average("brier", "Brier score", (0, 1), True, _squared_error),
    "censored_brier": _CensoredBrier("brier", "Brier score", (0, 1), True),
    "rps": _Average("rps", "ranked probability score", (0, 1), True, _ranked_errors),
    "class_brier": _Average("brier", "Brier score", (0, 2), True, _class_errors),
    "accuracy": _Accuracy("accuracy", "accuracy", (0, 1), False, _is_right),
    "class_accuracy": _Accuracy("accuracy", "accuracy", (0, 1), False, _is_likeliest),
}


def metrics_of(family: Family) -> dict[str, Metric]:
    """List a family's metrics in its own order, by their names in tables."""
    return {METRICS[key].name: METRICS[key] for key in family.outcome_type.metrics}


def pairings(family: Family) -> list[Pairing]:
    """List the pairings of those of a family's metrics that compare pairs of rows."""
    return [m.pairing for m in metrics_of(family).values() if isinstance(m, _Concordance)]
