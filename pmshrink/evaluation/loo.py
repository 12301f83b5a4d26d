"""Cross-validation by importance sampling, for a reference that can't be refitted."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Bools, Floats, blocks
from pmshrink._base.options import draw_seed
from pmshrink._base.workers import worker_threads
from pmshrink.evaluation.subject import DRAWS_FOR_ALL_ROWS, Subject, score_all_rows
from pmshrink.evaluation.training_variance import USUAL_SHARE
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.validating.plan import ValidationPlan
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.validation.folds import DEFAULT_FOLDS
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores

# Where a sample's searches disagree, this many rows get one. The work grows with rows x searches.
_MOST_SEARCHES = 5000


def leave_one_out(
    subjects: Sequence[Subject], rng: np.random.Generator, n_jobs: int, progress: bool
) -> HeldOut:
    seed = draw_seed(rng)  # shared, so that all models get the same sample of a long table's rows
    found = [_validated(subject, None, seed, n_jobs, progress) for subject in subjects]
    if any(map(_is_unsettled, found)):
        found = [_validated(s, _MOST_SEARCHES, seed, n_jobs, progress) for s in subjects]
    # The last two models of a path are its largest submodel and the reference.
    parts = [
        (search.held_out, [-1 if subject.recipe.procedure is None else -2])
        for subject, search in zip(subjects, found, strict=True)
    ]
    by_pairs = {
        pairing: own._replace(values=np.hstack([h.by_pairs[pairing].values[m] for h, m in parts]))
        for pairing, own in parts[0][0].by_pairs.items()
    }
    surrogates = [held.surrogate.of_models(model) for held, model in parts if held.surrogate]
    notes = ["Cross-validated by leave-one-out (LOO), because a reference can't be refitted."]
    # The first of a search's notes is on what ran; the others are on the weights' reliability.
    notes += dict.fromkeys(note for held, _ in parts for note in held.notes[1:])
    procedures = [subject.recipe.procedure for subject in subjects]
    if surrogates and any(each and each.given is None for each in procedures):
        notes.append(
            f"The search was repeated for a random sample of {len(found[0].paths):,} rows. The "
            "others were scored with the terms that all rows chose, and the sample corrects the "
            "measures for that."
        )
    return replace(
        found[0].held_out,
        scores=Scores.side_by_side([held.scores.of_models(model) for held, model in parts]),
        notes=tuple(notes),
        by_pairs=by_pairs,
        surrogate=Scores.side_by_side(surrogates) if surrogates else None,
    )


def _is_unsettled(search: RepeatedSearch) -> bool:
    """Whether the terms hang on single rows, so that a small sample of them tells too little."""
    return search.held_out.surrogate is not None and len(set(map(frozenset, search.paths))) > 1


def _validated(
    subject: Subject, rows: int | None, seed: int, n_jobs: int, progress: bool
) -> RepeatedSearch:
    for_search, for_validation = np.random.default_rng(seed).spawn(2)
    # With the means to refit, the plan might turn to K-fold for one model alone.
    reference = copy(subject.reference)
    reference.refitter = None
    procedure = subject.recipe.procedure or Procedure(
        forced=(), max_size=0, max_draws=None, given=()
    )
    plan = ValidationPlan.of(reference, "auto", None, None, rows, for_validation)
    assert plan is not None
    with worker_threads(n_jobs) as workers:
        run = procedure.run(reference, for_search, workers)
    # The sample of rows must not grow, or the models would end with different ones.
    plan = replace(plan, most_loo_rows=plan.loo_rows)
    return plan.validator(run, for_validation, n_jobs, progress, again=False)(run, procedure)


def stand_in_refits(
    subjects: Sequence[Subject],
    as_new: Sequence[Sequence[Bools]],
    rng: np.random.Generator,
    n_jobs: int,
) -> tuple[list[Scores], list[Bools]]:
    """Score all rows under random changes of their weights, as large as a fold's absence.

    Also returns, for each change, the rows whose scores show what it does to *other* observations.
    """
    weights, seed = subjects[0].reference.dataset.weights, draw_seed(rng)
    size = weights.per_unit * np.sqrt(weights.units * USUAL_SHARE / (1 - USUAL_SHARE))
    # A single observation is changed in one of the stand-ins, and read in the others.
    in_fold = rng.permutation(len(size)) % DEFAULT_FOLDS == np.arange(DEFAULT_FOLDS)[:, None]
    has_copies = weights.units > 1
    size = size * np.where(has_copies, 1, np.sqrt(DEFAULT_FOLDS) * in_fold)
    changes = size * rng.choice([-1, 1], size.shape)
    by_subject = [
        [
            score_all_rows(moved.dataset, subject.recipe.applied_to(moved, seed, n_jobs).draws, new)
            for moved in _reweighted(subject.reference, changes)
        ]
        for subject, new in zip(subjects, as_new, strict=True)
    ]
    refits = [Scores.side_by_side(scores) for scores in zip(*by_subject, strict=True)]
    return refits, list(has_copies | ~in_fold)


def _reweighted(reference: Reference, changes: Floats) -> Iterator[Reference]:
    """To first order, a posterior mean moves by its covariance with the added log-likelihood."""
    draws, obs, family = reference.draws, reference.dataset.obs, reference.dataset.family
    parts = list(blocks(len(obs), len(draws) * family.width))
    added = np.zeros((len(changes), len(draws)))
    for part in parts:
        added += changes[:, part] @ family.log_density(
            obs.for_draws(part), draws.by_row(rows=part), draws.named
        )
    added -= added.mean(axis=1, keepdims=True)
    shifts = np.hstack([np.tensordot(added, draws.by_draw(rows=part), 1) for part in parts]) / len(
        draws
    )
    which = draws.thinned(DRAWS_FOR_ALL_ROWS)
    for shift in shifts:
        moved = StoredDraws(draws.by_draw(which) + shift, draws.named_of(which))
        yield Reference.from_parts(reference.dataset, moved)
