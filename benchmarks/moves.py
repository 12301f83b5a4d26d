"""What each Gibbs move, tuning constant and special case buys, in effective draws a CPU second.

Each change is tried on the studies where it should matter most, with a fixed number of sweeps. Its
figure is the worst ESS per second with the change, over that without it. Runs are kept in a CSV
file, so a later call with more `--seeds` adds to them.
"""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks import blocks
from benchmarks.cohort import Cohort
from benchmarks.common import load, read
from benchmarks.studies import FAMILIES, real
from benchmarks.tall import awkward_model
from pmshrink import _gibbs as kernel
from pmshrink.inference.gibbs.chains import Chains

PACKAGE = "pmshrink.inference.gibbs"
CHAINS = 4


class Study(NamedTuple):
    model: Callable[[], pms.Model]
    #: For each chain: enough sweeps to estimate the ESS, but too few for it to near the draws.
    draws: int = 1000
    thin: int = 1


def listed(name: str, rows: int | None = None, **options: Any) -> pms.Model:
    """Make the model of a study in `studies.py`, or of its first rows."""
    X, y = (each[:rows] for each in real(name))
    if FAMILIES[name] == "survival":
        return pms.Model(X, y[:, 0], status=y[:, 1], **options)
    return pms.Model(X, y, **{"family": FAMILIES[name]} | options)


def written(name: str, formula: str, **options: Any) -> pms.Model:
    return pms.Model.from_formula(formula, read(name), **options)


def strong_effects() -> pms.Model:
    """Simulate two columns that take nearly all of R2D2's variance, as no real study has them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60))
    return pms.Model(X, rng.normal(X[:, :2] @ [5, 2]), prior=pms.R2D2())


def rare_events() -> pms.Model:
    """Take diabetes, with the 3% who did worst as its events."""
    X, y = real("diabetes")
    return pms.Model(X, y > np.quantile(y, 0.97))


def cohort() -> pms.Model:
    people = Cohort(500, 1)
    X = people.markers(10_000)
    return pms.Model(X, **people.outcomes(X)["binomial"])


def in_blocks(family: str) -> pms.Model:
    return blocks.simulated(family, 0, blocks.WEAK, blocks.STRONG).model(blocks=blocks.BLOCKS)


ROACHES = partial(written, "roaches", "y ~ roach1 + treatment + senior", offset="log(exposure2)")
STUDIES = {
    "diabetes": Study(partial(listed, "diabetes")),
    "bodyfat": Study(lambda: pms.Model(*load("bodyfat")), 3000),
    "eyedata": Study(partial(listed, "eyedata")),
    "cookie": Study(partial(listed, "cookie"), 700),
    "riboflavin": Study(partial(listed, "riboflavin"), 700),
    "heart": Study(partial(listed, "heart")),
    "sonar": Study(partial(listed, "sonar"), 500),
    "ovarian": Study(partial(listed, "ovarian"), 1000),
    "west": Study(partial(listed, "west"), 600),
    "gravier": Study(partial(listed, "gravier"), 500),
    "srbct": Study(partial(listed, "srbct"), 500),
    "rare events": Study(rare_events, 500),
    "cohort": Study(cohort, 500),
    "five carriers": Study(partial(awkward_model, "binomial"), 2000),
    "pbc": Study(partial(listed, "pbc")),
    "sorlie": Study(partial(listed, "sorlie")),
    "breast_tcga": Study(partial(listed, "breast_tcga"), 300),
    "glass": Study(partial(written, "glass", "Type ~ .", family="multinomial"), 500),
    "glass R2D2": Study(
        partial(written, "glass", "Type ~ .", family="multinomial", prior=pms.R2D2()), 500
    ),
    "retinopathy": Study(partial(written, "retinopathy", "rerl ~ . - lerl", family="ordinal"), 500),
    "bdf grades": Study(partial(written, "bdf", "aritPRET ~ ses + sex", family="ordinal"), 200),
    "roaches": Study(partial(ROACHES, family="negative_binomial"), 2000),
    "eyedata ridge": Study(partial(listed, "eyedata", prior=pms.Ridge()), 500),
    "eyedata lasso": Study(partial(listed, "eyedata", prior=pms.Lasso()), 300),
    "diabetes R2D2": Study(partial(listed, "diabetes", prior=pms.R2D2()), 500),
    "heart R2D2": Study(partial(listed, "heart", prior=pms.R2D2())),
    "bodyfat R2D2": Study(lambda: pms.Model(*load("bodyfat"), prior=pms.R2D2()), 2000),
    "strong R2D2": Study(strong_effects, 500),
    "sonar ridge": Study(partial(listed, "sonar", prior=pms.Ridge()), 500),
    "sleepstudy": Study(partial(written, "sleepstudy", "y ~ Days + (1 | Subject)"), 2000),
    "sleep slopes": Study(partial(written, "sleepstudy", "y ~ Days + (Days | Subject)"), 2000),
    "bdf slopes": Study(partial(written, "bdf", "langPOST ~ ses + (ses | schoolNR)")),
    "bdf, four slopes": Study(partial(written, "bdf", "langPOST ~ ses + (ses | denomina)"), 2000),
    "immunization": Study(
        partial(written, "immunization", "immun ~ kid2p + (1 | comm)", event="Y"), 300
    ),
    "cgd": Study(partial(written, "cgd", "Surv(time, status) ~ treat + (1 | center/id)"), 500),
    "bdf, nested": Study(partial(written, "bdf", "langPOST ~ ses + (1 | denomina/schoolNR)"), 500),
    "infert": Study(
        partial(written, "infert", "induced ~ age + (1 | parity)", family="multinomial")
    ),
    "heart curves": Study(partial(written, "heart", "y ~ s(.)")),
    "bodyfat curves": Study(partial(written, "bodyfat", "siri ~ s(.)")),
    "clinical and genes": Study(partial(in_blocks, "binomial"), 500),
    "bodyfat blocks": Study(
        partial(written, "bodyfat", "siri ~ .", blocks={"asked": ["age", "weight", "height"]})
    ),
    "cookie, 20 rows": Study(partial(listed, "cookie", 20)),
}


class Change(NamedTuple):
    applied: Callable[[], AbstractContextManager[Any]]
    #: Their names, with a semicolon between them.
    studies: str


def planned(studies: str, **fields: Any) -> Change:
    """Override these fields of every `SweepPlan`."""
    follow = Chains._follow

    def changed(chains: Chains, plans: list[Any]) -> None:
        follow(chains, [replace(plan, **fields) for plan in plans])

    return Change(partial(patch.object, Chains, "_follow", changed), studies)


def constant(studies: str, module: str = "plan", **values: Any) -> Change:
    return Change(partial(patch.multiple, f"{PACKAGE}.{module}", **values), studies)


def without(studies: str, *moves: str) -> Change:
    """Put a sweep of no moves in the place of each of these kinds."""
    nothing = kernel.Sweep(kernel.Control(np.random.default_rng()), [])
    stand_ins = {name: lambda *_, **__: nothing for name in moves}
    return Change(partial(patch.multiple, kernel, **stand_ins), studies)


def varied(studies: str, name: str, **options: Any) -> Change:
    """Make every object of one of the kernel's classes with these options."""
    made = partial(getattr(kernel, name), **options)
    return Change(partial(patch.object, kernel, name, made), studies)


def shifting(studies: str, draws: bool, reflects: bool) -> Change:
    shift = kernel.ShiftClasses
    made = {"ShiftClasses": lambda classes, *_: shift(classes, draws, reflects)}
    return Change(partial(patch.multiple, kernel, **made), studies)


CHANGES = {
    "No `PlainIntercept`": without("heart; roaches; rare events; gravier", "PlainIntercept"),
    "No `Stretch`": without("sonar; ovarian; sonar ridge", "Stretch"),
    "No `PlainSlab`": without("heart; sonar; ovarian; gravier", "PlainSlab"),
    "No `PlainTau`": without("heart; sonar; ovarian", "PlainTau"),
    "No `CentredSlab`": without("bodyfat; heart", "CentredSlab"),
    "No `CentredTau`": without("bodyfat; heart; glass; eyedata lasso", "CentredTau"),
    "No `DrawShares`": without("bodyfat R2D2; heart R2D2; strong R2D2", "DrawShares"),
    "No `JumpShares`": without("bodyfat R2D2; diabetes R2D2; heart R2D2", "JumpShares"),
    "No `ScanLocalScales`": without("cohort; diabetes", "ScanLocalScales"),
    "No `MoveRareColumns`": without("five carriers", "MoveRareColumns"),
    "No `ScanCurves`": without("heart curves; bodyfat curves", "ScanCurves"),
    "No `CollapsedBlock`": without("bodyfat blocks", "CollapsedBlock"),
    "No `PlainBlock`": without("clinical and genes", "PlainBlock"),
    "No `DrawTotal`": without("bodyfat R2D2; diabetes R2D2; heart R2D2; glass R2D2", "DrawTotal"),
    "No `ShiftBetweenTerms`": without("cgd; bdf, nested", "ShiftBetweenTerms"),
    "No `DrawClassMeans`": without("infert", "DrawClassMeans"),
    "No `DrawMeans`": without("sleep slopes; bdf, four slopes", "DrawMeans"),
    "No `DrawCovariance`": without("sleep slopes; bdf, four slopes", "DrawCovariance"),
    "No `WalkCovariance`": without("sleep slopes; bdf slopes", "WalkCovariance"),
    "No drawn shifts of classes": shifting("glass; infert; srbct", draws=False, reflects=True),
    "No reflections of classes": shifting("glass; srbct", draws=True, reflects=False),
    "No runs of cutpoints": varied("retinopathy; bdf grades", "MoveCutpoints", growth=1000),
    "One pass over the baseline": varied("pbc", "MoveBaseline", passes=1),
    "No guided walks": varied("bodyfat; heart; roaches", "Walk", is_guided=False),
    "Walks that accept 30%": varied("bodyfat; heart", "Walk", acceptance=0.3),
    "No factor by columns": varied("eyedata", "Marginal", may_be_by_columns=False),
    "No collapsed walk of tau": planned("diabetes; cookie; eyedata lasso", tau_steps=0),
    "No anchored collapsed walk": planned("bodyfat; cookie", anchored_steps=0),
    "No anchored plain walk": planned("ovarian; sorlie", plain_anchored_steps=0),
    "No collapsed swaps": planned("diabetes; cookie", swaps=0),
    "No collapsed moves of lambda": planned("diabetes; eyedata; diabetes R2D2", local_steps=0),
    "No fresh held coefficients": planned("eyedata; sorlie", held_chunks=0, plain_chunks=0),
    "No `BirthsAndDeaths`": without("ovarian; sorlie; gravier", "BirthsAndDeaths"),
    "No `PlainWalks`": without("ovarian; breast_tcga; gravier", "PlainWalks"),
    "No `PlainSwaps`": without("ovarian; sorlie", "PlainSwaps"),
    "Visits in place of plain moves": constant("ovarian; breast_tcga", _COLLINEAR=0),
    "Plain moves for collinear columns": constant("cookie", _COLLINEAR=np.inf, _FEW_ROWS=0),
    "Plain moves for few Gaussian rows": constant("riboflavin", _FEW_ROWS=0),
    "Thresholds that ignore tau": constant("ovarian; cookie, 20 rows; gravier", _TAU_POWER=0.0),
    "No favourite columns": constant("cookie", _FAVOUR=0.0),
    "No candidates by score": constant("ovarian; gravier; west", _BY_SCORE=0),
    "No candidates by warm-up": constant("ovarian; sorlie; gravier", _BY_FAVOUR=0),
    "Held columns drawn in every sweep": planned("ovarian; west", held_period=1),
    "Nothing collapsed but the large": constant("cookie; eyedata", _HELD_BELOW=1.0),
    "One plain round": constant("ovarian; sorlie", _ROUNDS=1),
    "Large from four times the variance": constant("ovarian; eyedata", _LARGE=2.0),
    "Half the visits": constant(
        "eyedata; cookie", _LARGE_VISITS=32, _RANDOM_VISITS=12, _FAVOURITE_VISITS=48
    ),
    "Half the collapsed swaps": constant("cookie", _SWAPS=3),
    "Half the plain swaps": constant("ovarian", _PLAIN_SWAPS=1.5),
    "Half the noise in tau's copy": planned("ovarian; cookie", tau_noise=0.35),
    "No walk of sigma": planned("bodyfat", sigma_steps=0),
    "No lambda given beta": planned("bodyfat; cookie; heart; heart R2D2", conditional_steps=0),
    "No centred walks": planned("bodyfat; heart; eyedata ridge; diabetes R2D2", centred_steps=0),
    "Two jumps of each lambda": planned("bodyfat; diabetes", local_steps=2),
    "Few columns treated as many": constant("bodyfat; heart; pbc", _ALWAYS_VISITED=0),
    "No surrogate for tall logistic rows": constant(
        "heart; retinopathy", "augmentations", _FEW_ROWS=np.inf
    ),
}
DEFAULT, KEYS = "default", ["change", "study", "seed"]


@cache
def model_of(study: str) -> pms.Model:
    return STUDIES[study].model()


def measure(change: str, study: str, seed: int) -> dict[str, Any]:
    """Fit once, and give the worst ESS and the chains' CPU time, warm-up included."""
    sample, seconds = Chains.sample, []

    def timed(chains: Chains, tune: int, thin: int) -> None:
        start = time.process_time()
        sample(chains, tune, thin)
        seconds.append(time.process_time() - start)

    _, draws, thin = STUDIES[study]
    applied = nullcontext() if change == DEFAULT else CHANGES[change].applied()
    with applied, patch.object(Chains, "sample", timed):
        fit = model_of(study).fit(
            "gibbs", draws=draws, thin=thin, chains=CHAINS, seed=seed, n_jobs=1, progress=False
        )
    ess = np.nan_to_num(np.min([fit.diagnostics[f"min_ess_{part}"] for part in ("bulk", "tail")]))
    return {"change": change, "study": study, "seed": seed, "ess": max(ess, 1), "cpu": seconds[0]}


def summary(runs: pd.DataFrame, change: str) -> str:
    """Give a row of the manual's table: each study's ratio, with its relative standard error."""
    rates = np.log(runs.ess / runs.cpu).set_axis(pd.MultiIndex.from_frame(runs[KEYS])).sort_index()
    # Few seeds say little of the noise, so it is pooled over all of a study's changes.
    by_change, cells = rates.groupby(["study", "change"]), []
    squares = (by_change.var(ddof=0) * by_change.size()).groupby("study").sum()
    noise = np.sqrt(squares / (by_change.size() - 1).groupby("study").sum())
    for study in CHANGES[change].studies.split("; "):
        gaps = (rates[change, study] - rates[DEFAULT, study]).dropna()
        ratio, error = np.exp(gaps.mean()), noise[study] * np.sqrt(2 / len(gaps))
        cells.append(f"{study} {ratio:.2f} ({'?' if np.isnan(error) else f'{error:.0%}'})")
    return f"| {change} | {'; '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the CSV file of runs")
    parser.add_argument("--only", default="", help="a regular expression that picks changes")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    runs = pd.read_csv(options.runs).to_dict("records") if options.runs.exists() else []
    done = {(run["change"], run["study"], run["seed"]) for run in runs}
    for change in filter(partial(re.search, options.only), CHANGES):
        for study in CHANGES[change].studies.split("; "):
            for seed in range(options.seeds):
                for job in sorted({(DEFAULT, study, seed), (change, study, seed)} - done):
                    runs.append(measure(*job))
                    done.add(job)
                    pd.DataFrame(runs).to_csv(options.runs, index=False)
        print(summary(pd.DataFrame(runs), change), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about so few draws
    main()
