"""The plot of the outcome as one variable changes."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import TICKUP

from pmshrink._base.arrays import Floats
from pmshrink._base.options import flag, one_or_many
from pmshrink.data.tables.columns import numbers_in
from pmshrink.families.survival import Survival
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    COLOURS,
    DASHES,
    GREY,
    Chart,
    interval_label,
    is_drawable,
    look,
    new_panels,
    require_axes,
    show_nothing,
)
from pmshrink.plots.classes import left_out_title, shown_classes
from pmshrink.plots.names import LITERAL, short_name, short_names
from pmshrink.results.effects.tables import Curves, EffectOptions
from pmshrink.results.effects.variables import shown_setting, shown_value
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.selection import Selection
from pmshrink.submodel import Submodel

_MOST_PANELS, _MOST_LEVELS, _MOST_TICKS, _LONGEST_SIDE = 16, 40, 500, 40
# Straight lines between fewer values would misstate a curve, so those are drawn as points.
_FEWEST_FOR_A_LINE = 10


class _Series(NamedTuple):
    name: str
    #: Values x (estimate, lower, upper).
    estimates: Floats
    look: dict[str, Any]


def plot_effect(
    result: Fit | Submodel | Selection,
    variable: Any = None,
    ax: Axes | None = None,
    *,
    by: Any = None,
    at: Any = None,
    average: Any = False,
    values: Any = None,
    scale: str | None = None,
    time: float | None = None,
    within: float | None = None,
    offset: float | None = None,
    alpha: float = 0.05,
    against: Any = None,
    classes: Any = None,
    cause: Any = None,
    rug: bool = True,
    labels: LabelMap = None,
) -> Axes:
    """Plot a variable's effect through all its terms: a curve and band, or a factor's points.

    Other variables are held at their median or commonest level, and group effects at 0.
    :meth:`pmshrink.Fit.effect_curve` gives the numbers.

    Parameters
    ----------
    result : Fit, Submodel or Selection
        Of a selection, its suggested submodel is shown.
    variable : str or sequence of str, optional
        A column of the table. Up to 16 get a panel each; by default, all that the model uses.
    ax : matplotlib.axes.Axes, optional
        For one variable. By default, a new figure.
    by : str or mapping, optional
        Draw a curve for each level or quartile of another variable, or for given values, as in
        ``by={"age": [50, 70]}``.
    at : mapping, optional
        Values at which to hold other variables. A risk is for the stratum with most events, unless
        this gives another. With delayed entry, it must give the entry.
    average : bool or data frame
        Average over the training rows, or over this table's, in place of holding other variables.
        See :meth:`pmshrink.Fit.contrast`.
    values : sequence, optional
        Where to draw a single variable; by default its levels, or its 1st to 99th percentile.
    scale : {"mean", "ratio", "link"}, optional
        The mean, probability or risk; an odds, rate or hazard ratio; or the linear predictor. By
        default the first, but the second for survival without a `time`. A ratio is against the
        median or reference level of `variable` and `by`, or their values in `at`.
    time : float, optional
        For survival, show the risk by then.
    within : float, optional
        In place of `time`: a time that is counted from entry.
    offset : float, optional
        For a model with an offset, its value; by default 0.
    alpha : float
        The probability outside the band at each value.
    against : label, optional
        For a multinomial model, the class that odds are against; by default the first.
    classes : sequence of labels, optional
        Which grades or classes to show; by default the seven commonest.
    cause : label, optional
        With competing risks, the cause whose hazard or cumulative incidence is shown; by default
        the event.
    rug : bool
        Mark the training rows' values, if the result holds them.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
        Of several panels, the first. ``ax.figure`` holds them all.
    """
    require(result, "plot_effect", Fit, Submodel, Selection)
    require_axes(ax)
    model = result.submodel() if isinstance(result, Selection) else result
    names, rug = model.labels_from(labels), flag("rug", rug)
    chosen = _chosen(model, variable, by)
    if len(chosen) > 1 and (ax is not None or values is not None):
        option = "values" if ax is None else "ax"
        raise ValueError(f"{option} is for one variable, and there are {len(chosen)}. Name one.")
    if not chosen:
        return show_nothing(ax, "No variables beyond the intercept")
    options = EffectOptions(at, by, scale, time, within, offset, alpha, against, average)
    panels = [model.effect_tables(cause, names).curves(name, values, options) for name in chosen]
    series = [_series(model, curves, classes, names) for curves in panels]

    count = len(panels)
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    size = 1.2 + 2.9 * columns, 0.8 + 2.6 * -(-count // columns)
    charts = [Chart(ax)] if count == 1 else [*map(Chart, new_panels(count, columns, *size))]
    is_ratio = panels[0].scale.name == "ratio"
    for chart, curves, own in zip(charts, panels, series, strict=True):
        _draw(chart, curves, own, names, 60 if count == 1 else 36)
        if rug and _is_line(curves):
            _draw_rug(chart.ax, model, curves.grid.variable)
        if is_ratio:
            chart.level(1)
    if is_ratio:
        charts[0].log_scale("y")
    if series[0][0].name:
        total = len(panels[0].scale.classes)
        charts[columns - 1].entries = charts[0].entries
        charts[columns - 1].legend(title=left_out_title(classes, min(total, len(COLOURS)), total))
    _describe(charts[0].ax, model, panels, names, alpha, offset)
    return charts[0].ax


def _chosen(model: Fit | Submodel, variable: Any, by: Any) -> list[Any]:
    if variable is None:
        second = [*map(str, by)] if isinstance(by, Mapping) else [str(by)] * (by is not None)
        strata = model.effect_tables().all_variables().of_strata
        chosen = [name for name in model.design.variables if name not in {*second, *strata}]
        chosen = chosen or list(model.design.variables)
    elif isinstance(variable, Axes):
        raise TypeError("The variable comes second. Pass the axes as ax=.")
    else:
        chosen = list(one_or_many(variable))
        if not chosen:
            raise ValueError("variable names no variable.")
    if len(chosen) > _MOST_PANELS:
        raise ValueError(
            f"A figure holds up to {_MOST_PANELS} variables, and these are {len(chosen):,}. Name "
            f"some, as in plot_effect(result, {chosen[:2]!r})."
        )
    return chosen


def _series(model: Fit | Submodel, curves: Curves, classes: Any, names: Labels) -> list[_Series]:
    """List a panel's curves. Colours tell classes apart if there are several, and else strata."""
    grid, scale = curves.grid, curves.scale
    if classes is not None and not scale.classes:
        raise ValueError(f"classes is for a curve of each class, and the {scale.quantity} has one.")
    shown = shown_classes(model.family, classes, scale.classes or [None])
    most = len(DASHES) if len(shown) > 1 else len(COLOURS)
    if len(grid.strata) > most:
        raise ValueError(
            f"by gives {len(grid.strata)} curves, and {most} can be told apart. Name some values, "
            f"as in by={{{grid.by!r}: {[each[str(grid.by)] for each in grid.strata[:2]]!r}}}."
        )
    if grid.has_levels and len(grid.values) > _MOST_LEVELS:
        raise ValueError(
            f"{grid.variable!r} has {len(grid.values):,} levels, and {_MOST_LEVELS} fit on an "
            "axis. Name some with values=, or use effect_curve() for a table."
        )
    if scale.name == "ratio" and not is_drawable(curves.estimates).all():
        raise ValueError(
            f"The ratios for {grid.variable!r} are too far from 1 to draw. Use scale='link'."
        )
    found, outcome = [], model.outcome.name
    for (k, label), (s, stratum) in product(enumerate(shown), enumerate(grid.strata)):
        parts = [] if label is None else [names.level(outcome, label)]
        if parts and not scale.is_of_means:
            parts[0] += f" against {names.level(outcome, model.family.classes[scale.base])}"
        name = ", ".join(filter(None, [*parts, shown_setting(stratum, names)]))
        own = curves.estimates[0 if label is None else scale.classes.index(label), s]
        found.append(_Series(name, own, look(k if len(shown) > 1 else s, s if grid.by else k)))
    return found


def _is_line(curves: Curves) -> bool:
    return not curves.grid.has_levels and len(curves.grid.values) >= _FEWEST_FOR_A_LINE


def _draw(chart: Chart, curves: Curves, drawn: list[_Series], names: Labels, limit: int) -> None:
    """Draw one variable's panel, under a label of at most `limit` letters a line."""
    grid, texts = curves.grid, short_names([each.name for each in drawn], 40)
    for number, (_, estimates, style) in enumerate(drawn):
        if _is_line(curves):
            order = np.argsort(x := np.array(grid.values))
            chart.curve(x[order], *estimates[order].T, label=texts[number], **style)
        else:
            shift = 0.7 / max(len(drawn), 4) * (number - (len(drawn) - 1) / 2)
            x = np.arange(len(grid.values)) + shift
            chart.points(x, *estimates.T, label=texts[number], **style)
    if not _is_line(curves):
        chart.name_levels([shown_value(grid.variable, x, names) for x in grid.values])
    label = short_name(names.variable(grid.variable), limit)
    if curves.reference:
        (name, value), *second = curves.reference.items()
        parts = shown_value(name, value, names), shown_setting(dict(second), names)
        label += f"\n(against {short_name(', '.join(filter(None, parts)), limit - 10)})"
    chart.name_axes(label)


def _draw_rug(ax: Axes, model: Fit | Submodel, variable: str) -> None:
    if (rows := model.population) is None:
        return
    x = numbers_in(rows.table[variable][rows.obs.mass > 0])
    low, high = ax.dataLim.intervalx
    x = np.sort(x[(low <= x) & (x <= high)])
    if len(x) > _MOST_TICKS:  # evenly through the ranks, so that their density stays
        x = x[np.linspace(0, len(x) - 1, _MOST_TICKS).astype(int)]
    # Drawn at the foot of the axes, whatever their scale.
    style: dict[str, Any] = {"color": GREY, "alpha": 0.4, "markeredgewidth": 0.7, "markersize": 7}
    ax.plot(x, 0 * x, ls="", marker=TICKUP, transform=ax.get_xaxis_transform(), **style)


def _describe(
    ax: Axes, model: Fit | Submodel, panels: list[Curves], names: Labels, alpha: float, offset: Any
) -> None:
    """Say what the panels show, and at what values: on a single one, or else on their figure."""
    scale, outcome = panels[0].scale, model.outcome
    quantity = replace(scale, cause=short_name(scale.cause, 30)).quantity
    what = quantity[0].upper() + quantity[1:]
    if model.family.horizon is None:
        what += " for " if scale.name == "ratio" else " of "
        what += short_name(names.predicted(outcome), 30)
    level = interval_label(alpha) if model.has_intervals else "no interval"
    held = {name: x for curves in panels for name, x in curves.at.items()}
    notes = [shown_setting(held, names)] if held else []
    if scale.is_average:
        notes += [] if offset is None else [f"offset {offset:g}"]
    elif scale.name != "ratio":
        notes += [f"offset {offset or 0:g}"] * outcome.has_offset
        notes += ["an average group"] * bool(model.design.blocks)
    if scale.is_of_means and isinstance(model.family, Survival) and model.family.has_episodes:
        notes.append("covariates held fixed")
    is_single = len(panels) == 1
    write_side = ax.set_ylabel if is_single else ax.figure.supylabel
    side = f"{what} ({level})"
    if scale.cause and len(side) > _LONGEST_SIDE:
        side = "\n".join([*textwrap.wrap(what, _LONGEST_SIDE), f"({level})"])
    write_side(side, fontsize="medium", multialignment="center", **LITERAL)
    if notes:
        write_top = ax.set_title if is_single else ax.figure.suptitle
        write_top(f"At {short_name(', '.join(notes), 80)}", fontsize="small", color=GREY, **LITERAL)
