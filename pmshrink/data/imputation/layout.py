"""How a column with gaps lies among a model's groups.

A value's *holder* is a row or, where the column is constant within groups, a group. Each holder
gets one value in an imputation. A *blank* group has no value in any of its rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data.tables.columns import holds_numbers
from pmshrink.data.tables.labels import distinct_labels

#: Blank groups can be matched only if this many others have values.
FEWEST_GROUPS = 10
# Below this share of variance between groups, a blank group's rows can be imputed one by one.
_LEAST_BETWEEN = 0.25
#: In place of a group term: the people of whom the rows are parts.
PEOPLE = -1


@dataclass(frozen=True, eq=False)
class Partition:
    """A division of some items, each into one of the parts 0, 1, 2..."""

    codes: Ints
    #: The group term that makes the parts, or `PEOPLE`, unless each is one row.
    term: int | None = None

    @classmethod
    def of(cls, labels: Ints, term: int | None = None) -> Self:
        return cls(np.unique(labels, return_inverse=True)[1], term)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    def sums(self, values: Floats) -> Floats:
        """Add up items (x columns) within each part."""
        return self._members @ values

    def means(self, values: Floats, weights: Floats) -> Floats:
        """Average items x columns within each part. A part without weight gets 0."""
        totals = self.sums(weights)
        return self.sums(weights[:, None] * values) / np.where(totals > 0, totals, 1)[:, None]

    def sums_of_others(self, values: Floats, cases: "Partition") -> Floats:
        """For each item, add up its part's items, but for those in the same one of `cases`."""
        own = Partition.of(self.codes * len(cases) + cases.codes)
        return self.sums(values)[self.codes] - own.sums(values)[own.codes]

    def one_of(self, marked: Bools) -> Ints:
        """Find a marked item in each part, or -1 where there is none."""
        found = np.full(len(self), -1)
        np.maximum.at(found, self.codes[marked], np.flatnonzero(marked))
        return found

    def is_constant(self, labels: Ints) -> bool:
        """Say whether each part has a single label, apart from the gaps, which are -1."""
        seen = labels >= 0
        return bool((labels[self.one_of(seen)][self.codes] == labels)[seen].all())

    @cached_property
    def _members(self) -> sparse.csr_array:
        count = len(self.codes)
        return sparse.csr_array((np.ones(count), (self.codes, np.arange(count))))


@dataclass(frozen=True, eq=False)
class Layout:
    """Who holds one column's values in the training rows, and which groups lack them."""

    holders: Partition
    #: Groups of holders that differ widely in the column, and of which some are blank.
    groups: Partition | None
    #: Whether each row has its value.
    seen: Bools

    @classmethod
    def of(cls, column: pd.Series, rows: Partition, terms: list[Partition]) -> Self:
        """Find how a column lies among `terms`, which are the groups of each group term."""
        codes, values = distinct_labels(column)
        seen, terms = codes >= 0, [term for term in terms if len(term) < len(rows)]
        # What is constant within hospitals is constant within their wards too.
        holders = min((term for term in terms if term.is_constant(codes)), key=len, default=rows)
        groups, most = None, 0.0
        for term in (term for term in terms if term.term != PEOPLE):
            is_blank = term.one_of(seen) < 0
            if not is_blank.any() or (~is_blank).sum() < FEWEST_GROUPS:
                continue
            if len(term) < len(holders) and holders.is_constant(term.codes):
                known = (known := holders.one_of(seen))[known >= 0]
                if holds_numbers(column):  # by rank, so that one wild value doesn't decide
                    numbers = np.array(values, float).argsort().argsort()[codes[known], None]
                else:
                    numbers = np.eye(len(values), dtype=int)[codes[known]]
                between = _share_between(numbers.astype(float), Partition.of(term.codes[known]))
                at_stake = between * term.sizes[is_blank].sum()
                if between > _LEAST_BETWEEN and at_stake > most:
                    groups, most = term, at_stake
        return cls(holders, groups, seen)

    @cached_property
    def donors(self) -> Ints:
        """For each holder, a row of its own that has the value, or else -1."""
        return self.holders.one_of(self.seen)

    @property
    def in_blank_group(self) -> Bools:
        """Mark the rows whose gaps are imputed for their group as a whole."""
        groups = self.groups or self.holders
        if groups.term in (None, PEOPLE):
            return np.zeros(len(self.seen), bool)
        return (groups.one_of(self.seen) < 0)[groups.codes]


def _share_between(values: Floats, groups: Partition) -> float:
    """Estimate the intraclass correlation. It is 0 if too few groups have several values."""
    spare = len(values) - len(groups)
    if spare < FEWEST_GROUPS:
        return 0.0
    within = values - groups.means(values, np.ones(len(values)))[groups.codes]
    return float(1 - np.square(within).sum() / spare / values.var(axis=0, ddof=1).sum())
