"""The predictor axis: the last axis of slopes, intercepts, group effects and `eta`.

It is always there inside the package, with length 1 for most families. Only what users pass in,
what they get back and what is saved lack an axis of length 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats

#: One of an outcome's grades or classes, as results show it.
type Label = str | float


@dataclass(frozen=True)
class PredictorAxis:
    """What a family's linear predictors are called, and which of them the data can identify."""

    #: A label for each linear predictor. A single predictor has none.
    labels: tuple[Label, ...] = ()
    #: Whether only the differences between the predictors matter, as under the softmax.
    is_relative: bool = False

    @property
    def is_separate(self) -> bool:
        """Whether each predictor is a regression by itself, as each of several causes is."""
        return bool(self.labels) and not self.is_relative

    @property
    def size(self) -> int:
        """The number of linear predictors of a row."""
        return len(self.labels) or 1

    @property
    def free(self) -> int:
        """The number of linear predictors that the data can identify."""
        return self.size - self.is_relative

    @property
    def shape(self) -> tuple[int, ...]:
        """The axis's part in the shape of an array that users see."""
        return (self.size,) if self.labels else ()

    @property
    def dims(self) -> tuple[str, ...]:
        """The axis's part in the dimension names of an array that users see."""
        return ("class",) if self.labels else ()

    def apart(self, named: Mapping[str, Floats]) -> list[Mapping[str, Floats]]:
        """Split parameters by separate predictor. Each has an equal part of every last axis."""
        if not self.is_separate:
            return [named]
        parts = {name: np.split(x, self.size, axis=-1) for name, x in named.items()}
        return [{name: own[k] for name, own in parts.items()} for k in range(self.size)]

    def together(self, parts: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
        """Join what `apart` has split."""
        if not self.is_separate:
            return dict(parts[0])
        return {name: np.concatenate([own[name] for own in parts], axis=-1) for name in parts[0]}

    def dropped(self, values: Floats) -> Floats:
        """Show `values` as users see them: without the last axis, if its length is 1."""
        return values if self.labels else values.squeeze(-1)

    def centred(self, values: Any) -> Any:
        """Make relative predictors average 0, as results have them. Takes arrays or tensors."""
        return values - values.mean(axis=-1, keepdims=True) if self.is_relative else values

    def to_free(self, values: Floats) -> Floats:
        """Express `values` by the free predictors: relative ones as differences from the last."""
        return values[..., :-1] - values[..., -1:] if self.is_relative else values

    def from_free(self, values: Floats) -> Floats:
        """Turn values of the free predictors into centred values of all predictors."""
        if not self.is_relative:
            return values
        return self.centred(np.concatenate([values, np.zeros_like(values[..., :1])], axis=-1))
