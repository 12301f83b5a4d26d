"""Scoring the training rows, each by a model that was made again without it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools
from pmshrink._base.options import draw_seed
from pmshrink.evaluation.held_together import HeldTogether, are_people
from pmshrink.evaluation.loo import leave_one_out, reweighted_refits
from pmshrink.evaluation.model_info import ModelInfo
from pmshrink.evaluation.performance import Performance, Refits
from pmshrink.evaluation.trained_model import Recipe, TrainedModel, score_all_rows, score_draws
from pmshrink.evaluation.training_variance import USUAL_SHARE
from pmshrink.families import Family
from pmshrink.refit import ModelRefitter
from pmshrink.selection.references.reference import Refitter
from pmshrink.validation.folds import Fold, make_folds
from pmshrink.validation.kfold import FoldResult, gathered, over_folds
from pmshrink.validation.new_levels import held_out_notes, new_level_shares
from pmshrink.validation.scores import Scores

#: Each distinct way to refit, with the recipes that make the models from its refit.
type _Work = list[tuple[Refitter, list[Recipe]]]

_WHAT_TO_REPORT = (
    "Report these intervals: each is for what the model in hand would score on new rows, and "
    "allows for chance both in the rows that were scored and in those that trained it."
)


class _FoldExtra(NamedTuple):
    """A fold's scores for all rows, and the columns that each of its submodels chose."""

    scores: Scores
    columns: list[frozenset[int]]


def cross_validated(
    models: Sequence[TrainedModel],
    folds: Any,
    held_together: HeldTogether,
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> Performance:
    """Score the result and any baseline by K-fold, or by LOO if one of them can't be refitted."""
    dataset, sample, made = models[0].dataset, None, None
    weights, codes = dataset.obs.weights, held_together.codes
    refitters = [m.reference.refitter for m in models if m.reference.refitter is not None]
    by_user = any(refitter.by_user for refitter in refitters)
    if len(refitters) == len(models):
        made = make_folds(dataset, folds, codes, not by_user, rng)
    else:
        _require_loo_suffices(models, folds, held_together)
    # For each model and block: the rows whose level is mostly new to the fits that score them.
    as_new = [[shares > 0.5 for shares in new_level_shares(m.dataset, made)] for m in models]
    if made is not None:
        job = partial(_score_fold, _shared_refits(models, refitters), as_new, dataset.family)
        results = over_folds(job, made, rng, n_jobs, progress, not by_user)
        held_out = gathered(dataset, codes, made, results, by_user, "Cross-validated by refitting")
        left_out = np.concatenate([(weights - fold.weights)[fold.rows] for fold in made])
        refits, trained = [r.extra.scores for r in results], [fold.weights > 0 for fold in made]
        own = [frozenset(model.columns.tolist()) for model in models]
        shows_shortfall = [all(map(frozenset.issubset, r.extra.columns, own)) for r in results]
        share = float(1 - np.mean([fold.weights.sum() for fold in made]) / weights.sum())
    else:
        held_out = leave_one_out(models, rng, n_jobs, progress)
        if held_out.surrogate is not None:
            held_out, sample = held_out.once_each(held_out.surrogate), held_out
        refits, trained = reweighted_refits(models, as_new, rng, n_jobs)
        left_out, share = dataset.weights.per_unit, USUAL_SHARE
        shows_shortfall = [False] * len(refits)
    notes = [*held_out.notes, *held_together.notes]
    has_groups = codes is not None and not are_people(codes, dataset.obs)
    for model in models:
        notes += *held_out_notes(model.dataset, made), *model.notes
        if model.recipe.exported and model.reference.dataset.design.blocks and not has_groups:
            notes.append(
                "The held-out rows' groups helped to fit each equation, so its scores may be too "
                "hopeful for new groups. Pass groups= to hold out whole ones."
            )
    full = [score_all_rows(m.dataset, m.draws, new) for m, new in zip(models, as_new, strict=True)]
    return Performance(
        [ModelInfo.of(model.scored, dataset.family, model.dataset.obs) for model in models],
        replace(held_out, notes=(*dict.fromkeys(notes), _WHAT_TO_REPORT)),
        left_out,
        Refits(Scores.side_by_side(full), refits, trained, shows_shortfall, share),
        sample,
    )


def _require_loo_suffices(
    models: Sequence[TrainedModel], folds: Any, held_together: HeldTogether
) -> None:
    """Refuse the options that need refits, where some model can't be refitted."""
    if models[0].recipe.exported:
        asked, instead = "exported=True", ", or pass new rows as data"
    elif role := held_together.inherited_from:
        asked = f"The {role} was selected with whole groups held out, which"
        instead = ", or pass groups=False to hold out single rows"
    elif models[0].dataset.obs.people is not None:
        asked, instead = "Holding out whole people", ""
    elif folds is not None or held_together.codes is not None:
        asked, instead = "groups" if folds is None else "folds", ""
    else:
        return
    raise ValueError(
        f"{asked} needs K-fold validation. Give the Reference a refit= function, so that it can "
        f"be fitted to each fold{instead}."
    )


def _shared_refits(models: Sequence[TrainedModel], refitters: list[Refitter]) -> _Work:
    """Pair each refitter with its recipes, so that a submodel and its reference refit once."""
    one, other, recipes = refitters[0], refitters[-1], [m.recipe for m in models]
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
) -> FoldResult[_FoldExtra]:
    """Refit each model without a fold, and score both that fold's rows and all rows."""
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
    extra = _FoldExtra(Scores.side_by_side(all_rows), [x.columns for x in remade])
    return FoldResult(Scores.side_by_side(held_out), troubles, extra)
