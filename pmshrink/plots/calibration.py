"""Observed against predicted outcomes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pmshrink._base.options import flag, whole_number
from pmshrink.evaluation import Evaluation
from pmshrink.evaluation.events import named_levels
from pmshrink.families import Family
from pmshrink.plots.canvas import (
    COLOURS,
    GUIDE,
    MARKERS,
    WIDE_RANGE,
    add_legend,
    add_legend_beside,
    axes_for,
    interval_label,
    plain_log_ticks,
)
from pmshrink.plots.classes import left_out_title, shown_classes
from pmshrink.plots.evaluations import (
    Evaluable,
    band_style,
    checked_family,
    class_label,
    curve_style,
    evaluated,
    predicted_name,
    roles,
)
from pmshrink.plots.names import LITERAL
from pmshrink.plots.steps import by_class
from pmshrink.results.report.figures import significant
from pmshrink.results.report.labels import LabelMap, Labels

_LEGEND_ROWS = 24
_MOST_BANDS = 3


def plot_calibration(
    result: Evaluable,
    ax: Axes | None = None,
    *,
    bins: int | None = None,
    classes: Any = None,
    smooth: bool = True,
    labels: LabelMap = None,
    **options: Any,
) -> Axes:
    """Plot the mean outcome against the prediction, in bins of equal weight and as a curve.

    A calibrated model's intervals and band cover the diagonal. Any baseline is drawn too. Each
    grade or class is set against the rest. With more than three curves, the bands are left out.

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
        The grades or classes to show; by default the seven commonest.
    smooth : bool
        Draw the curve of `Evaluation.calibration_curve`.
    labels : mapping, optional
        Readable names: text by a column's name, or by a pair of a column and one of its levels.
    **options
        With a model, options of :func:`pmshrink.evaluate`, such as ``data``, ``y`` and, for
        survival, ``time``. Without ``data`` the model is cross-validated, which refits it.

    Returns
    -------
    matplotlib.axes.Axes
    """
    checked_family(result, ax, "plot_calibration", options)
    smooth, names = flag("smooth", smooth), Labels(labels)
    bins = None if bins is None else whole_number("bins", bins)
    if classes is not None:
        named_levels(result.family, classes, "classes")  # refuses a family without levels
    shown = shown_classes(result.family, classes, result.family.classes or [None])
    result = evaluated(result, options)
    columns = 1 + len(shown) * (1 + result.has_baseline) // _LEGEND_ROWS
    ax, tables = axes_for(ax, 5.2 + 2.8 * columns * bool(result.family.classes), 5.0), []
    entries: list[tuple[Artist, str]] = []
    for model, role in enumerate(roles(result)):
        values = result.table["baseline" if model else "estimate"]
        binned = by_class(result.calibration(bins, baseline=bool(model)))
        for at, label in enumerate(shown):
            table = binned[label]
            # Each class has a colour and a marker, and the baseline's are hollow.
            series, name, own = model, role, ""
            if label is not None:
                series, name, own = at, class_label(result, names, label, model), f"[{label}]"
            style: dict[str, Any] = {"color": COLOURS[series % len(COLOURS)], "zorder": 3 - model}
            ax.vlines(table["predicted"], table["lower"], table["upper"], linewidth=1.2, **style)
            style |= {"mfc": "white"} if model and own else {}
            marker = MARKERS[series % len(MARKERS)]
            (line,) = ax.plot(table["predicted"], table["observed"], marker, ms=5, **style)
            entries.append((line, _described(name, values, own, result.family)))
            tables.append(table)

    curves = _draw_curves(ax, result, shown) if smooth else []
    limits = _set_scales(ax, pd.concat(tables), curves, result)
    entries.append((ax.plot(limits, limits, "--", **GUIDE)[0], "Perfect calibration"))
    if result.family.classes:
        title = left_out_title(classes, len(shown), len(result.family.classes))
        add_legend_beside(ax, entries, title, ncols=columns)
    else:
        add_legend(ax, entries, loc="upper left")

    predicted, observed = result.family.mean_labels
    ax.set_xlabel(f"Predicted {predicted} of {predicted_name(result, names)}", **LITERAL)
    ax.set_ylabel(f"Observed {observed} ({interval_label(result.alpha)})")
    return ax


def _draw_curves(ax: Axes, evaluation: Evaluation, shown: list[Any]) -> list[pd.DataFrame]:
    models, drawn = range(len(roles(evaluation))), []
    classes = shown if evaluation.family.classes else None
    for model in models:
        curves = by_class(evaluation.calibration_curve(classes=classes, baseline=bool(model)))
        for at, label in enumerate(shown):
            if not len(curve := curves.get(label, ())):
                continue
            style, x = curve_style(model, None if label is None else at), curve["predicted"]
            ax.plot(x, curve["observed"], **style)
            if len(shown) * len(models) <= _MOST_BANDS:
                ax.fill_between(x, curve["lower"], curve["upper"], **band_style(style))
            drawn.append(curve)
    return drawn


def _described(name: str, values: pd.Series, of_class: str, family: Family) -> str:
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


def _set_scales(
    ax: Axes, table: pd.DataFrame, curves: list[pd.DataFrame], evaluation: Evaluation
) -> tuple[float, float]:
    """Give both axes one scale and range, so that the diagonal runs from corner to corner."""
    family, predicted = evaluation.outcome.family, table["predicted"]
    points = table[["predicted", "observed"]].to_numpy()
    values = table[["predicted", "observed", "lower", "upper"]].to_numpy()
    values = np.append(values, [curve[["predicted", "observed"]].to_numpy() for curve in curves])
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
        limits = low, 1.3 * min(values.max(), 5 * points.max())
    else:
        margin = 0.04 * (np.ptp(values) or abs(values[0]) or 1)
        limits = values.min() - margin, values.max() + margin
    ax.set(xlim=limits, ylim=limits)
    return limits
