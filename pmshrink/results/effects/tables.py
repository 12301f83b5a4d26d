"""The tables of `effects`, `contrast` and `effect_curve`, and the numbers that plots show."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.options import flag, fraction
from pmshrink.data import Outcome
from pmshrink.data.typical import Value
from pmshrink.results.classes import against_class, by_class, crossed
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.effects.contrasts import Comparer, requested_contrasts
from pmshrink.results.effects.grid import Grid
from pmshrink.results.effects.rows import EffectRows
from pmshrink.results.effects.scales import EffectScale, exponential
from pmshrink.results.effects.variables import NoTypicalError, Setting, Variables, shown_value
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
    offset: Any
    alpha: float
    against: Any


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
    """Estimates the effects of a result's variables. Without intervals, their ends are NaN."""

    variables: Variables
    outcome: Outcome
    parameters: ParameterDraws
    has_intervals: bool

    def rows(self) -> EffectRows:
        """Choose the rows of `effects`."""
        try:
            return EffectRows.of(self.variables, self.parameters.slopes)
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
        labels: Labels = NO_LABELS,
    ) -> pd.DataFrame:
        """Make the table of `effects`, for these rows and a step in each column of the design."""
        family = self.outcome.family
        if flag("exponentiate", exponentiate) and family.ratio_label is None:
            raise ValueError(
                f"exponentiate=True gives ratios, which a {family.name} model "
                "doesn't have: its effects are differences in the outcome's own units."
            )
        scale = EffectScale.of(family, "link", "link", None, against)
        steps = rows.column_steps(steps)
        slopes = against_class(family, self.parameters.slopes, scale.base)
        found = np.array([rows.estimates(own, steps, alpha) for own in slopes.transpose(2, 0, 1)])
        index = pd.Index([str(name) for name in rows.names(labels)])
        index = by_class(labels.classes(self.outcome.name, scale.classes), index, "coefficient")
        steps = rows.arranged(steps, np.array([row.step for row in rows.contrasts]))
        table = self._table(exponential(found) if exponentiate else found, index)
        return table.assign(step=np.tile(steps, len(found)))

    def of_contrasts(
        self, changes: Any, keywords: Mapping[str, Any], options: EffectOptions, labels: Labels
    ) -> pd.DataFrame:
        """Make the table of `contrast`."""
        comparer = self._comparer(options, usual_scale="ratio")
        scale, slopes = comparer.scale, self.parameters.slopes
        contrasts = requested_contrasts(
            self.variables, slopes, changes, keywords, options.by, comparer.at
        )
        before, after = zip(*(each.rows for each in contrasts), strict=True)
        index = pd.Index([str(each.name(labels)) for each in contrasts], name="contrast")
        index = by_class(labels.classes(self.outcome.name, scale.classes), index)
        measure = scale.quantity if scale.name == "ratio" else f"difference in {scale.quantity}"
        return self._table(comparer.differences(before, after), index).assign(measure=measure)

    def of_curves(self, curves: Curves, labels: Labels) -> pd.DataFrame:
        """Make the table of `effect_curve`."""
        grid, classes = curves.grid, labels.classes(self.outcome.name, curves.scale.classes)
        axes = [pd.Index(classes, name="class")] if classes else []
        if grid.by is not None:
            axes.append(_index(grid.by, [stratum[grid.by] for stratum in grid.strata], labels))
        axes.append(_index(grid.variable, grid.values, labels))
        return self._table(curves.estimates, crossed(*axes)).assign(measure=curves.scale.quantity)

    def curves(self, variable: Any, values: Any, options: EffectOptions) -> Curves:
        known, comparer = self.variables, self._comparer(options, usual_scale="mean")
        grid, at = Grid.of(known, variable, values, options.by), comparer.at
        rows, reference = grid.rows, {}
        if comparer.scale.name == "ratio":
            reference = grid.reference(known, at)
            found = comparer.differences([reference] * len(rows), rows)
        else:
            found = comparer.levels(rows)
        stated = [name for name in [*at, *known.partners(grid.variable)] if name not in rows[0]]
        found = self._blanked(found).reshape(len(found), len(grid.strata), len(grid.values), 3)
        return Curves(grid, comparer.scale, known.held(stated, at), reference, found)

    def _comparer(self, options: EffectOptions, usual_scale: str) -> Comparer:
        at, _, scale, time, offset, alpha, against = options
        scale = EffectScale.of(self.outcome.family, scale, usual_scale, time, against)
        if offset is not None:
            if not self.outcome.has_offset:
                raise ValueError("offset was given, but this model has none.")
            if not isinstance(offset, Real) or not np.isfinite(float(offset)):
                raise ValueError(f"offset must be one finite number, not {offset!r}.")
        at, offset, alpha = self.variables.setting(at), float(offset or 0), fraction("alpha", alpha)
        return Comparer(self.variables, self.parameters, scale, at, offset, alpha)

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
