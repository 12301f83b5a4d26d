"""Shrinkage factors beside the coefficients."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from mpl_toolkits.axes_grid1 import make_axes_locatable

from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    GREY,
    GUIDE,
    VERMILION,
    Chart,
    interval_label,
    show_nothing,
)
from pmshrink.plots.names import LITERAL, short_name, short_names
from pmshrink.plots.rows import RowChart, draw_intervals, rows_that_fit, stripe
from pmshrink.plots.steps import effects_per, step_label
from pmshrink.results.effects.rows import EffectRows
from pmshrink.results.report.labels import LabelMap, Labels


def plot_shrinkage(
    result: Fit,
    ax: Axes | None = None,
    *,
    alpha: float = 0.05,
    max_rows: int = 25,
    cause: Any = None,
    labels: LabelMap = None,
) -> Axes:
    """Plot each penalized coefficient's shrinkage factor, beside its size per SD or per level.

    The least shrunk come first. Those beyond `max_rows` share the last row, with a tick each. A
    multinomial model shows each column's largest contrast with the first class.

    Parameters
    ----------
    result : Fit
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure. Its space is divided between the two panels.
    alpha : float
        The probability outside each coefficient's interval.
    max_rows : int
        The most coefficients to name. Small axes hold fewer.
    cause : label, optional
        With competing risks, the cause whose coefficients are shown; by default the event. The
        shrinkage factor is that of all causes together.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
        The panel of shrinkage factors. That of coefficients is ``ax.figure.axes[-1]``.
    """
    require(result, "plot_shrinkage", Fit)
    most = rows_that_fit(ax, max_rows)
    # The prior shrinks each of a spline's columns by itself.
    by_column = EffectRows.by_column(result.design)
    effects = effects_per(result, by_column, "auto", False, alpha, cause=cause)
    of_cause = short_name(result.effect_tables(cause, Labels(labels)).cause)
    effects = effects.iloc[np.argsort(-effects["estimate"].abs(), kind="stable")]
    effects.index = effects.index.get_level_values(-1)
    is_lesser = effects.index.duplicated()  # than another class's contrast of the same column
    table = effects[~is_lesser].join(result.kappa, how="inner")
    # A ridge shrinks all coefficients alike, so their sizes break the ties.
    size = pd.Series(result.column_sizes, result.design.column_names)[table.index]
    table = table.iloc[np.lexsort((-size, table["kappa"].round(6)))]
    named = len(table) if len(table) == most + 1 else most
    shown, rest = table.iloc[:named], table.iloc[named:]
    names = Labels(labels, result.design).columns(shown.index)
    names += [f"{len(rest):,} others"] if len(rest) else []

    if not names:
        return show_nothing(ax, "No coefficient is penalized")
    ax = RowChart(ax, short_names(names), 8.0).ax
    beside = make_axes_locatable(ax).append_axes("right", "110%", pad=0.25, sharey=ax)
    rows = np.arange(len(shown), dtype=float)
    ax.plot(shown["kappa"], rows, "D", color=VERMILION, markersize=4.5)
    draw_intervals(Chart(beside), shown, rows)
    beside.axvline(0, **GUIDE)
    for panel, column in ((ax, "kappa"), (beside, "estimate")):
        stripe(panel, [1] * len(names))
        if len(rest):
            panel.plot(rest[column], np.full(len(rest), len(shown)), "|", color=GREY, alpha=0.5)
    kappa = "kappa, over all causes" if of_cause else "kappa"
    ax.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1], xlabel=f"{kappa}\n(1 = shrunk to 0)")
    what = "Largest contrast" if is_lesser.any() else "Coefficient"
    what += f" for {of_cause}" if of_cause else ""
    beside.set_xlabel(f"{what} ({interval_label(alpha)})\n{step_label(table['per'])}", **LITERAL)
    beside.tick_params(axis="y", left=False, labelleft=False)
    for side, spine in ax.spines.items():
        beside.spines[side].set_visible(spine.get_visible())
    return ax
