"""Array type names, chunks that bound the size of temporaries, and other helpers for arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]
#: Some of the rows or draws, by position.
type Pick = Ints | slice

ALL = slice(None)
CHUNK_CELLS = 2**22  # 32 MB of doubles
CACHED_CELLS = 2**17  # for simple passes, which are quick within the cache


def chunks(count: int, cells_each: int, budget: int = CHUNK_CELLS) -> Iterator[slice]:
    """Split `count` items of `cells_each` cells into slices of at most `budget` cells."""
    size = max(1, budget // max(1, cells_each))
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def positions(count: int, pick: Pick) -> Ints:
    """List the picked positions among `count`, without listing them all."""
    return np.arange(*pick.indices(count)) if isinstance(pick, slice) else pick


def times_matrix(slopes: Floats, matrix: Any) -> Floats:
    """Multiply draws x columns x predictors by a dense or sparse matrix, along the columns.

    It is one product, where broadcasting would make one for each draw. Each predictor's columns
    lie together in the result's memory, so that the next product copies nothing.
    """
    draws, columns, predictors = slopes.shape
    product = slopes.mT.reshape(draws * predictors, columns) @ matrix
    return product.reshape(draws, predictors, matrix.shape[1]).mT


def weighted_quantile(values: Floats, shares: Any, weights: Floats) -> Any:
    """Find the first of `values` by which each share of the weight is reached."""
    # The shares are lowered a trifle, or rounding in a sum of weights could move a quantile.
    return np.quantile(values, np.subtract(shares, 1e-9), weights=weights, method="inverted_cdf")


def systematic_weights(chances: Floats) -> Floats:
    """Sample items at even steps along their summed chances. One that is taken gets 1 / its own."""
    is_taken = np.diff(np.floor(0.5 + chances.cumsum()), prepend=0) > 0
    return np.divide(1, chances, out=np.zeros(len(chances)), where=is_taken)


def evenly_spaced(count: int, most: int | None) -> Ints:
    """Choose at most `most` evenly spaced positions among `count`. None chooses all."""
    if most is None or most >= count:
        return np.arange(count)
    return np.linspace(0, count - 1, most).round().astype(np.intp)
