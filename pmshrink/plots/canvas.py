"""Axes, colours and legends that all plots share."""

from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from pmshrink._base.interrupts import whole_imports
from pmshrink.plots.names import LITERAL

# Okabe and Ito's colours, less the yellow. Each use adds a marker or a dash, for print.
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#595959"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 1}
#: Positive means that differ by this factor get a log axis.
WIDE_RANGE = 30


@whole_imports()
def axes_for(ax: Axes | None, width: float = 7.0, height: float = 4.4) -> Axes:
    """Return the user's axes, or else those of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    require_axes(ax)
    return ax


def require_axes(ax: object) -> None:
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")


def size_in_points(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> Legend:
    handles, labels = zip(*entries, strict=True)
    legend = ax.legend(handles, labels, fontsize="small", **{"frameon": False} | options)
    for text in legend.get_texts():
        text.set(**LITERAL)
    return legend


def add_legend_beside(
    ax: Axes, entries: Sequence[tuple[Artist, str]], title: str | None = None, **options: Any
) -> None:
    """Put the legend to the right of the axes, for a plot that may fill any corner."""
    options |= {"title": title, "title_fontsize": "small", "alignment": "left"}
    add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), **options)


def interval_label(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"


def whole_ticks() -> MaxNLocator:
    return MaxNLocator(nbins="auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def plain_log_ticks(axis: Axis) -> None:
    """Label a log axis with plain numbers, such as 0.1 and 10, in place of powers."""
    axis.set_major_formatter(FuncFormatter(lambda value, position: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def is_drawable(ratios: Any) -> Any:
    """Test which ratios fit a log axis without overflowing Matplotlib's ticks. NaN passes."""
    return ~((ratios < 1e-100) | (ratios > 1e100))


def ratio_axis(ax: Axes, which: Literal["x", "y"]) -> None:
    """Give an axis a log scale, with plain ticks that suit the ratios already drawn."""
    (ax.set_xscale if which == "x" else ax.set_yscale)("log")
    axis, (low, high) = (ax.xaxis, ax.get_xlim()) if which == "x" else (ax.yaxis, ax.get_ylim())
    if high / low < 8:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high / low < 300:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    plain_log_ticks(axis)
    axis.set_minor_locator(NullLocator())


def show_nothing(ax: Axes, reason: str) -> Axes:
    """Write on empty axes why there is nothing to draw, as when a selection keeps no term."""
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax
