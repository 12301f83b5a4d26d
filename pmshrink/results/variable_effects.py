"""The effects of whole variables, which a fit and a submodel both offer."""

import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.options import fraction
from pmshrink.data import Dataset
from pmshrink.data.typical import Value
from pmshrink.results.classes import crossed
from pmshrink.results.contrasts import Comparer, refuse_shadowed, requested_contrasts
from pmshrink.results.effect_curves import Grid
from pmshrink.results.effect_scales import EffectScale
from pmshrink.results.report.label_keys import warn_of_unknown_keys
from pmshrink.results.report.labels import NO_LABELS, LabelMap, Labels
from pmshrink.results.survival_curves import CurvePredictor
from pmshrink.results.variables import Setting, Variables, shown_value

NO_INTERVALS = (
    "The coefficients have no intervals. The reference has structure that all candidate terms "
    "together can't reproduce, such as group effects, and a projection loses that part of the "
    "uncertainty. Give the Reference its group_effects, or the terms that it lacks."
)
ESTIMATES = ["estimate", "lower", "upper"]


class NoIntervalsWarning(UserWarning):
    """A table was asked for intervals that its submodel lacks. A plot says so on its axis."""


class Curves(NamedTuple):
    grid: Grid
    scale: EffectScale
    #: Other variables that the user set or that interact with it, and what a ratio is against.
    at: Setting
    reference: Setting
    #: Classes (or 1) x strata x values x (estimate, lower, upper).
    estimates: Floats


class VariableEffects(CurvePredictor):
    has_intervals = True

    def contrast(
        self,
        changes: Any = None,
        /,
        *,
        at: Any = None,
        by: Any = None,
        scale: str | None = None,
        time: float | None = None,
        offset: float | None = None,
        alpha: float = 0.05,
        against: Any = None,
        labels: LabelMap = None,
        **variables: Any,
    ) -> pd.DataFrame:
        """The effect of changing variables, through all the terms that use them.

        ``contrast(age=(50, 70))`` compares 70 with 50. Several variables change together.

        Parameters
        ----------
        changes : mapping or str, optional
            Pairs (from, to) by variable, for names that can't be keywords. A name alone compares
            each level with the reference, or the upper quartile with the lower. Where the
            variable's curve turns, it follows each arm instead.
        at : mapping, optional
            Values of other variables. The rest are at their median or commonest level, and group
            effects are 0.
        by : str or mapping, optional
            Repeat it at each level or quartile of another variable, or at given values, as in
            ``by={"age": [50, 70]}``.
        scale : {"ratio", "mean", "link"}, optional
            An odds, rate or hazard ratio; a difference in the mean, probability or risk; or one
            in the linear predictor. By default a ratio, if the family has one.
        time : float, optional
            For survival, give the difference in the risk by then.
        offset : float, optional
            For a model with an offset, its value; by default 0.
        alpha : float
            The probability outside the interval.
        against : label, optional
            For a multinomial model, the class that the odds are against; by default the first.
        labels : mapping, optional
            Readable names, as in `effects`.
        **variables : pair
            Pairs (from, to) by variable.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate`` (the posterior mean; for a ratio, the geometric mean), ``lower``,
            ``upper`` and ``measure``, with a row per comparison, and per class where each has one.
        """
        known, names = self.variables, self.labels_from(labels)
        numbers = {"time": time, "offset": offset, "alpha": alpha}
        words = {"at": at, "by": by, "scale": scale, "against": against, "labels": labels}
        refuse_shadowed(known, numbers | words)
        on = EffectScale.of(self.family, scale, "ratio", time, against)
        held = known.setting(at)
        contrasts = requested_contrasts(known, self.parameters.slopes, changes, variables, by, held)
        comparer = self._comparer(on, held, offset)
        before, after = zip(*(each.rows for each in contrasts), strict=True)
        found = comparer.differences(before, after, fraction("alpha", alpha)).reshape(-1, 3)
        found[:, 1:] = self._spread(found[:, 1:])
        index = pd.Index([str(each.name(names)) for each in contrasts], name="contrast")
        if on.classes:
            index = crossed(self._class_labels(on.classes, names), index)
        measure = on.quantity if on.name == "ratio" else f"difference in {on.quantity}"
        return pd.DataFrame(found, index, ESTIMATES).assign(measure=measure)

    def effect_curve(
        self,
        variable: str,
        values: Any = None,
        *,
        at: Any = None,
        by: Any = None,
        scale: str | None = None,
        time: float | None = None,
        offset: float | None = None,
        alpha: float = 0.05,
        against: Any = None,
        labels: LabelMap = None,
    ) -> pd.DataFrame:
        """The numbers behind :func:`pmshrink.plot_effect`: the outcome as one variable changes.

        Parameters
        ----------
        variable : str
            A column of the table, such as ``"age"``.
        values : sequence, optional
            By default its levels, or about 100 values from its 1st to its 99th percentile.
        at, by, offset, alpha, against, labels : optional
            As in `contrast`.
        scale : {"mean", "ratio", "link"}, optional
            The mean, probability or risk; an odds, rate or hazard ratio; or the linear predictor.
            By default the first, but the second for survival without a `time`. A ratio is against
            the median or reference level of `variable` and `by`, or their values in `at`.
        time : float, optional
            For survival, give the risk by then.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate``, ``lower``, ``upper`` and ``measure``. Its index has the class
            where each has a value, then the value of `by`, and last that of `variable`.
        """
        names = self.labels_from(labels)
        curves = self.curves(variable, values, at, by, scale, time, offset, alpha, against)
        grid, found = curves.grid, curves.estimates.reshape(-1, 3)
        found[:, 1:] = self._spread(found[:, 1:])
        axes = [self._class_labels(curves.scale.classes, names)] if curves.scale.classes else []
        if grid.by is not None:
            axes.append(_index(grid.by, [stratum[grid.by] for stratum in grid.strata], names))
        axes.append(_index(grid.variable, grid.values, names))
        index = crossed(*axes) if len(axes) > 1 else axes[0]
        return pd.DataFrame(found, index, ESTIMATES).assign(measure=curves.scale.quantity)

    def curves(
        self,
        variable: Any,
        values: Any,
        at: Any,
        by: Any,
        scale: Any,
        time: Any,
        offset: Any,
        alpha: float,
        against: Any,
    ) -> Curves:
        # For `effect_curve` and its plot.
        known, alpha = self.variables, fraction("alpha", alpha)
        on = EffectScale.of(self.family, scale, "mean", time, against)
        grid, held = Grid.of(known, variable, values, by), known.setting(at)
        comparer, rows, reference = self._comparer(on, held, offset), grid.rows, {}
        if on.name == "ratio":
            reference = grid.reference(known, held)
            found = comparer.differences([reference] * len(rows), rows, alpha)
        else:
            found = comparer.levels(rows, alpha)
        if not self.has_intervals:
            found[..., 1:] = np.nan
        stated = [name for name in [*held, *known.partners(grid.variable)] if name not in rows[0]]
        shape = len(found), len(grid.strata), len(grid.values), 3
        return Curves(grid, on, known.held(stated, held), reference, found.reshape(shape))

    @property
    def variables(self) -> Variables:
        # The table's columns that the model reads, with their typical values.
        return Variables(self.design)

    @property
    def training(self) -> Dataset | None:
        # The rows that it was fitted to, if it still holds them.
        return None

    def labels_from(self, labels: LabelMap) -> Labels:
        # From a user's option, with its keys checked where the table is at hand.
        found = Labels(labels, self.design)
        if labels and (dataset := self.training) is not None:
            warn_of_unknown_keys(labels, dataset)
        return found

    def _comparer(self, scale: EffectScale, at: Setting, offset: Any) -> Comparer:
        if offset is not None:
            if not self.outcome.has_offset:
                raise ValueError("offset was given, but this model has none.")
            if not isinstance(offset, Real) or not np.isfinite(float(offset)):
                raise ValueError(f"offset must be one finite number, not {offset!r}.")
        return Comparer(self.variables, self.parameters, scale, at, float(offset or 0))

    def _class_labels(self, classes: Any, labels: Labels) -> pd.Index:
        shown = [labels.level(self.outcome.name, x) for x in classes] if labels.given else classes
        return pd.Index(shown, name="class")

    def _spread(self, values: Floats) -> Floats:
        if self.has_intervals:
            return values
        warnings.warn(NO_INTERVALS, NoIntervalsWarning, stacklevel=3)
        return np.full_like(values, np.nan)


def _index(name: str, values: list[Value], labels: Labels) -> pd.Index:
    """Numbers stay numbers, unless each has a label."""
    texts = [shown_value(name, value, labels) for value in values]
    plain = [shown_value(name, value, NO_LABELS) for value in values]
    is_text = isinstance(values[0], str) or all(map(str.__ne__, texts, plain))
    return pd.Index(texts if is_text else values, name=labels.variable(name))
