"""From a `Problem` to the PyMC model that samplers work on.

Every number enters as `pm.Data` and no shape is fixed, so problems of the same `structure` differ
only in their `GraphInputs`. The log density has all its constants,
for the outcome in the user's units.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmshrink._base.arrays import Floats
from pmshrink.families import Named, Observations
from pmshrink.inference.parameterization import Parameterization
from pmshrink.inference.pilot import pilot_fit
from pmshrink.inference.problem import Problem
from pmshrink.priors.site import PriorVariables, Site


class Guess(NamedTuple):
    """A free variable's likely unconstrained value, and roughly its posterior SD."""

    value: Any
    sd: Any


@dataclass(frozen=True, eq=False)
class GraphInputs:
    """Everything about a problem that its graph leaves open."""

    data: dict[str, Floats]
    #: The values of `Prior.constants`.
    constants: dict[str, Floats]
    #: The dim of each of the data that a free variable takes its length from, and those lengths.
    dims: dict[str, str]
    lengths: dict[str, int]
    #: By the keys of `Variables.guessed`. The prior's scales are taken to be of the order of 1.
    guesses: dict[str, Guess]

    def arrays(self) -> list[Floats]:
        """In the order of the model's `data_vars`."""
        return [*self.data.values(), *self.constants.values()]


class Variables(NamedTuple):
    """A regression's variables in a PyMC model."""

    intercept: Any
    unpenalized: Any
    prior: PriorVariables
    #: The family's parameters.
    named: Named

    def guessed(self) -> dict[str, Any]:
        """The variables that have a `Guess`. Each is free, or a function of one that is."""
        direct = self.prior.effects is self.prior.coefficients
        return {
            "intercept": self.intercept,
            "unpenalized": self.unpenalized,
            "penalized" if direct else "scaled": self.prior.effects,
            **self.named,
        }


def structure(problem: Problem, parameterization: Parameterization) -> Hashable:
    """Equal for problems that have the same graph."""
    prior = problem.prior.structure if problem.penalized.any() else None
    return type(problem.family), prior, parameterization.split_tails


def graph_inputs(problem: Problem, parameterization: Parameterization) -> GraphInputs:
    family, penalized = problem.family, problem.penalized
    matrix, obs = family.condensed(problem.X, problem.obs)
    pilot = pilot_fit(problem, matrix, obs)
    plain, shrunk = 1 + np.flatnonzero(~penalized), 1 + np.flatnonzero(penalized)
    information = pilot.information[shrunk] * parameterization.centring
    constants = problem.prior.constants(len(shrunk), obs.mass.sum()) if len(shrunk) else {}
    own = family.graph_data(obs)
    data: dict[str, Any] = {
        "matrix": matrix.take(np.concatenate([[0], plain, shrunk]), axis=1),
        **obs.arrays,
        **{name: values for name, (values, _) in own.items()},
        "constant": obs.weights @ family.log_constant(obs) + problem.log_jacobian,
        "outcome_mean": problem.obs.mean,
        "intercept_mean": problem.intercept_mean,
        "intercept_sd": problem.unpenalized_sd,
        "unpenalized_sd": np.full(len(plain), problem.unpenalized_sd),
        "sigma_scale": problem.sigma_scale,
        "information": information,
    }
    sd = 1 / np.sqrt(pilot.information + problem.unpenalized_sd**-2)
    guesses = {
        "intercept": Guess(pilot.estimate[0], sd[0]),
        "unpenalized": Guess(pilot.estimate[plain], sd[plain]),
        "penalized": Guess(pilot.estimate[shrunk], sd[shrunk]),
        "scaled": Guess(pilot.estimate[shrunk] * np.sqrt(information), 1.0),
    }
    for each in family.parameters:
        guesses[each.name] = Guess(each.unconstrained(pilot.named[each.name]), 0.5)
    dims = {"unpenalized_sd": "unpenalized_column", "information": "penalized_column"}
    dims |= {name: dim for name, (_, dim) in own.items() if dim}
    return GraphInputs(
        data={name: np.asarray(value, float) for name, value in data.items()},
        constants={name: np.asarray(constants[name], float) for name in sorted(constants)},
        dims=dims,
        lengths={dim: len(data[name]) for name, dim in dims.items()},
        guesses=guesses,
    )


def build_graph(
    problem: Problem, parameterization: Parameterization, inputs: GraphInputs
) -> tuple[pm.Model, Variables]:
    """The model, with blanks in place of the inputs. It reads only the problem's structure."""

    def blank(name: str, like: Floats) -> Any:
        return pm.Data(name, np.ones((2,) * like.ndim), dims=inputs.dims.get(name))

    with pm.Model(model=None, check_bounds=False) as model:
        data = {name: blank(name, value) for name, value in inputs.data.items()}
        constants = {name: blank(f"prior_{name}", x) for name, x in inputs.constants.items()}
        added = add_variables(problem, parameterization, data, constants, rename={})
        obs = Observations(**{name: data[name] for name in problem.obs.arrays})
        coefficients = [added.intercept[None], added.unpenalized, added.prior.coefficients]
        eta = data["matrix"] @ pt.concatenate(coefficients) + obs.offset
        kernel = problem.family.log_kernel(obs, eta, {**data, **added.named})
        pm.Potential("likelihood", (obs.weights * kernel).sum() + data["constant"])
    return model, added


def add_variables(
    problem: Problem,
    parameterization: Parameterization,
    data: Mapping[str, Any],
    constants: Mapping[str, Any],
    rename: Mapping[str, str],
) -> Variables:
    """Add the priors to the enclosing model, under other names where `rename` has them."""

    def label(name: str) -> str:
        return rename.get(name, name)

    family, nothing = problem.family, pt.zeros(0)
    intercept = pm.Normal(label("intercept"), data["intercept_mean"], data["intercept_sd"])
    unpenalized, prior = nothing, PriorVariables(nothing, nothing, None, [], {})
    if "unpenalized_column" in pm.modelcontext(None).dim_lengths:
        unpenalized = pm.Normal(
            label("unpenalized"), 0.0, data["unpenalized_sd"], dims="unpenalized_column"
        )
    named = {p.name: p.add_prior(label(p.name), data) for p in family.parameters}
    if problem.penalized.any():
        noise = pt.sqrt(family.noise_variance(data["outcome_mean"], named))
        dims, split = ("penalized_column",), parameterization.split_tails
        site = Site(label("beta"), dims, constants, noise, data["information"], split)
        prior = site.fill(problem.prior.add_to)
    return Variables(intercept, unpenalized, prior, named)
