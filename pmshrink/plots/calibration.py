"""Observed against predicted outcomes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from pmshrink._base.options import whole_number
from pmshrink.evaluation import Evaluation, evaluate
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.canvas import COLOURS, GUIDE, MARKERS, add_legend, axes_for, require_axes
from pmshrink.plots.classes import left_out_title, shown_classes
from pmshrink.plots.names import LITERAL, short_name
from pmshrink.plots.steps import by_class
from pmshrink.results import Submodel
from pmshrink.results.report.figures import significant

_WIDE_RANGE = 30  # a positive mean whose bins differ by this factor gets log axes
_LEGEND_ROWS = 24


def plot_calibration(
    result: Evaluation | Fit | Submodel,
    ax: Axes | None = None,
    *,
    bins: int | None = None,
    classes: Any = None,
    **options: Any,
) -> Axes:
    """The mean outcome against the mean prediction, in bins of about equal weight.

    A calibrated model's intervals cover the diagonal. Any baseline is drawn too. Each grade or
    class is set against the rest.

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
    **options
        With a model, those of :func:`pmshrink.evaluate`, such as ``data``, ``y`` and, for
        survival, ``time``. Without ``data`` it is cross-validated, which refits it.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_calibration", Evaluation, Fit, Submodel)
    require_axes(ax)
    bins = None if bins is None else whole_number("bins", bins)
    if classes is not None and not result.family.classes:
        raise ValueError(
            f"classes is for grades and classes, and this model is {result.family.name}."
        )
    shown = shown_classes(result.family, classes, result.family.classes or [None])
    if not isinstance(result, Evaluation):
        result.family.at(options.get("time"))  # a missing time is refused before any refit
        result = evaluate(result, **options)
    elif options:
        raise TypeError(
            f"plot_calibration takes no {next(iter(options))!r} with an Evaluation, whose rows are "
            "already scored."
        )
    columns = 1 + len(shown) * (1 + result.has_baseline) // _LEGEND_ROWS
    ax, tables = axes_for(ax, 5.2 + 2.8 * columns * bool(result.family.classes), 5.0), []
    entries: list[tuple[Artist, str]] = []
    for model, role in enumerate(["Model", "Baseline"][: 1 + result.has_baseline]):
        values = result.table["baseline" if model else "estimate"]
        binned = by_class(result.calibration(bins, baseline=bool(model)))
        for at, label in enumerate(shown):
            table = binned[label]
            # Each class has a colour and a marker, and the baseline's are hollow.
            series, name, own = model, role, ""
            if label is not None:
                series, own = at, f"[{label}]"
                name = short_name(str(label), 20) + (", baseline" if model else "")
            style: dict[str, Any] = {"color": COLOURS[series % len(COLOURS)], "zorder": 3 - model}
            ax.vlines(table["predicted"], table["lower"], table["upper"], linewidth=1.2, **style)
            style |= {"mfc": "white"} if model and own else {}
            marker = MARKERS[series % len(MARKERS)]
            (line,) = ax.plot(table["predicted"], table["observed"], marker, ms=5, **style)
            entries.append((line, _described(name, values, own)))
            tables.append(table)

    limits = _set_scales(ax, pd.concat(tables), result)
    entries.append((ax.plot(limits, limits, "--", **GUIDE)[0], "Perfect calibration"))
    if result.family.classes:
        title = left_out_title(classes, len(shown), len(result.family.classes))
        add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, **title)
    else:
        add_legend(ax, entries, loc="upper left", frameon=True, edgecolor="none")

    (predicted, observed), time = result.family.mean_labels, result.family.horizon
    name = short_name(result.outcome.predicted, 28) + ("" if time is None else f" by {time:g}")
    ax.set_xlabel(f"Predicted {predicted} of {name}", **LITERAL)
    ax.set_ylabel(f"Observed {observed} ({100 * (1 - result.alpha):g}% interval)")
    return ax


def _described(name: str, values: pd.Series, of_class: str) -> str:
    slope = values[f"calibration_slope{of_class}"]
    intercept = values.get(f"calibration_intercept{of_class}", np.nan)
    parts = [f"slope {slope:.2f}"] if np.isfinite(slope) else []
    if np.isfinite(intercept):
        parts.append(f"intercept {significant(intercept, 2)}")
    if np.isfinite(ratio := values.get("observed_expected", np.nan)):
        parts.append(f"observed / expected {ratio:.2f}")
    return f"{name}: {', '.join(parts)}" if parts else name


def _set_scales(ax: Axes, table: pd.DataFrame, evaluation: Evaluation) -> tuple[float, float]:
    """The same on both axes, so that the diagonal runs from corner to corner."""
    family, predicted = evaluation.outcome.family, table["predicted"]
    points = table[["predicted", "observed"]].to_numpy()
    values = table[["predicted", "observed", "lower", "upper"]].to_numpy()
    values = values[np.isfinite(values)]
    if family.mean_range == (0, np.inf) and predicted.max() > _WIDE_RANGE * predicted.min() > 0:
        # Linear near 0, where a bin without any counts lies.
        smallest, has_zero = points[points > 0].min(), points.min() == 0
        scale: dict[str, Any] = {"value": "log"}
        if has_zero:
            linear = 10 ** np.ceil(np.log10(smallest))
            scale = {"value": "symlog", "linthresh": linear, "linscale": 0.6}
        ax.set_xscale(**scale)
        ax.set_yscale(**scale)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, position: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        low = -0.2 * scale["linthresh"] if has_zero else max(values.min(), smallest / 5) / 1.3
        limits = low, 1.3 * min(values.max(), 5 * points.max())
    else:
        margin = 0.04 * (np.ptp(values) or abs(values[0]) or 1)
        limits = values.min() - margin, values.max() + margin
    ax.set(xlim=limits, ylim=limits)
    return limits
