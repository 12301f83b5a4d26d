"""`select`: rank the terms, project onto each size, and validate the whole procedure."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.memory import require_memory
from pmshrink._base.options import Seed, draw_seed, flag, generator, whole_number, worker_count
from pmshrink._base.progress import progress_bar
from pmshrink._base.workers import worker_threads
from pmshrink.selection.costs import Costs
from pmshrink.selection.options import ridge_option, search_options
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.references.reference import Reference, reference_from
from pmshrink.selection.result import Selection, Validation
from pmshrink.selection.ridges import STRONGER_RIDGES, settled_ridge
from pmshrink.selection.size_notes import absorbed_notes, cost_notes, search_notes, warning_notes
from pmshrink.selection.sizes import SEARCH_SIZES, SizeRule
from pmshrink.selection.stand_ins import close_stand_ins
from pmshrink.selection.submodels import (
    OnePointFinder,
    Origin,
    as_submodel,
    forced_terms,
    is_for_new_rows,
)
from pmshrink.selection.validating.held_out_kl import HeldOutKl, held_out_kl
from pmshrink.selection.validating.plan import ValidationPlan, Validator
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.selection.validating.tables import (
    found_by_size,
    frequency_table,
    performance,
    pointwise_table,
)

DEFAULT_MAX_SIZE = SEARCH_SIZES[0]
# Only in a plain search of wide data do several clusters choose terms that predict better.
_CLUSTERS_IF_WIDE = 20
_STILL_IMPROVING = (
    "The search stopped at {} terms, with the held-out predictions still improving. Set a larger "
    "max_size to go further."
)


def select(
    source: Any,
    *,
    max_size: int | None = None,
    validate: str | None = "auto",
    search: str = "auto",
    ridge: float | str = "auto",
    clusters: int | str | None = "auto",
    max_draws: int | None = 400,
    forced: Any = None,
    costs: Any = None,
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
        The most terms to add. By default 20, and 20 more, up to 80, while further terms improve
        the held-out predictions. The search also ends at the design's rank.
    validate : {"auto", "loo", "kfold", None}
        ``"auto"`` is leave-one-out (LOO), refitting without the rows that are unreliable for it.
        It is K-fold when more than five are, when `groups` or `folds` is given, for an ADVI fit,
        after multiple imputation, with more columns than rows, and where the table's size makes
        LOO far slower. ``"loo"`` never refits.
    search : {"auto", "new_rows", "plain"}
        ``"plain"`` matches the reference on the training rows. ``"new_rows"`` also stays near its
        coefficients, and so passes over columns that match only by chance. ``"auto"`` is the
        second for a `Fit` with more columns than rows.
    ridge : float or "auto"
        A submodel pays ``ridge / 2`` nats times the sum of its squared standardized slopes. With 0
        it is the exact projection. ``"auto"`` is 0, except in a search for new rows of binary
        outcomes, classes or grades. There it is weak, and is raised if no panel comes near the
        reference on held-out rows.
    clusters : int, "auto" or None
        The search runs on this many clusters of draws. ``"auto"`` is 1, or 20 for a plain search
        with more columns than rows. None uses every draw.
    max_draws : int or None
        The table and the submodels come from this many evenly thinned draws. None uses all.
    forced : sequence of str, optional
        Terms that every submodel holds; by default the unpenalized ones. A term with a group
        slope is always forced.
    costs : mapping, optional
        What each variable, or each of the model's blocks, costs to measure, as in
        ``{"il6": 5, "mrna": 300}``. The search then ranks by KL removed per cost. Each is paid for
        once, by its first term, and any that is not named is free.
    exhaustive : bool
        Fit every candidate at each step, not only the three with the best score test. The search
        for new rows is exact without it.
    folds : int or scikit-learn splitter, optional
        The folds of K-fold. By default five, dealt up to three times while the size is in doubt.
    groups : array or column name, optional
        Rows with the same label are held out together. With group effects, name the group term to
        select for new groups; by default the selection is for new rows from the known ones.
    loo_rows : int, optional
        LOO repeats the search for a random sample of this many rows. By default it takes every
        row of up to 1,000, and of more it takes 400, or up to 2,000 if the metrics need them.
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
    limits = SEARCH_SIZES if max_size is None else (whole_number("max_size", max_size, 0),)
    options = _settled(reference, **search_options(max_draws, clusters, exhaustive, search))
    held, asked = forced_terms(reference, forced), ridge_option(ridge)
    room = None if max_size is None else limits[0]
    priced = Costs.of(costs, reference.dataset.design)
    procedure = Procedure(held, limits[0], room=room, costs=priced, **options)
    # Separate streams, so that the ranking is the same however it is validated.
    for_search, for_validation = generator(draw_seed(rng)).spawn(2)
    plan = ValidationPlan.of(reference, validate, folds, groups, loo_rows, for_validation)
    _refuse_oversized(reference, procedure)

    with worker_threads(n_jobs) as workers, progress_bar("Searching", 2, progress) as advance:
        run = procedure.searched(reference, for_search, workers, advance)
        ridge = settled_ridge(asked, run.space, procedure.for_new_rows)
        run = run.continued(replace(procedure, ridge=ridge), workers, advance)
    if plan is None:
        return _selection(run, None, None, search_notes(run))

    may_raise = asked is None and ridge > 0
    again = max_size is None or may_raise  # a longer search or another ridge may follow
    validator = plan.validator(run, for_validation, n_jobs, progress, again)
    found = _Validated.of(run, validator)
    for stronger in STRONGER_RIDGES if may_raise else ():
        if not found.is_far_from_reference:
            break
        trial = _Validated.of(_run_again(run, n_jobs, progress, ridge=stronger), validator)
        if trial.kl.values.sum() >= found.kl.values.sum():
            break
        found = trial
    # Search further while terms still help, and then deal the folds again while in doubt.
    longer = list(limits[1:])
    while True:
        run, _, kl, rule = found
        is_short = not run.complete and rule.wants_more_terms
        # Cheap terms that do little can keep a dear one, which is needed, off a short path.
        may_lack = priced is not None and not run.complete and rule.falls_short
        if (is_short or may_lack) and longer:
            run = _run_again(run, n_jobs, progress, max_size=longer.pop(0))
        elif kl.by_fold is None or not rule.is_in_doubt(kl.by_fold) or not validator.repeat():
            break
        found = _Validated.of(run, validator)

    held_out = found.repeated.held_out
    notes = [*held_out.notes, *warning_notes(held_out.index, rule, kl), *search_notes(run)]
    try:
        size = rule.suggest()[0]
    except ValueError:
        pass  # the user's max_size left no size to suggest
    else:
        notes += cost_notes(rule, kl, size)
        notes += [_STILL_IMPROVING.format(run.procedure.max_size)] if is_short else []
        notes += absorbed_notes(run, size) if groups is None else []
    return _selection(run, plan.held_together, _tables(*found), notes)


class _Validated(NamedTuple):
    """A validated run has its held-out scores, their KL, and the size rule that reads both."""

    run: Run
    repeated: RepeatedSearch
    kl: HeldOutKl
    rule: SizeRule

    @classmethod
    def of(cls, run: Run, validator: Validator) -> Self:
        repeated = validator(run)
        kl, is_cut = held_out_kl(repeated, run), run.procedure.room is not None and not run.complete
        rule = SizeRule.of(repeated.held_out, kl.values, is_cut, run.reference.dataset.is_wide)
        return cls(run, repeated, kl, rule)

    @property
    def is_far_from_reference(self) -> bool:
        """Whether the terms help, and yet no size keeps half of what they gain."""
        return self.rule.has_evidence and bool(self.kl.gain_kept.max() < 0.5)


def _settled(reference: Reference, search: str, clusters: Any, **others: Any) -> dict[str, Any]:
    """Give the search's options under `Procedure`'s names, with nothing left automatic."""
    if search == "new_rows" and reference.draws.slopes is None:
        raise ValueError(
            'search="new_rows" needs the coefficients of a Fit, and a Reference has none. Use '
            'search="plain".'
        )
    for_new_rows = search == "new_rows" or (search == "auto" and is_for_new_rows(reference))
    if clusters == "auto":
        clusters = _CLUSTERS_IF_WIDE if reference.dataset.is_wide and not for_new_rows else 1
    return others | {"clusters": clusters, "for_new_rows": for_new_rows}


def _run_again(run: Run, n_jobs: int, progress: bool, **changes: Any) -> Run:
    """Search further or with another ridge, keeping what the change leaves as it was."""
    procedure = replace(run.procedure, **changes)
    _refuse_oversized(run.reference, procedure)
    label = f"Searching to {procedure.max_size} terms"
    with worker_threads(n_jobs) as workers, progress_bar(label, 1, progress) as advance:
        return run.continued(procedure, workers, advance)


def _selection(
    run: Run, held_together: Ints | None, validation: Validation | None, notes: list[str]
) -> Selection:
    terms, pricing = run.space.design.terms, run.search.pricing
    smooths = {terms[a].name: terms[b].name for a, b in run.space.design.smooths.items()}
    costs = None if pricing is None else pricing.running(run.path)
    finder = OnePointFinder(run.reference, run.procedure.forced, run.path)
    submodels = [
        as_submodel(
            run.space,
            run.path[:size],
            projected,
            Origin(run.reference, replace(run.procedure, max_size=size), held_together),
            finder,
        )
        for size, projected in enumerate(run.projected)
    ]
    return Selection(submodels, validation, notes, run.complete, smooths=smooths, costs=costs)


def _refuse_oversized(reference: Reference, procedure: Procedure) -> None:
    """Refuse a search whose arrays would not fit in memory."""
    rows, columns = (X := reference.projecting.dataset.X).shape
    count = len(reference.draws)
    clusters, draws = (min(n or count, count) for n in (procedure.clusters, procedure.max_draws))
    size = min(procedure.max_size, rows, columns)
    family = reference.dataset.family
    levels = sum(block.size for block in reference.dataset.design.blocks)
    vectors, each = (
        1 + sum(x.size for x in family.guessed(1.0).values() if x.ndim),
        family.predictors,
    )
    cells = (4 * clusters * rows * vectors + (draws + 4 * each) * size * (size + 2 * levels)) * each
    require_memory(
        2.5 * X.nbytes / 8 + cells,
        f"A search of {rows:,} rows and {columns:,} columns on {clusters:,} clusters",
        "Lower clusters, max_draws or max_size.",
    )


def _tables(run: Run, search: RepeatedSearch, kl: HeldOutKl, rule: SizeRule) -> Validation:
    dataset, held_out, pareto_k = run.reference.dataset, search.held_out, search.pareto_k
    close, terms = close_stand_ins(run, search.paths), dataset.design.terms
    return Validation(
        method=held_out.method,
        performance=performance(held_out, kl),
        pointwise=pointwise_table(dataset, held_out),
        frequencies=frequency_table(dataset, search, run.path),
        pareto_k=None if pareto_k is None else pd.Series(pareto_k, dataset.index, name="pareto_k"),
        rule=rule,
        signal_frequencies=found_by_size(dataset, search, len(run.path), close),
        close_stand_ins={terms[t].name: [terms[o].name for o in close[t]] for t in close},
    )
