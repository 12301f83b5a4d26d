"""Array type names, and blocks that bound the size of temporaries."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]

BLOCK_CELLS = 2**22  # 32 MB of doubles


def blocks(count: int, cells_each: int, budget: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices over `count` items of `cells_each` cells, each within the budget."""
    size = max(1, budget // max(1, cells_each))
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))
