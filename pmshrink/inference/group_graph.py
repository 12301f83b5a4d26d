"""Group effects in a PyMC model.

With the effects themselves as free variables, the intercept and any column that is constant within
groups would lie on a thin ridge with them. So each free variable is an effect's distance from where
the coefficients lead it, over about its posterior SD.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.group_effects import GROUP_EFFECTS, GROUP_SD
from pmshrink.inference.group_guess import guess_groups
from pmshrink.inference.problem import Problem

#: The dim of each of `group_data` that a free variable takes its length from.
GROUP_DIMS = {"group_sd_scale": "group_term", "group_information": "group_by_class"}


#: The free variable behind the effects.
GROUP_DISTANCES = "group_distances"


def group_data(problem: Problem, order: Ints) -> dict[str, Floats]:
    """`order` is that of the graph's coefficients."""
    assert problem.obs.groups is not None
    guess, sizes, predictors = guess_groups(problem), problem.group_sizes, problem.family.predictors
    return {
        "groups": problem.obs.groups.astype(float),
        "group_sd_scale": np.full(len(sizes), problem.sigma_scale),
        "group_terms": np.tile(np.repeat(np.arange(len(sizes), dtype=float), sizes), predictors),
        "group_information": np.tile(guess.information, predictors),
        # As they would follow under a flat prior.
        "group_follows": guess.follows[:, order] / guess.shrinkage[:, None],
    }


def group_starts(problem: Problem, changes: Floats) -> dict[str, tuple[Floats, float]]:
    """Each free variable's likely value and SD, beside a pilot fit's coefficients."""
    guess = guess_groups(problem)
    distances = guess.effects + changes @ guess.follows.T
    distances *= np.sqrt(guess.information + guess.sds**-2)
    sds = guess.sds[np.cumsum(problem.group_sizes) - 1]
    return {GROUP_SD: (np.log(sds), 0.3), GROUP_DISTANCES: (distances.ravel(), 1.0)}


def add_groups(data: Mapping[str, Any], coefficients: Any, sd_name: str) -> dict[str, Any]:
    """Add the priors to the enclosing model. Returns the effects, their SDs and distances."""
    sds = pm.HalfStudentT(sd_name, nu=3.0, sigma=data["group_sd_scale"], dims="group_term")
    changes = coefficients[0].inc(-data["intercept_mean"])
    led, sd = (data["group_follows"] @ changes).T.ravel(), sds[data["group_terms"].astype("int64")]
    ratio = data["group_information"] * sd**2
    led, width = led * ratio / (1 + ratio), sd / pt.sqrt(1 + ratio)
    distances = pm.Normal(GROUP_DISTANCES, led / width, pt.sqrt(1 + ratio), dims="group_by_class")
    effects = distances * width - led
    if coefficients.ndim > 1:
        effects = effects.reshape((coefficients.shape[1], -1)).T
    return {GROUP_EFFECTS: effects, GROUP_SD: sds, GROUP_DISTANCES: distances}


def effects_by_row(effects: Any, groups: Any) -> Any:
    """Each row's sum over the terms. `groups` is rows x terms."""
    each = effects[groups.ravel().astype("int64")]
    return each.reshape((*groups.shape, *tuple(effects.shape)[1:])).sum(axis=1)
