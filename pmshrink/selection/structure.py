"""How much of a reference lies beyond all the candidate terms together."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.triangular import triangular_factor
from pmshrink.data import Dataset, Scaling

STRUCTURE_DRAWS = 20
#: A share of the posterior's variance that changes no interval.
NEGLIGIBLE = 1e-3


def share_beyond_candidates(dataset: Dataset, eta: Floats) -> float:
    """The mean square that least squares leaves of draws x rows, over their variance by draw."""
    rows, columns = dataset.X.shape
    if columns + 1 >= rows:
        return 0.0
    targets = eta.swapaxes(0, 1).reshape(rows, -1) - dataset.obs.offset[:, None]
    scaling, root = (
        Scaling.of(dataset.X, dataset.obs.mass),
        np.sqrt(dataset.obs.mass / dataset.obs.mass.sum()),
    )
    targets -= root**2 @ targets

    def read(block: slice) -> Floats:
        scaled = (dataset.X[block] - scaling.mean) / np.where(scaling.sd > 0, scaling.sd, np.inf)
        return root[block, None] * np.hstack([scaled, targets[block]])

    X, reduced = np.hsplit(triangular_factor(read, rows, columns + targets.shape[1]), [columns])
    left = np.square(reduced - X @ np.linalg.lstsq(X, reduced)[0]).sum(axis=0).mean()
    # The second term is for draws that are all alike, or in single precision.
    spread = np.mean(eta.var(axis=0).T @ root**2) + 1e-9 * np.square(eta).mean()
    return float(left / spread) if spread else 0.0
