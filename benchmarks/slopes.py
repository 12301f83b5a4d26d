"""Fits with group slopes: `python -m benchmarks.slopes [lme4] [nuts] [speed] [large] [mixing]`.

lme4: flat-prior estimates and standard errors beside those of lme4, which Rscript must have.
nuts: the Gibbs sampler's posterior beside that of NUTS, under the default prior.
speed, large: a default fit's CPU time with one slope, over that with intercepts alone.
mixing: the sweeps for each effective draw, in designs that are hard in different ways.
"""

import io
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pmshrink as pms
from benchmarks.common import read
from benchmarks.rivals import run_r
from pmshrink.inference.convergence import ess_and_rhat

CHAINS = 4
QUIET: dict[str, Any] = {"seed": 1, "progress": False, "n_jobs": 1, "chains": CHAINS}
#: The arguments of `study`, and the group term's bar.
DESIGNS: dict[str, tuple[dict[str, Any], str]] = {
    "200 sites of 3 rows": ({"sites": 200, "each": 3}, "|"),
    "100 sites of 10": ({}, "|"),
    "3 sites of 300": ({"sites": 3, "each": 300}, "|"),
    "Equal slopes": ({"sds": (1, 0)}, "|"),
    "A correlation of 0.98": ({"sds": (1, 1), "correlation": 0.98}, "|"),
    "SDs of 3 and 2": ({"sds": (3, 2)}, "|"),
    "Independent, 5 SDs from the origin": ({"origin": 5}, "||"),
}


def study(
    family: str,
    sites: int = 100,
    each: int = 10,
    columns: int = 2,
    sds: tuple[float, float] = (1, 0.5),
    correlation: float = 0.3,
    origin: float = 0,
) -> pd.DataFrame:
    """Simulate sites that differ in their intercept and slope of `dose`. `x0` matters too."""
    rng, site = np.random.default_rng(1), np.repeat(np.arange(sites), each)
    table = pd.DataFrame(rng.normal(size=(len(site), columns))).add_prefix("x")
    dose, (first, second) = rng.normal(size=len(site)), rng.normal(size=(2, sites))[:, site]
    slopes = 0.5 + sds[1] * (correlation * first + np.sqrt(1 - correlation**2) * second)
    eta = -0.5 + 0.5 * table.x0 + sds[0] * first + slopes * dose
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    return table.assign(dose=dose + origin, site=site, y=y)


def scales(fit: Any) -> pd.DataFrame:
    """Join the draws of the groups' SDs and of any correlations."""
    if not fit.design.blocks[0].pairs:
        return fit.group_sd
    return fit.group_sd.join(fit.group_correlation)


def worst_ess(fit: Any) -> float:
    return min(fit.diagnostics["min_ess_bulk"], fit.diagnostics["min_ess_tail"])


def lme4() -> None:
    cases = [
        ("gaussian", read("sleepstudy"), ["Days"], "(Days | Subject)"),
        ("gaussian", read("sleepstudy"), ["Days"], "(Days || Subject)"),
        ("binomial", study("binomial", each=20), ["x0", "x1", "dose"], "(dose | site)"),
    ]
    for family, table, terms, groups in cases:
        formula = f"y ~ {' + '.join(terms)} + {groups}"
        printed = run_r("slopes.R", {"table.csv": table.to_csv(index=False)}, formula, family)
        theirs = pd.read_csv(io.StringIO(printed))
        fixed, others = theirs.dropna(), theirs.estimate[theirs.se.isna()]
        print(f"{formula}\n  lme4: {fixed.to_numpy().round(3).tolist()}", others.round(2).tolist())
        for method, options in ("nuts", {"prior": pms.Flat()}), ("gibbs", {"unpenalized": terms}):
            model = pms.Model.from_formula(formula, table, family=family, **options)
            fit = model.fit(method, **QUIET)
            gaps = (fit.params.to_numpy() - fixed.estimate) / fixed.se
            print(
                f"  {method}: estimates off by {gaps.round(2).tolist()} SE;",
                f"SEs over lme4's {(fit.bse.to_numpy() / fixed.se).round(2).tolist()};",
                f"median SDs and correlation {scales(fit).median().round(2).tolist()}",
                flush=True,
            )


def nuts() -> None:
    cases = {
        "sleepstudy": ("y ~ Days + (Days | Subject)", read("sleepstudy")),
        "binary": ("y ~ . + (dose | site)", study("binomial", 40, 20, columns=6)),
    }
    for name, (formula, table) in cases.items():
        model, found = pms.Model.from_formula(formula, table), []
        for method in "gibbs", "nuts":
            fit = model.fit(method, draws=2000, **QUIET)
            draws = np.hstack([fit.draws, scales(fit), fit.group_effects])
            ess = ess_and_rhat(draws.reshape(CHAINS, -1, draws.shape[1]))[0]
            found.append((draws.mean(axis=0), draws.std(axis=0), draws.var(axis=0) / ess))
        means, sds, variances = np.stack(found, axis=1)
        gaps, ratios = np.abs(means[0] - means[1]), sds[0] / sds[1]
        errors = np.sqrt(variances.sum(axis=0))
        print(
            f"{name}: the means of {len(gaps)} parameters differ by at most",
            f"{np.max(gaps / sds[1]):.3f} SD, and {np.max(gaps / errors):.1f}",
            f"Monte Carlo errors; the ratios of SDs are {ratios.min():.2f} to {ratios.max():.2f}",
            flush=True,
        )


def speed(sites: int = 30, each: int = 20) -> None:
    for family in "gaussian", "binomial":
        table, seconds = study(family, sites, each, columns=20), []
        pms.Model.from_formula("y ~ x0 + (1 | site)", table[:200]).fit(draws=10, **QUIET)  # imports
        for term in "(1 | site)", "(dose | site)":
            model, start = pms.Model.from_formula(f"y ~ . + {term}", table), time.process_time()
            fit = model.fit(**QUIET)
            seconds.append(time.process_time() - start)
            print(
                f"{family}, {len(table):,} rows, {term}: {seconds[-1]:.2f} s,",
                f"{fit.diagnostics['thin']:.2f} sweeps a draw, ESS {worst_ess(fit):.0f},",
                f"R-hat {fit.diagnostics['max_rhat']:.3f}; ratio {seconds[-1] / seconds[0]:.2f}",
                flush=True,
            )


def large() -> None:
    speed(2000, 10)


def mixing() -> None:
    print("Sweeps for each effective draw of the mean slope, worst scale and worst parameter")
    for name, (options, bar) in DESIGNS.items():
        cells = []
        for family in "gaussian", "binomial":
            model = pms.Model.from_formula(f"y ~ . + (dose {bar} site)", study(family, **options))
            fit = model.fit("gibbs", thin=1, **QUIET)
            draws = np.column_stack([fit.draws["dose"], scales(fit)])
            ess = np.fmin(*ess_and_rhat(draws.reshape(CHAINS, -1, draws.shape[1]))[:2])
            figures = ess[0], ess[1:].min(), min(worst_ess(fit), ess.min())
            cells.append(", ".join(f"{len(draws) / each:.0f}" for each in figures))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"lme4": lme4, "nuts": nuts, "speed": speed, "large": large, "mixing": mixing}
    for part in sys.argv[1:] or parts:
        parts[part]()
