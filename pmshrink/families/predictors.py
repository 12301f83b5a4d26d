"""The predictor axis: the last axis of slopes, intercepts, group effects and `eta`.

It is always there inside the package, with length 1 for most families. Only what users pass in,
what they get back and what is saved lack an axis of length 1.
"""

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
