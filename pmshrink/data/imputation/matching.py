"""Chained equations by scikit-learn's imputer, with predictive mean matching at each step."""

import warnings
from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.imputation.equations import Equations
from pmshrink.data.imputation.gaps import Gaps

# scikit-learn needs the first import before 1.10, and warns of it from then on.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

# Both are the defaults of R's mice.
_PASSES, _NEAREST = 5, 5
_ROWS_A_DONOR = 20  # among few rows, the fifth nearest is no match
_RIDGE = 0.01  # in rows: only so that collinear predictors have a solution
_MOST_AXES = 3  # a factor's or a spline's predictions are matched along this many
_NEARNESS = 0.2  # what a partner in an interaction counts in a match, beside the prediction
_JITTER = 1e-6  # makes a random choice among rows with the same prediction


class Imputer:
    """It reads the training rows alone, so nothing of a held-out row can reach an imputation."""

    def __init__(self, gaps: Gaps) -> None:
        self.gaps, self.equations = gaps, Equations.of(gaps)
        self.rows = np.flatnonzero(gaps.dataset.obs.mass > 0)

    def lenders(self, rng: np.random.Generator) -> Ints:
        """One imputation: for each gap, the row whose value it takes."""
        missing = self.gaps.missing[self.rows]
        # The imputer moves numbers, so each cell is given as its own position. The last column
        # has no gaps, and so tells which row is which.
        count = missing.shape[1]
        cells = np.arange(float(len(missing) * (count + 1))).reshape(-1, count + 1)
        cells[:, :-1][missing] = np.nan
        imputer = IterativeImputer(
            _Matching(self, rng),
            max_iter=_PASSES if count > 1 else 1,
            tol=0,
            initial_strategy="constant",
            skip_complete=True,
        )
        # Random imputations never settle, which it takes for a failure.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            cells = imputer.fit_transform(cells)
        return self.rows[cells[:, :-1][missing].astype(np.intp) // (count + 1)]


class _Matching(BaseEstimator):
    """Gives a gap the cell of a row whose prediction is near its own."""

    def __init__(self, imputer: Imputer, rng: np.random.Generator) -> None:
        self.imputer, self.rng = imputer, rng
        self._width = len(imputer.gaps.names) + 1
        # The first pass predicts from the columns that are filled so far. The last is the rows'.
        self._filled = np.arange(self._width) == self._width - 1

    def __sklearn_clone__(self) -> Self:
        return copy(self)  # every step shares the generator, and what is filled

    def fit(self, cells: Floats, own: Floats) -> Self:
        rows, columns = np.divmod(own.astype(np.intp), self._width)
        self._column, equations = int(columns[0]), self.imputer.equations
        weights = self.imputer.gaps.dataset.weights
        mass, units = (x[self.imputer.rows[rows]] for x in (weights.as_counts, weights.units))
        X, partners = self._predictors(cells)
        targets = equations.values[np.ix_(rows, equations.by_column[self._column].targets)]
        gram = cho_factor((X.T * mass) @ X + _RIDGE * mass.mean() * np.eye(X.shape[1]))
        slopes = cho_solve(gram, (X.T * mass) @ targets)
        fitted = X @ slopes
        # A wild bootstrap of the slopes, as each imputation must have its own.
        spare = max(1 - X.shape[1] / units.sum(), 0.25)
        noise = self.rng.normal(size=len(X)) * mass / np.sqrt(units * spare)
        slopes += cho_solve(gram, (X.T * noise) @ (targets - fitted))
        axes = np.linalg.eigh(np.atleast_2d(np.cov(fitted.T, ddof=0)))[1][:, -_MOST_AXES:]
        self._slopes = slopes @ axes
        self._lenders = own, mass, np.hstack([fitted @ axes, _NEARNESS * partners])
        return self

    def predict(self, cells: Floats) -> Floats:
        # The imputer keeps every step, and these are as long as the table.
        (own, mass, fitted), self._lenders = self._lenders, (np.empty(0),) * 3
        X, partners = self._predictors(cells)
        predicted = np.hstack([X @ self._slopes, _NEARNESS * partners])
        # Many rows may share a prediction. A gap near them then takes any of them, under a
        # Bayesian bootstrap, since a small change of the slopes can't vary its value.
        points, which, counts = np.unique(fitted.round(9), False, True, True, axis=0)
        is_shared, nearest = counts > _NEAREST, KDTree(points).query(predicted)[1]
        predicted = np.where(is_shared[nearest, None], points[nearest], predicted)
        mass = mass * np.where(is_shared[which], self.rng.exponential(size=len(mass)), 1)
        fitted, predicted = (x + self.rng.normal(0, _JITTER, x.shape) for x in (fitted, predicted))
        near = KDTree(fitted).query(
            predicted, [*range(1, np.clip(len(own) // _ROWS_A_DONOR, 1, _NEAREST) + 1)]
        )[1]
        chosen = (self.rng.exponential(size=near.shape) / mass[near]).argmin(axis=1)
        self._filled[self._column] = True
        return own[near[np.arange(len(near)), chosen]]

    def _predictors(self, cells: Floats) -> tuple[Floats, Floats]:
        """With the partners apart. `cells` lacks the column that is being predicted."""
        equations = self.imputer.equations
        equation, rows = equations.by_column[self._column], cells[:, -1].astype(np.intp)
        rows //= self._width

        def read(inputs: Ints) -> Floats:
            inputs = inputs[self._filled[equations.owners[inputs]]]
            owners = equations.owners[inputs]
            sources = cells[:, owners - (owners > self._column)].astype(np.intp) // self._width
            return equations.values[sources, inputs]

        outcome, partners = equation.outcome[rows], read(equation.partners)
        # Under an interaction, what the others say of a column depends on its partner.
        others = np.hstack([outcome, read(equation.strongest)])
        products = (others[:, :, None] * partners[:, None]).reshape(len(rows), -1)
        pieces = outcome, products, read(equation.predictors), equation.of_groups[rows]
        return np.column_stack([np.ones(len(rows)), *pieces]), partners[:, :_MOST_AXES]
