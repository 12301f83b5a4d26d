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
from pmshrink.data import BLOCK_EFFECTS
from pmshrink.families import Family, Named, Observations
from pmshrink.inference.block_graph import block_graphs
from pmshrink.inference.parameterization import Parameterization
from pmshrink.inference.pilot import condensed, pilot_fit
from pmshrink.inference.problem import Problem
from pmshrink.priors.site import PriorVariables, Sharing, Site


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
        """List the inputs' arrays in the order of the model's `data_vars`."""
        return [*self.data.values(), *self.constants.values()]


class Variables(NamedTuple):
    """A regression's variables in a PyMC model."""

    intercept: Any
    unpenalized: Any
    prior: PriorVariables
    #: The family's parameters.
    named: Named
    #: The sparse blocks' variables.
    of_blocks: dict[str, Any]

    def by_predictor(self, flat: Any) -> Any:
        """Give a vector that holds one linear predictor after another the intercept's axis."""
        if not self.intercept.ndim:
            return flat
        count = self.intercept.shape[0]
        return flat.reshape((count, flat.shape[0] // count)).T

    def coefficients(self) -> Any:
        """Join the intercept, the unpenalized slopes and the penalized ones (x predictors)."""
        slopes = map(self.by_predictor, [self.unpenalized, self.prior.coefficients])
        return pt.concatenate([self.intercept[None], *slopes])

    def guessed(self) -> dict[str, Any]:
        """Name the variables that have a `Guess`. Each is free, or a function of one that is."""
        direct = self.prior.effects is self.prior.coefficients
        return {
            "intercept": self.intercept,
            "unpenalized": self.unpenalized,
            "penalized" if direct else "scaled": self.prior.effects,
            **self.named,
            **{name: x for name, x in self.of_blocks.items() if name not in BLOCK_EFFECTS},
        }


def structure(problem: Problem, parameterization: Parameterization) -> Hashable:
    """Make a key that is equal for problems that have the same graph."""
    priors = tuple(block.prior.structure for block in problem.shrunk[:1]), _shares(problem)
    kinds = tuple(graph.structure for graph in block_graphs(problem))
    return type(problem.family), priors, kinds, parameterization.split_tails


def _shares(problem: Problem) -> bool:
    """Tell whether there is more to the prior than one tau, and a local scale a coefficient."""
    return len(problem.shrunk) > 1 or any(block.curves is not None for block in problem.shrunk)


def _sharing(problem: Problem) -> dict[str, Any]:
    """Give the data of a site's `Sharing`, for one linear predictor after another."""
    curves, count = problem.curve_of, problem.family.predictors
    is_first = (curves < 0) | (np.diff(curves, prepend=-1) != 0)
    return {
        "block_numbers": np.arange(len(problem.shrunk)),
        "local_blocks": np.tile(problem.block_of[is_first], count),
        "local_owners": np.tile(is_first, count).cumsum() - 1,
    }


def graph_inputs(problem: Problem, parameterization: Parameterization) -> GraphInputs:
    """Compute a problem's data for its graph, and a starting guess for each free variable."""
    family, penalized = problem.family, problem.penalized
    matrix, obs = condensed(family, problem.X, problem.obs)
    pilots = [
        pilot_fit(each, matrix, obs if each is problem else each.obs)
        for each in problem.by_predictor()
    ]
    # Linear predictors x columns. The graph's vectors hold one predictor after another.
    estimates = np.array([pilot.estimate for pilot in pilots])
    precisions = np.array([pilot.information for pilot in pilots])
    plain, shrunk = 1 + np.flatnonzero(~penalized), 1 + np.flatnonzero(penalized)
    graphs, named = block_graphs(problem), pilots[0].named
    for graph in graphs:  # the pilot fit takes the differences between levels for noise
        left = graph.guess.information_left(lambda part: matrix[:, part], matrix.shape[1])
        precisions[:] = graph.guess.weights @ matrix**2 * left
        named = graph.guess.named
    by_block = [block.constants(obs.mass.sum()) for block in problem.shrunk]
    constants: dict[str, Any] = by_block[0] if by_block else {}
    information = precisions[:, shrunk].ravel() * parameterization.centring
    own, order = family.graph_data(obs), np.concatenate([[0], plain, shrunk])
    data: dict[str, Any] = {
        "matrix": matrix.take(order, axis=1),
        **obs.arrays,
        **{name: values for name, (values, _) in own.items()},
        "constant": obs.weights @ family.log_constant(obs) + problem.log_jacobian,
        "noise_statistic": problem.noise_statistic,
        "intercept_mean": problem.intercept_mean,
        "intercept_sd": problem.unpenalized_sd,
        "unpenalized_sd": np.full(len(pilots) * len(plain), problem.unpenalized_sd),
        "sigma_scale": problem.sigma_scale,
        "information": information,
    }
    dims = {"unpenalized_sd": "unpenalized_column", "information": "penalized_column"}
    dims |= {name: dim for name, (_, dim) in own.items() if dim}
    if _shares(problem):
        constants = {name: [own[name] for own in by_block] for name in constants}
        data |= _sharing(problem)
        dims |= {"block_numbers": "block", "local_blocks": "local_scale"}
    if family.axis.is_relative:
        estimates -= estimates.mean(axis=0)
        dims["intercept_mean"] = "class"
        data |= _pins(problem, precisions.sum(axis=0)[order])

    sd = 1 / np.sqrt(precisions + problem.unpenalized_sd**-2)
    guesses = {
        "intercept": Guess(estimates[:, 0], sd[:, 0]),
        "unpenalized": Guess(estimates[:, plain].ravel(), sd[:, plain].ravel()),
        "penalized": Guess(estimates[:, shrunk].ravel(), sd[:, shrunk].ravel()),
        "scaled": Guess(estimates[:, shrunk].ravel() * np.sqrt(information), 1.0),
    }
    for each in family.parameters:
        guesses[each.name] = Guess(each.unconstrained(named[each.name]), 0.5)
    for graph in graphs:
        data, dims = data | graph.data(order), dims | graph.dims
        changes = estimates - np.outer(problem.intercept_mean, order == 0)
        guesses |= {name: Guess(*x) for name, x in graph.starts(changes).items()}
    return GraphInputs(
        data={name: np.asarray(value, float) for name, value in data.items()},
        constants={name: np.asarray(constants[name], float) for name in sorted(constants)},
        dims=dims,
        lengths={dim: len(data[name]) for name, dim in dims.items()},
        guesses=guesses,
    )


def _pins(problem: Problem, information: Floats) -> dict[str, Any]:
    """Give each coefficient's mean over the classes a precision, as the data say nothing of it.

    Under equal normal priors or flat ones that mean is independent of the contrasts, so this
    changes none of them. It makes a flat prior proper, and spares a sampler a long thin ridge.
    """
    free, variance = 1 + np.sum(~problem.penalized), problem.unpenalized_sd**2
    pins = information.copy()
    pins[free:] *= not all(block.prior.is_proper for block in problem.shrunk)
    # What keeps the whole prior a density.
    constant = np.log1p(pins[:free] * variance / problem.family.predictors).sum() / 2
    return {"pins": pins, "pins_constant": constant}


def build_graph(
    problem: Problem, parameterization: Parameterization, inputs: GraphInputs
) -> tuple[pm.Model, Variables]:
    """Build the PyMC model of a problem's structure, with placeholders for its inputs."""

    def blank(name: str, like: Floats) -> Any:
        return pm.Data(name, np.ones((2,) * like.ndim), dims=inputs.dims.get(name))

    with pm.Model(model=None, check_bounds=False) as model:
        data = {name: blank(name, value) for name, value in inputs.data.items()}
        constants = {name: blank(f"prior_{name}", x) for name, x in inputs.constants.items()}
        added = add_variables(problem, parameterization, data, constants, rename={})
        obs = Observations(**{name: data[name] for name in problem.obs.arrays})
        coefficients = added.coefficients()
        eta = data["matrix"] @ coefficients
        pin_class_means(coefficients, data)
        if not problem.family.axis.is_relative:
            eta += obs.offset
        for graph in block_graphs(problem):
            eta += graph.by_row(data, added.of_blocks)
        kernel = problem.family.log_kernel(obs, eta, {**data, **added.named})
        pm.Potential("likelihood", (obs.weights * kernel).sum() + data["constant"])
    return model, added


def pin_class_means(coefficients: Any, data: Mapping[str, Any]) -> None:
    """Add the prior of `_pins` to the enclosing model, if its data have one."""
    if "pins" in data:
        squares = (data["pins"] * coefficients.mean(axis=1) ** 2).sum()
        pm.Potential("class_means", data["pins_constant"] - squares / 2)


def flat_names(names: np.ndarray, family: Family) -> list[str]:
    """Name the entries of a vector that holds these columns for one predictor after another."""
    return [f"{name} ({label})" for label in family.axis.labels for name in names] or list(names)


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
    intercept = pm.Normal(
        label("intercept"),
        data["intercept_mean"],
        data["intercept_sd"],
        dims=family.axis.dims or None,
    )
    unpenalized, prior = nothing, PriorVariables(nothing, nothing, None, [], {})
    if "unpenalized_column" in pm.modelcontext(None).dim_lengths:
        unpenalized = pm.Normal(
            label("unpenalized"), 0.0, data["unpenalized_sd"], dims="unpenalized_column"
        )
    named = {p.name: p.add_prior(label(p.name), data) for p in family.parameters}
    if problem.shrunk:
        sharing = None
        if _shares(problem):
            sharing = Sharing(
                *(pt.cast(data[x], "int64") for x in ("local_blocks", "local_owners"))
            )
            constants = {name: pt.as_tensor(value) for name, value in constants.items()}
        noise = pt.sqrt(family.noise_variance(data["noise_statistic"], named))
        dims, split = ("penalized_column",), parameterization.split_tails
        site = Site(label("beta"), dims, constants, noise, data["information"], split, sharing)
        prior = site.fill(problem.shrunk[0].prior.add_to)
    added = Variables(intercept, unpenalized, prior, named, {})
    for graph in block_graphs(problem):
        added.of_blocks.update(graph.add(data, added.coefficients(), added.by_predictor, label))
    return added
