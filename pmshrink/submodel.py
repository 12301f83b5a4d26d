"""A reference model's draws, projected onto some of its terms."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.atomic import replacing
from pmshrink._base.options import as_path, flag, whole_number
from pmshrink.blocks import SparseBlock
from pmshrink.data import Dataset, Design, Outcome
from pmshrink.data.groups.products import Products, design_with, multiplied_columns
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.families.follow_up import asked_time
from pmshrink.handover.equation import equation_of
from pmshrink.handover.groups import refuse_group_labels
from pmshrink.handover.points.rows import PointsRows
from pmshrink.handover.points_score import PointsScore, require_points
from pmshrink.handover.python import python_source
from pmshrink.handover.sheet import workbook
from pmshrink.handover.text import all_lines, defining_lines, main_lines, note_lines, wrapped
from pmshrink.handover.tree import Equation
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.estimates import NO_INTERVALS, Estimates
from pmshrink.results.inference_data import data_tree, parameter_coordinates, reported_variables
from pmshrink.results.one_point import OnePoint
from pmshrink.results.recalibration.cohort import read_cohort
from pmshrink.results.recalibration.fitting import recalibrated
from pmshrink.results.recalibration.record import Recalibration
from pmshrink.results.report.figures import significant
from pmshrink.results.report.labels import NO_LABELS, LabelMap, Labels
from pmshrink.results.report.summary import make_summary
from pmshrink.results.report.tables import block_facts, estimate_table, outcome_facts

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

# Past this many lines, printing leaves the definitions to `equation`.
_MOST_LINES = 60
_DEFINED = "equation() also gives the levels, knots and other constants that these names stand for."
_AT_THE_MEANS = (
    "These are the posterior means, without any group's effect, and they don't predict as the "
    "submodel does. {}"
)
_PROJECTED = (
    "These intervals are projected from the reference model's draws. They are not those of a "
    "refit to these terms, and a coefficient takes in the effects of the left-out terms that are "
    "correlated with it."
)


class Cohort(NamedTuple):
    """The rows that recalibrated a submodel, and that submodel as it was before."""

    rows: Dataset
    before: "Submodel"


class Submodel(Estimates):
    """A reference model projected onto some terms, draw by draw.

    It comes from :func:`pmshrink.project` or :meth:`pmshrink.Selection.submodel`, predicts from
    its own columns alone, and prints as its equation. Its intervals are projected: they are not
    those of a model refitted to these terms.

    Attributes
    ----------
    kl : float
        The KL divergence from the reference, in nats per observation, averaged over draws.
    ridge : float
        The penalty on its slopes, as in :func:`pmshrink.select`; 0 for an exact projection.
    forced : tuple of str
        The terms that every submodel of its search holds.
    has_intervals : bool
        False where the reference has structure that no candidate holds, and that was not given as
        group effects. The coefficients' intervals would be too narrow, and are NaN.
    recalibration : object or None
        After `recalibrate`: its ``rows`` counts the new rows, and its ``slope`` has the draws of
        the factor on all slopes, or is None. `kl` is then that of the submodel before.
    """

    recalibration: Recalibration | None = None
    cohort: Cohort | None = None

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        parameters: ParameterDraws,
        column_sd: Floats,
        *,
        kl: float,
        forced: tuple[str, ...],
        ridge: float = 0.0,
        gap_model: GapModel | None = None,
        indicators: Bools | None = None,
        has_intervals: bool = True,
        one_point: OnePoint | Callable[["Submodel"], OnePoint] | None = None,
        origin: Any = None,
        recalibration: Recalibration | None = None,
    ) -> None:
        # The draws are copied, since a view would keep a whole path's array alive.
        super().__init__(design, outcome, parameters.mapped(np.copy), np.array(column_sd, float))
        self.kl, self.ridge = float(kl), float(ridge)
        self.forced = tuple(forced)
        self.origin, self.has_intervals = origin, has_intervals
        self.gap_model, self.recalibration = gap_model, recalibration
        if indicators is not None:
            self.indicators = indicators
        # A function finds the one point on first use, as most of a path's submodels go unused.
        self._one_point = one_point or OnePoint.at_the_means(self.parameters)

    @property
    def terms(self) -> list[str]:
        """The names of the terms, in order, without the forced ones."""
        return [term.name for term in self.design.terms if term.name not in self.forced]

    @property
    def size(self) -> int:
        """The number of terms beyond the intercept and the forced ones."""
        return len(self.terms)

    @property
    def exported_params(self) -> Any:
        """The coefficients of `equation` and the other exports, laid out as `params`.

        With group slopes, their squares and products can follow, named like ``dose:dose``.
        """
        return self.exported().params

    @property
    def idata(self) -> "xr.DataTree":
        """The projected draws for ArviZ, as one chain."""
        variables = reported_variables(self.family, self.parameters, chains=1)
        return data_tree({"posterior": variables}, parameter_coordinates(self.design, self.family))

    def for_new_groups(self) -> "Submodel":
        """A copy without the groups' labels and effects, such as to hand to another centre.

        It keeps each group SD, and predicts every row as one from a new group.
        """
        block = self.sparse_block.trained_on(np.empty(0, np.intp))
        refuse_group_labels(self.design, self.outcome, "Project onto the other terms.")
        no_effects = {name: x[:, :0] for name, x in self.parameters.block_effects.items()}
        parameters = replace(self.parameters, named={**self.parameters.named, **no_effects})
        return self._with([block], parameters, replace(self.one_point, for_known_groups=None))

    def recalibrate(
        self,
        new: Any,
        slope: bool = False,
        *,
        y: Any = None,
        status: Any = None,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
    ) -> "Submodel":
        """A submodel on the same variables, whose predictions are at the level of a new cohort.

        The intercept, cutpoints or baseline hazard are refitted on `new`, and so is any dispersion.
        Its draws hold the uncertainty of that step, beside that of the slopes.
        :func:`pmshrink.evaluate` refuses to score it on these rows.

        Parameters
        ----------
        new : data frame or array
            Rows with their outcomes. If the model has group effects they must be of one group,
            such as a new hospital. The result is for that group, and has no group effects.
        slope : bool
            Also multiply all slopes by one fitted factor, for predictions that are too extreme or
            too timid. An offset is not multiplied.
        y, status, weights, weight_type, offset, trials : optional
            As in :func:`pmshrink.evaluate`; by default, the columns named at fitting.

        Returns
        -------
        Submodel
        """
        slope = flag("slope", slope)
        refuse_group_labels(self.design, self.outcome, "Project onto the other terms.")
        columns = {"y": y, "status": status, "weights": weights, "offset": offset, "trials": trials}
        rows = read_cohort(self.design, self.outcome, new, weight_type, columns)
        found = recalibrated(rows, self.parameters, self.one_point, slope)
        result = self._with((), found.draws, found.one_point)
        result.recalibration = found.record.after(self.recalibration)
        result.cohort = Cohort(rows.without_blocks(), self)
        return result

    def exported(self, known_groups: bool = False) -> "Submodel":
        # The equation as a model of one draw, which predicts and scores as the exports do.
        if not flag("known_groups", known_groups):
            draw = (point := self.one_point).new_draw()
            return self._with((), draw, OnePoint(draw, None, point.is_simulated), point.products)
        if not self.parameters.has_known_groups:
            raise ValueError(
                "known_groups=True gives each group's own effect, but this submodel "
                f"{'is for new groups, and holds none' if self.design.blocks else 'has no groups'}."
            )
        return self._with(self.design.blocks, self.one_point.known_draw(), self.one_point)

    def equation(
        self, digits: int = 4, *, labels: LabelMap = None, known_groups: bool = False
    ) -> str:
        """All that a reader needs to compute a prediction.

        The first line is the linear predictor; classes and causes have one each. The next lead to
        the prediction, and the rest define its names: levels, splines, centres and fill values.

        Its coefficients are `exported_params`: the single set that comes closest to `predict`,
        which averages over the draws. They differ from `params` unless the link is the identity.
        With group slopes, a new group's equation then gains the squares and products of the slopes'
        terms, and is refused if it is still off by over 5% of the mean prediction.

        Parameters
        ----------
        digits : int
            The fewest significant digits of a coefficient. It gets more where rounding could
            otherwise move some row's linear predictor by a tenth of its posterior SD.
        labels : mapping, optional
            Readable names, as in :meth:`pmshrink.Fit.effects`.
        known_groups : bool
            By default it is for a new group, and holds no group's label. With True it is for the
            training rows' groups, and lists their labels and effects. It takes other groups too,
            if the outcome is continuous or the groups are those of one column.

        Returns
        -------
        str
            It starts with a line such as ``log odds(disease) = -3.120 + 0.8514 * oldpeak``.
        """
        digits = min(whole_number("digits", digits), 17)  # a float holds no more
        exported = self._to_hand_over(known_groups)
        lines = all_lines(self._equation(exported, self.labels_from(labels)), digits)
        return "\n".join(" ".join(line) for line in lines)

    def to_python(
        self,
        *,
        time: float | None = None,
        within: float | None = None,
        labels: LabelMap = None,
        known_groups: bool = False,
    ) -> str:
        """The equation as the source of ``predict(row)``, which needs only the standard library.

        `row` maps column names to values. The function returns the mean outcome, the probability
        of the event in one trial, or a dict of each class's probability. A survival model's is
        ``predict(row, time)``, and gives the risk by then. An offset is computed from the row, or
        passed as ``offset=`` if the model got it as an array. Bad input raises a ValueError, and
        a new label or a number far from the training rows' gives a warning.

        Parameters
        ----------
        time : float, optional
            For survival, the function's default time. The row holds any stratum and entry.
        within : float, optional
            With delayed entry, write ``predict(row, within)`` instead, with this default. That
            time is counted from the row's entry.
        labels : mapping, optional
            Readable names for the steps of the code. The keys of `row` stay the columns' names.
        known_groups : bool
            As in `equation`.

        Returns
        -------
        str
            The text of a module.
        """
        exported, time = self._to_hand_over(known_groups), self._checked_time(time, within)
        return python_source(self._equation(exported, self.labels_from(labels), time), time)

    def to_excel(
        self,
        path: str | os.PathLike[str],
        *,
        row: Any = None,
        time: float | None = None,
        within: float | None = None,
        labels: LabelMap = None,
        known_groups: bool = False,
    ) -> None:
        """Write the equation as a workbook with input cells and live formulas.

        It has no macros. Bad input gives ``#N/A``, with a message beside the cell.

        Parameters
        ----------
        path : str or path
            It must end in ``.xlsx``. A file that is there is replaced, whole or not at all.
        row : mapping or pandas.Series, optional
            Values for the input cells to start with, which are otherwise blank.
        time : float, optional
            For survival, the same for the cell of the time.
        within : float, optional
            With delayed entry, count that cell's time from the row's entry, and start it at this.
        labels : mapping, optional
            Readable names, as in :meth:`pmshrink.Fit.effects`.
        known_groups : bool
            As in `equation`.
        """
        if (target := as_path(path)).suffix.lower() != ".xlsx":
            raise ValueError(f"path must end in .xlsx, but it is {str(path)!r}.")
        names, time = self.labels_from(labels), self._checked_time(time, within)
        equation = self._equation(self._to_hand_over(known_groups), names, time)
        content = workbook(equation, names, row, time)
        with replacing(target) as stream:
            stream.write(content)

    def points(
        self,
        data: Any = None,
        *,
        time: float | None = None,
        max_points: int | None = None,
        max_bands: int = 8,
        cuts: Mapping[str, Sequence[float]] | None = None,
        labels: LabelMap = None,
        known_groups: bool = False,
    ) -> PointsScore:
        """An integer points score, with its risk table and what it costs in accuracy.

        Each band of a variable gets its average part of the linear predictor, in whole points
        above the variable's lowest band. A multinomial model has no such score, and nor has one
        with competing risks or delayed entry. Strata get a column of risks each.

        Parameters
        ----------
        data : data frame or array, optional
            Rows from which to choose the bands, and on which to measure the cost. Their outcomes
            play no part in the score. By default the training rows, or those that recalibrated it.
            A loaded submodel has none, and simulates rows from each variable's quartiles.
        time : float, optional
            For survival, the time of the risks; by default a round one near the median event's.
        max_points : int, optional
            The highest total allowed. By default 6 for each variable, and at least 20.
        max_bands : int
            The most ranges that a numeric variable is cut into.
        cuts : mapping, optional
            Your own cuts for some variables, such as ``{"age": [50, 60, 70]}``.
        labels : mapping, optional
            Readable names, as in :meth:`pmshrink.Fit.effects`.
        known_groups : bool
            Give each of the training rows' groups its own points. The score then takes no other.

        Returns
        -------
        PointsScore
        """
        require_points(self)
        exported = self._to_hand_over(known_groups)
        if data is not None:
            rows = PointsRows.given(exported.design, self.outcome, data)
        elif self.cohort is not None:
            rows = PointsRows.recalibrating(self.cohort.rows)
        elif self.training is not None:
            filled = self.origin.reference.projecting.dataset
            rows = PointsRows.training(exported.design, self.training, filled)
        else:
            rows = PointsRows.simulated(exported.design)
        self.labels_from(labels)  # checks the keys; the score must not keep this design
        return PointsScore(
            self,
            exported,
            rows,
            time=time,
            max_points=max_points,
            max_bands=max_bands,
            cuts=cuts,
            labels=exported.labels_from(labels),
        )

    def summary(self, alpha: float = 0.05, *, labels: LabelMap = None) -> "Summary":
        """The coefficients' means, SDs and projected intervals, with the equation.

        Parameters
        ----------
        alpha : float
            The probability outside each interval.
        labels : mapping, optional
            Readable names, as in :meth:`pmshrink.Fit.effects`.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        names = self.labels_from(labels)
        facts = outcome_facts(self.outcome, names) | {
            "Size": str(self.size),
            "Draws": str(len(self.parameters)),
            "KL from the reference": significant(self.kl),
        }
        if self.recalibration:  # it has left the reference on purpose
            del facts["KL from the reference"]
            facts["Recalibrated on rows"] = str(self.recalibration.rows)
        facts |= block_facts(self.design)
        if self.ridge:
            facts["Ridge on the slopes"] = significant(self.ridge, 2)
        if self.forced:
            facts["Forced terms"] = ", ".join(names.terms(self.forced))
        columns = np.arange(len(self.design.column_names))
        tables = [
            estimate_table(draws, rows, alpha).rename_axis(title)
            for title, rows, draws in self.summary_draws(columns, names)
        ]
        if not self.has_intervals:
            tables = [table[["mean"]] for table in tables]
        own = self.summary_scalars()
        if self.recalibration and self.recalibration.slope is not None:
            own["Factor on the slopes"] = self.recalibration.slope
        if own:
            tables.append(estimate_table(np.column_stack([*own.values()]), list(own), alpha))
        equation = self._printed(names)
        notes: list[str | None] = [" ".join(line) for line in main_lines(equation, 4)]
        notes.append(_DEFINED if defining_lines(equation, 4) else None)
        notes += [*equation.notes, *equation.about_coefficients]
        notes += [_PROJECTED if self.has_intervals else NO_INTERVALS, self.outcome.note]
        shown = [*dict.fromkeys(filter(None, notes))]
        title = "Recalibrated submodel" if self.recalibration else "Projected submodel"
        return make_summary(title, facts, tables, shown)

    def __repr__(self) -> str:
        equation = self._printed(NO_LABELS)
        main, defining = (wrapped(lines(equation, 4)) for lines in (main_lines, defining_lines))
        defining = defining if len(defining) <= _MOST_LINES else [_DEFINED]
        return "\n".join([*main, *defining, *wrapped(note_lines(equation))])

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __getstate__(self) -> dict[str, Any]:
        # A pickle leaves out the origin and the cohort, which hold rows.
        found = {"indicators": self.indicators, "_one_point": self.one_point_without_rows()}
        return vars(self) | found | {"origin": None, "cohort": None}

    @property
    def one_point(self) -> OnePoint:
        # The parameters of the equation and of every export.
        if not isinstance(self._one_point, OnePoint):
            self._one_point = self._one_point(self)
        return self._one_point

    def one_point_without_rows(self) -> OnePoint | Callable[["Submodel"], OnePoint]:
        # The one point for a file or a pickle. If it needs no training rows, it can be found later.
        return self._one_point if self.origin is None else self.one_point

    @property
    def training(self) -> Dataset | None:
        return None if self.origin is None else self.origin.reference.dataset

    @property
    def population(self) -> Dataset | None:
        return self.training if self.cohort is None else self.cohort.rows

    def _to_hand_over(self, known_groups: bool) -> "Submodel":
        if not known_groups:
            advice = "Pass known_groups=True, or project onto the other terms."
            refuse_group_labels(self.design, self.outcome, advice)
        return self.exported(known_groups)

    def _equation(
        self, exported: "Submodel", labels: Labels, time: float | None = None
    ) -> Equation:
        point = self.one_point
        others = self.exported() if exported.design.blocks and not point.flaw else None
        equation = equation_of(self, exported, labels, point, others, time)
        if self.recalibration is None:
            return equation
        note = self.recalibration.note
        return replace(equation, notes=(note, *equation.notes), cautions=(note, *equation.cautions))

    def _printed(self, labels: Labels) -> Equation:
        """Build the equation for new groups, or that of the posterior means if there is none."""
        if not (why := self.one_point.flaw):
            return self._equation(self.exported(), labels)
        means = OnePoint.at_the_means(self.parameters)
        equation = equation_of(self, self._with((), means.new_draw(), means), labels, means)
        return replace(equation, notes=(), about_coefficients=(_AT_THE_MEANS.format(why),))

    def _with(
        self,
        blocks: Sequence[SparseBlock],
        parameters: ParameterDraws,
        one_point: OnePoint,
        products: Products = (),
    ) -> "Submodel":
        """Build a submodel on these terms and any `products`. A copy would cache groups' labels."""
        design = design_with(self.design, products).with_blocks(blocks)
        sides = multiplied_columns(self.design, products)
        further = [term.name for term in design.terms[len(self.design.terms) :]]
        gap_model = self.gap_model
        if gap_model and not parameters.has_known_groups:
            gap_model = gap_model.for_new_groups()
        return Submodel(
            design,
            self.outcome,
            parameters,
            np.append(self._column_sd, self._column_sd[sides].prod(axis=1)),
            kl=self.kl,
            ridge=self.ridge,
            forced=(*self.forced, *further),
            gap_model=gap_model,
            indicators=np.append(self.indicators, self.indicators[sides].all(axis=1)),
            has_intervals=self.has_intervals,
            one_point=one_point,
        )

    def _checked_time(self, time: float | None, within: float | None) -> float | None:
        time = asked_time(time, within)
        return None if time is None else self.family.at(time).horizon
