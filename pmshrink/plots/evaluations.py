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
    """The family that will be scored, so that a plot can check its options before any refit."""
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
    """The values of `event=` for a plot that shows many: the commonest classes, or grades."""
    return shown_classes(family, None, family.classes[family.is_ordered :])


def curve_style(model: int, series: int | None = None) -> dict[str, Any]:
    """A baseline is dashed. It has its own colour, unless colours tell a `series` apart."""
    colour = COLOURS[(model if series is None else series) % len(COLOURS)]
    return {"color": colour, "linestyle": DASHES[model], "linewidth": 1.6, "zorder": 3 - model / 2}


def predicted_name(evaluation: Evaluation, labels: Labels, event: Event | None = None) -> str:
    """What the predictions are of, such as `died by 5 (years)` or `grade = severe`."""
    outcome, time = evaluation.outcome, evaluation.family.horizon
    name = labels.predicted(outcome)
    if event is not None and event.members:
        name += f" = {event.name(level_names(evaluation, labels))}"
    if time is None:
        return short_name(name, 32)
    return f"{short_name(name, 24)} by {time:g} ({short_name(labels.variable(outcome.name), 14)})"


def level_names(evaluation: Evaluation, labels: Labels) -> Callable[[Any], str]:
    """Gives the words for one of the outcome's grades or classes."""
    return partial(labels.level, evaluation.outcome.name)


def percent(evaluation: Evaluation) -> str:
    return f"{100 * (1 - evaluation.alpha):g}%"


def band_style(curve: Mapping[str, Any]) -> dict[str, Any]:
    return {"color": curve["color"], "alpha": 0.16, "linewidth": 0, "zorder": 2.1}
