"""Writing a plot to a file that is fit to print."""

import os
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmshrink._base.atomic import replacing
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import as_path, positive

_FORMATS = "png", "tif", "tiff", "jpg", "jpeg", "pdf", "svg", "eps"
_MOST_PIXELS = 250_000_000  # a gigabyte while it is drawn


def save_plot(plot: Any, path: str | os.PathLike[str], *, dpi: float = 300) -> None:
    """Write a plot's figure to a file, and close its window.

    A file that is already there is replaced, but only once the new one is whole.

    Parameters
    ----------
    plot : matplotlib.axes.Axes, array of them, or matplotlib.figure.Figure
        What a ``plot_`` function returned.
    path : str or path
        Its suffix gives the format: png, tif, jpg, pdf, svg or eps.
    dpi : float
        Dots per inch.
    """
    figure, dpi = _figure_of(plot), positive("dpi", dpi)
    file = as_path(path)
    if (suffix := file.suffix[1:].lower()) not in _FORMATS:
        raise ValueError(f"path {str(path)!r} must end in one of .{', .'.join(_FORMATS)}.")
    if figure.get_size_inches().prod() * dpi**2 > _MOST_PIXELS:
        raise ValueError(f"At dpi={dpi:g} this figure has over {_MOST_PIXELS:,} pixels. Lower dpi.")
    # Left to itself, Pillow doesn't compress a TIFF.
    options = {"pil_kwargs": {"compression": "tiff_lzw"}} if suffix.startswith("tif") else {}
    with replacing(file) as stream:
        figure.savefig(stream, format=suffix, dpi=dpi, **options)  # type: ignore[arg-type]
    if figure.canvas.manager is not None:
        with whole_imports():
            from matplotlib import pyplot

        pyplot.close(figure)


def _figure_of(plot: Any) -> Figure:
    if isinstance(plot, Figure):
        return plot
    parts = np.ravel(plot) if isinstance(plot, np.ndarray | list | tuple) else [plot]
    if not len(parts) or not all(isinstance(part, Axes) for part in parts):
        raise TypeError(
            f"save_plot takes what a plot_ function returned, not {type(plot).__name__}, as in "
            'save_plot(plot_roc(evaluation), "roc.png").'
        )
    figures = {part.figure.figure for part in parts}  # past any subfigure
    if len(figures) > 1:
        raise ValueError(f"These axes are in {len(figures)} figures. Save each to its own file.")
    return figures.pop()
