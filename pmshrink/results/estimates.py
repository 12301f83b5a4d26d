"""What a fit and a submodel both offer."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.copying import CopiedWhole
from pmshrink._base.options import flag, one_of
from pmshrink.data import Design, Outcome
from pmshrink.data.group_effects import GROUP_EFFECTS, GROUP_SD
from pmshrink.data.groups import Grouping, level_starts
from pmshrink.families import Family, scalars_of
from pmshrink.families.ordinal import CUTPOINTS, Ordinal
from pmshrink.results.classes import class_index, crossed
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.effect_rows import EffectRows
from pmshrink.results.effect_scales import EffectScale, exponential
from pmshrink.results.report.labels import NO_LABELS, LabelMap, Labels
from pmshrink.results.report.tables import central_intervals, column_sds
from pmshrink.results.variable_effects import (
    ESTIMATES,
    NO_INTERVALS,
    NoIntervalsWarning,
    VariableEffects,
)
from pmshrink.results.variables import NoTypicalError

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

_NO_QUARTILES = (
    "One column of a spline, a polynomial or an interaction means little alone, but this "
    "submodel's file of format 1 holds no quartiles or medians to use instead. Use contrast() "
    "with your own values, or select it again from its fit."
)


class Estimates(VariableEffects, CopiedWhole):
    """Draws of a regression's coefficients, in the user's units.

    Every frame and series is a fresh copy, so changing one changes no result.
    """

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        parameters: ParameterDraws,
        column_sd: Floats,
    ) -> None:
        super().__init__(design, outcome, parameters)
        self._column_sd = column_sd

    @property
    def draws(self) -> pd.DataFrame:
        """A row per draw, chain after chain, and a column per coefficient, as in `conf_int`."""
        draws = self.parameters.coefficients()[:, self.reported].mT
        index = self._by_class()
        return pd.DataFrame(draws.reshape(len(draws), len(index)), self._draw, index, copy=False)

    @property
    def params(self) -> Any:
        """The coefficients' posterior means: a series, or a frame with a column for each class.

        A column's coefficients average 0 over the classes.
        """
        return self._labelled(self.parameters.mean().coefficients()[0, self.reported], "mean")

    @property
    def bse(self) -> Any:
        """The coefficients' posterior SDs, laid out as `params`."""
        return self._labelled(self._spread(self._by_coefficient(column_sds)).T, "sd")

    @property
    def cutpoints(self) -> pd.DataFrame:
        """An ordinal model's, with a row per draw. Each is named by the grades that it parts."""
        if not isinstance(family := self.family, Ordinal):
            raise NotInModelError(
                f"Only an ordinal model has cutpoints; this one is {family.name}."
            )
        names = pd.Index(family.cutpoint_names, name="cutpoint")
        return pd.DataFrame(self.parameters.named[CUTPOINTS], self._draw, names, copy=True)

    @property
    def family_draws(self) -> pd.DataFrame:
        """A row per draw, and a column for each of the family's own parameters."""
        return pd.DataFrame(scalars_of(self.parameters.of_family), self._draw, copy=True)

    @property
    def group_effects(self) -> pd.DataFrame:
        """A row per draw, and a column for each group ``term`` and ``level``.

        ``group_effects["centre"]`` has one term's. A multinomial model has a ``class`` between the
        two, and a level's effects average 0 over the classes.
        """
        return effects_frame(self._groups, self.family, self.parameters.named[GROUP_EFFECTS])

    @property
    def group_sd(self) -> pd.DataFrame:
        """A row per draw, and a column for each group term: the SD of its effects."""
        names = pd.Index([each.name for each in self._groups], name="term")
        return pd.DataFrame(self.parameters.named[GROUP_SD], self._draw, names, copy=True)

    @property
    def dispersion(self) -> pd.Series | None:
        """Draws of ``sigma`` or ``phi``; None for a family that has neither."""
        names = list(self.parameters.single_numbers)
        return self.family_draws[names[0]] if names else None

    @property
    def column_sd(self) -> pd.Series:
        """The SD of each coefficient's column in the training rows."""
        return pd.Series(self._column_sd, list(self.design.column_names), name="sd", copy=True)

    def conf_int(self, alpha: float = 0.05, *, labels: LabelMap = None) -> pd.DataFrame:
        """Central posterior intervals of the coefficients.

        Parameters
        ----------
        alpha : float
            The probability outside each interval.
        labels : mapping, optional
            Readable names, as in `effects`.

        Returns
        -------
        pandas.DataFrame
            Columns ``lower`` and ``upper``, with a row per coefficient; for a multinomial model,
            per class and coefficient.
        """
        ends = self._spread(self._by_coefficient(lambda draws: central_intervals(draws, alpha)))
        index = self._by_class(self.labels_from(labels))
        return pd.DataFrame(ends.reshape(-1, 2), index, ["lower", "upper"])

    def effects(
        self,
        per: str = "unit",
        exponentiate: bool = False,
        *,
        alpha: float = 0.05,
        against: Any = None,
        labels: LabelMap = None,
    ) -> pd.DataFrame:
        """The effect of a step in each column, with its interval.

        A term that interacts is shown at the medians of the numbers that it interacts with, and
        at each level of the factors, as in ``trt, at age = 60, sex = f``.

        One column of a spline or a polynomial can't move alone. Such a variable has a `contrast`
        between its quartiles instead, named like ``age: 58 vs 43``, whatever `per` is. Where its
        curve turns, it has one along each arm. The variables that it interacts with have
        contrasts too.

        Parameters
        ----------
        per : {"unit", "sd"}
            A step of 1, or of the column's SD in the training rows. The second puts all
            columns on one scale, a factor's 0/1 indicators too. No row can move by the SD of an
            indicator, so report a level's effect per unit: that is its contrast with the
            reference level. An interaction's step is the product of its sides' steps.
        exponentiate : bool
            Give odds ratios (events, grades and classes), rate ratios (counts) or hazard ratios
            (survival). For grades, the odds are those of a higher grade, at any cutpoint.
        alpha : float
            The probability outside each interval.
        against : label, optional
            For a multinomial model, the class that each other one is compared with; by default
            the first.
        labels : mapping, optional
            Readable names. A key is a variable, a term, a coefficient or a pair of a variable and
            its level, as in ``{"sex": "Sex", ("sex", "f"): "female"}``. A key that names
            nothing in the table or the fit gets a warning. Even ``{}`` turns ``C(stage)[T.2]``
            into ``stage: 2 vs 1``.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate`` (the posterior mean, or its exponential), ``lower``, ``upper``
            and ``step``, with a row per contrast or coefficient other than the intercept; for a
            multinomial model, those for each class.
        """
        names = self.labels_from(labels)
        is_per_sd = one_of("per", per, ("unit", "sd")) == "sd"
        steps = self._column_sd if is_per_sd else np.ones_like(self._column_sd)
        table = self.effects_of(self.effect_rows, steps, exponentiate, alpha, against, names)
        if not self.has_intervals:
            warnings.warn(NO_INTERVALS, NoIntervalsWarning, stacklevel=2)
        return table

    @property
    def effect_rows(self) -> EffectRows:
        # Those of `effects`.
        try:
            return EffectRows.of(self.variables, self.parameters.slopes)
        except NoTypicalError:
            warnings.warn(_NO_QUARTILES, stacklevel=3)
            return EffectRows.by_column(self.design)

    def effects_of(
        self,
        rows: EffectRows,
        steps: Floats,
        exponentiate: bool,
        alpha: float,
        against: Any,
        labels: Labels = NO_LABELS,
    ) -> pd.DataFrame:
        # As `effects`, for these rows and steps in the columns. It doesn't warn of lost intervals.
        if flag("exponentiate", exponentiate) and self.family.ratio_label is None:
            raise ValueError(
                f"exponentiate=True gives ratios, which a {self.family.name} model "
                "doesn't have: its effects are differences in the outcome's own units."
            )
        scale = EffectScale.of(self.family, "link", "link", None, against)
        steps, slopes = rows.column_steps(steps), self.parameters.slopes
        index = pd.Index([str(name) for name in rows.names(labels)])
        found = [
            rows.estimates(x, steps, alpha) for x in scale.against_base(slopes).transpose(2, 0, 1)
        ]
        if scale.classes:
            index = crossed(self._class_labels(scale.classes, labels), index.rename("coefficient"))
        values = np.vstack(found)
        if not self.has_intervals:
            values[:, 1:] = np.nan
        steps = rows.arranged(steps, np.array([row.step for row in rows.contrasts]))
        table = pd.DataFrame(exponential(values) if exponentiate else values, index, ESTIMATES)
        return table.assign(step=np.tile(steps, len(found)))

    @property
    @abstractmethod
    def idata(self) -> "xr.DataTree":
        """The draws, for ArviZ."""

    @abstractmethod
    def summary(self, alpha: float = 0.05) -> "Summary":
        """Tables and notes that print as text, HTML, LaTeX or CSV."""

    @property
    def reported(self) -> slice:
        """Which of the intercept and the slopes are shown as coefficients."""
        return slice(0 if self.family.has_intercept else 1, None)

    def tabled(
        self, columns: Ints, labels: Labels = NO_LABELS
    ) -> Iterator[tuple[str | None, list[str], Floats]]:
        # A summary's tables of these columns, one for each class: the title, names and draws.
        names = ["Intercept", *(self.design.column_names[at] for at in columns)][self.reported]
        names, outcome = labels.columns(names), self.outcome.name
        draws = self.parameters.coefficients(columns)[:, self.reported]
        classes = self._class_labels(self.family.axis.labels, labels)
        titles = [f"{labels.variable(outcome)} = {label}" for label in classes]
        for k, title in enumerate(titles or [None]):
            if names:
                yield title, names, draws[..., k]

    @property
    def tabled_parameters(self) -> dict[str, Floats]:
        # Those of the family and the groups that a summary shows.
        shown = self.parameters.single_numbers
        if isinstance(self.family, Ordinal):
            shown |= {f"cutpoint {name}": x.to_numpy() for name, x in self.cutpoints.items()}
        for block in self.design.blocks:
            shown |= block.scalars(self.parameters.named)
        return shown

    @property
    def _groups(self) -> tuple[Grouping, ...]:
        if not self.design.groups:
            raise NotInModelError("This model has no group term, such as (1 | centre).")
        return self.design.groups

    @property
    def column_sizes(self) -> Floats:
        # How large each column's mean effect per SD is; with classes, the largest's.
        return np.abs(self.parameters.slopes.mean(axis=0)).max(axis=1) * self._column_sd

    @property
    def _names(self) -> list[str]:
        return ["Intercept", *self.design.column_names][self.reported]

    @property
    def _draw(self) -> pd.Index:
        return pd.RangeIndex(len(self.parameters), name="draw")

    def _by_class(self, labels: Labels = NO_LABELS) -> pd.Index:
        names = pd.Index(labels.columns(self._names))
        if not self.family.axis.labels:
            return names
        return crossed(self._class_labels(self.family.classes, labels), names.rename("coefficient"))

    def _labelled(self, values: Floats, name: str) -> pd.Series | pd.DataFrame:
        if self.family.axis.labels:
            return pd.DataFrame(values, self._names, class_index(self.family))
        return pd.Series(values[:, 0], self._names, name=name)

    def _by_coefficient(self, describe: Callable[[Floats], Floats]) -> Floats:
        """Predictors x coefficients, without a copy of the draws. `describe` takes draws x some."""

        def of(intercept: Floats, slopes: Floats) -> Floats:
            parts = [describe(draws) for draws in (intercept[:, None], slopes) if draws.size]
            return np.concatenate(parts)[self.reported]

        intercept, slopes = self.parameters.intercept, self.parameters.slopes
        return np.array([of(intercept[:, k], slopes[..., k]) for k in range(intercept.shape[1])])


class NotInModelError(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work on any result."""


def effects_frame(groups: Sequence[Grouping], family: Family, effects: Floats) -> pd.DataFrame:
    """Draws x (term, level), or (term, class, level)."""
    if not effects.size:
        raise ValueError("This submodel is for new groups, and holds no group's effect.")
    frames = {}
    for each, own in zip(groups, np.split(effects, level_starts(groups)[1:-1], 1), strict=True):
        columns = pd.Index(each.labels, dtype=object, name="level")
        columns = crossed(class_index(family), columns) if family.axis.labels else columns
        frames[each.name] = pd.DataFrame(own.mT.reshape(len(own), -1), columns=columns)
    return pd.concat(frames, axis=1, names=["term"]).rename_axis("draw")
