"""The worst effective sample size per second of waiting: Gibbs beside NUTS, both at defaults.

Each fit has a fresh process, and its time runs from before `import pmshrink` until `fit` returns.
PyTensor's cache on disk is left as it is. Name data sets to run only those.
"""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from benchmarks.common import load, timed

#: The gain over NUTS that the project aims at.
TARGETS = {"heart": 10, "diabetes": 10, "bodyfat": 10, "ovarian": 5, "riboflavin": 100}
SELECTED = "riboflavin"


def measure(name: str, method: str, seed: int) -> dict[str, float]:
    X, y = load(name)
    start = time.perf_counter()
    import pmshrink as pms

    with warnings.catch_warnings(record=True) as caught:
        fit = pms.Model(X, y).fit(method, seed=seed, progress=False)
    seconds, found = time.perf_counter() - start, fit.diagnostics
    ess = min(found["min_ess_bulk"], found["min_ess_tail"])
    row = {
        "seconds": seconds,
        "max R-hat": found["max_rhat"],
        "min ESS": ess,
        "ESS/s": ess / seconds,
        "warnings": len(caught),
        "sweeps/draw": found.get("thin", float("nan")),
    }
    if name == SELECTED and method == "gibbs":
        # A new Fit, so that select pays for the diagnostics that were just read.
        state = {"method": fit.method, "settings": fit.settings, "options": fit.options}
        fresh = pms.Fit(fit.model, fit.posterior, **state)
        row["select seconds"] = timed(lambda: pms.select(fresh, seed=seed, progress=False))[0]
    return row


def in_fresh_process(name: str, method: str, seed: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, method, seed).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-nuts", action="store_true", help="run Gibbs alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TARGETS):
        parser.error(f"unknown data sets: {', '.join(sorted(unknown))}")

    methods = ["gibbs"] if arguments.no_nuts else ["gibbs", "nuts"]
    for name in arguments.names or TARGETS:
        rows = {method: in_fresh_process(name, method, arguments.seed) for method in methods}
        table = pd.DataFrame(rows).T.rename_axis(columns=name)
        print(table.to_string(float_format="{:.4g}".format, na_rep=""))
        if "nuts" in rows:
            gibbs, nuts = rows["gibbs"], rows["nuts"]
            gain = gibbs["ESS/s"] / nuts["ESS/s"]
            print(f"Worst ESS per second: {gain:,.1f}x NUTS (target {TARGETS[name]}x)")
            if name == SELECTED:
                total = gibbs["seconds"] + gibbs["select seconds"]
                print(
                    f"Fit and validated selection: {total:.0f} s; NUTS fit: {nuts['seconds']:.0f} s"
                )
        print(flush=True)


if __name__ == "__main__":
    main()
