"""Held-out residuals against the prediction or a variable."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pmshrink.data.tables.columns import is_categorical
from pmshrink.evaluation import Evaluation
from pmshrink.evaluation.residuals import Residuals, plottable, residual_event
from pmshrink.evaluation.trained_model import training_rows
from pmshrink.plots.canvas import (
    GREY,
    GUIDE,
    MARKERS,
    WIDE_RANGE,
    add_legend,
    add_legend_beside,
    axes_for,
    interval_label,
    plain_log_ticks,
)
from pmshrink.plots.classes import left_out_title
from pmshrink.plots.evaluations import (
    Evaluable,
    band_style,
    checked_family,
    class_label,
    curve_style,
    each_event,
    evaluated,
    predicted_name,
    roles,
)
from pmshrink.plots.names import LITERAL, short_name, short_names
from pmshrink.results.report.labels import LabelMap, Labels

_MOST_VECTOR_POINTS = 5000  # more make a slow, large PDF or SVG
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so that jitter needs no seed


def plot_residuals(
    result: Evaluable,
    against: Any = None,
    ax: Axes | None = None,
    *,
    event: Any = None,
    labels: LabelMap = None,
    **options: Any,
) -> Axes:
    """Plot each row's held-out residual, their smooth mean with its band, and a baseline's mean.

    Where the band leaves 0, the model misses something. `Evaluation.residuals` says what a
    residual is for each family.

    Parameters
    ----------
    result : Evaluation, Fit or Submodel
        What :func:`pmshrink.evaluate` returned, or a model to evaluate first.
    against : column name or array, optional
        A variable of the scored rows, in the model or not; by default the prediction. A factor
        gets a mean for each level.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    event : label or list of labels, optional
        For grades and classes: a grade or any above it, a class, or exactly the levels in a list.
        Without it, each of the seven commonest classes has its mean drawn, and no rows are.
    labels : mapping, optional
        Readable names, as for :func:`plot_calibration`.
    **options
        With a model, options of :func:`pmshrink.evaluate`, as for :func:`plot_calibration`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(against, Axes):
        raise TypeError("plot_residuals takes a variable second. Pass the axes as ax=.")
    family = checked_family(result, ax, "plot_residuals", options, timed=False)
    names = Labels(labels)
    many = event is None and len(family.classes) > 2 and not family.is_ordered
    own = None if many else residual_event(family, event)
    if against is not None and not isinstance(result, Evaluation) and options.get("data") is None:
        # A wrong variable is refused before any refit.
        plottable(training_rows("result", result).kept_rows.values(against, "against"))
    found, events = evaluated(result, options), each_event(family) if many else [event]
    rows = found.residuals(against, event=events[0])
    x = rows["prediction" if against is None else "against"]

    ax = axes_for(ax, 7.0 + 2 * many)
    entries: list[tuple[Artist, str]] = []
    if not many:
        entries.append(_draw_rows(ax, x, rows["residual"]))
    curves = list(product(range(len(events)), range(len(roles(found)))))
    for place, (series, model) in enumerate(curves):
        trend = found.residual_trend(against, event=events[series], baseline=bool(model))
        if len(trend):
            shift = 0.5 * ((place + 0.5) / len(curves) - 0.5)
            line = _draw_trend(ax, trend, model, series if many else None, shift)
            text = "Baseline's mean" if model else f"Mean, with {interval_label(found.alpha)}"
            if many:
                text = class_label(found, names, events[series], model)
            entries.append((line, text))
    ax.axhline(0, **GUIDE)
    if many and entries:
        title = left_out_title(None, len(events), len(family.classes))
        add_legend_beside(ax, entries, title)
    elif entries:
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.08 * (high - low))  # so that the legend hides no row
        add_legend(ax, entries, loc="upper center", ncols=len(entries))

    name = against if isinstance(against, str | int) else getattr(against, "name", None)
    if against is None:
        if family.mean_range == (0, np.inf) and x.max() > WIDE_RANGE * x.min():
            ax.set_xscale("log")
            plain_log_ticks(ax.xaxis)
        what = "mean grade" if family.is_ordered and own is None else family.mean_labels[0]
        ax.set_xlabel(f"Predicted {what} of {predicted_name(found, names, own)}", **LITERAL)
    else:
        ax.set_xlabel("" if name is None else short_name(names.variable(name), 60), **LITERAL)
    if is_categorical(x):
        shown = short_names([names.level(name, each) for each in x.cat.categories], 16)
        tilt: dict[str, Any] = {"rotation": 60, "ha": "right"} if sum(map(len, shown)) > 50 else {}
        ax.set_xticks(range(len(shown)), shown, **LITERAL, **tilt)
    ax.set_ylabel(Residuals.of(found.performance, 0, residual_event(family, events[0])).kind)
    return ax


def _draw_rows(ax: Axes, x: pd.Series, residuals: pd.Series) -> tuple[Artist, str]:
    count, gaps = len(x), x.isna().sum()
    if is_categorical(x):
        x = x.cat.codes + 0.6 * (np.arange(count) * _GOLDEN % 1 - 0.5)
    style: dict[str, Any] = {"color": GREY, "marker": "o", "linestyle": "", "mew": 0}
    ax.plot(
        x.to_numpy(),
        residuals.to_numpy(),
        ms=4 if count < 1000 else 2,
        alpha=float(np.clip(10 / np.sqrt(count), 0.25, 0.5)),
        rasterized=count > _MOST_VECTOR_POINTS,
        **style,
    )
    text = f"Rows ({gaps:,} with a gap are not shown)" if gaps else "Rows"
    return Line2D([], [], ms=4, alpha=0.5, **style), text


def _draw_trend(
    ax: Axes, trend: pd.DataFrame, model: int, series: int | None, shift: float
) -> Line2D:
    """Draw the residuals' mean. A baseline's curve gets no band, which would hide the model's."""
    style, x = curve_style(model, series), trend["against"]
    if series is not None:
        style |= {"marker": MARKERS[series], "ms": 4, "markevery": 25}
    if is_categorical(x):
        x = x.cat.codes + shift
        ax.vlines(x, trend["lower"], trend["upper"], color=style["color"], linewidth=1.5, zorder=3)
        marker = MARKERS[model if series is None else series]
        style |= {"marker": marker, "ms": 6, "linestyle": "", "markevery": 1}
    elif not model:
        ax.fill_between(x, trend["lower"], trend["upper"], **band_style(style))
    return ax.plot(x, trend["residual"], mfc="white" if model else "auto", **style)[0]
