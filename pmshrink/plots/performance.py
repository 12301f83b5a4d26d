"""Held-out performance against size."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes

from pmshrink._base.options import one_of
from pmshrink.plots.arguments import require, require_validated
from pmshrink.plots.chart import (
    BLUE,
    VERMILION,
    Chart,
    size_in_points,
    whole_ticks,
)
from pmshrink.plots.names import LITERAL, short_names
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.selection import Selection
from pmshrink.validation.metrics import metrics_of

_POINTS_A_NAME = 14
#: The metrics that need no validation, each with its axis label and the reference's value.
_OF_TRAINING_ROWS = {
    "kl": ("KL from the reference", 0.0),
    "explained": ("Share of the KL explained", 1.0),
}
_HELD_OUT_NAMES = {
    "held_out_kl": "Held-out KL from the reference",
    "gain_kept": "Share of the gain kept",
    "gain_kept_se": "SE of the share of the gain kept",
    "elpd": "elpd",
    "elpd_se": "SE of the elpd",
    "elpd_diff": "elpd difference",
    "elpd_diff_se": "SE of the elpd difference",
}


def plot_performance(
    result: Selection,
    ax: Axes | None = None,
    *,
    metric: str = "elpd_diff",
    against: str = "size",
    labels: LabelMap = None,
) -> Axes:
    """Plot each submodel size's held-out performance, beside the reference's.

    The suggested size is ringed. Where there is room, each size is named by the term that enters
    the full-data path there.

    Parameters
    ----------
    result : Selection
        A validated selection.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    metric : str
        A column of the selection's `table`, such as ``"auc"`` or ``"rmse"``. By default the elpd
        less the reference's. A column with a standard error is drawn with one either side.
    against : {"size", "cost"}
        What lies along the axis. ``"cost"`` is for a selection with ``costs=``.
    labels : mapping, optional
        Readable names, by column or term.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_performance", Selection)
    if not (isinstance(metric, str) and metric in _OF_TRAINING_ROWS):
        require_validated(result, "plot_performance")
    table, largest = result.table, result.submodel(len(result.ranking))
    one_of("metric", metric, table.columns.drop(["term", "block", "cost"], errors="ignore"))
    if (by_cost := one_of("against", against, ["size", "cost"]) == "cost") and "cost" not in table:
        raise ValueError('against="cost" needs a selection that was given costs=.')
    sizes, values, error = (
        table["cost"] if by_cost else table.index,
        table[metric],
        table.get(f"{metric}_se"),
    )
    terms = Labels(labels, largest.design).terms(result.ranking)
    if metric in _OF_TRAINING_ROWS:
        title, reference = _OF_TRAINING_ROWS[metric]
    else:
        titles = _HELD_OUT_NAMES | {name: m.label for name, m in metrics_of(largest.family).items()}
        title = f"{titles[metric]} ({'LOO' if result.validation == 'loo' else 'K-fold'})"
        reference = result.reference_scores.get(metric, float(metric == "gain_kept"))

    chart = Chart(ax, height=4.8)
    ax, (width, height) = chart.ax, size_in_points(chart.ax)
    roomy = width / len(table) >= _POINTS_A_NAME
    text = "Submodel" if error is None else "Submodel, ± 1 SE"
    chart.line(sizes, values, "o-", color=BLUE, lw=1, ms=4.5 if roomy else 2.5, label=text)
    if error is not None:
        ax.vlines(sizes, values - error, values + error, color=BLUE, lw=1.3 if roomy else 0.6)
    chart.level(reference, "Reference", linestyle="--")
    chart.entries.reverse()
    with suppress(ValueError):  # no size qualifies
        size = result.suggest_size()
        text = f"Suggested size: {size}"
        chart.line(
            sizes[size], values[size], "o", color=VERMILION, ms=12, mfc="none", mew=1.6, label=text
        )
    chart.legend("best" if values.iloc[-1] < values[0] else "lower right")

    if by_cost:
        ax.margins(x=0.06, y=0.08)
        # The last size in each stretch of the axis that has room for a number.
        stretches = (sizes - sizes[0]) * width // (2 * _POINTS_A_NAME * (np.ptp(sizes) or 1))
        for at in stretches.drop_duplicates(keep="last").index:
            place = sizes[at], values[at]
            ax.annotate(str(at), place, (7, -11), textcoords="offset points", fontsize="small")
        return chart.name_axes("Cost (the numbers are sizes)", title)
    margin = max(0.5, 0.02 * len(table))
    ax.set_xlim(-margin, len(table) - 1 + margin)
    if roomy and result.ranking:
        names = short_names(terms, 22 if height > 200 else 12)
        ticks = ["0", *(f"{name} ({size})" for size, name in enumerate(names, 1))]
        steep = width / len(table) < 1.5 * _POINTS_A_NAME
        ax.set_xticks(sizes, ticks, fontsize="small", **LITERAL)
        for label in ax.get_xticklabels():
            label.set(rotation=60 if steep else 40, rotation_mode="anchor", ha="right", va="center")
        ax.tick_params(axis="x", pad=6)
    else:
        ax.xaxis.set_major_locator(whole_ticks())
    return chart.name_axes("Size (terms)", title)
