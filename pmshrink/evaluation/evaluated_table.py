"""The table of the evaluated rows, whose columns `groups=`, `by=` and `against=` can name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.options import suggestion
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.data.groups import joined_labels
from pmshrink.data.tables.columns import gaps_in
from pmshrink.data.tables.frames import as_series, beside


@dataclass(frozen=True, eq=False)
class EvaluatedTable:
    #: Gives the rows of positive weight. It is not pickled, as it may name people or be very wide.
    table: Callable[[], pd.DataFrame] | None
    #: Those rows' labels, and their positions among the `n_given` rows of the user's table.
    index: pd.Index
    kept: Ints
    n_given: int
    has_index: bool

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        rows = dataset.index, dataset.kept, dataset.n_given, dataset.has_index
        return cls(lambda: dataset.table, *rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, table=None))

    def values(self, given: Any, option: str) -> pd.Series:
        """Read a value for each evaluated row, from a column's name or the user's own values."""
        if isinstance(given, str | int):
            return self._column(str(given), option)
        values = as_series(given, option)
        if len(values) == self.n_given:
            values = values.iloc[self.kept]
        has_index = self.has_index and isinstance(given, pd.Series | pd.DataFrame)
        aligned = values if has_index else values.array
        return beside(pd.DataFrame(index=self.index), aligned, option).rename(values.name)

    def labels(self, given: Any, option: str) -> pd.Series:
        """Read a label for each evaluated row, refusing gaps. "site:ward" joins two columns."""
        joined = None if self.table is None else joined_labels(self.table(), given)
        labels = (self.values(given, option) if joined is None else joined).rename(option)
        if (gaps := gaps_in(labels)).any():
            raise ValueError(f"{option} is missing in row {listed(self.index[gaps])}.")
        return labels

    def _column(self, name: str, option: str) -> pd.Series:
        instead = f"Pass its values, as in {option}=table[{name!r}]."
        if self.table is None:
            raise ValueError(f"A copied or pickled evaluation holds no columns. {instead}")
        if name not in (table := self.table()).columns:
            hint = suggestion(name, table.columns) or f" {instead}"
            raise ValueError(f"{option} names {name!r}, which the scored rows don't have.{hint}")
        return table[name]
