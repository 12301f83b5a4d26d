"""The rows of `effects()`: a coefficient where it means something alone, and else a contrast."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Design
from pmshrink.results.contrasts import MOST_NAMED, Contrast, usual_steps
from pmshrink.results.report.labels import Labels
from pmshrink.results.variables import Setting, Variables

# A contrast is repeated at each level of the factors that it interacts with, up to so many times.
_MOST_STRATA = 12


class ContrastRow(NamedTuple):
    contrast: Contrast
    #: The positions of the terms that it passes through, their columns, and the change in each.
    terms: list[int]
    columns: Ints
    change: Floats

    @property
    def step(self) -> float:
        (before,), (after,) = self.contrast.before.values(), self.contrast.after.values()
        return 1.0 if isinstance(before, str) or isinstance(after, str) else after - before


@dataclass(frozen=True, eq=False)
class EffectRows:
    """The columns whose coefficients stand as they are, and the contrasts for all others."""

    design: Design
    columns: Ints
    contrasts: list[ContrastRow]

    @classmethod
    def by_column(cls, design: Design) -> Self:
        return cls(design, np.arange(design.starts[-1]), [])

    @classmethod
    def of(cls, variables: Variables) -> Self:
        design = variables.design
        names = _with_partners(variables, _curved(variables))
        contrasts = [row for name in names for row in _rows(variables, name)]
        replaced = design.columns_of(sorted({t for row in contrasts for t in row.terms}))
        return cls(design, np.setdiff1d(np.arange(design.starts[-1]), replaced), contrasts)

    @property
    def order(self) -> Ints:
        """Each contrast takes the place of its first column."""
        firsts = np.array([row.columns[0] for row in self.contrasts], np.intp)
        return np.argsort(np.concatenate([self.columns, firsts]), kind="stable")

    def names(self, labels: Labels) -> list[str]:
        names = labels.columns(self.design.column_names[at] for at in self.columns)
        names += [row.contrast.name(labels) for row in self.contrasts]
        return [names[at] for at in self.order]

    def sources(self) -> list[tuple[str, ...]]:
        """For each row, what a user may call it: its terms and columns, or its variable."""
        names = self.design.column_names
        owners = [term.name for term in self.design.terms for _ in term.columns]
        found: list[tuple[str, ...]] = [(owners[at], names[at]) for at in self.columns]
        for row in self.contrasts:
            own = [name for at in row.columns for name in (owners[at], names[at])]
            found.append((*row.contrast.before, *own))
        return [found[at] for at in self.order]

    def arranged(self, by_column: np.ndarray, by_contrast: np.ndarray) -> np.ndarray:
        """One value for each row, from one for each of the design's columns and each contrast."""
        return np.concatenate([by_column[self.columns], by_contrast])[self.order]

    def contrast_draws(self, slopes: Floats) -> Floats:
        """Draws x contrasts, from draws x columns."""
        found = [slopes[:, row.columns] @ row.change for row in self.contrasts]
        return np.column_stack([np.empty((len(slopes), 0)), *found])


def _curved(variables: Variables) -> list[str]:
    """Those with a basis, or with several columns of which none can move alone.

    A lone `log(x)` has a coefficient that means something, and so has a jump such as `I(x > 0)`.
    """
    design = variables.design
    curved: set[str] = set()
    forms = defaultdict(set, {name: {"v0"} for name in design.plain[0]})
    for part in design.parts.values():
        expression = part.expression
        if part.levels is None and (len(part.means) > 1 or expression.has_basis):
            curved.update(expression.variables)
        elif part.levels is None and len(expression.variables) == 1 and not expression.is_condition:
            forms[expression.variables[0]].add(expression.source)
    curved.update(name for name, found in forms.items() if len(found) > 1)
    return [name for name in design.variables if name in curved]


def _with_partners(variables: Variables, curved: list[str]) -> list[str]:
    """A variable that interacts with a curve has its own coefficient at the curve's origin."""
    found, seen = list(curved), set(curved)
    for name in found:
        found += (new := [other for other in variables.partners(name) if other not in seen])
        seen.update(new)
    return [name for name in variables.design.variables if name in seen]


def _rows(variables: Variables, name: str) -> Iterator[ContrastRow]:
    contrasts = [
        Contrast({name: before}, {name: after}, where)
        for before, after in usual_steps(variables.typical(name))
        for where in _strata(variables, name)
    ]
    if contrasts:
        terms = variables.terms_of([name])
        X = variables.matrix(terms, [row for each in contrasts for row in each.rows], {})
        for contrast, change in zip(contrasts, X[1::2] - X[::2], strict=True):
            yield ContrastRow(contrast, terms, variables.design.columns_of(terms), change)


def _strata(variables: Variables, name: str) -> list[Setting]:
    """Each level of the variable's partners, if those are few. Numbers stay at their medians."""
    partners = {other: variables.typical(other) for other in variables.partners(name)}
    if len(partners) > MOST_NAMED:
        return [{}]
    choices = [typical.levels or (typical.value,) for typical in partners.values()]
    if prod(map(len, choices)) > _MOST_STRATA:
        choices = [(typical.value,) for typical in partners.values()]
    return [dict(zip(partners, values, strict=True)) for values in product(*choices)]
