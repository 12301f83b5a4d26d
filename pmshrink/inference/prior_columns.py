"""The columns that priors apply to, made so that it doesn't matter how the table was written.

A prior on the user's own columns would treat a factor's reference level as special, and would
change with the origin of a column that is squared or multiplied. docs/priors.md has the rules.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from pmshrink.arrays import Bools, Floats, Ints
from pmshrink.design import Dataset, Scaling, Term
from pmshrink.triangular import triangular_factor

# What is left of a column, as a share of the numbers that cancelled, when it is rounding error.
_ROUNDING = 1e-12
# A combination of unit-SD columns with a smaller SD is 0: as when a total, in single precision,
# stands beside its parts.
_DEPENDENT = 1e-5


@dataclass(frozen=True, eq=False)
class PriorColumns:
    #: Design columns x prior columns: each prior column as a sum of the centred design columns.
    recipes: sparse.csr_array
    #: The same shape: each design column's own effect, apart from what its children add to it,
    #: as a sum of the prior columns' coefficients.
    contrasts: sparse.csr_array
    penalized: Bools
    names: np.ndarray

    @classmethod
    def as_written(
        cls, dataset: Dataset, scaling: Scaling, penalized: Bools, standardize: bool
    ) -> Self:
        """One for each column that varies."""
        at = np.flatnonzero(scaling.varies)
        picks = sparse.eye_array(len(penalized), format="csc")[:, at].tocsr()
        scales = np.where(standardize | ~penalized[at], scaling.inverse_sd[at], 1.0)
        names = np.array(dataset.design.column_names, object)[at]
        return cls((picks @ sparse.diags_array(scales)).tocsr(), picks, penalized[at], names)

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        scaling: Scaling,
        penalized: Bools,
        standardize: bool,
        proper_prior: bool,
    ) -> Self:
        """Without a `proper_prior`, a column for every level would leave nothing to pin them."""
        design, rows = dataset.design, np.count_nonzero(dataset.obs.mass)
        # Too many to tell apart, unpenalized columns need their prior as it stands.
        decorrelate = 1 < np.sum(scaling.varies & ~penalized) < rows
        recoder = _Recoder(dataset, scaling, np.where(penalized, proper_prior, not decorrelate))
        blocks = [recoder.block(t) for t, term in enumerate(design.terms) if term.recipe]
        written = cls.as_written(dataset, scaling, penalized, standardize)
        found = written._with(blocks, design.plain[1], penalized, standardize)
        return found._decorrelated(recoder) if decorrelate else found

    @property
    def identified(self) -> sparse.csr_array | None:
        """Prior columns x the contrasts that the data can tell; None if each is one by itself."""
        counts = np.diff(self.contrasts.indptr)
        return self.contrasts[counts > 0].T.tocsr() if counts.max(initial=0) > 1 else None

    @property
    def shrunk(self) -> tuple[Ints, sparse.csr_array]:
        """The design columns that penalized ones make up, and for each a 1 at those."""
        owners = self.contrasts[:, self.penalized].astype(bool).astype(float)
        columns = np.flatnonzero(np.diff(owners.indptr))
        return columns, owners[columns]

    def _with(
        self, blocks: Sequence["_Block"], plain: Ints, penalized: Bools, standardize: bool
    ) -> Self:
        """These blocks in place of all but the `plain` design columns, in the design's order."""
        if not blocks:
            return self
        shape, source = len(penalized), self.contrasts.tocsc().indices
        kept = np.isin(source, plain)
        first = np.concatenate([source[kept], *(np.full(len(b.sd), b.own[0]) for b in blocks)])
        order = np.argsort(first, kind="stable")
        sd = np.concatenate([np.ones(kept.sum()), *(block.sd for block in blocks)])
        scales = np.where(standardize | ~penalized[first], 1 / sd, 1.0)
        recipes = _stacked([(block.support, block.recipe) for block in blocks], shape)
        contrasts = _stacked([(block.own, block.contrasts) for block in blocks], shape)
        contrasts = sparse.hstack([self.contrasts[:, kept], contrasts]) @ sparse.diags_array(scales)
        recipes = sparse.hstack([self.recipes[:, kept], recipes]) @ sparse.diags_array(scales)
        return type(self)(
            recipes.tocsr()[:, order],
            contrasts.tocsr()[:, order],
            penalized[first[order]],
            np.concatenate([self.names[kept], *(block.names for block in blocks)])[order],
        )

    def _decorrelated(self, recoder: "_Recoder") -> Self:
        """The unpenalized columns, moved as little as makes them uncorrelated."""
        at = np.flatnonzero(~self.penalized)
        support = np.unique(self.recipes[:, at].tocoo().row)
        values = recoder.weighted(support) @ self.recipes[support][:, at]
        factor = triangular_factor(lambda block: values[block], *values.shape)
        _, sizes, axes = np.linalg.svd(factor, full_matrices=False)
        stretch = 1 / np.where(sizes > _DEPENDENT, sizes, 1.0) - 1
        change = sparse.coo_array(axes.T * stretch @ axes)
        change = sparse.coo_array(
            (change.data, (at[change.row], at[change.col])), (len(self.names),) * 2
        )
        recipes = (self.recipes + self.recipes @ change).tocsr()
        return type(self)(recipes, self.contrasts, self.penalized, self.names)


class _Block(NamedTuple):
    """One term's prior columns, before they are scaled."""

    #: The design columns of the term and its parents, and their share in each prior column.
    support: Ints
    recipe: Floats
    #: The term's own design columns, and their rows of `PriorColumns.contrasts`.
    own: Ints
    contrasts: Floats
    sd: Floats
    names: np.ndarray


class _Recoder:
    def __init__(self, dataset: Dataset, scaling: Scaling, every_level: Bools) -> None:
        self.dataset, self.design, self.scaling = dataset, dataset.design, scaling
        self.every_level = every_level
        self.rows = np.flatnonzero(dataset.obs.mass)
        self.root = np.sqrt(dataset.obs.mass[self.rows] / dataset.obs.mass.sum())
        self.blocks: dict[int, _Block] = {}
        self.ancestors: dict[int, list[int]] = {}
        #: By variable, the terms of it alone that have been recoded or need no recoding.
        self.alone: dict[str, list[int]] = defaultdict(list)
        for t, term in enumerate(self.design.terms if self.design.parts else ()):
            if not term.recipe:
                self.alone[term.variables[0]].append(t)

    def weighted(self, columns: Ints) -> Floats:
        """Centred, and weighted so that a column's length is its SD."""
        centred = self.dataset.X[np.ix_(self.rows, columns)] - self.scaling.mean[columns]
        return centred * np.outer(self.root, self.scaling.varies[columns])

    def block(self, t: int) -> _Block:
        if t not in self.blocks:
            term = self.design.terms[t]
            parents = self.design.find(term.parents, "parents")
            for parent in parents:
                self.block(parent)
            if len(term.recipe) == 1 == len(term.variables):
                parents += self.alone[term.variables[0]]
                for parent in parents:
                    self.block(parent)
                self.alone[term.variables[0]].append(t)
            self.ancestors[t] = sorted({a for p in parents for a in [p, *self.ancestors[p]]})
            self.blocks[t] = self._beyond(t, [self.blocks[a] for a in self.ancestors[t]])
        return self.blocks[t]

    def _beyond(self, t: int, parents: list[_Block]) -> _Block:
        """What a term's columns add to a weighted regression on its parents'."""
        own = self.design.columns_of([t])
        support = np.unique(np.concatenate([own, *(parent.support for parent in parents)]))
        cells, powers, names = self._cells(self.design.terms[t], self.every_level[own[0]])
        X = self.weighted(support)
        magnitude = np.abs(self.scaling.mean[support]) + self.scaling.sd[support]

        def on_support(columns: Ints, recipe: Floats) -> Floats:
            spread = np.zeros((len(support), recipe.shape[1]))
            spread[np.searchsorted(support, columns)] = recipe
            return spread

        recipe, sd = on_support(own, cells), np.zeros(len(names))
        known = [on_support(parent.support, parent.recipe / parent.sd) for parent in parents]
        for power in np.unique(powers):
            at = np.flatnonzero(powers == power)
            values = X @ (recipe[:, at] if known else sparse.csc_array(recipe[:, at]))
            if known:
                lower = np.hstack(known)
                basis = X @ lower
                # The shortest solution treats all of a parent's levels alike.
                slopes = np.linalg.lstsq(basis, values, rcond=_DEPENDENT / 100)[0]
                values -= basis @ slopes
                recipe[:, at] -= lower @ slopes
            lengths = np.linalg.norm(values, axis=0)
            adds = lengths > _ROUNDING * (magnitude @ np.abs(recipe[:, at]))
            sd[at[adds]] = lengths[adds]
            known.append(recipe[:, at[adds]] / lengths[adds])
        kept = sd > 0
        return _Block(support, recipe[:, kept], own, cells[:, kept], sd[kept], names[kept])

    def _cells(self, term: Term, every_level: bool) -> tuple[Floats, Ints, np.ndarray]:
        """Own columns x prior columns, with each prior column's power in `poly`, and its name.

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


def _with_reference(width: int) -> Floats:
    return np.column_stack([np.full(width, -1.0), np.eye(width)])


def _stacked(pieces: Sequence[tuple[Ints, Floats]], height: int) -> sparse.csr_array:
    """Dense pieces side by side, each in the given rows."""
    rows, columns, values, start = [], [], [], 0
    for places, piece in pieces:
        down, across = np.nonzero(piece)
        rows.append(places[down])
        columns.append(start + across)
        values.append(piece[down, across])
        start += piece.shape[1]
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(entries, (height, start))
