"""What the plots of an evaluation share."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from pmshrink._base.options import positive
from pmshrink.evaluation import Evaluation, evaluate
from pmshrink.evaluation.events import Event
from pmshrink.families import Family
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.canvas import COLOURS, DASHES, require_axes
from pmshrink.plots.classes import shown_classes
from pmshrink.plots.names import short_name
from pmshrink.results.report.labels import Labels
from pmshrink.submodel import Submodel

type Evaluable = Evaluation | Fit | Submodel


def checked_family(
    result: Evaluable, ax: Axes | None, plot: str, options: Mapping[str, Any], *, timed: bool = True
) -> Family:
    """Check a plot's arguments, and return the family that it will score, before any refit."""
    require(result, plot, Evaluation, Fit, Submodel)
    require_axes(ax)
    if isinstance(result, Evaluation):
        if options:
            raise TypeError(
                f"{plot} takes no {next(iter(options))!r} with an Evaluation, whose rows are "
                "already scored."
            )
        return result.family
    if (time := options.get("time")) is None:
        return result.family.at(None) if timed else result.family
    return result.family.at(positive("time", time))


def evaluated(result: Evaluable, options: Mapping[str, Any]) -> Evaluation:
    return result if isinstance(result, Evaluation) else evaluate(result, **options)


def roles(evaluation: Evaluation) -> list[str]:
    return ["Model", "Baseline"][: 1 + evaluation.has_baseline]


def each_event(family: Family) -> list[Any]:
    """List the values of `event=` for a plot with a curve for each common class or grade."""
    return shown_classes(family, None, family.classes[family.is_ordered :])


def curve_style(model: int, series: int | None = None) -> dict[str, Any]:
    """Style a model's curve. Model 1, the baseline, is dashed; any `series` sets the colour."""
    colour = COLOURS[(model if series is None else series) % len(COLOURS)]
    return {"color": colour, "linestyle": DASHES[model], "linewidth": 1.6, "zorder": 3 - model / 2}


def predicted_name(evaluation: Evaluation, labels: Labels, event: Event | None = None) -> str:
    """Name what an evaluation predicts, such as `died by 5 (years)` or `grade = severe`."""
    outcome, time = evaluation.outcome, evaluation.family.horizon
    name = labels.predicted(outcome)
    if event is not None and event.members:
        name += f" = {event.name(level_names(evaluation, labels))}"
    if time is None:
        return short_name(name, 32)
    return f"{short_name(name, 24)} by {time:g} ({short_name(labels.variable(outcome.name), 14)})"


def level_names(evaluation: Evaluation, labels: Labels) -> Callable[[Any], str]:
    """Return a function that gives the label for one of the outcome's grades or classes."""
    return partial(labels.level, evaluation.outcome.name)


def class_label(evaluation: Evaluation, labels: Labels, level: Any, model: int) -> str:
    """Name one grade's or class's curve in a legend. Model 1 is the baseline."""
    return short_name(level_names(evaluation, labels)(level), 20) + ", baseline" * model


def band_style(curve: Mapping[str, Any]) -> dict[str, Any]:
    return {"color": curve["color"], "alpha": 0.16, "linewidth": 0, "zorder": 2.1}
