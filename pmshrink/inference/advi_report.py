"""What an ADVI fit says about its runs, and about how near it is to the posterior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmshrink.arrays import Floats
from pmshrink.inference.advi_run import Run
from pmshrink.inference.problem import Posterior
from pmshrink.psis import smoothed_weights

if TYPE_CHECKING:
    from pmshrink.inference.advi import Options

GOOD_K = 0.7
# Runs at one optimum have coefficient means that correlate this well, and ELBOs this near.
_AGREEING, _SAME_OPTIMUM = 0.95, 2.0


def pareto_k(log_ratios: Floats) -> float:
    """The tail shape of the importance ratios `p / q`; infinite if it can't be estimated."""
    if not np.isfinite(log_ratios).all():
        return np.inf
    # For leaving a row out, the log ratios are minus its log-likelihood.
    return float(smoothed_weights(-log_ratios[None])[1][0])


def described(
    posterior: Posterior, runs: list[Run], best: int, means: Floats, full_rank: bool
) -> Posterior:
    """The posterior with its history, diagnostics and summary. `means` is runs x columns."""
    k = pareto_k(posterior.stats["lp"][0] - posterior.stats["log_q"][0])
    correlations = run_correlations(means)
    converged = np.array([run.status == "converged" for run in runs])
    return replace(
        posterior,
        elbo=_stacked(runs),
        diagnostics={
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
        facts={
            "ELBO": f"{runs[best].elbo:.2f} (SE {runs[best].elbo_se:.2f})",
            "Runs converged": f"{converged.sum()} of {len(runs)}",
            "Pareto k": f"{k:.2f}",
        },
        notes=(
            _approximation_note(full_rank, k),
            *_disagreement(runs, best, correlations[best]),
            *_incomparable(posterior),
        ),
    )


def trouble(options: "Options", runs: list[Run], best: int) -> tuple[str, ...]:
    """A sentence for each way in which runs ended without converging."""
    found = []
    if count := sum(run.status == "limit" for run in runs):
        source = "one of them" if runs[best].status == "limit" else "a run that converged"
        found.append(
            f"{count} of {len(runs)} ADVI runs reached the limit of {options.max_iterations:,} "
            f"iterations without converging; the draws are from {source}. "
            f"Fit with max_iterations={max(4 * options.max_iterations, 20_000)}."
        )
    if count := sum(run.status == "nan" for run in runs):
        found.append(
            f"The ELBO went to NaN in {count} of {len(runs)} ADVI runs; the draws are from the "
            f"best of the rest. Fit with learning_rate={options.learning_rate / 10:g}."
        )
    return tuple(found)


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


def _approximation_note(full_rank: bool, k: float) -> str:
    kind = "full-rank" if full_rank else "mean-field"
    note = (
        f"The posterior is approximate: the draws are from the best run of {kind} ADVI. "
        f"The Pareto k of its importance ratios is {k:.2f}"
    )
    if k > GOOD_K:
        return note + f', above {GOOD_K}: check intervals with method="auto" before reporting them.'
    if full_rank:
        return note + f"; up to {GOOD_K} is good."
    return (
        note + f"; up to {GOOD_K} is good, but correlated columns still get too narrow intervals."
    )


def _disagreement(runs: list[Run], best: int, correlations: Floats) -> list[str]:
    signs = []
    if (correlations < _AGREEING).any():
        signs.append(
            "their coefficient means correlate with the best run's as little as "
            f"{np.nanmin(correlations):.2f}"
        )
    others = [run for run in runs if run is not runs[best] and run.status != "nan"]
    if others:
        second = max(others, key=lambda run: run.elbo)
        gap = runs[best].elbo - second.elbo
        if gap > _SAME_OPTIMUM + 3 * np.hypot(runs[best].elbo_se, second.elbo_se):
            signs.append(f"the next best ELBO is {gap:,.1f} lower")
    if not signs:
        return []
    return [
        f"The runs disagree: {', and '.join(signs)}. The posterior may have several modes, of "
        'which the draws show one. Use method="auto", or more chains.'
    ]


def _incomparable(posterior: Posterior) -> list[str]:
    if not np.isposinf(posterior.variances[0, 0]).any():
        return []
    return ["The prior is flat, so this ELBO is not comparable with other models'."]
