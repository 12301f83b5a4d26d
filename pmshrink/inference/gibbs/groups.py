"""Group effects as the Gibbs kernel takes them. See _kernels/gibbs/state/groups.pxi."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pmshrink._base.arrays import Ints
from pmshrink._gibbs import GroupTerm


@dataclass(frozen=True, eq=False)
class Groups:
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.intp))
    #: Terms x rows. A row without a level has the number of levels.
    levels: Ints = field(default_factory=lambda: np.zeros((0, 0), np.intp))

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    def terms(self, observations: int, prior_scale: float) -> list[GroupTerm]:
        """Make the terms of one chain, whose levels' rows follow those of the observations."""
        return [
            GroupTerm(
                np.minimum(levels, stop) - start, stop - start, observations + start, prior_scale
            )
            for levels, (start, stop) in zip(self.levels, pairwise(self.starts), strict=True)
        ]

    @cached_property
    def linked_sets(self) -> list[Ints]:
        """For each pair of terms, a number for each of their levels, which linked levels share."""
        found = []
        for pair in combinations(range(len(self.levels)), 2):
            ends = self.levels[list(pair)]
            links = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (self.count + 1,) * 2)
            sets = connected_components(links, directed=False)[1]
            own = np.hstack([sets[slice(*self.starts[term : term + 2])] for term in pair])
            found.append(np.unique(own, return_inverse=True)[1])
        return found
