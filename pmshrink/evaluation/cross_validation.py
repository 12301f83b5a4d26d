"""Scoring the training rows, with each model made again without them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools
from pmshrink._base.options import draw_seed
from pmshrink.evaluation.held_together import HeldTogether
from pmshrink.evaluation.loo import leave_one_out, stand_in_refits
from pmshrink.evaluation.scorecard import Profile, Scorecard, Sensitivity
from pmshrink.evaluation.subject import Recipe, Subject, score_all_rows, score_draws
from pmshrink.evaluation.training_variance import USUAL_SHARE
from pmshrink.families import Family
from pmshrink.refit import ModelRefitter
from pmshrink.selection.references.reference import Refitter
from pmshrink.validation.folds import Fold, make_folds
from pmshrink.validation.kfold import FoldResult, gathered, over_folds
from pmshrink.validation.new_levels import held_out_notes, new_level_shares
from pmshrink.validation.scores import Scores

#: Each way to refit, with the recipes to repeat on its result.
type _Work = list[tuple[Refitter, list[Recipe]]]

_WHAT_TO_REPORT = (
    "Report these intervals: each is for what the model in hand would score on new rows, and "
    "allows for chance both in the rows that were scored and in those that trained it."
)


class _Refit(NamedTuple):
    """What a fold tells of its models: their scores for all rows, and each submodel's columns."""

    scores: Scores
    columns: list[frozenset[int]]


def cross_validated(
    subjects: Sequence[Subject],
    folds: Any,
    held_together: HeldTogether,
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> Scorecard:
    """Score the result and any baseline by K-fold, or by LOO if one of them can't be refitted."""
    dataset, sample, made = subjects[0].dataset, None, None
    weights, codes = dataset.obs.weights, held_together.codes
    refitters = [s.reference.refitter for s in subjects if s.reference.refitter is not None]
    by_user = any(refitter.by_user for refitter in refitters)
    if len(refitters) == len(subjects):
        made = make_folds(dataset, folds, codes, not by_user, rng)
    else:
        _require_loo_suffices(subjects, folds, held_together)
    as_new = [[shares > 0.5 for shares in new_level_shares(s.dataset, made)] for s in subjects]
    if made is not None:
        job = partial(_score_fold, _shared_refits(subjects, refitters), as_new, dataset.family)
        results = over_folds(job, made, rng, n_jobs, progress, not by_user)
        held_out = gathered(dataset, codes, made, results, by_user, "Cross-validated by refitting")
        left_out = np.concatenate([(weights - fold.weights)[fold.rows] for fold in made])
        refits, trained = [r.extra.scores for r in results], [fold.weights > 0 for fold in made]
        own = [frozenset(subject.columns.tolist()) for subject in subjects]
        shows_shortfall = [all(map(frozenset.issubset, r.extra.columns, own)) for r in results]
        share = float(1 - np.mean([fold.weights.sum() for fold in made]) / weights.sum())
    else:
        held_out = leave_one_out(subjects, rng, n_jobs, progress)
        if held_out.surrogate is not None:
            held_out, sample = held_out.once_each(held_out.surrogate), held_out
        refits, trained = stand_in_refits(subjects, as_new, rng, n_jobs)
        left_out, share = dataset.weights.per_unit, USUAL_SHARE
        shows_shortfall = [False] * len(refits)
    notes = [*held_out.notes, *held_together.notes]
    for subject in subjects:
        notes += *held_out_notes(subject.dataset, made), *subject.notes
        if subject.recipe.exported and subject.reference.dataset.design.blocks and codes is None:
            notes.append(
                "The held-out rows' groups helped to fit each equation, so its scores may be too "
                "hopeful for new groups. Pass groups= to hold out whole ones."
            )
    full = [
        score_all_rows(s.dataset, s.draws, new) for s, new in zip(subjects, as_new, strict=True)
    ]
    return Scorecard(
        [Profile.of(subject.scored) for subject in subjects],
        np.column_stack([subject.dataset.obs.offset for subject in subjects]),
        replace(held_out, notes=(*dict.fromkeys(notes), _WHAT_TO_REPORT)),
        left_out,
        Sensitivity(Scores.side_by_side(full), refits, trained, shows_shortfall, share),
        sample,
    )


def _require_loo_suffices(
    subjects: Sequence[Subject], folds: Any, held_together: HeldTogether
) -> None:
    """Refuse the options that need refits, where some model can't be refitted."""
    if subjects[0].recipe.exported:
        asked, instead = "exported=True", ", or pass new rows as data"
    elif role := held_together.inherited_from:
        asked = f"The {role} was selected with whole groups held out, which"
        instead = ", or pass groups=False to hold out single rows"
    elif folds is not None or held_together.codes is not None:
        asked, instead = "groups" if folds is None else "folds", ""
    else:
        return
    raise ValueError(
        f"{asked} needs K-fold validation. Give the Reference a refit= function, so that it can "
        f"be fitted to each fold{instead}."
    )


def _shared_refits(subjects: Sequence[Subject], refitters: list[Refitter]) -> _Work:
    """A submodel and its own reference share each refit."""
    one, other, recipes = refitters[0], refitters[-1], [s.recipe for s in subjects]
    comparable = isinstance(one, ModelRefitter) and isinstance(other, ModelRefitter)
    if one is other or (comparable and vars(one) == vars(other)):
        return [(one, recipes)]
    return [(refitter, [recipe]) for refitter, recipe in zip(refitters, recipes, strict=True)]


def _score_fold(
    work: _Work,
    as_new: Sequence[Sequence[Bools]],
    family: Family,
    fold: Fold,
    rng: np.random.Generator,
    n_jobs: int,
) -> FoldResult[_Refit]:
    """Score the held-out rows with each model's refit, and all rows too."""
    # Each model gets the same seeds, so that its scores don't depend on having a baseline.
    for_refit, for_search = draw_seed(rng), draw_seed(rng)
    remade, troubles = [], []
    for refitter, recipes in work:
        refitted = refitter(fold.weights, for_refit, n_jobs).timed_like(family)
        troubles.append(refitted.trouble)
        remade += [recipe.applied_to(refitted, for_search, n_jobs) for recipe in recipes]
    held_out = [score_draws(x.dataset, x.draws, fold.rows) for x in remade]
    all_rows = [
        score_all_rows(x.dataset, x.draws, new) for x, new in zip(remade, as_new, strict=True)
    ]
    extra = _Refit(Scores.side_by_side(all_rows), [x.columns for x in remade])
    return FoldResult(Scores.side_by_side(held_out), troubles, extra)
