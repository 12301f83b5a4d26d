"""Observed against predicted outcomes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink._base.arrays import Floats, evenly_spaced
from pmshrink._base.options import flag, whole_number
from pmshrink.evaluation.events import calibrated_levels
from pmshrink.evaluation.result import Evaluation
from pmshrink.families import Family
from pmshrink.plots.chart import (
    COLOURS,
    GUIDE,
    WIDE_RANGE,
    Chart,
    interval_label,
    plain_log_ticks,
)
from pmshrink.plots.classes import left_out_title, shown_classes
from pmshrink.plots.evaluations import Evaluable, Plotted, model_look
from pmshrink.plots.steps import by_class
from pmshrink.results.report.figures import significant
from pmshrink.results.report.labels import LabelMap

_LEGEND_ROWS = 24
_MOST_BANDS = 3


def plot_calibration(
    result: Evaluable,
    ax: Axes | None = None,
    *,
    bins: int | None = None,
    classes: Any = None,
    cumulative: bool | None = None,
    smooth: bool = True,
    labels: LabelMap = None,
    **options: Any,
) -> Axes:
    """Plot the mean outcome against the prediction, in bins of equal weight and as a curve.

    A calibrated model's intervals and band cover the diagonal. Any baseline is drawn too. Each
    class is set against the rest, and each grade or above against the lower grades. With more than
    three curves, the bands are left out.

    Parameters
    ----------
    result : Evaluation, Fit or Submodel
        What :func:`pmshrink.evaluate` returned, or a model to evaluate first.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    bins : int, optional
        The most bins; by default 10, or one for every 10 observations if that is fewer. Equal
        predictions share one.
    classes : sequence of labels, optional
        The grades or classes to show; by default the seven commonest, or with `cumulative` up to
        seven that are evenly spaced.
    cumulative : bool, optional
        Show the probability of each grade or above, in place of that grade alone. It is the
        default for grades, unless `classes` is given.
    smooth : bool
        Draw the curve of `Evaluation.calibration_curve`.
    labels : mapping, optional
        Readable names: text by a column's name, or by a pair of a column and one of its levels.
    **options
        With a model, options of :func:`pmshrink.evaluate`, such as ``data``, ``y`` and, for
        survival, ``time`` or ``within``. Without ``data`` the model is cross-validated, which
        refits it.

    Returns
    -------
    matplotlib.axes.Axes
    """
    plotted = Plotted("plot_calibration", result, ax, labels, options)
    family, smooth = plotted.family, flag("smooth", smooth)
    bins = None if bins is None else whole_number("bins", bins)
    if cumulative is None:
        cumulative = family.is_ordered and classes is None
    shown, title = _shown_levels(family, classes, cumulative)
    found, count = plotted.evaluation, len(shown) * len(plotted.models)

    columns = 1 + count // _LEGEND_ROWS
    chart = Chart(ax, 5.2 + 2.8 * columns * bool(family.classes), 5.0)
    tables, curves, chosen = [], [], shown if family.classes else None
    for model in plotted.models:
        values = _measures(found, model, cumulative)
        which = {"cumulative": cumulative, "baseline": bool(model)}
        binned = by_class(found.calibration(bins, **which))
        own = by_class(found.calibration_curve(classes=chosen, **which)) if smooth else {}
        for at, level in enumerate(shown):
            style = model_look(model, None if level is None else at)
            name = "≥ " * cumulative + plotted.name(model, level)
            text = _described(name, values, level, family)
            tables.append(binned[level].drop(columns="count").to_numpy())
            chart.points(*tables[-1].T, label=text, **style)
            if len(own.get(level, ())):
                curves.append((own[level].to_numpy(), style))
    for curve, style in curves:
        chart.curve(*curve.T[: 4 if count <= _MOST_BANDS else 2], **style)

    limits = _set_scales(chart.ax, np.vstack(tables), [curve for curve, _ in curves], family)
    chart.line(limits, limits, "--", label="Perfect calibration", **GUIDE)
    chart.legend(None if family.classes else "upper left", title, ncols=columns)
    predicted, observed = family.mean_labels
    return chart.name_axes(
        f"Predicted {predicted} of {plotted.predicted()}",
        f"Observed {observed} ({interval_label(found.alpha)})",
    )


def _shown_levels(family: Family, classes: Any, cumulative: bool) -> tuple[list[Any], str | None]:
    """Choose the levels that get a curve, and title the legend if the plot left some out."""
    levels = calibrated_levels(family, classes, cumulative)
    if cumulative and classes is None:
        shown = [levels[at] for at in evenly_spaced(len(levels), len(COLOURS))]
        return shown, f"{len(shown)} of {len(levels)} cutpoints" if shown != levels else None
    shown = shown_classes(family, classes, family.classes or [None])
    return shown, left_out_title(classes, len(shown), len(family.classes))


def _measures(found: Evaluation, model: int, cumulative: bool) -> pd.Series:
    """Give a model's measures by name. The evaluation's table has none that are cumulative."""
    if not cumulative:
        return found.table["baseline" if model else "estimate"]
    measures = found.performance.calibration(model, cumulative).measures()
    return pd.Series({name: each.value for name, each in measures.items()})


def _described(name: str, values: pd.Series, level: Any, family: Family) -> str:
    """Follow a curve's name with its measures of calibration, for the legend."""
    of_class = "" if level is None else f"[{level}]"
    slope = values[f"calibration_slope{of_class}"]
    intercept = values.get(f"calibration_intercept{of_class}", np.nan)
    parts = [f"slope {slope:.2f}"] if np.isfinite(slope) else []
    if np.isfinite(intercept):
        # On a log or logit scale, two decimals say it all; the outcome's own unit may be any size.
        shown = f"{intercept:z.2f}" if family.ratio_label else significant(intercept, 2)
        parts.append(f"intercept {shown}")
    if np.isfinite(ratio := values.get("observed_expected", np.nan)):
        parts.append(f"observed / expected {ratio:.2f}")
    return f"{name}: {', '.join(parts)}" if parts else name


def _set_scales(ax: Axes, bins: Floats, curves: list[Floats], family: Family) -> list[float]:
    """Give both axes one scale and range, so that the diagonal runs from corner to corner.

    The bins and curves have the columns predicted, observed, lower and upper.
    """
    predicted, points = bins[:, 0], bins[:, :2]
    values = np.append(bins, [curve[:, :2] for curve in curves])
    values = values[np.isfinite(values)]
    if family.mean_range == (0, np.inf) and predicted.max() > WIDE_RANGE * predicted.min() > 0:
        # Linear near 0, where a bin without any counts lies.
        smallest, has_zero = points[points > 0].min(), points.min() == 0
        scale: dict[str, Any] = {"value": "log"}
        if has_zero:
            linear = 10 ** np.ceil(np.log10(smallest))
            scale = {"value": "symlog", "linthresh": linear, "linscale": 0.6}
        ax.set_xscale(**scale)
        ax.set_yscale(**scale)
        for axis in (ax.xaxis, ax.yaxis):
            plain_log_ticks(axis)
        low = -0.2 * scale["linthresh"] if has_zero else max(values.min(), smallest / 5) / 1.3
        limits = [low, 1.3 * min(values.max(), 5 * points.max())]
    else:
        margin = 0.04 * (np.ptp(values) or abs(values[0]) or 1)
        limits = [values.min() - margin, values.max() + margin]
    ax.set(xlim=limits, ylim=limits)
    return limits
