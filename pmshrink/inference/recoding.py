"""How one term gets its prior columns: one for every level, less what its parents explain."""

from collections import defaultdict
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.triangular import triangular_factor
from pmshrink.data import Dataset, Scaling, Term

# What is left of a column, as a share of the numbers that cancelled, when it is rounding error.
_ROUNDING = 1e-12
# A combination of unit-SD columns with a smaller SD is 0: as when a total, in single precision,
# stands beside its parts.
DEPENDENT = 1e-5
# Made-up rows for every combination of levels get this root weight in all. That changes no
# regression, but settles what one says of a combination that training lacks.
_MADE_UP = 1e-4
_MADE_UP_ROWS, _FEWEST_A_CELL, _MOST_A_CELL = 2000, 12, 50


class RecodedTerm(NamedTuple):
    """One term's prior columns, before they are scaled."""

    #: The design columns of the term and its parents, and their share in each prior column.
    support: Ints
    recipe: Floats
    #: The term's own design columns, and their rows of `PriorColumns.contrasts`.
    own: Ints
    contrasts: Floats
    sd: Floats
    names: np.ndarray
    #: Like `recipe`, but of unit SD and with any combination of levels that training lacks.
    span: Floats


class Recoder:
    """Finds each term's prior columns, after those of its lower-order terms."""

    def __init__(
        self, dataset: Dataset, scaling: Scaling, penalized: Bools, proper_prior: bool
    ) -> None:
        self.dataset, self.design, self.scaling = dataset, dataset.design, scaling
        self.penalized, self.proper_prior = penalized, proper_prior
        self.rows = np.flatnonzero(dataset.obs.mass)
        self.root = np.sqrt(dataset.obs.mass[self.rows] / dataset.obs.mass.sum())
        spread = np.linspace(0, len(self.rows) - 1, _MOST_A_CELL).astype(np.intp)
        #: The rows that lend their numbers to made-up ones, and those numbers by part.
        self.sample = self.rows[np.unique(spread)]
        self.numbers: dict[int, Floats] = {}
        self.terms: dict[int, RecodedTerm] = {}
        self.ancestors: dict[int, list[int]] = {}
        #: By variable, the terms of it alone that have been recoded or need no recoding.
        self.alone: dict[str, list[int]] = defaultdict(list)
        for t, term in enumerate(self.design.terms if self.design.parts else ()):
            if not term.recipe:
                self.alone[term.variables[0]].append(t)

    def weighted(self, columns: Ints) -> Floats:
        """Centre some design columns, and weight the rows so that a column's length is its SD."""
        centred = self.dataset.X[np.ix_(self.rows, columns)] - self.scaling.mean[columns]
        return centred * np.outer(self.root, self.scaling.varies[columns])

    def recoded(self, t: int) -> RecodedTerm:
        if t not in self.terms:
            term = self.design.terms[t]
            parents = self.design.find(term.parents, "parents")
            for parent in parents:
                self.recoded(parent)
            if len(term.recipe) == 1 == len(term.variables):
                parents += self.alone[term.variables[0]]
                for parent in parents:
                    self.recoded(parent)
                self.alone[term.variables[0]].append(t)
            self.ancestors[t] = sorted({a for p in parents for a in [p, *self.ancestors[p]]})
            self.terms[t] = self._beyond(t, [self.terms[a] for a in self.ancestors[t]])
        return self.terms[t]

    def _beyond(self, t: int, parents: list[RecodedTerm]) -> RecodedTerm:
        """Find what a term's columns add to a weighted regression on its parents' columns."""
        own, terms = self.design.columns_of([t]), sorted([t, *self.ancestors[t]])
        support, shrunk = self.design.columns_of(terms), self.penalized[own[0]]
        cells, powers, names = self._cells(self.design.terms[t], self.proper_prior or not shrunk)
        X, real = self.weighted(support), len(self.rows)
        if parents:
            X = np.vstack([X, self._every_cell(terms) - self.scaling.mean[support]])
            X[real:] *= _MADE_UP / np.sqrt(len(X) - real)
        magnitude = np.abs(self.scaling.mean[support]) + self.scaling.sd[support]

        def on_support(columns: Ints, recipe: Floats) -> Floats:
            spread = np.zeros((len(support), recipe.shape[1]))
            spread[np.searchsorted(support, columns)] = recipe
            return spread

        recipe, sd = on_support(own, cells), np.zeros(len(names))
        known = [on_support(parent.support, parent.span) for parent in parents]
        for power in np.unique(powers):
            at = np.flatnonzero(powers == power)
            values = X @ (recipe[:, at] if known else sparse.csc_array(recipe[:, at]))
            if known:
                lower = np.hstack(known)
                basis = X @ lower
                slopes = np.linalg.lstsq(basis, values, rcond=DEPENDENT / 100)[0]
                values -= basis @ slopes
                recipe[:, at] -= lower @ slopes
            lengths, made_up = (np.linalg.norm(part, axis=0) for part in np.split(values, [real]))
            adds = lengths > made_up + _ROUNDING * (magnitude @ np.abs(recipe[:, at]))
            sd[at[adds]] = lengths[adds]
            known.append(recipe[:, at[adds]] / lengths[adds])
        kept = sd > 0
        recipe, cells, sd, names = recipe[:, kept], cells[:, kept], sd[kept], names[kept]
        span = recipe / sd
        if not shrunk and len(sd) > 1:
            # One column for each direction that the rows can show, whichever level is the first.
            sizes, axes = principal_axes(X[:real] @ span)
            turn = (axes / sd)[sizes > DEPENDENT].T
            recipe, cells, sd = recipe @ turn, cells @ turn, sizes[sizes > DEPENDENT]
            names = np.array(self.design.terms[t].columns[: len(sd)], object)
        return RecodedTerm(support, recipe, own, cells, sd, names, span)

    def _every_cell(self, terms: list[int]) -> Floats:
        """Compute the terms' columns at every combination of levels, with real rows' numbers."""
        parts = {n: self.design.parts[n] for t in terms for n, _ in self.design.terms[t].recipe}
        levels = {n: np.flatnonzero(part.means) for n, part in parts.items() if part.levels}
        count = np.clip(_MADE_UP_ROWS // prod(map(len, levels.values())), _FEWEST_A_CELL, None)
        some = np.linspace(0, len(self.sample) - 1, min(count, len(self.sample))).astype(np.intp)
        rows, *codes = (axis.ravel() for axis in np.meshgrid(some, *levels.values()))
        level_of, columns = dict(zip(levels, codes, strict=True)), []
        for t in terms:
            term = self.design.terms[t]
            sides = [
                parts[n].indicators(level_of[n], full) if n in levels else self._numbers(n)[rows]
                for n, full in term.recipe
            ]
            plain = self.dataset.X[self.sample[rows], self.design.starts[t], None]
            columns.append(term.product_of(sides) if sides else plain.astype(float))
        return np.hstack(columns)

    def _numbers(self, part: int) -> Floats:
        if part not in self.numbers:
            self.numbers[part] = self.design.parts[part].columns(self._table, False, False)
        return self.numbers[part]

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.dataset.table.iloc[self.sample].copy()

    def _cells(self, term: Term, every_level: bool) -> tuple[Floats, Ints, np.ndarray]:
        """Map a term's design columns to its prior columns, with their `poly` powers and names.

        A reference level's indicator is minus the sum of the other levels', plus something that
        the parents or the intercept already hold.
        """
        cells: Floats = np.ones((1, 1))
        powers, sides, widths = np.zeros(1, np.intp), [], []
        for number, full in term.recipe:
            part = self.design.parts[number]
            widths.append(width := len(part.suffixes(full)))
            restore = every_level and part.levels is not None and not full and width > 1
            side = _with_reference(width) if restore else np.eye(width)
            steps = np.arange(side.shape[1]) * part.expression.source.startswith("poly(")
            cells, powers = np.kron(cells, side).astype(float), np.add.outer(powers, steps).ravel()
            sides.append([part.expression.label + s for s in part.suffixes(full or restore)])
        width = len(term.columns)
        if width < prod(widths):  # the first cell of several factors is their reference
            cells = _with_reference(width) if every_level and width > 1 else np.eye(width)
            powers = np.zeros(cells.shape[1], np.intp)
        names = term.columns if cells.shape[1] == width else map(":".join, product(*sides))
        return cells, powers, np.array(list(names), object)


def principal_axes(values: Floats) -> tuple[Floats, Floats]:
    """Compute a matrix's singular values, and its right singular vectors as rows."""
    factor = triangular_factor(lambda block: values[block], *values.shape)
    return np.linalg.svd(factor, full_matrices=False)[1:]


def _with_reference(width: int) -> Floats:
    return np.column_stack([np.full(width, -1.0), np.eye(width)])
