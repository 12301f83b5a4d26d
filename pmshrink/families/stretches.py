"""When each stratum had someone at risk. A baseline hazard is known only there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.families.follow_up import FollowUp

#: A stratum, and the first and last time of a stretch in which some of its rows were at risk.
type Stretch = tuple[int, float, float]


def stretches_of(rows: FollowUp) -> tuple[Stretch, ...]:
    """Join the rows' times at risk, stratum by stratum."""
    found: list[Stretch] = []
    for stratum in np.unique(rows.strata).tolist():
        own = rows.take(rows.strata == stratum)
        own = own.take(np.argsort(own.entries))
        reached = np.maximum.accumulate(own.exit)
        is_first = np.append(True, own.entries[1:] > reached[:-1])
        ends = own.entries[is_first].tolist(), reached[np.roll(is_first, -1)].tolist()
        found += [(stratum, first, last) for first, last in zip(*ends, strict=True)]
    return tuple(found)


def cells_in(
    rows: FollowUp, weights: Floats, cuts: Floats, strata: int
) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Number the intervals in which each stratum is at risk, and find their shares of the events.

    A fold may lack a stratum, which then gets a single cell.
    """
    exposure = np.zeros((strata, len(cuts) + 1))
    np.add.at(exposure, rows.strata, rows.exposure(cuts))
    own = (np.cumsum(exposure > 0, axis=1) - 1).clip(min=0)
    cells = own + np.append(0, np.cumsum(own[:-1, -1] + 1))[:, None]
    leaving = cells[rows.strata, np.searchsorted(cuts, rows.exit)]
    events = np.bincount(leaving, weights * (rows.status > 0), cells.max() + 1)
    return tuple(cells.ravel().tolist()), tuple((events / events.sum()).tolist())


def require_covered(
    stretches: Sequence[Stretch], asked: FollowUp, names: Sequence[str], index: Any, said: str
) -> None:
    """Refuse risks that begin or end where nobody was at risk. `said` is the user's option."""
    if (is_past := asked.entries > asked.exit).any():
        raise ValueError(
            f"{said} comes before the entry of row {listed(index[is_past])}. Leave such rows out, "
            "or use within=, which counts from each row's entry."
        )
    for times, what in (asked.entries, "The risk would begin"), (asked.exit, f"{said} ends"):
        is_known = np.zeros(len(times), bool)
        for stratum, first, last in stretches:
            is_known |= (asked.strata == stratum) & (times >= first) & (times <= last)
        if not is_known.all():
            stratum = asked.strata[at := is_known.argmin()]
            spans = [
                f"{first:.6g} to {last:.6g}" for own, first, last in stretches if own == stratum
            ]
            where = f" in the stratum {names[stratum]!r}" if names else ""
            raise ValueError(
                f"{what} at {times[at]:.6g} for row {listed(index[[at]])}, when no training row "
                f"was at risk{where}. Some were from {', '.join(spans[:5])}. Choose another time, "
                f"or leave out row {listed(index[~is_known])}."
            )
