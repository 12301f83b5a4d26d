"""Held-out performance against size."""

from contextlib import suppress

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pmshrink.plots.arguments import require_validated
from pmshrink.plots.canvas import (
    BLUE,
    GUIDE,
    VERMILION,
    add_legend,
    axes_for,
    size_in_points,
    whole_ticks,
)
from pmshrink.plots.names import LITERAL, short_names
from pmshrink.selection import Selection

_POINTS_A_NAME = 14


def plot_performance(result: Selection, ax: Axes | None = None) -> Axes:
    """Each size's held-out elpd less the reference's, with one standard error either side.

    The suggested size is ringed. Where there is room, each size is named by the term that enters
    the full-data path there.

    Parameters
    ----------
    result : Selection
        A validated one.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_validated(result, "plot_performance")
    table = result.table
    sizes, difference, error = table.index, table["elpd_diff"], table["elpd_diff_se"]

    ax = axes_for(ax, height=4.8)
    width, height = size_in_points(ax)
    roomy = width / len(table) >= _POINTS_A_NAME
    (line,) = ax.plot(sizes, difference, "o-", color=BLUE, lw=1, markersize=4.5 if roomy else 2.5)
    ax.vlines(sizes, difference - error, difference + error, color=BLUE, lw=1.3 if roomy else 0.6)
    entries: list[tuple[Artist, str]] = [
        (ax.axhline(0, linestyle="--", **GUIDE), "Reference"),
        (line, "Submodel, ± 1 SE"),
    ]
    with suppress(ValueError):  # no size qualifies
        size = result.suggest_size()
        (ring,) = ax.plot(size, difference[size], "o", color=VERMILION, ms=12, mfc="none", mew=1.6)
        entries.append((ring, f"Suggested size: {size}"))
    add_legend(ax, entries, loc="best" if difference.iloc[-1] < difference[0] else "lower right")

    margin = max(0.5, 0.02 * len(table))
    ax.set_xlim(-margin, len(table) - 1 + margin)
    if roomy and result.ranking:
        names = short_names(result.ranking, 22 if height > 200 else 12)
        labels = ["0", *(f"{name} ({size})" for size, name in enumerate(names, 1))]
        steep = width / len(table) < 1.5 * _POINTS_A_NAME
        ax.set_xticks(sizes, labels, fontsize="small", **LITERAL)
        for label in ax.get_xticklabels():
            label.set(rotation=60 if steep else 40, rotation_mode="anchor", ha="right", va="center")
        ax.tick_params(axis="x", pad=6)
    else:
        ax.xaxis.set_major_locator(whole_ticks())
    method = "LOO" if result.validation == "loo" else "K-fold"
    ax.set(xlabel="Size (terms)", ylabel=f"elpd difference ({method})")
    return ax
