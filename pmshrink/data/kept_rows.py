"""The kept rows of a user's table, whose columns `groups=`, `by=` and `against=` can name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.options import suggestion
from pmshrink._base.text import counted, listed
from pmshrink.data.groups.levels import joined_labels
from pmshrink.data.tables.columns import gaps_in
from pmshrink.data.tables.frames import as_series, require_same_index


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows that are fitted or scored, for reading an option that gives each a value."""

    #: Gives those rows' columns. It is not pickled, as it may name people or be very wide.
    table: Callable[[], pd.DataFrame] | None
    #: Those rows' labels, and their positions among the `n_given` rows of the user's table.
    index: pd.Index
    kept: Ints
    n_given: int
    has_index: bool

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, table=None))

    def values(self, given: Any, option: str) -> pd.Series:
        """Read a value for each kept row, from a column's name or the user's own values."""
        if isinstance(given, str | int):
            return self._column(str(given), option)
        values = as_series(given, option)
        if len(values) == self.n_given:
            values = values.iloc[self.kept]
        elif len(values) != len(self.kept):
            raise ValueError(
                f"{option} has {counted(len(values), 'value')}, but the table has "
                f"{counted(self.n_given, 'row')}."
            )
        if self.has_index and isinstance(given, pd.Series | pd.DataFrame):
            require_same_index(self.index, "the table", values.index, option)
        return values.set_axis(self.index)

    def labels(self, given: Any, option: str) -> pd.Series:
        """Read a label for each kept row, refusing gaps. "site:ward" joins two columns."""
        joins = isinstance(given, str) and ":" in given
        joined = joined_labels(self.table(), given) if joins and self.table else None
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
