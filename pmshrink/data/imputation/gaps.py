"""The training rows' gaps, and the table with them filled.

A gap only ever takes a value that its column holds in another training row, its *donor*. So an
imputation is a list of donors, and suits a factor or a column under a logarithm alike.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Ints
from pmshrink._base.text import counted
from pmshrink.data.dataset import Dataset
from pmshrink.data.imputation.donors import even_sample
from pmshrink.data.imputation.layout import FEWEST_GROUPS, PEOPLE, Layout, Partition
from pmshrink.data.tables.columns import gap_matrix

# With fewer donors than these limits allow, matches are poor, and weaken the column's effect.
_FEWEST, _PLENTY, _MOST_MISSING = 20, 100, 0.7


@dataclass(frozen=True, eq=False)
class Gaps:
    dataset: Dataset
    #: The columns that some training rows lack, and others hold.
    names: list[str]
    #: Rows x names, both False in held-out rows. Donors are listed in the order of `missing`.
    missing: Bools
    seen: Bools

    @classmethod
    def of(cls, dataset: Dataset) -> Self | None:
        """Find the gaps that ``missing="multiple"`` imputes, or return None if there are none."""
        if not dataset.design.imputations:
            return None
        names = np.array([v for v in dataset.design.variables if v in dataset.rest], object)
        gaps, training = gap_matrix(dataset.rest, names.tolist()), dataset.obs.mass[:, None] > 0
        missing, seen = gaps & training, ~gaps & training
        some = missing.any(axis=0) & seen.any(axis=0)
        if not some.any():
            return None
        return cls(dataset, names[some].tolist(), missing[:, some], seen[:, some])

    @cached_property
    def training(self) -> Ints:
        return np.flatnonzero(self.dataset.obs.mass > 0)

    @cached_property
    def groups(self) -> list[Partition]:
        """The training rows' groups, for each grouping."""
        return [
            Partition.of(block.codes[self.training, term], term)
            for block in self.dataset.obs.blocks
            for term in block.groupings
        ]

    def sloped_in(self, name: str) -> list[Partition]:
        """Find those of the `groups` that have a slope of a term which reads this column."""
        design = self.dataset.design
        terms = (design.terms[t] for t in design.sloped_terms)
        columns = {column for term in terms if name in term.variables for column in term.columns}
        sets = (each for block in design.blocks for each in block.sloped)
        sloped = {grouping for grouping, own in sets if columns.intersection(own)}
        return [own for own in self.groups if self._grouping_name(own.term or 0) in sloped]

    def _grouping_name(self, term: int) -> str:
        return self.dataset.design.blocks[0].grouping_names[term]

    @cached_property
    def layouts(self) -> list[Layout]:
        """How each column's training rows lie among the groups."""
        rest, rows = self.dataset.rest, Partition(np.arange(len(self.training)))
        terms, people = self.groups, self.dataset.obs.people
        terms = terms if people is None else [*terms, Partition.of(people[self.training], PEOPLE)]
        return [Layout.of(rest[name].iloc[self.training], rows, terms) for name in self.names]

    def refuse_unsuitable(self) -> None:
        """Refuse gaps whose imputation would give wrong intervals."""
        self._refuse_trials()
        for name, layout in zip(self.names, self.layouts, strict=True):
            self._refuse_few_values(name, layout)
        self.dataset.weights.refuse_shared_imputations(self.missing.any(axis=1))

    def _refuse_trials(self) -> None:
        several = self.missing & (self.dataset.obs.trials[:, None] > 1)
        if several.any():
            at = int(several.any(axis=0).argmax())
            raise ValueError(
                f"Column {self.names[at]!r} has gaps in {counted(several[:, at].sum(), 'row')} "
                'with several trials, and missing="multiple" would give all those trials the same '
                'value. Use missing="drop", or give each trial a row and leave out trials=. With '
                "`hits` of `n` in a row: long = table.iloc[np.repeat(range(len(table)), table.n)]"
                ".assign(hit=[int(k < h) for h, n in zip(table.hits, table.n) for k in range(n)])"
            )

    def _refuse_few_values(self, name: str, layout: Layout) -> None:
        count, seen, term = len(layout.holders), (layout.donors >= 0).sum(), layout.holders.term
        fewest, holders = _FEWEST, "rows"
        if term == PEOPLE:
            holders = "people"
        elif term is not None:
            groups = self._grouping_name(term)
            fewest, holders = FEWEST_GROUPS, f"groups of {groups!r}, in which it is constant"
        if seen < min(count, _PLENTY if count - seen > _MOST_MISSING * count else fewest):
            raise ValueError(
                f"Column {name!r} has values in only {seen:,} of {count:,} {holders}. "
                f'missing="multiple" needs {fewest}, or {_PLENTY} where over {_MOST_MISSING:.0%} '
                'are missing. Leave out the column, or use missing="drop".'
            )

    def evenly_filled(self) -> Dataset:
        """Fill the gaps without chance or the outcome, so that each column keeps its spread."""
        sources = np.indices(self.missing.shape)[0]
        for at, (missing, seen) in enumerate(zip(self.missing.T, self.seen.T, strict=True)):
            rows = np.flatnonzero(seen)
            sources[missing, at] = rows[even_sample(self.dataset.obs.mass[rows], missing.sum())]
        return self.filled(sources[self.missing])

    def filled(self, donors: Ints) -> Dataset:
        """Fill the gaps by one imputation."""
        return self.take(np.arange(len(self.missing)), self.sources(donors))

    def sources(self, donors: Ints) -> Ints:
        """Find the row whose value each cell takes under one imputation, as rows x names."""
        sources = np.indices(self.missing.shape)[0]
        sources[self.missing] = donors
        return sources

    def take(self, rows: Ints, sources: Ints) -> Dataset:
        """Build a dataset of these rows, in which each cell of `names` has its source's value."""
        dataset, design = self.dataset, self.dataset.design
        lent = dict(zip(self.names, sources.T, strict=True))
        columns = {
            name: column.take(lent.get(str(name), rows)).reset_index(drop=True)
            for name, column in dataset.rest.items()
        }
        taken = replace(
            dataset,
            obs=dataset.obs.take(rows),
            X=dataset.X[rows],
            kept=dataset.kept[rows],
            rest=pd.DataFrame(columns).set_axis(dataset.index[rows]),
        )
        names = set(self.names)
        terms = [t for t, term in enumerate(design.terms) if names.intersection(term.variables)]
        X = taken.X.copy()
        try:
            X[:, design.columns_of(terms)] = design.restrict(terms).matrix(taken.table)
        except ValueError as error:  # a term of two columns may not suit every pair of values
            raise ValueError(
                f"With an imputed value, {error} Compute that term as a column of the table, so "
                "that it is imputed as a whole."
            ) from None
        return replace(taken, X=X)
