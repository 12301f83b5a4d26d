"""Each term's own directions in the training rows, whatever its coding."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink.data.dataset import Dataset
from pmshrink.data.design import Design
from pmshrink.data.scaling import Scaling

_ROUNDING = 1e-20  # a direction with less variance than this has none


def write_standardized(dataset: Dataset, scaling: Scaling, rows: Ints | slice, out: Floats) -> None:
    """Fill `out`, columns x rows. A constant column becomes 0."""
    inverse_sd = scaling.inverse_sd
    for part in blocks(*out.shape):
        out[part] = ((dataset.X[rows, part] - scaling.mean[part]) * inverse_sd[part]).T


def regression_on(others: Floats, own: Floats, share: Floats) -> Floats:
    """Own x others: the weighted least squares coefficients. Both are columns x rows."""
    root = np.sqrt(share)
    return np.linalg.lstsq((others * root).T, (own * root).T, rcond=1e-12)[0].T


class TermAxes:
    """Uncorrelated columns of variance 1, or 0, for what each term adds to its parents.

    A plain column is its own axis. So the effect on a term's axes is as long as the SD of what
    it adds to the linear predictor.
    """

    def __init__(self, design: Design, columns: Floats, sd: Floats, share: Floats) -> None:
        """`columns` is standardized, as columns x rows, and `sd` is what it was divided by."""
        self.starts, self.share = design.starts, share
        self.widths = np.diff(self.starts)
        built = {t: design.parents_of(t) for t in np.flatnonzero(self.widths > 1).tolist()}
        built |= {t: design.parents_of(t) for t, term in enumerate(design.terms) if term.parents}
        #: Columns x rows.
        self.values = columns.copy() if built else columns
        plain = np.setdiff1d(np.arange(len(sd)), design.columns_of(list(built)))
        entries = [(plain, plain, sd[plain])]
        for term in sorted(built, key=lambda term: len(built[term])):
            own, inherited = design.columns_of([term]), design.columns_of(built[term])
            on_parents = regression_on(self.values[inherited], columns[own], share)
            rest = columns[own] - on_parents @ self.values[inherited]
            turn, sizes, _ = np.linalg.svd(rest * np.sqrt(share), full_matrices=False)
            turn *= np.where(turn[0] < 0, -1, 1)  # so that a lone column's axis has its direction
            real = sizes**2 > _ROUNDING
            self.values[own], axes = 0, own[: real.sum()]
            self.values[axes] = (turn[:, real] / sizes[real]).T @ rest
            loadings = sd[own, None] * np.hstack([on_parents, turn[:, real] * sizes[real]])
            places = np.meshgrid(own, np.r_[inherited, axes], indexing="ij")
            entries.append((places[0].ravel(), places[1].ravel(), loadings.ravel()))
        sources, targets, factors = map(np.concatenate, zip(*entries, strict=True))
        self._from_slopes = sparse.csc_array((factors, (sources, targets)), (len(sd),) * 2)
        self._plain_sd = None if built else sd

    @classmethod
    def of(cls, dataset: Dataset) -> "TermAxes":
        mass, rows = dataset.obs.mass, np.flatnonzero(dataset.obs.mass > 0)
        scaling, columns = Scaling.of(dataset.X, mass), np.empty((dataset.X.shape[1], len(rows)))
        write_standardized(dataset, scaling, rows, columns)
        return cls(dataset.design, columns, scaling.sd, mass[rows] / mass.sum())

    def effects(self, slopes: Floats) -> Floats:
        """From draws x the design's columns, in the user's units, to draws x axes."""
        return slopes @ self._from_slopes if self._plain_sd is None else slopes * self._plain_sd

    def effect_on(self, axis: int, slopes: Floats) -> Floats:
        """One column of `effects`."""
        sources = self._from_slopes[:, [axis]]
        return slopes[:, sources.indices] @ sources.data

    def by_term(self, values: Floats) -> Floats:
        """Sum the last axis over each term's columns."""
        if len(self.widths) == values.shape[-1] and self.widths.all():
            return values
        return values @ self._owners

    def correlations(self, term: int, others: Sequence[int] | Ints | None = None) -> Floats:
        """Of one term with these others, by default all.

        Between single columns it has a sign. Otherwise it is the largest canonical correlation.
        """
        others = np.arange(len(self.widths)) if others is None else np.asarray(others, np.intp)
        own = self.values[self.starts[term] : self.starts[term + 1]] * self.share
        found, single = np.zeros(len(others)), self.widths[others] == 1
        firsts = self.starts[others[single]]
        # Taking many columns out would cost more than the product with all.
        many = 4 * len(firsts) > len(self.values)
        products = (self.values @ own.T)[firsts] if many else self.values[firsts] @ own.T
        found[single] = products[:, 0] if len(own) == 1 else np.linalg.norm(products, axis=1)
        for at in np.flatnonzero(self.widths[others] > 1) if len(own) else ():
            theirs = self.values[self.starts[others[at]] : self.starts[others[at] + 1]]
            found[at] = np.linalg.norm(theirs @ own.T, 2)
        return found.clip(-1, 1)

    @cached_property
    def _owners(self) -> sparse.csc_array:
        count = self.starts[-1]
        return sparse.csc_array((np.ones(count), np.arange(count), self.starts))
