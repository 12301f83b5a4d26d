"""A reference model's draws of its linear predictor, read a block at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families import Named
from pmshrink.results.draws import ParameterDraws

type Pick = Ints | slice

ALL = slice(None)
_STORED_CELLS = 2**25  # 270 MB; more are computed when they are read


class ReferenceDraws(ABC):
    #: The family's parameters, with one value a draw.
    named: Named
    #: Draws x the design's columns, where the reference is a regression on them.
    slopes: Floats | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def eta(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        """Draws x rows (x linear predictors), with the offset."""

    @abstractmethod
    def take(self, draws: Ints) -> "ReferenceDraws":
        """A copy of these draws alone, to project and score but not to search."""

    @property
    @abstractmethod
    def cells(self) -> int:
        """How many numbers they hold, apart from the dataset's."""

    def by_row(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        """`eta` as rows x draws."""
        return self.eta(draws, rows).swapaxes(0, 1)

    def named_of(self, draws: Pick) -> dict[str, Floats]:
        return {name: values[draws] for name, values in self.named.items()}

    def thinned(self, max_draws: int | None) -> Ints:
        """The positions of at most this many evenly spaced draws."""
        return evenly_spaced(len(self), max_draws)


@dataclass(frozen=True, eq=False)
class StoredDraws(ReferenceDraws):
    values: Floats
    named: Named
    slopes: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def eta(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        if isinstance(draws, slice) or isinstance(rows, slice):
            return self.values[draws, rows]
        return self.values[np.ix_(draws, rows)]

    def take(self, draws: Ints) -> ReferenceDraws:
        return StoredDraws(self.values[draws], self.named_of(draws))

    @property
    def cells(self) -> int:
        return self.values.size


class LinearDraws(ReferenceDraws):
    """A regression's draws, whose linear predictor is computed when it is read."""

    def __init__(self, parameters: ParameterDraws, X: Floats, offset: Floats) -> None:
        self.parameters, self.X, self.offset = parameters, X, offset
        self.named, self.slopes = parameters.of_family, parameters.slopes

    def __len__(self) -> int:
        return len(self.parameters)

    def eta(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        eta = self.parameters.take(draws).eta(self.X[rows], self.offset[rows], by_draw=True)
        return eta.swapaxes(0, 1)

    def take(self, draws: Ints) -> ReferenceDraws:
        return LinearDraws(self.parameters.take(draws), self.X, self.offset)

    @property
    def cells(self) -> int:
        return self.parameters.slopes.size + len(self)

    def stored_if_small(self) -> ReferenceDraws:
        """A selection reads the draws several times, and on wide data computing them is slow."""
        is_small = self.parameters.intercept.size * len(self.X) <= _STORED_CELLS
        return StoredDraws(self.eta(), self.named, self.slopes) if is_small else self


def evenly_spaced(count: int, most: int | None) -> Ints:
    if most is None or most >= count:
        return np.arange(count)
    return np.linspace(0, count - 1, most).round().astype(np.intp)
