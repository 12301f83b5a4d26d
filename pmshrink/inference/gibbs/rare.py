"""The columns of tall data that few rows carry, which get a move under the plain likelihood."""

from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import CACHED_CELLS, Floats, Ints, chunks, evenly_spaced
from pmshrink.inference.gibbs.columns import KernelColumns

_MOST_COLUMNS = 8  # each costs a sum over the rows in every sweep
# A rare column's carriers are under this share of the rows, and expect under so many events.
_LARGEST_SHARE, _MOST_EVENTS = 0.05, 10
_SCREENED_ROWS = 200


class RareColumns(NamedTuple):
    """The rare columns, as the kernel's `MoveRareColumns` reads them."""

    #: Their positions among the penalized columns.
    columns: Ints
    #: The value that all rows but the carriers have.
    common: Floats
    #: For each, the fit of that column less its common value.
    directions: Floats

    @classmethod
    def of(cls, columns: KernelColumns, free: int, information: Floats) -> Self:
        """Find the rarest after the first `free` columns. An event's `information` is 1."""
        some = columns.plain(evenly_spaced(len(information), _SCREENED_ROWS))
        common = np.median(some, axis=0)[free:]
        found = np.flatnonzero((some[:, free:] != common).mean(axis=0) < 2 * _LARGEST_SHARE)
        expected = np.zeros(len(found))
        for chunk in chunks(len(information), columns.count, CACHED_CELLS) if len(found) else ():
            expected += information[chunk] @ (
                columns.plain(chunk)[:, free + found] != common[found]
            )
        order = np.argsort(expected, kind="stable")[:_MOST_COLUMNS]
        found = found[
            order[expected[order] < min(_MOST_EVENTS, _LARGEST_SHARE * information.sum())]
        ]
        return cls.among(columns, free, found, common[found])

    @classmethod
    def among(cls, columns: KernelColumns, free: int, chosen: Ints, common: Floats) -> Self:
        """Prepare the move of the `chosen` penalized columns."""
        steps = np.zeros((len(chosen), columns.count))
        steps[:, 0], steps[np.arange(len(chosen)), free + chosen] = -common, 1
        return cls(chosen, common, np.array([columns.fit(step) for step in steps]))
