"""The gap model of missing="multiple": a gap is predicted from its row's other inputs.

Such a fit has the coefficients of complete rows. Beside a plain mean in a gap they would predict
badly, as correlated columns no longer make up for one another. The model holds only the inputs'
moments and what was imputed for whole groups, so it needs no training rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Bools, Floats, Ints, Pick, chunks
from pmshrink._base.normals import even_normals, uncorrelated
from pmshrink.blocks import SparseBlock
from pmshrink.data.dataset import Dataset
from pmshrink.data.imputation.blank_groups import BlankGroups
from pmshrink.data.imputation.covariance import covariance_of, root_of
from pmshrink.data.imputation.gap_model import Filling, GapModel, in_new_groups
from pmshrink.data.imputation.inputs import Inputs, with_ones
from pmshrink.data.scaling import Scaling

# The most inputs that are predicted from one another, and the fewest rows for each.
_MOST_LINKED, _ROWS_AN_INPUT = 100, 3
# Beyond this skewness, or this many SDs, one wild value or one draw would decide a mean.
_MOST_SKEW, _FARTHEST = 8, 3


@dataclass(frozen=True, eq=False)
class ConditionalModel(GapModel):
    """The inputs' moments, from which a gap gets its best linear prediction and its error."""

    #: The moments of each of a design's `Inputs`.
    means: Floats
    sds: Floats
    skews: Floats
    #: The inputs that are predicted from one another, and their correlations. Others vary alone.
    linked: Ints
    correlations: Floats
    blank_groups: BlankGroups | None = None

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        rows: Dataset,
        units: Floats,
        slopes: Floats,
        blank_groups: BlankGroups | None = None,
        values: Floats | None = None,
    ) -> Self:
        """Learn from imputed rows, for a regression with these mean slopes.

        A caller that has already read the rows' inputs can pass them as `values`.
        """
        values, mass = inputs.read(rows.table) if values is None else values, rows.obs.mass
        values, units, mass = values[mass > 0], units[mass > 0], mass[mass > 0]
        # A column without any value in a fold's training rows is not imputed.
        scaling = Scaling.of(np.where(np.isnan(values), inputs.means, values), mass)
        standard = np.nan_to_num((values - scaling.mean) * scaling.inverse_sd)
        spans = _linked(inputs, standard, mass, units.sum(), scaling.sd, slopes)
        ends = np.cumsum([0, *(span.stop - span.start for span in spans)])
        linked = np.r_[(np.zeros(0, np.intp), *spans)]
        own = [slice(*pair) for pair in pairwise(ends)]
        covariance = covariance_of(values[:, linked], mass, units, own)
        inverse = scaling.inverse_sd[linked]
        # The ridge allows for the error of so many correlations.
        ridge = np.eye(len(linked)) * len(linked) / (2 * units.sum())
        correlations = covariance * np.outer(inverse, inverse) + ridge
        skews = np.average(np.square(standard) * standard, axis=0, weights=mass)
        skews = skews.clip(-_MOST_SKEW, _MOST_SKEW)
        return cls(scaling.mean, scaling.sd, skews, linked, correlations, blank_groups)

    def restricted(self, inputs: Ints) -> Self | None:
        """Give the model of some of the inputs, unless they are not all linked here."""
        if not np.isin(inputs, self.linked).all():
            return None
        at, count = np.searchsorted(self.linked, inputs), len(inputs)
        spare_ridge = self._ridge * (1 - count / max(len(self.linked), 1))
        correlations = self.correlations[np.ix_(at, at)] - spare_ridge * np.eye(count)
        moments = self.means[inputs], self.sds[inputs], self.skews[inputs]
        blank = self.blank_groups and self.blank_groups.restricted(inputs)
        return type(self)(*moments, np.arange(count), correlations, blank)

    def filling(
        self, inputs: Inputs, values: Floats, slopes: Floats, sparse: Sequence[SparseBlock] = ()
    ) -> Filling:
        products, length, count = inputs.products, len(values), slopes.shape[1]
        change, roots = np.zeros((length, len(slopes))), np.zeros((length, count, count))
        skews, multiplied = np.zeros(length), {}
        for rows, at, covariances in self._by_pattern(np.isnan(values), products.size * count):
            gaps, known = np.isnan(values[rows]), np.nan_to_num(values[rows])
            standard = ~gaps * (known - self.means) / np.where(self.sds > 0, self.sds, np.inf)
            pulls = np.take_along_axis(standard[:, self.linked] @ self._precision, at, 1)
            linked = np.arange(len(rows))[:, None], self.linked[at]
            standard[linked] = -np.matvec(covariances, pulls)
            expected, sds = self.means + self.sds * standard, gaps * self.sds
            unexplained = np.ones(gaps.shape)  # the share of each SD that the row leaves
            unexplained[linked] = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
            if self.blank_groups and sparse:
                own_means, own_sds = self.blank_groups.of_rows(sparse, rows, len(self.means))
                expected = np.where(np.isnan(own_means), expected, own_means)
                shares = np.fmin(1, own_sds / unexplained / np.where(sds > 0, sds, np.nan))
                sds *= _largest_of_variable(shares, inputs) if inputs.source.joint_gaps else shares
            completed = with_ones(np.where(gaps, expected, known))
            filled = completed[:, products]
            plain = with_ones(np.where(gaps, inputs.means, known))[:, products]
            change[rows] = filled.prod(axis=2) - plain.prod(axis=2)

            if inputs.source.joint_gaps:
                # Independent noise from the ridge would swamp a contrast of collinear inputs.
                between = self.correlations[at[:, :, None], at[:, None]] * (1 - np.eye(at.shape[1]))
                covariances += self._ridge * between
                blank_sides = np.isnan(with_ones(values[rows]))[:, products].sum(axis=2)
                for i in np.flatnonzero((blank_sides > 1).any(axis=1)):
                    own = np.flatnonzero(gaps[i])
                    root, is_linked = np.diag(sds[i, own]), np.isin(own, self.linked)
                    root[:, is_linked] @= root_of(covariances[i])
                    multiplied[rows[i]] = _RowOfGaps(completed[i], own, root)
            effects = _gradients(filled, products, slopes, len(self.sds))
            effects *= sds[..., None]
            parts = effects[..., 0] * unexplained  # each gap's, taken as independent of the others
            parts /= np.linalg.norm(parts, axis=1, keepdims=True).clip(np.finfo(float).tiny)
            skews[rows] = parts**3 @ self.skews
            spread = effects[linked].swapaxes(1, 2) @ covariances @ effects[linked]
            effects[linked] = 0
            roots[rows] = root_of(spread + effects.swapaxes(1, 2) @ effects)
        is_new = in_new_groups(sparse, length)

        @cache
        def errors(draws: int, *gaps: int) -> Floats:
            return uncorrelated(_skewed(even_normals(draws, len(gaps)).T, self.skews[[*gaps]]).T)

        def noise(drawn_slopes: Floats, rows: Pick) -> Floats:
            draws = len(drawn_slopes)
            found = _linear_noise(roots[rows], skews[rows], draws)
            # A product of two gaps is not linear in their errors, so each gap is drawn by itself.
            for at, row in enumerate(np.arange(length)[rows] if multiplied and draws > 1 else ()):
                if own := multiplied.get(row):
                    found[at] = own.noise(products, slopes, errors(draws, *own.gaps))
            # A new group's effect is made from the same normals, and must be independent of these.
            if (new := is_new[rows]).any():
                found[new] = found[new][:, np.random.default_rng(1).permutation(draws)]
            return found

        return Filling(change, noise)

    def for_new_groups(self) -> Self:
        return replace(self, blank_groups=None)

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.correlations)

    @cached_property
    def _ridge(self) -> float:
        """The ridge in `correlations`, which is all that lifts the least diagonal entry over 1."""
        return self.correlations.diagonal().min(where=self.sds[self.linked] > 0, initial=2) - 1

    def _by_pattern(self, gaps: Bools, cells: int) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield chunks of rows with gaps, each row's gaps among `linked`, and their covariance."""
        counts = np.where(gaps.any(axis=1), gaps[:, self.linked].sum(axis=1), -1)
        for count in np.unique(counts[counts >= 0]):
            alike = np.flatnonzero(counts == count)
            for part in chunks(len(alike), 4 * (count**2 + cells + gaps.shape[1])):
                rows = alike[part]
                at = np.nonzero(gaps[np.ix_(rows, self.linked)])[1].reshape(len(rows), count)
                yield rows, at, np.linalg.inv(self._precision[at[:, :, None], at[:, None]])


class _RowOfGaps(NamedTuple):
    """A row's inputs with its gaps predicted, their positions, and a root of their covariance."""

    values: Floats
    gaps: Ints
    root: Floats

    def noise(self, products: Ints, slopes: Floats, errors: Floats) -> Floats:
        """Turn standard errors (draws x gaps) into what they add to the linear predictors."""
        touched = np.isin(products, self.gaps).any(axis=1)
        at = products[touched, :, None]
        drawn = self.values[at] + (at == self.gaps) @ self.root @ errors.T
        return (drawn.prod(axis=1) - self.values[at].prod(axis=1)).T @ slopes[touched]


def _linear_noise(roots: Floats, skews: Floats, draws: int) -> Floats:
    """Spread the error of the gaps' predictions evenly over the draws.

    `roots` (rows x predictors x predictors) is a root of its covariance. A single linear predictor
    also gets the skewness `skews`.
    """
    normals = even_normals(draws, roots.shape[1])
    if roots.shape[1] > 1 or draws == 1:
        return normals @ roots.mT
    return _skewed(normals.T, skews, roots[:, 0])[..., None]


def _skewed(normals: Floats, skews: Floats, sds: Floats | float = 1.0) -> Floats:
    """Bend rows of normals into centred log-normals, such as laboratory values follow."""
    variation = 2 * np.sinh(np.arcsinh(skews[:, None] / 2) / 3)
    shape = np.copysign(np.sqrt(np.log1p(variation**2)).clip(1e-9), variation)
    bent = np.expm1(shape * normals.clip(-_FARTHEST, _FARTHEST)) / shape
    bent -= bent.mean(axis=1, keepdims=True)
    return bent * (sds / bent.std(axis=1, keepdims=True))


def _largest_of_variable(shares: Floats, inputs: Inputs) -> Floats:
    """Give all of a variable's inputs the largest of their shares, so that they still cancel."""
    owners = np.unique([str(own) for own in inputs.variables], return_inverse=True)[1]
    largest = np.zeros_like(shares)
    np.maximum.at(largest.T, owners, shares.T)
    return largest[:, owners]


def _gradients(sides: Floats, products: Ints, slopes: Floats, inputs: int) -> Floats:
    """Differentiate the linear predictor by the inputs, as rows x inputs x predictors.

    `sides` has the values of the inputs that each column multiplies.
    """
    found = np.zeros((len(sides), inputs + 1, slopes.shape[1]))
    starts = np.arange(len(products) + 1)
    for side, own in enumerate(products.T):
        others = np.delete(sides, side, axis=2).prod(axis=2)
        for k, slope in enumerate(slopes.T):
            found[..., k] += others @ sparse.csr_array((slope, own, starts), (len(own), inputs + 1))
    return found[:, :-1]


def _linked(
    inputs: Inputs, standard: Floats, mass: Floats, rows: float, sds: Floats, slopes: Floats
) -> list[slice]:
    """Choose the terms to link: all, or of too many, the largest effects and what predicts them."""
    products, room = inputs.products, min(_MOST_LINKED, rows / _ROWS_AN_INPUT)
    sizes = np.full(len(sds) + 1, -1.0)
    effects = np.abs(slopes).max(axis=1)
    np.maximum.at(sizes, products, (effects * np.append(sds, 1)[products].prod(axis=1))[:, None])
    starts, spans = inputs.design.starts, inputs.spans
    sizes, widths = np.maximum.reduceat(sizes, starts)[:-1], np.diff(starts)
    terms = np.flatnonzero((sizes >= 0) & (widths <= room))
    if widths[terms].sum() > room:
        terms = terms[np.argsort(-sizes[terms], kind="stable")]
        largest = np.cumsum(widths[terms]) <= room / 2
        own = np.r_[(np.zeros(0, np.intp), *(spans[term] for term in terms[largest]))]
        correlations = np.abs((standard[:, own].T * (mass / mass.sum())) @ standard)
        scores = np.maximum.reduceat(correlations.max(axis=0, initial=0), starts[:-1])[terms]
        # A term is related if it correlates more than the largest that chance would give.
        related = scores * np.sqrt(rows) > np.sqrt(2 * np.log(max(correlations.size, 1)))
        terms = terms[np.argsort(-np.where(largest, 2, related * scores), kind="stable")]
        terms = np.sort(terms[np.cumsum(widths[terms]) <= room])
    return [spans[term] for term in terms]
