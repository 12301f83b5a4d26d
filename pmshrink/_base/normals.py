"""Standard normal variates without the noise of random ones."""

import numpy as np
from scipy.special import ndtri

from pmshrink._base.arrays import Floats


def even_normals(count: int, columns: int) -> Floats:
    """Make evenly spread and exactly uncorrelated normals, as chance would bias all rows alike."""
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    normals = np.random.default_rng(0).permuted(np.tile(quantiles, (columns, 1)), axis=1).T
    return uncorrelated(normals)


def uncorrelated(variates: Floats) -> Floats:
    """Move centred columns as little as gives them SD 1 and no correlation, if rows suffice."""
    if len(variates) <= variates.shape[1]:
        return variates
    left, _, right = np.linalg.svd(variates, full_matrices=False)
    return np.sqrt(len(variates)) * left @ right
