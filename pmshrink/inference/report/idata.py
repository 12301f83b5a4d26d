"""A fit as an ArviZ `DataTree`."""

from typing import TYPE_CHECKING

import numpy as np

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.memory import require_memory
from pmshrink.families import Observations
from pmshrink.inference.problem import Posterior
from pmshrink.inference.report.shrinkage import kappa_chunks, summed_variances
from pmshrink.inference.specification import OWN_OUTCOME, Specification
from pmshrink.results import inference_data
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.inference_data import SAMPLE_DIMS, Variables

if TYPE_CHECKING:
    import xarray as xr

_UNITLESS_SCALES = {"R2"}


def scale_name(model: Specification, scale: str) -> str:
    """Name one of the prior's scales for ArviZ. The name says if it is a standardized one."""
    is_unitless = scale.split("_")[0] in _UNITLESS_SCALES  # each cause's has its number added
    return f"{scale}_standardized" if model.standardize and not is_unitless else scale


def fit_tree(
    model: Specification,
    posterior: Posterior,
    draws: ParameterDraws,
    *,
    log_likelihood: bool,
    posterior_predictive: bool,
    rng: np.random.Generator,
) -> "xr.DataTree":
    """Make a fit's tree: its draws, its statistics, its outcome and any pointwise draws."""
    if log_likelihood:
        model.refuse_imputed("log_likelihood", OWN_OUTCOME)
    dataset, family, shape = model.imputed(posterior), model.family, posterior.variances.shape[:2]
    rows = np.flatnonzero(dataset.obs.weights > 0)
    obs = dataset.obs.take(rows)
    pointwise: dict[str, Floats] = {}
    if log_likelihood or posterior_predictive:
        # ArviZ knows no weights, so its checks get a row for each copy.
        rows = dataset.weights.unit_rows()
        require_memory(
            (log_likelihood + 2 * posterior_predictive) * len(rows) * len(draws),
            f"Keeping {len(draws):,} draws for each of {len(rows):,} observations",
            "Use loo(), log_density() or predict_interval(), which work in chunks.",
        )
        obs = dataset.obs.take(rows).reweighted(dataset.weights.per_unit[rows])
        wanted = {"log_likelihood": log_likelihood, "posterior_predictive": posterior_predictive}
        pointwise = {name: np.empty((*shape, len(rows))) for name in wanted if wanted[name]}
        for part in chunks(len(rows), max(len(draws) * family.width, dataset.X.shape[1])):
            block, eta = obs.for_draws(part), draws.eta(dataset.X[rows[part]], obs.take(part))
            if log_likelihood:
                values = block.weights * family.log_density(block, eta, draws.named)
                pointwise["log_likelihood"][..., part] = posterior.by_chain(values.T)
            if posterior_predictive:
                values = family.for_rows(block).sample(eta, draws.named, block.trials, rng)
                pointwise["posterior_predictive"][..., part] = posterior.by_chain(values.T)

    y: np.ndarray = obs.as_given["y"]
    # ArviZ takes an outcome for discrete by its type.
    if posterior_predictive and _whole(y) and _whole(pointwise["posterior_predictive"]):
        y = y.astype(np.int64)
        pointwise["posterior_predictive"] = pointwise["posterior_predictive"].astype(np.int64)

    stats: Variables = {name: (SAMPLE_DIMS, x.copy()) for name, x in posterior.stats.items()}
    groups: dict[str, Variables] = {
        "posterior": _posterior_variables(model, posterior, draws),
        "sample_stats": stats,
        # Always "y": the user's name could hold a slash, which NetCDF refuses, or be a dimension's.
        "observed_data": {"y": (("row",), y)},
    }
    if constants := _constant_data(obs):
        groups["constant_data"] = constants
    for group, values in pointwise.items():
        groups[group] = {"y": ((*SAMPLE_DIMS, "row"), values)}
    names = np.array(dataset.design.column_names, dtype=object)
    coords = inference_data.parameter_coordinates(dataset.design, family)
    coords["penalized_column"] = "penalized_column", names[model.prior_columns.shrunk[0]]
    return inference_data.data_tree(groups, coords | inference_data.row_coordinates(dataset, rows))


def _posterior_variables(
    model: Specification, posterior: Posterior, draws: ParameterDraws
) -> Variables:
    shape = posterior.variances.shape[:2]

    variables = inference_data.reported_variables(model.family, draws, shape[0])
    for scale, values in posterior.scales.items():
        variables[scale_name(model, scale)] = (SAMPLE_DIMS, values.copy())
    # A flat prior has no variances to show, and shrinks nothing.
    if np.isfinite(posterior.variances).any():
        _, owners = model.prior_columns.shrunk
        kappa = np.empty((*shape, owners.shape[0]))
        for part, values in kappa_chunks(model.problem, posterior, owners):
            kappa[..., part] = values
        dims = (*SAMPLE_DIMS, "penalized_column")
        variables["kappa"] = (dims, kappa)
        sds = np.sqrt(summed_variances(posterior.variances, owners))
        variables[scale_name(model, "prior_sd")] = dims, sds
    return variables


def _constant_data(obs: Observations) -> Variables:
    columns = [("weights", obs.weights, 1), ("offset", obs.offset, 0), ("trials", obs.trials, 1)]
    kept = {name: values for name, values, usual in columns if np.any(values != usual)}
    kept |= {name: values for name, values in obs.as_given.items() if name != "y"}
    return {name: (("row",), values) for name, values in kept.items()}


def _whole(values: Floats) -> bool:
    """Tell whether every value is a whole number that a double holds exactly."""
    flat = values.reshape(-1)
    return all(
        np.all((flat[part] == np.round(flat[part])) & (np.abs(flat[part]) < 2**53))
        for part in chunks(flat.size, 1)
    )
