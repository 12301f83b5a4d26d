"""Standard normal variates without the noise of random ones."""

import numpy as np
from scipy.special import ndtri

from pmshrink._base.arrays import Floats


def even_normals(count: int, columns: int) -> Floats:
    """Make evenly spread and exactly uncorrelated normals, as chance would bias all rows alike."""
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    normals = np.random.default_rng(0).permuted(np.tile(quantiles, (columns, 1)), axis=1).T
    if count <= columns:
        return normals
    left, _, right = np.linalg.svd(normals, full_matrices=False)
    return np.sqrt(count) * left @ right
