"""The columns that priors apply to, made so that it doesn't matter how the table was written.

A prior on the user's own columns would treat a factor's reference level as special, and would
change with the origin of a column that is squared or multiplied. docs/priors.md has the rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data import Dataset, Design, Scaling
from pmshrink.inference.recoding import DEPENDENT, RecodedTerm, Recoder, principal_axes


@dataclass(frozen=True, eq=False)
class PriorColumns:
    """The columns whose coefficients get the prior, as combinations of the design's columns."""

    #: Design columns x prior columns: each prior column as a sum of the centred design columns.
    recipes: sparse.csr_array
    #: Design columns x prior columns: each design column's own effect, apart from what its children
    #: add to it, as a sum of the prior columns' coefficients.
    contrasts: sparse.csr_array
    penalized: Bools
    names: np.ndarray

    @classmethod
    def per_column(
        cls, dataset: Dataset, scaling: Scaling, penalized: Bools, standardize: bool | Bools
    ) -> Self:
        """Make one prior column of each design column that varies."""
        at = np.flatnonzero(scaling.varies)
        picks = sparse.eye_array(len(penalized), format="csc")[:, at].tocsr()
        scales = np.where((standardize | ~penalized)[at], scaling.inverse_sd[at], 1.0)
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
        """Recode a dataset's factors, interactions and powers into prior columns.

        Without a `proper_prior`, a factor keeps its reference level: nothing would pin a
        coefficient for every level.
        """
        design = dataset.design
        recoder = Recoder(dataset, scaling, penalized, proper_prior)
        # A shrunk curve's columns stay as they are, as their scales make it smooth.
        curves = {t for t in design.curves if penalized[design.starts[t]]}
        built = [t for t, term in enumerate(design.terms) if term.recipe and t not in curves]
        bent = design.columns_of(sorted(curves))
        is_scaled = standardize & ~np.isin(np.arange(len(penalized)), bent)
        written = cls.per_column(dataset, scaling, penalized, is_scaled)
        recoded, kept = [recoder.recoded(t) for t in built], np.append(design.plain[1], bent)
        found = written.replaced_by(recoded, kept, penalized, standardize)
        # Nearer the number of rows, columns are collinear by chance, and need their prior. Rows
        # that a fold holds out count here, so that it has the same kind of prior as the fit.
        if found.penalized.all() or not 1 < np.sum(~penalized) <= len(dataset.obs) / 2:
            return found
        return found.decorrelated(recoder)

    @property
    def identified(self) -> sparse.csr_array | None:
        """Prior columns x the contrasts that the data identify, or None if each is identified."""
        counts = np.diff(self.contrasts.indptr)
        return self.contrasts[counts > 0].T.tocsr() if counts.max(initial=0) > 1 else None

    @property
    def shrunk(self) -> tuple[Ints, sparse.csr_array]:
        """The penalized design columns, and a matrix that marks each one's prior columns."""
        owners = self.contrasts[:, self.penalized].astype(bool).astype(float)
        columns = np.flatnonzero(np.diff(owners.indptr))
        return columns, owners[columns]

    def terms(self, design: Design) -> Ints:
        """Find the position in the design of each prior column's term."""
        own = self.contrasts.tocsc()
        return np.searchsorted(design.starts, own.indices[own.indptr[:-1]], "right") - 1

    def replaced_by(
        self, recoded: Sequence[RecodedTerm], plain: Ints, penalized: Bools, standardize: bool
    ) -> Self:
        """Replace all but the `plain` design columns by recoded terms, in the design's order."""
        if not recoded:
            return self
        shape, source = len(penalized), self.contrasts.tocsc().indices
        kept = np.isin(source, plain)
        first = np.concatenate([source[kept], *(np.full(len(t.sd), t.own[0]) for t in recoded)])
        order = np.argsort(first, kind="stable")
        sd = np.concatenate([np.ones(kept.sum()), *(term.sd for term in recoded)])
        scales = np.where(standardize | ~penalized[first], 1 / sd, 1.0)
        recipes = _stacked([(term.support, term.recipe) for term in recoded], shape)
        contrasts = _stacked([(term.own, term.contrasts) for term in recoded], shape)
        contrasts = sparse.hstack([self.contrasts[:, kept], contrasts]) @ sparse.diags_array(scales)
        recipes = sparse.hstack([self.recipes[:, kept], recipes]) @ sparse.diags_array(scales)
        return type(self)(
            recipes.tocsr()[:, order],
            contrasts.tocsr()[:, order],
            penalized[first[order]],
            np.concatenate([self.names[kept], *(term.names for term in recoded)])[order],
        )

    def decorrelated(self, recoder: Recoder) -> Self:
        """Move the unpenalized columns as little as makes them uncorrelated."""
        at = np.flatnonzero(~self.penalized)
        support = np.unique(self.recipes[:, at].tocoo().row)
        recipe = self.recipes[support][:, at].toarray()
        sizes, axes = principal_axes(recoder.weighted(support) @ recipe)
        recipe += recipe @ (axes.T * (1 / np.where(sizes > DEPENDENT, sizes, 1.0) - 1)) @ axes
        moved = _stacked([(support, recipe)], self.recipes.shape[0])
        order = np.argsort(np.argsort(self.penalized, kind="stable"))
        recipes = sparse.hstack([moved, self.recipes[:, self.penalized]], "csr")[:, order]
        return replace(self, recipes=recipes)


def _stacked(pieces: Sequence[tuple[Ints, Floats]], height: int) -> sparse.csr_array:
    """Put dense pieces side by side in a sparse matrix, each in its given rows."""
    rows, columns, values, start = [], [], [], 0
    for places, piece in pieces:
        down, across = np.nonzero(piece)
        rows.append(places[down])
        columns.append(start + across)
        values.append(piece[down, across])
        start += piece.shape[1]
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(entries, (height, start))
