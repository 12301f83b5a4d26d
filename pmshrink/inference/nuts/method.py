"""The No-U-Turn sampler, through nutpie."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pmshrink._base.memory import require_memory
from pmshrink._base.options import draw_seed, fraction, one_of, whole_number
from pmshrink._base.progress import Advance, progress_bar
from pmshrink._base.threads import one_blas_thread
from pmshrink.inference.gibbs.method import unsupported as beyond_gibbs
from pmshrink.inference.modes import checked, starting_modes
from pmshrink.inference.parameterization import PARAMETERIZATIONS
from pmshrink.inference.problem import Posterior, Problem, Settings

if TYPE_CHECKING:
    from pmshrink.inference.density import Density

_MASS_MATRICES = {"diagonal": "diag", "low_rank": "low_rank"}
_STATS = {
    "lp": "logp",
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "acceptance_rate": "mean_tree_accept",
}
# Trajectories cut short waste time without biasing anything, so a few are no cause for advice.
_OFTEN_CUT_SHORT = 0.1
_NO_NOISE = 1e-10  # of the outcome's SD
_EXACT_FIT = (
    "The columns fit the outcome exactly, so the noise is 0 and the chains can't settle. Check "
    "whether a column was computed from the outcome."
)


@dataclass(frozen=True)
class Options:
    """The options that `Model.fit("nuts")` takes beyond the common settings."""

    tune: int = 1000
    target_accept: float = 0.95
    max_treedepth: int = 10
    mass_matrix: str = "diagonal"
    parameterization: str = "blended"

    def __post_init__(self) -> None:
        whole_number("tune", self.tune)
        fraction("target_accept", self.target_accept)
        whole_number("max_treedepth", self.max_treedepth)
        one_of("mass_matrix", self.mass_matrix, _MASS_MATRICES)
        one_of("parameterization", self.parameterization, PARAMETERIZATIONS)


def sample(problem: Problem, settings: Settings, options: Options) -> Posterior:
    """Draw from a problem's posterior by NUTS, with chains that start in each likely mode."""
    parameterization = PARAMETERIZATIONS[options.parameterization]
    _require_memory(problem, settings, options)
    from pmshrink.inference.density import Density

    rng = np.random.default_rng(settings.seed)
    total = settings.chains * (options.tune + settings.draws)
    with progress_bar("NUTS", total, settings.progress) as advance, one_blas_thread():
        modes = starting_modes(problem, settings.chains)
        density = Density(problem, parameterization)
        centres = [density.centre_of(mode) for mode in modes] or [density.guess]
        # nutpie doesn't say which chain a start is for, so each centre gets a run of its own.
        shares = np.array_split(np.arange(settings.chains), len(centres))
        each = [replace(settings, chains=len(share), seed=draw_seed(rng)) for share in shares]
        runs = [_run(density, *job, options, advance) for job in zip(centres, each, strict=True)]
    parts, found = zip(*runs, strict=True)
    points = parts[0] if len(parts) == 1 else np.concatenate(parts)
    stats = {name: np.concatenate([own[name] for own in found]) for name in _STATS}
    posterior = density.posterior(
        points,
        rng,
        stats=stats,
        diagnostics={"reached_max_treedepth": int(stats["reached_max_treedepth"].sum())},
        facts={"Divergences": f"{stats['diverging'].sum():,}"},
        trouble=_divergences(stats["diverging"], options),
        mixing_advice=_mixing_advice(problem, stats, settings, options),
    )
    if _fits_exactly(problem, posterior):
        return replace(posterior, trouble=(_EXACT_FIT,), mixing_advice="")
    return checked(posterior, problem, modes)


def _run(
    density: "Density", centre: np.ndarray, settings: Settings, options: Options, advance: Advance
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Run chains from one centre, and give their chains x draws of points and statistics."""
    import nutpie

    from pmshrink.inference.nuts.nutpie_model import POINT, nutpie_model

    shown = 0

    def report(chains: list[Any]) -> None:
        nonlocal shown
        done = sum(chain.finished_draws for chain in chains)
        advance(done - shown)
        shown = done

    # A blocking call would swallow Ctrl-C and return the draws so far.
    sampler = nutpie.sample(
        nutpie_model(density, centre),
        blocking=False,
        draws=int(settings.draws),
        tune=int(options.tune),
        chains=int(settings.chains),
        cores=min(settings.n_jobs, settings.chains),
        seed=settings.seed,
        target_accept=float(options.target_accept),
        maxdepth=int(options.max_treedepth),
        adaptation=_MASS_MATRICES[options.mass_matrix],
        save_warmup=False,
        progress_bar=False,
        progress_callback=report if settings.progress else None,
    )
    try:
        trace = sampler.wait()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    stats = {name: trace["sample_stats"][theirs].to_numpy() for name, theirs in _STATS.items()}
    return trace["posterior"][POINT].to_numpy(), stats


def _require_memory(problem: Problem, settings: Settings, options: Options) -> None:
    rows, columns = len(problem.X), problem.X.shape[1] * problem.family.predictors
    draws = settings.chains * (options.tune + settings.draws)
    # nutpie keeps warm-up too, and copies its trace once. A column has up to three free variables.
    per_column = 2 + PARAMETERIZATIONS[options.parameterization].split_tails
    levels = problem.levels * problem.family.predictors
    require_memory(
        2 * draws * (per_column * columns + levels + 20) + 3 * problem.X.size,
        f"NUTS with {draws:,} draws, warm-up included, on {rows:,} rows and {columns:,} columns",
        "Lower draws, tune or chains, or use fewer columns.",
    )


def _fits_exactly(problem: Problem, posterior: Posterior) -> bool:
    family, named = problem.family, posterior.parameters.named
    least = _NO_NOISE * family.outcome_unit(problem.obs)
    return any(
        each.in_outcome_units and named[each.name].min() < least for each in family.parameters
    )


def _divergences(diverging: np.ndarray, options: Options) -> tuple[str, ...]:
    if not diverging.any():
        return ()
    stricter = max(Options.target_accept, 1 - (1 - options.target_accept) / 5)
    return (
        f"{diverging.sum():,} of {diverging.size:,} draws diverged, so part of the posterior may "
        f"be missed. Fit with target_accept={stricter:.10g}, or use a prior with lighter tails, "
        "such as RegularizedHorseshoe(local_df=3).",
    )


def _mixing_advice(
    problem: Problem, stats: dict[str, np.ndarray], settings: Settings, options: Options
) -> str:
    advice = f"Fit with more draws, such as draws={max(1000, 4 * settings.draws)}."
    if (share := stats["reached_max_treedepth"].mean()) > _OFTEN_CUT_SHORT:
        advice += (
            f" {share:.0%} of the trajectories were cut short, as with nearly collinear columns: "
            f'try mass_matrix="low_rank" or max_treedepth={options.max_treedepth + 2}.'
        )
    if not beyond_gibbs(problem):
        advice += ' Or try method="gibbs", which suits this model.'
    return advice
