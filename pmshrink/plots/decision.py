"""Net benefit against the threshold for acting."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pmshrink.evaluation.events import Event
from pmshrink.evaluation.thresholds import checked_thresholds
from pmshrink.plots.canvas import GUIDE, add_legend, axes_for
from pmshrink.plots.evaluations import (
    Evaluable,
    checked_family,
    curve_style,
    evaluated,
    predicted_name,
    roles,
)
from pmshrink.plots.names import LITERAL
from pmshrink.results.report.labels import LabelMap, Labels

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
    family, names = checked_family(result, ax, "plot_decision_curve", options), Labels(labels)
    own, thresholds = Event.of(family, event, "plot_decision_curve"), checked_thresholds(thresholds)
    found = evaluated(result, options)
    table, ax = found.decision_curve(thresholds, event=event), axes_for(ax, 6.4)
    marker = "o" if len(table) < 10 else ""
    entries: list[tuple[Artist, str]] = [
        (ax.plot(table.iloc[:, model], marker=marker, ms=4, **curve_style(model))[0], role)
        for model, role in enumerate(roles(found))
    ]
    entries += [
        (ax.plot(table["treat_all"], "-.", marker=marker, ms=3, **GUIDE)[0], "Treat all"),
        (ax.axhline(0, **GUIDE), "Treat none"),
    ]
    add_legend(ax, entries, loc="upper right")
    if (top := np.nanmax(table.to_numpy())) > 0:
        lowest = np.nanmin(table.iloc[:, : len(roles(found))].to_numpy(), initial=0)
        ax.set_ylim(np.clip(lowest, -_BELOW_ZERO * top, 0) - 0.05 * top, 1.08 * top)
    ax.set_xlabel(f"Threshold for the risk of {predicted_name(found, names, own)}", **LITERAL)
    ax.set_ylabel("Net benefit")
    return ax
