"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from pmshrink.arrays import Floats, Ints, blocks
from pmshrink.design import Dataset
from pmshrink.progress import progress_bar
from pmshrink.psis import reliable_k, smoothed_weights
from pmshrink.results.training_rows import HoldOuts, row_coordinates

APPROXIMATE_WARNING = (
    "This fit's draws only approximate the posterior, so leave-one-out by importance sampling "
    "can be wrong whatever its Pareto k values. Use evaluate(), which refits in folds, or fit "
    'with method="nuts".'
)


def leave_one_out(
    dataset: Dataset, log_likelihood: Callable[[Ints], Floats], draws: int, progress: bool
) -> Any:
    """ArviZ's result, from `log_likelihood(rows)`: rows x draws, for one copy of each row."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    held = HoldOuts.of(dataset.obs.weights)
    elpd, in_sample, pareto_k = np.empty((3, len(held.rows)))
    with progress_bar("Leaving out rows", len(held.rows), progress) as advance:
        for part in blocks(len(held.rows), max(draws, dataset.X.shape[1])):
            log_lik, weights = log_likelihood(held.rows[part]), held.weights[part]
            log_weights, pareto_k[part] = smoothed_weights(weights[:, None] * log_lik)
            elpd[part] = weights * logsumexp(log_weights + log_lik, axis=1)
            in_sample[part] = weights * (logsumexp(log_lik, axis=1) - np.log(draws))
            advance(len(log_lik))

    coords = row_coordinates(dataset, held.positions)
    elpd_i, p_loo_i, k_i = (
        xr.DataArray(np.repeat(values, held.copies), coords, dims="row", name="y")
        for values in (elpd, in_sample - elpd, pareto_k)
    )
    good_k = reliable_k(draws)
    return ELPDDataLOO(
        elpd=float(elpd_i.values.sum()),
        se=float(np.sqrt(len(held) * elpd_i.values.var(ddof=1))),
        p=float(p_loo_i.values.sum()),
        n_samples=draws,
        n_data_points=len(held),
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
