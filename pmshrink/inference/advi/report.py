"""What an ADVI fit says about its runs, and about how near it is to the posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.inference.advi.options import Options
from pmshrink.inference.advi.run import AdviRun
from pmshrink.inference.problem import Posterior, Problem
from pmshrink.validation.psis import smoothed_weights

GOOD_K = 0.7
_SAME_OPTIMUM = 2.0  # nats between two runs' ELBOs, beyond their noise
_UNCONFIRMED = (
    "The ADVI runs disagree: no other run reached the best one's ELBO and coefficients, so the "
    'draws may show one mode of several. Fit with method="auto", or with more chains.'
)


def pareto_k(log_ratios: Floats) -> float:
    """Estimate the tail shape of the importance ratios `p / q`. It is infinite if one overflows."""
    if not np.isfinite(log_ratios).all():
        return np.inf
    # For leaving a row out, the log ratios are minus its log-likelihood.
    return float(smoothed_weights(-log_ratios[None])[1][0])


def described(
    posterior: Posterior,
    problem: Problem,
    runs: list[AdviRun],
    best: int,
    means: Floats,
    full_rank: bool,
) -> Posterior:
    """Add ADVI's history, diagnostics and notes to a posterior. `means` is runs x columns."""
    k = pareto_k(posterior.stats["lp"][0] - posterior.stats["log_q"][0])
    alike, unlike = _other_runs(posterior, runs, best, means)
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
            "run_correlations": run_correlations(means),
            "pareto_k": k,
            "step_history": _step_history(runs),
        },
        facts={
            "ELBO": f"{runs[best].elbo:.2f} (SE {runs[best].elbo_se:.2f})",
            "Runs converged": f"{converged.sum()} of {len(runs)}",
            "Pareto k": f"{k:.2f}",
        },
        notes=(_approximation_note(full_rank, k), *_cautions(posterior, problem, alike, unlike)),
        trouble=(*posterior.trouble, *([_UNCONFIRMED] if unlike and not alike else [])),
    )


def trouble(options: Options, runs: list[AdviRun], best: int) -> tuple[str, ...]:
    """Write a sentence for each way in which ADVI's runs ended without converging."""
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
    """Correlate the runs' mean coefficients. It is NaN for a failed run, or under two columns."""
    if means.shape[1] < 2:
        return np.full((len(means), len(means)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.corrcoef(means))


def _stacked(runs: list[AdviRun]) -> pd.DataFrame:
    iteration, elbo, error = np.concatenate([run.history for run in runs]).T
    numbers = np.repeat(np.arange(len(runs)), [len(run.history) for run in runs])
    return pd.DataFrame(
        {"run": numbers, "iteration": iteration.astype(int), "elbo": elbo, "elbo_se": error}
    )


def _step_history(runs: list[AdviRun]) -> pd.DataFrame:
    steps = [pd.Series(run.losses, range(1, len(run.losses) + 1), name="loss") for run in runs]
    return pd.concat(steps, keys=range(len(runs)), names=["run", "iteration"]).reset_index()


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
    return note + f"; up to {GOOD_K} is good, but correlated columns get too narrow intervals."


def _other_runs(
    posterior: Posterior, runs: list[AdviRun], best: int, means: Floats
) -> tuple[int, int]:
    """Count the other converged runs that ended where the best one did, and those that didn't."""
    # Correlations can't judge this: they are noise where the coefficients are few or alike.
    draws = posterior.parameters.slopes.reshape(len(posterior.parameters), -1)
    sd = draws.std(axis=0) if len(draws) > 1 else np.inf
    alike = [
        runs[best].elbo - run.elbo <= _SAME_OPTIMUM + 3 * np.hypot(runs[best].elbo_se, run.elbo_se)
        and bool(np.all(np.abs(mean - means[best]) <= sd))
        for run, mean in zip(runs, means, strict=True)
        if run is not runs[best] and run.status == "converged"
    ]
    return sum(alike), len(alike) - sum(alike)


def _cautions(posterior: Posterior, problem: Problem, alike: int, unlike: int) -> list[str]:
    notes = []
    if alike and unlike:
        notes.append(
            f"{alike + 1} runs agree on the best optimum, and {unlike} settled elsewhere: the "
            "posterior may have other modes."
        )
    if problem.X.shape[1] > problem.X.shape[0]:
        notes.append(
            "With more columns than rows, ADVI tends to keep a few columns and shrink their rivals "
            'to 0. method="auto" weighs them all.'
        )
    if np.isposinf(posterior.variances[0, 0]).any():
        notes.append("The prior is flat, so this ELBO is not comparable with other models'.")
    return notes
