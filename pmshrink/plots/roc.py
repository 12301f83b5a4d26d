"""Sensitivity against specificity, over all thresholds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pmshrink.evaluation import Evaluation
from pmshrink.evaluation.events import Event
from pmshrink.evaluation.roc import aucs
from pmshrink.plots.chart import (
    GUIDE,
    Chart,
    interval_label,
)
from pmshrink.plots.classes import left_out_title
from pmshrink.plots.evaluations import Evaluable, Plotted, model_look
from pmshrink.plots.names import short_name
from pmshrink.results.report.labels import LabelMap


def plot_roc(
    result: Evaluable,
    ax: Axes | None = None,
    *,
    event: Any = None,
    labels: LabelMap = None,
    **options: Any,
) -> Axes:
    """Plot the ROC curve of the held-out risks, and any baseline's, with the areas under them.

    For survival it is that of the event by the evaluation's time. `Evaluation.roc` has the numbers.

    Parameters
    ----------
    result : Evaluation, Fit or Submodel
        What :func:`pmshrink.evaluate` returned, or a model to evaluate first.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    event : label or list of labels, optional
        For grades and classes: a grade or any above it, a class, or exactly the levels in a list.
        By default each of the seven commonest has a curve.
    labels : mapping, optional
        Readable names, as for :func:`plot_calibration`.
    **options
        With a model, options of :func:`pmshrink.evaluate`, as for :func:`plot_calibration`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    plotted = Plotted("plot_roc", result, ax, labels, options)
    many = event is None and len(plotted.family.classes) > 2
    own = None if many else Event.of(plotted.family, event, "plot_roc")
    chart = _draw_each(plotted, ax) if many else _draw_one(plotted, ax, event)
    chart.line([0, 1], [0, 1], ":", **GUIDE)
    chart.ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return chart.name_axes("1 - specificity", f"Sensitivity for {plotted.predicted(own)}")


def _draw_one(plotted: Plotted, ax: Axes | None, event: Any) -> Chart:
    found = plotted.evaluation
    # The curves come first, so that an error leaves no empty figure.
    auc, curves = found.auc(event=event), [_curve(found, event, m) for m in plotted.models]
    chart = Chart(ax, 5.2, 5.0)
    for model, curve in enumerate(curves):
        text = _with_auc(plotted.name(model), auc["baseline" if model else "estimate"])
        if not model and np.isfinite(auc["lower"]):
            text += f" ({interval_label(found.alpha)} {auc['lower']:.3f} to {auc['upper']:.3f})"
        chart.curve(*curve, label=text, **model_look(model))
    chart.legend("lower right")
    return chart


def _draw_each(plotted: Plotted, ax: Axes | None) -> Chart:
    found, family, chart = plotted.evaluation, plotted.family, Chart(ax, 8.0, 5.0)
    for series, level in enumerate(shown := plotted.events):
        event = Event.of(family, level, "plot_roc")
        name = short_name(event.name(plotted.level), 24)
        if not np.ptp(event.happened(found.performance.held_out.cases.obs).event):
            chart.key(f"{name}: no rows to compare", linestyle="")
            continue
        for model, own in enumerate(aucs(event, found.performance)):
            text = _with_auc(name + ", baseline" * model, own["auc"].value)
            style = model_look(model, series)
            chart.curve(*_curve(found, level, model), label=text, markevery=0.25, **style)
    chart.legend(title=left_out_title(None, len(shown), len(family.classes) - family.is_ordered))
    return chart


def _curve(found: Evaluation, event: Any, model: int) -> tuple[Any, Any]:
    table = found.roc(event=event, baseline=bool(model))
    return 1 - table["specificity"], table["sensitivity"]


def _with_auc(name: str, auc: float) -> str:
    return f"{name}: AUC {auc:.3f}" if np.isfinite(auc) else name
