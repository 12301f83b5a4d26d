"""Coefficients of terms that interact, moved from their partners' zeros to typical values.

In `trt * age`, the coefficient of `trt` is its effect at an age of 0. Adding 60 times that of
`trt:age` gives the coefficient that it would have if age were counted from 60.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.formula.expressions import Expression
from pmshrink.results.effects.contrasts import usual_strata
from pmshrink.results.effects.variables import Setting, Variables

#: What a term multiplies: an expression, with its levels if it is a factor.
type Side = tuple[Expression, tuple[str, ...] | None]


class HeldRow(NamedTuple):
    """The coefficient of `column` where its partners are held at these values."""

    column: int
    where: Setting
    #: The row's effect is the sum of these columns' coefficients, each times its `change`.
    columns: Ints
    change: Floats


class Interactions:
    """Which of a design's terms are products of which others. Terms are given by position."""

    def __init__(self, variables: Variables) -> None:
        self._variables, self._design = variables, variables.design
        self.products = [at for at, term in enumerate(self._design.terms) if len(term.recipe) > 1]
        self._known_values: dict[tuple, Floats] = {}

    def sides(self, term: int) -> list[Side]:
        recipe = self._design.terms[term].recipe
        if not recipe:
            return [(Expression.column(self._design.terms[term].variables[0]), None)]
        parts = [self._design.parts[number] for number, _ in recipe]
        return [(part.expression, part.levels) for part in parts]

    def is_regular(self, term: int) -> bool:
        """Tell whether a product's sides read different variables, and are terms coded alike."""
        own, sides = self._design.terms[term], self.sides(term)
        return (
            all(side in self._main_terms for side in sides)
            and not any(keeps_reference for _, keeps_reference in own.recipe)
            and len(own.variables) == sum(len(expression.variables) for expression, _ in sides)
        )

    def main_columns(self, term: int) -> Iterator[tuple[int, ...]]:
        """List the columns that each column of a regular product multiplies."""
        return product(*(self._design.columns_of([self._main_terms[s]]) for s in self.sides(term)))

    def held_rows(self, products: list[int]) -> Iterator[HeldRow]:
        """Make the rows of each term that is part of any of these regular products."""
        terms, within = self._design.terms, set(products)
        sides = {at: set(self.sides(at)) for at in products}
        mains = {self._main_terms[side] for own in sides.values() for side in own}
        for term in sorted(mains | within):
            own, readers = set(self.sides(term)), self._variables.readers[terms[term].variables[0]]
            if higher := [at for at in readers if at in within and own < sides[at]]:
                yield from self._rows(term, higher)

    def _rows(self, term: int, higher: list[int]) -> Iterator[HeldRow]:
        design = self._design
        names = dict.fromkeys(name for at in higher for name in design.terms[at].variables)
        partners = [name for name in names if name not in design.terms[term].variables]
        own, columns = design.columns_of([term]), design.columns_of([term, *higher])
        # With a row for each of the term's columns, its own sides pick that column out.
        widths = [len(design.terms[self._main_terms[side]].columns) for side in self.sides(term)]
        cells = np.unravel_index(np.arange(prod(widths)), widths)
        picks = {s: np.eye(w)[c] for s, w, c in zip(self.sides(term), widths, cells, strict=True)}
        for where in usual_strata(self._variables, partners):
            changes = [np.eye(len(own))]
            for at in higher:
                values = [
                    picks[side]
                    if side in picks
                    else self._values(number, where).repeat(len(own), 0)
                    for side, (number, _) in zip(
                        self.sides(at), design.terms[at].recipe, strict=True
                    )
                ]
                changes.append(design.terms[at].product_of(values))
            for column, change in zip(own.tolist(), np.hstack(changes), strict=True):
                yield HeldRow(column, where, columns, change)

    def _values(self, number: int, where: Setting) -> Floats:
        """Compute the columns of one of the design's parts, in the row that `where` sets."""
        part = self._design.parts[number]
        names = part.expression.variables
        if (key := (number, *(where[name] for name in names))) not in self._known_values:
            row = self._variables.frame(names, [where], {})
            self._known_values[key] = part.columns(row, False, self._design.average_unseen)
        return self._known_values[key]

    @cached_property
    def _main_terms(self) -> dict[Side, int]:
        alone = [at for at, term in enumerate(self._design.terms) if len(term.recipe) <= 1]
        return {self.sides(at)[0]: at for at in alone}
