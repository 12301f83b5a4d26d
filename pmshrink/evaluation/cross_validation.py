"""Scoring the training rows, with each model made again without them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmshrink._base.arrays import Bools
from pmshrink._base.options import draw_seed
from pmshrink.evaluation.held_together import HeldTogether
from pmshrink.evaluation.loo import leave_one_out, stand_in_refits
from pmshrink.evaluation.scorecard import Profile, Scorecard, Sensitivity
from pmshrink.evaluation.subject import Subject, draws_from, score_all_rows, score_draws
from pmshrink.evaluation.training_variance import USUAL_SHARE
from pmshrink.families import Family
from pmshrink.fit import Fit
from pmshrink.refit import ModelRefitter
from pmshrink.results import Submodel
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.reference import Reference, Refitter
from pmshrink.validation.folds import Fold, make_folds
from pmshrink.validation.group_notes import new_group_shares
from pmshrink.validation.kfold import FoldResult, gathered, over_folds
from pmshrink.validation.scores import Scores

#: Each way to refit, with the procedures to repeat on its result; None is the refit itself.
type _Work = list[tuple[Refitter, list[Procedure | None]]]


def cross_validated(
    models: Mapping[str, Fit | Submodel | Reference],
    folds: Any,
    held_together: HeldTogether,
    family: Family,
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> Scorecard:
    """`family` is the result's, at any time that was asked for."""
    subjects = [Subject(role, model, family) for role, model in models.items()]
    dataset, sample = subjects[0].reference.dataset, None
    weights, groups = dataset.obs.weights, held_together.codes
    refitters = [s.reference.refitter for s in subjects if s.reference.refitter is not None]
    if len(refitters) == len(subjects):
        by_user = any(refitter.by_user for refitter in refitters)
        made = make_folds(dataset, folds, groups, not by_user, rng)
        as_new = [new_group_shares(s.reference.dataset, made) > 0.5 for s in subjects]
        job = partial(_score_fold, _shared_refits(subjects, refitters), as_new, family)
        results = over_folds(job, made, rng, n_jobs, progress, not by_user)
        held_out = gathered(dataset, groups, made, results, by_user, "Cross-validated by refitting")
        left_out = np.concatenate([(weights - fold.weights)[fold.rows] for fold in made])
        refits, trained = [r.extra for r in results], [fold.weights > 0 for fold in made]
        share = float(1 - np.mean([fold.weights.sum() for fold in made]) / weights.sum())
    elif held_together.inherited_from:
        raise ValueError(
            f"The {held_together.inherited_from} was selected with whole groups held out, which "
            "needs K-fold validation. Give the Reference a refit= function, or pass groups=False "
            "to hold out single rows."
        )
    elif folds is not None or groups is not None:
        raise ValueError(
            f"{'groups' if folds is None else 'folds'} needs K-fold validation. Give the Reference "
            "a refit= function, so that it can be fitted to each fold."
        )
    else:
        held_out = leave_one_out(subjects, rng, n_jobs, progress)
        if held_out.surrogate is not None:
            held_out, sample = held_out.once_each(held_out.surrogate), held_out
        as_new = [new_group_shares(s.reference.dataset) > 0.5 for s in subjects]
        refits, trained = stand_in_refits(subjects, as_new, rng, n_jobs)
        left_out, share = dataset.weights.per_unit, USUAL_SHARE
    notes = *held_out.notes, *held_together.notes, *(x for each in subjects for x in each.notes)
    full = Scores.side_by_side(
        [
            score_all_rows(subject.reference.dataset, subject.draws, new)
            for subject, new in zip(subjects, as_new, strict=True)
        ]
    )
    return Scorecard(
        [Profile.of(model) for model in models.values()],
        np.column_stack([subject.reference.dataset.obs.offset for subject in subjects]),
        replace(held_out, notes=notes),
        left_out,
        Sensitivity(full, refits, trained, share),
        sample,
    )


def _shared_refits(subjects: Sequence[Subject], refitters: list[Refitter]) -> _Work:
    """A submodel and its own reference share each refit."""
    one, other, procedures = refitters[0], refitters[-1], [s.procedure for s in subjects]
    comparable = isinstance(one, ModelRefitter) and isinstance(other, ModelRefitter)
    if one is other or (comparable and vars(one) == vars(other)):
        return [(one, procedures)]
    return [(refitter, [p]) for refitter, p in zip(refitters, procedures, strict=True)]


def _score_fold(
    work: _Work,
    as_new: Sequence[Bools],
    family: Family,
    fold: Fold,
    rng: np.random.Generator,
    n_jobs: int,
) -> FoldResult[Scores]:
    """The held-out rows' scores, with those of all rows as the extra."""
    # Each model gets the same seeds, so that its scores don't depend on having a baseline.
    for_refit, for_search = draw_seed(rng), draw_seed(rng)
    held_out: list[Scores] = []
    all_rows: list[Scores] = []
    troubles = []
    for refitter, procedures in work:
        refitted = refitter(fold.weights, for_refit, n_jobs).timed_like(family)
        troubles.append(refitted.trouble)
        for procedure in procedures:
            draws = draws_from(refitted, procedure, for_search, n_jobs)
            held_out.append(score_draws(refitted.dataset, draws, fold.rows))
            all_rows.append(score_all_rows(refitted.dataset, draws, as_new[len(all_rows)]))
    return FoldResult(Scores.side_by_side(held_out), troubles, Scores.side_by_side(all_rows))
