"""The outcome, with everything that the likelihood needs beside it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import SparseBlock


@dataclass(frozen=True, eq=False)
class Observations:
    """One value per row in each field. `y` counts successes where there are trials.

    Where rows are followed over time, `y` says whether the event happened at `time`.
    """

    y: Floats
    weights: Floats
    offset: Floats
    trials: Floats
    time: Floats | None = None
    #: The rows' sparse blocks. Like the offset, they go wherever the rows go.
    blocks: tuple[SparseBlock, ...] = ()

    @classmethod
    def of(
        cls,
        y: Floats,
        weights: Floats | None = None,
        offset: Floats | None = None,
        trials: Floats | None = None,
        time: Floats | None = None,
    ) -> Self:
        """Fill in weight 1, offset 0 and one trial."""

        def filled(values: Floats | None, default: float) -> Floats:
            return np.full(len(y), default) if values is None else np.asarray(values, float)

        extras = filled(weights, 1.0), filled(offset, 0.0), filled(trials, 1.0)
        return cls(np.asarray(y, float), *extras, time)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def arrays(self) -> dict[str, Any]:
        """The arrays that are present, by name."""
        return {name: x for name, x in vars(self).items() if x is not None and name != "blocks"}

    @property
    def groups(self) -> Ints | None:
        """The codes of `blocks`, until the projection and imputation read those."""
        return self.blocks[0].codes if self.blocks else None

    @property
    def times(self) -> Floats:
        """`time`, for code that needs one."""
        assert self.time is not None
        return self.time

    @property
    def as_given(self) -> Floats:
        """What users pass as `y`: the time, if there is one."""
        return self.y if self.time is None else self.time

    @property
    def mass(self) -> Floats:
        """How many single observations each row stands for."""
        return self.weights * self.trials

    @property
    def mean(self) -> float:
        """The weighted mean outcome, per trial."""
        return float(self.weights @ self.y / self.mass.sum())

    def take(self, rows: Ints | slice) -> Self:
        arrays = {name: values[rows] for name, values in self.arrays.items()}
        return type(self)(**arrays, blocks=tuple(block.take(rows) for block in self.blocks))

    def for_draws(self, rows: Ints | slice = slice(None)) -> Self:
        """These rows, shaped to broadcast against rows x draws."""
        return type(self)(**{name: values[rows, None] for name, values in self.arrays.items()})

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=np.asarray(weights, float))
