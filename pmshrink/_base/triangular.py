"""The triangular factor and the Gram matrix of a tall matrix, in bounded memory."""

from collections.abc import Callable
from itertools import batched

import numpy as np
from scipy import linalg

from pmshrink._base.arrays import CHUNK_CELLS, Floats, chunks
from pmshrink._base.workers import Workers

_JITTER = 200  # times the rounding error


def triangular_factor(read: Callable[[slice], Floats], rows: int, columns: int) -> Floats:
    """Find the triangular `R` with `R'R = A'A`, where `read(chunk)` gives rows of `A`.

    Forming `A'A` itself would square the condition number, and lose a small residual entirely.
    """
    factor = np.empty((0, columns))
    # Each chunk refactors R too, so it should be several times as tall.
    for chunk in chunks(rows, columns, max(CHUNK_CELLS, 4 * columns**2)):
        factor = np.linalg.qr(np.vstack([factor, read(chunk)]), mode="r")
    return factor


def gram_matrix(
    read: Callable[[slice], Floats], rows: int, columns: int, workers: Workers | None = None
) -> Floats:
    """Find `A'A`, where `read(chunk)` gives rows of `A`. Products are in the precision of those."""
    parts, gram = chunks(rows, columns), np.zeros((columns, columns))

    def of_chunk(chunk: slice) -> Floats:
        block = read(chunk)
        return block.T @ block

    # Added in order, so that the rounding is the same whatever the threads.
    for some in batched(parts, workers.count if workers else 1):
        for product in workers.map(of_chunk, some) if workers else map(of_chunk, some):
            gram += product
    return gram


def cholesky_in_place(gram: Floats, sizes: Floats, dtype: type = float) -> Floats:
    """Find the column-major lower factor of a Gram matrix whose products were made in `dtype`.

    Collinear columns would leave it without one, so the diagonal gains a trifle of their `sizes`.
    """
    gram.flat[:: len(gram) + 1] += _JITTER * float(np.finfo(dtype).eps) * sizes
    return linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
