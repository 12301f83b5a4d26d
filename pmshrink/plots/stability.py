"""How often the repeated searches chose each term."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from pmshrink._base.options import flag, whole_number
from pmshrink.plots.arguments import require_validated
from pmshrink.plots.chart import (
    GUIDE,
    VERMILION,
    show_nothing,
    size_in_points,
    whole_ticks,
)
from pmshrink.plots.names import short_names
from pmshrink.plots.rows import RowChart, rows_that_fit
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.selection import Selection

_POINTS_A_CELL = 19  # room for "100"


def plot_stability(
    result: Selection,
    ax: Axes | None = None,
    *,
    max_size: int = 15,
    max_rivals: int = 8,
    stand_ins: bool = True,
    labels: LabelMap = None,
) -> Axes:
    """Plot the share of held-out rows or folds whose search had chosen each term by each size.

    The ranking's terms come first, each outlined at the size where it enters. A term's close
    stand-ins count as it, and its label says how many did. A later term that is one of those is
    marked, and counts alone. Below a line are the rivals: the other terms that the repeated
    searches chose most.

    Parameters
    ----------
    result : Selection
        A validated selection.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    max_size : int
        The largest size to show. Small axes hold fewer.
    max_rivals : int
        The most rivals to show.
    stand_ins : bool
        If False, each term counts by itself.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_validated(result, "plot_stability")
    max_size = whole_number("max_size", max_size)
    max_rivals = whole_number("max_rivals", max_rivals, minimum=0)
    room = rows_that_fit(ax, max_size + max_rivals)
    sizes = min(len(result.ranking), max(1, room * max_size // (max_size + max_rivals)))
    frequencies = result.frequencies.iloc[:sizes]
    chosen = frequencies.iloc[:, sizes:].sum()
    named, stand_ins = Labels(labels, result.design), flag("stand_ins", stand_ins)
    marked, counted = _with_stand_ins(result, frequencies, named) if stand_ins else ({}, set())
    chosen = chosen.drop(list(counted), errors="ignore")
    rivals = chosen[chosen > 0].nlargest(min(max_rivals, room - sizes)).index.tolist()
    names = result.ranking[:sizes] + rivals

    if not sizes:
        return show_nothing(ax, "The path holds no terms")
    texts = short_names(marked.get(name) or named.term(name) for name in names)
    ax = RowChart(ax, texts, 7.5 if sizes > 6 else 6).ax
    shares = frequencies[names].to_numpy().T
    edges = np.arange(sizes + 1) + 0.5, np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.5)
    for row in range(sizes):
        cell = Rectangle((row + 0.5, row - 0.5), 1, 1, fill=False, clip_on=False)
        ax.add_patch(cell).set(edgecolor=VERMILION, linewidth=1.3)
    if rivals:
        ax.axhline(sizes - 0.5, **GUIDE)
    if marked:
        ax.set_ylabel("Term, + its close stand-ins")
    roomy = size_in_points(ax)[0] / sizes >= _POINTS_A_CELL * 1.25  # with the colour bar
    if roomy:
        _write_shares(ax, shares)
        ax.set_xticks(range(1, sizes + 1))
    else:
        ax.xaxis.set_major_locator(whole_ticks())
    ranked = len(result.ranking)
    ax.set_xlabel("Size (terms)" if sizes == ranked else f"Size (first {sizes} of {ranked} terms)")
    ax.spines[:].set_visible(False)
    units = "rows" if result.validation == "loo" else "folds"
    bar = ax.figure.colorbar(mesh, ax=ax, format=PercentFormatter(1), fraction=0.05, pad=0.03)
    bar.set_label(f"Share of {units}")
    return ax


def _with_stand_ins(
    result: Selection, shown: pd.DataFrame, named: Labels
) -> tuple[dict[str, str], set[str]]:
    """Add the frequencies of each term's close stand-ins to its own column of `shown`.

    Returns the labels that change, and the terms that were counted with another.
    """
    assert result.validated is not None
    labels: dict[str, str] = {}
    first_of: dict[str, str] = {}
    for term in result.ranking[: len(shown)]:
        close = result.validated.close_stand_ins.get(term, [])
        if term in first_of:
            labels[term] = f"{named.term(term)} (as {named.term(first_of[term])})"
        elif found := [other for other in close if shown[other].any()]:
            labels[term] = f"{named.term(term)} +{len(found)}"
            shown[term] = result.signal_frequencies[term]
            first_of = dict.fromkeys(found, term) | first_of
    return labels, set(first_of)


def _write_shares(ax: Axes, shares: np.ndarray) -> None:
    for row, column in zip(*np.nonzero(shares), strict=True):
        share = shares[row, column]
        text = f"{100 * share:.0f}" if share >= 0.01 else "<1"
        colour = "white" if share > 0.6 else "black"
        ax.text(column + 1, row, text, ha="center", va="center_baseline", color=colour, size=7)
