"""Sensitivity against specificity, over all thresholds."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pmshrink.evaluation import Evaluation
from pmshrink.evaluation.events import Event
from pmshrink.evaluation.roc import aucs
from pmshrink.plots.canvas import (
    GUIDE,
    MARKERS,
    add_legend,
    add_legend_beside,
    axes_for,
    interval_label,
)
from pmshrink.plots.classes import left_out_title
from pmshrink.plots.evaluations import (
    Evaluable,
    checked_family,
    curve_style,
    each_event,
    evaluated,
    level_names,
    predicted_name,
    roles,
)
from pmshrink.plots.names import LITERAL, short_name
from pmshrink.results.report.labels import LabelMap, Labels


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
    family, names = checked_family(result, ax, "plot_roc", options), Labels(labels)
    many = event is None and len(family.classes) > 2
    own = None if many else Event.of(family, event, "plot_roc")
    found = evaluated(result, options)
    ax = _draw_each(found, ax, names) if many else _draw_one(found, ax, event)
    ax.plot([0, 1], [0, 1], ":", **GUIDE)
    ax.set(xlabel="1 - specificity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set_ylabel(f"Sensitivity for {predicted_name(found, names, own)}", **LITERAL)
    return ax


def _draw_one(found: Evaluation, ax: Axes | None, event: Any) -> Axes:
    auc, entries = found.auc(event=event), []
    found.roc(event=event)  # so that an error leaves no empty figure
    ax = axes_for(ax, 5.2, 5.0)
    for model, role in enumerate(roles(found)):
        value = auc["baseline" if model else "estimate"]
        text = f"{role}: AUC {value:.3f}" if np.isfinite(value) else role
        if not model and np.isfinite(auc["lower"]):
            text += f" ({interval_label(found.alpha)} {auc['lower']:.3f} to {auc['upper']:.3f})"
        entries.append((_draw(ax, found, event, model), text))
    add_legend(ax, entries, loc="lower right")
    return ax


def _draw_each(found: Evaluation, ax: Axes | None, names: Labels) -> Axes:
    ax, shown = axes_for(ax, 8.0, 5.0), each_event(found.family)
    entries: list[tuple[Artist, str]] = []
    for series, label in enumerate(shown):
        event = Event.of(found.family, label, "plot_roc")
        name = short_name(event.name(level_names(found, names)), 24)
        if not np.ptp(event.happened(found.performance.held_out.cases.obs).event):
            entries.append((Line2D([], [], linestyle=""), f"{name}: no rows to compare"))
            continue
        for model, own in enumerate(aucs(event, found.performance)):
            line = _draw(ax, found, label, model, series)
            line.set(marker=MARKERS[series], markevery=0.25, ms=4, mfc="white" if model else "auto")
            text, value = name + ", baseline" * model, own["auc"].value
            entries.append((line, f"{text}: AUC {value:.3f}" if np.isfinite(value) else text))
    title = left_out_title(None, len(shown), len(found.family.classes) - found.family.is_ordered)
    add_legend_beside(ax, entries, title)
    return ax


def _draw(ax: Axes, found: Evaluation, event: Any, model: int, series: int | None = None) -> Line2D:
    curve = found.roc(event=event, baseline=bool(model))
    return ax.plot(1 - curve["specificity"], curve["sensitivity"], **curve_style(model, series))[0]
