"""The candidate terms on the training rows, and orthonormal bases of sets of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import ALL, Bools, Floats, Ints, Pick
from pmshrink.data import Dataset
from pmshrink.data.lazy_columns import Columns, is_large
from pmshrink.data.term_axes import TermAxes, regression_on, standardized
from pmshrink.families.survival import Survival
from pmshrink.selection.censoring import uncensored_table
from pmshrink.selection.exposure import exposure_of
from pmshrink.selection.groups import GroupSpace
from pmshrink.selection.shrinkage import penalty_strength

#: A standardized column with less variance than this beyond a basis lies in its span.
IN_SPAN = _proj.IN_SPAN
_ROUNDING = 1e-22  # a column's variance beyond its parents, when it has none


@dataclass(frozen=True, eq=False)
class Basis:
    """An orthonormal basis of the intercept and some terms, under the row weights.

    Thousands are alive at once, so it holds only a recipe, which `TermSpace.vectors` applies.
    """

    terms: tuple[int, ...]
    #: The terms' columns, less those in the span of earlier ones.
    columns: Ints
    #: The lower triangle that makes the vectors from the constant and the standardized `columns`.
    transform: Floats

    def __len__(self) -> int:
        return len(self.transform)


class TermSpace:
    """A dataset's rows of positive weight, by any strata, with standardized columns."""

    def __init__(
        self, dataset: Dataset, forced: Sequence[int], units: Floats | None = None
    ) -> None:
        """Begin with the `forced` terms. `units` counts rows' copies, by default as weights do."""
        self._units = dataset.independent_units if units is None else units
        self.dataset, self.family, self.design = dataset, dataset.family, dataset.design
        training = dataset.obs.mass > 0
        self.rows: Pick = ALL if training.all() else np.flatnonzero(training)
        if dataset.obs.follow_up and (strata := dataset.obs.follow_up.stratum) is not None:
            self.rows = np.flatnonzero(training)[np.argsort(strata[training], kind="stable")]
        mass = dataset.obs.mass[self.rows]
        self.share = mass / mass.sum()
        self.offset = np.ascontiguousarray(dataset.obs.offset[self.rows])
        self.scaling = dataset.scaling
        self.starts = self.design.starts
        self.widths = np.diff(self.starts)
        self.parents = self.design.parents_by_term()
        count, children = dataset.X.shape[1], self.design.columns_of(list(self.parents))
        #: For each of the design's columns: the one that a search scores in its place, and the
        #: share of its variance that this holds, which for a cube of years is tiny.
        self._scored, self._beyond_parents = np.arange(count), np.ones(count)
        self._scored[children] = count + np.arange(len(children))
        self.root = self.extended(Basis((), np.zeros(0, np.intp), np.ones((1, 1))), forced)

    def __len__(self) -> int:
        return len(self.share)

    def reweighted(self, times: Floats) -> "TermSpace":
        """Make the space in which each of the dataset's rows counts so many times as much."""
        obs = self.dataset.obs
        dataset = replace(self.dataset, obs=obs.reweighted(times * obs.weights))
        return TermSpace(dataset, self.root.terms, times * self._units)

    @property
    def is_large(self) -> bool:
        """Whether the columns are computed when they are read."""
        return is_large(len(self), len(self._scored))

    @cached_property
    def columns(self) -> Columns:
        """Columns x rows, standardized: the design's, and then what terms add to their parents."""
        further = int(np.sum(self._scored >= len(self._scored)))
        columns = standardized(self.dataset, self.scaling, self.rows, further)
        for term in self.parents:
            self._take_out_parents(columns, term)
        return columns

    @cached_property
    def blocks(self) -> list[GroupSpace]:
        """The sparse block, if there is one, whose effects every submodel keeps and may move."""
        obs = self.dataset.obs
        family, mass = self.family.alone, obs.mass[self.rows]
        return [GroupSpace(block.alone.take(self.rows), family, mass) for block in obs.blocks]

    def release(self) -> None:
        """Free the copies of the rows. They are made again if they are needed."""
        for name in "columns", "blocks", "axes", "candidates", "exposure":
            vars(self).pop(name, None)

    def layout(self, likelihood: str, **counts: Any) -> _proj.Layout:
        """Lay out the kernel's targets and unknowns for a likelihood on these rows."""
        effects = sum(block.size for block in self.blocks)
        return _proj.Layout(likelihood, len(self), group_effects=effects, **counts)

    @cached_property
    def uncensored(self) -> Floats:
        """For a survival outcome, what censoring leaves of the time at risk in these rows."""
        assert isinstance(self.family, Survival)
        return uncensored_table(self.family, self.dataset.obs.take(self.rows))

    @cached_property
    def exposure(self) -> Floats:
        """What takes the place of `uncensored` with causes, entry or strata."""
        assert isinstance(self.family, Survival)
        return exposure_of(self.family, self.dataset.obs.take(self.rows))

    def vectors(self, basis: Basis) -> Floats:
        """Compute a basis's vectors, as vectors x rows. The first is the constant 1."""
        return basis.transform[:, 1:] @ self.columns[basis.columns] + basis.transform[:, :1]

    def extended(self, basis: Basis, terms: Sequence[int], vectors: Floats | None = None) -> Basis:
        """Extend a basis by what these terms add. Pass its `vectors` if they are known."""
        added = self.design.columns_of(terms)
        size, columns = len(basis), list(basis.columns)
        vectors = self.vectors(basis) if vectors is None else vectors
        if len(added) > 1:
            vectors = np.vstack([vectors, np.empty((len(added) - 1, len(self)))])
        transform = np.zeros((size + len(added),) * 2)
        transform[:size, :size] = basis.transform
        for column in added:
            rest, overlap = self.columns[column], np.zeros(size)
            for _ in range(2):  # a second pass of Gram-Schmidt removes the first's rounding
                part = vectors[:size] @ (self.share * rest)
                rest, overlap = rest - part @ vectors[:size], overlap + part
            variance = self.share @ rest**2
            # Below the search's own limit, so that a term that it admits always adds a vector.
            if variance < IN_SPAN / 10 * self._beyond_parents[column]:
                continue
            transform[size, :size] = -overlap @ transform[:size, :size]
            transform[size, size] = 1
            transform[size] /= np.sqrt(variance)
            if size < len(vectors):
                vectors[size] = rest / np.sqrt(variance)
            columns.append(column)
            size += 1
        return Basis((*basis.terms, *terms), np.array(columns, np.intp), transform[:size, :size])

    def cut(self, basis: Basis, count: int) -> Basis:
        """Give the basis of the first so many of a basis's terms."""
        terms = basis.terms[:count]
        size = 1 + np.isin(basis.columns, self.design.columns_of(terms)).sum()
        return Basis(terms, basis.columns[: size - 1], basis.transform[:size, :size])

    def can_extend(self, basis: Basis) -> Bools:
        """Mark the terms that have something to add to a basis."""
        explained = np.square(self.columns @ (self.vectors(basis) * self.share).T).sum(axis=1)
        left = (self.columns.any(axis=1) - explained)[self._scored]
        return np.diff(np.append(0, np.cumsum(left > IN_SPAN))[self.starts]) > 0

    @cached_property
    def candidates(self) -> _proj.Columns:
        """The terms as the kernel's search reads them."""
        return self._for_kernel(np.asarray(self.columns), self._scored, self.starts)

    def candidates_among(self, terms: Bools) -> _proj.Columns:
        """Give the kernel's search only the marked terms. The others have no columns."""
        scored = self._scored[np.repeat(terms, self.widths)]
        starts = np.append(0, np.cumsum(self.widths * terms))
        return self._for_kernel(self.columns[scored], np.arange(len(scored)), starts)

    def _for_kernel(self, values: Floats, places: Ints, starts: Ints) -> _proj.Columns:
        counts = np.zeros(len(starts), np.intp)
        counts[[term + 1 for term in self.parents]] = [*map(len, self.parents.values())]
        parents = np.array([*chain(*self.parents.values())], np.intp)
        return _proj.Columns(values, places, starts, parents, np.cumsum(counts))

    @cached_property
    def axes(self) -> TermAxes:
        """The terms' own directions, on which ridges and correlations are measured."""
        columns = self.columns
        if len(columns) > (count := len(self._scored)):
            given = self.dataset, self.scaling, self.rows
            columns = standardized(*given) if self.is_large else columns[:count]
        return TermAxes(self.design, columns, self.scaling.sd, self.share)

    @cached_property
    def penalty_strength(self) -> float:
        """How firmly the search for new rows holds slopes near the reference's."""
        return penalty_strength(self.axes, self._units[self.rows])

    def in_user_units(self, basis: Basis, coefficients: Floats) -> Floats:
        """Turn a basis's coefficients into an intercept and the slopes of `basis.columns`."""
        result = coefficients.mT.reshape(-1, len(basis)) @ basis.transform
        result[:, 1:] /= self.scaling.sd[basis.columns]
        result[:, 0] -= result[:, 1:] @ self.scaling.mean[basis.columns]
        return result.reshape(len(coefficients), -1, len(basis)).mT

    def _take_out_parents(self, columns: Columns, term: int) -> None:
        """Store what a term's columns add to its parents', standardized, for a search to score."""
        own = self.design.columns_of([term])
        rest, parents = columns[own], columns[self.design.columns_of(self.parents[term])]
        rest -= regression_on(parents, rest, self.share) @ parents
        variances = rest**2 @ self.share
        adds = variances > _ROUNDING
        self._beyond_parents[own[adds]] = variances[adds]
        columns[self._scored[own]] = rest / np.sqrt(np.where(adds, variances, np.inf))[:, None]
