"""A reference model's draws of its linear predictor, read a block at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pmshrink._base.arrays import Floats, Ints

type Pick = Ints | slice

ALL = slice(None)
_STORED_CELLS = 2**25  # 270 MB; more are computed when they are read


class Draws(ABC):
    #: One value a draw, where the family has a dispersion.
    dispersion: Floats | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def eta(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        """Draws x rows, with the offset."""

    @abstractmethod
    def take(self, draws: Ints) -> "Draws":
        """A copy of these draws alone."""

    @property
    @abstractmethod
    def cells(self) -> int:
        """How many numbers they hold, apart from the dataset's."""

    def dispersion_of(self, draws: Pick) -> Floats | None:
        return None if self.dispersion is None else self.dispersion[draws]

    def thinned(self, max_draws: int | None) -> Ints:
        """The positions of at most this many evenly spaced draws."""
        return evenly_spaced(len(self), max_draws)


@dataclass(frozen=True, eq=False)
class StoredDraws(Draws):
    values: Floats
    dispersion: Floats | None

    def __len__(self) -> int:
        return len(self.values)

    def eta(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        if isinstance(draws, slice) or isinstance(rows, slice):
            return self.values[draws, rows]
        return self.values[np.ix_(draws, rows)]

    def take(self, draws: Ints) -> Draws:
        return StoredDraws(self.values[draws], self.dispersion_of(draws))

    @property
    def cells(self) -> int:
        return self.values.size


@dataclass(frozen=True, eq=False)
class LinearDraws(Draws):
    """A regression's draws: `coefficients` is draws x (1 + columns of `X`)."""

    coefficients: Floats
    X: Floats
    offset: Floats
    dispersion: Floats | None

    def __len__(self) -> int:
        return len(self.coefficients)

    def eta(self, draws: Pick = ALL, rows: Pick = ALL) -> Floats:
        coefficients = self.coefficients[draws]
        eta = coefficients[:, 1:] @ self.X[rows].T
        eta += coefficients[:, :1]
        eta += self.offset[rows]
        return eta

    def take(self, draws: Ints) -> Draws:
        return LinearDraws(self.coefficients[draws], self.X, self.offset, self.dispersion_of(draws))

    @property
    def cells(self) -> int:
        return self.coefficients.size

    def stored_if_small(self) -> Draws:
        """A selection reads the draws several times, and on wide data computing them is slow."""
        if len(self) * len(self.X) > _STORED_CELLS:
            return self
        return StoredDraws(self.eta(), self.dispersion)


def evenly_spaced(count: int, most: int | None) -> Ints:
    if most is None or most >= count:
        return np.arange(count)
    return np.linspace(0, count - 1, most).round().astype(np.intp)
