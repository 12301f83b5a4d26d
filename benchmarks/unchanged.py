"""Show that a reshaping changes no result: seeded jobs for every family and method.

Run `python -m benchmarks.unchanged FILE` before the change, which records them, and again after.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pmshrink as pms

QUIET = {"seed": 1, "progress": False}
FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial")
METHODS = {"nuts": {"tune": 200}, "advi": {}, "fullrank_advi": {}, "gibbs": {}}


def simulated(family, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    table = table.assign(g=rng.choice(list("abc"), rows), w=rng.integers(1, 3, rows))
    eta = 0.3 + 0.8 * table.x0 - 0.5 * table.x1 + 0.6 * (table.g == "c")
    outcomes = {
        "gaussian": 5 + 2 * eta + rng.normal(size=rows),
        "binomial": eta + rng.logistic(size=rows) > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "negative_binomial": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
    }
    return table.assign(y=outcomes[family])


def job(family, method, rows, columns):
    table, new = (simulated(family, rows, columns, seed) for seed in (0, 1))
    weights = "w" if rows > columns else None
    model = pms.Model.from_formula(
        "y ~ . + x0:x1",
        table,
        family=family,
        unpenalized="x2",
        weights=weights,
        weight_type="frequency",
    )
    fit = model.fit(method, draws=250, chains=2, **METHODS[method], **QUIET)
    yield "draws", fit.draws.iloc[::25]
    yield "dispersion", [] if fit.dispersion is None else fit.dispersion.iloc[::25]
    yield "kappa", fit.kappa
    yield "effective", fit.diagnostics["effective_coefficients"]
    yield "loo", fit.loo().elpd
    yield "intervals", fit.predict_interval(new, seed=1)
    for validate in ("loo", "kfold"):
        folds = 3 if validate == "kfold" else None
        selection = pms.select(fit, max_size=4, validate=validate, folds=folds, **QUIET)
        yield f"{validate} ranking", fit.design.find(selection.ranking, "ranking")
        yield f"{validate} table", selection.table.drop(columns="term").sort_index(axis=1)
    small = selection.submodel(2)
    yield "submodel", small.log_density(new)
    yield "new rows", pms.evaluate(small, new, baseline=fit).table
    yield "cross-validated", pms.evaluate(small, folds=3, **QUIET).table


def results():
    for family in FAMILIES:
        for method in METHODS:
            if method != "gibbs" or family in FAMILIES[:2]:
                for shape in [(80, 6), (40, 60)] if method == "gibbs" else [(80, 6)]:
                    for name, values in job(family, method, *shape):
                        yield f"{family} {method} {shape} {name}", np.ravel(values).astype(float)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about so few draws
    path, found = Path(sys.argv[1]), dict(results())
    if not path.exists():
        path.write_text(json.dumps({name: values.tolist() for name, values in found.items()}))
        sys.exit(0)
    gaps = {
        name: np.nanmax(np.abs(found[name] - before) / (1 + np.abs(before)), initial=0)
        for name, before in json.loads(path.read_text()).items()
    }
    changed = {name: gap for name, gap in gaps.items() if gap > 1e-6}
    for name, gap in changed.items():
        print(f"{name}: {gap:.1e}")
    print(f"{len(gaps) - len(changed)} of {len(gaps)} results are unchanged to 1e-6.")
