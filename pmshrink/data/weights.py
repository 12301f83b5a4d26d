"""Row weights, and every rule that depends on what they mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.memory import require_memory
from pmshrink._base.options import one_of

WEIGHT_TYPES = ("frequency", "sampling", "likelihood")
_MOST_IMPUTED_COPIES = 3


@dataclass(frozen=True, eq=False)
class Weights:
    """Frequency weights count copies of a row. Sampling weights say only how the rows compare.

    Likelihood weights count in a fit as frequency weights do, but don't claim that the copies are
    independent. A *unit* is what validation holds out, and what a standard error counts: one copy
    of a row under whole-number frequency weights, and otherwise a whole row.
    """

    #: What multiplies each row's log-likelihood. Their sum is the effective number of rows.
    values: Floats
    type: str = "frequency"

    @classmethod
    def of(cls, given: Floats, weight_type: str) -> Self:
        """Take the user's weights, scaling sampling weights to add up to Kish's effective count."""
        if weight_type != "sampling" or not given.any():
            return cls(given, weight_type)
        relative = given / given.max()  # squares of the weights themselves could overflow
        return cls(relative * (relative.sum() / (relative @ relative)), weight_type)

    @property
    def are_as_given(self) -> bool:
        """Whether `values` are the user's own numbers, unscaled."""
        return self.type != "sampling"

    @cached_property
    def splits_rows(self) -> bool:
        """Whether a row's copies are separate units."""
        return self.type == "frequency" and bool(np.all(self.values == np.round(self.values)))

    @property
    def units(self) -> Floats:
        """How many units each row holds."""
        return self.values if self.splits_rows else (self.values > 0).astype(float)

    @property
    def per_unit(self) -> Floats:
        """The weight of one of each row's units."""
        return np.ones_like(self.values) if self.splits_rows else self.values

    @property
    def as_counts(self) -> Floats:
        """The weights scaled to add up to the number of units, as quantiles and SDs need them."""
        return self.values * (self.units.sum() / self.values.sum())

    @property
    def note(self) -> str | None:
        """A sentence for summaries, unless the weights are plain copies."""
        if self.type == "sampling":
            return (
                f"The weights are read as sampling weights, worth {self.values.sum():,.1f} equal "
                "rows. Validation holds out whole rows."
            )
        if self.type == "likelihood":
            return (
                f"The weights count as {self.values.sum():,.6g} observations in the fit, but "
                "validation holds out whole rows."
            )
        if not self.splits_rows:
            return "Some weights are fractional, so validation holds out whole rows."
        return None

    def refuse_shared_imputations(self, has_gaps: Bools) -> None:
        """Refuse to impute rows that stand for many copies, which would all get one value."""
        copies = self.values[has_gaps]
        if self.are_as_given and np.average(copies, weights=copies) > _MOST_IMPUTED_COPIES:
            raise ValueError(
                f"Rows with gaps have frequency weights of up to {copies.max():,.6g}, and all "
                "copies of a row would get the same imputed value. Give each copy a row, as "
                'table.loc[table.index.repeat(weights)] does, or use missing="drop".'
            )

    def copies_within(self, groups: Ints) -> Floats:
        """Count the people that each row stands for within its group.

        Weights that are constant within every group weigh whole groups, so a row is one person.
        """
        one_of_each = np.zeros(groups.max() + 1)
        one_of_each[groups] = self.values
        if self.are_as_given and not np.array_equal(one_of_each[groups], self.values):
            return self.values
        return np.ones(len(groups))

    def unit_rows(self) -> Ints:
        """List the row of each unit."""
        count = self.units.sum()
        require_memory(
            8 * count,
            f"Listing the {count:,.0f} copies that the weights stand for",
            "Use evaluate(), or give counts of a binary outcome as trials=.",
        )
        return np.repeat(np.arange(len(self.values)), self.units.astype(np.intp))

    def total(self, values: Floats, held_together: Ints | None = None) -> tuple[Floats, Floats]:
        """Compute the weighted sum of each column of rows x columns, and its standard error.

        Rows of one group count as one unit.
        """
        totals = self.values @ values
        squares = self.squared_deviations(values, totals, held_together).sum(axis=0)
        count = self.units.sum() if held_together is None else held_together.max() + 1.0
        return totals, np.sqrt(count / (count - 1) * squares)

    def squared_deviations(
        self, values: Floats, totals: Floats, held_together: Ints | None = None
    ) -> Floats:
        """Compute what each row, or each group, adds to the variance of `totals`."""
        if self.type != "frequency" or held_together is not None:
            # The weights' sum is fixed, so a heavy row or a large group adds nothing by its size.
            values, totals = values - totals / self.values.sum(), np.zeros_like(totals)
        if held_together is None:
            deviations = self.per_unit[:, None] * values - totals / self.units.sum()
            return self.units[:, None] * deviations**2
        sums = np.zeros((held_together.max() + 1, values.shape[1]))
        np.add.at(sums, held_together, self.values[:, None] * values)
        return (sums - totals / len(sums)) ** 2


def checked_weight_type(weight_type: str | None) -> str | None:
    return one_of("weight_type", weight_type, [*WEIGHT_TYPES, None])


def weight_type_of(given: Floats) -> str:
    """Settle the type of weights for which the user named none, or refuse them unless 0 or 1.

    The values can't tell the type: survey weights may be small whole numbers too.
    """
    given = given[given > 0]
    if (given == 1).all():
        return "frequency"
    raise ValueError(
        f"The weights run from {given.min():.4g} to {given.max():.4g}, "
        'which could mean two things. Pass weight_type="sampling" for survey, case-cohort, '
        "balancing or inverse-probability weights, whose scale says nothing about how much data "
        'there is. Pass weight_type="frequency" if each weight counts copies of its row, so that '
        f"there are {given.sum():,.6g} observations in all."
    )
