"""The triangular factor of a tall matrix, in bounded memory."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import BLOCK_CELLS, Floats, blocks


def triangular_factor(read: Callable[[slice], Floats], rows: int, columns: int) -> Floats:
    """Find the triangular `R` with `R'R = A'A`, where `read(block)` gives rows of `A`.

    Forming `A'A` itself would square the condition number, and lose a small residual entirely.
    """
    factor = np.empty((0, columns))
    # Each block refactors R too, so it should be several times as tall.
    for block in blocks(rows, columns, max(BLOCK_CELLS, 4 * columns**2)):
        factor = np.linalg.qr(np.vstack([factor, read(block)]), mode="r")
    return factor
