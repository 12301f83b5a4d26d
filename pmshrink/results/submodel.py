"""A reference model's draws, projected onto some of its terms."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.options import whole_number
from pmshrink.data import Design, Outcome
from pmshrink.data.donors import Donors
from pmshrink.data.group_effects import GROUP_EFFECTS
from pmshrink.data.indicators import indicators_implied_by, indicators_in
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.equations import equations
from pmshrink.results.estimates import NO_INTERVALS, Estimates
from pmshrink.results.inference_data import data_tree, parameter_coordinates, reported_variables
from pmshrink.results.report.escaping import for_text
from pmshrink.results.report.figures import significant
from pmshrink.results.report.summary import make_summary
from pmshrink.results.report.tables import estimate_table, group_facts, outcome_facts

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

_LINE = 100
_PROJECTED = (
    "These intervals are projected from the reference model's draws. They are not those of a "
    "refit to these terms, and a coefficient takes in the effects of the left-out terms that are "
    "correlated with it."
)


class Submodel(Estimates):
    """A reference model projected onto some terms, draw by draw.

    It comes from :func:`pmshrink.project` or :meth:`pmshrink.Selection.submodel`, predicts from
    its own columns alone, and prints as its equation. Its intervals are projected: they are not
    those of a model refitted to these terms.

    Attributes
    ----------
    kl : float
        The KL divergence from the reference, in nats per observation, averaged over draws.
    forced : tuple of str
        The terms that every submodel of its search holds.
    has_intervals : bool
        False where the reference has structure that no candidate holds, and that was not given as
        group effects. The coefficients' intervals would be too narrow, and are NaN.
    """

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        parameters: ParameterDraws,
        column_sd: Floats,
        *,
        kl: float,
        forced: tuple[str, ...],
        covariance: Floats | None = None,
        indicators: Bools | None = None,
        has_intervals: bool = True,
        origin: Any = None,
    ) -> None:
        # Copied, since a view would keep alive the whole array of a selection's path.
        super().__init__(design, outcome, parameters.mapped(np.copy), np.array(column_sd, float))
        self.kl = float(kl)
        self.forced = tuple(forced)
        self.origin, self.has_intervals = origin, has_intervals
        #: That of the design's inputs, where gaps are imputed.
        self.covariance = covariance
        if indicators is not None:
            self.indicators = indicators

    @property
    def terms(self) -> list[str]:
        """The names of the terms, in order, without the forced ones."""
        return [term.name for term in self.design.terms if term.name not in self.forced]

    @property
    def size(self) -> int:
        """The number of terms beyond the intercept and the forced ones."""
        return len(self.terms)

    @property
    def idata(self) -> "xr.DataTree":
        """The projected draws for ArviZ, as one chain."""
        variables = reported_variables(self.family, self.parameters, chains=1)
        return data_tree({"posterior": variables}, parameter_coordinates(self.design, self.family))

    def for_new_groups(self) -> "Submodel":
        """A copy without the groups' labels and effects, such as to hand to another centre.

        It keeps each group SD, and predicts every row as one from a new group.
        """
        grouping = {name for each in self._groups for name in each.variables}
        if named_in := [t.name for t in self.design.terms if grouping.intersection(t.variables)]:
            raise ValueError(
                f"The term {named_in[0]!r} holds the groups' labels, and has no value for a new "
                "group. Project onto the other terms."
            )
        groups = tuple(replace(each, levels=()) for each in self._groups)
        named = {
            **self.parameters.named,
            GROUP_EFFECTS: self.parameters.named[GROUP_EFFECTS][:, :0].copy(),
        }
        copied = copy(self)
        copied.design = replace(self.design, groups=groups)
        copied.parameters = replace(self.parameters, named=named)
        copied.indicators, copied.origin = self.indicators, None
        return copied

    def equation(self, digits: int = 4) -> str:
        """The linear predictor at the coefficients' means, on one line.

        For survival and for grades, two more lines lead from it to a probability. Classes have a
        line each.

        Parameters
        ----------
        digits : int
            The fewest significant digits of a coefficient. It gets more where rounding could
            otherwise move some row's linear predictor by a tenth of its posterior SD.

        Returns
        -------
        str
            Such as ``log odds(disease) = -3.120 + 0.8514 * oldpeak``.
        """
        digits = whole_number("digits", digits)
        return "\n".join(" ".join(parts) for parts in equations(self, digits))

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The coefficients' means, SDs and projected intervals, with the equation.

        Parameters
        ----------
        alpha : float
            The probability outside each interval.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        facts = outcome_facts(self.outcome) | {
            "Size": str(self.size),
            "Draws": str(len(self.parameters)),
            "KL from the reference": significant(self.kl),
        }
        facts |= group_facts(self.design.groups)
        if self.forced:
            facts["Forced terms"] = ", ".join(self.forced)
        tables = [
            estimate_table(draws, names, alpha).rename_axis(title)
            for title, names, draws in self.tabled(np.arange(len(self.design.column_names)))
        ]
        if not self.has_intervals:
            tables = [table[["mean"]] for table in tables]
        if own := self.tabled_parameters:
            tables.append(estimate_table(np.column_stack([*own.values()]), list(own), alpha))
        notes: list[str | None] = [" ".join(parts) for parts in equations(self, 4)]
        notes += [_PROJECTED if self.has_intervals else NO_INTERVALS, self.outcome.note]
        return make_summary("Projected submodel", facts, tables, [*filter(None, notes)])

    def __repr__(self) -> str:
        lines = []
        for first, *parts in equations(self, 4):
            lines.append(for_text(first))
            for part in map(for_text, parts):
                if len(lines[-1]) + len(part) < _LINE:
                    lines[-1] += f" {part}"
                else:
                    lines.append(f"    {part}")
        return "\n".join(lines)

    def __getstate__(self) -> dict[str, Any]:
        # The origin holds the training rows.
        return vars(self) | {"indicators": self.indicators, "origin": None}

    @cached_property
    def indicators(self) -> Bools:
        """Which columns mark a level, and so have no use for an effect per SD."""
        if self.origin is None:
            return indicators_implied_by(self.design, self._column_sd)
        return indicators_in(self.design, self.origin.reference.dataset)

    def _donors(self) -> Donors:
        if self.covariance is None:
            raise ValueError(
                "An interval for a row with gaps needs the spread of the missing columns, which "
                "this submodel's file of format 1 doesn't hold. Select or project it again from "
                "its fit, or fill the gaps."
            )
        return Donors.from_covariance(self.design, self.covariance, len(self.parameters))
