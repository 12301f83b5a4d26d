"""Which size to suggest, whether to search further for one, and what to say about it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.text import listed
from pmshrink.selection.validating.comparisons import Comparison, compare
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import unfloored

#: Without `max_size`, the search goes to the first of these, and on to the next while it must.
SEARCH_SIZES = (20, 40, 80)
#: A difference in elpd below this many nats is too small to matter.
TOLERANCE = 4
_LEAST_RISE = 1  # terms of pure noise move the elpd by about this much


@dataclass(frozen=True, eq=False)
class SizeRule:
    against_reference: Comparison
    #: The fallback. None where the user's `max_size` cut the search short.
    against_best: Comparison | None

    @classmethod
    def of(cls, held_out: HeldOut, falls_back: bool) -> tuple[Self, list[str]]:
        """The rule, and sentences for the summary."""
        found, swamping = compare(held_out, -1)
        rule = cls(found, compare(held_out, found.best)[0] if falls_back else None)
        return rule, _swamping_notes(held_out.index, found, swamping) + _loss_notes(found)

    @property
    def wants_more_terms(self) -> bool:
        """No size qualifies, and the second half of the path still improves on the first."""
        found = self.against_reference
        scores = found.table["score"]
        rise = scores.max() - scores.iloc[: (len(scores) + 1) // 2].max()
        return found.smallest(TOLERANCE) is None and rise > _LEAST_RISE

    def suggest(self, tolerance: float) -> tuple[int, str | None]:
        """The size, and a warning where it falls short of the reference."""
        found = self.against_reference
        if (size := found.smallest(tolerance)) is not None:
            return size, None
        none = f"No size up to {len(found.table) - 1} predicts as well as the reference"
        if self.against_best is None:
            raise ValueError(
                f"{none}; the best is size {found.best}, {self._shortfall(found.best, tolerance)}. "
                "Raise max_size or leave it out, or choose a size from the table and call "
                "submodel(size)."
            )
        size = self.against_best.smallest(tolerance)
        assert size is not None  # the best size equals itself
        return size, (
            f"{none}. Size {size} is the smallest that predicts as well as the best one, size "
            f"{found.best}. It is {self._shortfall(size, tolerance)}."
        )

    def _shortfall(self, size: int, tolerance: float) -> str:
        found = self.against_reference
        prefix = "trimmed_" if found.passes(tolerance)[size] else ""
        diff, se = found.table.loc[size, [f"{prefix}diff", f"{prefix}se"]]
        where = ", without the rows that swamp the comparison" if prefix else ""
        return f"{nats(-diff)} (SE {nats(se)}) below the reference in elpd{where}"


def _loss_notes(found: Comparison) -> list[str]:
    diff, se, trimmed, *_ = found.table.iloc[0]
    if round(diff, 1) <= 0:
        return []
    cause = (
        "That comes from the rows that swamp the comparison."
        if trimmed < -TOLERANCE
        else "The terms may hold no signal, or the prior may shrink them too little."
    )
    return [
        f"The reference predicts held-out rows worse than size 0 does, by {nats(diff)} "
        f"(SE {nats(se)}) in elpd. {cause}"
    ]


def _swamping_notes(index: pd.Index, found: Comparison, swamping: list[Ints]) -> list[str]:
    """Name the first rows to change a verdict or double an SE, up to the suggested size."""
    table, last = found.table, found.smallest(TOLERANCE)
    matters = found.passes(TOLERANCE) != found.passes(TOLERANCE, "trimmed_")
    matters |= table["se"] > 2 * table["trimmed_se"] + TOLERANCE
    sizes = np.flatnonzero(matters.loc[:last])
    if not len(sizes):
        return []
    rows = swamping[sizes[0]]
    diff, se, trimmed, trimmed_se, _ = map(nats, table.iloc[sizes[0]])
    subject, them = ("Row {} swamps", "it") if len(rows) == 1 else ("Rows {} swamp", "them")
    return [
        f"{subject.format(listed(index[rows]))} the comparison with the reference: at size "
        f"{sizes[0]}, elpd_diff is {diff} (SE {se}) with {them} and {trimmed} (SE {trimmed_se}) "
        f"without. A suggested size must pass both ways. Check {them} for a wrong value, and "
        "whether the outcome needs a transformation or another family."
    ]


def nats(value: float) -> str:
    value = float(unfloored(value))
    return f"{value:z.1f}" if abs(value) < 1e6 else f"{value:.1e}"
