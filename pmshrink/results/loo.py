"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks of rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pmshrink._base.arrays import Bools, blocks
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.progress import progress_bar
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.training_rows import row_coordinates
from pmshrink.validation.psis import HIGH_LEVERAGE, leverage, reliable_k, smoothed_weights

APPROXIMATE_WARNING = (
    "This fit's draws only approximate the posterior, so leave-one-out by importance sampling "
    "can be wrong whatever its Pareto k values. Use evaluate(), which refits in folds, or fit "
    'with method="nuts".'
)


@whole_imports()
def leave_one_out(
    dataset: Dataset,
    parameters: ParameterDraws,
    progress: bool,
) -> tuple[Any, str | None]:
    """ArviZ's result, and a warning if it is unreliable."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    family, obs, weights, draws = dataset.family, dataset.obs, dataset.weights, len(parameters)
    units, rows, per_unit = weights.unit_rows(), np.flatnonzero(weights.values), weights.per_unit
    elpd, in_sample, pareto_k, leverages = np.zeros((4, len(obs)))
    with progress_bar("Leaving out rows", len(rows), progress) as advance:
        for part in blocks(len(rows), max(draws, dataset.X.shape[1])):
            at = rows[part]
            eta = parameters.eta(dataset.X[at], obs.offset[at])
            log_lik = family.log_density(obs.for_draws(at), eta, parameters.named)
            leverages[at] = leverage(family, eta, parameters.named, per_unit[at] * obs.trials[at])
            log_weights, pareto_k[at] = smoothed_weights(per_unit[at, None] * log_lik)
            elpd[at] = logsumexp(log_weights + log_lik, axis=1)
            in_sample[at] = logsumexp(log_lik, axis=1) - np.log(draws)
            advance(len(log_lik))

    coords = row_coordinates(dataset, units)
    elpd_i, p_loo_i, k_i = (
        xr.DataArray(values[units], coords, dims="row", name="y")
        for values in (per_unit * elpd, per_unit * (in_sample - elpd), pareto_k)
    )
    (total,), (error,) = weights.total(elpd[:, None])
    good_k = reliable_k(draws)
    warning = _warning(pareto_k[units] > good_k, good_k, dataset.index[leverages > HIGH_LEVERAGE])
    result = ELPDDataLOO(
        elpd=float(total),
        se=float(error),
        p=float(p_loo_i.values.sum()),
        n_samples=draws,
        n_data_points=len(units),
        scale="log",
        warning=warning is not None,
        good_k=good_k,
        elpd_i=elpd_i,
        p_loo_i=p_loo_i,
        pareto_k=k_i,
    )
    return result, warning


def _warning(high_k: Bools, good_k: float, high_leverage: pd.Index) -> str | None:
    found = []
    if high_k.any():
        found.append(
            f"{high_k.sum():,} of {len(high_k):,} observations have a Pareto k above "
            f"{good_k:.2f}; the result's pareto_k shows which."
        )
    if len(high_leverage):
        found.append(
            f"The leverage is above {HIGH_LEVERAGE} in row {listed(high_leverage)}. Such a row "
            "all but decides its own fit, whatever its Pareto k."
        )
    advice = "So this estimate is unreliable, and likely too hopeful. Use evaluate(), which refits."
    return " ".join([*found, advice]) if found else None
