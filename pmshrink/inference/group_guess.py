"""A quick fit of the group effects. It sets how samplers move, and changes no posterior."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from pmshrink._base.arrays import Floats
from pmshrink.data.groups import level_indicators
from pmshrink.families import Named
from pmshrink.families.scoring import single_derivatives
from pmshrink.inference.pilot import pilot_fit
from pmshrink.inference.problem import Problem

_ROUNDS = 12
_STEPS, _SOLVED = 60, 1e-8  # of conjugate gradients


@dataclass(frozen=True, eq=False)
class GroupGuess:
    X: Floats
    #: Rows x levels.
    Z: sparse.csr_array
    #: Each row's information on a linear predictor, and each level's prior SD.
    weights: Floats
    sds: Floats
    #: Linear predictors x levels.
    effects: Floats
    #: The family's parameters beside these effects.
    named: Named

    @cached_property
    def information(self) -> Floats:
        """On each level's effect."""
        return (self.weights @ self.Z).clip(1e-12)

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
        """`taken_up` of the intercept and the problem's columns."""
        return self.taken_up(np.column_stack([np.ones(len(self.X)), self.X]))

    def taken_up(self, columns: Floats) -> Floats:
        """Levels x columns: how far the effects fall in the posterior as a coefficient rises."""
        weighted = self.Z.T * self.weights
        return _solved(weighted @ self.Z + sparse.diags_array(self.sds**-2.0), weighted @ columns)

    def information_left(self, columns: Floats) -> Floats:
        """The share of each column's information that the effects leave to its coefficient."""
        whole = np.einsum("i,ij,ij->j", self.weights, columns, columns)
        taken = np.einsum("gj,gj->j", (self.Z.T * self.weights) @ columns, self.taken_up(columns))
        return np.clip(1 - taken / np.where(whole > 0, whole, 1), 1e-12, 1)


_known: WeakKeyDictionary[Problem, GroupGuess] = WeakKeyDictionary()


def guess_groups(problem: Problem) -> GroupGuess:
    """Computed once for each problem."""
    if problem not in _known:
        assert problem.obs.groups is not None
        Z = level_indicators(problem.obs.groups, sum(problem.group_sizes))
        weights, sds, effects, named = zip(*map(_fitted, problem.by_predictor()), strict=True)
        sd = np.repeat(np.mean(sds, axis=0), problem.group_sizes)
        own = named[0] if len(named) == 1 else {}
        _known[problem] = GroupGuess(problem.X, Z, np.mean(weights, 0), sd, np.array(effects), own)
    return _known[problem]


def _fitted(problem: Problem) -> tuple[Floats, Floats, Floats, Named]:
    """Penalized quasi-likelihood beside the pilot fit, with MacKay's updates of the SDs."""
    family, obs, count = problem.family, problem.obs, sum(problem.group_sizes)
    assert obs.groups is not None
    matrix, unit = family.condensed(problem.X, obs)[0], family.outcome_unit(obs)
    pilot = pilot_fit(problem, matrix, obs)
    eta, named = matrix @ pilot.estimate + obs.offset, pilot.named
    effects, sds = np.zeros(count), np.full(len(problem.group_sizes), unit)
    spans = np.split(np.arange(count), np.cumsum(problem.group_sizes)[:-1])
    for _ in range(_ROUNDS):
        parameters = 0.0
        for term, (levels, own) in enumerate(zip(obs.groups.T, spans, strict=True)):
            slope, curvature = single_derivatives(family, obs, eta, named)
            information = np.bincount(levels, obs.weights * curvature, count)[own].clip(1e-12)
            step, precision = np.zeros(count), information + sds[term] ** -2
            pull = (
                np.bincount(levels, obs.weights * slope, count)[own] - effects[own] / sds[term] ** 2
            )
            step[own] = np.clip(pull / precision, -unit, unit)
            effects += step
            eta += step[levels]
            free = np.sum(information / precision)
            # The data can't tell a smaller SD from 0, and the posterior reaches about this far.
            least = min(1 / (information.mean() * np.sqrt(len(own))), unit**2)
            sds[term] = np.sqrt(max(effects[own] @ effects[own] / free, least))
            parameters += free
        slope, curvature = single_derivatives(family, obs, eta, named)
        if any(each.in_outcome_units for each in family.parameters):
            spare = max(obs.mass.sum() - parameters, obs.mass.sum() / 10)
            ratio = np.sqrt(obs.weights @ (slope**2 / curvature) / spare)
            named = family.rescaled(named, np.clip(ratio, 0.3, 3))
    return obs.weights * curvature, sds, effects, named


def _solved(matrix: sparse.csr_array, right: Floats) -> Floats:
    """Conjugate gradients for all columns at once, which SciPy's take one at a time."""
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
