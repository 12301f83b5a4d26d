"""Cross-validation by importance sampling, for a reference that can't be refitted."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Bools, Floats, chunks
from pmshrink._base.options import draw_seed
from pmshrink._base.workers import worker_threads
from pmshrink.evaluation.trained_model import DRAWS_FOR_ALL_ROWS, TrainedModel, score_all_rows
from pmshrink.evaluation.training_variance import USUAL_SHARE
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.validating.plan import ValidationPlan
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.validation.folds import DEFAULT_FOLDS
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores

# If the sampled rows' searches disagree, this many rows get a search. Work is rows x searches.
_MOST_SEARCHES = 5000


def leave_one_out(
    models: Sequence[TrainedModel], rng: np.random.Generator, n_jobs: int, progress: bool
) -> HeldOut:
    seed = draw_seed(rng)  # shared, so that all models get the same sample of a long table's rows
    found = [_validated(model, None, seed, n_jobs, progress) for model in models]
    if any(map(_is_unsettled, found)):
        found = [_validated(m, _MOST_SEARCHES, seed, n_jobs, progress) for m in models]
    # The last two models of a path are its largest submodel and the reference.
    parts = [
        (search.held_out, [-1 if model.recipe.procedure is None else -2])
        for model, search in zip(models, found, strict=True)
    ]
    by_pairs = {
        pairing: own._replace(values=np.hstack([h.by_pairs[pairing].values[m] for h, m in parts]))
        for pairing, own in parts[0][0].by_pairs.items()
    }
    surrogates = [held.surrogate.of_models(at) for held, at in parts if held.surrogate]
    notes = ["Cross-validated by leave-one-out (LOO), because a reference can't be refitted."]
    # The first of a search's notes is on what ran; the others are on the weights' reliability.
    notes += dict.fromkeys(note for held, _ in parts for note in held.notes[1:])
    procedures = [model.recipe.procedure for model in models]
    if surrogates and any(each and each.given is None for each in procedures):
        notes.append(
            f"The search was repeated for a random sample of {len(found[0].paths):,} rows. The "
            "others were scored with the terms that all rows chose, and the sample corrects the "
            "measures for that."
        )
    return replace(
        found[0].held_out,
        scores=Scores.side_by_side([held.scores.of_models(at) for held, at in parts]),
        notes=tuple(notes),
        by_pairs=by_pairs,
        surrogate=Scores.side_by_side(surrogates) if surrogates else None,
    )


def _is_unsettled(search: RepeatedSearch) -> bool:
    """Test whether the sampled rows' searches disagree, so that a larger sample is needed."""
    return search.held_out.surrogate is not None and len(set(map(frozenset, search.paths))) > 1


def _validated(
    model: TrainedModel, rows: int | None, seed: int, n_jobs: int, progress: bool
) -> RepeatedSearch:
    for_search, for_validation = np.random.default_rng(seed).spawn(2)
    # Without a refitter the plan can't turn to K-fold, which the other model could not follow.
    reference = copy(model.reference)
    reference.refitter = None
    procedure = model.recipe.procedure or Procedure(forced=(), max_size=0, max_draws=None, given=())
    plan = ValidationPlan.of(reference, "auto", None, None, rows, for_validation)
    assert plan is not None
    with worker_threads(n_jobs) as workers:
        run = procedure.run(reference, for_search, workers)
    # The sample of rows must not grow, or the models would end with different ones.
    plan = replace(plan, most_loo_rows=plan.loo_rows)
    return plan.validator(run, for_validation, n_jobs, progress, again=False)(run)


def reweighted_refits(
    models: Sequence[TrainedModel],
    as_new: Sequence[Sequence[Bools]],
    rng: np.random.Generator,
    n_jobs: int,
) -> tuple[list[Scores], list[Bools]]:
    """Imitate refits by random changes of the rows' weights, as large as a fold's absence.

    Returns the scores of all rows under each change, and the rows whose scores show what that
    change does to *other* observations.
    """
    weights, seed = models[0].reference.dataset.weights, draw_seed(rng)
    size = weights.per_unit * np.sqrt(weights.units * USUAL_SHARE / (1 - USUAL_SHARE))
    # A row without copies is reweighted in just one refit, and its scores are read in the others.
    in_fold = rng.permutation(len(size)) % DEFAULT_FOLDS == np.arange(DEFAULT_FOLDS)[:, None]
    has_copies = weights.units > 1
    size = size * np.where(has_copies, 1, np.sqrt(DEFAULT_FOLDS) * in_fold)
    changes = size * rng.choice([-1, 1], size.shape)
    by_model = [
        [
            score_all_rows(moved.dataset, model.recipe.applied_to(moved, seed, n_jobs).draws, new)
            for moved in _reweighted(model.reference, changes)
        ]
        for model, new in zip(models, as_new, strict=True)
    ]
    refits = [Scores.side_by_side(scores) for scores in zip(*by_model, strict=True)]
    return refits, list(has_copies | ~in_fold)


def _reweighted(reference: Reference, changes: Floats) -> Iterator[Reference]:
    """Yield the reference under each change of its rows' weights, without sampling again.

    To first order, a posterior mean moves by its covariance with the added log-likelihood.
    """
    draws, obs, family = reference.draws, reference.dataset.obs, reference.dataset.family
    parts = list(chunks(len(obs), len(draws) * family.width))
    added = np.zeros((len(changes), len(draws)))
    for part in parts:
        log_density = family.log_density(obs.for_draws(part), draws.by_row(rows=part), draws.named)
        added += changes[:, part] @ log_density
    added = (added - added.mean(axis=1, keepdims=True)) / len(draws)
    shifts = np.hstack([np.tensordot(added, draws.by_draw(rows=part), 1) for part in parts])
    which = draws.thinned(DRAWS_FOR_ALL_ROWS)
    for shift in shifts:
        moved = StoredDraws(draws.by_draw(which) + shift, draws.named_of(which))
        yield Reference.from_parts(reference.dataset, moved)
