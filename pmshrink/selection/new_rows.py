"""The search for new rows: a penalty for the covariance that few rows can't show.

With more columns than rows, some column matches the reference on the training rows by chance. On
new rows it won't, unless the reference gives it an effect too. So a candidate's slopes are also
held near the reference's. See docs/method.md.
"""

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.term_axes import TermAxes

# Independent columns would get an infinite penalty, and the search would ignore the rows.
# The weakest only keeps the penalty above 0: spectra, whose columns are near copies, need 0.04.
_WEAKEST, _STRONGEST = 0.01, 3.0
# Columns that correlate this closely do so on new rows too. They are looked for among the largest
# effects, a few at a time, since comparing all pairs would take the columns squared.
_NEAR_COPY, _COPY = 0.98, 1 - 1e-9
_ROUNDS, _AT_A_TIME = 2, 16


def with_copies_pooled(effects: Floats, axes: TermAxes, forced: Ints) -> Floats:
    """Give the effects of near copies to the one that has most, or to the first.

    A posterior spreads a signal over its copies, and the penalty would favour none of them.
    `effects` is targets x axes x predictors.
    """
    effects = np.array(effects.mT, order="C")
    effects[..., forced] = 0
    sizes = np.abs(effects).max(axis=(0, 1))  # 0 once an axis is dealt with
    for _ in range(_ROUNDS):
        largest = np.argsort(-sizes, kind="stable")[:_AT_A_TIME]
        for axis, with_all in zip(
            largest, axes.values[largest] * axes.share @ axes.values.T, strict=True
        ):
            if not sizes[axis]:
                continue
            group = np.flatnonzero((np.abs(with_all) >= _NEAR_COPY) & (sizes > 0))
            sizes[group] = 0
            if len(group) > 1:
                signs = np.sign(with_all[group])
                own = effects[..., group]
                pooled, most = own @ signs, np.square(own).sum(axis=1).argmax(axis=1)
                leaders, place = np.unique(most, return_inverse=True)
                alike = axes.values[group[leaders]] * axes.share @ axes.values[group].T
                heir = (np.abs(alike) >= _COPY).argmax(axis=1)[place]
                effects[..., group] = 0
                effects[np.arange(len(effects)), :, group[heir]] = pooled * signs[heir, None]
    return effects.mT


def penalty_strength(axes: TermAxes, units: Floats) -> float:
    """`rho / (1 - rho)`, within bounds. `units` counts each row's independent copies."""
    rho = ledoit_wolf(axes.values, axes.share, units)
    return float(np.clip(rho / max(1 - rho, 1e-9), _WEAKEST, _STRONGEST))


def ledoit_wolf(columns: Floats, share: Floats, units: Floats) -> float:
    """How far to shrink the correlations of standardized columns (x rows) towards 0.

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
