"""What an ADVI fit says about its runs, and about how near it is to the posterior."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink.arrays import Floats
from pmshrink.inference.advi_run import Run
from pmshrink.inference.problem import Problem
from pmshrink.psis import smoothed_weights

if TYPE_CHECKING:
    from pmshrink.inference.advi import Options

GOOD_K = 0.7
#: Runs whose coefficient means correlate less than this have found different optima.
AGREEING = 0.95


def pareto_k(log_ratios: Floats) -> float:
    """The tail shape of the importance ratios `p / q`; infinite if it can't be estimated."""
    if not np.isfinite(log_ratios).all():
        return np.inf
    # For leaving a row out, the log ratios are minus its log-likelihood.
    return float(smoothed_weights(-log_ratios[None])[1][0])


def findings(
    problem: Problem,
    options: "Options",
    runs: list[Run],
    best: int,
    means: Floats,
    k: float,
    improper: bool,
) -> dict[str, Any]:
    """A `Posterior`'s fields that describe the fit. `means` is runs x columns."""
    correlations = run_correlations(means)
    converged = np.array([run.status == "converged" for run in runs])
    return {
        "elbo": _stacked(runs),
        "diagnostics": {
            "elbo": runs[best].elbo,
            "best_run": best,
            "final_elbo": np.array([run.elbo for run in runs]),
            "final_elbo_se": np.array([run.elbo_se for run in runs]),
            "converged": converged,
            "status": np.array([run.status for run in runs]),
            "iterations": np.array([len(run.losses) for run in runs]),
            "run_correlations": correlations,
            "pareto_k": k,
            "step_history": _step_history(runs),
        },
        "facts": {
            "ELBO": f"{runs[best].elbo:.2f} (SE {runs[best].elbo_se:.2f})",
            "Runs converged": f"{converged.sum()} of {len(runs)}",
            "Pareto k": f"{k:.2f}",
        },
        "notes": _notes(problem, runs[best], correlations[best], k, improper),
        "trouble": _trouble(options, runs, best),
    }


def run_correlations(means: Floats) -> Floats:
    """Pearson correlations between rows: NaN for a failed run, and with under two columns."""
    if means.shape[1] < 2:
        return np.full((len(means), len(means)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.corrcoef(means))


def _stacked(runs: list[Run]) -> pd.DataFrame:
    iteration, elbo, error = np.concatenate([run.history for run in runs]).T
    numbers = np.repeat(np.arange(len(runs)), [len(run.history) for run in runs])
    return pd.DataFrame(
        {"run": numbers, "iteration": iteration.astype(int), "elbo": elbo, "elbo_se": error}
    )


def _step_history(runs: list[Run]) -> pd.DataFrame:
    lengths = [len(run.losses) for run in runs]
    return pd.DataFrame(
        {
            "run": np.repeat(np.arange(len(runs)), lengths),
            "iteration": np.concatenate([np.arange(1, length + 1) for length in lengths]),
            "loss": np.concatenate([run.losses for run in runs]),
        }
    )


def _notes(
    problem: Problem, best: Run, correlations: Floats, k: float, improper: bool
) -> tuple[str, ...]:
    kind = "full-rank" if best.approximation.full_rank else "mean-field"
    if k <= GOOD_K:
        verdict = f"at most {GOOD_K}, so the approximation is close"
    else:
        verdict = (
            f"above {GOOD_K}, so its intervals may be too narrow: check them with "
            'method="nuts" before reporting them'
        )
    notes = [
        f"The posterior is approximate: the draws are from the best run of {kind} ADVI. "
        f"The Pareto k of its importance ratios is {k:.2f}, {verdict}."
    ]
    if (correlations < AGREEING).any():
        notes.append(
            f"The runs disagree: their coefficient means correlate with the best run's as little "
            f"as {np.nanmin(correlations):.2f}. The posterior may have several modes, and the "
            "draws show only one."
        )
    if improper:
        notes.append(
            f"{type(problem.prior).__name__}() is an improper prior, so this ELBO is not "
            "comparable with other models'."
        )
    return tuple(notes)


def _trouble(options: "Options", runs: list[Run], best: int) -> tuple[str, ...]:
    trouble = []
    if count := sum(run.status == "limit" for run in runs):
        source = "one of them" if runs[best].status == "limit" else "a run that converged"
        trouble.append(
            f"{count} of {len(runs)} ADVI runs reached the limit of {options.max_iterations:,} "
            f"iterations without converging; the draws are from {source}. "
            f"Fit with max_iterations={max(4 * options.max_iterations, 20_000)}."
        )
    if count := sum(run.status == "nan" for run in runs):
        trouble.append(
            f"The ELBO went to NaN in {count} of {len(runs)} ADVI runs; the draws are from the "
            f"best of the rest. Fit with learning_rate={options.learning_rate / 10:g}."
        )
    return tuple(trouble)
