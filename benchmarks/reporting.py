"""The seconds that each call between a selection and a paper takes, on 500 rows and on 50,000.

    python -m benchmarks.reporting [family ...]

20 variables, among them a spline, a logarithm and a factor, with gaps. The fit has 4,000 draws,
and the evaluation is of as many new rows beside a baseline. A plot's time includes saving it. Each
call is timed once, after a first use on another table has imported what it needs. The target is
two seconds.
"""

import io
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.common import timed
from tests.fakes import CLASSES, GRADES, fake_fit, outcome_of, simulated_table

ROWS, TARGET = (500, 50_000), 2.0
FAMILIES = ["gaussian", "binomial", "poisson", "survival", "ordinal", "multinomial"]
EVENTS = {"ordinal": GRADES[2], "multinomial": CLASSES[0]}


def table_of(family: str, rows: int, seed: int) -> pd.DataFrame:
    rng, table = np.random.default_rng(seed), simulated_table(family, rows, seed)
    others = pd.DataFrame(rng.normal(size=(rows, 16)), table.index).add_prefix("x")
    return table.assign(b=table.b.abs(), c=table.c.mask(rng.random(rows) < 0.1)).join(others)


def calls(family: str, rows: int, folder: Path) -> dict[str, Callable[[], Any]]:
    table, terms = table_of(family, rows, 0), ["cr(a, df=3)", "log(b)", "c", "group"]
    formula = f"{outcome_of(family)} ~ {' + '.join([*terms, *table.filter(regex='^x')])}"
    model = pms.Model.from_formula(formula, table, family=family, missing="impute")
    fit = fake_fit(model, draws=1000, chains=4)
    small = pms.project(fit, [*terms, "x0", "x1"])
    selection = pms.select(fake_fit(model), max_size=6, validate="loo", loo_rows=20, progress=False)
    when = {"time": 1.0} if family == "survival" else {}
    new = table_of(family, rows, 1)
    scores = pms.evaluate(small, new, baseline=pms.project(fit, "c"), **when)
    event = {"event": EVENTS[family]} if family in EVENTS else {}
    found: dict[str, Callable[[], Any]] = {
        "contrast": lambda: fit.contrast(a=(-1, 1)),
        "average contrast": lambda: small.contrast(a=(-1, 1), average=True, **when),
        "recalibrate": lambda: small.recalibrate(new, slope=True),
        "effects": fit.effects,
        "plot_effect": lambda: pms.plot_effect(fit, "a", by="group"),
        "plot_coefficients": lambda: pms.plot_coefficients(fit),
        "plot_performance": lambda: pms.plot_performance(selection, metric="kl"),
        "plot_calibration": lambda: pms.plot_calibration(scores),
        "plot_residuals": lambda: pms.plot_residuals(scores, **event),
        "equation": small.equation,
        "to_python": lambda: small.to_python(**when),
        "to_excel": lambda: small.to_excel(folder / "model.xlsx", **when),
    }
    if family != "multinomial":
        found["points"] = lambda: small.points(**when)
    if event or when or family == "binomial":
        found["at_threshold"] = lambda: scores.at_threshold(0.3, **event)
        found["plot_roc"] = lambda: pms.plot_roc(scores, **event)
        found["plot_decision_curve"] = lambda: pms.plot_decision_curve(scores, **event)
    for result in model, fit, selection, small, scores:
        found[f"view of {type(result).__name__}"] = result._repr_html_
    return found


def seconds(call: Callable[[], Any]) -> float:
    def whole() -> None:
        call()
        for number in plt.get_fignums():
            plt.figure(number).savefig(io.BytesIO())
        plt.close("all")

    return timed(whole)[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for family in sys.argv[1:] or FAMILIES:
            for rows in 200, *ROWS:
                made = calls(family, rows, Path(folder))
                times[rows, family] = pd.Series({name: seconds(f) for name, f in made.items()})
    table = pd.DataFrame(times).drop(columns=200, level=0).sort_index(axis=1).round(2)
    print(table.to_string())
    slowest = table.max(axis=None)
    print(f"Slowest: {slowest} s, {'met' if slowest <= TARGET else 'MISSED'}")
