"""The parameters that describe a time to an event, for the estimators that take one."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from pmshrink.estimators.inputs import named_columns


@dataclass(kw_only=True, eq=False, repr=False)
class FollowUpParameters:
    """Each is as for `Model`, but `entry`, `strata` and `id` are always columns of X."""

    event: Any = None
    censored: Any = None
    entry: str | int | None = None
    strata: Any = None
    id: str | int | None = None

    def _follow_up_options(self, table: pd.DataFrame) -> dict[str, Any]:
        """Collect the parameters that are set, with columns by name, as options of `Model`."""
        names, options = list(table.columns), {"event": self.event, "censored": self.censored}
        for option, column in (("entry", self.entry), ("id", self.id)):
            if not isinstance(column, str | Integral | None):
                raise TypeError(
                    f"{option} must be the name or position of a column of X, so that it follows "
                    "the rows through cross-validation."
                )
            options[option] = None if column is None else named_columns(column, names, option)[0]
        if self.strata is not None:
            options["strata"] = named_columns(self.strata, names, "strata")
        return {option: value for option, value in options.items() if value is not None}
