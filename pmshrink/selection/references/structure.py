"""How much of a reference lies beyond all the candidate terms together."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.triangular import triangular_factor
from pmshrink.data import Dataset, Scaling

STRUCTURE_DRAWS = 20
# A share of the posterior's variance that changes no interval.
_NEGLIGIBLE = 1e-3


def is_linear(dataset: Dataset, eta: Floats) -> bool:
    """Tell whether the candidates leave a negligible share of the posterior variance of `eta`."""
    shares = dataset.obs.mass / dataset.obs.mass.sum()
    # The second term is for draws that are all alike, or in single precision.
    spread = np.mean(eta.var(axis=0).T @ shares) + 1e-9 * np.square(eta).mean()
    return bool(not spread or left_of_draws(dataset, eta) <= _NEGLIGIBLE * spread)


def left_of_draws(dataset: Dataset, eta: Floats) -> float:
    """Compute the mean square that least squares on the candidates leaves of draws of `eta`."""
    eta = dataset.family.axis.centred(eta - dataset.obs.offset[:, None])
    targets = eta.swapaxes(0, 1).reshape(len(dataset.X), -1)
    return float(left_by_candidates(dataset, targets).mean())


def left_by_candidates(dataset: Dataset, targets: Floats) -> Floats:
    """Compute the mean square that least squares leaves of each column of rows x targets."""
    (rows, columns), mass = dataset.X.shape, dataset.obs.mass
    if columns + 1 >= rows:
        return np.zeros(targets.shape[1])
    scaling, root = Scaling.of(dataset.X, mass), np.sqrt(mass / mass.sum())
    targets = targets - root**2 @ targets

    def read(block: slice) -> Floats:
        scaled = (dataset.X[block] - scaling.mean) / np.where(scaling.sd > 0, scaling.sd, np.inf)
        return root[block, None] * np.hstack([scaled, targets[block]])

    X, reduced = np.hsplit(triangular_factor(read, rows, columns + targets.shape[1]), [columns])
    return np.square(reduced - X @ np.linalg.lstsq(X, reduced)[0]).sum(axis=0)
