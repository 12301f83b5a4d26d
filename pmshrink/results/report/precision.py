"""The inverse of the draws' covariance, which shows how collinear a model's columns are."""

import numpy as np

from pmshrink._base.arrays import Floats


def precision_root(draws: Floats) -> Floats | None:
    """Find `R` such that `R @ R.T` inverts the draws' covariance, or None if they are too few.

    A coefficient that never varies has a row of zeros.
    """
    varies = np.ptp(draws, axis=0) > 0
    if not 0 < varies.sum() < len(draws):
        return None
    centred = draws[:, varies] - draws[:, varies].mean(axis=0)
    sd = centred.std(axis=0)
    _, spreads, axes = np.linalg.svd(centred / sd / np.sqrt(len(draws)), full_matrices=False)
    root = np.zeros((len(varies), len(axes)))
    root[varies] = axes.T / spreads.clip(np.finfo(float).eps) / sd[:, None]
    return root
