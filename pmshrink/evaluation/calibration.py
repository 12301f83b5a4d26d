"""Whether predictions are right on average, and neither too extreme nor too timid."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink.evaluation.intervals import interval
from pmshrink.evaluation.model_info import ModelInfo
from pmshrink.evaluation.smoothing import NO_CURVE, smooth_curve
from pmshrink.families import Family
from pmshrink.families.binomial import Binomial
from pmshrink.families.newton import NewtonFit, single_derivatives
from pmshrink.families.predictors import Label
from pmshrink.validation.cases import Cases
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.statistic import Statistic

_COLUMNS = ["predicted", "observed", "lower", "upper"]


class Calibration:
    """The calibration of one model's predicted means, on the link scale.

    `column` is the model's place in the scores. Under cross-validation, `left_out` gives the weight
    of each entry's row that its fit was made without.
    """

    def __init__(
        self, model: ModelInfo, column: int, held_out: HeldOut, left_out: Floats | None
    ) -> None:
        self.model, self.family, self.named = model, model.family, model.named
        self.cases = held_out.cases
        eta, at = bounded_link(self.family, held_out.scores.mean[:, column]), self.cases.entries
        self.offset, self.eta = model.offset[held_out.scores.rows[at]], eta[at]
        #: `eta` without the shifts of level between the fits of a cross-validation.
        self.levelled = self.eta
        if left_out is not None:
            self.levelled = (eta + self._level_lost(held_out, left_out, eta))[at]
        self.predicted = self.family.mean(self.levelled)

    def measures(self) -> dict[str, Statistic]:
        # A risk at the bound is all but right or wrong, however far past it. A count is not.
        if self.family.mean_range[1] == np.inf and self.eta.max() >= self.family.largest_eta:
            why = "The calibration slope and intercept need predictions that don't overflow."
            slope = intercept = Statistic.undefined(len(self.eta), why)
        else:
            slope, intercept = self.slope(), self.intercept()
        return {"calibration_slope": slope, "calibration_intercept": intercept}

    def intercept(self) -> Statistic:
        """Find the shift of all predictions that fits best: calibration in the large."""
        if self._is_one_sided:
            why = "The calibration intercept needs an outcome that varies."
            return Statistic.undefined(len(self.eta), why)
        # Newton's method would take a step for each factor of e by which a rate is too high.
        start = self.family.null_intercept(replace(self.cases.obs, offset=self.eta))
        found = self._last_coefficient(np.ones((len(self.eta), 1)), self.eta + start)
        return replace(found, value=start + found.value)

    def slope(self) -> Statistic:
        """Regress the outcome on the prediction, with an intercept and the model's offset."""
        x, weights = self.levelled - self.offset, self.cases.obs.weights
        if need := self._lacking_for_slope(x):
            return Statistic.undefined(len(x), f"The calibration slope needs {need}.")
        # Start from the median prediction, since a bad model's own predictions are a poor start.
        start = self.offset + np.median(x)
        x = x - np.average(x, weights=weights)
        sd = np.sqrt(np.average(x**2, weights=weights))
        found = self._last_coefficient(np.column_stack([np.ones(len(x)), x / sd]), start)
        return replace(found, value=found.value / sd, influence=found.influence / sd)

    def binned(self, bins: int, alpha: float) -> pd.DataFrame:
        """Tabulate the mean prediction, and the outcome with its interval, by bin."""
        predicted, weights, rows = self.predicted, self.cases.obs.weights, []
        # Without terms, only rounding would tell one fit's predictions from another's.
        for at in bin_members(predicted if self.model.has_terms else self.offset, weights, bins):
            observed = self._observed(self.cases.take(at), predicted[at], alpha)
            rows.append((np.average(predicted[at], 0, weights[at]), *observed, weights[at].sum()))
        return pd.DataFrame(rows, columns=[*_COLUMNS, "count"]).rename_axis("bin")

    def smooth(self, alpha: float) -> pd.DataFrame:
        """Tabulate the outcome with its band, as a smooth curve of the prediction."""
        curve = pd.DataFrame(self._curve(alpha), columns=_COLUMNS)
        return curve.assign(predicted=self.family.mean(curve["predicted"].to_numpy()))

    def _curve(self, alpha: float) -> Floats:
        if self.model.is_constant:
            return NO_CURVE
        return smooth_curve(self.family, self.named, self.cases, self.levelled, alpha)

    def _level_lost(self, held_out: HeldOut, left_out: Floats, eta: Floats) -> Floats:
        """Find how far each entry's fit fell in level, for lack of its held-out rows.

        Holding out high outcomes lowers the intercept that then predicts them. Pooled over folds,
        that reads as a negative slope, which swamps the real one of a weak model. One Newton step
        for the intercept, with the held-out rows put back, measures the fall.
        """
        obs = held_out.obs.take(held_out.scores.rows)
        score, information = single_derivatives(self.family, obs, eta, self.named)
        fits = np.arange(len(eta)) if held_out.folds is None else held_out.folds
        total = np.average(information, weights=held_out.counts) * held_out.obs.weights.sum()
        return np.bincount(fits, left_out * score)[fits] / total

    def _observed(self, cases: Cases, predicted: Floats, alpha: float) -> tuple[float, ...]:
        """Estimate the mean outcome of a bin's cases, with its interval."""
        obs = cases.obs
        se = cases.standard_error(Statistic.average(obs.y - predicted, obs.weights).influence)
        ends = interval(obs.mean, se, cases.units, alpha, self.family.mean_range)
        if obs.mean == 0 and self.family.mean_range == (0, np.inf):
            ends = 0.0, -np.log(alpha / 2) / cases.units  # the rate at which no counts are unlikely
        return obs.mean, *ends

    @property
    def _is_one_sided(self) -> bool:
        """Whether every case is fitted best by one extreme, as when no count is above 0."""
        return bool(abs(self.family.outcome_type.open_side(self.cases.obs).mean()) == 1)

    def _lacking_for_slope(self, x: Floats) -> str | None:
        """Say what the regression on `x` lacks for its likelihood to have a maximum."""
        if not self.model.has_terms or np.ptp(x) <= 1e-12 * np.abs(self.levelled).max():
            return "predictions that vary"
        if self._is_one_sided:
            return "an outcome that varies"
        side = self.family.outcome_type.open_side(self.cases.obs)
        if any(signed[side < 1].max() <= signed[side > -1].min() for signed in (x, -x)):
            return "outcomes that the predictions don't separate perfectly"
        return None

    def _last_coefficient(self, Z: Floats, offset: Floats) -> Statistic:
        fit = NewtonFit(self.family, replace(self.cases.obs, offset=offset), Z)
        if fit.converges(self.named):
            return Statistic(float(fit.coefficients[-1]), fit.influence(self.named, -1))
        why = "A calibration's regression did not converge. Look for extreme predictions."
        return Statistic.undefined(len(Z), why)


class ClassCalibration:
    """The `Calibration` of each grade's or class's probability, against all the others."""

    def __init__(
        self, model: ModelInfo, column: int, held_out: HeldOut, left_out: Floats | None
    ) -> None:
        self.cases, self.by_class = held_out.cases, {}
        # An offset acts on the grades' score, and not on one grade's log odds.
        binary = model._replace(family=Binomial(), named={}, offset=np.zeros_like(model.offset))
        for label, levels in self._events(model.family.classes).items():
            obs = replace(held_out.obs, y=np.isin(held_out.obs.y, levels).astype(float))
            scores = replace(held_out.scores, mean=held_out.scores.mean[..., levels].sum(axis=-1))
            own = replace(held_out, family=binary.family, obs=obs, scores=scores)
            self.by_class[label] = Calibration(binary, column, own, left_out)

    @staticmethod
    def _events(labels: Sequence[Label]) -> dict[Label, list[int]]:
        """List, under each curve's label, the positions of the levels that count as its event."""
        return {label: [k] for k, label in enumerate(labels)}

    def measures(self) -> dict[str, Statistic]:
        by_class, found = {label: each.measures() for label, each in self.by_class.items()}, {}
        for name, label in product(next(iter(by_class.values())), by_class):
            own = by_class[label][name]
            why = own.why_undefined and f"For class {label!r}: {own.why_undefined}"
            found[f"{name}[{label}]"] = replace(own, why_undefined=why)
        return found

    def binned(self, bins: int, alpha: float) -> pd.DataFrame:
        tables = {label: each.binned(bins, alpha) for label, each in self.by_class.items()}
        return pd.concat(tables, names=["class"])

    def smooth(self, alpha: float, labels: Sequence[Label] = ()) -> pd.DataFrame:
        """Give the calibration curves of the classes in `labels`, or of every class."""
        curves = {label: self.by_class[label].smooth(alpha) for label in labels or self.by_class}
        return pd.concat(curves, names=["class"])


class CumulativeCalibration(ClassCalibration):
    """The `Calibration` of the probability of each grade or above. The lowest grade has none."""

    @staticmethod
    def _events(labels: Sequence[Label]) -> dict[Label, list[int]]:
        return {labels[k]: list(range(k, len(labels))) for k in range(1, len(labels))}


def bin_members(ranked: Floats, weights: Floats, bins: int) -> list[Ints]:
    """Split the rows into bins of about equal weight along `ranked`. Ties share a bin."""
    _, rank = np.unique(ranked, return_inverse=True)
    mass = np.bincount(rank, weights)
    numbers = (bins * (np.cumsum(mass) - mass / 2) / mass.sum()).astype(np.intp)[rank]
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]


@np.errstate(divide="ignore")
def bounded_link(family: Family, mean: Floats) -> Floats:
    """Apply the link, with a finite result even for a mean that was rounded to or past its end."""
    return family.link(mean.clip(*family.mean_range)).clip(-family.largest_eta, family.largest_eta)
