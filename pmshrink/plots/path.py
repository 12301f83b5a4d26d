"""The plot of the KL divergence that is left at each size."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, PercentFormatter

from pmshrink._base.options import fraction, whole_number
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    BLUE,
    GREY,
    GUIDE,
    VERMILION,
    Chart,
    whole_ticks,
)
from pmshrink.plots.names import short_name
from pmshrink.plots.point_labels import label_points
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.selection import Selection
from pmshrink.submodel import Submodel

_STYLES = {"Positive": (VERMILION, "^"), "Negative": (BLUE, "v"), "No single sign": (GREY, "s")}


def plot_path(
    result: Selection,
    ax: Axes | None = None,
    *,
    max_labels: int = 10,
    explained: float = 0.8,
    cause: Any = None,
    labels: LabelMap = None,
) -> Axes:
    """Plot the KL divergence from the reference against the submodel's size.

    A point's colour and marker give the sign of its term's coefficient as it enters. A term with
    several columns, such as a spline, has no single sign, and nor has one for several classes.
    After validation, a shaded area gives the share of the full model's gain that each size keeps
    on new rows, on the right-hand axis.

    Parameters
    ----------
    result : Selection
        A selection, which need not be validated.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    max_labels : int
        How many of the first terms to name. Small axes hold fewer.
    explained : float
        Mark the first size that removes this share of the KL at size 0.
    cause : label, optional
        With competing risks, the cause whose coefficients give the signs; by default the event.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require(result, "plot_path", Selection)
    labelled = whole_number("max_labels", max_labels, minimum=0)
    explained = fraction("explained", explained)
    table, names = result.table, Labels(labels, result.design).terms(result.ranking)
    kl, last = table["kl"].to_numpy(), len(table) - 1
    sizes = np.arange(last + 1)
    signs = [_sign_of_last(result.submodel(size), cause) for size in range(1, last + 1)]
    of_cause = short_name(result.submodel(last).effect_tables(cause, Labels(labels)).cause, 20)

    chart = Chart(ax, height=4.8)
    ax, size = chart.ax, 6.5 if last <= 40 else 4
    chart.line(sizes, kl, "o-", color=GREY, linewidth=1, markersize=size - 1, markevery=[0])
    for sign, (colour, marker) in _STYLES.items():
        if at := [step for step, found in enumerate(signs, 1) if found == sign]:
            label = f"{sign} for {of_cause}" if of_cause else sign
            chart.line(at, kl[at], marker, color=colour, markersize=size, label=label)

    margin, top = 0.03 * max(last, 1), kl.max() if kl.max() > 0 else 1.0
    ax.set(xlim=(-margin, max(last, 1) + margin), ylim=(-0.03 * top, 1.05 * top))
    if "gain_kept" in table and kl[0] > 0:
        chart.entries.append(_shade_new_rows(ax, table["gain_kept"].to_numpy(), kl[0]))
    _mark(chart, kl, explained, np.flatnonzero(table["explained"] >= explained))
    legend = chart.legend("upper right", ncols=1 + (len(chart.entries) > 2))

    points = np.column_stack([sizes, kl]).astype(float)[1 : labelled + 1]
    colours = [_STYLES[sign][0] for sign in signs]
    headroom = legend.get_window_extent().height * 72 / ax.figure.dpi
    label_points(ax, points, names, colours, headroom)
    # The axis may run on past the path to hold labels, but its ticks don't.
    ticks = whole_ticks().tick_values(0, max(last, ax.get_xlim()[1]))
    ax.xaxis.set_major_locator(FixedLocator([tick for tick in ticks if 0 <= tick <= last]))
    return chart.name_axes("Size (terms)", "KL (nats per observation)")


def _shade_new_rows(ax: Axes, gain_kept: np.ndarray, first_kl: float) -> tuple[Artist, str]:
    """Draw the gain that is lost on new rows, as a pale area that labels stay readable on.

    It is scaled to start where the KL does, so that one axis of shares serves both.
    """
    lost = first_kl * (1 - gain_kept)
    area = ax.fill_between(range(len(lost)), lost, facecolor="0.93", edgecolor="0.7", zorder=0)
    to_share, to_kl = (lambda kl: 1 - kl / first_kl), (lambda share: first_kl * (1 - share))
    shares = ax.secondary_yaxis("right", (to_share, to_kl))
    shares.set_yticks(np.linspace(0, 1, 11))
    shares.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    shares.set_ylabel("Share of the full model's gain kept")
    return area, "On new rows"


def _sign_of_last(submodel: Submodel, cause: Any) -> str:
    means = submodel.effect_tables(cause).slopes[:, submodel.design.starts[-2] :].mean(axis=0)
    if means.size > 1 or not means.any():
        return "No single sign"
    return "Positive" if means.item() > 0 else "Negative"


def _mark(chart: Chart, kl: np.ndarray, explained: float, reaching: np.ndarray) -> None:
    """Mark the KL at which a share is `explained`, as far as the first size `reaching` it."""
    level, share = (1 - explained) * kl[0], f"{100 * explained:g}% explained"
    (left, right), bottom = chart.ax.get_xlim(), chart.ax.get_ylim()[0]
    if not len(reaching):
        chart.line([left, right], [level, level], "--", label=f"{share}: not reached", **GUIDE)
    else:
        size, text = reaching[0], f"{share} at size {reaching[0]}"
        chart.line([left, size, size], [level, level, bottom], "--", label=text, **GUIDE)
