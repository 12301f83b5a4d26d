"""The rows of `effects()`: a coefficient where it means something alone, and else a contrast."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Design
from pmshrink.results.effects.contrasts import (
    Contrast,
    RowName,
    shown_place,
    usual_contrasts,
    usual_strata,
)
from pmshrink.results.effects.interactions import HeldRow, Interactions
from pmshrink.results.effects.scales import estimates_of
from pmshrink.results.effects.variables import Variables
from pmshrink.results.report.labels import Labels


class ContrastRow(NamedTuple):
    """A row of `effects` that is a contrast, with the change that it makes in the columns."""

    contrast: Contrast
    #: The positions of the terms that the contrast changes, their columns, and the change in each.
    terms: list[int]
    columns: Ints
    change: Floats

    @property
    def step(self) -> float:
        (before,), (after,) = self.contrast.before.values(), self.contrast.after.values()
        return 1.0 if isinstance(before, str) or isinstance(after, str) else after - before


@dataclass(frozen=True, eq=False)
class EffectRows:
    """Coefficients as they stand, coefficients at their partners' typical values, and contrasts."""

    design: Design
    columns: Ints
    held: Sequence[HeldRow] = ()
    contrasts: Sequence[ContrastRow] = ()
    #: For the column of an interaction, the columns that it multiplies.
    products: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def by_column(cls, design: Design) -> Self:
        return cls(design, np.arange(design.starts[-1]))

    @classmethod
    def of(cls, variables: Variables, slopes: Floats) -> Self:
        """Choose the rows for a design. The draws of the `slopes` say where curves turn."""
        design, interactions = variables.design, Interactions(variables)
        names = _with_partners(variables, _curved(design) | _entangled(variables, interactions))
        contrasts = [row for name in names for row in _contrast_rows(variables, name, slopes)]
        replaced = {term for row in contrasts for term in row.terms}
        # Strata differ by their baseline hazards too, so there is no ratio between them.
        contrasts = [x for x in contrasts if variables.of_strata.isdisjoint(x.contrast.before)]
        regular = [t for t in interactions.products if design.terms[t].variables[0] not in names]
        held = list(interactions.held_rows(regular))
        taken = [*design.columns_of(sorted(replaced)), *(row.column for row in held)]
        multiplied = [columns for term in regular for columns in interactions.main_columns(term)]
        products = dict(zip(design.columns_of(regular).tolist(), multiplied, strict=True))
        columns = np.setdiff1d(np.arange(design.starts[-1]), taken)
        return cls(design, columns, held, contrasts, products)

    @property
    def are_columns(self) -> bool:
        """Whether the rows are just the design's coefficients."""
        return not (self.held or self.contrasts)

    def names(self, labels: Labels) -> list[RowName]:
        texts = labels.columns(self.design.column_names[at] for at in self._coefficients)
        places = [""] * len(self.columns) + [shown_place(row.where, labels) for row in self.held]
        names = [
            *map(RowName, texts, places),
            *(row.contrast.name(labels) for row in self.contrasts),
        ]
        return [names[at] for at in self._order]

    def sources(self) -> list[tuple[str, ...]]:
        """List what a user may call each row: its terms and columns, or its variable."""
        names = self.design.column_names
        owners = [term.name for term in self.design.terms for _ in term.columns]
        found: list[tuple[str, ...]] = [(owners[at], names[at]) for at in self._coefficients]
        for row in self.contrasts:
            own = [name for at in row.columns for name in (owners[at], names[at])]
            found.append((*row.contrast.before, *own))
        return [found[at] for at in self._order]

    def arranged(self, by_column: np.ndarray, by_contrast: np.ndarray) -> np.ndarray:
        """Give each row its value, from one for each of the design's columns and each contrast."""
        return np.concatenate([by_column[self._coefficients], by_contrast])[self._order]

    def column_steps(self, steps: Floats) -> Floats:
        """Replace the step in each interaction's column by the product of its sides' steps.

        The SD of `trt:sodium` itself grows with sodium's distance from 0.
        """
        found = steps.copy()
        found[list(self.products)] = [steps[list(own)].prod() for own in self.products.values()]
        return found

    def estimates(self, slopes: Floats, steps: Floats, alpha: float) -> Floats:
        """Compute rows x (mean, lower, upper), from draws x columns and each column's step."""
        rows: list[HeldRow | ContrastRow] = [*self.held, *self.contrasts]
        combined = [slopes[:, row.columns] @ row.change for row in rows]
        draws = np.column_stack([np.empty((len(slopes), 0)), *combined])
        found = np.vstack([estimates_of(slopes, alpha)[self.columns], estimates_of(draws, alpha)])
        return found[self._order] * self.arranged(steps, np.ones(len(self.contrasts)))[:, None]

    @property
    def _coefficients(self) -> Ints:
        """The column of each row that is no contrast."""
        return np.concatenate([self.columns, np.array([row.column for row in self.held], np.intp)])

    @property
    def _order(self) -> Ints:
        """The rows' order, in which each contrast takes the place of its first column."""
        firsts = np.array([row.columns[0] for row in self.contrasts], np.intp)
        return np.argsort(np.concatenate([self._coefficients, firsts]), kind="stable")


def _curved(design: Design) -> set[str]:
    """Find the variables with a basis, or with several columns of which none can move alone.

    A lone `log(x)` has a coefficient that means something, and so has a jump such as `I(x > 0)`.
    """
    curved: set[str] = set()
    forms: dict[str, set[tuple[str, tuple[str, ...]]]] = defaultdict(set)
    forms |= {name: {("v0", (name,))} for name in design.plain[0]}
    for part in design.parts.values():
        expression = part.expression
        if part.levels is None and (len(part.means) > 1 or expression.has_basis):
            curved.update(expression.variables)
        elif part.levels is None and not expression.is_condition:
            for name in expression.variables:
                forms[name].add((expression.source, expression.variables))
    return curved | {name for name, found in forms.items() if len(found) > 1}


def _entangled(variables: Variables, interactions: Interactions) -> set[str]:
    """Find the variables that interact in ways that no one coefficient follows, as in `g + x:g`."""
    design = variables.design
    irregular = [term for term in interactions.products if not interactions.is_regular(term)]
    found = {name for term in irregular for name in design.terms[term].variables}
    for name in {name for term in design.terms if term.variables[1:] for name in term.variables}:
        sides = {side for term in variables.readers[name] for side in interactions.sides(term)}
        # Such as the arm in `arm + I(arm == "a") * x`.
        if sum(name in side[0].variables for side in sides) > 1 and variables.typical(name).levels:
            found.add(name)
    return found


def _with_partners(variables: Variables, names: set[str]) -> list[str]:
    """Add the variables that interact with these. Their coefficients hold only at a curve's 0."""
    found, seen = list(names), set(names)
    for name in found:
        found += (new := [other for other in variables.partners(name) if other not in seen])
        seen.update(new)
    return [name for name in variables.design.variables if name in seen]


def _contrast_rows(variables: Variables, name: str, slopes: Floats) -> Iterator[ContrastRow]:
    strata = usual_strata(variables, variables.partners(name))
    if contrasts := usual_contrasts(variables, name, strata, slopes):
        terms = variables.terms_of([name])
        X = variables.matrix(terms, [row for each in contrasts for row in each.rows], {})
        for contrast, change in zip(contrasts, X[1::2] - X[::2], strict=True):
            yield ContrastRow(contrast, terms, variables.design.columns_of(terms), change)
