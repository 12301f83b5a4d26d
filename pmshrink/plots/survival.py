"""Survival or incidence curves: of single rows, or of risk groups beside the observed ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import fraction, whole_number
from pmshrink._base.text import counted
from pmshrink.data import as_frame
from pmshrink.data.weights import Weights
from pmshrink.evaluation.calibration import bin_members
from pmshrink.evaluation.trained_model import training_rows
from pmshrink.families import Observations
from pmshrink.families.follow_up import FollowUp
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import COLOURS, GREY, Chart, interval_label, look, require_axes
from pmshrink.plots.names import short_name, short_names
from pmshrink.plots.risk_groups import (
    averaged,
    observed,
    predicted_cause,
    standing_for,
    while_followed,
)
from pmshrink.results.predictions import Predictor
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.results.survival_curves import SurvivalCurves, require_survival, typical_risks
from pmshrink.submodel import Submodel

_USUAL_GROUPS = 3
_TIMES_SINCE_ENTRY = 41
# In points: from the x axis down to the numbers at risk, and from one line of them to the next.
_TABLE_TOP, _TABLE_LINE = 40, 12


def plot_survival(
    result: Fit | Submodel,
    data: Any = None,
    ax: Axes | None = None,
    *,
    risk_groups: int | None = None,
    cause: Any = None,
    y: Any = None,
    status: Any = None,
    weights: Any = None,
    offset: Any = None,
    alpha: float = 0.05,
    labels: LabelMap = None,
) -> Axes:
    """Plot survival curves of a few rows, or of risk groups beside their Kaplan-Meier curves.

    With competing risks the curves are of cumulative incidence, beside Aalen-Johansen's. A group's
    observed curve has a pointwise band, and its numbers at risk below the axis.

    With delayed entry, a row's curve starts at its entry, and groups are drawn on the time since
    entry. With several rows a person, a row's curve holds its covariates fixed. People then move
    between the groups, whose curves follow the rows that are at risk at each time.

    Parameters
    ----------
    result : Fit or Submodel
        A survival model.
    data : data frame or array, optional
        Up to seven rows, each drawn with its interval; or with `risk_groups`, any number with
        their outcomes. By default the training rows, in three groups. Those look better than
        new rows would.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    risk_groups : int, optional
        Split the rows by predicted risk into this many groups of about equal weight.
    cause : label, optional
        With competing risks, another cause to draw in place of the event.
    y, status, weights, offset : column name or array, optional
        The outcome, weights and offset of `data`; by default, the columns named at fitting.
    alpha : float
        The probability outside each band.
    labels : mapping, optional
        Readable names, as for :func:`plot_calibration`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_survival", Fit, Submodel)
    require_axes(ax)
    predictor = result.predictor.of_cause(cause)
    family = require_survival(predictor.family, "plot_survival")
    alpha, names = fraction("alpha", alpha), Labels(labels)
    count = _USUAL_GROUPS if risk_groups is None else risk_groups
    count = whole_number("risk_groups", count, 1, len(COLOURS))
    columns = {"y": y, "status": status, "weights": weights, "offset": offset}
    if data is None:
        if given := [name for name, value in columns.items() if value is not None]:
            raise ValueError(f"{given[0]} describes the rows of data, but data is None.")
        if isinstance(result, Submodel) and result.origin is None:
            raise ValueError("This submodel holds no training rows. Pass rows as data.")
        training = training_rows("result", result)
        table, obs, title = training.table, training.obs, "Training rows"
    elif risk_groups is None:
        chart = _draw_rows(predictor, as_frame(data), offset, alpha, ax)
        return _finished(chart, predictor, names, family.start, False)
    else:
        table, title = as_frame(data), None
        obs = result.outcome.read(data, **columns, need_y=True, need_weights=True)
    counted_rows = np.flatnonzero(obs.weights > 0)
    table, obs = table.iloc[counted_rows], obs.take(counted_rows)
    is_moving = family.has_episodes or obs.people is not None
    is_since_entry = obs.followed.entry is not None and not is_moving
    if is_since_entry:
        obs = replace(obs, follow_up=obs.followed.since_entry())
    chart = _draw_groups(predictor, table, obs, count, is_moving, alpha, ax)
    chart.legend(title=title)
    return _finished(chart, predictor, names, obs.followed.entries.min(), is_since_entry)


def _finished(
    chart: Chart, predictor: Predictor, names: Labels, start: float, is_since_entry: bool
) -> Axes:
    outcome, causes = predictor.outcome, predictor.family.axis.labels
    time = short_name(names.variable(outcome.name), 60)
    time = f"Time since entry ({time})" if is_since_entry else time
    chart.ax.set(xlim=(start, None), ylim=(0, None if causes else 1.02))
    if not causes:
        return chart.name_axes(time, "Share free of the event")
    source = outcome.sources.get("cause", outcome.sources.get("status"))
    status = source.label if source else "status"
    cause = names.classes(status, causes)[predicted_cause(predictor.family)]
    what = short_name(f"{names.variable(status)} = {cause}", 30)
    return chart.name_axes(time, f"Cumulative incidence of {what}")


def _draw_rows(
    predictor: Predictor, table: pd.DataFrame, offset: Any, alpha: float, ax: Axes | None
) -> Chart:
    if not 0 < len(table) <= len(COLOURS):
        raise ValueError(
            f"data has {counted(len(table), 'row')}, and 1 to {len(COLOURS)} can be told apart. "
            f"For more, pass risk_groups={_USUAL_GROUPS} to draw them in groups."
        )
    competes = predictor.family.axis.is_separate
    curves = SurvivalCurves(predictor, "plot_survival", table, None, offset, competes)
    means, bands = curves.means().to_numpy(), curves.intervals(alpha).to_numpy()
    chart, texts = Chart(ax), short_names(table.index)
    for row, band in enumerate(np.split(bands, len(table))):
        times = np.maximum(curves.times, curves.entries[row])
        chart.curve(times, means[row], *band.T, label=texts[row], **look(row))
    is_fixed = require_survival(predictor.family, "plot_survival").has_episodes
    chart.legend(
        title=f"Row, with its {interval_label(alpha)}" + is_fixed * "\nand fixed covariates"
    )
    return chart


def _draw_groups(
    predictor: Predictor,
    table: pd.DataFrame,
    obs: Observations,
    count: int,
    is_moving: bool,
    alpha: float,
    ax: Axes | None,
) -> Chart:
    """Draw the risk groups. Unless people move between them, `obs` is on the time since entry."""
    family = require_survival(predictor.family, "plot_survival")
    offset = obs.offset if predictor.outcome.has_offset else None
    scores, competes = typical_risks(predictor, table, offset), family.axis.is_separate
    groups, last = bin_members(scores, obs.weights, count), obs.followed.exit.max()
    within = None if family.first_entry is None else np.linspace(0, last, _TIMES_SINCE_ENTRY)

    def predicted(rows: Ints) -> pd.Series:
        some, weights = (
            (rows, obs.weights[rows]) if is_moving else standing_for(rows, scores, obs.weights)
        )
        new, own = table.iloc[some], None if offset is None else offset[some]
        if is_moving:
            relative = np.exp(predictor.at_the_means(new, own))
            return while_followed(
                family, predictor.parameters, obs.followed.take(rows), relative, weights
            )
        curves = SurvivalCurves(
            predictor, "plot_survival", new, within, own, within=within is not None
        )
        return averaged(curves, weights)

    means = [predicted(rows) for rows in groups]  # first, so that a refusal leaves no figure open
    chart, at_risk = Chart(ax, 8.2, 4.5 + len(groups) / 6), {}
    for number, (rows, mean) in enumerate(zip(groups, means, strict=True)):
        followed, colour = obs.followed.take(rows), COLOURS[number]
        weights = Weights(obs.weights[rows], predictor.outcome.weight_type)
        times, risks = observed(followed, weights, predicted_cause(family), alpha)
        mean, (curve, *band) = (mean, risks) if competes else (1 - mean, 1 - risks)
        name = _group_name(number, len(groups))
        chart.line(mean.index, mean.to_numpy(), "--", color=colour)
        text = f"{name}: {counted(len(rows), 'row')}"
        chart.line(times, curve, drawstyle="steps-post", color=colour, lw=1.2, label=text)
        chart.ax.fill_between(times, band[0], band[1], step="post", color=colour, alpha=0.13, lw=0)
        at_risk[name] = followed, weights.units
    estimator = "Aalen-Johansen" if competes else "Kaplan-Meier"
    chart.key(f"{estimator}, {interval_label(alpha)}", color=GREY, linewidth=1.2)
    chart.key("Predicted", color=GREY, linestyle="--")
    # Past the rows' last time there is no observed curve to compare with.
    chart.ax.set_xlim(obs.followed.entries.min(), last or None)
    _write_at_risk(chart.ax, at_risk)
    return chart


def _write_at_risk(ax: Axes, groups: dict[str, tuple[FollowUp, Floats]]) -> None:
    """Write below each tick how many of each group's units are at risk."""
    first, last = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if first <= tick <= last]
    ax.set_xticks(ticks)

    def write(text: str, line: int, time: float | None = None, **style: Any) -> None:
        ax.annotate(
            text,
            (time or 0, 0),
            (-20 if time is None else 0, -_TABLE_TOP - _TABLE_LINE * line),
            "axes fraction" if time is None else ("data", "axes fraction"),
            "offset points",
            ha="right" if time is None else "center",
            va="center",
            size="small",
            **style,
        )

    write("At risk", 0, color=GREY)
    for number, (name, (rows, units)) in enumerate(groups.items()):
        write(name, number + 1, color=COLOURS[number])
        for time in ticks:
            is_in = ((rows.entries < time) | (rows.entries == 0)) & (rows.exit >= time)
            write(f"{units @ is_in:,.0f}", number + 1, time, color=COLOURS[number])


def _group_name(number: int, count: int) -> str:
    if count == 1:
        return "All"
    ends = {0: "Lowest risk", count - 1: "Highest risk"}
    return ends.get(number, "Middle risk" if count == 3 else f"Group {number + 1}")
