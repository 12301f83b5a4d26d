"""How far to shrink the columns' correlations, which few rows show only in part."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data.term_axes import TermAxes

# Independent columns would get an infinite penalty, and the search would ignore the rows.
# The weakest only keeps the penalty above 0: spectra, whose columns are near copies, need 0.04.
_WEAKEST, _STRONGEST = 0.01, 3.0


def penalty_strength(axes: TermAxes, units: Floats) -> float:
    """Give the odds of Ledoit and Wolf's share, within bounds. `units` counts a row's copies."""
    rho = ledoit_wolf(np.asarray(axes.values), axes.share, units)
    return float(np.clip(rho / max(1 - rho, 1e-9), _WEAKEST, _STRONGEST))


def ledoit_wolf(columns: Floats, share: Floats, units: Floats) -> float:
    """Find how far to shrink the correlations of standardized columns (x rows) towards 0.

    It works on the products of the rows or of the columns, whichever are fewer.
    """
    lengths = np.einsum("ji,ji->i", columns, columns)
    if len(columns) > len(share):
        with_all = np.square(columns.T @ columns) @ share
    else:
        with_all = np.einsum("ji,ji->i", (columns * share) @ columns.T @ columns, columns)
    total = share @ with_all
    noise = (share**2 / units) @ (lengths**2 - 2 * with_all + total)
    off_diagonal = total - share @ lengths
    return min(float(noise / off_diagonal), 1.0) if off_diagonal > 0 else 1.0
