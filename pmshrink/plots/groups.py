"""The plot of a model's group effects."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink._base.options import fraction, one_of
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    BLUE,
    GUIDE,
    Chart,
    interval_label,
    show_nothing,
)
from pmshrink.plots.names import short_name, short_names
from pmshrink.plots.rows import RowChart, draw_intervals, rows_that_fit, stripe
from pmshrink.results.classes import cause_position, class_option, class_position, with_cause
from pmshrink.results.report.figures import significant
from pmshrink.results.report.labels import LabelMap, Labels, labelled_column
from pmshrink.results.report.tables import central_intervals
from pmshrink.submodel import Submodel


def plot_group_effects(
    result: Fit | Submodel,
    ax: Axes | None = None,
    *,
    term: str | None = None,
    alpha: float = 0.05,
    max_rows: int = 50,
    of_class: Any = None,
    cause: Any = None,
    labels: LabelMap = None,
) -> Axes:
    """Plot each group's effect on the linear predictor with its interval, highest first.

    Parameters
    ----------
    result : Fit or Submodel
        A model with group effects.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    term : str, optional
        Which group term, as `group_effects` names it: ``"centre"`` for intercepts, or
        ``"dose | centre"`` for how far each slope lies from the mean slope. By default the first.
    alpha : float
        The probability outside each interval.
    max_rows : int
        The most groups to name. More are all drawn, by rank. Small axes name fewer.
    of_class : label, optional
        For a multinomial model, the class whose effects are shown; by default the first.
    cause : label, optional
        With competing risks, the cause whose effects are shown; by default the event.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_group_effects", Fit, Submodel)
    family, names = with_cause(result.family, cause), Labels(labels, result.design)
    block, at = result.sparse_block, cause_position(family)
    term = block.names[0] if term is None else one_of("term", term, list(block.names))
    most, alpha = rows_that_fit(ax, max_rows), fraction("alpha", alpha)
    class_option([family], "of_class", of_class)
    if not result.parameters.has_known_groups:
        return show_nothing(ax, "This submodel is for new groups only")
    place = list(block.names).index(term)
    # Each cause has SDs of its own, after those of the cause before.
    sd = float(result.group_sd.iloc[:, at * len(block.names) + place].mean())
    grouping, slope = block.grouping_names[place], block.slope_names[place]
    draws, quantity = result.group_effects[term], family.link_label
    if family.axis.labels:
        at = at if of_class is None else class_position(family, of_class, "of_class")
        draws = draws[own := family.axis.labels[at]]
        quantity += f" of {short_name(names.level(labelled_column(result.outcome), own))}"
    ends = central_intervals(draws.to_numpy(), alpha)
    table = pd.DataFrame(ends, draws.columns, ["lower", "upper"]).assign(estimate=draws.mean())
    table = table.sort_values("estimate", ascending=False, kind="stable")

    rows, label = np.arange(len(table)), short_name(names.variable(grouping))
    if len(table) <= most:
        chart: Chart = RowChart(ax, short_names(names.level(grouping, x) for x in table.index))
        draw_intervals(chart, table, rows)
        stripe(chart.ax, [1] * len(table))
    else:
        chart, label = Chart(ax, height=5.5), f"{label}, by rank"
        lower, upper, estimate = table.to_numpy().T
        chart.ax.fill_betweenx(rows + 1, lower, upper, step="mid", color=BLUE, alpha=0.3, lw=0)
        chart.line(estimate, rows + 1, color=BLUE)
        chart.ax.set_ylim(len(table) + 0.5, 0.5)
    for x, dash in (0, "-"), (-sd, "--"), (sd, "--"):
        chart.ax.axvline(x, linestyle=dash, **GUIDE)
    chart.key(f"± SD ({significant(sd, 2)})", linestyle="--", **GUIDE)
    chart.legend("lower right")
    what = f"Effect on the {quantity}"
    if slope is not None:
        what = f"Slope of the {quantity} on {short_name(names.column(slope))},\n"
        what += "less the mean slope"
    return chart.name_axes(f"{what} ({interval_label(alpha)})", label)
