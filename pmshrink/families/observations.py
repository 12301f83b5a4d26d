"""The outcome, with everything that the likelihood needs beside it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.blocks import SparseBlock
from pmshrink.families.follow_up import FollowUp, RiskSets


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows' outcomes, with one value for each row in every array.

    `y` counts the successes where there are trials, and gives the position of a grade or class.
    For rows that are followed over time it is 1 where the event happened.
    """

    y: Floats
    weights: Floats
    offset: Floats
    trials: Floats
    follow_up: FollowUp | None = None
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
        """Fill in weight 1, offset 0 and one trial. With a `time` of exit, `y` is the status."""

        def filled(values: Floats | None, default: float) -> Floats:
            return np.full(len(y), default) if values is None else np.asarray(values, float)

        extras = filled(weights, 1.0), filled(offset, 0.0), filled(trials, 1.0)
        y = np.asarray(y, float)
        return cls(y, *extras, None if time is None else FollowUp(time, y))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def arrays(self) -> dict[str, Any]:
        """The four arrays that every outcome has, by name."""
        return {"y": self.y, "weights": self.weights, "offset": self.offset, "trials": self.trials}

    @property
    def followed(self) -> FollowUp:
        """The `follow_up`, for code that is only for times to an event."""
        assert self.follow_up is not None
        return self.follow_up

    def risk_sets(self) -> RiskSets:
        """Count the rows at risk and those that leave at each time, by their weights."""
        return self.followed.risk_sets(self.weights)

    @property
    def people(self) -> Ints | None:
        """A code for each row's person, where some people have several rows."""
        return self.follow_up.person if self.follow_up else None

    @property
    def as_given(self) -> dict[str, Floats]:
        """The outcome as users pass it, by option: `y`, and any `status` and `entry`."""
        if (rows := self.follow_up) is None:
            return {"y": self.y}
        entry = {} if rows.entry is None else {"entry": rows.entry}
        return {"y": rows.exit, "status": rows.status} | entry

    @property
    def codes(self) -> Ints:
        """`y` as integers, for an outcome that is a level or a single event."""
        return self.y.astype(np.intp)

    @property
    def mass(self) -> Floats:
        """How many single observations each row stands for."""
        return self.weights * self.trials

    @property
    def mean(self) -> float:
        """The weighted mean outcome, per trial."""
        return float(self.weights @ self.y / self.mass.sum())

    def take(self, rows: Ints | slice) -> Self:
        """Keep these rows, with their follow-up and their blocks."""
        return self._indexed(rows, tuple(block.take(rows) for block in self.blocks))

    def for_draws(self, rows: Ints | slice = slice(None)) -> Self:
        """Keep these rows without their blocks, shaped to broadcast against rows x draws."""
        return self._indexed((rows, None), ())

    def reweighted(self, weights: Floats) -> Self:
        """Give the rows other weights."""
        return replace(self, weights=np.asarray(weights, float))

    def _indexed(self, index: Any, blocks: tuple[SparseBlock, ...]) -> Self:
        arrays = {name: values[index] for name, values in self.arrays.items()}
        follow_up = self.follow_up and self.follow_up.take(index)
        return type(self)(**arrays, follow_up=follow_up, blocks=blocks)
