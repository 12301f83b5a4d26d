"""The options that say how to read the training rows, which every public constructor shares."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from pmshrink._base.options import one_of, one_or_many, whole_number
from pmshrink.data.column_blocks import check_blocks
from pmshrink.data.follow_up_columns import strata_roles
from pmshrink.data.rows import IMPUTING
from pmshrink.data.weights import checked_weight_type
from pmshrink.families import family_named

_DEFAULT_IMPUTATIONS, _MOST_IMPUTATIONS = 20, 500


@dataclass(frozen=True, eq=False, kw_only=True)
class DataOptions:
    """The checked data options. The docstring of `Model` says what each means."""

    family: str | None = None
    weights: Any = None
    weight_type: str | None = None
    offset: Any = None
    trials: Any = None
    event: object = None
    censored: Any = None
    entry: str | None = None
    strata: Any = None
    id: Any = None
    blocks: Mapping[str, Any] | None = None
    missing: str = "raise"
    imputations: int | None = None
    unseen: str = "raise"

    def __post_init__(self) -> None:
        one_of("missing", self.missing, ["raise", "drop", *IMPUTING])
        one_of("unseen", self.unseen, ["raise", "average"])
        checked_weight_type(self.weight_type)
        check_blocks(self.blocks)
        if self.family is not None:
            family_named(self.family)
        columns = [("entry", self.entry), *(("strata", each) for each in self._strata)]
        for option, value in columns:
            if not isinstance(value, str | None):
                raise TypeError(
                    f"{option} must name a column, as new rows need it too. Put it in the table."
                )
        if self.imputations is None:
            return
        if self.missing != "multiple":
            raise ValueError(f'imputations is for missing="multiple", not {self.missing!r}.')
        whole_number("imputations", self.imputations, 2, _MOST_IMPUTATIONS)

    @property
    def imputation_count(self) -> int:
        """How many times a fit imputes the gaps: 0 unless ``missing="multiple"``."""
        return int(self.imputations or _DEFAULT_IMPUTATIONS) if self.missing == "multiple" else 0

    @property
    def by_row(self) -> dict[str, Any]:
        """The options that give each row a value, as values or as the name of a column."""
        numbers = {"weights": self.weights, "offset": self.offset, "trials": self.trials}
        strata = dict(zip(strata_roles(len(self._strata)), self._strata, strict=True))
        return numbers | {"entry": self.entry, "id": self.id} | strata

    @property
    def _strata(self) -> list[Any]:
        return [] if self.strata is None else list(one_or_many(self.strata))


def data_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the data options out of a public constructor's `locals()`.

    A constructor names the options that it takes in its signature, so Python refuses any other.
    """
    return {f.name: arguments[f.name] for f in fields(DataOptions) if f.name in arguments}
