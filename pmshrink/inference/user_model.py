"""The PyMC model that users get: the same priors, named columns and an observed outcome."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm

from pmshrink.families import Family, Observations
from pmshrink.inference.graph import add_parameters, graph_inputs
from pmshrink.inference.parameterization import PARAMETERIZATIONS

if TYPE_CHECKING:
    from pmshrink.model import Model


def user_model(model: "Model") -> pm.Model:
    problem, units, dataset = model.problem, model.units, model.dataset
    family, rows = problem.family, np.flatnonzero(dataset.obs.mass > 0)
    columns = np.array(dataset.design.column_names, dtype=object)[model.sampled]
    labels = dataset.index[rows]
    coords = {
        # PyMC turns coords into tuples, and ArviZ takes a tuple of tuples for a matrix.
        "row": labels if labels.nlevels == 1 else [str(label) for label in labels],
        "coefficient": columns,
        "unpenalized_column": model.prior_columns.names[~problem.penalized],
        "penalized_column": model.prior_columns.names[problem.penalized],
    }
    rename = {"intercept": "intercept_standardized", "unpenalized": "unpenalized_standardized"}
    if model.standardize:
        rename["beta"] = "beta_standardized"
        if family.dispersion_in_outcome_units:
            rename[str(family.dispersion_name)] = f"{family.dispersion_name}_standardized"
    parameterization = PARAMETERIZATIONS["blended"]
    constants = graph_inputs(problem, parameterization).data

    with pm.Model(coords={k: v for k, v in coords.items() if len(v)}, model=None) as built:
        parameters = add_parameters(problem, parameterization, constants, rename)
        dispersion = parameters.dispersion
        if family.dispersion_name in rename:
            dispersion = pm.Deterministic(family.dispersion_name, dispersion * units.outcome)
        level = units.shift + units.outcome * parameters.intercept
        obs = dataset.obs.take(rows)
        eta = level + pm.Data("offset", obs.offset, dims="row")
        if len(columns):
            both = pm.math.concatenate([parameters.unpenalized, parameters.penalized])
            order = np.argsort(np.argsort(problem.penalized, kind="stable"))
            recipes = units.recipes[model.sampled].tocoo()
            shares = both[order[recipes.col]] * (units.outcome * recipes.data)
            slopes = pm.math.zeros(len(columns))[recipes.row].inc(shares)
            centres = units.centres[model.sampled]
            slopes = pm.Deterministic("coefficients", slopes, dims="coefficient")
            X = pm.Data("X", dataset.X[rows][:, model.sampled], dims=("row", "coefficient"))
            eta += (X - centres) @ slopes
            level -= pm.math.dot(centres, slopes)
        pm.Deterministic("Intercept", level)
        _observe(family, eta, dispersion, obs)
    return built


def _observe(family: Family, eta: Any, dispersion: Any, obs: Observations) -> None:
    trials = pm.Data("trials", obs.trials.astype(np.int64), dims="row")
    kind, arguments = family.distribution(eta, dispersion, trials)
    if np.all(obs.weights == 1):
        kind("y", **arguments, observed=obs.y, dims="row")
        return

    def one_copy(weights: Any, *values_and_size: Any) -> Any:
        *values, size = values_and_size
        return kind.dist(**dict(zip(arguments, values, strict=True)), size=size)

    def weighted_logp(y: Any, weights: Any, *values: Any) -> Any:
        return weights * pm.logp(one_copy(weights, *values, None), y)

    pm.CustomDist(
        "y",
        pm.Data("weights", obs.weights, dims="row"),
        *arguments.values(),
        dist=one_copy,
        logp=weighted_logp,
        dtype=kind.dist(**arguments).dtype,
        observed=obs.y,
        dims="row",
    )
