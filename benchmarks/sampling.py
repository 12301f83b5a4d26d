"""How well NUTS samples under its defaults, and what many rows cost a Gaussian model.

`--compare` also runs the other parameterizations, and the non-centred one at a higher target.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.common import load, timed
from pmshrink.inference.convergence import SamplingWarning
from pmshrink.inference.nuts.method import Options
from pmshrink.inference.parameterization import PARAMETERIZATIONS

DATA_SETS = ["heart", "bodyfat", "sonar", "diabetes"]


def measure(model: pms.Model, seed: int, draws: int, **options: object) -> dict[str, float]:
    """One core's time for a fit, compiling left out, and the fit's diagnostics."""
    seconds, fit = timed(
        lambda: model.fit(
            "nuts", draws=draws, tune=draws, seed=seed, progress=False, n_jobs=1, **options
        )
    )
    found = fit.diagnostics
    return {
        "seconds": seconds,
        "steps per draw": fit.posterior.stats["n_steps"].mean(),
        "divergences": found["divergences"],
        "R-hat": found["max_rhat"],
        "bulk ESS": found["min_ess_bulk"],
        "tail ESS": found["min_ess_tail"],
    }


def real_data(names: list[str], seeds: int, draws: int, compare: bool) -> pd.DataFrame:
    """The worst diagnostics over the seeds, and the mean cost."""
    settings = [(Options.parameterization, Options.target_accept)]
    if compare:
        settings += [(name, Options.target_accept) for name in PARAMETERIZATIONS]
        settings += [("non_centred", 0.99)]
    rows = {}
    for name in names:
        model = pms.Model(*load(name))
        for parameterization, target in dict.fromkeys(settings):
            options = {"parameterization": parameterization, "target_accept": target}
            measure(model, 0, 5, **options)  # compiles
            runs = pd.DataFrame(measure(model, seed, draws, **options) for seed in range(seeds))
            rows[name, parameterization, target] = runs.agg(
                dict(zip(runs, ["mean", "mean", "max", "max", "min", "min"], strict=True))
            )
    return pd.DataFrame(rows).T.rename_axis(["data", "parameterization", "target"])


def many_rows(sizes: list[int], columns: int, draws: int) -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), {}
    for size in sizes:
        X = rng.normal(size=(size, columns))
        y = 40 + X[:, :5] @ [-2, 3, 4, 1, 0.25] + 5 * rng.normal(size=size)
        measure(pms.Model(X[:50, :5], y[:50]), 0, 5)  # compiles
        set_up, model = timed(lambda X=X, y=y: pms.Model(X, y))
        rows[size] = {"set-up seconds": set_up} | measure(model, 0, draws)
    return pd.DataFrame(rows).T.rename_axis(f"rows x {columns}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--data", nargs="*", default=DATA_SETS)
    parser.add_argument("--rows", nargs="*", type=int, default=[2_000, 200_000])
    parser.add_argument("--columns", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=1000, help="per chain, and as many to warm up")
    given = parser.parse_args()
    warnings.simplefilter("ignore", SamplingWarning)
    digits = {"seconds": 1, "set-up seconds": 1, "steps per draw": 0, "R-hat": 3}
    digits |= {"bulk ESS": 0, "tail ESS": 0}

    def show(table: pd.DataFrame) -> None:
        print(table.round(digits).to_string(float_format="{:g}".format), end="\n\n", flush=True)

    if given.data:
        show(real_data(given.data, given.seeds, given.draws, given.compare))
    if given.rows:
        show(many_rows(given.rows, given.columns, given.draws))


if __name__ == "__main__":
    main()
