"""Does the interval of a predictor with gaps hold its true coefficient?

    python -m benchmarks.imputation [setting ...] [--simulations N]

300 rows and 6 predictors, under the default prior and options. `x` correlates with `z` by 0.6,
and lacks 30% of its values, more often where `z` and the outcome are high. The target is 90%
for multiple imputation.
"""

import argparse
import warnings

import joblib
import numpy as np
import pandas as pd
from scipy import optimize, special

import pmshrink as pms

ROWS, MISSING, TARGET = 300, 0.3, 0.9
OTHERS = "z + n0 + n1 + n2 + n3"
#: By setting: the formula, the coefficient that is judged, and its true value.
SETTINGS = {
    "gaussian": (f"y ~ x + {OTHERS}", "x", 0.8),
    "binomial": (f"y ~ x + {OTHERS}", "x", 1.2),
    "survival": (f"Surv(y, died) ~ x + {OTHERS}", "x", 0.8),
    "skewed": (f"y ~ x + {OTHERS}", "x", 0.8),
    "factor": (f"y ~ x + {OTHERS}", "x[T.mid]", 1.2),
    "interaction": (f"y ~ x * arm + {OTHERS}", "x:arm", 0.8),
    "square": (f"y ~ x + I(x ** 2) + {OTHERS}", "I(x ** 2)", 0.5),
    "centres": (f"y ~ x + {OTHERS} + (1 | centre)", "x", 0.8),
}


def study(setting: str, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """The whole table, and where `x` goes missing."""
    table = pd.DataFrame(rng.normal(size=(ROWS, 6)), columns=["x", *OTHERS.split(" + ")])
    table["arm"], table["centre"] = rng.integers(2, size=ROWS), np.arange(ROWS) % 30
    if setting == "centres":
        table["x"] = 0.6 * table.x + 0.8 * rng.normal(size=30)[table.centre]
    x, truth = 0.6 * table.z + 0.8 * table.x, SETTINGS[setting][2]
    if setting == "skewed":
        x = np.exp(0.7 * x)
    effects = {
        "factor": truth * x.between(-0.4, 0.4) + 0.5 * (x > 0.4),
        "interaction": 0.4 * x + truth * x * table.arm,
        "square": 0.4 * x + truth * x**2,
        "centres": truth * x + rng.normal(size=30)[table.centre],
    }
    eta = effects.get(setting, truth * x) + 0.5 * table.z
    table["x"] = x
    if setting == "factor":
        table["x"] = pd.cut(x, [-np.inf, -0.4, 0.4, np.inf], labels=["low", "mid", "top"])
    if setting == "binomial":
        table["y"] = seen = 1 * (rng.random(ROWS) < special.expit(eta))
    elif setting == "survival":
        event, end = rng.exponential(np.exp(-eta)), rng.uniform(0, 3, ROWS)
        table["y"], table["died"] = np.minimum(event, end), (seen := 1 * (event < end))
    else:
        table["y"] = seen = eta + rng.normal(size=ROWS)
    pull = 0.5 * table.z + 0.7 * (seen - seen.mean()) / seen.std()
    level = optimize.brentq(lambda level: special.expit(level + pull).mean() - MISSING, -9, 9)
    return table, rng.random(ROWS) < special.expit(level + pull)


def simulation(setting: str, seed: int) -> list[dict[str, object]]:
    warnings.simplefilter("ignore")
    formula, name, truth = SETTINGS[setting]
    whole, gaps = study(setting, np.random.default_rng([seed, *setting.encode()]))
    gappy, found = whole.assign(x=whole.x.mask(gaps)), []
    for way in "no gaps", "drop", "impute", "multiple":
        table, missing = (whole, "raise") if way == "no gaps" else (gappy, way)
        try:
            model = pms.Model.from_formula(formula, table, missing=missing)
        except ValueError:  # a mean is refused for a column that belongs to the centres
            continue
        fit = model.fit(seed=seed, progress=False, n_jobs=1)
        lower, upper = fit.conf_int().loc[name]
        found.append(
            {
                "missing": way,
                "covered": lower <= truth <= upper,
                "share of truth": fit.params[name] / truth,
                "width": upper - lower,
                "warned": bool(fit.diagnostics["trouble"]),
            }
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", choices=SETTINGS)
    parser.add_argument("--simulations", type=int, default=200)
    given = parser.parse_args()
    for setting in given.settings or SETTINGS:
        jobs = (joblib.delayed(simulation)(setting, seed) for seed in range(given.simulations))
        rows = [row for found in joblib.Parallel(-1)(jobs) for row in found]
        table = pd.DataFrame(rows).groupby("missing", sort=False).mean()
        verdict = "met" if table.loc["multiple", "covered"] >= TARGET else "MISSED"
        print(f"\n{setting}: {verdict}\n{table.round(3)}", flush=True)


if __name__ == "__main__":
    main()
