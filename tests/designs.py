"""Simulated cohorts with competing risks, delayed entry, strata and several rows a person."""

import numpy as np
import pandas as pd

import pmshrink as pms

#: Each design's formula, without its terms, and its options.
DESIGNS = {
    "plain": ("Surv(time, ill)", "", {}),
    "causes": ("Surv(time, status)", "", {"event": "relapse", "censored": "alive"}),
    "entry": ("Surv(age_in, age_out, ill)", "", {}),
    "strata": ("Surv(time, ill)", "+ strata(centre)", {}),
    "episodes": ("Surv(start, stop, ill)", "", {"id": "person"}),
    "all": (
        "Surv(start, stop, status)",
        "+ strata(centre)",
        {"event": "relapse", "censored": "alive", "id": "person"},
    ),
}


def people(
    rows, relapse=(0.8, -0.5, 0.3), death=(0, 0.4, -0.4), rates=(0.2, 0.2), seed=0, centres=2
):
    """Constant hazards for both causes, with these slopes on x0, x1 and so on."""
    rng = np.random.default_rng(seed)
    X, centre = rng.normal(size=(rows, len(relapse))), rng.integers(centres, size=rows)
    hazards = np.exp(X @ np.transpose([relapse, death])) * rates * (1 + centre[:, None] % 2)
    times = np.column_stack([rng.exponential(1 / hazards), rng.uniform(1, 6, rows)])
    status, time = np.array(["relapse", "death", "alive"])[times.argmin(axis=1)], times.min(axis=1)
    age = rng.uniform(50, 60, rows)
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            time=time,
            status=status,
            ill=status == "relapse",
            centre=centre,
            age_in=age,
            age_out=age + time,
            relapse_rate=hazards[:, 0],
            death_rate=hazards[:, 1],
        )
    )


def in_parts(table, parts=3):
    """Give each person so many rows of equal length."""
    rows = table.assign(person=np.arange(len(table))).iloc[np.arange(len(table)).repeat(parts)]
    part = np.tile(np.arange(parts), len(table))
    is_last = part == parts - 1
    return rows.reset_index(drop=True).assign(
        start=lambda x: x.time * part / parts,
        stop=lambda x: x.time * ((part + 1) / parts),
        ill=lambda x: x.ill & is_last,
        status=lambda x: x.status.where(is_last, "alive"),
    )


def rows_for(design, table):
    return in_parts(table) if "id" in DESIGNS[design][2] else table


def model_of(design, table, extra="", **options):
    outcome, strata, own = DESIGNS[design]
    terms = " + ".join(name for name in table if name.startswith("x"))
    formula = f"{outcome} ~ {terms} {strata} {extra}"
    return pms.Model.from_formula(formula, rows_for(design, table), **own, **options)


def true_incidence(table, time):
    total = table.relapse_rate + table.death_rate
    return table.relapse_rate / total * -np.expm1(-total * time)
