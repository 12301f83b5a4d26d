"""The triangular factor of a tall matrix, in bounded memory."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import CHUNK_CELLS, Floats, chunks


def triangular_factor(read: Callable[[slice], Floats], rows: int, columns: int) -> Floats:
    """Find the triangular `R` with `R'R = A'A`, where `read(chunk)` gives rows of `A`.

    Forming `A'A` itself would square the condition number, and lose a small residual entirely.
    """
    factor = np.empty((0, columns))
    # Each chunk refactors R too, so it should be several times as tall.
    for chunk in chunks(rows, columns, max(CHUNK_CELLS, 4 * columns**2)):
        factor = np.linalg.qr(np.vstack([factor, read(chunk)]), mode="r")
    return factor
