"""Survival with competing risks, delayed entry, strata and several rows a person.

`python -m benchmarks.designs [cox] [incidence] [weighting] [noise] [splitting] [strata] [times]`.
The first needs R, and the last a quiet machine.
"""

import sys
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import gmean

import pmshrink as pms
from benchmarks.common import read, timed
from benchmarks.rivals import run_r
from pmshrink.families.causes import Causes
from tests.designs import DESIGNS, model_of, people, true_incidence
from tests.test_survival_designs import STUDIES

QUIET = {"seed": 1, "progress": False}
#: The same models for `coxph`, which takes each cause by itself.
IN_R = {
    "mgus2": [f"Surv(time, status == {cause}) ~ age + sex + mspike" for cause in (1, 2)],
    **{name: [formula] for name, (formula, _) in STUDIES.items() if name != "mgus2"},
}


def cox() -> None:
    for study, (formula, options) in STUDIES.items():
        table = read(study)
        table = table[table.time > table.get("entry", 0)]
        model = pms.Model.from_formula(formula, table, prior=pms.Flat(), missing="drop", **options)
        slopes, gaps = model.fit(draws=4000, **QUIET).parameters.slopes.mean(axis=0), []
        for own, in_r in zip(slopes.T, IN_R[study], strict=True):
            printed = run_r("cox.R", {"table.csv": table.to_csv(index=False)}, in_r)
            theirs, errors = np.array(printed.split(), float).reshape(2, -1)
            gaps.append(f"{np.max(np.abs(own - theirs) / errors):.2f}")
        print(f"{study}: at most {' and '.join(gaps)} SE from coxph")


def incidence() -> None:
    """Compare a one-term submodel's mean incidence with the true one, on fresh rows."""
    slopes = {"relapse": (1, -0.8, 0.6), "death": (0.5, 0.8, -0.8), "centres": 1}
    new = people(20_000, seed=99, **slopes)
    for seed in range(3):
        fit = model_of("causes", people(20_000, seed=seed, **slopes)).fit(draws=100, **QUIET)
        small = pms.project(fit, ["x0"], max_draws=50)
        gaps = [(small.predict(new, time=t) - true_incidence(new, t)).mean() for t in (1, 3, 5)]
        print("Less the true incidence at 1, 3 and 5:", np.round(gaps, 4))


def weighting() -> None:
    """Rank a marker of the event and one of a competing cause that is eight times as common."""
    slopes = {"relapse": [0.6] + [0] * 9, "death": [0, 0.6] + [0] * 8, "centres": 1}
    slopes["rates"], found = (0.015, 0.12), []
    new = people(20_000, seed=99, **slopes)
    truth = true_incidence(new, 4)
    for seed in range(10):
        fit = model_of("causes", people(2000, seed=seed, **slopes)).fit(draws=250, **QUIET)
        row = {"weight": fit.family.competing_weight}
        for name, weight in ("weighted", row["weight"]), ("unweighted", 1.0):
            with patch.object(Causes, "cause_weights", np.array([1, weight])):
                first = pms.select(fit, max_size=1, validate=None, **QUIET).submodel(1)
            risk = first.predict(new, time=4)
            row[f"{name}: first"] = first.terms[0] == "x0"
            row[f"{name}: Brier"] = np.mean(truth * (1 - risk) ** 2 + (1 - truth) * risk**2)
        found.append(row)
    print(pd.DataFrame(found).mean().round(5).to_string())


def noise() -> None:
    for design in list(DESIGNS)[1:-1]:
        tables = (people(200, [0] * 10, [0] * 10, seed=seed) for seed in range(20))
        fits = (model_of(design, table).fit(draws=250, **QUIET) for table in tables)
        sizes = [pms.select(fit, **QUIET).suggest_size() for fit in fits]
        print(f"{design}: noise selects nothing in {sizes.count(0)} of 20", flush=True)


def splitting() -> None:
    """Compare a person's one row with three, beside another seed on the one."""
    for seed in range(4):
        table, found = people(400, (0.7, -0.5, 0.3, 0.15, 0, 0, 0, 0), [0] * 8, seed=seed), []
        for design, own in ("plain", 1), ("episodes", 1), ("plain", 2):
            fit = model_of(design, table).fit(**QUIET | {"seed": own})
            size = pms.select(fit, validate="kfold", **QUIET | {"seed": own}).suggest_size()
            found.append((fit.params, fit.bse, size))
        gaps = [(np.abs(each[0] - found[0][0]) / found[0][1]).max() for each in found[1:]]
        print("Sizes whole, split and reseeded:", [x[2] for x in found], "SDs:", np.round(gaps, 2))


def times() -> None:
    """Give the geometric mean and the worst of three seeds. Wide data have five strata."""
    for rows, columns in (500, 20), (3000, 50), (150, 1000):
        slopes, found = np.r_[0.7, -0.5, 0.4, 0.3, np.zeros(columns - 4)], []
        for seed in range(3):
            table = people(rows, slopes, np.roll(slopes, 2), seed=seed, centres=min(10, rows // 30))
            models = {x: model_of(x, table) for x in ("plain", "causes", "entry", "strata")}
            found.append({x: whole_job(model) for x, model in models.items()})
        plain = (seconds := pd.DataFrame(found)).pop("plain")
        ratios = seconds.div(plain, axis=0)
        shown = (f"{x} {gmean(own):.1f} ({own.max():.1f})" for x, own in ratios.items())
        print(f"{rows} x {columns}: plain {gmean(plain):.1f} s, {', '.join(shown)}", flush=True)


def whole_job(model: pms.Model) -> float:
    return timed(lambda: pms.select(model.fit(**QUIET), **QUIET))[0]


def strata() -> None:
    """Check that default fits converge, with the baselines of ten strata among their parameters."""
    for rows in 300, 3000:
        fits = (model_of("strata", people(rows, seed=x, centres=10)).fit(**QUIET) for x in range(5))
        found = pd.DataFrame([fit.diagnostics for fit in fits])
        troubled = found.trouble.map(bool).sum()
        print(f"{rows} rows: {troubled} of 5 warn, at most {found.thin.max():.1f} sweeps a draw")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about so few draws
    CHECKS = {x.__name__: x for x in (cox, incidence, weighting, noise, splitting, strata, times)}
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
