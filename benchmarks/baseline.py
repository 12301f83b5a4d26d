"""The baseline hazard: `python -m benchmarks.baseline [risks] [slopes] [honesty] [smooth] [cost]`.

risks: the mean predicted risk beside Kaplan-Meier's, at every time.
slopes: the slopes under a flat prior beside Cox's, in studies of 100 and 150 rows.
honesty: LOO's elpd beside that of fresh rows, and what noise selects.
smooth: the elpd of 150 fresh rows under Weibull hazards, where further cuts can only fit noise.
cost: the intervals, and the CPU time of a fit and a selection.

The constants of families/cuts.py were chosen on the scenarios in `TUNED`, and not on `JUDGED`.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sksurv.nonparametric import kaplan_meier_estimator
from statsmodels.duration.hazard_regression import PHReg

import pmshrink as pms
from benchmarks.common import load_survival
from pmshrink.priors import Prior

type Study = tuple[pd.DataFrame, np.ndarray, np.ndarray]
#: From each row's cumulative baseline hazard at its event, the time at which that is recorded.
type Scenario = Callable[[np.ndarray, np.random.Generator], np.ndarray]

SLOPES, END = np.array([0.7, -0.5, 0.3, 0]), 36
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
# So wide that it is flat, and yet sampled by Gibbs.
WIDE = pms.Ridge(tau=30)


def through(*points: tuple[float, float]) -> Scenario:
    """A cumulative hazard that runs straight between these (time, hazard) points."""
    times, hazards = np.array([(0, 0), *points]).T
    return lambda hazard, rng: np.interp(hazard, hazards, times, right=np.inf)


def weibull(shape: float) -> Scenario:
    return lambda hazard, rng: 20 * hazard ** (1 / shape)


def scan(jitter: float) -> Scenario:
    exact = through((12, 0.11), (12, 0.42), (END, 0.8))

    def times(hazard: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        found = exact(hazard, rng)
        return found + (found == 12) * rng.normal(0, jitter, len(found))

    return times


def visits(every: float, jitter: float = 0) -> Scenario:
    def times(hazard: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return every * np.ceil(25 * hazard / every) + rng.normal(0, jitter, len(hazard))

    return times


TUNED = {
    "scan": scan(0),
    "two waves": through((2, 0.01), (5, 0.3), (20, 0.31), (24, 0.8), (END, 0.85)),
    "early peak": through((0.3, 0.2), (END, 0.8)),
    "visits every 6": visits(6),
    "Weibull 0.5": weibull(0.5),
    "Weibull 1.5": weibull(1.5),
}
JUDGED = {
    "jittered scan": scan(0.2),
    "three waves": through((1, 0.2), (10, 0.2), (11, 0.5), (25, 0.5), (27, 1), (END, 1)),
    "peak after a delay": through((3, 0.005), (3.5, 0.4), (END, 0.9)),
    "visits every 3": visits(3),
    "jittered visits": visits(6, 0.15),
    "Weibull 1": weibull(1),
    "Weibull 4": weibull(4),
}
REAL = {"TUNED": ("pbc", "rotterdam", "sorlie"), "JUDGED": ("gbsg", "mgus2", "dlbcl", "chop")}
HALVES = {"TUNED": TUNED, "JUDGED": JUDGED}


def simulated(scenario: Scenario, rows: int, seed: int, slopes: np.ndarray = SLOPES) -> Study:
    rng = np.random.default_rng([21, rows, seed])
    X = pd.DataFrame(rng.normal(size=(rows, len(slopes)))).add_prefix("x")
    event = scenario(rng.exponential(size=rows) * np.exp(-X.to_numpy() @ slopes), rng)
    censoring = rng.uniform(0, 3 * END, rows).clip(max=END)
    return X, np.minimum(event, censoring), 1 * (event <= censoring)


def real(name: str, rows: int | None = None, seed: int = 0) -> Study:
    """The first five measurements, scaled, of all rows or of some."""
    X, times, status = load_survival(name)
    X = X.loc[:, (X.dtypes.map(pd.api.types.is_numeric_dtype))].iloc[:, :30]
    X = X.loc[:, X.nunique() > 10].iloc[:, :5].rank(pct=True)
    at = np.random.default_rng([21, seed]).permutation(len(X))[:rows]
    return ((X - X.mean()) / X.std()).iloc[at], times[at], status[at]


def studies(half: str, sizes: tuple[int, ...], repeats: int) -> Iterator[tuple[str, Study]]:
    for rows in sizes:
        for seed in range(repeats):
            for name, scenario in HALVES[half].items():
                yield name, simulated(scenario, rows, seed)
            for name in REAL[half]:
                yield name, real(name, rows, seed)


def fitted(study: Study, prior: Prior | None = WIDE, **options: int) -> pms.Fit:
    X, times, status = study
    return pms.Model(X, times, status=status, prior=prior).fit(**QUIET, **options)


def risk_gaps(study: Study, mean_survival: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
    """The largest gap from Kaplan-Meier, also as a multiple of 0.02 or its error if that is more.

    It is taken at each time of an event, and a thousandth of the time before it.
    """
    _, times, status = study
    steps, curve = kaplan_meier_estimator(status == 1, times)
    at_risk = (times >= steps[:, None]).sum(axis=1)
    events = ((times == steps[:, None]) * status).sum(axis=1)
    error = curve * np.sqrt(np.cumsum(events / at_risk / np.maximum(at_risk - events, 1)))
    at = np.flatnonzero((events > 0) & (steps > 0) & (curve > 0))
    moments = np.append(0.999 * steps[at], steps[at])
    gaps = np.abs(
        mean_survival(moments) - np.append(1, curve)[steps.searchsorted(moments, "right")]
    )
    return {"gap": gaps.max(), "over goal": (gaps / np.tile(error[at], 2).clip(min=0.02)).max()}


def from_cox(study: Study, slopes: np.ndarray) -> float:
    """The largest distance, in standard errors."""
    X, times, status = study
    cox = PHReg(times, X, status, ties="efron").fit()
    return float(np.abs((slopes - cox.params) / cox.bse).max())


def cox_survival(study: Study, moments: np.ndarray) -> np.ndarray:
    """The rows' mean survival under Cox's model with Breslow's baseline."""
    X, times, status = study
    relative, steps = np.exp(X.values @ PHReg(times, X, status).fit().params), times[status == 1]
    hazard = (moments[:, None] >= steps) @ (1 / ((times >= steps[:, None]) @ relative))
    return np.exp(-np.outer(hazard, relative)).mean(axis=1)


def show(half: str, found: list[dict]) -> None:
    table = pd.DataFrame(found)
    both = pd.concat([table, table.assign(name="all")]).groupby("name", sort=False)
    print(f"\n{half}\n{both.agg(['mean', 'max']).round(3).to_string()}", flush=True)


def risks() -> None:
    def gaps(study: Study) -> dict[str, float]:
        fit = fitted(study, None, draws=100, chains=1)
        found = risk_gaps(study, lambda at: fit.predict_survival(study[0][:1000], at).mean().values)
        # Where censoring follows a predictor, Cox's model strays too.
        cox = risk_gaps(study, lambda at: cox_survival(study, at))["over goal"]
        return found | {"Cox's over goal": cox, "intervals": len(fit.family.cuts) + 1}

    for half in HALVES:
        show(half, [{"name": name} | gaps(s) for name, s in studies(half, (150, 400, 1000), 1)])


def slopes() -> None:
    for half in HALVES:
        found = [
            {"name": name, "SEs": from_cox(study, fitted(study, draws=4000).params.values)}
            for name, study in studies(half, (100, 150), 2)
        ]
        show(half, [each | {"over 0.15": each["SEs"] > 0.15} for each in found])


def honesty() -> None:
    def one(scenario: Scenario, seed: int) -> dict[str, float]:
        rows, effects = 150, np.append(SLOPES, np.zeros(6))
        X, times, status = simulated(scenario, 3000, seed, effects)
        selection = pms.select(fitted(simulated(scenario, rows, seed, effects), None), **QUIET)
        loo = selection.table.elpd[[0, 3]].to_numpy()
        fresh = [
            rows * selection.submodel(size).log_density(X, times, status=status).mean()
            for size in (0, 3)
        ]
        noise = pms.select(fitted(simulated(scenario, rows, seed, 0 * effects), None), **QUIET)
        return {
            "optimism": loo[1] - fresh[1],
            "optimism of the gain": np.diff(loo - fresh).item(),
            "noise selects": noise.submodel().size > 0,
        }

    found = [
        {"name": name} | one(scenario, 10 * number + seed)
        for number, (name, scenario) in enumerate((TUNED | JUDGED).items())
        for seed in range(2)
    ]
    show("150 rows", found)
    print(pd.DataFrame(found).drop(columns="name").astype(float).sem().round(2).to_string())


def smooth() -> None:
    def one(scenario: Scenario, seed: int) -> dict[str, float]:
        X, times, status = simulated(scenario, 2000, seed)
        fit = fitted(simulated(scenario, 150, seed), None, draws=500, chains=1)
        fresh = 150 * fit.log_density(X, times, status=status).mean()
        return {"fresh": fresh, "optimism": fit.loo().elpd - fresh}

    found = [one(weibull(shape), seed) for seed, shape in enumerate([0.5, 1, 1.5, 4] * 6)]
    print(pd.DataFrame(found).agg(["mean", "sem"]).round(1).to_string())


def cost() -> None:
    effects = np.append(SLOPES, np.zeros(16))
    names = "Weibull 1", "scan", "two waves", "visits every 6", "visits every 3", "jittered visits"
    every = {name: simulated((TUNED | JUDGED)[name], 500, 0, effects) for name in names}
    fitted(every["scan"], None, draws=20)  # for the imports
    for name, study in (every | {name: load_survival(name) for name in ("pbc", "gbsg")}).items():
        start = time.process_time()
        fit = fitted(study, None)
        between = time.process_time()
        pms.select(fit, **QUIET)
        print(
            f"{name:16} {len(fit.family.cuts) + 1:3} intervals, fit {between - start:.2f} s, "
            f"select {time.process_time() - between:.2f} s, "
            f"least ESS {fit.diagnostics['min_ess_bulk']:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"risks": risks, "slopes": slopes, "honesty": honesty, "smooth": smooth, "cost": cost}
    for part in sys.argv[1:] or parts:
        parts[part]()
