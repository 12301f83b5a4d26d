"""The covariance of inputs with gaps, estimated so that it gives away no single row."""

from collections.abc import Sequence

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data.scaling import observed_means

# An indicator's covariance with a column gives away that column's mean in the rows that it marks.
_FEWEST_MARKED = 5
# In a correlation matrix, a negative eigenvalue this small is rounding error.
_ROUNDING = 1e-12


def covariance_of(values: Floats, mass: Floats, units: Floats, terms: Sequence[slice]) -> Floats:
    """Estimate the covariance of rows x inputs, which are overwritten.

    `units` says how many people each row is, and `terms` has each term's inputs.
    """
    variances = observed_means((values - observed_means(values, mass)) ** 2, mass)
    for span in terms:
        _blank_rare_levels(values[:, span], units)
    covariance = _pairwise(values, mass)
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), variances))
    return covariance


def root_of(covariances: Floats) -> Floats:
    """Take the symmetric square root of each covariance matrix, even a singular one."""
    variances, axes = np.linalg.eigh(covariances)
    return (axes * np.sqrt(variances.clip(0))[..., None, :]) @ axes.mT


def _blank_rare_levels(values: Floats, units: Floats) -> None:
    """Blank a factor's or a 0/1 column's values in the rows of any level that few people have."""
    ones, zeros = values == 1, values == 0
    if (ones | zeros | np.isnan(values)).all():
        rare = [marked & (units @ marked < _FEWEST_MARKED) for marked in (ones, zeros)]
        values[np.hstack(rare).any(axis=1)] = np.nan


def _pairwise(values: Floats, mass: Floats) -> Floats:
    """Estimate each pair's covariance in the rows that have both, as far as the pairs agree."""
    root, centred = np.sqrt(mass)[:, None], values - observed_means(values, mass)
    deviations, seen = root * np.nan_to_num(centred), root * ~np.isnan(values)
    sums, both = deviations.T @ deviations, seen.T @ seen
    both[both == 0] = 1
    # `cautious` is always a covariance matrix, but too weak between columns with different gaps.
    cautious = sums / np.sqrt(np.outer(both.diagonal(), both.diagonal()))
    sd = np.sqrt(np.where(cautious.diagonal() > 0, cautious.diagonal(), 1))
    for share in np.linspace(1, 0.1, 10):
        covariance = cautious + share * (sums / both - cautious)
        if (np.linalg.eigvalsh(covariance / np.outer(sd, sd)) > -_ROUNDING).all():
            return covariance
    return cautious
