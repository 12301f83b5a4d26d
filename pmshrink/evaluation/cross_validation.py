"""Scoring the training rows, with each model made again without them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import Ints
from pmshrink._base.options import draw_seed
from pmshrink.evaluation.loo import leave_one_out, stand_in_refits
from pmshrink.evaluation.scored import RefitScores, Scored
from pmshrink.evaluation.subject import (
    Subject,
    draws_from,
    score_all_rows,
    score_rows,
    side_by_side,
)
from pmshrink.fit import Fit
from pmshrink.refit import ModelRefitter
from pmshrink.results import Submodel
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.reference import Refitter
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.kfold import over_folds
from pmshrink.selection.validating.scores import Scores
from pmshrink.validation.folds import Fold, make_folds


class _FoldScores(NamedTuple):
    held_out: Scores
    all_rows: Scores
    #: What went wrong in each refit's sampling.
    troubles: list[tuple[str, ...]]


def cross_validated(
    models: Mapping[str, Fit | Submodel],
    folds: Any,
    groups: Ints | None,
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> Scored:
    subjects = [Subject.of(role, model) for role, model in models.items()]
    dataset = subjects[0].reference.dataset
    refitters = [s.reference.refitter for s in subjects if s.reference.refitter is not None]
    if len(refitters) == len(subjects):
        by_user = any(refitter.by_user for refitter in refitters)
        made = make_folds(dataset, folds, groups, not by_user, rng)
        held_out, refits = _kfold(subjects, refitters, made, rng, n_jobs, progress)
        method, sample = "kfold", None
        weights = dataset.obs.weights
        left_out = np.concatenate([(weights - fold.weights)[fold.rows] for fold in made])
        whole = "" if groups is None else ", each group kept whole"
        notes = [f"Cross-validated by refitting in {len(made)} folds{whole}."]
        notes += held_out.notes(dataset.weights, by_user)
    elif folds is not None or groups is not None:
        raise ValueError(
            f"{'groups' if folds is None else 'folds'} needs K-fold validation. Give the Reference "
            "a refit= function, so that it can be fitted to each fold."
        )
    else:
        held_out, sample, notes = leave_one_out(subjects, rng, n_jobs, progress)
        method, left_out = "loo", dataset.weights.per_unit
        refits = stand_in_refits(subjects, rng, n_jobs)
    notes += [note for subject in subjects for note in subject.notes]
    offsets = np.column_stack([subject.reference.dataset.obs.offset for subject in subjects])
    return Scored(
        method,
        dataset.obs,
        dataset.weights,
        offsets,
        dataset.index,
        groups,
        held_out,
        left_out,
        notes,
        refits,
        sample,
    )


def _kfold(
    subjects: Sequence[Subject],
    refitters: list[Refitter],
    folds: list[Fold],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> tuple[HeldOut, RefitScores]:
    procedures = [subject.procedure for subject in subjects]
    # A submodel and its own reference share each refit.
    if _refit_alike(refitters[0], refitters[-1]):
        work = [(refitters[0], procedures)]
    else:
        work = [(refitter, [p]) for refitter, p in zip(refitters, procedures, strict=True)]
    travels = not any(refitter.by_user for refitter in refitters)
    results = over_folds(partial(_score_fold, work), folds, rng, n_jobs, progress, travels)
    held_out = HeldOut(
        Scores.stacked([result.held_out for result in results]),
        np.concatenate([fold.counts for fold in folds]),
        auc=None,
        paths=[],
        path_weights=np.empty(0),
        folds=np.repeat(np.arange(len(folds)), [len(fold.rows) for fold in folds]),
        refit_trouble=tuple(trouble for result in results for trouble in result.troubles),
    )
    total = subjects[0].reference.dataset.obs.weights.sum()
    return held_out, RefitScores(
        side_by_side([subject.score_own_rows() for subject in subjects]),
        [result.all_rows for result in results],
        [fold.weights > 0 for fold in folds],
        left_out=float(1 - np.mean([fold.weights.sum() for fold in folds]) / total),
    )


def _refit_alike(one: Refitter, other: Refitter) -> bool:
    if isinstance(one, ModelRefitter) and isinstance(other, ModelRefitter):
        return vars(one) == vars(other)
    return one is other


def _score_fold(
    work: list[tuple[Refitter, list[Procedure | None]]],
    fold: Fold,
    rng: np.random.Generator,
    n_jobs: int,
) -> _FoldScores:
    # Each model gets the same seeds, so that its scores don't depend on having a baseline.
    for_refit, for_search = draw_seed(rng), draw_seed(rng)
    held_out, all_rows, troubles = [], [], []
    for refitter, procedures in work:
        refitted = refitter(fold.weights, for_refit, n_jobs)
        troubles.append(refitted.trouble)
        for procedure in procedures:
            draws = draws_from(refitted, procedure, for_search, n_jobs)
            held_out.append(score_rows(refitted.dataset, draws, fold.rows))
            all_rows.append(score_all_rows(refitted.dataset, draws))
    return _FoldScores(side_by_side(held_out), side_by_side(all_rows), troubles)
