"""Group effects as the Gibbs kernel takes them. See _kernels/gibbs/groups.pxi."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pmshrink._base.arrays import Ints


@dataclass(frozen=True, eq=False)
class Groups:
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.intp))
    #: Terms x rows. A row without a level has the number of levels.
    levels: Ints = field(default_factory=lambda: np.zeros((0, 0), np.intp))

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    @property
    def components(self) -> Ints:
        """Pairs of terms x levels, as `shift_between_terms` takes them."""
        found = np.zeros((len(self.levels) * (len(self.levels) - 1) // 2, self.count), np.intp)
        for own, pair in zip(found, combinations(range(len(self.levels)), 2), strict=True):
            ends = self.levels[list(pair)]
            links = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (self.count + 1,) * 2)
            sets = 1 + connected_components(links, directed=False)[1]
            for term, side in zip(pair, (1, -1), strict=True):
                span = slice(*self.starts[term : term + 2])
                own[span] = side * sets[span]
        return found
