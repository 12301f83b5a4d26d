"""What a fit and a submodel share: tables of their draws, and the ways to their other parts."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.copying import CopiedWhole
from pmshrink._base.options import Seed, one_of
from pmshrink.blocks import SparseBlock
from pmshrink.data import Dataset, Design, Outcome, as_frame
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.indicators import indicators_implied_by, indicators_in
from pmshrink.families import Family, scalars_of
from pmshrink.families.follow_up import asked_time
from pmshrink.families.ordinal import CUTPOINTS, Ordinal
from pmshrink.results.classes import by_class, column_by_class, crossed, with_cause
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.effects.contrasts import refuse_shadowed
from pmshrink.results.effects.tables import EffectOptions, EffectTables
from pmshrink.results.effects.variables import Variables
from pmshrink.results.predictions import Predictor
from pmshrink.results.report.label_keys import warn_of_unknown_keys
from pmshrink.results.report.labels import NO_LABELS, LabelMap, Labels, labelled_column
from pmshrink.results.report.tables import central_intervals, column_sds
from pmshrink.results.survival_curves import SurvivalCurves, baseline_hazard, require_survival

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

NO_INTERVALS = (
    "The coefficients have no intervals. The reference has structure that all candidate terms "
    "together can't reproduce, such as group effects, and a projection loses that part of the "
    "uncertainty. Give the Reference its group_effects, or the terms that it lacks."
)


class NotInModelError(ValueError, AttributeError):
    """The model lacks what was asked for. As an AttributeError, it lets `hasattr` work."""


class NoIntervalsWarning(UserWarning):
    """A table was asked for intervals that its submodel lacks. A plot says so on its axis."""


class Estimates(CopiedWhole, ABC):
    """A design with draws of its coefficients, in the user's units.

    Every frame and series is a fresh copy, so changing one changes no result.
    """

    # The API reference shows each member that has a docstring, so internal ones have a comment.

    has_intervals = True

    def __init__(
        self, design: Design, outcome: Outcome, parameters: ParameterDraws, column_sd: Floats
    ) -> None:
        self.design, self.outcome, self.parameters = design, outcome, parameters
        self._column_sd = column_sd

    def effect_tables(self, cause: Any = None, labels: Labels = NO_LABELS) -> EffectTables:
        outcome = replace(self.outcome, family=with_cause(self.family, cause))
        parts = self.variables, outcome, self.parameters, self.has_intervals, labels
        return EffectTables(*parts, self.predictor, lambda: self.population)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.outcome, self.parameters, lambda: self.gap_model)

    @property
    def family(self) -> Family:
        """The outcome's family."""
        return self.outcome.family

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients' draws, chain after chain, with a column for each row of `conf_int`."""
        draws = self.parameters.coefficients()[:, self.reported].mT
        return self._by_draw(draws.reshape(len(draws), -1), self._index(NO_LABELS), copy=False)

    @property
    def params(self) -> Any:
        """The coefficients' posterior means: a series, or a frame with a column for each class.

        A column's coefficients average 0 over the classes. Competing risks have a column for each
        cause, with its log hazard ratios.
        """
        return self._labelled(self.parameters.mean().coefficients()[0, self.reported], "mean")

    @property
    def bse(self) -> Any:
        """The coefficients' posterior SDs, laid out as `params`."""
        sds = self._labelled(self._summarized(column_sds).T, "sd")
        return self._warned(sds if self.has_intervals else sds * np.nan)

    @property
    def cutpoints(self) -> pd.DataFrame:
        """The draws of an ordinal model's cutpoints, each named by the grades that it parts."""
        if not isinstance(family := self.family, Ordinal):
            raise NotInModelError(f"Only an ordinal model has cutpoints, not a {family.name} one.")
        names = pd.Index(family.cutpoint_names, name="cutpoint")
        return self._by_draw(self.parameters.named[CUTPOINTS], names)

    @property
    def family_draws(self) -> pd.DataFrame:
        """The draws of the family's own parameters, with a column for each."""
        return self._by_draw(scalars_of(self.parameters.of_family))

    @property
    def group_effects(self) -> pd.DataFrame:
        """The draws of the group effects, with a column for each ``term`` and ``level``.

        ``group_effects["centre"]`` has the centres' intercepts, and ``["dose | centre"]`` how far
        their slopes lie from the mean one. A multinomial model has a ``class`` between term and
        level, and a level's effects average 0 over the classes. Competing risks have a ``cause``
        there.
        """
        if not (block := self.sparse_block).size:
            raise ValueError("This submodel is for new groups, and holds no group's effect.")
        frames = []
        for labels, effects in zip(block.labels, block.effects(self.parameters.named), strict=True):
            levels = self._by_predictor(pd.Index(labels, dtype=object, name="level"), NO_LABELS)
            frames.append(self._by_draw(effects.mT.reshape(len(effects), -1), levels))
        return pd.concat(frames, axis=1, keys=block.names, names=["term"])

    @property
    def group_sd(self) -> pd.DataFrame:
        """The draws of the SD of the group effects, with a column for each term.

        A slope's is per unit of its column, and an intercept's is where the slopes' columns are 0.
        """
        sds = self.sparse_block.sds(self.parameters.named)
        return self._by_draw(sds).rename_axis(columns="term")

    @property
    def group_correlation(self) -> pd.DataFrame:
        """The draws of the group effects' correlations, with a column for each pair of terms.

        A pair is named like ``"Intercept, dose | centre"``.
        """
        if not (draws := self.sparse_block.correlations(self.parameters.named)):
            raise NotInModelError("This model has no correlated group slope, such as (x | centre).")
        return self._by_draw(draws).rename_axis(columns="pair")

    @property
    def dispersion(self) -> pd.Series | None:
        """Draws of ``sigma``, ``phi`` or a gamma's ``shape``; None for a family without any."""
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
            per class and coefficient; and for competing risks, per cause and coefficient.
        """
        index = self._index(self.labels_from(labels))
        found = self._summarized(partial(central_intervals, alpha=alpha))
        ends = pd.DataFrame(found.reshape(-1, 2), index, ["lower", "upper"])
        return self._warned(ends if self.has_intervals else ends * np.nan)

    def effects(
        self,
        per: str = "unit",
        exponentiate: bool = False,
        *,
        alpha: float = 0.05,
        against: Any = None,
        cause: Any = None,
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
            (survival). For grades, the odds are those of a higher grade, at any cutpoint. An
            outcome such as ``log(cost)`` gets ratios of geometric means.
        alpha : float
            The probability outside each interval.
        against : label, optional
            For a multinomial model, the class that each other one is compared with; by default
            the first.
        cause : label, optional
            With competing risks, the cause whose hazard is meant; by default the event.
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
        tables = self.effect_tables(cause, self.labels_from(labels))
        is_per_sd = one_of("per", per, ("unit", "sd")) == "sd"
        steps = self._column_sd if is_per_sd else np.ones_like(self._column_sd)
        return self._warned(tables.of_steps(tables.rows(), steps, exponentiate, alpha, against))

    def contrast(
        self,
        changes: Any = None,
        /,
        *,
        at: Any = None,
        by: Any = None,
        average: Any = False,
        scale: str | None = None,
        time: float | None = None,
        within: float | None = None,
        offset: float | None = None,
        alpha: float = 0.05,
        against: Any = None,
        cause: Any = None,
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
            effects are 0. A risk is for the stratum with most events, unless this gives another.
            With delayed entry, it must give the entry.
        by : str or mapping, optional
            Repeat it at each level or quartile of another variable, or at given values, as in
            ``by={"age": [50, 70]}``.
        average : bool or data frame
            Make the change in every training row, or in every row of this table, and compare the
            averages of their predictions. Each row keeps its weight, group, offset, stratum, entry
            and other values, but for those that `at`, `by` or `offset` set. The default scale is
            then the mean, and a ratio is that of the two averages, such as a risk ratio.
        scale : {"ratio", "mean", "link"}, optional
            An odds, rate or hazard ratio; a difference in the mean, probability or risk; or one
            in the linear predictor. By default a ratio, if the family has one.
        time : float, optional
            For survival, give the difference in the risk by then.
        within : float, optional
            In place of `time`: a time that is counted from entry.
        offset : float, optional
            For a model with an offset, its value; by default 0.
        alpha : float
            The probability outside the interval.
        against : label, optional
            For a multinomial model, the class that the odds are against; by default the first.
        cause : label, optional
            With competing risks, the cause whose hazard or cumulative incidence is meant; by
            default the event.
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
        options = EffectOptions(at, by, scale, time, within, offset, alpha, against, average)
        refuse_shadowed(self.variables, options._asdict() | {"cause": cause, "labels": labels})
        tables = self.effect_tables(cause, self.labels_from(labels))
        return self._warned(tables.of_contrasts(changes, variables, options))

    def effect_curve(
        self,
        variable: str,
        values: Any = None,
        *,
        at: Any = None,
        by: Any = None,
        average: Any = False,
        scale: str | None = None,
        time: float | None = None,
        within: float | None = None,
        offset: float | None = None,
        alpha: float = 0.05,
        against: Any = None,
        cause: Any = None,
        labels: LabelMap = None,
    ) -> pd.DataFrame:
        """The numbers behind :func:`pmshrink.plot_effect`: the outcome as one variable changes.

        Parameters
        ----------
        variable : str
            A column of the table, such as ``"age"``.
        values : sequence, optional
            By default its levels, or about 100 values from its 1st to its 99th percentile.
        at, by, average, within, offset, alpha, against, cause, labels : optional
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
        options = EffectOptions(at, by, scale, time, within, offset, alpha, against, average)
        tables = self.effect_tables(cause, self.labels_from(labels))
        return self._warned(tables.of_curves(tables.curves(variable, values, options)))

    def predict(
        self,
        new: Any,
        *,
        offset: Any = None,
        trials: Any = None,
        time: float | None = None,
        within: float | None = None,
        cause: Any = None,
    ) -> Any:
        """The posterior mean outcome of each row.

        Parameters
        ----------
        new : data frame or array
            Rows to predict. Columns are found by name, and others are ignored. A known group has
            its own effect. That of a new one, or of a row that names none, is integrated out.
        offset, trials : column name, array or number, optional
            By default, the columns named at fitting. A model with an offset needs one.
        time : float, optional
            A survival model needs it, and predicts the risk of the event by then, for someone who
            is free of every cause at entry. With competing risks, that is its cumulative incidence.
        within : float, optional
            In place of `time`: a time that is counted from each row's entry.
        cause : label, optional
            With competing risks, another cause to predict in place of the event.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Under the index of `new`. For a binomial outcome it is the event's probability,
            times the trials where there are any. For grades or classes it is a frame, with each
            one's probability in a column.
        """
        predictor, time = self.predictor.of_cause(cause), asked_time(time, within)
        return predictor.means(as_frame(new), time, offset=offset, trials=trials)

    def predict_draws(
        self,
        new: Any,
        kind: str = "mean",
        seed: Seed = None,
        *,
        offset: Any = None,
        trials: Any = None,
        time: float | None = None,
        within: float | None = None,
        cause: Any = None,
    ) -> pd.DataFrame:
        """Each row's prediction under each draw.

        Where gaps are imputed, each draw puts other plausible values into a row's gaps.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        kind : {"mean", "link", "outcome"}
            The mean outcome, the linear predictor with its offset, or a simulated outcome.
        seed : int or numpy.random.Generator, optional
            Repeats simulated outcomes.
        offset, trials, time, within, cause : optional
            As in `predict`. Only the mean takes a time. A simulated time of the event is infinite
            where it is past the last follow-up, or another cause comes first.

        Returns
        -------
        pandas.DataFrame
            Rows x draws, under the index of `new`. Where each class has a value, the columns are
            by ``class`` and ``draw``.
        """
        predictor, time = self.predictor.of_cause(cause), asked_time(time, within)
        return predictor.draws(as_frame(new), kind, seed, time, offset=offset, trials=trials)

    def predict_interval(
        self,
        new: Any,
        alpha: float = 0.05,
        kind: str | None = None,
        seed: Seed = None,
        *,
        offset: Any = None,
        trials: Any = None,
        time: float | None = None,
        within: float | None = None,
        cause: Any = None,
    ) -> pd.DataFrame:
        """A central interval for each row.

        Where gaps are imputed, it allows for the values that a row's gaps could hold.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        alpha : float
            The probability outside the interval.
        kind : {"outcome", "mean", "link"}, optional
            An interval for a new outcome, for its mean (such as an event's probability), or
            for the linear predictor. By default the first, but the second for grades, for classes
            and with `time`. Intervals for counts end on whole numbers.
        seed : int or numpy.random.Generator, optional
            Repeats the simulated outcomes behind an interval of kind ``"outcome"``.
        offset, trials, time, within, cause : optional
            As in `predict_draws`.

        Returns
        -------
        pandas.DataFrame
            Columns ``lower`` and ``upper``, under the index of `new`; or by ``row`` and ``class``
            where each class has a value.
        """
        predictor, time = self.predictor.of_cause(cause), asked_time(time, within)
        return predictor.intervals(
            as_frame(new), alpha, kind, seed, time, offset=offset, trials=trials
        )

    def log_density(
        self, new: Any, y: Any = None, *, status: Any = None, offset: Any = None, trials: Any = None
    ) -> pd.Series:
        """The log of the posterior mean density of each row's outcome.

        Parameters
        ----------
        new : data frame or array
            Rows to score.
        y, status : column name or array, optional
            Their outcomes: for survival, the time and the status. By default, the columns named
            at fitting.
        offset, trials : column name, array or number, optional
            As in `predict`.

        Returns
        -------
        pandas.Series
            Under the index of `new`, for one copy of each row: weights play no part.
        """
        table = as_frame(new)
        return self.predictor.log_densities(table, y=y, status=status, offset=offset, trials=trials)

    def mean_linear_predictor(self, table: pd.DataFrame, offset: Any = None) -> Floats:
        """Each row's linear predictor, at the coefficients' means."""
        return self.family.axis.dropped(self.predictor.at_the_means(table, offset))

    def predict_survival(self, new: Any, times: Any = None, *, offset: Any = None) -> pd.DataFrame:
        """Each row's posterior mean chance of being free of the event, at several times.

        It is for someone who is free at entry. With competing risks, it is of being free of all.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        times : sequence of float, optional
            From 0 to the last follow-up. By default, enough of those to draw a curve, which is NaN
            past the last follow-up of a row's stratum.
        offset : column name, array or number, optional
            As in `predict`.

        Returns
        -------
        pandas.DataFrame
            Rows x times, under the index of `new`.
        """
        return SurvivalCurves(self.predictor, "predict_survival", new, times, offset).means()

    def predict_incidence(
        self, new: Any, times: Any = None, *, cause: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """Each row's posterior mean cumulative incidence of the event, at several times.

        The incidences of all causes and `predict_survival` add up to 1.

        Parameters
        ----------
        new, times, offset
            As in `predict_survival`.
        cause : label, optional
            With competing risks, another cause to predict in place of the event.

        Returns
        -------
        pandas.DataFrame
            Rows x times, under the index of `new`.
        """
        predictor = self.predictor.of_cause(cause)
        return SurvivalCurves(predictor, "predict_incidence", new, times, offset, True).means()

    def predict_survival_interval(
        self, new: Any, times: Any = None, alpha: float = 0.05, *, offset: Any = None
    ) -> pd.DataFrame:
        """A central interval for each value of `predict_survival`.

        Where gaps are imputed, it allows for the values that a row's gaps could hold.

        Parameters
        ----------
        new, times, offset
            As in `predict_survival`.
        alpha : float
            The probability outside each interval.

        Returns
        -------
        pandas.DataFrame
            Columns ``lower`` and ``upper``, by ``row`` and ``time``.
        """
        curves = SurvivalCurves(self.predictor, "predict_survival_interval", new, times, offset)
        return curves.intervals(alpha)

    def baseline_survival(self, times: Any = None) -> Any:
        """The survival curve of a row whose linear predictor is 0, at the parameters' means.

        That row has the training mean in every column, and no offset. Another row's risk by time
        ``t`` is about ``1 - baseline_survival[t] ** exp(linear predictor)``; `predict` averages
        that over the draws.

        Parameters
        ----------
        times : sequence of float, optional
            By default, the ends of the baseline hazard's intervals. Between those, the curve's
            logarithm is a straight line.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            By time, from the first entry. With strata or competing risks it is a frame, with a
            column for each ``cause`` and ``stratum``. A cause's is ``exp(-cumulative hazard)``,
            which is nobody's chance of anything.
        """
        family = require_survival(self.family, "baseline_survival")
        times = family.ends if times is None else family.checked_times(times, "times")
        kinds = {"cause": family.axis.labels, "stratum": family.stratum_names}
        hazards = [
            baseline_hazard(family, self.parameters, times, stratum, cause)
            for cause, stratum in np.ndindex(family.predictors, len(family.cell_table))
        ]
        survival, index = np.exp(-np.array(hazards)), pd.Index(times, name="time")
        if axes := [pd.Index(labels, name=name) for name, labels in kinds.items() if labels]:
            return pd.DataFrame(survival.T, index, crossed(*axes))
        return pd.Series(survival[0], index, name="baseline_survival")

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

    @property
    def column_sizes(self) -> Floats:
        # The size of each column's mean effect per SD, on the predictor where it is largest.
        return np.abs(self.parameters.slopes.mean(axis=0)).max(axis=1) * self._column_sd

    @property
    def variables(self) -> Variables:
        # The table's columns that the model reads, with their typical values.
        return Variables(self.design)

    @property
    @abstractmethod
    def training(self) -> Dataset | None:
        # The rows that the model was fitted to, if it still holds them.
        ...

    @property
    def population(self) -> Dataset | None:
        # The rows of the population that the model predicts for, if it still holds them.
        return self.training

    @cached_property
    def gap_model(self) -> GapModel | None:
        # What a new row's gaps could hold, where the model fills them.
        return None

    @cached_property
    def indicators(self) -> Bools:
        """Which columns mark a level, and so have no use for an effect per SD."""
        if self.training is None:
            return indicators_implied_by(self.design, self._column_sd)
        return indicators_in(self.design, self.training)

    def labels_from(self, labels: LabelMap) -> Labels:
        # Read a user's `labels`, and check their keys if the training table is at hand.
        found = Labels(labels, self.design)
        if labels and (dataset := self.training) is not None:
            warn_of_unknown_keys(labels, dataset)
        return found

    @property
    def sparse_block(self) -> SparseBlock:
        # The block of group effects. Asking for it refuses a model that has none.
        if not self.design.blocks:
            raise NotInModelError("This model has no group term, such as (1 | centre).")
        return self.design.blocks[0]

    def summary_draws(
        self, columns: Ints, labels: Labels
    ) -> Iterator[tuple[Any, list[str], Floats]]:
        # The title, names and draws of a summary's table of these columns, for each predictor.
        names = [INTERCEPT, *(self.design.column_names[at] for at in columns)][self.reported]
        draws = self.parameters.coefficients(columns)[:, self.reported]
        column = labels.variable(labelled_column(self.outcome))
        titles = [f"{column} = {label}" for label in labels.predictors(self.outcome)]
        for k, title in enumerate(titles or [None]) if names else ():
            yield title, labels.columns(names), draws[..., k]

    def summary_scalars(self) -> dict[str, Floats]:
        # The draws of the family's and the blocks' parameters that a summary shows, by label.
        shown = self.parameters.single_numbers
        if isinstance(self.family, Ordinal):
            shown |= {f"cutpoint {name}": x.to_numpy() for name, x in self.cutpoints.items()}
        for block in self.design.blocks:
            shown |= block.scalars(self.parameters.named)
        return shown

    def _by_draw(self, values: Any, columns: Any = None, copy: bool = True) -> pd.DataFrame:
        index = pd.RangeIndex(len(self.parameters), name="draw")
        return pd.DataFrame(values, index, columns, copy=copy)

    def _index(self, labels: Labels) -> pd.Index:
        names = labels.columns([INTERCEPT, *self.design.column_names][self.reported])
        return self._by_predictor(pd.Index(names), labels, "coefficient")

    def _by_predictor(self, index: pd.Index, labels: Labels, name: str | None = None) -> pd.Index:
        index = by_class(labels.predictors(self.outcome), index, name)
        return index.set_names("cause", level=0) if self.family.axis.is_separate else index

    def _labelled(self, values: Floats, name: str) -> Any:
        names = [INTERCEPT, *self.design.column_names][self.reported]
        table = column_by_class(values, names, self.family.axis.labels, name)
        return table.rename_axis(columns="cause") if self.family.axis.is_separate else table

    def _summarized(self, summarize: Callable[[Floats], Floats]) -> Floats:
        """Summarize the draws as predictors x coefficients, without making a copy of them."""
        arrays = [self.parameters.intercept[:, None], self.parameters.slopes]
        found = [
            np.concatenate([summarize(draws[..., k]) for draws in arrays if draws.size])
            for k in range(self.family.predictors)
        ]
        return np.array(found)[:, self.reported]

    def _warned[T](self, table: T) -> T:
        """Pass on a table with intervals, and warn if this result has none to put there."""
        if not self.has_intervals:
            warnings.warn(NO_INTERVALS, NoIntervalsWarning, stacklevel=3)
        return table
