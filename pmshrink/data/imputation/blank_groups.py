"""What was imputed for the groups that lack a column in all their training rows.

Such a group's effect was fitted beside those values, so its later rows need them too. Values that
were measured in a group are never kept, since a submodel holds this and is handed to others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import indicators

# In SDs of the input. Every imputation may take the same row's value, which must not show.
_STEP = 0.1


@dataclass(frozen=True, eq=False)
class BlankGroups:
    """Each array has an entry for each input that a group lacks."""

    #: The group, among all terms' levels, and the position among a design's `Inputs`.
    levels: Ints
    inputs: Ints
    #: Over the imputations and the group's rows.
    means: Floats
    sds: Floats

    @classmethod
    def of(cls, at: int, levels: Ints, imputed: Floats, sd: float) -> Self:
        """Summarize the input at this position, from imputations x rows with the rows' `levels`."""
        levels, places, sizes = np.unique(levels, return_inverse=True, return_counts=True)
        means = np.bincount(places, imputed.mean(axis=0)) / sizes
        sds = np.sqrt(np.bincount(places, np.square(imputed - means[places]).mean(axis=0)) / sizes)
        step = _STEP * sd or 1
        means, sds = (step * np.round(x / step) for x in (means, sds))
        return cls(levels, np.full(len(levels), at), means, sds)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self | None:
        if not parts:
            return None
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def restricted(self, positions: Ints) -> Self | None:
        """Keep the inputs at these positions alone, numbered anew in that order."""
        if not (kept := np.isin(self.inputs, positions)).any():
            return None
        order = np.argsort(positions)
        inputs = order[np.searchsorted(positions, self.inputs[kept], sorter=order)]
        return type(self)(self.levels[kept], inputs, self.means[kept], self.sds[kept])

    def of_rows(self, groups: Ints, inputs: int) -> tuple[Floats, Floats]:
        """Look up means and SDs as rows x inputs, NaN where there is none. `groups` are levels."""
        levels, numbers = int(self.levels.max()) + 1, np.arange(1, len(self.levels) + 1)
        entries = sparse.csr_array((numbers, (self.levels, self.inputs)), (levels, inputs))
        found = (indicators(groups, levels) @ entries).toarray().astype(np.intp)
        return np.append(np.nan, self.means)[found], np.append(np.nan, self.sds)[found]
