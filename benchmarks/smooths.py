"""`y ~ s(.)` beside mgcv's `gam(select = TRUE, method = "REML")`, straight lines and the lasso.

`python -m benchmarks.smooths CHECK [NAME ...] [--runs 20] [--first 100]`, where a check is curved,
straight, noise or times for some families, or real for some studies. Constants were chosen on the
seeds below 100. Needs R, and `times` a quiet machine.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import KFold

import pmshrink as pms
from benchmarks.common import load_survival, read, timed
from benchmarks.rivals import glmnet, run_r
from benchmarks.studies import Split, outcome
from pmshrink._base.arrays import Floats
from pmshrink.data.formula.curves import FEWEST_VALUES

QUIET = {"seed": 1, "progress": False}
FAMILIES = "gaussian", "binomial", "survival"
STUDIES = {"pbc": "survival", "rotterdam": "survival", "heart": "binomial"}
STUDIES |= {"bdf": "gaussian", "medexp": "gaussian"}
#: What each of the first columns adds to the linear predictor.
CURVED = [lambda x: np.sin(1.5 * x), lambda x: 0.5 * (x**2 - 1), lambda x: 0.6 * x]
STRAIGHT = [lambda x: 0.7 * x, lambda x: -0.5 * x, lambda x: 0.6 * x]
_FRESH_ROWS = 4000


def simulated(family: str, parts: Sequence, seed: int, columns: int = 10) -> Split:
    """Make 500 rows of normal columns that correlate by 0.3, and fresh ones."""
    rng, made = np.random.default_rng([27, seed]), []
    for rows in 500, _FRESH_ROWS:
        X = 0.7**0.5 * rng.normal(size=(rows, columns)) + 0.3**0.5 * rng.normal(size=(rows, 1))
        eta = sum((f(x) for f, x in zip(parts, X.T, strict=False)), np.zeros(rows))
        made += [pd.DataFrame(X).add_prefix("x"), outcome(family, eta, rng)]
    return Split(family, *made)


def table_of(split: Split) -> pd.DataFrame:
    if split.family == "survival":
        return split.X.assign(y=split.y[:, 0], status=split.y[:, 1].astype(int))
    return split.X.assign(y=split.y)


def selected(split: Split, terms: str) -> pms.Selection:
    left = "Surv(y, status)" if split.family == "survival" else "y"
    model = pms.Model.from_formula(f"{left} ~ {terms}", table_of(split), family=split.family)
    return pms.select(model.fit(**QUIET), **QUIET)


def gam(split: Split) -> tuple[float, Floats]:
    """Give mgcv's seconds, and its predictions as `Split.error` takes them."""
    is_smooth = split.X.select_dtypes("number").nunique() >= FEWEST_VALUES
    terms = [f"s({name})" if is_smooth.get(name) else name for name in split.X]
    files = {"table.csv": table_of(split), "new.csv": split.new}
    files = {name: table.to_csv(index=False) for name, table in files.items()}
    seconds, *eta = map(
        float, run_r("gam.R", files, "y ~ " + "+".join(terms), split.family).split()
    )
    return seconds, expit(eta) if split.family == "binomial" else np.array(eta)


def covered(split: Split, small: pms.Submodel) -> float:
    """Give the share of the rows' values at which the bands hold the true curves, each centred."""
    shares = []
    for name, truth in zip(split.X, CURVED[:2], strict=False):
        rows = (0 * split.X).assign(**{name: split.X[name]})
        draws = small.design.matrix(rows) @ small.parameters.slopes[..., 0].T
        low, high = np.quantile(draws - draws.mean(axis=0), [0.025, 0.975], axis=1)
        true = truth(rows[name]) - truth(rows[name]).mean()
        shares.append(true.between(low, high).mean())
    return float(np.mean(shares))


def curved(family: str, seeds: range) -> Iterator[dict[str, float]]:
    for seed in seeds:
        selection = selected(split := simulated(family, CURVED, seed), "s(.)")
        right = selection.shapes() == ["curved", "curved", "straight", *["out"] * 7]
        small = selection.submodel()
        ratio = split.error(split.predicted_by(small)) / split.error(gam(split)[1])
        yield {"nine right": right.sum() >= 9, "over mgcv": ratio, "covered": covered(split, small)}


def straight(family: str, seeds: range) -> Iterator[dict[str, float]]:
    for seed in seeds:
        split = simulated(family, STRAIGHT, seed)
        bent, plain = selected(split, "s(.)"), selected(split, ".")
        errors = [split.error(split.predicted_by(x.submodel())) for x in (bent, plain)]
        yield {"curves": (bent.shapes() == "curved").any(), "over straight": errors[0] / errors[1]}


def noise(family: str, seeds: range) -> Iterator[dict[str, float]]:
    for seed in seeds:
        yield {"nothing": selected(simulated(family, [], seed), "s(.)").suggest_size() == 0}


def times(family: str, seeds: range) -> Iterator[dict[str, float]]:
    selected(simulated(family, CURVED, 0, 3), "s(.)")  # so that no import is timed
    for seed in seeds:
        found = {}
        for columns in 20, 200:
            split = simulated(family, CURVED, seed, columns)
            bent, plain = (timed(lambda x=x, on=split: selected(on, x))[0] for x in ("s(.)", "."))
            found |= {f"{columns}: seconds": bent, f"{columns}: over straight": bent / plain}
            if columns == 20:  # five fits, as in five folds
                found["20: mgcv over ours"] = 5 * gam(split)[0] / bent
        yield found


def real(study: str, seeds: range) -> Iterator[dict[str, float]]:
    """Give the errors in five outer folds. medexp's outcome is the log of its positive costs."""
    if STUDIES[study] == "survival":
        X, *y = load_survival(study)
        y = np.column_stack(y)
    else:
        X = read(study).drop(columns=["aritPOST", "schoolNR"], errors="ignore")
        X = X[X.y > 0].assign(y=lambda x: np.log(x.y)) if study == "medexp" else X
        y = X.pop("y" if "y" in X else "langPOST").to_numpy(float)
    for train, held in KFold(5, shuffle=True, random_state=0).split(X):
        split = Split(STUDIES[study], X.iloc[train], y[train], X.iloc[held], y[held])
        panels = {terms: selected(split, terms).submodel() for terms in ("s(.)", ".")}
        lasso = glmnet(split.X, split.y, split.new, split.family).loc["cv.glmnet"]
        found = {terms: split.predicted_by(small) for terms, small in panels.items()}
        found |= {"lasso": lasso.to_numpy()[1:], "mgcv": gam(split)[1]}
        sizes = {f"variables of {x}": len(small.design.variables) for x, small in panels.items()}
        yield {name: split.error(predicted) for name, predicted in found.items()} | sizes


def main(checks: Sequence, description: str | None, names: Sequence[str] = FAMILIES) -> None:
    """Run the check that the command names, and print each figure's mean and range."""
    by_name, parser = (
        {x.__name__: x for x in checks},
        argparse.ArgumentParser(description=description),
    )
    parser.add_argument("check", choices=by_name)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.runs)
    warnings.simplefilter("ignore", UserWarning)
    for name in options.names or (STUDIES if options.check == "real" else names):
        found = pd.DataFrame(by_name[options.check](name, seeds)).astype(float)
        table = found.agg(["mean", "min", "max"]).T.round(4)
        print(f"{options.check}, {name}, {len(found)} runs\n{table}", flush=True)


if __name__ == "__main__":
    main([curved, straight, noise, times, real], __doc__)
