"""Predictive mean matching: a gap takes the value of a donor whose prediction is near its own."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import KDTree

from pmshrink._base.arrays import Bools, Floats, Ints

_NEAREST = 5  # the default of R's mice
_ROWS_A_DONOR = 20  # among few rows, the fifth nearest is no match
_RIDGE = 0.01  # in rows: only so that collinear predictors have a solution
_MOST_AXES = 3  # a factor's or a spline's predictions are matched along this many
_NEARNESS = 0.2  # what a partner in an interaction counts in a match, beside the prediction
_JITTER = 1e-6  # makes a random choice among rows with the same prediction


class Cases(NamedTuple):
    """Rows or groups, as a regression for one column sees them."""

    X: Floats
    #: The columns that the imputed one interacts with, in which a donor should be near too.
    partners: Floats
    #: Cases x targets: a part of the prediction that is known beforehand.
    offset: Floats
    mass: Floats
    #: How many independent observations each case counts for.
    units: Floats

    def take(self, marked: Bools) -> "Cases":
        return Cases(*(values.T.compress(marked, axis=-1).T for values in self))


def match(
    donors: Cases, targets: Floats, takers: Cases, rng: np.random.Generator, *, are_groups: bool
) -> Ints:
    """Draw a donor for each taker. `targets` are the donors' values, as the model codes them.

    Groups are few, so even the nearest donors may be far off. A group therefore adds a near donor's
    residual to its own prediction, and takes the observed value that is closest to the sum.
    """
    X, mass, units = donors.X, donors.mass, donors.units
    weighted = X.T * mass
    gram = cho_factor(weighted @ X + _RIDGE * mass.mean() * np.eye(X.shape[1]))
    slopes = cho_solve(gram, weighted @ (targets - donors.offset))
    fitted = donors.offset + X @ slopes
    # A wild bootstrap of the slopes, as each imputation must have its own.
    spare = max(1 - X.shape[1] / units.sum(), 0.25)
    noise = rng.normal(size=len(X)) * mass / np.sqrt(units * spare)
    slopes += cho_solve(gram, X.T @ (noise[:, None] * (targets - fitted)))
    axes = np.linalg.eigh(np.atleast_2d(np.cov(fitted.T, ddof=0)))[1][:, -_MOST_AXES:]

    def points(cases: Cases, predicted: Floats) -> Floats:
        return np.hstack([predicted @ axes, _NEARNESS * cases.partners[:, :_MOST_AXES]])

    predicted = takers.offset + takers.X @ slopes
    count = min(len(X) if are_groups else max(len(X) // _ROWS_A_DONOR, 1), _NEAREST)
    near = _draw_near(points(donors, fitted), mass, points(takers, predicted), count, rng)
    if not are_groups:
        return near
    return KDTree(targets).query(predicted + (targets - fitted)[near] / np.sqrt(spare))[1]


def _draw_near(
    fitted: Floats, mass: Floats, predicted: Floats, count: int, rng: np.random.Generator
) -> Ints:
    """For each predicted point, draw one of the `count` nearest fitted points by its mass."""
    # Many rows may share a prediction. A gap near them then takes any of them, under a
    # Bayesian bootstrap, since a small change of the slopes can't vary its value.
    points = fitted.round(9)
    which = pd.DataFrame(points).groupby([*range(points.shape[1])], sort=False).ngroup().to_numpy()
    is_shared = np.bincount(which)[which] > _NEAREST
    if is_shared.any():
        distinct = np.unique(which, return_index=True)[1]
        nearest = distinct[KDTree(points[distinct]).query(predicted)[1]]
        predicted = np.where(is_shared[nearest, None], points[nearest], predicted)
    mass = mass * np.where(is_shared, rng.exponential(size=len(mass)), 1)
    fitted, predicted = (x + rng.normal(0, _JITTER, x.shape) for x in (fitted, predicted))
    tree = KDTree(fitted, 32, compact_nodes=False, balanced_tree=False)  # quicker to build
    near = tree.query(predicted, [*range(1, count + 1)])[1]
    chosen = (rng.exponential(size=near.shape) / mass[near]).argmin(axis=1)
    return near[np.arange(len(near)), chosen]
