"""The search for new rows: a penalty for the covariance that few rows can't show.

With more columns than rows, some column matches the reference on the training rows by chance. On
new rows it won't, unless the reference gives it an effect too. So a candidate's slopes are also
held near the reference's. See docs/method.md.
"""

from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data.term_axes import TermAxes

# Under the first, which of several close columns enters is still left to chance. Independent
# columns would get an infinite penalty, and the search would ignore the rows: hence the second.
_WEAKEST, _STRONGEST = 1 / 3, 3.0


class Penalty(NamedTuple):
    """For each target, `strength * w / 2` times the squared distance from its `effects`."""

    strength: float
    #: Targets x the terms' axes.
    effects: Floats


def penalty_strength(axes: TermAxes, units: Floats) -> float:
    """`rho / (1 - rho)`, within bounds. `units` counts each row's independent copies."""
    rho = ledoit_wolf(axes.values, axes.share, units)
    return float(np.clip(rho / max(1 - rho, 1e-9), _WEAKEST, _STRONGEST))


def ledoit_wolf(columns: Floats, share: Floats, units: Floats) -> float:
    """How far to shrink the correlations of standardized columns (x rows) towards 0.

    It works on the rows' products, so nothing has the size of the columns squared.
    """
    products = columns.T @ columns
    with_all = products**2 @ share
    total, lengths = share @ with_all, np.diag(products)
    noise = (share**2 / units) @ (lengths**2 - 2 * with_all + total)
    off_diagonal = total - share @ lengths
    return min(float(noise / off_diagonal), 1.0) if off_diagonal > 0 else 1.0
