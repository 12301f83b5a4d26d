"""The training rows' gaps, and the table with them filled.

A gap only ever takes a value that its column holds in another training row, its *lender*. So an
imputation is a list of rows, and suits a factor or a column under a logarithm alike.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.text import counted
from pmshrink.data.dataset import Dataset
from pmshrink.data.donors import even_sample
from pmshrink.data.imputation.blank_groups import BlankGroups
from pmshrink.data.imputation.layout import FEWEST_GROUPS, Layout, Partition
from pmshrink.data.inputs import Inputs
from pmshrink.data.tables.columns import gap_matrix

# A row with gaps appears this often in a stacked table. More copies hardly change a projection.
_STACKED = 5
# With fewer values to lend, matches are poor, and weaken the column's effect.
_FEWEST, _PLENTY, _MOST_MISSING = 20, 100, 0.7


@dataclass(frozen=True, eq=False)
class Gaps:
    dataset: Dataset
    #: The columns that some training rows lack, and others hold.
    names: list[str]
    #: Rows x names, both False in held-out rows. Lenders are listed in the order of `missing`.
    missing: Bools
    seen: Bools

    @classmethod
    def of(cls, dataset: Dataset) -> Self | None:
        """None unless there is something for ``missing="multiple"`` to impute."""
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
        """The training rows' groups, for each group term."""
        codes = self.dataset.obs.groups
        by_term = () if codes is None else codes[self.training].T
        return [Partition.of(own, term) for term, own in enumerate(by_term)]

    @cached_property
    def layouts(self) -> list[Layout]:
        """How each column's training rows lie among the groups."""
        rest, rows = self.dataset.rest, Partition(np.arange(len(self.training)))
        return [Layout.of(rest[name].iloc[self.training], rows, self.groups) for name in self.names]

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
        count, seen, term = len(layout.holders), (layout.lenders >= 0).sum(), layout.holders.term
        fewest, holders = _FEWEST, "rows"
        if term is not None:
            fewest = FEWEST_GROUPS
            holders = (
                f"groups of {self.dataset.design.groups[term].name!r}, in which it is constant"
            )
        if seen < min(count, _PLENTY if count - seen > _MOST_MISSING * count else fewest):
            raise ValueError(
                f"Column {name!r} has values in only {seen:,} of {count:,} {holders}. "
                f'missing="multiple" needs {fewest}, or {_PLENTY} where over {_MOST_MISSING:.0%} '
                'are missing. Leave out the column, or use missing="drop".'
            )

    def evenly_filled(self) -> Dataset:
        """Filled without chance or the outcome, so that each column has its observed spread."""
        sources = self._own_rows()
        for at, (missing, seen) in enumerate(zip(self.missing.T, self.seen.T, strict=True)):
            rows = np.flatnonzero(seen)
            sources[missing, at] = rows[even_sample(self.dataset.obs.mass[rows], missing.sum())]
        return self.filled(sources[self.missing])

    def filled(self, lenders: Ints) -> Dataset:
        """Under one imputation."""
        return self._rows(np.arange(len(self.missing)), self._sources(lenders))

    def stacked(self, lenders: Ints) -> tuple[Dataset, Floats]:
        """The training rows under all imputations, with the units of weight that each row holds.

        A row with gaps shares its weight among a few copies, and the rows take turns among the
        imputations.
        """
        obs, copies = self.dataset.obs, min(_STACKED, len(lenders))
        counts = np.where(self.missing.any(axis=1), copies, obs.mass > 0)
        rows = np.repeat(np.arange(len(counts)), counts)
        turns = (np.cumsum(counts[rows] > 1) - 1) % len(lenders)
        sources = np.empty((len(rows), len(self.names)), np.intp)
        for turn, own in enumerate(lenders):
            sources[turns == turn] = self._sources(own)[rows[turns == turn]]
        stacked = self._rows(rows, sources)
        obs = stacked.obs.reweighted(obs.weights[rows] / counts[rows])
        stacked = replace(
            stacked, obs=obs, X=self._averaged_in_blank_groups(stacked.X, rows, lenders)
        )
        return stacked, self.dataset.weights.units[rows] / counts[rows]

    def blank_groups(self, lenders: Ints) -> BlankGroups | None:
        """Summarize what these imputations gave the groups that lack a column altogether."""
        groups, found = self.dataset.obs.groups, []
        if groups is None or not any(layout.in_blank_group.any() for layout in self.layouts):
            return None
        inputs = Inputs.of(self.dataset.design)
        values = inputs.read(self.dataset.table)
        reads = [term.variables for term in inputs.design.terms for _ in term.columns]
        # Each gap's place in an imputation's list of lenders.
        places = self.missing.cumsum().reshape(self.missing.shape) - 1
        for column, (name, layout) in enumerate(zip(self.names, self.layouts, strict=True)):
            if not len(rows := self.training[layout.in_blank_group]):
                continue
            levels = groups[rows, (layout.groups or layout.holders).term]
            sources = lenders[:, places[rows, column]]
            # An input of several columns would give away the others, which may be measured.
            for at in (at for at, own in enumerate(reads) if own == (name,)):
                sd = values[self.seen[:, column], at].std()
                found.append(BlankGroups.of(at, levels, values[sources, at], sd))
        return BlankGroups.joined(found)

    def _averaged_in_blank_groups(self, X: Floats, rows: Ints, lenders: Ints) -> Floats:
        """Give a blank group's copies of these rows their columns' means over the imputations.

        The copies share one group effect. If they differed, a projection would take that for
        variation within the group, and give it to the noise when it leaves the column out.
        """
        design, blank = self.dataset.design, np.zeros(self.missing.shape, bool)
        if design.groups:
            blank[self.training] = np.transpose([own.in_blank_group for own in self.layouts])
        if not len(some := np.flatnonzero(blank.any(axis=1))):
            return X
        X, means = X.copy(), np.zeros((len(some), X.shape[1]))
        for own in lenders:
            means += self._rows(some, self._sources(own)[some]).X / len(lenders)
        for name, marked in zip(self.names, blank[rows].T, strict=True):
            terms = [t for t, term in enumerate(design.terms) if name in term.variables]
            columns, places = design.columns_of(terms), np.searchsorted(some, rows[marked])
            X[np.ix_(marked, columns)] = means[np.ix_(places, columns)]
        return X

    def _own_rows(self) -> Ints:
        return np.indices(self.missing.shape)[0]

    def _sources(self, lenders: Ints) -> Ints:
        """Rows x names: the row whose value each cell takes."""
        sources = self._own_rows()
        sources[self.missing] = lenders
        return sources

    def _rows(self, rows: Ints, sources: Ints) -> Dataset:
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
