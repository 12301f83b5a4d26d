"""Group effects in a projection: a submodel's may move from its draw's own, at a price.

The price is `d^2 / (2 sd^2)` for each move `d`, over the rows' total weight. See docs/method.md.
"""

from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink.blocks import SparseBlock, indicators
from pmshrink.data.group_effects import GROUP_EFFECTS, GROUP_SD
from pmshrink.families import Family, Named

# Crossed terms fill in a factor among the nodes of all but the largest. Up to this many it is
# made whole, and beyond them it only guides an iteration.
_MOST_FILLED = 100
_LEAST_VARIANCE = 1e-30


class GroupSpace:
    """The training rows' levels. The kernel numbers them from the largest term to the smallest.

    A target's *tail* holds what _kernels/projection/groups.pxi says. Its `lead` unknowns are the
    moves.
    """

    def __init__(self, block: SparseBlock, family: Family, mass: Floats) -> None:
        starts, self.block = block.starts, block
        self.codes, self.mass, self._axis = block.codes, mass.sum(), family.axis
        self._share = mass / self.mass
        self._terms = np.argsort(-np.diff(starts), kind="stable")
        self._starts, self.levels = starts, int(starts[-1])
        #: The design's level at each of the kernel's places.
        self._order = np.concatenate([np.arange(*starts[t : t + 2]) for t in self._terms])
        self._places = np.argsort(self._order)
        self._each = family.axis.free
        self.lead = self.levels * self._each
        self.tail_width = self.lead + len(self._terms)

    def tails(self, named: Named) -> Floats:
        """Those of some draws. A cluster's is their average."""
        effects = self._axis.to_free(named[GROUP_EFFECTS].take(self._order, 1))
        variances = np.maximum(named[GROUP_SD][:, self._terms] ** 2, _LEAST_VARIANCE)
        return np.hstack([effects.reshape(len(effects), -1), self.mass * variances])

    def moved(self, named: Named, unknowns: Floats) -> tuple[dict[str, Floats], Floats]:
        """The draws' projected effects and SDs, and what the moves add to their KL."""
        moves = np.sqrt(self.levels) * unknowns[:, : self.lead].reshape(
            len(unknowns), self.levels, -1
        )
        moves = self._axis.from_free(moves.take(self._places, 1))
        squares = np.add.reduceat(np.square(moves).sum(axis=2), self._starts[:-1], axis=1)
        effects, variances = named[GROUP_EFFECTS], named[GROUP_SD] ** 2
        sds = np.sqrt(variances + squares / (np.diff(self._starts) * self._each))
        price = (squares / np.maximum(variances, _LEAST_VARIANCE)).sum(axis=1) / (2 * self.mass)
        return {GROUP_EFFECTS: effects + moves, GROUP_SD: sds}, price

    @cached_property
    def pattern(self) -> _proj.GroupPattern:
        levels, each = self.levels, self._each
        own = self._places[self.codes[:, self._terms].T]
        sizes = np.diff(self._starts)[self._terms]
        # A cell is a level with itself, or with one of an earlier term that shares a row with it.
        keys = np.array([later * levels + first for first, later in combinations(own, 2)], np.intp)
        pairs, cells = np.unique(keys, return_inverse=True)
        cells = np.vstack([own, levels + cells.reshape(-1, len(self.codes))])
        later, first = (np.append(np.arange(levels), at) for at in np.divmod(pairs, levels))
        k, other = np.indices((each, each))[..., None]
        rows, columns = np.broadcast_arrays(later * each + k, first * each + other)
        below = rows * self.lead + columns

        is_nested = all(
            len(np.unique(b * levels + a)) == len(np.unique(a)) for a, b in pairwise(own)
        )
        filled = np.arange(0 if is_nested else self.lead - sizes[0] * each)
        is_exact = len(filled) <= _MOST_FILLED
        entries = below[rows > columns]
        if is_exact:
            block = np.array(np.tril_indices(len(filled), -1)) + sizes[0] * each
            entries = np.append(entries, block[0] * self.lead + block[1])
        entries = np.unique(entries)
        places = np.where(rows > columns, self.lead + np.searchsorted(entries, below), rows)
        places[rows < columns] = self.lead + len(entries)
        starts = np.searchsorted(entries, np.arange(self.lead + 1) * self.lead)
        arrays = cells, np.repeat(np.arange(len(sizes)), sizes), places, starts, entries % self.lead
        return _proj.GroupPattern(*(np.ascontiguousarray(x, np.intc) for x in arrays), is_exact)

    def sums_by_level(self, vectors: Floats) -> Floats:
        """Vectors x the kernel's levels, weighted by the rows' shares."""
        return (self._by_level @ vectors.T).T

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        levels = indicators(self._places[self.codes], self.levels)
        return (levels.T * self._share).tocsr()
