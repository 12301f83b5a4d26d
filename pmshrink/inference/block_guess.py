"""A quick fit of a sparse block's effects. It sets how samplers move, and changes no posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats, chunks
from pmshrink.blocks import SparseBlock, indicators
from pmshrink.data.lazy_columns import Matrix, is_large
from pmshrink.families import Named
from pmshrink.families.newton import single_derivatives
from pmshrink.families.parameters import rescaled
from pmshrink.inference.pilot import condensed, pilot_fit
from pmshrink.inference.problem import Problem

_ROUNDS = 12
_STEPS, _SOLVED = 60, 1e-8  # of conjugate gradients


@dataclass(frozen=True, eq=False)
class BlockGuess:
    """A rough posterior of a sparse block's effects, beside the dense columns `X`."""

    X: Matrix
    block: SparseBlock
    #: Each row's information on a linear predictor, and each level's prior SD.
    weights: Floats
    sds: Floats
    #: Linear predictors x levels.
    effects: Floats
    #: The family's parameters beside these effects.
    named: Named

    @cached_property
    def Z(self) -> sparse.csr_array:
        return self.block.matrix

    @cached_property
    def information(self) -> Floats:
        """The rows' information on each level's effect."""
        return (self.weights @ self.Z.power(2)).clip(1e-12)

    @property
    def shrinkage(self) -> Floats:
        """The share of its rows' own estimate that each effect keeps."""
        return 1 / (1 + 1 / (self.information * self.sds**2))

    @property
    def parameters(self) -> float:
        """How many free parameters the effects are worth."""
        return float(self.shrinkage.sum())

    @cached_property
    def follows(self) -> Floats:
        """How far the effects fall as the intercept or a slope rises, as levels x coefficients."""
        X = self.X
        parts = (X[:, part] for part in chunks(X.shape[1], len(X)))
        return np.hstack([*map(self._taken_up, chain([np.ones((len(X), 1))], parts))])

    def information_left(self, read: Callable[[slice], Floats], count: int) -> Floats:
        """Find the share of each column's information that the effects leave to its slope.

        `read(part)` gives some of the `count` columns, as rows x columns.
        """
        left = np.empty(count)
        for part in chunks(count, len(self.weights)):
            columns = read(part)
            whole = np.einsum("i,ij,ij->j", self.weights, columns, columns)
            taken = np.sum(self.Z.T * self.weights @ columns * self._taken_up(columns), axis=0)
            left[part] = 1 - taken / np.where(whole > 0, whole, 1)
        return left.clip(1e-12, 1)

    def _taken_up(self, columns: Floats) -> Floats:
        """Find how far the effects fall as a column's coefficient rises, as levels x columns."""
        weighted = self.Z.T * self.weights
        return _solved(weighted @ self.Z + sparse.diags_array(self.sds**-2.0), weighted @ columns)


_known: WeakKeyDictionary[Problem, tuple[BlockGuess, ...]] = WeakKeyDictionary()


def guess_blocks(problem: Problem) -> tuple[BlockGuess, ...]:
    """Guess the effects of each of a problem's sparse blocks. The result is cached."""
    if problem not in _known:
        _known[problem] = tuple(_guess(problem, block) for block in problem.obs.blocks)
    return _known[problem]


def _guess(problem: Problem, block: SparseBlock) -> BlockGuess:
    # A first fit of all the columns of a large table would take as long as the sampler.
    simple = problem.restricted(~problem.penalized) if is_large(*problem.X.shape) else problem
    fits = [_fitted(each, block) for each in simple.by_predictor()]
    weights, sds, effects, named = zip(*fits, strict=True)
    sd, own = np.repeat(np.mean(sds, axis=0), block.sizes), named[0] if len(fits) == 1 else {}
    return BlockGuess(problem.X, block, np.mean(weights, axis=0), sd, np.array(effects), own)


def _fitted(problem: Problem, block: SparseBlock) -> tuple[Floats, Floats, Floats, Named]:
    """Fit one predictor's effects by penalized quasi-likelihood, with MacKay's updates of SDs."""
    family, obs = problem.family, problem.obs
    matrix, unit = condensed(family, problem.X, obs)[0], family.outcome_unit(obs)
    pilot = pilot_fit(problem, matrix, obs)
    eta, named = matrix @ pilot.estimate + obs.offset, pilot.named
    runs = [_Run(block, terms, unit) for terms in block.runs]
    for _ in range(_ROUNDS):
        parameters = 0.0
        for run in runs:
            slope, curvature = single_derivatives(family, obs, eta, named)
            parameters += run.update(eta, obs.weights * slope, obs.weights * curvature)
        slope, curvature = single_derivatives(family, obs, eta, named)
        if any(each.in_outcome_units for each in family.parameters):
            spare = max(obs.mass.sum() - parameters, obs.mass.sum() / 10)
            ratio = np.sqrt(obs.weights @ (slope**2 / curvature) / spare)
            named = rescaled(family.parameters, named, np.clip(ratio, 0.3, 3))
    sds = np.concatenate([run.sds for run in runs])
    return obs.weights * curvature, sds, np.concatenate([r.effects.T.ravel() for r in runs]), named


class _Run:
    """The effects of one grouping's terms, as levels x terms, and their SDs.

    They are solved for together, since a slope far from its origin is nearly an intercept.
    """

    def __init__(self, block: SparseBlock, terms: range, unit: float) -> None:
        size = block.sizes[terms.start]
        codes = block.codes[:, [terms.start]] - block.starts[terms.start]
        self._members = indicators(codes, size).tocsc()
        self._sums, self._unit = self._members.T, unit
        self._values = block.values[:, terms]
        self._products = (self._values[:, :, None] * self._values[:, None]).reshape(len(codes), -1)
        self.effects, self.sds = np.zeros((size, len(terms))), np.full(len(terms), unit)

    def update(self, eta: Floats, slope: Floats, curvature: Floats) -> float:
        """Make a Newton step, add it to `eta`, and revise the SDs. Return the free parameters."""
        (size, width), unit, prior = self.effects.shape, self._unit, self.sds**-2
        matrices = (self._sums @ (curvature[:, None] * self._products)).reshape(size, width, width)
        # Where rows fit their lines exactly, rounding must not make a matrix singular.
        covariances = np.linalg.inv((matrices + np.diag(prior)) * (1 + 1e-14 * np.eye(width)))
        pulls = self._sums @ (slope[:, None] * self._values) - self.effects * prior
        steps = np.vecdot(covariances, pulls[:, None])
        steps *= unit / np.abs(steps).max(axis=1, keepdims=True, initial=unit)
        self.effects += steps
        eta += np.vecdot(self._members @ steps, self._values)
        # The rows' information on each effect, with its level's other effects integrated out.
        variances = covariances.diagonal(0, 1, 2)
        information = (1 / variances - prior).clip(1e-12)
        free = np.sum(information * variances, axis=0)
        # The data can't tell a smaller SD from 0, and the posterior reaches about this far.
        least = np.minimum(1 / (information.mean(axis=0) * np.sqrt(size)), unit**2)
        self.sds = np.sqrt(np.maximum(np.sum(self.effects**2, axis=0) / free, least))
        return float(free.sum())


def _solved(matrix: sparse.csr_array, right: Floats) -> Floats:
    """Solve by conjugate gradients for all columns at once: SciPy takes one at a time."""
    scale, found, residual = 1 / matrix.diagonal()[:, None], np.zeros_like(right), right.copy()
    direction = scale * residual
    size = first = np.einsum("ij,ij->j", residual, direction)
    for _ in range(_STEPS):
        if not (active := size > _SOLVED * first).any():
            break
        image = matrix @ direction
        length = active * size / np.where(active, np.einsum("ij,ij->j", direction, image), 1)
        found += length * direction
        residual -= length * image
        last, size = size, np.einsum("ij,ij->j", residual, scale * residual)
        direction = scale * residual + size / np.where(active, last, np.inf) * direction
    return found
