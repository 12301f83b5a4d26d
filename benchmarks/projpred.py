"""Selection beside R's projpred: the same reference draws, one thread each.

Needs Rscript with projpred (Debian: r-cran-projpred). Takes about ten minutes, nearly all in R.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import pmshrink as pms
from benchmarks.common import load, median_time
from benchmarks.problems import Problem

TERMS = 19
LOO_ROWS = (1, 4)  # projpred's time for all rows is extrapolated from these two runs


def time_projpred(problem: Problem, terms: int, rows: int) -> tuple[float, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        problem.X.assign(y=problem.y).to_csv(Path(folder, "data.csv"), index=False)
        problem.draws.to_csv(Path(folder, "draws.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        printed = subprocess.check_output(
            ["Rscript", script, folder, problem.family, str(terms), str(rows)],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            text=True,
        )
    seconds, *ranking = printed.splitlines()[-1].split()
    return float(seconds), ranking


def time_pmshrink(problem: Problem, terms: int, validate: str | None) -> tuple[float, list[str]]:
    reference = problem.reference()
    options = {"max_size": terms, "validate": validate, "seed": 1, "progress": False, "n_jobs": 1}
    # As many clusters as projpred has, although the default for tall data is one.
    seconds, selection = median_time(lambda: pms.select(reference, clusters=20, **options))
    return seconds, selection.ranking


def report(job: str, theirs: float, ours: float, note: str) -> None:
    print(f"{job:28} {theirs:10.1f} s {ours:9.3f} s {theirs / ours:7.0f}x  {note}", flush=True)


def main() -> None:
    heart = Problem.fitted("heart", "binomial", *load("heart"))
    simulated = [Problem.simulated(family, 500, 100) for family in ("binomial", "poisson")]
    print(f"{'':28} {'projpred':>12} {'pmshrink':>11} {'ratio':>8}")
    for problem in [heart, *simulated]:
        terms = min(TERMS, problem.X.shape[1])
        theirs, their_ranking = time_projpred(problem, terms, 0)
        ours, ranking = time_pmshrink(problem, terms, None)
        agree = np.cumprod(np.array(their_ranking) == ranking).sum()
        report(problem.name, theirs, ours, f"the first {agree} terms agree")

    few, more = (time_projpred(heart, 18, rows)[0] for rows in LOO_ROWS)
    a_row = (more - few) / (LOO_ROWS[1] - LOO_ROWS[0])
    theirs = few + a_row * (len(heart.y) - LOO_ROWS[0])
    note = f"projpred extrapolated from {few:.0f} s and {more:.0f} s for {LOO_ROWS} rows"
    report("heart, validated by LOO", theirs, time_pmshrink(heart, 18, "loo")[0], note)


if __name__ == "__main__":
    main()
