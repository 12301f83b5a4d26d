"""Array type names, and blocks that bound the size of temporaries."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]
#: Some of the rows or draws, by position.
type Pick = Ints | slice

ALL = slice(None)
BLOCK_CELLS = 2**22  # 32 MB of doubles


def blocks(count: int, cells_each: int, budget: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices over `count` items of `cells_each` cells, each within the budget."""
    size = max(1, budget // max(1, cells_each))
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def over_columns(change: Callable[[Floats], Floats], slopes: Floats) -> Floats:
    """Apply a function of rows x columns to draws x columns (x linear predictors).

    In memory a predictor's columns lie together, so that nothing is copied.
    """
    if slopes.ndim == 2:
        return change(slopes)
    draws, columns, predictors = slopes.shape
    changed = change(slopes.swapaxes(1, 2).reshape(draws * predictors, columns))
    return changed.reshape(draws, predictors, changed.shape[1]).swapaxes(1, 2)


def along_first[A: np.ndarray](values: A, like: Floats) -> A:
    """`values` with as many axes as `like`, so that its own stay the first in broadcasting."""
    widened: Any = values[(..., *[None] * (like.ndim - values.ndim))]
    return widened
