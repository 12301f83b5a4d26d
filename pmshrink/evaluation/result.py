"""The result of `evaluate`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmshrink._base.options import flag, whole_number
from pmshrink.evaluation.by_group import group_table
from pmshrink.evaluation.scorecard import Key, Scorecard
from pmshrink.evaluation.tables import measure_table, pointwise_table
from pmshrink.results import make_summary
from pmshrink.results.estimates import NotInModelError
from pmshrink.results.report.figures import Figure, significant, to_precision
from pmshrink.results.report.tables import outcome_facts
from pmshrink.validation.metrics import metrics_of
from pmshrink.validation.statistic import Statistic

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_METHODS = {"new": "given rows", "kfold": "K-fold", "loo": "LOO"}
_FEW_GROUPS = 20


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

    def __init__(self, card: Scorecard, alpha: float, by: pd.Series | None = None) -> None:
        self.outcome = card.models[0].outcome
        #: The outcome's, at any time that was asked for.
        self.family = card.held_out.family
        self.method = card.held_out.method
        self.alpha = alpha
        statistics = card.statistics()
        self._table = measure_table(card, statistics, alpha)
        if card.sample is not None:  # a row that had a search of its own is shown with that
            card = card.with_scores(card.held_out.scores.updated(card.sample.scores))
        self._by_group = None if by is None else group_table(card, by, alpha)
        self._calibrations = [card.calibration(model) for model in range(len(card.models))]
        held_out = card.held_out
        has_trials = self.outcome.has_trials or bool((held_out.obs.trials != 1).any())
        self._pointwise = pointwise_table(held_out, has_trials)

        self._facts = outcome_facts(self.outcome)
        self._facts |= {"Scored on": _METHODS[self.method], "Rows": str(len(held_out.obs))}
        self._facts |= self.family.facts(held_out.obs, held_out.weights.units)
        if (held_out.obs.weights != 1).any():
            self._facts["Weights"] = held_out.weights.type
        if held_out.weights.type == "sampling":
            self._facts["Effective rows"] = f"{round(held_out.obs.weights.sum(), 1):.10g}"
        elif (held_out.obs.mass != 1).any():
            self._facts["Observations"] = f"{held_out.obs.mass.sum():.10g}"
        notes = [*held_out.notes, *filter(None, [self.outcome.note])]
        if held_out.groups is not None:
            groups = held_out.groups.max() + 1
            self._facts["Groups"] = str(groups)
            rough = f" With only {groups}, they are rough." if groups < _FEW_GROUPS else ""
            notes.append(f"The intervals treat each group as one unit.{rough}")
        self.notes = (*notes, *_undefined_notes(statistics))

    @property
    def table(self) -> pd.DataFrame:
        """A row per measure: its ``estimate``, ``se``, ``lower`` and ``upper``.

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
        """`table` for each of the groups in ``evaluate(by=...)``, with its number of ``rows``.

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
        """By row: ``y``, ``weight``, the ``prediction`` and the ``elpd`` of one copy.

        A baseline adds ``baseline_prediction``, ``baseline_elpd`` and ``elpd_diff``. K-fold adds
        ``fold``, where each row is in just one. With grades or classes the prediction is the
        likeliest, and each has its ``probability[label]``.
        """
        return self._pointwise.copy()

    @property
    def has_baseline(self) -> bool:
        """Whether a baseline was scored too."""
        return len(self._calibrations) > 1

    def calibration(self, bins: int | None = None, *, baseline: bool = False) -> pd.DataFrame:
        """The mean outcome against the mean prediction, in bins of about equal weight.

        Parameters
        ----------
        bins : int, optional
            The most bins; by default 10, or one for every 10 observations if that is fewer. Equal
            predictions share one.
        baseline : bool
            Bin the baseline's predictions, not the result's.

        Returns
        -------
        pandas.DataFrame
            Columns ``predicted`` and ``observed`` (both per trial), the latter's ``lower`` and
            ``upper``, and the ``count`` of observations. For survival they are risks by the
            evaluation's time, and the observed one is Kaplan-Meier's. Grades and classes each have
            their own bins, by ``class`` and ``bin``.
        """
        if flag("baseline", baseline) and not self.has_baseline:
            raise ValueError("This evaluation has no baseline. Pass one to evaluate().")
        calibration = self._calibrations[baseline]
        if bins is None:
            bins = int(np.clip(calibration.cases.observations // 10, 1, 10))
        return calibration.binned(whole_number("bins", bins), self.alpha)

    def summary(self) -> "Summary":
        """The measures, any differences from the baseline, and notes on how they were found.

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

    def __repr__(self) -> str:
        elpd, se = self._table.loc["elpd", ["estimate", "se"]]
        return (
            f"<Evaluation for {self.outcome.name!r} on {_METHODS[self.method]}: "
            f"elpd {elpd:.1f} (SE {se:.1f})>"
        )


def _undefined_notes(statistics: dict[Key, Statistic]) -> list[str]:
    notes = []
    for (role, _), statistic in statistics.items():
        if (why := statistic.why_undefined) and why not in notes:
            notes.append(why if role == "result" else f"For the baseline: {why}")
    return notes


def _estimates_by_group(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each group, with as many measures as fit a line."""
    wide = table["estimate"].unstack(sort=False)
    wide = wide.loc[:, ~wide.columns.str.contains("[", regex=False)]
    wide.columns = wide.columns.str.removeprefix("calibration_")
    rows = table["rows"].groupby(level=0, sort=False).first()
    figures = wide.map(lambda value: Figure(value, significant(value, 3)))
    return pd.concat([rows, figures], axis=1)


def _rounded(table: pd.DataFrame, se: str) -> pd.DataFrame:
    """Each row to the second digit of its standard error."""

    def figures(row: pd.Series) -> list[Figure]:
        if row.isna().any():
            return [Figure(value, significant(value, 3)) for value in row]
        return to_precision(row.tolist(), 10 * row[se])

    return pd.DataFrame([figures(row) for _, row in table.iterrows()], index=table.index)
