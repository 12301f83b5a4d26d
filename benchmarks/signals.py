"""Signals and stand-ins: `python -m benchmarks.signals [sets] [time]`.

sets: twenty simulations of each outcome, of 120 rows and 600 columns in blocks of ten that
correlate at 0.95, with four effects or none. SuSiE (r-cran-susier) gets the linear ones too.
time: both searches, `signals` and `stand_ins`; and how often riboflavin's folds agree.
"""

import sys
import warnings

import joblib
import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.common import median_time, timed
from benchmarks.problems import simulate
from benchmarks.rivals import susie
from benchmarks.studies import Split, modules, outcome, real

SIMULATIONS, ROWS, COLUMNS, EFFECTS = 20, 120, 600, np.array([1.0, -0.8, 0.6, -0.5])
#: A binary outcome says less, so its effects are larger.
STRENGTHS = {"gaussian": 1.0, "binomial": 2.0, "survival": 1.2}
QUIET = {"seed": 1, "progress": False}


def simulation(family: str, has_effects: bool, seed: int) -> list[dict[str, object]]:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([14, seed, len(family), has_effects, int(STRENGTHS[family] * 10)])
    X = modules(ROWS, COLUMNS, 10, 0.95, rng)
    true = X.columns[10 * rng.choice(COLUMNS // 10, 4, replace=False) + rng.choice(10, 4)]
    y = outcome(family, X[true].to_numpy() @ EFFECTS * STRENGTHS[family] * has_effects, rng)
    signals = Split(family, X, y, X, y).model().fit(n_jobs=1, **QUIET).signals()
    found = {"pmshrink": [set(terms) for _, terms in signals.groupby("signal")["term"]]}
    if family == "gaussian":
        found["SuSiE"] = susie(X, y)
    return [
        {
            "setting": (family, "effects" if has_effects else "noise", method),
            "runs without a set": not sets,
            "sets": len(sets),
            "true sets": has_effects * sum(not each.isdisjoint(true) for each in sets),
            "members": sum(map(len, sets)),
        }
        for method, sets in found.items()
    ]


def sets() -> None:
    runs = joblib.Parallel(-1)(
        joblib.delayed(simulation)(family, has_effects, seed)
        for family in STRENGTHS
        for has_effects in (True, False)
        for seed in range(SIMULATIONS)
    )
    table = pd.DataFrame([row for run in runs for row in run]).groupby("setting").sum()
    print(table.assign(size=table.pop("members") / table["sets"]).round(2).to_string())


def time() -> None:
    studies = {name: real(name) for name in ("riboflavin", "ovarian")}
    studies["200 x 20,000"] = simulate("gaussian", 200, 20_000, np.random.default_rng(14))
    for name, (X, y) in studies.items():
        # A short run gives as many draws, which is all that these times depend on.
        fit = pms.Model(X, y).fit(**QUIET, **({"thin": 1} if X.shape[1] > 10_000 else {}))
        print(f"{name}: signals {timed(fit.signals)[0]:.2f} s")
        for clusters in ("auto", 1, 20):
            plain, (ours, selection) = (
                median_time(
                    lambda: pms.select(fit, search=kind, clusters=clusters, validate=None, **QUIET)  # noqa: B023
                )
                for kind in ("plain", "new_rows")
            )
            print(
                f"  clusters={clusters}: {ours:.3f} s, {ours / plain[0]:.2f} of the plain search's"
            )
        print(f"  stand_ins of 20 terms {timed(lambda: selection.stand_ins(20))[0]:.2f} s")  # noqa: B023
    fit = pms.Model(*studies["riboflavin"]).fit(**QUIET)
    for kind in ("plain", "new_rows"):
        found = [pms.select(fit, search=kind, seed=seed, progress=False) for seed in range(1, 6)]
        alone = [each.frequencies.iloc[4, :5].mean().round(2).item() for each in found]
        together = np.mean([each.signal_frequencies.iloc[4, :5].mean() for each in found])
        print(f"{kind}: the first five terms agree {alone}, and with stand-ins {together:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"sets": sets, "time": time}
    for part in sys.argv[1:] or parts:
        parts[part]()
