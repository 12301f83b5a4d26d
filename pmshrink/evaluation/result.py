"""The result of `evaluate`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink._base.options import flag, fraction, whole_number
from pmshrink._base.text import listed
from pmshrink.data.kept_rows import KeptRows
from pmshrink.evaluation.by_group import group_table
from pmshrink.evaluation.calibration import ClassCalibration
from pmshrink.evaluation.events import Event, calibrated_levels
from pmshrink.evaluation.held_together import are_people
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.residuals import Residuals, plottable, residual_event
from pmshrink.evaluation.roc import auc_table, roc_table
from pmshrink.evaluation.survival_designs import design_notes
from pmshrink.evaluation.tables import measure_table, pointwise_table
from pmshrink.evaluation.thresholds import checked_thresholds, decision_table, threshold_table
from pmshrink.results import make_summary
from pmshrink.results.estimates import NotInModelError
from pmshrink.results.report.figures import Figure, significant, to_precision
from pmshrink.results.report.notebook import notebook_html
from pmshrink.results.report.tables import outcome_facts
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import metrics_of

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_METHODS = {"new": "given rows", "kfold": "K-fold", "loo": "LOO"}
_FEW_GROUPS = 20
_OVERFLOWING = 1e75  # the variance of a squared error holds its fourth power


class Evaluation:
    """How well a model predicts, with intervals. It comes from :func:`pmshrink.evaluate`.

    Attributes
    ----------
    method : {"new", "kfold", "loo"}
        Whether the rows were given, or how the training rows were cross-validated.
    alpha : float
        The probability outside each interval.
    notes : tuple of str
        The summary's sentences on what ran and what to beware of.
    """

    @np.errstate(over="ignore", invalid="ignore")  # `_overflow_notes` names the rows that overflow
    def __init__(
        self, performance: Performance, alpha: float, by: pd.Series | None, evaluated: KeptRows
    ) -> None:
        self.outcome = performance.models[0].outcome
        #: The outcome's family, set to the evaluation's time if it has one.
        self.family = performance.held_out.family
        self.method = performance.held_out.method
        self.alpha = alpha
        self._table = measure_table(performance, alpha)
        undefined = _undefined_notes(performance)
        if performance.sample is not None:  # show a sampled row's scores under its own search
            performance = performance.with_scores(
                performance.held_out.scores.updated(performance.sample.scores)
            )
        self._by_group = None if by is None else group_table(performance, by, alpha)
        held_out = performance.held_out
        #: The held-out scores, from which the curves and the plots are computed.
        self.performance = replace(performance, sample=None)
        self._evaluated = evaluated
        has_trials = self.outcome.has_trials or bool((held_out.obs.trials != 1).any())
        self._pointwise = pointwise_table(held_out, has_trials)

        self._facts = outcome_facts(self.outcome)
        self._facts |= {"Scored on": _METHODS[self.method], "Rows": str(len(held_out.obs))}
        self._facts |= self.family.outcome_type.facts(held_out.obs, held_out.weights.units)
        if (held_out.obs.weights != 1).any():
            self._facts["Weights"] = held_out.weights.type
        if held_out.weights.type == "sampling":
            self._facts["Effective rows"] = f"{round(held_out.obs.weights.sum(), 1):.10g}"
        elif (held_out.obs.mass != 1).any():
            self._facts["Observations"] = f"{held_out.obs.mass.sum():.10g}"
        notes = [*held_out.notes, *filter(None, [self.outcome.note])]
        notes += design_notes(self.family, held_out.obs)
        if held_out.held_together is not None:
            groups = held_out.held_together.max() + 1
            unit = "person" if are_people(held_out.held_together, held_out.obs) else "group"
            self._facts["People" if unit == "person" else "Groups"] = str(groups)
            rough = f" With only {groups}, they are rough." if groups < _FEW_GROUPS else ""
            notes.append(f"The intervals treat each {unit} as one unit.{rough}")
        self.notes = (*notes, *_overflow_notes(held_out), *undefined)

    @property
    def table(self) -> pd.DataFrame:
        """The measures, a row each, with their ``estimate``, ``se``, ``lower`` and ``upper``.

        The measures are ``elpd``; ``r2`` and ``rmse`` or, for events, ``auc``, ``brier`` and
        ``accuracy``; ``calibration_slope`` and ``calibration_intercept``. Survival has ``elpd``
        and ``c_index``; and at a time ``uno_c``, ``auc``, ``brier``, ``calibration_slope`` and
        ``observed_expected``. Classes have ``brier``, ``accuracy`` and each one's calibration, as
        in ``calibration_slope[B]``. Grades add ``c_index`` and ``rps``, the ranked probability
        score.

        A baseline adds its own value as ``baseline``, and the result's less that as ``diff``, with
        ``diff_se``, ``diff_lower`` and ``diff_upper``.
        """
        return self._table.copy()

    @property
    def by_group(self) -> pd.DataFrame:
        """The measures for each group in ``evaluate(by=...)``, with its number of ``rows``.

        Its intervals allow for sampling the group's rows, with the predictions as they are. A
        measure that a group is too small for is NaN. So is its calibration slope where its own rows
        trained its effect: hold out whole groups for that.
        """
        if self._by_group is None:
            raise NotInModelError(
                'by_group needs the groups to report, as in evaluate(by="centre").'
            )
        return self._by_group.copy()

    @property
    def pointwise(self) -> pd.DataFrame:
        """Each row's ``y``, ``weight``, ``prediction`` and the ``elpd`` of one copy of it.

        A baseline adds ``baseline_prediction``, ``baseline_elpd`` and ``elpd_diff``. K-fold adds
        ``fold``, where each row is in just one. With grades or classes the prediction is the
        likeliest, and each has its ``probability[label]``. Survival adds any ``entry``, and the
        ``status``: 0 if censored, 1 for the event, and from 2 up for the competing causes.
        """
        return self._pointwise.copy()

    @property
    def has_baseline(self) -> bool:
        """Whether a baseline was scored too."""
        return len(self.performance.models) > 1

    def calibration(
        self, bins: int | None = None, *, cumulative: bool = False, baseline: bool = False
    ) -> pd.DataFrame:
        """Tabulate the mean outcome against the mean prediction, in bins of about equal weight.

        Parameters
        ----------
        bins : int, optional
            The most bins; by default 10, or one for every 10 observations if that is fewer. Equal
            predictions share one.
        cumulative : bool
            For grades: bin the probability of each grade or above, from the second grade up.
        baseline : bool
            Bin the baseline's predictions, not the result's.

        Returns
        -------
        pandas.DataFrame
            Columns ``predicted`` and ``observed`` (both per trial), the latter's ``lower`` and
            ``upper``, and the ``count`` of observations. For survival they are risks by the
            evaluation's time, and the observed one is Kaplan-Meier's, or Aalen-Johansen's with
            competing risks. Grades and classes each have their own bins, by ``class`` and ``bin``.
        """
        calibrated_levels(self.family, None, cumulative)  # refuses a family without grades
        calibration = self.performance.calibration(self._model(baseline), cumulative)
        if bins is None:
            bins = int(np.clip(calibration.cases.observations // 10, 1, 10))
        return calibration.binned(whole_number("bins", bins), self.alpha)

    def calibration_curve(
        self, *, classes: Any = None, cumulative: bool = False, baseline: bool = False
    ) -> pd.DataFrame:
        """Estimate the mean outcome as a smooth function of the prediction.

        Parameters
        ----------
        classes : sequence of labels, optional
            The grades or classes to give curves for; by default all.
        cumulative : bool
            For grades: give the curve of each grade or above, from the second grade up.
        baseline : bool
            Give the baseline's curve, not the result's.

        Returns
        -------
        pandas.DataFrame
            Columns ``predicted``, ``observed``, and the latter's pointwise ``lower`` and ``upper``,
            over the middle 98% of the predictions. Grades and classes each have their own curve,
            by ``class``. There are no rows where the predictions or the outcomes don't vary, or
            where the predictions separate the outcomes perfectly.
        """
        labels = calibrated_levels(self.family, classes, cumulative)
        calibration = self.performance.calibration(self._model(baseline), cumulative)
        if classes is None:
            return calibration.smooth(self.alpha)
        assert isinstance(calibration, ClassCalibration)
        return calibration.smooth(self.alpha, labels)

    def at_threshold(self, threshold: float, *, event: Any = None) -> pd.DataFrame:
        """Measure sensitivity, specificity and predictive values, treating from `threshold` up.

        Parameters
        ----------
        threshold : float
            A risk between 0 and 1; for survival, by the evaluation's time. The intervals assume
            that it was chosen without looking at these results.
        event : label or list of labels, optional
            For grades and classes, what counts as the event: a grade or any above it, a class, or
            exactly the levels in a list.

        Returns
        -------
        pandas.DataFrame
            The columns of `table`, for ``sensitivity``, ``specificity``, the positive and negative
            predictive values ``ppv`` and ``npv``, the share of rows that are ``positive``, and
            ``net_benefit``. A measure is NaN if no row is in its denominator.
        """
        own = Event.of(self.family, event, "at_threshold")
        return threshold_table(self.performance, own, fraction("threshold", threshold), self.alpha)

    def roc(self, *, event: Any = None, baseline: bool = False) -> pd.DataFrame:
        """Tabulate ``sensitivity`` and ``specificity`` at each ``threshold``, highest first.

        Parameters
        ----------
        event : label or list of labels, optional
            As for `at_threshold`.
        baseline : bool
            Give the baseline's curve, not the result's.

        Returns
        -------
        pandas.DataFrame
        """
        own = Event.of(self.family, event, "roc")
        return roc_table(self.performance, own, self._model(baseline))

    def auc(self, *, event: Any = None) -> pd.Series:
        """Give the area under the ROC curve, as a row of `table`.

        Parameters
        ----------
        event : label or list of labels, optional
            As for `at_threshold`.

        Returns
        -------
        pandas.Series
        """
        own = Event.of(self.family, event, "auc")
        table = auc_table(self.performance, own, self.alpha) if own.members else self.table
        return table.loc["auc"]

    def decision_curve(self, thresholds: Any = None, *, event: Any = None) -> pd.DataFrame:
        """Tabulate the net benefit of treating each row whose risk reaches a threshold.

        That is the true positives per row, less the false ones times the threshold's odds.

        Parameters
        ----------
        thresholds : sequence of float, optional
            Up to 200 risks between 0 and 1. By default whole percents, or finer steps for a rare
            event, up to a risk that few rows reach.
        event : label or list of labels, optional
            As for `at_threshold`.

        Returns
        -------
        pandas.DataFrame
            By ``threshold``: the result's ``net_benefit``, that of any ``baseline``, and those of
            ``treat_all`` and ``treat_none``. For survival it is NaN where none of the treated is
            followed to the time. `at_threshold` gives intervals.
        """
        own = Event.of(self.family, event, "decision_curve")
        return decision_table(self.performance, own, checked_thresholds(thresholds))

    def residuals(
        self, against: Any = None, *, event: Any = None, baseline: bool = False
    ) -> pd.DataFrame:
        """Tabulate each row's held-out ``prediction`` and ``residual``.

        For a measurement or an event it is the outcome less the prediction, per trial. Counts and
        gamma outcomes have Pearson's, and survival has martingale residuals. For grades it is the
        chance of a lower grade than the observed one less that of a higher, and the prediction is
        the mean grade, counted from 1. With competing risks it is the event by the evaluation's
        time, weighted for censoring, less its risk.

        Parameters
        ----------
        against : column name or array, optional
            A variable of the scored rows, to add as the column ``against``.
        event : label or list of labels, optional
            As for `at_threshold`. Classes need it.
        baseline : bool
            Give the baseline's residuals, not the result's.

        Returns
        -------
        pandas.DataFrame
        """
        model, own = self._model(baseline), residual_event(self.family, event)
        return Residuals.of(self.performance, model, own).by_row(self._against(against))

    def residual_trend(
        self, against: Any = None, *, event: Any = None, baseline: bool = False
    ) -> pd.DataFrame:
        """Find the mean of the `residuals` along the prediction or a variable. It should be 0.

        Parameters
        ----------
        against, event, baseline
            As for `residuals`.

        Returns
        -------
        pandas.DataFrame
            Columns ``against``, ``residual``, and the latter's ``lower`` and ``upper``: a smooth
            curve, or a row for each level of a factor.
        """
        model, own = self._model(baseline), residual_event(self.family, event)
        return Residuals.of(self.performance, model, own).trend(self._against(against), self.alpha)

    def summary(self) -> "Summary":
        """Report the measures, any differences from the baseline, and how they were found.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        table, notes = self._table.rename_axis(None), list(self.notes)
        ends = ["se", f"{50 * self.alpha:g}%", f"{100 - 50 * self.alpha:g}%"]
        tables = [_rounded(table.iloc[:, :4], "se").set_axis(["estimate", *ends], axis=1)]
        if self.has_baseline:
            paired = _rounded(table.iloc[:, 4:], "diff_se")
            tables.append(paired.set_axis(["baseline", "difference", *ends], axis=1))
            metrics = metrics_of(self.family).values()
            loss = " or ".join(metric.label for metric in metrics if metric.lower_is_better)
            notes.append(
                f"A difference is the result's value less the baseline's, on the same rows. A "
                f"higher elpd is better{f', and a lower {loss}' if loss else ''}."
            )
        if self._by_group is not None:
            tables.append(_estimates_by_group(self._by_group))
            notes.append(
                "by_group has each group's intervals. A measure is missing where the group is too "
                "small for it, or where it needs whole groups held out."
            )
        return make_summary("Predictive performance", self._facts, tables, notes)

    def __str__(self) -> str:
        return self.summary().as_text()

    def __repr__(self) -> str:
        elpd, se = self._table.loc["elpd", ["estimate", "se"]]
        return (
            f"<Evaluation for {self.outcome.name!r} on {_METHODS[self.method]}: "
            f"elpd {elpd:.1f} (SE {se:.1f})>"
        )

    def _repr_html_(self) -> str:
        return notebook_html(self.summary().as_html())

    def _model(self, baseline: bool) -> int:
        if flag("baseline", baseline) and not self.has_baseline:
            raise ValueError("This evaluation has no baseline. Pass one to evaluate().")
        return int(baseline)

    def _against(self, given: Any) -> pd.Series | None:
        return None if given is None else plottable(self._evaluated.values(given, "against"))


def _overflow_notes(held_out: HeldOut) -> list[str]:
    """Name the rows whose scores are so extreme that sums of their powers overflow."""
    scores, notes = held_out.scores, []
    largest = np.abs(scores.mean).reshape(*scores.log_density.shape, -1).max(axis=2)
    are_extreme = np.maximum(largest, -scores.log_density) > _OVERFLOWING
    for role, entries in zip(("result", "baseline"), are_extreme.T, strict=False):
        if len(rows := np.unique(scores.rows[entries])):
            notes.append(
                f"The {role}'s prediction is astronomically wrong in row "
                f"{listed(held_out.index[rows])}, so some measures are huge, infinite or missing. "
                "Look there for a predictor far outside the other rows' range, and correct it or "
                "model its logarithm."
            )
    return notes


def _undefined_notes(performance: Performance) -> list[str]:
    notes = []
    for (role, _), statistic in performance.statistics.items():
        if (why := statistic.why_undefined) and why not in notes:
            notes.append(why if role == "result" else f"For the baseline: {why}")
    return notes


def _estimates_by_group(table: pd.DataFrame) -> pd.DataFrame:
    """Lay out the estimates with a row for each group, and as many measures as fit a line."""
    wide = table["estimate"].unstack(sort=False)
    wide = wide.loc[:, ~wide.columns.str.contains("[", regex=False)]
    wide.columns = wide.columns.str.removeprefix("calibration_")
    rows = table["rows"].groupby(level=0, sort=False).first()
    figures = wide.map(lambda value: Figure(value, significant(value, 3)))
    return pd.concat([rows, figures], axis=1)


def _rounded(table: pd.DataFrame, se: str) -> pd.DataFrame:
    """Round each row of a table to the second digit of its standard error."""

    def figures(row: pd.Series) -> list[Figure]:
        if row.isna().any():
            return [Figure(value, significant(value, 3)) for value in row]
        return to_precision(row.tolist(), 10 * row[se])

    return pd.DataFrame([figures(row) for _, row in table.iterrows()], index=table.index)
