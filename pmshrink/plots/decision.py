"""Net benefit against the threshold for acting."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pmshrink.evaluation.events import Event
from pmshrink.evaluation.thresholds import checked_thresholds
from pmshrink.plots.chart import (
    GUIDE,
    Chart,
)
from pmshrink.plots.evaluations import Evaluable, Plotted, model_look
from pmshrink.results.report.labels import LabelMap

# The axis reaches below 0 by at most this share of its top, as treating all falls without limit.
_BELOW_ZERO = 0.25


def plot_decision_curve(
    result: Evaluable,
    ax: Axes | None = None,
    *,
    thresholds: Any = None,
    event: Any = None,
    labels: LabelMap = None,
    **options: Any,
) -> Axes:
    """Plot the net benefit of treating by the held-out risks, beside treating all and none.

    At the threshold that you would use, the highest curve is the best policy. Any baseline is
    drawn too. `Evaluation.decision_curve` has the numbers.

    Parameters
    ----------
    result : Evaluation, Fit or Submodel
        What :func:`pmshrink.evaluate` returned, or a model to evaluate first.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    thresholds : sequence of float, optional
        Up to 200 risks between 0 and 1. By default they go up to a risk that few rows reach.
    event : label or list of labels, optional
        For grades and classes: a grade or any above it, a class, or exactly the levels in a list.
    labels : mapping, optional
        Readable names, as for :func:`plot_calibration`.
    **options
        With a model, options of :func:`pmshrink.evaluate`, as for :func:`plot_calibration`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    plotted = Plotted("plot_decision_curve", result, ax, labels, options)
    own = Event.of(plotted.family, event, "plot_decision_curve")
    thresholds = checked_thresholds(thresholds)
    table, chart = plotted.evaluation.decision_curve(thresholds, event=event), Chart(ax, 6.4)

    are_few, benefits = len(table) < 10, table.to_numpy()[:, plotted.models]
    for model, benefit in enumerate(benefits.T):
        style: dict[str, Any] = model_look(model) | ({"markevery": 1} if are_few else {})
        chart.curve(table.index, benefit, label=plotted.name(model), **style)
    chart.line(table["treat_all"], "-.", marker="o" * are_few, ms=3, label="Treat all", **GUIDE)
    chart.level(0, "Treat none")
    chart.legend("upper right")
    if (top := np.nanmax(table.to_numpy())) > 0:
        lowest = np.nanmin(benefits, initial=0)
        chart.ax.set_ylim(np.clip(lowest, -_BELOW_ZERO * top, 0) - 0.05 * top, 1.08 * top)
    return chart.name_axes(f"Threshold for the risk of {plotted.predicted(own)}", "Net benefit")
