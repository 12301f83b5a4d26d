"""Held-out residuals. Each kind averages 0 among any rows whose predictions are right."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.tables.columns import (
    gaps_in,
    holds_numbers,
    is_categorical,
    label_of,
    numbers_in,
)
from pmshrink.data.tables.labels import distinct_labels, sorted_labels
from pmshrink.evaluation.events import Event, named_levels
from pmshrink.evaluation.intervals import interval
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.smoothing import NO_CURVE, smooth_curve
from pmshrink.families import Family
from pmshrink.families.gaussian import Gaussian
from pmshrink.families.survival import Survival
from pmshrink.validation.cases import Cases, sums_by
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.statistic import Statistic

MOST_LEVELS = 40
_FEW_VALUES = 5  # numbers with no more distinct values are taken as levels
_ALL_BUT_CERTAIN = 1 - 1e-9


class Residuals(NamedTuple):
    """One model's held-out prediction and residual for each case."""

    performance: Performance
    model: int
    #: The residuals' name, to label an axis.
    kind: str
    predicted: Floats
    values: Floats

    @classmethod
    def of(cls, performance: Performance, model: int, event: Event | None) -> Self:
        held_out, family = performance.held_out, performance.models[model].family
        obs, mean = held_out.cases.obs, held_out.scores.mean[held_out.cases.entries, model]
        made = partial(cls, performance, model)
        if event is not None:
            mean = event.risks(performance)[:, model]
            return made("Observed less predicted", mean, event.happened(obs).event - mean)
        if isinstance(family, Survival):
            return made("Martingale residual", mean, obs.y - _expected_events(performance, model))
        if family.classes:
            # The chance of a lower grade than the observed one, less that of a higher.
            sides = np.sign(obs.y[:, None] - np.arange(len(family.classes)))
            grade = 1 + (len(family.classes) - 1) * family.outcome_type.risk(mean)
            return made("Probability-scale residual", grade, np.vecdot(sides, mean))
        if family.mean_range == (0, np.inf):
            mean = mean.clip(*np.exp([-family.largest_eta, family.largest_eta]))
            sd = mean * np.sqrt(family.noise_variance(mean, performance.models[model].named))
            return made("Pearson residual", mean, (obs.y - mean) / sd)
        return made("Observed less predicted", mean, obs.y - mean)

    def by_row(self, by: pd.Series | None) -> pd.DataFrame:
        """Tabulate each scored row's means over trials and folds, with any variable `by`."""
        held_out = self.performance.held_out
        rows, place = np.unique(_rows(held_out), return_inverse=True)
        weights, both = held_out.cases.obs.weights, np.column_stack([self.predicted, self.values])
        means = sums_by(place, weights / np.bincount(place, weights)[place], both, len(rows))
        table = pd.DataFrame(means, held_out.index[rows], ["prediction", "residual"])
        return table if by is None else table.assign(against=by.array[rows])

    def trend(self, by: pd.Series | None, alpha: float) -> pd.DataFrame:
        """Find the residuals' mean along the prediction, or along a variable from `plottable`."""
        held_out, columns = self.performance.held_out, ["against", "residual", "lower", "upper"]
        cases, rows = held_out.cases.with_outcome(self.values), _rows(held_out)
        if by is not None and is_categorical(by):
            codes = by.cat.codes.to_numpy()[rows]
            found = [
                (by.cat.categories[code], *_mean(cases.take(np.flatnonzero(codes == code)), alpha))
                for code in np.unique(codes)
            ]
            return pd.DataFrame(found, columns=columns).astype({"against": by.dtype})
        if by is None and self.performance.models[self.model].is_constant:
            return pd.DataFrame(NO_CURVE, columns=columns)
        x = self.predicted if by is None else by.to_numpy()[rows]
        if by_ratio := by is None and held_out.family.mean_range == (0, np.inf):
            x = np.log(x)
        at = np.flatnonzero(np.isfinite(x) & np.isfinite(self.values))
        curve = smooth_curve(Gaussian(), {"sigma": np.ones(1)}, cases.take(at), x[at], alpha)
        table = pd.DataFrame(curve, columns=columns)
        return table.assign(against=np.exp(curve[:, 0])) if by_ratio else table


def residual_event(family: Family, event: Any) -> Event | None:
    """Find the event whose residuals are wanted, if any. Classes need one, having no order.

    So do competing causes, where one hazard's residual says little of the cumulative incidence.
    """
    if event is not None:
        named_levels(family, event, "event")  # refuses a family without levels
    elif family.is_ordered or not (family.classes or family.axis.is_separate):
        return None
    return Event.of(family, event, "A residual")


def plottable(values: pd.Series) -> pd.Series:
    """Turn a variable into numbers with NaN at its gaps, or into a few levels with one for gaps."""
    gaps = gaps_in(values)
    if gaps.all():
        raise ValueError("against is missing in every scored row.")
    codes, found = distinct_labels(values)
    count = len(found)
    if holds_numbers(values) and not is_categorical(values) and count > _FEW_VALUES:
        return pd.Series(numbers_in(values), values.index, name=values.name)
    if count > MOST_LEVELS:
        raise ValueError(
            f"against has {count:,} levels, and at most {MOST_LEVELS} can be shown. Pool them, or "
            "pass numbers."
        )
    labels = list(map(label_of, sorted_labels(values, found)))
    places = np.array([labels.index(label_of(value)) for value in found])
    codes = np.where(gaps, len(labels), places[codes])
    if gaps.any():
        labels.append("(missing)" + " " * labels.count("(missing)"))
    levels = pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
    return pd.Series(levels, values.index, name=values.name)


def _rows(held_out: HeldOut) -> Ints:
    return held_out.scores.rows[held_out.cases.entries]


def _mean(cases: Cases, alpha: float) -> tuple[float, ...]:
    mean = Statistic.average(cases.obs.y, cases.obs.weights)
    se = cases.standard_error(mean.influence) if cases.units > 1 else np.nan
    return mean.value, *interval(mean.value, se, cases.units, alpha)


def _expected_events(performance: Performance, model: int) -> Floats:
    """Find each case's cumulative hazard at its own time.

    For a censored case it is minus the log density. For an event it is the held-out risk by the
    horizon, carried to the event's time along the model's baseline hazard.
    """
    held_out, info = performance.held_out, performance.models[model]
    obs = info.in_own_strata(held_out.obs).take(_rows(held_out))
    family, named = info.family.for_rows(obs.for_draws()), info.named
    log_density, risk, eta = (x[held_out.cases.entries, model] for x in held_out.scores.values)
    with np.errstate(divide="ignore", over="ignore"):
        at_horizon = np.where(risk > _ALL_BUT_CERTAIN, eta, family.link(risk))
        relative = at_horizon[:, None] - family.shift(named)
        own = family.information(obs.for_draws(), relative[..., None], named)
    return np.where(obs.y == 1, own[:, 0], -log_density)
