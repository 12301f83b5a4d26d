"""The PyMC model that users get: the same priors, named columns and an observed outcome."""

import numpy as np
import pymc as pm

from pmshrink.inference.graph import add_variables, graph_inputs
from pmshrink.inference.parameterization import PARAMETERIZATIONS
from pmshrink.inference.specification import Specification


def user_model(model: Specification) -> pm.Model:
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
        scaled = [each.name for each in family.parameters if each.in_outcome_units]
        rename |= {name: f"{name}_standardized" for name in scaled}
    parameterization = PARAMETERIZATIONS["blended"]
    inputs = graph_inputs(problem, parameterization)
    coords |= {dim: np.arange(size) for dim, size in inputs.lengths.items() if dim not in coords}

    with pm.Model(coords={k: v for k, v in coords.items() if len(v)}, model=None) as built:
        added = add_variables(problem, parameterization, inputs.data, inputs.constants, rename)
        intercept, own = family.levelled(added.intercept, added.named)
        named = {
            name: built[name] if name in built.named_vars else pm.Deterministic(name, value)
            for name, value in family.rescaled(own, units.outcome).items()
        }
        level = units.shift + units.outcome * intercept
        obs = dataset.obs.take(rows)
        eta = level + pm.Data("offset", obs.offset, dims="row")
        if len(columns):
            both = pm.math.concatenate([added.unpenalized, added.prior.coefficients])
            order = np.argsort(np.argsort(problem.penalized, kind="stable"))
            recipes = units.recipes[model.sampled].tocoo()
            shares = both[order[recipes.col]] * (units.outcome * recipes.data)
            slopes = pm.math.zeros(len(columns))[recipes.row].inc(shares)
            centres = units.centres[model.sampled]
            slopes = pm.Deterministic("coefficients", slopes, dims="coefficient")
            X = pm.Data("X", dataset.X[rows][:, model.sampled], dims=("row", "coefficient"))
            eta += (X - centres) @ slopes
            level -= pm.math.dot(centres, slopes)
        if family.has_intercept:
            pm.Deterministic("Intercept", level)
        family.observe(obs, eta, named)
    return built
