"""From a `Problem` to the PyMC model that samplers work on.

Every number enters as `pm.Data` and no shape is fixed, so problems of the same `structure` differ
only in their `Inputs`. The log density has all its constants, for the outcome in the user's units.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmshrink._base.arrays import Floats
from pmshrink.inference.parameterization import Parameterization
from pmshrink.inference.pilot import pilot_fit
from pmshrink.inference.problem import Problem
from pmshrink.priors.site import Site

_PRIOR = "prior_"  # starts the names of the prior's constants among the data


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything about a problem that its graph leaves open."""

    data: dict[str, Floats]
    #: The length of each of the free variables' dims.
    lengths: dict[str, int]
    #: By free variable: a likely unconstrained value, and roughly its posterior SD. Those that
    #: are absent are of the order of 1.
    guesses: dict[str, tuple[Any, Any]]
    #: The same for the dispersion's one free variable.
    dispersion_guess: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's parameters, as tensors."""

    intercept: Any
    unpenalized: Any
    penalized: Any
    #: The penalized coefficients' scale, for `Prior.variances`.
    prior_scale: Any
    dispersion: Any
    scales: dict[str, Any]


def structure(problem: Problem, parameterization: Parameterization) -> Hashable:
    """Equal for problems that have the same graph."""
    prior = problem.prior.structure if problem.penalized.any() else None
    return problem.family, prior, parameterization.split_tails


def graph_inputs(problem: Problem, parameterization: Parameterization) -> Inputs:
    family, penalized = problem.family, problem.penalized
    matrix, obs = family.condensed(problem.X, problem.obs)
    pilot = pilot_fit(problem, matrix, obs)
    plain, shrunk = 1 + np.flatnonzero(~penalized), 1 + np.flatnonzero(penalized)
    information = pilot.information[shrunk] * parameterization.centring
    constants = problem.prior.constants(len(shrunk), obs.mass.sum()) if len(shrunk) else {}
    data: dict[str, Any] = {
        "matrix": matrix.take(np.concatenate([[0], plain, shrunk]), axis=1),
        "y": obs.y,
        "weights": obs.weights,
        "offset": obs.offset,
        "trials": obs.trials,
        "constant": obs.weights @ family.log_constant(obs.y, obs.trials) + problem.log_jacobian,
        "outcome_mean": problem.obs.mean,
        "intercept_mean": problem.intercept_mean,
        "intercept_sd": problem.unpenalized_sd,
        "unpenalized_sd": np.full(len(plain), problem.unpenalized_sd),
        "sigma_scale": problem.sigma_scale,
        "information": information,
        **{_PRIOR + name: value for name, value in constants.items()},
    }
    sd = 1 / np.sqrt(pilot.information + problem.unpenalized_sd**-2)
    dispersion = 0.0 if pilot.dispersion is None else family.free_dispersion(pilot.dispersion)
    return Inputs(
        data={name: np.asarray(value, float) for name, value in data.items()},
        lengths={"unpenalized_column": len(plain), "penalized_column": len(shrunk)},
        guesses={
            "intercept": (pilot.estimate[0], sd[0]),
            "unpenalized": (pilot.estimate[plain], sd[plain]),
            "beta": (pilot.estimate[shrunk], sd[shrunk]),
            "beta_z": (pilot.estimate[shrunk] * np.sqrt(information), 1.0),
        },
        dispersion_guess=(dispersion, 0.5),
    )


def build_graph(
    problem: Problem, parameterization: Parameterization, values: Mapping[str, Floats]
) -> tuple[pm.Model, Parameters]:
    """The model, holding `values` (an `Inputs.data`). It reads only the problem's structure."""
    with pm.Model(model=None, check_bounds=False) as model:
        dims = {"unpenalized_sd": "unpenalized_column", "information": "penalized_column"}
        data = {name: pm.Data(name, value, dims=dims.get(name)) for name, value in values.items()}
        parameters = add_parameters(problem, parameterization, data)
        coefficients = [parameters.intercept[None], parameters.unpenalized, parameters.penalized]
        eta = data["matrix"] @ pt.concatenate(coefficients) + data["offset"]
        kernel = problem.family.log_kernel(data["y"], eta, parameters.dispersion, data["trials"])
        pm.Potential("likelihood", (data["weights"] * kernel).sum() + data["constant"])
    return model, parameters


def add_parameters(
    problem: Problem,
    parameterization: Parameterization,
    data: Mapping[str, Any],
    rename: Mapping[str, str] | None = None,
) -> Parameters:
    """Add the priors to the enclosing model, under other names where `rename` has them."""

    def named(name: str) -> str:
        return (rename or {}).get(name, name)

    family, nothing = problem.family, pt.zeros(0)
    intercept = pm.Normal(named("intercept"), data["intercept_mean"], data["intercept_sd"])
    unpenalized = nothing
    if "unpenalized_column" in pm.modelcontext(None).dim_lengths:
        unpenalized = pm.Normal(
            named("unpenalized"), 0.0, data["unpenalized_sd"], dims="unpenalized_column"
        )
    dispersion = family.add_dispersion(named(str(family.dispersion_name)), data["sigma_scale"])
    if not problem.penalized.any():
        return Parameters(intercept, unpenalized, nothing, nothing, dispersion, {})
    site = Site(
        named("beta"),
        ("penalized_column",),
        {key.removeprefix(_PRIOR): data[key] for key in data if key.startswith(_PRIOR)},
        pt.sqrt(family.noise_variance(data["outcome_mean"], dispersion)),
        data["information"],
        parameterization.split_tails,
    )
    penalized, scale = problem.prior.add_to(site)
    return Parameters(
        intercept, unpenalized, penalized, pt.as_tensor(scale), dispersion, site.reported
    )
