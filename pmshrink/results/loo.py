"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from pmshrink.arrays import Floats, Ints, blocks
from pmshrink.design import Dataset
from pmshrink.interrupts import whole_imports
from pmshrink.progress import progress_bar
from pmshrink.psis import reliable_k, smoothed_weights
from pmshrink.results.training_rows import row_coordinates

APPROXIMATE_WARNING = (
    "This fit's draws only approximate the posterior, so leave-one-out by importance sampling "
    "can be wrong whatever its Pareto k values. Use evaluate(), which refits in folds, or fit "
    'with method="nuts".'
)


@whole_imports()
def leave_one_out(
    dataset: Dataset, log_likelihood: Callable[[Ints], Floats], draws: int, progress: bool
) -> Any:
    """ArviZ's result, from `log_likelihood(rows)`: rows x draws, for one copy of each row."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    weights = dataset.weights
    units, rows, per_unit = weights.unit_rows(), np.flatnonzero(weights.values), weights.per_unit
    elpd, in_sample, pareto_k = np.zeros((3, len(dataset.obs)))
    with progress_bar("Leaving out rows", len(rows), progress) as advance:
        for part in blocks(len(rows), max(draws, dataset.X.shape[1])):
            at = rows[part]
            log_lik = log_likelihood(at)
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
    return ELPDDataLOO(
        elpd=float(total),
        se=float(error),
        p=float(p_loo_i.values.sum()),
        n_samples=draws,
        n_data_points=len(units),
        scale="log",
        warning=bool(np.any(pareto_k > good_k)),
        good_k=good_k,
        elpd_i=elpd_i,
        p_loo_i=p_loo_i,
        pareto_k=k_i,
    )


def unreliable_warning(result: Any) -> str:
    count = int((result.pareto_k > result.good_k).sum())
    return (
        f"{count:,} of {result.n_data_points:,} observations have a Pareto k above "
        f"{result.good_k:.2f}, so this estimate is unreliable, and likely too hopeful. "
        "The result's pareto_k shows which. Use evaluate(), which refits."
    )
