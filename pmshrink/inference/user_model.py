"""The PyMC model that users get: the same priors, named columns and an observed outcome."""

import numpy as np
import pymc as pm

from pmshrink.data import BLOCK_SCALES
from pmshrink.families.parameters import rescaled
from pmshrink.inference.block_graph import block_graphs
from pmshrink.inference.graph import add_variables, flat_names, graph_inputs, pin_class_means
from pmshrink.inference.parameterization import PARAMETERIZATIONS
from pmshrink.inference.specification import Specification


def user_model(model: Specification) -> pm.Model:
    """Build the PyMC model behind `Model.pymc_model`, with its results in the user's units."""
    problem, units, dataset = model.problem, model.units, model.dataset
    family, rows = problem.family, np.flatnonzero(dataset.obs.mass > 0)
    columns = np.array(dataset.design.column_names, dtype=object)[model.sampled]
    labels = dataset.index[rows]
    coords = {
        # PyMC turns coords into tuples, and ArviZ takes a tuple of tuples for a matrix.
        "row": labels if labels.nlevels == 1 else [str(label) for label in labels],
        "coefficient": columns,
        "unpenalized_column": flat_names(model.prior_columns.names[~problem.penalized], family),
        "penalized_column": flat_names(model.prior_columns.names[problem.penalized], family),
        "class": family.classes,
    }
    for block in problem.obs.blocks:
        coords |= block.coordinates
    rename = {"intercept": "intercept_standardized", "unpenalized": "unpenalized_standardized"}
    if model.standardize:
        rename["beta"] = "beta_standardized"
        scaled = [each.name for each in family.parameters if each.in_outcome_units]
        rename |= {name: f"{name}_standardized" for name in scaled}
    if model.standardize or dataset.design.sloped_terms:
        rename |= {name: f"{name}_standardized" for name in BLOCK_SCALES}
    parameterization = PARAMETERIZATIONS["blended"]
    inputs = graph_inputs(problem, parameterization)
    if "block" in inputs.lengths:
        coords["block"] = [block.name for block in problem.shrunk]
    coords |= {dim: np.arange(size) for dim, size in inputs.lengths.items() if dim not in coords}

    with pm.Model(coords={k: v for k, v in coords.items() if len(v)}, model=None) as built:
        added = add_variables(problem, parameterization, inputs.data, inputs.constants, rename)
        coefficients = added.coefficients()
        if not model.prior.is_proper:
            pin_class_means(coefficients, inputs.data)
        coefficients = family.axis.centred(coefficients)
        intercept, own = family.intercept_rule.while_centred(coefficients[0], added.named)
        level = units.shift + units.outcome * intercept
        own = rescaled(family.parameters, own, units.outcome)
        obs, dims = dataset.obs.take(rows), family.axis.dims
        each = (slice(None), *[None] * len(dims))  # the same for each linear predictor
        eta = level + pm.Data("offset", obs.offset, dims="row")[each]
        if len(columns):
            order = 1 + np.argsort(np.argsort(problem.penalized, kind="stable"))
            recipes = units.recipes[model.sampled].tocoo()
            shares = coefficients[order[recipes.col]]
            shares *= units.outcome * recipes.data[each]
            slopes = pm.math.zeros((len(columns), *family.axis.shape))[recipes.row].inc(shares)
            centres = units.centres[model.sampled]
            slopes = pm.Deterministic("coefficients", slopes, dims=("coefficient", *dims))
            X = pm.Data("X", dataset.X[rows][:, model.sampled], dims=("row", "coefficient"))
            eta += (X - centres) @ slopes
            level -= pm.math.dot(centres, slopes)
        for graph, block, basis in zip(block_graphs(problem), obs.blocks, units.bases, strict=True):
            eta += graph.report(inputs.data, added.of_blocks, block.values, units.outcome * basis)
        if family.has_intercept:
            pm.Deterministic("Intercept", level, dims=dims or None)
        # The outcome must depend on the named variables, or pm.do would pass them by.
        reported, own = family.intercept_rule.reported(level, own)
        named = {
            name: value if name in built.named_vars else pm.Deterministic(name, value)
            for name, value in own.items()
        }
        family.observe(obs, eta if reported is level else eta + (reported - level), named)
    return built
