"""Plots with a named row for each coefficient or term."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from numpy.typing import ArrayLike

from pmshrink._base.options import whole_number
from pmshrink.plots.chart import (
    Chart,
    look,
    require_axes,
    size_in_points,
)
from pmshrink.plots.names import LITERAL

_SMALLEST_FONT = 7.0
_MOST_INCHES = 200  # Matplotlib's raster images can't be much taller


class RowChart(Chart):
    """A chart with a named row for each of `names`, from the top down. A name may be several lines.

    A new figure has room for so many `series` of intervals in each row.
    """

    def __init__(
        self, ax: Axes | None, names: Sequence[str], width: float = 7.0, series: int = 1
    ) -> None:
        lines = max(name.count("\n") + 1 for name in names)
        height = 1.2 + max(len(names), 3) * max(0.06 + 0.18 * lines, 0.1 + 0.09 * series)
        super().__init__(ax, width, min(height, _MOST_INCHES))
        pitch = size_in_points(self.ax)[1] / len(names) / lines
        size = min(FontProperties(size="medium").get_size_in_points(), pitch / 1.3)
        self.ax.set_yticks(range(len(names)), names, fontsize=size, **LITERAL)
        self.ax.set_ylim(len(names) - 0.5, -0.5)
        self.ax.tick_params(axis="y", length=0)


def rows_that_fit(ax: Axes | None, max_rows: int) -> int:
    """Limit `max_rows` to those that the user's axes can name legibly. A new figure just grows."""
    require_axes(ax)
    most = whole_number("max_rows", max_rows)
    return max(1, min(most, int(size_in_points(ax)[1] / (1.3 * _SMALLEST_FONT)))) if ax else most


def stripe(ax: Axes, sizes: Sequence[int]) -> None:
    """Shade every other run of rows, where the runs have these sizes."""
    ends = np.cumsum([-0.5, *sizes])
    for top, bottom in zip(ends[::2], ends[1::2], strict=False):
        ax.axhspan(top, bottom, color="0.5", alpha=0.08, linewidth=0, zorder=0)


def draw_intervals(
    chart: Chart, effects: pd.DataFrame, rows: ArrayLike, series: int = 0, label: str | None = None
) -> None:
    """Draw each effect's estimate and interval in its row."""
    style = look(series) | {"linestyle": ""}
    chart.ax.hlines(rows, effects["lower"], effects["upper"], color=style["color"])
    chart.line(effects["estimate"], rows, label=label, **style)
