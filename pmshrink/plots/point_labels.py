"""Labels for the points of a falling curve, which can't overlap it or each other.

The space above and to the right of each point is empty, so each label goes there, on a line of
its own. Heights are settled when the figure is drawn, since a layout or a window may resize it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from pmshrink._base.arrays import Floats
from pmshrink.plots.chart import size_in_points
from pmshrink.plots.names import LITERAL, short_names

_RIGHT, _UP = 10.0, 10.0  # from a point to its label, in points
_LINE_SPACING = 1.4
_MOST_HEIGHT, _MOST_WIDTH = 0.7, 0.45  # the shares of the axes that labels may take


def label_points(
    ax: Axes, points: Floats, names: Sequence[str], colours: Sequence[str], headroom: float
) -> None:
    """Label as many of the first points (x, y) as fit, and widen the limits to hold the labels.

    `headroom` points stay free at the top.
    """
    width, height = size_in_points(ax)
    font = FontProperties(size="small").get_size_in_points()
    line = _LINE_SPACING * font
    count = min(len(points), int(_MOST_HEIGHT * (height - headroom - _UP) / line))
    if count < 1:
        return
    points = points[:count]
    texts = short_names(names[:count], int(np.clip(_MOST_WIDTH * width / (0.6 * font), 9, 32)))
    widths = np.empty(count)
    for at, (point, text) in enumerate(zip(points, texts, strict=True)):
        label = ax.annotate(
            text,
            tuple(point),
            xytext=(0, 0),
            textcoords=partial(_anchor, ax, points[at:], line),
            color=colours[at],
            fontsize=font,
            va="center",
            arrowprops={
                "arrowstyle": "-",
                "color": "0.7",
                "linewidth": 0.6,
                "relpos": (0, 0.5),
                "patchA": None,
                "shrinkA": 0,
                "shrinkB": 3,
            },
            in_layout=False,
            **LITERAL,
        )
        widths[at] = Text.get_window_extent(label).width * 72 / ax.figure.dpi

    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    # The furthest that each point may lie across and up, as shares of the axes.
    across = np.maximum(1 - (_RIGHT + widths + font) / width, 0.1)
    up = 1 - (headroom + _UP + line * np.arange(1, count + 1)) / height
    ax.set_xlim(left, max(right, left + ((points[:, 0] - left) / across).max()))
    ax.set_ylim(bottom, max(top, bottom + ((points[:, 1] - bottom) / up).max()))


def _anchor(ax: Axes, points: Floats, line: float, renderer: object) -> Affine2D:
    """Place the first point's label above that point, and above the labels of all later ones."""
    pixels, per_point = ax.transData.transform(points), ax.figure.dpi / 72
    y = (pixels[:, 1] + per_point * line * np.arange(len(points))).max()
    return Affine2D().translate(pixels[0, 0] + per_point * _RIGHT, y + per_point * _UP)
