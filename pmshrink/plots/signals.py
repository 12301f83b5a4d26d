"""Which sets of terms hold an effect, and how the chance is shared within each."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    BLUE,
    GREY,
    VERMILION,
    show_nothing,
)
from pmshrink.plots.names import short_names
from pmshrink.plots.rows import RowChart, rows_that_fit, stripe
from pmshrink.results.report.labels import LabelMap, Labels

#: A bar's legend entry and look, by the sign of its term's effect.
_STYLES: dict[int, tuple[str, dict[str, Any]]] = {
    1: ("Positive effect", {"facecolor": VERMILION}),
    -1: ("Negative effect", {"facecolor": BLUE, "hatch": "///"}),
    0: ("No single sign", {"facecolor": GREY, "hatch": ".."}),
}
_MOST_MEMBERS = 8


def plot_signals(
    result: Fit,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    max_rows: int = 40,
    labels: LabelMap = None,
) -> Axes:
    """Plot the sets of :meth:`pmshrink.Fit.signals`, with each member's chance of an effect.

    With competing risks, an effect on any cause counts. A term is shown with the cause on which
    its effect is largest, and with that effect's sign.

    Parameters
    ----------
    result : Fit
        A fit under a horseshoe prior.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    level : float
        The least probability that a set holds an effect.
    max_rows : int
        The most terms to show, and at most eight of one set. Small axes hold fewer.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_signals", Fit)
    room = rows_that_fit(ax, max_rows)
    signals = result.signals(level, labels=labels)
    shown = signals.groupby("signal").head(_MOST_MEMBERS).head(room).reset_index(drop=True)
    if shown.empty:
        return show_nothing(ax, f"No set of terms has an effect with {level:.0%} probability")
    names = short_names(shown["term"])
    if (axis := result.family.axis).is_separate:
        causes = short_names(Labels(labels).predictors(result.outcome), 20)
        largest = [causes[axis.labels.index(label)] for label in shown[axis.dims[0]]]
        names = [f"{name} ({cause})" for name, cause in zip(names, largest, strict=True)]
    chart = RowChart(ax, names)
    ax, signs = chart.ax, np.sign(shown["effect"].fillna(0))
    for sign, (label, style) in _STYLES.items():
        if len(rows := shown[signs == sign]):
            bars = ax.barh(rows.index, rows["share"], 0.7, edgecolor="white", linewidth=0, **style)
            chart.entries.append((bars[0], label))
    sizes = signals["signal"].value_counts()
    for number, members in shown.groupby("signal"):
        hidden = f", {sizes[number] - len(members)} more terms" * bool(sizes[number] > len(members))
        label = f"Signal {number}: {members['probability'].iloc[0]:.0%}{hidden}"
        place, axes = (1.02, np.mean(members.index)), ("axes fraction", "data")
        ax.annotate(label, place, xycoords=axes, va="center", size="small")
    stripe(ax, shown.groupby("signal").size())
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    last, count = shown["signal"].max(), signals["signal"].max()
    some = f" (first {last} of {count} signals)" if last < count else ""
    ax.set(xlim=(0, 1), xlabel=f"Probability that the term itself has an effect{some}")
    chart.legend("lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax
