"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in chunks of rows."""

from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, chunks
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.progress import progress_bar
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.inference_data import row_coordinates
from pmshrink.validation.importance import HIGH_LEVERAGE, LeftOutRows
from pmshrink.validation.psis import reliable_k
from pmshrink.validation.scores import equal_log_weights, log_average

APPROXIMATE_WARNING = (
    "This fit's draws only approximate the posterior, so leave-one-out by importance sampling "
    "can be wrong whatever its Pareto k values. Use evaluate(), which refits in folds, or fit "
    'with method="nuts".'
)


@whole_imports()
def leave_one_out(
    dataset: Dataset, parameters: ParameterDraws, progress: bool
) -> tuple[Any, str | None]:
    """Compute ArviZ's result, and the text of a warning if it is unreliable."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    weights, draws, count = dataset.weights, len(parameters), len(dataset.obs)
    parameters, cells = parameters.anchored(dataset.family), draws * dataset.family.width
    units, rows, per_unit = weights.unit_rows(), np.flatnonzero(weights.values), weights.per_unit
    (elpd, in_sample, pareto_k), high_leverage = np.zeros((3, count)), np.zeros(count, bool)
    with progress_bar("Leaving out rows", len(rows), progress) as advance:
        for part in chunks(len(rows), max(cells, dataset.X.shape[1])):
            at = rows[part]
            eta = parameters.eta(dataset.X[at], dataset.obs.take(at))
            left_out = LeftOutRows(dataset, at, eta, parameters.named)
            pareto_k[at], high_leverage[at] = left_out.pareto_k, left_out.high_leverage
            elpd[at] = log_average(left_out.log_density, left_out.log_weights)
            in_sample[at] = log_average(left_out.log_density, equal_log_weights(draws))
            advance(len(at))

    coords = row_coordinates(dataset, units)
    elpd_i, p_loo_i, k_i = (
        xr.DataArray(values[units], coords, dims="row", name="y")
        for values in (per_unit * elpd, per_unit * (in_sample - elpd), pareto_k)
    )
    (total,), (error,) = weights.total(elpd[:, None])
    good_k = reliable_k(draws)
    warning = _warning(pareto_k[units] > good_k, good_k, dataset.index[high_leverage])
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
