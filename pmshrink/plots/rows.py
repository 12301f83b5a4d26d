"""Plots with a named row for each coefficient or term."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from pmshrink.plots.canvas import COLOURS, MARKERS, axes_for, size_in_points
from pmshrink.plots.names import LITERAL, short_names

_SMALLEST_FONT = 7.0
_MOST_INCHES = 200  # Matplotlib's raster images can't be much taller


def axes_for_rows(
    ax: Axes | None, rows: int, series: int = 1, width: float = 7.0, lines: int = 1
) -> Axes:
    """Get axes in which each row has room for `series` intervals and a name of `lines` lines."""
    height = 1.2 + max(rows, 3) * max(0.06 + 0.18 * lines, 0.1 + 0.09 * series)
    return axes_for(ax, width, min(height, _MOST_INCHES))


def rows_that_fit(ax: Axes | None, most: int) -> int:
    """Limit `most` to the rows that the user's axes can name legibly. A new figure just grows."""
    if not isinstance(ax, Axes):
        return most
    return max(1, min(most, int(size_in_points(ax)[1] / (1.3 * _SMALLEST_FONT))))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label the rows, from the top down, with these names shortened to fit."""
    label_rows(ax, short_names(names))


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label the rows, from the top down, with texts as they are. A text may have several lines."""
    pitch = size_in_points(ax)[1] / len(names) / max(name.count("\n") + 1 for name in names)
    size = min(FontProperties(size="medium").get_size_in_points(), pitch / 1.3)
    ax.set_yticks(range(len(names)), names, fontsize=size, **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def stripe_rows(ax: Axes, count: int) -> None:
    for row in range(0, count, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0, zorder=0)


def draw_intervals(ax: Axes, effects: pd.DataFrame, rows: ArrayLike, series: int = 0) -> Line2D:
    colour, marker = COLOURS[series % len(COLOURS)], MARKERS[series % len(MARKERS)]
    ax.hlines(rows, effects["lower"], effects["upper"], color=colour, linewidth=1.5)
    return ax.plot(effects["estimate"], rows, marker, color=colour, markersize=4.5)[0]
