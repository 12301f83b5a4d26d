"""Whether predictions are right on average, and neither too extreme nor too timid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pmshrink.arrays import Floats, Ints
from pmshrink.evaluation import intervals
from pmshrink.evaluation.cases import Cases
from pmshrink.evaluation.intervals import Estimate
from pmshrink.evaluation.measures import Measure, average
from pmshrink.evaluation.scored import Scored
from pmshrink.families import Family, Observations
from pmshrink.results import Estimates

_LARGEST_LINK = 30.0  # beyond it, a probability rounds to 1
_STEPS, _HALVINGS = 60, 40


@dataclass(frozen=True, eq=False)
class Calibration:
    """One model's predictions for the cases, on the link scale."""

    family: Family
    #: A typical value; it weighs the cases of a negative binomial.
    dispersion: Floats | None
    cases: Cases
    offset: Floats
    eta: Floats
    #: `eta` without the shifts of level between the fits of a cross-validation.
    levelled: Floats
    has_terms: bool

    @classmethod
    def of(cls, model: Estimates, scored: Scored, number: int, cases: Cases) -> Self:
        family, scores, draws = model.family, scored.held_out.scores, model.dispersion
        dispersion = None if draws is None else np.array(1 / (1 / draws).mean())
        with np.errstate(divide="ignore"):
            eta = _bounded(family, family.link(scores.mean[:, number]))
        levelled = eta + _level_lost(family, dispersion, scored, eta)
        offset = scored.offsets[scores.rows, number]
        at, has_terms = cases.entries, bool(model.design.terms)
        return cls(family, dispersion, cases, offset[at], eta[at], levelled[at], has_terms)

    def intercept(self) -> Measure:
        """The shift of all predictions that fits best: calibration in the large."""
        return self._last_coefficient(np.ones((len(self.eta), 1)), self.eta)

    def slope(self) -> Measure:
        """The outcome's regression on the prediction, with an intercept and the model's offset."""
        x, weights = self.levelled - self.offset, self.cases.obs.weights
        if not self.has_terms or np.ptp(x) <= 1e-12 * np.abs(self.levelled).max():
            return Measure.undefined(len(x))
        x = x - np.average(x, weights=weights)
        sd = np.sqrt(np.average(x**2, weights=weights))
        # From the average prediction, since a bad model's own are a poor start.
        start = self.offset + np.average(self.levelled - self.offset, weights=weights)
        found = self._last_coefficient(np.column_stack([np.ones(len(x)), x / sd]), start)
        return Measure(found.value / sd, found.influence / sd)

    def binned(self, bins: int, alpha: float) -> pd.DataFrame:
        """Mean prediction and outcome in bins of about equal weight. Ties share a bin."""
        mean, weights = self.family.mean(self.levelled), self.cases.obs.weights
        # Without terms, only rounding would tell one fit's predictions from another's.
        _, rank = np.unique(mean if self.has_terms else self.offset, return_inverse=True)
        mass = np.bincount(rank, weights)
        numbers = (bins * (np.cumsum(mass) - mass / 2) / mass.sum()).astype(np.intp)[rank]
        rows = [self._bin(np.flatnonzero(numbers == n), mean, alpha) for n in np.unique(numbers)]
        columns = ["predicted", "observed", "lower", "upper", "count"]
        return pd.DataFrame(rows, columns=columns).rename_axis("bin")

    def _bin(self, at: Ints, mean: Floats, alpha: float) -> tuple[float, ...]:
        cases = self.cases.take(at)
        obs, count = cases.obs, cases.obs.weights.sum()
        error = cases.standard_error(average(obs.y - mean[at], obs.weights).influence)
        observed = Estimate(obs.mean, error, cases.units)
        if self.family.classifies:
            ends = intervals.share(observed, alpha)
        elif self.family.dispersion_in_outcome_units:
            ends = intervals.symmetric(observed, alpha)
        elif obs.mean > 0:
            ends = intervals.above_zero(observed, alpha)
        else:
            ends = 0.0, -np.log(alpha / 2) / cases.units  # the rate at which no counts are unlikely
        return float(np.average(mean[at], weights=obs.weights)), obs.mean, *ends, count

    def _last_coefficient(self, Z: Floats, offset: Floats) -> Measure:
        """By Fisher scoring. It is undefined where the likelihood has no maximum."""
        family, obs = self.family, self.cases.obs
        tolerance = 1e-9 * (family.outcome_unit(replace(obs, offset=offset)) or 1)

        def height(beta: Floats) -> float:
            eta = offset + Z @ beta
            with np.errstate(over="ignore"):
                densities = family.log_density(obs.y, eta, self.dispersion, obs.trials)
            return float(obs.weights @ densities)

        beta = np.zeros(Z.shape[1])
        for _ in range(_STEPS):
            score, information = _scoring(family, self.dispersion, obs, offset + Z @ beta)
            curvature = Z.T @ ((obs.weights * information)[:, None] * Z)
            if not np.linalg.cond(curvature) < 1e12:
                break
            influence = score[:, None] * Z @ np.linalg.inv(curvature)
            step = obs.weights @ influence
            if np.abs(step).max() <= tolerance + 1e-14 * np.abs(offset).max():
                return Measure(float((beta + step)[-1]), influence[:, -1])
            floor = height(beta)
            floor -= 1e-8 * abs(floor)  # rounding must not stop the last, tiny steps
            for _ in range(_HALVINGS):
                if height(beta + step) >= floor:
                    break
                step /= 2
            beta += step
        return Measure.undefined(len(obs))


def _level_lost(family: Family, dispersion: Floats | None, scored: Scored, eta: Floats) -> Floats:
    """How far each entry's fit fell in overall level, by being made without its held-out rows.

    Holding out high outcomes lowers the intercept that then predicts them. Pooled over folds, that
    reads as a negative slope, which swamps the real one of a weak model. One Newton step for the
    intercept, with the held-out rows put back, measures the fall.
    """
    held_out = scored.held_out
    if scored.left_out is None:
        return np.zeros(len(eta))
    obs = scored.obs.take(held_out.scores.rows)
    score, information = _scoring(family, dispersion, obs, eta)
    fits = np.arange(len(eta)) if held_out.folds is None else held_out.folds
    total = np.average(information, weights=held_out.counts) * scored.obs.weights.sum()
    return np.bincount(fits, scored.left_out * score)[fits] / total


def _scoring(
    family: Family, dispersion: Floats | None, obs: Observations, eta: Floats
) -> tuple[Floats, Floats]:
    """Each row's derivative of its log density by `eta`, and its expected information."""
    eta = _bounded(family, eta)
    mean = family.mean(eta)
    information = np.ones_like(eta) / family.noise_variance(mean, dispersion)
    score = information * (obs.y - obs.trials * mean) / family.mean_slope(eta)
    return score, obs.trials * information


def _bounded(family: Family, eta: Floats) -> Floats:
    return eta if family.dispersion_in_outcome_units else eta.clip(-_LARGEST_LINK, _LARGEST_LINK)
