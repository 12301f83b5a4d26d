"""Group effects in a projection: a submodel's may move from its draw's own, at a price.

The price is `d^2 / (2 sd^2)` for each move `d`, over the rows' total weight. See docs/method.md.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pmshrink import _proj
from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import SparseBlock
from pmshrink.data.group_effects import GROUP_EFFECTS, GROUP_SD
from pmshrink.families import Family, Named

# Crossed terms fill in the Cholesky factor among the nodes of all but the largest term. Up to this
# many nodes the factor is made whole, and beyond them it only preconditions an iteration.
_MOST_FILLED = 100
_LEAST_VARIANCE = 1e-30


class GroupSpace:
    """The training rows' group effects. The kernel takes the terms from largest to smallest."""

    def __init__(self, block: SparseBlock, family: Family, mass: Floats) -> None:
        starts, self.size, self._axis = block.starts, block.size, family.axis
        self.codes, self.add_known, self._block = block.codes, block.add_known, block
        self._mass, self._share = mass.sum(), mass / mass.sum()
        self._sizes = np.diff(starts)
        self._terms = np.argsort(-self._sizes, kind="stable")
        #: The design's level at each of the kernel's places.
        self._order = np.concatenate([np.arange(*starts[t : t + 2]) for t in self._terms])
        self._places = np.argsort(self._order)
        #: Whether each row has one effect, so that least squares has a closed form.
        self.is_diagonal = len(self._terms) == 1

    def pooled(self, shares: Floats, named: Named) -> Named:
        """Average the effects and variances of a cluster's draws, under each row of `shares`."""
        effects, variances = named[GROUP_EFFECTS], named[GROUP_SD] ** 2
        return {
            GROUP_EFFECTS: np.tensordot(shares, effects, 1),
            GROUP_SD: np.sqrt(shares @ variances),
        }

    def centres_and_variances(self, named: Named, unit: float) -> tuple[Floats, Floats]:
        """Order each draw's effects and variances for the kernel, and measure them in `unit`.

        The variances are multiplied by the rows' total weight, as the loss is a mean over rows.
        """
        effects = self._axis.to_free(named[GROUP_EFFECTS].take(self._order, 1)) / unit
        variances = np.maximum(named[GROUP_SD].take(self._terms, 1) ** 2, _LEAST_VARIANCE)
        return effects.reshape(len(effects), -1), self._mass / unit**2 * variances

    def for_kernel(self, named: Named, unit: float) -> Callable[[], _proj.Penalty]:
        """Prepare the kernel's penalty on moves from these draws' effects."""
        effects, variances = self.centres_and_variances(named, unit)
        precisions = np.eye(len(self._terms)) / variances[:, None]
        return partial(_proj.GroupPenalty, self._pattern, effects, precisions, variances)

    def moved(self, named: Named, unknowns: Floats) -> tuple[dict[str, Floats], Floats]:
        """Turn the kernel's moves into projected effects and SDs, and find their price."""
        moves = np.sqrt(self.size) * unknowns.reshape(len(unknowns), self.size, -1)
        moves = self._axis.from_free(moves.take(self._places, 1))
        squares = np.add.reduceat(np.square(moves).sum(axis=2), self._block.starts[:-1], axis=1)
        variances = named[GROUP_SD] ** 2
        sds = np.sqrt(variances + squares / (self._sizes * self._axis.free))
        price = (squares / np.maximum(variances, _LEAST_VARIANCE)).sum(axis=1) / (2 * self._mass)
        return {GROUP_EFFECTS: named[GROUP_EFFECTS] + moves, GROUP_SD: sds}, price

    def sums_by_level(self, vectors: Floats) -> Floats:
        """Sum each vector over each level's rows, weighted by the rows' shares."""
        return np.ascontiguousarray((self._by_level @ vectors.T).T)

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        return (self._block.matrix.T * self._share).tocsr()

    @cached_property
    def _pattern(self) -> _proj.GroupPattern:
        levels = self.codes - self._block.starts[:-1]
        ones = np.ones((1, len(levels)))
        terms = [GroupColumns(self._sizes[t], levels[:, t], ones) for t in self._terms]
        return group_pattern(terms, self._axis.free)


class GroupColumns(NamedTuple):
    """A group term as the kernel takes it. Each of its levels has an effect on each column."""

    size: int
    #: Each row's level, from 0 to below `size`.
    levels: Ints
    #: Columns x rows. An intercept is a column of ones.
    values: Floats


def group_pattern(terms: Sequence[GroupColumns], predictors: int) -> _proj.GroupPattern:
    """Find where the effects' Hessian has entries. _kernels/projection/groups.pxi names the parts.

    The terms come from largest to smallest, so that the Cholesky factor fills in least.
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
