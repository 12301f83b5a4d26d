"""Coverage of 95% intervals at a time with few rows on one side: `python -m benchmarks.few_left`.

One model is scored on many new cohorts, at a time that leaves so many rows still followed, or that
has seen so many events. The truth is integrated over the predictor. A refused time counts as
neither a hit nor a miss.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtri

import pmshrink as pms

ROWS, COUNTS, SLOPE = 200, (1, 2, 3, 5, 10, 20), 0.9
#: The baseline hazard and the side that is short. Censoring is uniform up to time 10.
SETTINGS = {
    "few left, by censoring": (0.08, "left"),
    "few left, by events": (0.5, "left"),
    "few events": (0.08, "events"),
}
GRID = pd.DataFrame({"x": ndtri((np.arange(400) + 0.5) / 400)})


def cohort(rows: int, hazard: float, rng: np.random.Generator) -> pd.DataFrame:
    x, censoring = rng.normal(size=rows), rng.uniform(0, 10, rows)
    event = rng.exponential(np.exp(-SLOPE * x) / hazard)
    return pd.DataFrame({"x": x, "time": np.minimum(event, censoring), "died": event <= censoring})


def truth(fit: pms.Fit, hazard: float, time: float) -> tuple[float, dict[str, float]]:
    """The median risk, as a threshold, and every measure."""
    rates, risk = (
        hazard * np.exp(SLOPE * GRID.x.to_numpy()),
        np.asarray(fit.predict(GRID, time=time)),
    )
    event, either = -np.expm1(-rates * time), rates[:, None] + rates
    free, threshold = 1 - event, float(np.median(risk))
    above, positive = np.tri(len(GRID), k=-1) + np.eye(len(GRID)) / 2, risk >= threshold
    first = rates[:, None] / either * -np.expm1(-either * time)
    return threshold, {
        "uno_c": (first * above).sum() / first.sum(),
        "auc": event @ above @ free / event.sum() / free.sum(),
        "brier": np.mean(event * (1 - risk) ** 2 + free * risk**2),
        "calibration_slope": SLOPE / fit.params["x"],
        "observed_expected": event.mean() / risk.mean(),
        "sensitivity": event @ positive / event.sum(),
        "specificity": free @ ~positive / free.sum(),
        "ppv": event[positive].mean(),
        "npv": free[~positive].mean(),
        "net_benefit": np.mean(positive * (event - free * threshold / (1 - threshold))),
        "upper bin": event[positive].mean(),
        "lower bin": event[~positive].mean(),
    }


def covered(fit: pms.Fit, hazard: float, new: pd.DataFrame, time: float) -> dict[str, float]:
    try:
        found = pms.evaluate(fit, new, time=time)
    except ValueError:
        return {"refused": 1.0}
    threshold, right = truth(fit, hazard, time)
    bins = found.calibration(2).set_axis(["lower bin", "upper bin"])
    ends = pd.concat([found.table, found.at_threshold(threshold), bins]).loc[list(right)]
    hit = (ends.lower <= pd.Series(right)) & (pd.Series(right) <= ends.upper)
    return {"refused": 0.0} | hit.astype(float).where(ends.upper.notna()).to_dict()


def main(repeats: int = 200, seed: int = 1) -> None:
    for name, (hazard, side) in SETTINGS.items():
        rng, found = np.random.default_rng([21, seed]), []
        model = pms.Model.from_formula("Surv(time, died) ~ x", cohort(3000, hazard, rng))
        fit = model.fit(draws=20, chains=1, seed=1, progress=False)
        for _ in range(repeats):
            new = cohort(ROWS, hazard, rng)
            times = np.sort(new.time)[::-1] if side == "left" else np.sort(new.time[new.died])
            for count in COUNTS:
                time = min(times[count - 1 : count + 1].mean(), fit.family.last_follow_up)
                found.append({"count": count} | covered(fit, hazard, new, time))
        table = pd.DataFrame(found).groupby("count").mean().T
        print(f"\n{name}\n{table.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:]))
