"""Sparse blocks in a PyMC model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.group_effects import GROUP_EFFECTS, GROUP_SD, GroupBlock
from pmshrink.inference.block_guess import BlockGuess, guess_blocks
from pmshrink.inference.problem import Problem

_DISTANCES = "group_distances"


@dataclass(frozen=True, eq=False)
class GroupGraph:
    """The data and variables of group effects.

    As free variables, the effects would lie on a thin ridge with the intercept and any column that
    is constant within groups. So each free variable is an effect's *distance* from where the
    coefficients lead it, over about its posterior SD.
    """

    problem: Problem
    guess: BlockGuess
    #: The dim of each of the data that a free variable takes its length from.
    dims: ClassVar = {"group_sd_scale": "group_term", "group_information": "group_by_class"}

    def data(self, order: Ints) -> dict[str, Floats]:
        """Compute the block's numbers, for a graph whose coefficients are in this order."""
        guess, sizes = self.guess, self.guess.block.sizes
        terms, predictors = np.repeat(np.arange(len(sizes)), sizes), self.problem.family.predictors
        return {
            "groups": guess.block.codes.astype(float),
            "group_sd_scale": np.full(len(sizes), self.problem.sigma_scale),
            "group_terms": np.tile(terms, predictors).astype(float),
            "group_information": np.tile(guess.information, predictors),
            # How the effects would follow the coefficients under a flat prior.
            "group_follows": guess.follows[:, order] / guess.shrinkage[:, None],
        }

    def starts(self, changes: Floats) -> dict[str, tuple[Floats, float]]:
        """Guess each free variable's value and SD, beside a pilot fit's changes to coefficients."""
        guess = self.guess
        distances = guess.effects + changes @ guess.follows.T
        distances *= np.sqrt(guess.information + guess.sds**-2)
        sds = guess.sds[guess.block.starts[:-1]]
        return {GROUP_SD: (np.log(sds), 0.3), _DISTANCES: (distances.ravel(), 1.0)}

    def add(
        self, data: Mapping[str, Any], coefficients: Any, label: Callable[[str], str]
    ) -> dict[str, Any]:
        """Add the priors to the enclosing model, and return the effects, SDs and distances.

        The effects and distances hold one linear predictor after another.
        """
        sds = pm.HalfStudentT(
            label(GROUP_SD), nu=3.0, sigma=data["group_sd_scale"], dims="group_term"
        )
        changes = coefficients[0].inc(-data["intercept_mean"])
        led = (data["group_follows"] @ changes).T.ravel()
        sd = sds[data["group_terms"].astype("int64")]
        ratio = data["group_information"] * sd**2
        led, width = led * ratio / (1 + ratio), sd / pt.sqrt(1 + ratio)
        distances = pm.Normal(_DISTANCES, led / width, pt.sqrt(1 + ratio), dims="group_by_class")
        return {GROUP_EFFECTS: distances * width - led, GROUP_SD: sds, _DISTANCES: distances}

    def by_row(self, data: Mapping[str, Any], variables: Mapping[str, Any]) -> Any:
        """Sum each row's effects over the terms."""
        effects, codes = variables[GROUP_EFFECTS], data["groups"]
        each = effects[codes.ravel().astype("int64")]
        return each.reshape((*codes.shape, *tuple(effects.shape)[1:])).sum(axis=1)


_GRAPHS: dict[type, type[GroupGraph]] = {GroupBlock: GroupGraph}


def block_graphs(problem: Problem) -> list[GroupGraph]:
    return [_GRAPHS[type(guess.block)](problem, guess) for guess in guess_blocks(problem)]
