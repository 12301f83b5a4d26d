"""Each term's own directions in the training rows, whatever its coding."""

from functools import cached_property

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import CACHED_CELLS, Floats, Ints, Pick, chunks, positions, times_matrix
from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.lazy_columns import Columns, ColumnsOnDemand, LazyColumns, is_large
from pmshrink.data.scaling import Scaling
from pmshrink.data.tables.columns import as_slice

_ROUNDING = 1e-20  # a direction with less variance than this has none


def standardized(dataset: Dataset, scaling: Scaling, rows: Pick, further: int = 0) -> Columns:
    """Standardize these rows, as columns x rows, with room for `further` columns.

    A constant column is 0.
    """
    count, rows = dataset.X.shape[1], positions(len(dataset.X), rows)
    inverse_sd = scaling.inverse_sd
    if is_large(len(rows), count):
        source = LazyColumns(dataset.X, rows, scaling.mean, sparse.diags_array(inverse_sd).tocsr())
        return ColumnsOnDemand(source, count + further)
    columns = np.empty((count + further, len(rows)))
    for part in chunks(count, len(rows), CACHED_CELLS):
        own = dataset.X[as_slice(rows), part]
        columns[part] = ((own - scaling.mean[part]) * inverse_sd[part]).T
    return columns


def regression_on(others: Floats, own: Floats, share: Floats) -> Floats:
    """Regress `own` on `others`, both columns x rows, giving weighted slopes as own x others."""
    root = np.sqrt(share)
    return np.linalg.lstsq((others * root).T, (own * root).T, rcond=1e-12)[0].T


class TermAxes:
    """Uncorrelated columns of variance 1, or 0, for what each term adds to its parents.

    A plain column is its own axis. So the effect on a term's axes is as long as the SD of what
    it adds to the linear predictor.
    """

    def __init__(self, design: Design, columns: Columns, sd: Floats, share: Floats) -> None:
        """Find the axes of standardized `columns` (columns x rows), whose SDs were `sd`."""
        self.starts, self.share = design.starts, share
        self.widths = np.diff(self.starts)
        self._products: dict[int, Floats] = {}
        parents = design.parents_by_term()
        is_plain = self.widths == 1
        is_plain[list(parents)] = False
        #: Columns x rows.
        self.values = columns if is_plain.all() else columns.copy()
        self._plain_sd = sd if is_plain.all() else None
        # Entries of the matrix that takes standardized slopes to effects.
        plain = self.starts[:-1][is_plain]
        entries = [(plain, plain, np.ones(len(plain)))]
        alone = np.setdiff1d(np.flatnonzero(~is_plain & (self.widths > 0)), list(parents))
        for width in np.unique(self.widths[alone]):
            firsts = self.starts[alone[self.widths[alone] == width]]
            entries.append(self._whiten(firsts[:, None] + np.arange(width)))
        for term in sorted(parents, key=lambda term: len(parents[term])):
            own, inherited = design.columns_of([term]), design.columns_of(parents[term])
            on_parents = regression_on(self.values[inherited], columns[own], share)
            self.values[own] -= on_parents @ self.values[inherited]
            entries.append(
                (own.repeat(len(inherited)), np.tile(inherited, len(own)), on_parents.ravel())
            )
            entries += [self._whiten(own[None])] if len(own) else []
        sources, targets, factors = map(np.concatenate, zip(*entries, strict=True))
        shape = len(sd), len(sd)
        self._from_slopes = sparse.csc_array((factors * sd[sources], (sources, targets)), shape)

    @classmethod
    def of(cls, dataset: Dataset) -> "TermAxes":
        mass = dataset.obs.mass
        scaling, share = dataset.scaling, mass[mass > 0] / mass.sum()
        columns = standardized(dataset, scaling, np.flatnonzero(mass))
        return cls(dataset.design, columns, scaling.sd, share)

    def effects(self, slopes: Floats) -> Floats:
        """Convert draws of slopes in the user's units to effects on the axes."""
        if self._plain_sd is None:
            return times_matrix(slopes, self._from_slopes)
        return slopes * self._plain_sd[:, None]

    def loadings(self, columns: Ints, axes: Ints) -> Floats:
        """Give the matrix from these columns' slopes, in the user's units, to effects on `axes`."""
        if self._plain_sd is None:
            return self._from_slopes[:, axes][columns].toarray()
        return (columns[:, None] == axes) * self._plain_sd[axes]

    def effect_on(self, axis: int, slopes: Floats) -> Floats:
        """Convert draws of slopes in the user's units to the effect on one axis."""
        sources = self._from_slopes[:, [axis]]
        return np.tensordot(slopes[:, sources.indices], sources.data, (1, 0))

    def by_term(self, values: Floats) -> Floats:
        """Sum the last axis over each term's columns."""
        if len(self.widths) == values.shape[-1] and self.widths.all():
            return values
        return values @ self._owners

    def expect(self, terms: Ints) -> None:
        """Prepare the `correlations` of all these terms in one pass over the rows."""
        terms = terms[self.widths[terms] == 1]
        found = self.values @ (self.values[self.starts[terms]] * self.share).T
        self._products = dict(zip(terms.tolist(), found.T, strict=True))

    def correlations(self, term: int, eta: Floats, others: Ints | None = None) -> Floats:
        """Correlate one term with others, by default all. Only single columns' have a sign.

        A term of several columns stands for its fit to the linear predictor `eta`, and another
        counts by how well it can follow that. Two factors that merely share a rare level would
        otherwise correlate perfectly.
        """
        others = np.arange(len(self.widths)) if others is None else others
        own = self.values[self.starts[term] : self.starts[term + 1]]
        loadings = np.ones(1)
        if len(own) != 1:  # the direction that the linear predictors share most
            directions, sizes, _ = np.linalg.svd(own * self.share @ eta, full_matrices=False)
            loadings = directions[:, :1] @ sizes[:1]
        direction = loadings / (np.linalg.norm(loadings) or 1) @ own * self.share
        widths = self.widths[others]
        owner, firsts = np.arange(len(others)).repeat(widths), np.cumsum(widths) - widths
        axes = (self.starts[others] - firsts)[owner] + np.arange(len(owner))
        # Taking many columns out would cost more than the product with all.
        many = 4 * len(axes) > len(self.values)
        if term in self._products:
            products = self._products[term][axes]
        else:
            products = (self.values @ direction)[axes] if many else self.values[axes] @ direction
        found = np.sqrt(np.bincount(owner, products**2, len(others)))
        if len(own) == 1:
            found[widths == 1] = products[firsts[widths == 1]]
        return found.clip(-1, 1)

    def _whiten(self, own: Ints) -> tuple[Ints, Ints, Floats]:
        """Turn these columns (terms x columns) into axes, and return their entries."""
        rest = self.values[own]
        turn, sizes, _ = np.linalg.svd(rest * np.sqrt(self.share), full_matrices=False)
        turn *= np.where(turn[:, :1] < 0, -1, 1)  # so that a lone column's axis has its direction
        sizes = np.where(sizes**2 > _ROUNDING, sizes, 0)[:, None]
        self.values[own], axes = 0, own[:, : sizes.shape[2]]
        self.values[axes] = (turn / np.where(sizes > 0, sizes, np.inf)).mT @ rest
        sources, targets = np.broadcast_arrays(own[:, :, None], axes[:, None])
        return sources.ravel(), targets.ravel(), (turn * sizes).ravel()

    @cached_property
    def _owners(self) -> sparse.csc_array:
        count = self.starts[-1]
        return sparse.csc_array((np.ones(count), np.arange(count), self.starts))
