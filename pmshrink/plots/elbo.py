"""The ELBO of each run of ADVI."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink._base.options import flag
from pmshrink.fit import Fit
from pmshrink.plots.arguments import labelled_results
from pmshrink.plots.chart import (
    Chart,
    look,
    whole_ticks,
)
from pmshrink.plots.names import short_names


def plot_elbo(result: Any, ax: Axes | None = None, *, zoom: bool = True) -> Axes:
    """Plot each ADVI run's ELBO against the iteration, with a band of two standard errors.

    Parameters
    ----------
    result : Fit, or a dict or list of them
        Fits by ADVI. Of several, each has one colour and dash for all its runs.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    zoom : bool
        Show the range where the runs settle, not their far lower starts.

    Returns
    -------
    matplotlib.axes.Axes
    """
    labels, fits = labelled_results(result, "plot_elbo", Fit)
    histories, zoom = [fit.elbo for fit in fits], flag("zoom", zoom)
    chart, runs, lone = Chart(ax), [], labels[0] is None
    for number, (fit, name) in enumerate(zip(fits, short_names(labels), strict=True)):
        for at, (run, points) in enumerate(histories[number].groupby("run")):
            points = points[np.isfinite(points["elbo"])]
            x, elbo, error = points["iteration"], points["elbo"], 2 * points["elbo_se"]
            style = look(run if lone else number) | {"marker": "o", "markevery": slice(-1, None)}
            label = _run_label(fit, run) if lone else None if at else name
            chart.curve(x, elbo, elbo - error, elbo + error, shade=0.08, label=label, **style)
            if len(points) and _status(fit, run) != "nan":
                runs.append(points)
    if zoom and runs:
        chart.ax.set_ylim(_settled_range(runs))
    chart.ax.set_xlim(left=0)
    chart.ax.xaxis.set_major_locator(whole_ticks())
    chart.ax.ticklabel_format(axis="y", useOffset=False)
    chart.legend("lower right", ncols=1 + len(chart.entries) // 9)
    return chart.name_axes("Iteration", "ELBO")


def _status(fit: Fit, run: int) -> str:
    return str(fit.posterior.diagnostics["status"][run])


def _run_label(fit: Fit, run: int) -> str:
    remarks = ["best"] if run == fit.posterior.diagnostics["best_run"] else []
    if (status := _status(fit, run)) != "converged":
        remarks.append("went to NaN" if status == "nan" else "not converged")
    return f"Run {run}" + (f" ({', '.join(remarks)})" if remarks else "")


def _settled_range(runs: list[pd.DataFrame]) -> tuple[float, float]:
    """Find y limits that hold each run's end and most of its second half, with room below."""
    late = [points.iloc[len(points) // 2 :] for points in runs]
    low = min(min(points["elbo"].quantile(0.2), points["elbo"].iloc[-1]) for points in late)
    high = max(points["elbo"].max() for points in runs)
    # A view only as tall as the noise would make settled runs look wild.
    span = max(2.0, high - low, 20 * pd.concat(late)["elbo_se"].median())
    return low - span, high + 0.25 * span
