"""Are evaluate's cross-validated 95% intervals right for what the model does on new rows?

    python -m benchmarks.coverage [families] [groups] [others] [survival] [--runs N] [--first N]

Every fit and refit is by the Gibbs sampler, in one short chain. The truth is each measure of the
model that was fitted to all rows, on a large sample of new rows. For the measures and their
differences from a one-column baseline, it reports:

- coverage: how often the interval holds the truth;
- width: the root mean square of the reported SE, over that of the estimate's true error.
"""

import argparse
import warnings
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms

POPULATION, THRESHOLD, TIME = 3000, 0.4, 0.7
QUIET = {"progress": False, "n_jobs": 1}
SIGNALS = {"weak": 0.3, "strong": 1.0}
#: The unit of the linear predictor, so that a signal is about as clear in every family.
UNITS = {
    "gaussian": 1.0,
    "student_t": 1.0,
    "binomial": 2.0,
    "poisson": 0.7,
    "negative_binomial": 0.9,
    "ordinal": 1.8,
    "multinomial": 1.5,
    "survival": 1.2,
}


@dataclass(frozen=True)
class Setting:
    family: str
    #: The SD of the true linear predictor, in UNITS. It is shared by the first `effects` columns.
    signal: float
    rows: int = 120
    columns: int = 8
    effects: int = 3
    #: How many groups there are. Their effects have an SD of 1 in UNITS.
    groups: int = 0
    #: Evaluate the selected submodel of this size, not the fit.
    size: int | None = None
    prior: Any = None
    survey: bool = False
    #: "kfold" and "loo" hold out rows, and "groups" holds out whole groups.
    methods: tuple[str, ...] = ("kfold", "loo")


def of_families(*families: str, **others: Any) -> dict[str, Setting]:
    return {
        f"{family}, {name}": Setting(family, signal, **others)
        for family in families
        for name, signal in SIGNALS.items()
    }


WIDE = {"rows": 198, "columns": 76, "effects": 10, "methods": ("kfold",)}
SETTINGS = {
    "families": of_families(*list(UNITS)[:-1]),
    "groups": of_families(
        "gaussian", "binomial", "poisson", rows=160, groups=40, methods=("kfold", "groups")
    )
    | {"binomial, 12 groups": Setting("binomial", 0.6, 150, groups=12, methods=("loo", "groups"))},
    "others": {
        "noise": Setting("gaussian", 0),
        "unshrunk": Setting(
            "gaussian", 0.3, columns=25, prior=pms.Ridge(tau=1), methods=("kfold",)
        ),
        "3 selected terms": Setting("binomial", 0.4, columns=12, size=3),
        "survey weights": Setting("binomial", 0.3, rows=200, survey=True),
        "wide": Setting("gaussian", 0.6, **WIDE),
    },
    "survival": of_families("survival")
    | {"survival, wide, 4 selected terms": Setting("survival", 0.55, size=4, **WIDE)},
}


def outcome(family: str, eta: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    rows = len(eta)
    if family == "survival":
        event, end = rng.weibull(1.5, rows) * np.exp(-eta / 1.5), rng.uniform(0, 2, rows)
        return {"y": np.minimum(event, end), "died": 1 * (event < end)}
    draw = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "student_t": lambda: eta + 0.8 * rng.standard_t(5, rows),
        "binomial": lambda: rng.binomial(1, expit(eta - 0.4)),
        "poisson": lambda: rng.poisson(np.exp(0.7 + eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, rows)),
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=rows), [-0.8, 0.8]),
        "multinomial": lambda: (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(rows, 3))).argmax(1),
    }
    return {"y": draw[family]()}


def simulated(
    setting: Setting, group: np.ndarray, levels: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Make a row for each of these groups. Neighbouring columns have a correlation of 0.3.

    `levels` holds each group's effect, and its own value of `x1`.
    """
    covariance = 0.3 ** np.abs(np.subtract.outer(*[np.arange(setting.columns)] * 2))
    noise, effects = rng.normal(size=(len(group), setting.columns)), slice(setting.effects)
    if setting.groups:
        noise[:, 1] = levels[group, 1]
    X = noise @ np.linalg.cholesky(covariance).T
    eta = setting.signal * X[:, effects].sum(axis=1) / np.sqrt(covariance[effects, effects].sum())
    eta = UNITS[setting.family] * (eta + bool(setting.groups) * levels[group, 0])
    return pd.DataFrame(X).add_prefix("x").assign(id=group, **outcome(setting.family, eta, rng))


def surveyed(table: pd.DataFrame, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Take rows with a chance that rises up to fivefold with the outcome and with x0."""
    chance = 0.2 + 0.4 * (table.y > 0) + 0.4 * (table.x0 > 0.5)
    return table.assign(w=600 / chance)[rng.random(len(table)) < chance].head(rows)


def fitted(setting: Setting, table: pd.DataFrame, seed: int) -> pms.Fit:
    terms = [f"x{column}" for column in range(setting.columns)] + ["(1 | id)"][: setting.groups]
    left = "Surv(y, died)" if setting.family == "survival" else "y"
    options = {"weights": "w", "weight_type": "sampling"} if setting.survey else {}
    options |= {"prior": setting.prior} if setting.prior else {}
    model = pms.Model.from_formula(
        f"{left} ~ {' + '.join(terms)}", table, family=setting.family, **options
    )
    return model.fit("gibbs", draws=200, chains=1, tune=80, thin=1, seed=seed, **QUIET)


def subject(setting: Setting, fit: pms.Fit, seed: int, *, refits: bool) -> Any:
    """Make what is evaluated. A reference that can't be refitted gets LOO."""
    source: Any = fit
    if not refits:
        source = copy(fit.as_reference())
        source.refitter = None
    if setting.size is None:
        return source
    selection = pms.select(source, max_size=setting.size, validate=None, seed=seed, **QUIET)
    return selection.submodel(setting.size)


def measures(evaluation: pms.Evaluation) -> pd.DataFrame:
    if evaluation.family.name != "binomial":
        return evaluation.table
    return pd.concat([evaluation.table, evaluation.at_threshold(THRESHOLD)])


def simulation(
    setting: Setting, seed: list[int]
) -> Iterator[tuple[str, pms.Evaluation, pd.DataFrame]]:
    """Give each method's evaluation of one table, with the true values of its measures.

    A table for which LOO is refused gives none by that method.
    """
    rng, count = np.random.default_rng(seed), max(setting.groups, 1)
    levels = rng.normal(size=(count + POPULATION, 2))
    rows = setting.rows * (10 if setting.survey else 1)
    table = simulated(setting, rng.integers(count, size=rows), levels, rng)
    table = surveyed(table, setting.rows, rng) if setting.survey else table
    settings = setting, replace(setting, columns=1, size=None, prior=pms.Ridge(tau=1))
    fits = [fitted(each, table, seed[-1]) for each in settings]
    options = QUIET | ({"time": TIME} if setting.family == "survival" else {})
    models, without_refits = (
        [subject(*pair, seed[-1], refits=refits) for pair in zip(settings, fits, strict=True)]
        for refits in (True, "loo" not in setting.methods)
    )

    def truth(group: np.ndarray) -> pd.DataFrame:
        new = simulated(setting, group, levels, rng).set_axis(rows + np.arange(POPULATION))
        return measures(pms.evaluate(models[0], new, baseline=models[1], weights=1, **options))

    known = truth(rng.integers(count, size=POPULATION))
    for method in setting.methods:
        result, baseline = without_refits if method == "loo" else models
        groups = "id" if method == "groups" else None
        try:
            found = pms.evaluate(result, baseline=baseline, groups=groups, seed=rng, **options)
        except ValueError as error:
            if "unreliable for LOO" not in str(error):
                raise
            continue
        true = (truth(count + np.arange(POPULATION)) if groups else known)[["estimate", "diff"]]
        true.loc["elpd"] *= found.pointwise["weight"].sum() / POPULATION
        yield method, found, true


def errors(table: pd.DataFrame, true: pd.DataFrame) -> pd.DataFrame:
    """Set each measure, and each difference from the baseline, against its true value."""
    parts = {
        kind: pd.DataFrame(
            {
                "error": table[kind] - true[kind],
                "se": table[f"{prefix}se"],
                "covered": true[kind].between(table[f"{prefix}lower"], table[f"{prefix}upper"]),
            }
        )
        for kind, prefix in (("estimate", ""), ("diff", "diff_"))
    }
    return pd.concat(parts, names=["kind", "measure"]).dropna().reset_index()


def by_measure(runs: pd.DataFrame) -> pd.DataFrame:
    """Find the coverage in percent and the width, for each method, kind and measure."""
    squares = runs.assign(error=runs.error**2, se=runs.se**2)
    means = squares.groupby(["method", "kind", "measure"], sort=False).mean(numeric_only=True)
    return pd.DataFrame({"coverage": 100 * means.covered, "width": np.sqrt(means.se / means.error)})


def summary(found: pd.DataFrame) -> pd.DataFrame:
    """Condense `by_measure` to a row for each method."""
    coverage, width = (found[name].groupby("method", sort=False) for name in found)
    elpd = found["width"].xs("elpd", level="measure").unstack("kind")
    columns = {
        "mean coverage": coverage.mean(),
        "lowest": coverage.min(),
        "median width": width.median(),
        "of elpd": elpd["estimate"],
        "of its difference": elpd["diff"],
    }
    return pd.DataFrame(columns)


def seed_of(group: str, name: str, run: int) -> list[int]:
    return [list(SETTINGS).index(group), list(SETTINGS[group]).index(name), run]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETTINGS), help=", ".join(SETTINGS))
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--first", type=int, default=0, help="the first run's number")
    parser.add_argument("--measures", action="store_true", help="list every measure")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pms.SamplingWarning)
    for group in arguments.sets:
        for name, setting in SETTINGS[group].items():
            runs = pd.concat(
                errors(measures(evaluation), true).assign(method=method)
                for run in range(arguments.first, arguments.first + arguments.runs)
                for method, evaluation, true in simulation(setting, seed_of(group, name, run))
            )
            found = by_measure(runs)
            shown = found if arguments.measures else summary(found)
            print(f"\n{group}: {name}\n{shown.round(2).to_string()}", flush=True)
