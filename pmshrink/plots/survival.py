"""Predicted survival curves: of single rows, or of risk groups beside Kaplan-Meier."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import fraction, whole_number
from pmshrink._base.text import counted
from pmshrink.data import as_frame
from pmshrink.data.imputation.donors import even_sample
from pmshrink.evaluation.calibration import bin_members
from pmshrink.evaluation.trained_model import training_rows
from pmshrink.families import Observations
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    COLOURS,
    GREY,
    Chart,
    interval_label,
    look,
    require_axes,
)
from pmshrink.plots.names import short_name, short_names
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.results.survival_curves import require_survival
from pmshrink.submodel import Submodel

_USUAL_GROUPS = 3
_MOST_AVERAGED = 100  # a larger risk group's curve is averaged over this many of its rows


def plot_survival(
    result: Fit | Submodel,
    data: Any = None,
    ax: Axes | None = None,
    *,
    risk_groups: int | None = None,
    y: Any = None,
    status: Any = None,
    weights: Any = None,
    offset: Any = None,
    alpha: float = 0.05,
    labels: LabelMap = None,
) -> Axes:
    """Plot survival curves of a few rows, or of risk groups beside their Kaplan-Meier curves.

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
    y, status, weights, offset : column name or array, optional
        The outcome, weights and offset of `data`; by default, the columns named at fitting.
    alpha : float
        The probability outside a row's interval.
    labels : mapping, optional
        Readable names, as for :func:`plot_calibration`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_survival", Fit, Submodel)
    require_axes(ax)
    require_survival(result.family, "plot_survival")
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
        chart = _draw_groups(result, training.table, training.obs, count, ax, "Training rows")
    elif risk_groups is None:
        chart = _draw_rows(result, as_frame(data), offset, alpha, ax)
    else:
        obs = result.outcome.read(data, **columns, need_y=True, need_weights=True)
        chart = _draw_groups(result, as_frame(data), obs, count, ax, None)
        # Past the rows' last time there is no Kaplan-Meier curve to compare with.
        chart.ax.set_xlim(right=obs.followed.exit[obs.weights > 0].max() or None)
    chart.ax.set(xlim=(0, None), ylim=(0, 1.02))
    time = short_name(names.variable(result.outcome.name), 60)
    return chart.name_axes(time, "Share free of the event")


def _draw_rows(
    result: Fit | Submodel, table: pd.DataFrame, offset: Any, alpha: float, ax: Axes | None
) -> Chart:
    if not 0 < len(table) <= len(COLOURS):
        raise ValueError(
            f"data has {counted(len(table), 'row')}, and 1 to {len(COLOURS)} can be told apart. "
            f"For more, pass risk_groups={_USUAL_GROUPS} to draw them in groups."
        )
    curves = result.predict_survival(table, offset=offset)
    bands = result.predict_survival_interval(table, alpha=alpha, offset=offset).to_numpy()
    chart, texts = Chart(ax), short_names(table.index)
    for row, band in enumerate(np.split(bands, len(table))):
        chart.curve(curves.columns, curves.iloc[row], *band.T, label=texts[row], **look(row))
    chart.legend(title=f"Row, with its {interval_label(alpha)}")
    return chart


def _draw_groups(
    result: Fit | Submodel,
    table: pd.DataFrame,
    obs: Observations,
    count: int,
    ax: Axes | None,
    title: str | None,
) -> Chart:
    counted_rows = np.flatnonzero(obs.weights > 0)
    table, obs = table.iloc[counted_rows], obs.take(counted_rows)
    offset = obs.offset if result.outcome.has_offset else None
    scores = result.mean_linear_predictor(table, offset)
    groups, chart = bin_members(scores, obs.weights, count), Chart(ax)
    for number, rows in enumerate(groups):
        some, weights = _standing_for(rows, scores, obs.weights)
        own = None if offset is None else offset[some]
        curves = result.predict_survival(table.iloc[some], offset=own)
        predicted = np.average(curves, axis=0, weights=weights)
        chart.line(curves.columns, predicted, "--", color=COLOURS[number])
        sets = obs.take(rows).risk_sets()
        times = np.r_[0, sets.survival.times, sets.times[-1]]
        values = np.r_[sets.survival.values, sets.survival.values[-1]]
        text = f"{_group_name(number, len(groups))}: {counted(len(rows), 'row')}"
        chart.line(times, values, drawstyle="steps-post", color=COLOURS[number], lw=1.2, label=text)
    chart.key("Kaplan-Meier", color=GREY, linewidth=1.2)
    chart.key("Predicted", color=GREY, linestyle="--")
    chart.legend(title=title)
    return chart


def _standing_for(rows: Ints, scores: Floats, weights: Floats) -> tuple[Ints, Floats]:
    if len(rows) <= _MOST_AVERAGED:
        return rows, weights[rows]
    rows = rows[np.argsort(scores[rows])]
    return rows[even_sample(weights[rows], _MOST_AVERAGED)], np.ones(_MOST_AVERAGED)


def _group_name(number: int, count: int) -> str:
    if count == 1:
        return "All"
    ends = {0: "Lowest risk", count - 1: "Highest risk"}
    return ends.get(number, "Middle risk" if count == 3 else f"Group {number + 1}")
