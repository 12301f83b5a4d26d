"""Mean-field and full-rank ADVI beside NUTS, under default settings.

python -m benchmarks.advi [--data heart sonar ...] [--prior Horseshoe] [--seeds 3]

`r_sd` and `r_unit` are the correlations of the coefficient means with NUTS', per SD of each column
and in the data's units. `sd_ratio` is the median of the coefficients' posterior SDs over NUTS', and
`sd_least` the smallest. Of several seeds, the table has the worst correlations and the median of
the rest. Times leave out compiling.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.common import load, timed
from pmshrink.priors import PRIORS

METHODS = ["advi", "fullrank_advi"]


def agreement(fit: pms.Fit, exact: pms.Fit) -> dict[str, float]:
    means, exact_means = fit.params.iloc[1:], exact.params.iloc[1:]
    ratios = (fit.bse / exact.bse).iloc[1:]
    return {
        "r_sd": (means * fit.column_sd).corr(exact_means * fit.column_sd),
        "r_unit": means.corr(exact_means),
        "sd_ratio": ratios.median(),
        "sd_least": ratios.min(),
        "elbo": fit.diagnostics["elbo"],
        "elbo_range": np.ptp(fit.diagnostics["final_elbo"]),
        "pareto_k": fit.diagnostics["pareto_k"],
    }


def compare(model: pms.Model, seeds: int, n_jobs: int | None) -> pd.DataFrame:
    fit = partial(model.fit, progress=False, n_jobs=n_jobs)
    with warnings.catch_warnings(action="ignore"):  # these only compile
        fit("nuts", chains=1, draws=10, tune=10)
        fit("advi", chains=1, max_iterations=1)
    seconds, exact = timed(partial(fit, "nuts", seed=0))
    rows = {}
    for method in METHODS:
        fits = [timed(partial(fit, method, seed=seed)) for seed in range(1, seeds + 1)]
        found = pd.DataFrame([agreement(result, exact) | {"seconds": s} for s, result in fits])
        rows[method] = dict(found.median()) | dict(found[["r_sd", "r_unit"]].min())
    return pd.DataFrame(rows | {"nuts": {"seconds": seconds}}).T


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", nargs="+", default=["heart", "diabetes", "bodyfat", "sonar"])
    parser.add_argument("--prior", choices=list(PRIORS), default="RegularizedHorseshoe")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    prior = PRIORS[arguments.prior]()
    tables = {
        name: compare(pms.Model(*load(name), prior=prior), arguments.seeds, arguments.jobs)
        for name in arguments.data
    }
    table = pd.concat(tables)
    decimals = dict.fromkeys(table, 2) | {"r_sd": 4, "r_unit": 4, "elbo": 1}
    print(table.round(decimals).to_string(na_rep=""))


if __name__ == "__main__":
    main()
