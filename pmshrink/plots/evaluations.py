"""What the plots of an evaluation share."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from matplotlib.axes import Axes

from pmshrink.evaluation import Evaluation, evaluate
from pmshrink.evaluation.events import Event
from pmshrink.evaluation.survival_designs import at_asked_time, missing_time, time_option
from pmshrink.fit import Fit
from pmshrink.plots.arguments import require
from pmshrink.plots.chart import (
    DASHES,
    look,
    require_axes,
)
from pmshrink.plots.classes import shown_classes
from pmshrink.plots.names import short_name
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.submodel import Submodel

type Evaluable = Evaluation | Fit | Submodel


class Plotted:
    """The evaluation that a plot shows, with the user's names for its outcome and levels.

    A model is evaluated on first use, so that a plot can check its arguments before any refit.
    `timed` says whether the plot is of predictions, for which survival needs a time.
    """

    def __init__(
        self,
        plot: str,
        result: Evaluable,
        ax: Axes | None,
        labels: LabelMap,
        options: Mapping[str, Any],
        timed: bool = True,
    ) -> None:
        require(result, plot, Evaluation, Fit, Submodel)
        require_axes(ax)
        self.result, self.options, self.family = result, options, result.family
        if isinstance(result, Evaluation):
            if options:
                raise TypeError(
                    f"{plot} takes no {next(iter(options))!r} with an Evaluation, whose rows are "
                    "already scored."
                )
        elif any(options.get(name) is not None for name in ("time", "within")):
            self.family = at_asked_time(self.family, options.get("time"), options.get("within"))
        elif timed and time_option(self.family) == "within":
            raise missing_time(self.family, plot)
        elif timed:
            self.family = self.family.at(None)
        self.labels = Labels(labels)
        #: Gives the label of one of the outcome's grades or classes.
        self.level = partial(self.labels.level, result.outcome.name)

    @cached_property
    def evaluation(self) -> Evaluation:
        result = self.result
        return result if isinstance(result, Evaluation) else evaluate(result, **self.options)

    @property
    def models(self) -> range:
        """The models' numbers: 0 for the result, and 1 for any baseline."""
        return range(1 + self.evaluation.has_baseline)

    @property
    def events(self) -> list[Any]:
        """The values of `event=` for a plot with a curve for each common class or grade."""
        return shown_classes(self.family, None, self.family.classes[self.family.is_ordered :])

    def name(self, model: int, level: Any = None) -> str:
        """Name a model's curve in a legend, or its curve for one grade or class."""
        if level is None:
            return "Baseline" if model else "Model"
        return short_name(self.level(level), 20) + ", baseline" * model

    def predicted(self, event: Event | None = None) -> str:
        """Name what is predicted, such as `died by 5 (years)` or `grade = severe`."""
        outcome, time = self.result.outcome, self.evaluation.family.horizon
        name = self.labels.predicted(outcome)
        if event is not None and event.members:
            name += f" = {event.name(self.level)}"
        if time is None:
            return short_name(name, 32)
        unit = short_name(self.labels.variable(outcome.name), 14)
        by = "within" if time_option(self.family) == "within" else "by"
        return f"{short_name(name, 24)} {by} {time:g} ({unit})"


def model_look(model: int, series: int | None = None) -> dict[str, Any]:
    """Style a model, or its `series` for one class. The baseline is dashed, hollow and beneath."""
    style = look(model if series is None else series) | {"linestyle": DASHES[model]}
    return style | ({"markerfacecolor": "white", "zorder": 2.5} if model else {})
