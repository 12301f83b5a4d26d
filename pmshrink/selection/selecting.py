"""`select`: rank the terms, project onto each size, and validate the whole procedure."""

from dataclasses import replace
from typing import Any

import pandas as pd

from pmshrink.memory import require_memory
from pmshrink.options import Seed, draw_seed, flag, generator, whole_number, worker_count
from pmshrink.progress import progress_bar
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.reference import Reference, reference_from
from pmshrink.selection.result import Selection, Validation
from pmshrink.selection.submodels import Origin, as_submodel, draw_limit, forced_terms
from pmshrink.selection.validation.metrics import frequency_table, performance, pointwise_table
from pmshrink.selection.validation.plan import Plan, Validated
from pmshrink.selection.workers import worker_threads

DEFAULT_MAX_SIZE = 20


def select(
    source: Any,
    *,
    max_size: int | None = None,
    validate: str | None = "auto",
    clusters: int | None = 20,
    max_draws: int | None = 400,
    forced: Any = None,
    exhaustive: bool = False,
    folds: Any = None,
    groups: Any = None,
    loo_rows: int | None = None,
    seed: Seed = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Selection:
    """Find which few terms predict as well as all of them.

    A forward search adds, one at a time, the term that brings the submodel closest to the
    reference. To judge each size honestly, the whole search is repeated without each held-out
    row or fold.

    Parameters
    ----------
    source : Fit or Reference
        The reference model.
    max_size : int, optional
        The most terms to add; by default 20. The search also ends at the design's rank.
    validate : {"auto", "loo", "kfold", None}
        ``"auto"`` is leave-one-out (LOO), refitting without the rows that are unreliable for it.
        It is K-fold when more than five are, when `groups` or `folds` is given, and for an ADVI
        fit. ``"loo"`` never refits.
    clusters : int or None
        The search runs on this many clusters of draws. None uses every draw.
    max_draws : int or None
        The table and the submodels come from this many evenly thinned draws. None uses all.
    forced : sequence of str, optional
        Terms that every submodel holds; by default the unpenalized ones.
    exhaustive : bool
        Fit every candidate at each step, not only the three with the best score test.
    folds : int or scikit-learn splitter, optional
        The folds of K-fold; by default 5.
    groups : array or column name, optional
        Rows with the same label are held out together.
    loo_rows : int, optional
        LOO repeats the search for a random sample of this many rows. By default it takes every
        row of up to 1,000, and 400 of more.
    seed : int or numpy.random.Generator, optional
        Repeats a result, whatever `n_jobs` and joblib's backend are.
    progress : bool
        Show progress bars.
    n_jobs : int, optional
        The number of cores to use; by default all.

    Returns
    -------
    Selection
    """
    rng, n_jobs, progress = generator(seed), worker_count(n_jobs), flag("progress", progress)
    reference = reference_from(source)
    procedure = Procedure(
        forced=forced_terms(reference, forced),
        max_size=DEFAULT_MAX_SIZE if max_size is None else whole_number("max_size", max_size, 0),
        max_draws=draw_limit(max_draws),
        clusters=None if clusters is None else whole_number("clusters", clusters),
        exhaustive=flag("exhaustive", exhaustive),
    )
    # Separate streams, so that the ranking is the same however it is validated.
    for_search, for_validation = generator(draw_seed(rng)).spawn(2)
    plan = Plan.of(reference, validate, folds, groups, loo_rows, for_validation)
    _refuse_oversized(reference, procedure)

    with worker_threads(n_jobs) as workers, progress_bar("Searching", 2, progress) as advance:
        run = procedure.run(reference, for_search, workers, advance)
    submodels = [
        as_submodel(
            run.space,
            run.path[:size],
            projected,
            Origin(reference, replace(procedure, max_size=size)),
        )
        for size, projected in enumerate(run.projected)
    ]
    notes = [f"The reference had sampling trouble. {' '.join(reference.trouble)}"]
    notes = notes if reference.trouble else []
    if plan is None:
        return Selection(submodels, None, notes)
    validated = plan.carry_out(run, procedure, for_validation, n_jobs, progress)
    return Selection(submodels, _tables(run, plan, validated), validated.notes + notes)


def _refuse_oversized(reference: Reference, procedure: Procedure) -> None:
    rows, columns = reference.dataset.X.shape
    count = len(reference.draws)
    clusters, draws = (min(n or count, count) for n in (procedure.clusters, procedure.max_draws))
    size = min(procedure.max_size, rows, columns)
    require_memory(
        2 * rows * columns + 4 * clusters * rows + draws * size**2,
        f"A search of {rows:,} rows and {columns:,} columns on {clusters:,} clusters",
        "Lower clusters, max_draws or max_size.",
    )


def _tables(run: Run, plan: Plan, validated: Validated) -> Validation:
    dataset, held_out, importance = run.reference.dataset, validated.held_out, validated.importance
    return Validation(
        method=validated.method,
        performance=performance(dataset, held_out, plan.groups),
        pointwise=pointwise_table(dataset, held_out),
        frequencies=frequency_table(dataset, held_out, run.path),
        pareto_k=None
        if importance is None
        else pd.Series(importance.pareto_k, dataset.index, name="pareto_k"),
    )
