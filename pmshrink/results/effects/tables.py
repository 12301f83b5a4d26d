"""The tables of `effects`, `contrast` and `effect_curve`, and the numbers that plots show."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.options import flag, fraction
from pmshrink.data import Dataset, Outcome
from pmshrink.data.typical import Value
from pmshrink.families.follow_up import asked_time
from pmshrink.results.classes import against_class, by_class, cause_position, crossed, of_own_cause
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.effects.averages import Averager
from pmshrink.results.effects.contrasts import Comparer, RowName, requested_contrasts, shown_place
from pmshrink.results.effects.follow_up import FollowUpVariables
from pmshrink.results.effects.grid import Grid
from pmshrink.results.effects.logged import log_unit, ratio_label
from pmshrink.results.effects.population import is_averaged
from pmshrink.results.effects.rows import EffectRows
from pmshrink.results.effects.scales import LOG_ADVICE, EffectScale, exponential
from pmshrink.results.effects.variables import NoTypicalError, Setting, Variables, shown_value
from pmshrink.results.predictions import Predictor
from pmshrink.results.report.label_keys import PACKAGE
from pmshrink.results.report.labels import NO_LABELS, Labels

_NO_QUARTILES = (
    "One column of a spline, a polynomial or an interaction means little alone, but this "
    "submodel's file holds no quartiles or medians to use instead. Use contrast() "
    "with your own values, or select it again from its fit."
)


class EffectOptions(NamedTuple):
    """The options that `contrast`, `effect_curve` and `plot_effect` share, still unchecked."""

    at: Any
    by: Any
    scale: Any
    time: Any
    within: Any
    offset: Any
    alpha: float
    against: Any
    average: Any = False


class Curves(NamedTuple):
    """One variable's effect along a grid of its values."""

    grid: Grid
    scale: EffectScale
    #: The values of other variables that the user set, or that interact with this one.
    at: Setting
    #: The values that a ratio is against.
    reference: Setting
    #: Classes (or 1) x strata x values x (estimate, lower, upper).
    estimates: Floats


@dataclass(frozen=True, eq=False)
class EffectTables:
    """Estimates the effects of a result's variables. Without intervals, their ends are NaN.

    With competing risks, they are for the cause that the outcome's family predicts.
    """

    variables: Variables
    outcome: Outcome
    parameters: ParameterDraws
    has_intervals: bool
    labels: Labels
    #: For averages: what predicts real rows, and the way to the result's own.
    predictor: Predictor
    own_rows: Callable[[], Dataset | None]

    @property
    def cause(self) -> str:
        """The name of the cause that the effects are on, or nothing without competing risks."""
        if not (family := self.outcome.family).axis.is_separate:
            return ""
        return str(self.labels.predictors(self.outcome)[cause_position(family)])

    @property
    def slopes(self) -> Floats:
        """The slopes' draws. Of several causes, only the one in question is kept."""
        return of_own_cause(self.outcome.family, self.parameters.slopes)

    def all_variables(self, for_risks: bool = False) -> Variables:
        """Give the design's variables, with those of any strata and entry."""
        if not self.outcome.row_variables:
            return self.variables
        return FollowUpVariables(self.variables, self.outcome, for_risks)

    def rows(self) -> EffectRows:
        """Choose the rows of `effects`."""
        try:
            return EffectRows.of(self.all_variables(), self.slopes)
        except NoTypicalError:
            warnings.warn(_NO_QUARTILES, skip_file_prefixes=(PACKAGE,))
            return EffectRows.by_column(self.variables.design)

    def of_steps(
        self,
        rows: EffectRows,
        steps: Floats,
        exponentiate: bool,
        alpha: float,
        against: Any,
    ) -> pd.DataFrame:
        """Make the table of `effects`, for these rows and a step in each column of the design."""
        family, labels = self.outcome.family, self.labels
        if flag("exponentiate", exponentiate) and ratio_label(self.outcome) is None:
            raise ValueError(
                f"exponentiate=True gives ratios, which a {family.name} model "
                "doesn't have: its effects are differences in the outcome's own units. "
                + LOG_ADVICE
            )
        scale = EffectScale.of(family, "link", "link", None, against)
        steps = rows.column_steps(steps)
        slopes = against_class(family, self.slopes, scale.base)
        found = np.array([rows.estimates(own, steps, alpha) for own in slopes.transpose(2, 0, 1)])
        index = pd.Index([str(name) for name in rows.names(labels)])
        index = by_class(labels.classes(self.outcome.name, scale.classes), index, "coefficient")
        steps = rows.arranged(steps, np.array([row.step for row in rows.contrasts]))
        if exponentiate:
            found = exponential(found * (log_unit(self.outcome) or 1))
        table = self._table(found, index)
        return table.assign(step=np.tile(steps, len(found)))

    def of_contrasts(
        self, changes: Any, keywords: Mapping[str, Any], options: EffectOptions
    ) -> pd.DataFrame:
        """Make the table of `contrast`."""
        comparer = self._comparer(options, usual_scale="ratio")
        scale, labels = comparer.scale, self.labels
        contrasts = requested_contrasts(
            comparer.variables,
            self.slopes,
            changes,
            keywords,
            options.by,
            comparer.at,
            scale.is_average,
        )
        before, after = zip(*(each.rows for each in contrasts), strict=True)
        index = pd.Index([str(each.name(labels)) for each in contrasts], name="contrast")
        index = by_class(labels.classes(self.outcome.name, scale.classes), index)
        measure = scale.quantity if scale.name == "ratio" else f"difference in {scale.quantity}"
        return self._table(comparer.differences(before, after), index).assign(measure=measure)

    def of_curves(self, curves: Curves) -> pd.DataFrame:
        """Make the table of `effect_curve`. A risk's measure names its stratum and entry."""
        labels, of_risks = self.labels, self.all_variables(curves.scale.is_of_means).of_risks
        place = shown_place({name: x for name, x in curves.at.items() if name in of_risks}, labels)
        grid, classes = curves.grid, labels.classes(self.outcome.name, curves.scale.classes)
        axes = [pd.Index(classes, name="class")] if classes else []
        if grid.by is not None:
            axes.append(_index(grid.by, [stratum[grid.by] for stratum in grid.strata], labels))
        axes.append(_index(grid.variable, grid.values, labels))
        measure = str(RowName(curves.scale.quantity, place))
        return self._table(curves.estimates, crossed(*axes)).assign(measure=measure)

    def curves(self, variable: Any, values: Any, options: EffectOptions) -> Curves:
        comparer = self._comparer(options, usual_scale="mean")
        known, at = comparer.variables, comparer.at
        known.require_ratio([known.name(variable, "variable")])
        grid = Grid.of(known, variable, values, options.by)
        rows, reference = grid.rows, {}
        if comparer.scale.name == "ratio":
            reference = grid.reference(known, at)
            found = comparer.differences([row | reference for row in rows], rows)
        else:
            found = comparer.levels(rows)
        partners = [] if comparer.scale.is_average else known.partners(grid.variable)
        stated = [name for name in [*at, *partners] if name not in rows[0]]
        found = self._blanked(found).reshape(len(found), len(grid.strata), len(grid.values), 3)
        return Curves(grid, comparer.scale, known.held(stated, at), reference, found)

    def _comparer(self, options: EffectOptions, usual_scale: str) -> Comparer | Averager:
        at, _, scale, time, within, offset, alpha, against, average = options
        family, time, unit = self.outcome.family, asked_time(time, within), log_unit(self.outcome)
        if is_averaged(average):
            scale = EffectScale.averaged(family, scale, time, against, unit)
        else:
            scale = EffectScale.of(family, scale, usual_scale, time, against, unit)
        scale, known = replace(scale, cause=self.cause), self.all_variables(scale.is_of_means)
        if offset is not None:
            if not self.outcome.has_offset:
                raise ValueError("offset was given, but this model has none.")
            if not isinstance(offset, Real) or not np.isfinite(float(offset)):
                raise ValueError(f"offset must be one finite number, not {offset!r}.")
        at, alpha = known.setting(at), fraction("alpha", alpha)
        if scale.is_average:
            offset = None if offset is None else float(offset)
            return Averager(known, self.predictor, scale, at, offset, alpha, average, self.own_rows)
        return Comparer(known, self.parameters, scale, at, float(offset or 0), alpha)

    def _table(self, estimates: Floats, index: pd.Index) -> pd.DataFrame:
        values = self._blanked(estimates).reshape(-1, 3)
        return pd.DataFrame(values, index, ["estimate", "lower", "upper"])

    def _blanked(self, estimates: Floats) -> Floats:
        return estimates if self.has_intervals else estimates * [1, np.nan, np.nan]


def _index(name: str, values: list[Value], labels: Labels) -> pd.Index:
    """Make an index of a variable's values. Numbers stay numbers, unless each has a label."""
    texts = [shown_value(name, value, labels) for value in values]
    plain = [shown_value(name, value, NO_LABELS) for value in values]
    is_text = isinstance(values[0], str) or all(map(str.__ne__, texts, plain))
    return pd.Index(texts if is_text else values, name=labels.variable(name))
