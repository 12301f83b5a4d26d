"""Whether a submodel that was recalibrated on 100 events is calibrated on further rows.

python -m benchmarks.recalibration [runs]

The new population is older and has lower risks. With a slope, its effects are also 30% weaker.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms

EVENTS, TRAINING_ROWS, MODELS, TIME = 100, 600, 10, 3.0
TIMES = {"binomial": {}, "poisson": {}, "survival": {"time": TIME}}


def cohort(family: str, rows: int, rng: np.random.Generator, moved: float, slope: float):
    """`truth` is each row's expected count of `events`; for survival, by `TIME`."""
    table = pd.DataFrame(rng.normal([moved / 2, 0, 0], size=(rows, 3)), columns=[*"abc"])
    eta = -1 - moved + slope * (0.8 * table.a - 0.5 * table.b + 0.3 * table.c)
    if family == "survival":
        shape = 1 + 0.3 * moved  # the baseline hazard changes its shape too
        time = TIME * (rng.exponential(size=rows) * np.exp(-eta)) ** (1 / shape)
        end = rng.uniform(TIME, 4, rows)
        table = table.assign(y=np.minimum(time, end), died=time < end)
        return table.assign(events=time < TIME, truth=-np.expm1(-np.exp(eta)))
    truth = expit(eta) if family == "binomial" else np.exp(eta)
    y = rng.binomial(1, truth) if family == "binomial" else rng.poisson(truth)
    return table.assign(y=y, events=y, truth=truth)


def submodel(family: str, rng: np.random.Generator) -> pms.Submodel:
    formula = f"{'Surv(y, died)' if family == 'survival' else 'y'} ~ a + b + c"
    model = pms.Model.from_formula(formula, cohort(family, TRAINING_ROWS, rng, 0, 1), family=family)
    fit = model.fit("gibbs", draws=200, chains=2, seed=rng, progress=False, n_jobs=1)
    return pms.project(fit, [*"abc"], n_jobs=1)


def holds(draws: np.ndarray, value: float) -> bool:
    low, high = np.quantile(draws, [0.025, 0.975])
    return bool(low <= value <= high)


def one_run(small: pms.Submodel, slope: bool, rows: int, rng: np.random.Generator) -> dict:
    family = small.family.name
    new, further = (cohort(family, rows, rng, 1, 0.7 if slope else 1) for _ in range(2))
    local, time = small.recalibrate(new, slope), TIMES[family]
    expected = local.predict_draws(further, **time).sum().to_numpy()
    simulated = local.predict_draws(further, "outcome", rng)
    simulated = (simulated < TIME if time else simulated).sum().to_numpy()
    table = pms.evaluate(local, further, **time).table
    measure, ideal = ("observed_expected", 1) if time else ("calibration_intercept", 0)
    return {
        "O/E before": further.events.sum() / small.predict(further, **time).sum(),
        "O/E after": further.events.sum() / expected.mean(),
        # With the error of the recalibration and of the further outcomes; then each alone.
        "O/E in its interval": holds(simulated, further.events.sum()),
        "true E in its interval": holds(expected, further.truth.sum()),
        "evaluate's holds 1": table.lower[measure] <= ideal <= table.upper[measure],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", pms.SamplingWarning)
    runs, rng, found = int(sys.argv[1]) if sys.argv[1:] else 200, np.random.default_rng(0), {}
    for family in TIMES:
        models = [submodel(family, rng) for _ in range(MODELS)]
        for slope in (False, True):
            rows = round(EVENTS / cohort(family, 10**5, rng, 1, 0.7 if slope else 1).truth.mean())
            each = [one_run(models[run % MODELS], slope, rows, rng) for run in range(runs)]
            found[family, f"slope={slope}"] = pd.DataFrame(each).mean()
    print(f"Means of {runs} runs, with 95% intervals and {EVENTS} events in each cohort")
    print(pd.DataFrame(found).T.round(3).to_string())
