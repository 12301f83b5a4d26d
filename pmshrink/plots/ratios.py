"""Axes for odds, rate and hazard ratios."""

from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from pmshrink.plots.canvas import plain_log_ticks


def is_drawable(ratios: Any) -> Any:
    """Matplotlib's ticks overflow beyond these. A missing end of an interval does no harm."""
    return ~((ratios < 1e-100) | (ratios > 1e100))


def ratio_axis(ax: Axes, which: Literal["x", "y"]) -> None:
    """A log scale with plain numbers, to suit what is drawn already."""
    (ax.set_xscale if which == "x" else ax.set_yscale)("log")
    axis, (low, high) = (ax.xaxis, ax.get_xlim()) if which == "x" else (ax.yaxis, ax.get_ylim())
    if high / low < 8:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high / low < 300:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    plain_log_ticks(axis)
    axis.set_minor_locator(NullLocator())
