"""One posterior from a run of the sampler on each imputation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import draw_seed
from pmshrink._base.progress import progress_bar
from pmshrink._base.threads import one_blas_thread
from pmshrink._base.workers import worker_threads
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.inference.problem import Posterior, Problem, Settings
from pmshrink.inference.units import Units
from pmshrink.results.draws import INTERCEPT, ParameterDraws

# A refit is used for its means, which a few imputations settle.
_REFIT_IMPUTATIONS = 5
_FEWEST_DRAWS = 25  # of each chain and imputation: with fewer, a stuck chain goes unnoticed


def sample_imputations(
    run: Callable[[Problem, Settings], Posterior],
    problem: Problem,
    units: Units,
    gaps: Gaps,
    settings: Settings,
) -> Posterior:
    """Run a sampler on each imputation for a share of the draws, and pool the runs.

    All imputations are standardized as `problem` is, and so have the same prior.
    """
    with whole_imports():  # SciPy's optimizers are slow to import
        from pmshrink.data.imputation.imputer import Imputer

    count, rng = gaps.dataset.design.imputations, np.random.default_rng(settings.seed)
    draws = max(-(-settings.draws // count), min(settings.draws, _FEWEST_DRAWS))
    each = replace(settings, draws=draws, progress=False)
    count = min(count, _REFIT_IMPUTATIONS) if settings.refit else count

    def impute(own: np.random.Generator) -> Ints:
        found = imputer.draw(own)
        advance(1)
        return found

    with (
        progress_bar("Imputing", count, settings.progress) as advance,
        worker_threads(settings.n_jobs) as workers,
    ):
        imputer, posteriors = Imputer(gaps), []
        donors = workers.map(impute, rng.spawn(count))
    with progress_bar("Sampling each imputation", count, settings.progress) as advance:
        for own_donors in donors:
            with one_blas_thread():
                filled = gaps.filled(own_donors)
                X = np.asarray(units.scaled_matrix(filled.X, imputer.rows))
                centres = np.average(X, axis=0, weights=problem.obs.mass)
            obs = replace(
                problem.obs, blocks=units.scaled_rows(filled.obs.take(imputer.rows)).blocks
            )
            own = replace(problem, X=X - centres, obs=obs)
            found = run(own, replace(each, seed=draw_seed(rng)))
            posteriors.append(_uncentred(found, centres))
            advance(1)
    return _pooled(posteriors, np.array(donors))


def _uncentred(posterior: Posterior, centres: Floats) -> Posterior:
    draws = posterior.parameters
    intercept = draws.intercept - np.einsum("dcp,c->dp", draws.slopes, centres)
    named = {**draws.named, INTERCEPT: intercept}
    return replace(posterior, parameters=ParameterDraws(draws.slopes, named))


def _pooled(parts: Sequence[Posterior], donors: Ints) -> Posterior:
    """Join the imputations' posteriors, so that each chain runs through them in turn."""
    first = parts[0]

    def joined(arrays: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return {name: np.concatenate([own[name] for own in arrays], axis=1) for name in arrays[0]}

    draws = ParameterDraws.joined([part.parameters for part in parts])
    order = np.arange(len(draws)).reshape(len(parts), len(first.variances), -1).swapaxes(0, 1)
    trouble = next((part.trouble for part in parts if part.trouble), ())
    if trouble:
        troubled = sum(bool(part.trouble) for part in parts)
        trouble = f"{troubled} of {len(parts)} imputations had trouble. In the first:", *trouble
    facts = {k: v for k, v in first.facts.items() if all(p.facts.get(k) == v for p in parts)}
    facts.pop("Divergences", None)  # the summary counts those of all draws
    return replace(
        first,
        parameters=draws.take(order.ravel()),
        variances=np.concatenate([part.variances for part in parts], axis=1),
        scales=joined([part.scales for part in parts]),
        stats=joined([part.stats for part in parts]),
        facts={"Imputations": str(len(parts)), **facts},
        trouble=trouble,
        donors=donors,
    )
