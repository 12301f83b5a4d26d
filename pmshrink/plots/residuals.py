"""Held-out residuals against the prediction or a variable."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink.data.tables.columns import is_categorical
from pmshrink.evaluation import Evaluation
from pmshrink.evaluation.residuals import Residuals, plottable, residual_event
from pmshrink.evaluation.trained_model import training_rows
from pmshrink.plots.chart import (
    GREY,
    WIDE_RANGE,
    Chart,
    interval_label,
)
from pmshrink.plots.classes import left_out_title
from pmshrink.plots.evaluations import Evaluable, Plotted, model_look
from pmshrink.plots.names import short_name
from pmshrink.results.report.labels import LabelMap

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
    plotted = Plotted("plot_residuals", result, ax, labels, options, timed=False)
    family, names = plotted.family, plotted.labels
    many = event is None and len(family.classes) > 2 and not family.is_ordered
    events = plotted.events if many else [event]
    first = residual_event(family, events[0])
    if against is not None and not isinstance(result, Evaluation) and options.get("data") is None:
        # A wrong variable is refused before any refit.
        plottable(training_rows("result", result).kept_rows.values(against, "against"))
    found = plotted.evaluation
    rows = found.residuals(against, event=events[0])
    x = rows["prediction" if against is None else "against"]

    chart = Chart(ax, 7.0 + 2 * many)
    if not many:
        _draw_rows(chart, x, rows["residual"])
    curves = list(product(range(len(events)), plotted.models))
    for place, (series, model) in enumerate(curves):
        trend = found.residual_trend(against, event=events[series], baseline=bool(model))
        along, mean, *ends = (trend[name] for name in trend)
        text = "Baseline's mean" if model else f"Mean, with {interval_label(found.alpha)}"
        style = model_look(model, series if many else None)
        style["label"] = plotted.name(model, events[series]) if many else text
        if is_categorical(along):
            shift = 0.5 * ((place + 0.5) / len(curves) - 0.5)
            chart.points(along.cat.codes + shift, mean, *ends, **style)
        elif len(trend):  # a baseline gets no band, which would hide the model's
            chart.curve(along, mean, *([] if model else ends), markevery=25 * many or None, **style)
    chart.level(0)
    if not many:
        low, high = chart.ax.get_ylim()
        chart.ax.set_ylim(low, high + 0.08 * (high - low))  # so that the legend hides no row
        chart.legend("upper center", ncols=len(chart.entries))
    elif chart.entries:
        chart.legend(title=left_out_title(None, len(events), len(family.classes)))

    name = against if isinstance(against, str | int) else getattr(against, "name", None)
    across = "" if name is None else short_name(names.variable(name), 60)
    if is_categorical(x):
        chart.name_levels([names.level(name, each) for each in x.cat.categories])
    elif against is None:
        if family.mean_range == (0, np.inf) and x.max() > WIDE_RANGE * x.min():
            chart.log_scale("x")
        what = "mean grade" if family.is_ordered and first is None else family.mean_labels[0]
        across = f"Predicted {what} of {plotted.predicted(None if many else first)}"
    return chart.name_axes(across, Residuals.of(found.performance, 0, first).kind)


def _draw_rows(chart: Chart, x: pd.Series, residuals: pd.Series) -> None:
    count, gaps = len(x), x.isna().sum()
    if is_categorical(x):
        x = x.cat.codes + 0.6 * (np.arange(count) * _GOLDEN % 1 - 0.5)
    style: dict[str, Any] = {"color": GREY, "marker": "o", "linestyle": "", "mew": 0}
    size, alpha = 4 if count < 1000 else 2, float(np.clip(10 / np.sqrt(count), 0.25, 0.5))
    chart.line(x, residuals, ms=size, alpha=alpha, rasterized=count > _MOST_VECTOR_POINTS, **style)
    text = f"Rows ({gaps:,} with a gap are not shown)" if gaps else "Rows"
    chart.key(text, ms=4, alpha=0.5, **style)
