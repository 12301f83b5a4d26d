"""What group effects ask of imputation, for *blank* groups, which lack a column in all rows.

Such a group's effect is fitted beside imputed values, so its later rows need them too. Values that
were measured in a group are never kept, since a submodel holds this and is handed to others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import SparseBlock, indicators
from pmshrink.data.imputation.covariance import root_of
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.imputation.layout import Partition

# Moments are rounded to this share of the input's SD. Every imputation may take the same row's
# value, which must not show.
_STEP = 0.1
# Inputs don't vary along an axis this much shorter than their longest, as a factor's sum doesn't.
_FLAT = 1e-7


@dataclass(frozen=True, eq=False)
class BlankGroups:
    """The moments of what was imputed, with an entry for each input that a group lacks."""

    #: The group, among all terms' levels, and the position among a design's `Inputs`.
    levels: Ints
    inputs: Ints
    #: The moments over the imputations and the group's rows.
    means: Floats
    sds: Floats

    @classmethod
    def of(cls, gaps: Gaps, donors: Ints) -> Self | None:
        """Summarize what these imputations gave the blank groups, if there are any."""
        if not any(layout.in_blank_group.any() for layout in gaps.layouts):
            return None
        (block,), inputs, found = gaps.dataset.obs.blocks, Inputs.of(gaps.dataset.design), []
        values = inputs.read(gaps.dataset.table)
        reads, jointly = inputs.variables, inputs.source.joint_gaps
        # Each gap's place in an imputation's list of donors.
        places = gaps.missing.cumsum().reshape(gaps.missing.shape) - 1
        for column, (name, layout) in enumerate(zip(gaps.names, gaps.layouts, strict=True)):
            if not len(rows := gaps.training[layout.in_blank_group]):
                continue
            codes = block.codes[rows, (layout.groups or layout.holders).term]
            levels, sources = np.unique(codes), donors[:, places[rows, column]]
            # An input of several columns would give away the others, which may be measured.
            if own := [at for at, read in enumerate(reads) if read == (name,)]:
                imputed, seen = values[:, own][sources], values[:, own][gaps.seen[:, column]]
                means, sds = _rounded_moments(imputed, Partition.of(codes), seen, jointly)
                found += [
                    (levels, np.full(len(levels), at), means[:, k], sds[:, k])
                    for k, at in enumerate(own)
                ]
        return cls(*map(np.concatenate, zip(*found, strict=True))) if found else None

    def restricted(self, positions: Ints) -> Self | None:
        """Keep the inputs at these positions alone, numbered anew in that order."""
        if not (kept := np.isin(self.inputs, positions)).any():
            return None
        order = np.argsort(positions)
        inputs = order[np.searchsorted(positions, self.inputs[kept], sorter=order)]
        return type(self)(self.levels[kept], inputs, self.means[kept], self.sds[kept])

    def of_rows(
        self, blocks: Sequence[SparseBlock], rows: Ints, inputs: int
    ) -> tuple[Floats, Floats]:
        """Look up these rows' means and SDs as rows x inputs, with NaN where there is none."""
        (block,) = blocks
        levels, numbers = int(self.levels.max()) + 1, np.arange(1, len(self.levels) + 1)
        entries = sparse.csr_array((numbers, (self.levels, self.inputs)), (levels, inputs))
        found = (indicators(block.codes[rows], levels) @ entries).toarray().astype(np.intp)
        return np.append(np.nan, self.means)[found], np.append(np.nan, self.sds)[found]


def averaged_in_blank_groups(gaps: Gaps, donors: Ints, X: Floats, rows: Ints) -> Floats:
    """In a stacked `X` of these rows, average a blank group's columns over the imputations.

    The copies share one group effect. If they differed, a projection would take that for variation
    within the group, and give it to the noise when it leaves the column out.
    """
    design, blank = gaps.dataset.design, np.zeros(gaps.missing.shape, bool)
    if gaps.groups:
        blank[gaps.training] = np.transpose([own.in_blank_group for own in gaps.layouts])
    if not len(some := np.flatnonzero(blank.any(axis=1))):
        return X
    X, means = X.copy(), np.zeros((len(some), X.shape[1]))
    for own in donors:
        means += gaps.take(some, gaps.sources(own)[some]).X / len(donors)
    for name, marked in zip(gaps.names, blank[rows].T, strict=True):
        terms = [t for t, term in enumerate(design.terms) if name in term.variables]
        columns, places = design.columns_of(terms), np.searchsorted(some, rows[marked])
        X[np.ix_(marked, columns)] = means[np.ix_(places, columns)]
    return X


def _rounded_moments(
    imputed: Floats, groups: Partition, seen: Floats, jointly: bool
) -> tuple[Floats, Floats]:
    """Round each group's means and SDs of imputations x rows x inputs, by the spread of `seen`."""
    sizes, sds = groups.sizes[:, None], np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1)
    means = groups.sums(imputed.mean(axis=0)) / sizes
    variances = groups.sums(np.square(imputed - means[groups.codes]).mean(axis=0)) / sizes
    # Rounded one by one, collinear inputs would no longer cancel. So the steps are correlated.
    standard, steps = (seen - seen.mean(axis=0)) / sds, _STEP * sds
    axes = root_of(standard.T @ standard / len(seen)) if jointly else np.eye(len(sds))
    counts = means / steps @ np.linalg.pinv(axes, rtol=_FLAT)
    means += (np.round(counts) - counts) @ axes * steps
    return means, steps * np.round(np.sqrt(variances) / steps)
