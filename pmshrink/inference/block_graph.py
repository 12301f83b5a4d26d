"""Sparse blocks in a PyMC model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import BLOCK_EFFECTS, BLOCK_SCALES
from pmshrink.data.groups.block import (
    GROUP_CORRELATION,
    GROUP_EFFECTS,
    GROUP_SD,
    LKJ_SHAPE,
    GroupBlock,
)
from pmshrink.inference.block_guess import BlockGuess, guess_blocks
from pmshrink.inference.problem import Problem


@dataclass(frozen=True, eq=False)
class GroupGraph:
    """The data and variables of group effects.

    As free variables, the effects would lie on a thin ridge with the intercept and any column that
    is constant within groups. So each free variable is an effect's *distance* from where the
    coefficients lead it, over about its posterior SD.

    Each term has a vector of distances, whose prior is conditional on the earlier terms of its set.
    """

    problem: Problem
    guess: BlockGuess

    @property
    def block(self) -> GroupBlock:
        assert isinstance(self.guess.block, GroupBlock)
        return self.guess.block

    @property
    def structure(self) -> tuple[object, ...]:
        """A key that is equal for blocks that have the same graph."""
        return type(self), tuple(self.block.pairs), len(self.block.terms)

    @property
    def dims(self) -> dict[str, str]:
        """The dim of each of the data that a free variable takes its length from."""
        dims = {f"group_information_{t}": f"group_by_class_{t}" for t in range(len(self._spans))}
        shapes = {"group_shapes": "group_pair"} if self.block.pairs else {}
        return {"group_sd_scale": "group_term"} | dims | shapes

    def data(self, order: Ints) -> dict[str, Floats]:
        """Compute the block's numbers, for a graph whose coefficients are in this order."""
        guess, block, predictors = self.guess, self.block, self.problem.family.predictors
        data = {
            "groups": block.codes.astype(float),
            "group_values": block.values,
            "group_sd_scale": np.full(len(block.terms), self.problem.sigma_scale),
        }
        for t, own in enumerate(self._spans):
            data[f"group_information_{t}"] = np.tile(guess.information[own], predictors)
            # How the effects would follow the coefficients under a flat prior.
            data[f"group_follows_{t}"] = guess.follows[own, order] / guess.shrinkage[own, None]
        if block.pairs:
            # Under LKJ the partial correlations are independent betas, of these shapes.
            ends = {t: own.stop for own in block.sets for t in range(own.start, own.stop)}
            later = np.array([ends[a] - a - 2 for a, _ in block.pairs])
            data["group_shapes"] = LKJ_SHAPE + later / 2
        return data

    def starts(self, changes: Floats) -> dict[str, tuple[Floats, float]]:
        """Guess each free variable's value and SD, beside a pilot fit's changes to coefficients."""
        guess = self.guess
        distances = guess.effects + changes @ guess.follows.T
        distances *= np.sqrt(guess.information + guess.sds**-2)
        by_term = np.split(distances, self.block.starts[1:-1], axis=1)
        return {
            GROUP_SD: (np.log(guess.sds[self.block.starts[:-1]]), 0.3),
            GROUP_CORRELATION: (np.zeros(len(self.block.pairs)), 0.5),
            **{f"group_distances_{t}": (own.ravel(), 1.0) for t, own in enumerate(by_term)},
        }

    def add(
        self,
        data: Mapping[str, Any],
        coefficients: Any,
        by_predictor: Callable[[Any], Any],
        label: Callable[[str], str],
    ) -> dict[str, Any]:
        """Add the priors to the enclosing model, and return the parameters and distances.

        `by_predictor` reshapes a vector that holds one linear predictor after another.
        """
        scale = data["group_sd_scale"]
        sds = pm.HalfStudentT(label(GROUP_SD), nu=3.0, sigma=scale, dims="group_term")
        added = {GROUP_SD: sds}
        if self.block.pairs:
            roots, added[GROUP_CORRELATION] = self._add_correlations(data)
        changes = coefficients[0].inc(-data["intercept_mean"])
        parts = []
        normals: list[Any] = []  # what each term adds to its conditional mean, in SDs
        for t in range(len(self.block.terms)):
            led = (data[f"group_follows_{t}"] @ changes).T.ravel()
            mean, sd = 0, sds[t]
            if earlier := [a for a, b in self.block.pairs if b == t]:
                mean, sd = sd * sum(roots[t, a] * normals[a] for a in earlier), sd * roots[t, t]
            ratio = data[f"group_information_{t}"] * sd**2
            led, width = (led + mean) * ratio / (1 + ratio), sd / pt.sqrt(1 + ratio)
            name, dim = f"group_distances_{t}", f"group_by_class_{t}"
            added[name] = distances = pm.Normal(name, led / width, pt.sqrt(1 + ratio), dims=dim)
            normals.append((distances * width - led) / sd)
            parts.append(by_predictor(mean + (distances * width - led)))
        return {GROUP_EFFECTS: pt.concatenate(parts), **added}

    def by_row(self, data: Mapping[str, Any], variables: Mapping[str, Any]) -> Any:
        """Sum over the terms each row's effects, times its values."""
        effects, codes = variables[GROUP_EFFECTS], data["groups"]
        each = (effects[codes.ravel().astype("int64")].T * data["group_values"].ravel()).T
        return each.reshape((*codes.shape, *tuple(effects.shape)[1:])).sum(axis=1)

    def report(
        self, data: Mapping[str, Any], variables: Mapping[str, Any], values: Floats, basis: Floats
    ) -> Any:
        """Add the block's parameters in the user's units to the enclosing model.

        This does for variables what `GroupBlock.converted` does for draws. It returns the block's
        part of the linear predictor, for rows with these unstandardized `values`.
        """
        block, axis = self.block, self.problem.family.axis
        by_term = [variables[GROUP_EFFECTS][own] for own in self._spans]
        sums = [sum(row[b] * by_term[b] for b in np.flatnonzero(row)) for row in basis]
        dims = BLOCK_EFFECTS[GROUP_EFFECTS], *axis.dims
        effects = pm.Deterministic(GROUP_EFFECTS, axis.centred(pt.concatenate(sums)), dims=dims)
        correlations, scaled = pt.eye(len(basis)), basis * variables[GROUP_SD]
        for at, (a, b) in enumerate(block.pairs):
            correlations = correlations[[a, b], [b, a]].set(variables[GROUP_CORRELATION][at])
        covariance = scaled @ correlations @ scaled.T
        sds = pt.sqrt(pt.diagonal(covariance))
        if variables[GROUP_SD].name != GROUP_SD:
            pm.Deterministic(GROUP_SD, sds, dims=BLOCK_SCALES[GROUP_SD])
        if block.pairs:
            first, second = np.transpose(block.pairs)
            pairs = covariance[first, second] / (sds[first] * sds[second])
            pm.Deterministic(GROUP_CORRELATION, pairs, dims=BLOCK_SCALES[GROUP_CORRELATION])
        return self.by_row({**data, "group_values": values}, {GROUP_EFFECTS: effects})

    @property
    def _spans(self) -> list[slice]:
        """Where each term's effects lie among the block's."""
        return [slice(*ends) for ends in pairwise(self.block.starts)]

    def _add_correlations(self, data: Mapping[str, Any]) -> tuple[dict[tuple[int, int], Any], Any]:
        """Add the LKJ prior. Return its Cholesky factor by row and column, and the correlations."""
        shapes = data["group_shapes"]
        shares = pm.Beta("group_partial_correlation_share", shapes, shapes, dims="group_pair")
        roots: dict[tuple[int, int], Any] = {(t, t): 1.0 for t in range(len(self.block.terms))}
        for at, (a, b) in enumerate(self.block.pairs):
            # The diagonal holds what the earlier terms have left of this one's SD.
            roots[b, a] = (2 * shares[at] - 1) * roots[b, b]
            roots[b, b] = 2 * pt.sqrt(shares[at] * (1 - shares[at])) * roots[b, b]
        correlations = [
            sum(roots[a, k] * roots[b, k] for k in range(own.start, a + 1))
            for own in self.block.sets
            for a, b in combinations(range(own.start, own.stop), 2)
        ]
        return roots, pt.stack(correlations)


_GRAPHS: dict[type, type[GroupGraph]] = {GroupBlock: GroupGraph}


def block_graphs(problem: Problem) -> list[GroupGraph]:
    """Make the graph of each of a problem's sparse blocks."""
    return [_GRAPHS[type(guess.block)](problem, guess) for guess in guess_blocks(problem)]
