"""Group effects as the Gibbs kernel takes them. See _kernels/gibbs/state/groups.pxi."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.triangular import triangular_factor
from pmshrink._gibbs import GroupTerm
from pmshrink.blocks import SparseBlock, indicators
from pmshrink.data.groups.block import (
    GROUP_CORRELATION,
    GROUP_EFFECTS,
    GROUP_SD,
    LKJ_SHAPE,
    GroupBlock,
)

# Standardized values that differ by less than this differ by rounding alone.
_ROUNDING = 1e-10


class Shifts(NamedTuple):
    """Changes to the effects of two of the kernel's terms that cancel in every row."""

    one: int
    other: int
    #: For each effect of the one and then of the other: its shift's number, and how far it moves.
    sets: Ints
    amounts: Floats


@dataclass(frozen=True, eq=False)
class Groups:
    """A sparse block's terms. Each of its `runs` is one term of the kernel."""

    starts: Ints = field(default_factory=lambda: np.zeros(1, np.intp))
    #: Terms x rows: each row's effect, and the value that multiplies it.
    codes: Ints = field(default_factory=lambda: np.zeros((0, 0), np.intp))
    values: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    runs: Sequence[range] = ()
    #: The two terms of each correlation.
    pairs: Sequence[tuple[int, int]] = ()
    #: For each run, terms x free columns: the coefficients that give the terms' values.
    means: Mapping[range, Floats] = field(default_factory=dict)
    #: For tall data, the levels' rows of the basis.
    basis: Floats | None = None

    @classmethod
    def of(cls, block: SparseBlock) -> Self:
        assert isinstance(block, GroupBlock)
        return cls(block.starts, block.codes.T, block.values.T, block.runs, block.pairs)

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    @property
    def matrix(self) -> sparse.csr_array:
        """The effects' columns, as rows x levels."""
        return indicators(self.codes.T, self.count, self.values.T)

    def entries(self, run: range) -> list[tuple[int, int]]:
        """List the two terms of each of a run's variances, and then of each of its covariances."""
        return [*zip(run, run, strict=True), *(pair for pair in self.pairs if pair[0] in run)]

    def walks(self, run: range) -> list[tuple[int, int]]:
        """List a run's `entries`, and then its first term with each that is independent of it."""
        trades = [(run[0], term) for term in run[1:] if (run[0], term) not in self.pairs]
        return self.entries(run) + trades

    def terms(self, observations: int, prior_scale: float) -> list[GroupTerm]:
        """Make one chain's term for each run. The levels' rows follow those of the observations."""
        terms: list[GroupTerm] = []
        for run in self.runs:
            start, stop = self.starts[run.start], self.starts[run.stop]
            levels, values = self.codes[run.start] - start, self.values[run]
            entries = np.array(self.entries(run)) - run.start
            common = stop - start, observations + start, prior_scale, LKJ_SHAPE
            terms.append(GroupTerm(levels, *common, values, entries, self._grams.get(run)))
        return terms

    def named(self, effects: Floats, sds: Floats, correlations: Floats) -> dict[str, Floats]:
        """Name those of the kernel's draws that these groups have."""
        draws = {GROUP_EFFECTS: effects.mT, GROUP_SD: sds, GROUP_CORRELATION: correlations}
        return {name: values for name, values in draws.items() if values.size}

    def beside(self, free: Floats) -> Self:
        """Find the `means` among these columns of the rows: the intercept and unpenalized ones."""
        means = {}
        for run in self.runs:
            found = np.linalg.lstsq(free, self.values[run].T)[0].T
            if np.abs(found @ free.T - self.values[run]).max() < _ROUNDING:
                means[run] = found
        return replace(self, means=means)

    def merged(self, rows: Floats, mass: Floats) -> tuple[Self, Floats, Floats, float]:
        """Shorten normal rows, whose last column is the outcome, and keep their likelihood.

        Each combination of levels leaves its mean and a row for each slope, and the rest make one
        triangle. Return the new rows' groups, the rows, their weights, and the squares left out.
        """
        cells, cell = np.unique(self.codes.T, axis=0, return_inverse=True)
        width = rows.shape[1] - 1
        if len(cells) + width >= len(rows):
            return self, rows, mass, 0.0
        slopes = np.flatnonzero((self.values != 1).any(axis=1))
        rows = np.column_stack([rows, self.values[slopes].T])
        members = indicators(cell[:, None], len(cells)).T
        totals = members @ mass
        means = (members * mass) @ rows / totals[:, None]
        gaps = (rows - means[cell]) * np.sqrt(mass)[:, None]
        parts, codes = [means], [cells]
        for column in range(width + 1, rows.shape[1]):  # Gram-Schmidt within each cell
            lengths = np.sqrt(members @ gaps[:, column] ** 2)
            varies = lengths > _ROUNDING * np.sqrt(totals)
            direction = gaps[:, column] / np.where(varies, lengths, np.inf)[cell]
            along = (members * direction) @ gaps
            gaps -= direction[:, None] * along[cell]
            parts.append(along[varies])
            codes.append(cells[varies])
        rest = triangular_factor(gaps[:, : width + 1].__getitem__, len(gaps), width + 1)
        rows = np.vstack([*parts, np.pad(rest[:width], ((0, 0), (0, len(slopes))))])
        values = np.zeros((len(self.values), len(rows)))
        values[:, : len(cells)], values[slopes] = 1, rows[:, width + 1 :].T
        # The triangle's rows have the value 0, so any level will do.
        groups = replace(self, codes=np.vstack([*codes, cells[[0] * width]]).T, values=values)
        mass = np.append(totals, np.ones(len(rows) - len(cells)))
        return groups, rows[:, : width + 1], mass, float(np.sum(rest[width:, -1] ** 2))

    @cached_property
    def shifts(self) -> list[Shifts]:
        """The shifts between each two terms of different groupings that have any."""
        found = []
        for (one, first), (other, second) in combinations(enumerate(self.runs), 2):
            own = np.r_[self._effects(first), self._effects(second)]
            for a, b in product(first, second):
                if shift := self._shift(a, b) or self._shift(b, a):
                    sets, amounts = shift[0][own], shift[1][own]
                    # An effect that doesn't move can be in any set, but must not make one.
                    sets = np.where(amounts, sets, sets[np.flatnonzero(amounts)[0]])
                    found.append(
                        Shifts(one, other, np.unique(sets, return_inverse=True)[1], amounts)
                    )
        return found

    def _shift(self, raised: int, lowered: int) -> tuple[Ints, Floats] | None:
        """Give all effects' sets and amounts, if one term can cancel a rise of 1 in another.

        It can if its values are a multiple of the other's within each of its own levels.
        """
        values, own, codes = self.values[raised], self.values[lowered], self.codes[lowered]
        squares = np.bincount(codes, own * own, self.count)
        amounts = -np.bincount(codes, own * values, self.count) / np.where(squares, squares, 1)
        if np.abs(values + amounts[codes] * own).max() > _ROUNDING:
            return None
        amounts[self._effects(range(raised, raised + 1))] = 1
        ends = self.codes[[raised, lowered]][:, values != 0]
        links = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (self.count,) * 2)
        return connected_components(links, directed=False)[1], amounts

    def _effects(self, run: range) -> slice:
        return slice(self.starts[run.start], self.starts[run.stop])

    @cached_property
    def _grams(self) -> dict[range, Floats]:
        """For tall data, what a unit of each entry of a run's precision adds to the Gram matrix."""
        if self.basis is None:
            return {}
        rows = np.split(self.basis, self.starts[1:-1])

        def gram(a: int, b: int) -> Floats:
            half = rows[a].T @ rows[b]
            return half if a == b else half + half.T

        return {run: np.array([gram(*each) for each in self.entries(run)]) for run in self.runs}
