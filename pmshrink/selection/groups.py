"""Group effects in a projection: a submodel's may move from its draw's own, at a price.

Moving a level's intercept and slopes by `d` costs `d' S^-1 d / 2`, over the rows' total weight,
where `S` is their covariance in that draw. See docs/method.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pmshrink import _proj
from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import SparseBlock
from pmshrink.data.groups.block import GROUP_EFFECTS, GroupBlock
from pmshrink.families import Family, Named

# Crossed terms fill in the Cholesky factor among the nodes of all but the largest grouping. Up to
# this many nodes the factor is made whole, and beyond them it only preconditions an iteration.
_MOST_FILLED = 100
# These keep a covariance matrix invertible.
_LEAST_VARIANCE, _MOST_CORRELATION = 1e-30, 1 - 1e-8


class GroupColumns(NamedTuple):
    """A grouping as the kernel takes it. Each of its levels has an effect on each column."""

    size: int
    #: Each row's level, from 0 to below `size`.
    levels: Ints
    #: Columns x rows. An intercept is a column of ones.
    values: Floats

    def products_by_level(self, weights: Floats) -> Floats:
        """Sum the columns' weighted products over each level, as columns x columns x levels."""
        products = [[weights * a * b for b in self.values] for a in self.values]
        return np.array([[np.bincount(self.levels, x, self.size) for x in row] for row in products])


class GroupSpace:
    """The training rows' group effects, on standardized columns and in the kernel's order.

    That order is by grouping, from the most levels to the fewest, then by level, then by term.
    """

    def __init__(self, block: SparseBlock, family: Family, mass: Floats) -> None:
        assert isinstance(block, GroupBlock)
        self.block, self.size, self.axis = block, block.size, family.axis
        self.add_known = block.add_known
        self.mass, self._share = mass.sum(), mass / mass.sum()
        #: This centres slopes under `||` too, as a column far from 0 is nearly the intercept's.
        self.joined = _joined(block)
        #: Terms x terms: this turns a level's standardized effects into the user's.
        self.basis = self.joined.basis(mass)
        self._standardized = block.rebased(self.basis)
        names, starts, sizes = np.array(block.grouping_names), block.starts, block.sizes
        owned = [np.flatnonzero(names == names[first]) for first in block.groupings]
        #: The terms of each grouping.
        self._owned = sorted(owned, key=lambda terms: -sizes[terms[0]])
        values, levels = self._standardized.values.T, (block.codes - starts[:-1]).T
        #: Each grouping's levels and standardized columns.
        self.groupings = [GroupColumns(sizes[t[0]], levels[t[0]], values[t]) for t in self._owned]
        #: The block's term at each of the kernel's columns, and its effect at each of the kernel's.
        self.terms = np.concatenate(self._owned)
        self.order = np.concatenate(
            [np.add.outer(range(sizes[t[0]]), starts[t]).ravel() for t in self._owned]
        )
        self.places = np.argsort(self.order)

    def pooled(self, shares: Floats, named: Named) -> Named:
        """Average the effects and covariances of a cluster's draws, under each row of `shares`."""
        effects = np.tensordot(shares, named[GROUP_EFFECTS], 1)
        covariances = np.tensordot(shares, self.block.covariances(named), 1)
        return {GROUP_EFFECTS: effects, **self.block.from_covariances(covariances)}

    def standardized_covariances(self, named: Named) -> Floats:
        """Find each draw's covariance of the standardized effects, and keep it invertible."""
        roots = np.linalg.inv(self.basis) @ self.block.roots(named)
        covariances, is_variance = roots @ roots.mT, np.eye(len(self.basis), dtype=bool)
        return np.where(
            is_variance, covariances.clip(min=_LEAST_VARIANCE), _MOST_CORRELATION * covariances
        )

    def centred_sds(self, named: Named) -> Floats:
        """Find the terms' SDs in the user's units, but an intercept's at its slopes' mean row."""
        variances = self.standardized_covariances(named).diagonal(0, 1, 2)
        return np.sqrt(variances) * self.basis.diagonal()

    def row_precisions(self, named: Named, information: Floats) -> tuple[Floats, Floats]:
        """Find the precision of what each grouping adds to each row, as rows x groupings.

        The first is under the draws' mean covariance alone, and the second also given the rows'
        `information`. Each grouping is taken by itself.
        """
        covariance, prior, posterior = self.standardized_covariances(named).mean(axis=0), [], []
        for terms, grouping in zip(self._owned, self.groupings, strict=True):
            own, z = covariance[np.ix_(terms, terms)], grouping.values
            by_level = inverses(
                grouping.products_by_level(information) + np.linalg.inv(own)[..., None]
            )
            prior.append(np.einsum("ai,ab,bi->i", z, own, z))
            posterior.append(np.einsum("ai,abi,bi->i", z, by_level[..., grouping.levels], z))
        before, after = 1 / np.maximum([prior, posterior], _LEAST_VARIANCE)
        return before.T, after.T

    def sums_by_level(self, vectors: Floats) -> Floats:
        """Sum each vector times each standardized column of the block, under the rows' shares."""
        return np.ascontiguousarray((self._by_level @ vectors.T).T)

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        return (self._standardized.matrix.T * self._share).tocsr()

    @cached_property
    def pattern(self) -> _proj.GroupPattern:
        return group_pattern(self.groupings, self.axis.free)


class GroupTargets:
    """The group effects of some draws or clusters, and the price of moving them."""

    def __init__(self, space: GroupSpace, named: Named) -> None:
        self.space, self.effects = space, named[GROUP_EFFECTS]
        self._covariances = space.block.covariances(named)
        # The loss is a mean over rows, so the price is over their total weight.
        self._scaled = space.mass * space.standardized_covariances(named)
        #: Targets x terms x terms: a standardized move `d` costs `d' precisions d / 2`.
        self.precisions = np.linalg.inv(self._scaled)

    def for_kernel(self, unit: float) -> Callable[[], _proj.Penalty]:
        """Prepare the kernel's penalty, which measures the linear predictor in `unit`."""
        space, terms = self.space, self.space.terms
        own = space.joined.converted({GROUP_EFFECTS: self.effects}, np.linalg.inv(space.basis))
        effects = space.axis.to_free(own[GROUP_EFFECTS].take(space.order, 1)) / unit
        return partial(
            _proj.GroupPenalty,
            space.pattern,
            effects.reshape(len(effects), -1),
            self.precisions.take(terms, 1).take(terms, 2) * unit**2,
            self._scaled.diagonal(0, 1, 2).take(terms, 1) / unit**2,
        )

    def moved(self, unknowns: Floats) -> tuple[dict[str, Floats], Floats]:
        """Turn the kernel's moves into projected effects and covariances, and find their price."""
        space, block, count = self.space, self.space.joined, len(unknowns)
        moves = np.sqrt(space.size) * unknowns.reshape(count, space.size, -1)
        moves = space.axis.from_free(moves.take(space.places, 1))
        products, starts = np.zeros(self.precisions.shape), block.starts
        for own in block.sets:
            by_term = moves[:, starts[own.start] : starts[own.stop]]
            by_term = by_term.reshape(count, own.stop - own.start, -1)
            products[:, own, own] = by_term @ by_term.mT
        added = space.basis @ products @ space.basis.T / (np.diff(starts) * space.axis.free)
        moves = block.converted({GROUP_EFFECTS: moves}, space.basis)[GROUP_EFFECTS]
        scales = space.block.from_covariances(self._covariances + added)
        price = np.einsum("tab,tab->t", products, self.precisions) / 2
        return {GROUP_EFFECTS: self.effects + moves, **scales}, price


def _joined(block: GroupBlock) -> GroupBlock:
    """Put each slope into the set of the term before it, if they share a grouping."""
    terms = list(block.terms)
    for at, (before, term) in enumerate(pairwise(block.terms), 1):
        if term.slope is not None and term.name == before.name:
            terms[at] = replace(term, is_correlated=True)
    return replace(block, terms=tuple(terms))


def inverses(matrices: Floats) -> Floats:
    """Invert positive definite matrices that lie along the first two axes, in place.

    They are tiny and very many, so Gauss-Jordan steps on all at once beat a LAPACK call for each.
    """
    for j, row in enumerate(matrices):
        pivot, row[j] = row[j].copy(), 1
        row /= pivot
        for other in (*matrices[:j], *matrices[j + 1 :]):
            factor, other[j] = other[j].copy(), 0
            other -= factor * row
    return matrices


def group_pattern(terms: Sequence[GroupColumns], predictors: int) -> _proj.GroupPattern:
    """Find where the effects' Hessian has entries. _kernels/projection/groups.pxi names the parts.

    The groupings come from largest to smallest, so that the Cholesky factor fills in least.
    """
    first_columns = np.cumsum([0, *(len(term.values) for term in terms)])
    first_effects = np.cumsum([0, *(term.size * len(term.values) for term in terms)])
    count, by_row, by_effect = first_effects[-1], [], []
    for term, first, column in zip(terms, first_effects, first_columns, strict=False):
        own = np.arange(len(term.values))
        by_row.append(first + term.levels * len(own) + own[:, None])
        by_effect.append(np.tile(column + own, term.size))
    effects, column_of = np.vstack(by_row), np.concatenate(by_effect)

    # A pair of effects is keyed by its place in their matrix. One without rows still has a cell.
    a, b = np.tril_indices(len(effects))
    keys = np.append(np.arange(count) * (count + 1), effects[a] * count + effects[b])
    pairs, cells = np.unique(keys, return_inverse=True)
    later, earlier = np.divmod(pairs, count)
    k, other = np.indices((predictors, predictors))[..., None]
    rows, columns = np.broadcast_arrays(later * predictors + k, earlier * predictors + other)
    nodes = count * predictors
    entries = (rows * nodes + columns)[rows > columns]

    is_nested = all(
        len(np.unique(b * count + a)) == len(np.unique(a)) for a, b in pairwise(effects)
    )
    first_filled = nodes if is_nested else first_effects[1] * predictors
    if is_exact := nodes - first_filled <= _MOST_FILLED:
        filled = np.array(np.tril_indices(nodes - first_filled, -1)) + first_filled
        entries = np.append(entries, filled[0] * nodes + filled[1])
    entries = np.unique(entries)
    places = np.where(
        rows > columns, nodes + np.searchsorted(entries, rows * nodes + columns), rows
    )
    places[rows < columns] = nodes + len(entries)
    indices = {
        "effects": effects,
        "cells": cells[count:].reshape(len(a), -1),
        "first_effects": first_effects,
        "first_columns": first_columns,
        "column_of": column_of,
        "precision_of": column_of[later] * len(effects) + column_of[earlier],
        "places": places,
        "starts": np.searchsorted(entries, np.arange(nodes + 1) * nodes),
        "indices": entries % nodes,
    }
    as_c = {name: np.ascontiguousarray(x, np.intc) for name, x in indices.items()}
    return _proj.GroupPattern(np.vstack([term.values for term in terms]), is_exact, **as_c)
