"""Does the interval of a predictor with gaps hold its true coefficient?

    python -m benchmarks.imputation [setting ...] [--simulations N] [--ways WAY ...] [--quick]

300 rows and 6 predictors, under the default prior and options. `x` correlates with `z` by 0.6,
and lacks 30% of its values, more often where `z` and the outcome are high. The target is 90%
for multiple imputation.

The settings "people..." have 100 people with 2 to 6 visits each. `x` and `z` are the people's own,
`z` has no effect, and 40% of the people lack `x` altogether.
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
PEOPLE, PEOPLE_MISSING, OF_PEOPLE = 100, 0.4, "z + n0 + n1 + (1 | id)"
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
    "people": (f"y ~ x + {OF_PEOPLE}", "x", 0.8),
    "people-binomial": (f"y ~ x + {OF_PEOPLE}", "x", 1.2),
    "people-factor": (f"y ~ x + {OF_PEOPLE}", "x[T.top]", 1.2),
    "people-varying": (f"y ~ x + {OF_PEOPLE}", "x", 0.8),  # 80% of its variance is between people
    "people-interaction": (f"y ~ x * n0 + {OF_PEOPLE}", "x:n0", 0.5),
}
QUICK = {"chains": 1, "draws": 1000, "tune": 50, "thin": 1}
WAYS = ["no gaps", "drop", "impute", "multiple"]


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
    return table, missing_at_random(table.z, seen, MISSING, rng)


def study_of_people(setting: str, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Simulate repeated visits, and mark all visits of the people who lack `x`."""
    person = np.repeat(np.arange(PEOPLE), rng.integers(2, 7, PEOPLE))
    z, own, effect = rng.normal(size=(3, PEOPLE))
    n0, n1, by_visit, noise = rng.normal(size=(4, len(person)))
    x, truth = (0.6 * z + 0.8 * own)[person], SETTINGS[setting][2]
    if setting == "people-varying":
        x = np.sqrt(0.8) * x + np.sqrt(0.2) * by_visit
    effects = {
        "people-factor": 0.5 * (x > -0.4) + (truth - 0.5) * (x > 0.4),
        "people-interaction": 0.8 * x + truth * x * n0,
    }
    eta = effects.get(setting, truth * x) + 0.5 * n0 + 0.7 * effect[person]
    y = 1 * (rng.random(len(x)) < special.expit(eta)) if "binomial" in setting else eta + noise
    if setting == "people-factor":
        x = pd.cut(x, [-np.inf, -0.4, 0.4, np.inf], labels=["low", "mid", "top"])
    table = pd.DataFrame({"x": x, "z": z[person], "n0": n0, "n1": n1, "id": person, "y": y})
    means = table.groupby("id").y.mean().to_numpy()
    return table, missing_at_random(z, means, PEOPLE_MISSING, rng)[person]


def missing_at_random(
    z: np.ndarray, outcome: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark about this share, more often where `z` and the outcome are high."""
    pull = 0.5 * z + 0.7 * (outcome - outcome.mean()) / outcome.std()
    level = optimize.brentq(lambda level: special.expit(level + pull).mean() - share, -9, 9)
    return rng.random(len(z)) < special.expit(level + pull)


def simulation(setting: str, seed: int, ways: list[str], quick: bool) -> list[dict[str, object]]:
    warnings.simplefilter("ignore")
    formula, name, truth = SETTINGS[setting]
    simulate, of_z = (study_of_people, 0) if setting.startswith("people") else (study, 0.5)
    whole, gaps = simulate(setting, np.random.default_rng([seed, *setting.encode()]))
    gappy, found = whole.assign(x=whole.x.mask(gaps)), []
    for way in ways:
        table, missing = (whole, "raise") if way == "no gaps" else (gappy, way)
        try:
            model = pms.Model.from_formula(formula, table, missing=missing)
        except ValueError:  # a mean is refused for a column that belongs to the centres
            continue
        fit = model.fit(seed=seed, progress=False, n_jobs=1, **(QUICK if quick else {}))
        (lower, upper), around_z = fit.conf_int().loc[[name, "z"]].to_numpy()
        found.append(
            {
                "missing": way,
                "covered": lower <= truth <= upper,
                "share of truth": fit.params[name] / truth,
                "width": upper - lower,
                "z covered": around_z[0] <= of_z <= around_z[1],
                "z's bias": fit.params["z"] - of_z,
                "warned": bool(fit.diagnostics["trouble"]),
            }
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", choices=SETTINGS)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--quick", action="store_true", help="sample one short chain")
    given = parser.parse_args()
    for setting in given.settings or SETTINGS:
        jobs = (
            joblib.delayed(simulation)(setting, seed, given.ways, given.quick)
            for seed in range(given.simulations)
        )
        rows = [row for found in joblib.Parallel(-1)(jobs) for row in found]
        table = pd.DataFrame(rows).groupby("missing", sort=False).mean()
        verdict = ""
        if "multiple" in given.ways:
            verdict = ": met" if table.loc["multiple", "covered"] >= TARGET else ": MISSED"
        print(f"\n{setting}{verdict}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
