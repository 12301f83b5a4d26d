"""The axes, looks, ticks and legends that all plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from pmshrink._base.interrupts import whole_imports
from pmshrink.plots.names import LITERAL, short_names

# Okabe and Ito's colours, less the yellow. Each use adds a marker or a dash, for print.
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#595959"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 1}
#: Positive means that differ by this factor get a log axis.
WIDE_RANGE = 30
_POINTS_A_LETTER = 5.5


def look(colour: int, shape: int | None = None) -> dict[str, Any]:
    """Style the series of this number. `shape` numbers its dash and marker, if those differ."""
    shape = colour if shape is None else shape
    return {
        "color": COLOURS[colour % len(COLOURS)],
        "linestyle": DASHES[shape % len(DASHES)],
        "marker": MARKERS[shape % len(MARKERS)],
        "markersize": 5,
        "zorder": 3,
    }


class Chart:
    """A plot on the user's axes, or else on a new figure of this size in inches.

    Whatever is drawn with a `label` gets an entry in the `legend`. All text is shown literally.
    """

    def __init__(self, ax: Axes | None, width: float = 7.0, height: float = 4.4) -> None:
        require_axes(ax)
        self.ax = ax or new_panels(1, 1, width, height)[0]
        self.entries: list[tuple[Artist, str]] = []

    def line(self, *data: Any, label: str | None = None, **style: Any) -> None:
        """Draw as Matplotlib's `plot` does."""
        self._enter(self.ax.plot(*data, **style)[0], label)

    def curve(self, x: Any, y: Any, *band: Any, shade: float = 0.16, **style: Any) -> None:
        """Draw a curve of some `look`, in any band. It has markers only with `markevery`."""
        if band:
            self.ax.fill_between(x, *band, color=style["color"], alpha=shade, lw=0, zorder=2.1)
        self.line(x, y, **style | ({} if style.get("markevery") else {"marker": ""}))

    def points(self, x: Any, y: Any, lower: Any, upper: Any, **style: Any) -> None:
        """Draw points of some `look`, with their intervals."""
        self.ax.vlines(x, lower, upper, color=style["color"], zorder=style["zorder"])
        self.line(x, y, **style | {"linestyle": ""})

    def level(self, y: float, label: str | None = None, **style: Any) -> None:
        """Draw a guide across the axes."""
        self._enter(self.ax.axhline(y, **GUIDE, **style), label)

    def key(self, label: str, **style: Any) -> None:
        """Add an entry to the legend alone."""
        self._enter(Line2D([], [], **style), label)

    def legend(self, loc: Any = None, title: str | None = None, **options: Any) -> Legend:
        """Add the legend at `loc`, or else to the right, for a plot that may fill any corner."""
        if loc is None:
            options |= {"bbox_to_anchor": (1, 1), "alignment": "left"}
        options |= {"fontsize": "small", "title_fontsize": "small", "frameon": False}
        handles, labels = zip(*self.entries, strict=True)
        legend = self.ax.legend(handles, labels, loc=loc or "upper left", title=title, **options)
        for text in legend.get_texts():
            text.set(**LITERAL)
        return legend

    def name_axes(self, x: str, y: str = "") -> Axes:
        """Label both axes, which ends a plot, and return them."""
        self.ax.set_xlabel(x, **LITERAL)
        self.ax.set_ylabel(y, **LITERAL)
        return self.ax

    def name_levels(self, names: Sequence[str]) -> None:
        """Name the places 0, 1, 2... across. Names are wrapped, or slanted if words don't fit."""
        texts = short_names(names, 24)
        room = max(1, int(size_in_points(self.ax)[0] / _POINTS_A_LETTER / len(texts)))
        is_crowded = any(len(word) > room for text in texts for word in text.split())
        texts = texts if is_crowded else [textwrap.fill(text, room) for text in texts]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        self.ax.set_xticks(range(len(texts)), texts, **LITERAL, **(slant if is_crowded else {}))
        self.ax.set_xlim(-0.5, len(texts) - 0.5)

    def log_scale(self, which: Literal["x", "y"]) -> None:
        """Give an axis a log scale, with plain ticks that suit the values already drawn."""
        self.ax.set(**{f"{which}scale": "log"})
        axis = self.ax.xaxis if which == "x" else self.ax.yaxis
        low, high = self.ax.get_xlim() if which == "x" else self.ax.get_ylim()
        if high / low < 8:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        elif high / low < 300:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        plain_log_ticks(axis)
        axis.set_minor_locator(NullLocator())

    def _enter(self, artist: Artist, label: str | None) -> None:
        if label is not None:
            self.entries.append((artist, label))


@whole_imports()
def new_panels(count: int, columns: int, width: float, height: float) -> list[Axes]:
    """Make a figure of this size in inches, with `count` panels that share their y axis."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, height), layout="constrained")
    rows = -(-count // columns)
    axes: list[Axes] = []
    for at in range(count):
        axes.append(figure.add_subplot(rows, columns, at + 1, sharey=axes[0] if axes else None))
        axes[-1].spines[["top", "right"]].set_visible(False)
        axes[-1].tick_params(labelleft=at % columns == 0)
    return axes


def require_axes(ax: object) -> None:
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")


def size_in_points(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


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


def show_nothing(ax: Axes | None, reason: str) -> Axes:
    """Write on empty axes why there is nothing to draw, as when a selection keeps no term."""
    ax = Chart(ax, height=1.9).ax
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax
