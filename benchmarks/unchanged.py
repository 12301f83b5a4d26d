"""Show that a reshaping changes no result: seeded jobs for every family, sampler and design.

Run `python -m benchmarks.unchanged record FOLDER` before the change, and `compare FOLDER` after it.
That exits with 1 if a result differs. `--only PATTERN` picks jobs by name. Where a sampler's moves
have changed, `--monte-carlo` compares posterior means within their errors, and skips the refits.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_stats import mcse

import pmshrink as pms
from benchmarks.problems import censored_times
from pmshrink._base.arrays import Floats

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
FAMILIES = (
    *("gaussian", "student_t", "binomial", "poisson", "negative_binomial"),
    *("ordinal", "multinomial", "survival"),
)
METHODS = {
    "gibbs": {"tune": 150, "thin": 2},
    "nuts": {"tune": 150},
    "advi": {},
    "fullrank_advi": {},
}
#: By name: the formula's right side, the table's rows and columns, and the model's options.
DESIGNS: dict[str, tuple[str, int, int, dict[str, Any]]] = {
    "tall": (". + x0:x1", 90, 6, {"weights": "w", "weight_type": "frequency", "unpenalized": "x2"}),
    "wide": (". - w - site", 45, 60, {}),
    "groups": ("x0 + x1 + x2 + g + (1 | site) + (1 | w)", 120, 3, {}),
    "imputed": ("x0 + x1 + gappy + g", 90, 3, {"missing": "multiple", "imputations": 2}),
    "filled": ("x0 + x1 + gappy + (1 | site)", 90, 3, {"missing": "impute"}),
}
ROUNDING, STANDARD_ERRORS = 1e-6, 5

type Results = Iterator[tuple[str, Any]]


class Job(NamedTuple):
    method: str
    family: str
    design: str

    def table(self, seed: int) -> pd.DataFrame:
        _, rows, columns, options = DESIGNS[self.design]
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
        site = rng.permutation(rows) % 6 + 3 * seed  # half of the new rows are from new sites
        table = table.assign(g=rng.choice(list("abc"), rows), w=rng.integers(1, 6, rows), site=site)
        if "missing" in options:
            table["gappy"] = (table.x0 + table.x2).mask(rng.random(rows) < 0.2)
        eta = (0.9 * table.x0 - 0.6 * table.x1 + 0.6 * (table.g == "c") + np.sin(site)).to_numpy()
        time, died = censored_times(eta, rng)
        outcomes = {
            "gaussian": 5 + 2 * eta + rng.normal(size=rows),
            "student_t": eta + rng.standard_t(3, rows),
            "binomial": eta + rng.logistic(size=rows) > 0,
            "poisson": rng.poisson(np.exp(eta)),
            "negative_binomial": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
            "ordinal": np.digitize(eta + rng.logistic(size=rows), [-0.7, 0.9]),
            "multinomial": (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1),
            "survival": time,
        }
        table["y"] = outcomes[self.family]
        return table.assign(died=died) if self.family == "survival" else table

    def fit(self) -> pms.Fit:
        terms, _, _, options = DESIGNS[self.design]
        outcome = "Surv(y, died)" if self.family == "survival" else "y"
        formula = f"{outcome} ~ {terms}"
        model = pms.Model.from_formula(formula, self.table(0), family=self.family, **options)
        return model.fit(self.method, draws=200, chains=2, **METHODS[self.method], **QUIET)

    def sampled(self, fit: pms.Fit) -> Results:
        """Yield the results that depend on a sampler's random numbers."""
        yield "draws", fit.draws.iloc[::25]
        if self.method == "gibbs":
            selection = pms.select(fit, max_size=3, folds=2, **QUIET)
            yield "K-fold", selection.table.drop(columns="term").sort_index(axis=1)
            yield "cross-validated", pms.evaluate(selection.submodel(2), folds=2, **QUIET).table

    def derived(self, fit: pms.Fit) -> Results:
        """Yield the results that follow from a saved fit without any refit."""
        new, when = self.table(1), {"time": 0.3} if self.family == "survival" else {}
        by_loo = "missing" not in DESIGNS[self.design][-1] and "advi" not in self.method
        selection = pms.select(fit, max_size=3, validate="loo" if by_loo else None, **QUIET)
        small = selection.submodel(2)
        yield "kappa", fit.kappa
        yield "effective coefficients", fit.diagnostics["effective_coefficients"]
        yield "ranking", fit.design.find(selection.ranking, "ranking")
        yield "path", selection.table.drop(columns="term").sort_index(axis=1)
        for name, result in {"fit": fit, "submodel": small}.items():
            yield f"{name} predictions", result.predict(new, **when)
            yield f"{name} log density", result.log_density(new)
            yield f"{name} effects", result.effects().select_dtypes("number")
            if self.family not in ("ordinal", "multinomial", "survival"):
                yield f"{name} intervals", result.predict_interval(new, seed=1)
        yield "equation", small.exported_params
        yield "new rows", pms.evaluate(small, new, baseline=fit, **when).table


def jobs() -> Iterator[Job]:
    for family in FAMILIES:
        yield from (Job("gibbs", family, design) for design in DESIGNS)
        yield from (Job(method, family, "tall") for method in ("nuts", "advi"))
    for family in ("gaussian", "multinomial"):
        yield from (Job(method, family, "groups") for method in ("nuts", "fullrank_advi"))


def means_and_errors(fit: pms.Fit) -> Floats:
    """Give the coefficients' posterior means, above their Monte Carlo standard errors."""
    draws = fit.draws.to_numpy().reshape(2, len(fit.draws) // 2, -1)
    return np.array([draws.mean(axis=(0, 1)), mcse(draws, chain_axis=0, draw_axis=1)])


def gap(before: Floats, after: Floats) -> float:
    """Give the largest relative change. A new shape, NaN or infinity is an infinite change."""
    known = np.isfinite(before)
    if before.shape != after.shape or not np.array_equal(before[~known], after[~known], True):
        return np.inf
    gaps = np.abs(after[known] - before[known]) / (1 + np.abs(before[known]))
    return float(np.nan_to_num(gaps, nan=np.inf).max(initial=0))


def as_arrays(*results: Results) -> dict[str, Floats]:
    return {name: np.asarray(values, float) for each in results for name, values in each}


def record(job: Job, path: Path) -> None:
    pms.save(fit := job.fit(), saved := path.with_suffix(".nc"))
    found = as_arrays(job.sampled(fit), job.derived(pms.load(saved)))
    np.savez(path, means=means_and_errors(fit), **found)


def changes(job: Job, path: Path, monte_carlo: bool) -> Iterator[str]:
    """Describe each of the job's results that differs from its record."""
    fit, before = job.fit(), np.load(path)
    found = as_arrays(job.derived(pms.load(path.with_suffix(".nc"))))
    if monte_carlo:
        (old, old_error), (new, new_error) = before["means"], means_and_errors(fit)
        if not np.all(np.abs(new - old) <= STANDARD_ERRORS * np.hypot(old_error, new_error)):
            yield f"a posterior mean moved by over {STANDARD_ERRORS} standard errors"
    else:
        found |= as_arrays(job.sampled(fit))
    for name, values in found.items():
        if (size := gap(before[name], values)) > ROUNDING:
            yield f"{name} changed by {size:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help='a regular expression, such as "gibbs.*groups"')
    parser.add_argument("--monte-carlo", action="store_true")
    options = parser.parse_args()
    chosen = {name: job for job in jobs() if re.search(options.only, name := "-".join(job))}
    if not chosen:
        parser.error(f"No job's name matches {options.only!r}.")
    options.folder.mkdir(parents=True, exist_ok=True)
    changed = set()
    for name, job in chosen.items():
        path = options.folder / f"{name}.npz"
        if options.action == "record":
            record(job, path)
            continue
        for change in changes(job, path, options.monte_carlo):
            print(f"{name}: {change}", flush=True)
            changed.add(name)
    done = "recorded" if options.action == "record" else "unchanged"
    print(f"{len(chosen) - len(changed)} of {len(chosen)} jobs are {done}.")
    return int(bool(changed))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about so few draws
    sys.exit(main())
