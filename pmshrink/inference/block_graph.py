"""Sparse blocks in a PyMC model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.group_effects import (
    GROUP_CORRELATION,
    GROUP_EFFECTS,
    GROUP_SD,
    LKJ_SHAPE,
    GroupBlock,
)
from pmshrink.inference.block_guess import BlockGuess, guess_blocks
from pmshrink.inference.problem import Problem

_DISTANCES = "group_distances"


@dataclass(frozen=True, eq=False)
class GroupGraph:
    """The data and variables of group effects.

    As free variables, the effects would lie on a thin ridge with the intercept and any column that
    is constant within groups. So each free variable is an effect's *distance* from where the
    coefficients lead it, over about its posterior SD.

    The distances are one vector. But if terms are correlated, each has a vector of its own, whose
    prior is conditional on the earlier terms. Either kind is a *part*.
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
        block = self.block
        return type(self), block.has_slopes, tuple(block.pairs), len(self._parts)

    @property
    def dims(self) -> dict[str, str]:
        """The dim of each of the data that a free variable takes its length from."""
        dims = {f"group_information{part}": f"group_by_class{part}" for part in self._parts}
        shapes = {"group_shapes": "group_pair"} if self.block.pairs else {}
        return {"group_sd_scale": "group_term"} | dims | shapes

    def data(self, order: Ints) -> dict[str, Floats]:
        """Compute the block's numbers, for a graph whose coefficients are in this order."""
        guess, block, predictors = self.guess, self.block, self.problem.family.predictors
        terms = np.repeat(np.arange(len(block.terms)), block.sizes)
        data = {
            "groups": block.codes.astype(float),
            "group_sd_scale": np.full(len(block.terms), self.problem.sigma_scale),
        }
        for part, own in self._parts.items():
            data[f"group_terms{part}"] = np.tile(terms[own], predictors).astype(float)
            data[f"group_information{part}"] = np.tile(guess.information[own], predictors)
            # How the effects would follow the coefficients under a flat prior.
            data[f"group_follows{part}"] = guess.follows[own, order] / guess.shrinkage[own, None]
        if block.has_slopes:
            data["group_values"] = block.values
        if block.pairs:
            # Under LKJ the partial correlations are independent betas, of these shapes.
            ends = {t: own.stop for own in block.sets for t in range(own.start, own.stop)}
            data["group_shapes"] = (
                LKJ_SHAPE + np.array([ends[a] - a - 2 for a, _ in block.pairs]) / 2
            )
        return data

    def starts(self, changes: Floats) -> dict[str, tuple[Floats, float]]:
        """Guess each free variable's value and SD, beside a pilot fit's changes to coefficients."""
        guess = self.guess
        distances = guess.effects + changes @ guess.follows.T
        distances *= np.sqrt(guess.information + guess.sds**-2)
        return {
            GROUP_SD: (np.log(guess.sds[self.block.starts[:-1]]), 0.3),
            GROUP_CORRELATION: (np.zeros(len(self.block.pairs)), 0.5),
            **{_DISTANCES + k: (distances[:, own].ravel(), 1.0) for k, own in self._parts.items()},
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
        sds = pm.HalfStudentT(
            label(GROUP_SD), nu=3.0, sigma=data["group_sd_scale"], dims="group_term"
        )
        added = {GROUP_SD: sds}
        if self.block.pairs:
            roots, added[GROUP_CORRELATION] = self._add_correlations(data)
        changes = coefficients[0].inc(-data["intercept_mean"])
        parts = []
        normals: list[Any] = []  # what each part adds to its conditional mean, in SDs
        for t, part in enumerate(self._parts):
            led = (data[f"group_follows{part}"] @ changes).T.ravel()
            mean, sd = 0, sds[data[f"group_terms{part}"].astype("int64")]
            if earlier := [a for a, b in self.block.pairs if b == t]:
                mean, sd = sd * sum(roots[t, a] * normals[a] for a in earlier), sd * roots[t, t]
            ratio = data[f"group_information{part}"] * sd**2
            led, width = (led + mean) * ratio / (1 + ratio), sd / pt.sqrt(1 + ratio)
            added[_DISTANCES + part] = distances = pm.Normal(
                _DISTANCES + part, led / width, pt.sqrt(1 + ratio), dims=f"group_by_class{part}"
            )
            normals.append((distances * width - led) / sd)
            parts.append(by_predictor(mean + (distances * width - led)))
        return {GROUP_EFFECTS: pt.concatenate(parts), **added}

    def by_row(self, data: Mapping[str, Any], variables: Mapping[str, Any]) -> Any:
        """Sum over the terms each row's effects, times its values."""
        effects, codes = variables[GROUP_EFFECTS], data["groups"]
        each = effects[codes.ravel().astype("int64")]
        if self.block.has_slopes:
            each = (each.T * data["group_values"].ravel()).T
        return each.reshape((*codes.shape, *tuple(effects.shape)[1:])).sum(axis=1)

    def converted(self, variables: Mapping[str, Any], basis: Floats) -> dict[str, Any]:
        """Do for the model's variables what `GroupBlock.converted` does for their draws."""
        block = self.block
        found = {name: variables[name] for name in block.shapes(())}
        if not block.has_slopes:
            return found
        by_term = [found[GROUP_EFFECTS][start:stop] for start, stop in pairwise(block.starts)]
        sums = [sum(row[b] * by_term[b] for b in np.flatnonzero(row)) for row in basis]
        found[GROUP_EFFECTS] = pt.concatenate(sums)
        correlations = pt.eye(len(basis))
        for at, (a, b) in enumerate(block.pairs):
            correlations = correlations[[a, b], [b, a]].set(found[GROUP_CORRELATION][at])
        scaled = basis * found[GROUP_SD]
        covariance = scaled @ correlations @ scaled.T
        found[GROUP_SD] = sds = pt.sqrt(pt.diagonal(covariance))
        if block.pairs:
            first, second = np.transpose(block.pairs)
            found[GROUP_CORRELATION] = covariance[first, second] / (sds[first] * sds[second])
        return found

    @property
    def _parts(self) -> dict[str, slice]:
        """The effects of each part, by the ending of its variables' names."""
        if not self.block.pairs:
            return {"": slice(None)}
        return {f"_{t}": slice(*ends) for t, ends in enumerate(pairwise(self.block.starts))}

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
    return [_GRAPHS[type(guess.block)](problem, guess) for guess in guess_blocks(problem)]
