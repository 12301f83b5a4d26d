"""What a plot holds."""

import numpy as np
from matplotlib.text import Text


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def marked(ax, marker):
    """The points (x, y) that are drawn with this marker."""
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def segments(ax, number=0):
    """Segments x ends x (x, y)."""
    return np.array(ax.collections[number].get_segments())


def boxes(texts):
    """Of the text alone, without an annotation's line. Draw the figure first."""
    return [Text.get_window_extent(text) for text in texts]


def any_overlap(found):
    return any(box.count_overlaps(found[:at]) for at, box in enumerate(found))
