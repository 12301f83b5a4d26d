"""Scoring the training rows, with each model made again without them."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pmshrink.arrays import Ints, blocks
from pmshrink.design import Dataset
from pmshrink.evaluation.scored import Scored
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.options import draw_seed
from pmshrink.refit import ModelRefitter
from pmshrink.results import Submodel
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.reference import Reference, Refitter
from pmshrink.selection.submodels import Origin
from pmshrink.selection.validation.folds import Fold, make_folds
from pmshrink.selection.validation.held_out import HeldOut
from pmshrink.selection.validation.kfold import over_folds
from pmshrink.selection.validation.plan import Plan, Validated
from pmshrink.selection.validation.scores import Scores, average_over_draws, score_run
from pmshrink.selection.workers import worker_threads


@dataclass(frozen=True, eq=False)
class Subject:
    """How to make a model again: refit the reference and, for a submodel, repeat the procedure."""

    role: str
    reference: Reference
    procedure: Procedure | None

    @classmethod
    def of(cls, role: str, model: Fit | Submodel) -> Self:
        if isinstance(model, Fit):
            return cls(role, model.as_reference(), None)
        origin = _origin(role, model)
        return cls(role, origin.reference, origin.procedure)

    @property
    def notes(self) -> list[str]:
        if self.procedure is None or not self.procedure.max_size:
            return []
        if self.procedure.given is not None:
            return [
                f"The {self.role}'s terms were given, and stayed fixed. If they were chosen by "
                "looking at these rows, its scores are too hopeful: evaluate a selection's "
                "submodel() instead."
            ]
        return [
            f"The {self.role}'s search was repeated without the held-out rows, up to size "
            f"{self.procedure.max_size}. The choice of that size was not."
        ]


def training_rows(role: str, model: Fit | Submodel | Model) -> Dataset:
    if isinstance(model, Submodel):
        return _origin(role, model).reference.dataset
    return model.model.dataset if isinstance(model, Fit) else model.dataset


def _origin(role: str, submodel: Submodel) -> Origin:
    if not isinstance(submodel.origin, Origin):
        raise ValueError(
            f"The {role} holds no training rows, as a loaded submodel doesn't, so it can't be "
            "cross-validated. Pass new rows as data, or select it again from its fit."
        )
    return submodel.origin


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
        method, held_out = "kfold", _kfold(subjects, refitters, made, rng, n_jobs, progress)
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
        method, (held_out, notes) = "loo", _loo(subjects, rng, n_jobs, progress)
        left_out = dataset.weights.per_unit[held_out.scores.rows]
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
    )


def _kfold(
    subjects: Sequence[Subject],
    refitters: list[Refitter],
    folds: list[Fold],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> HeldOut:
    procedures = [subject.procedure for subject in subjects]
    # A submodel and its own reference share each refit.
    if _refit_alike(refitters[0], refitters[-1]):
        work = [(refitters[0], procedures)]
    else:
        work = [(refitter, [p]) for refitter, p in zip(refitters, procedures, strict=True)]
    travels = not any(refitter.by_user for refitter in refitters)
    results = over_folds(partial(_score_fold, work), folds, rng, n_jobs, progress, travels)
    return HeldOut(
        Scores.stacked([scores for scores, _ in results]),
        np.concatenate([fold.counts for fold in folds]),
        auc=None,
        paths=[],
        path_weights=np.empty(0),
        folds=np.repeat(np.arange(len(folds)), [len(fold.rows) for fold in folds]),
        refit_trouble=tuple(trouble for _, troubles in results for trouble in troubles),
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
) -> tuple[Scores, list[tuple[str, ...]]]:
    # Each model gets the same seeds, so that its scores don't depend on having a baseline.
    for_refit, for_search = draw_seed(rng), draw_seed(rng)
    scores, troubles = [], []
    for refitter, procedures in work:
        refitted = refitter(fold.weights, for_refit, n_jobs)
        troubles.append(refitted.trouble)
        for procedure in procedures:
            if procedure is None:
                scores.append(_score_reference(refitted, fold.rows))
                continue
            with worker_threads(n_jobs) as workers:
                run = procedure.run(refitted, np.random.default_rng(for_search), workers)
            scores.append(score_run(run, fold.rows, procedure.max_size).of_models([-2]))
    return _side_by_side(scores), troubles


def _score_reference(reference: Reference, rows: Ints) -> Scores:
    draws, scores = reference.draws, Scores(rows, *np.empty((2, len(rows), 1)))
    equal = np.full(len(draws), -np.log(len(draws)))
    for part in blocks(len(rows), len(draws)):
        eta = draws.eta(rows=rows[part]).T
        scores.log_density[part, 0], scores.mean[part, 0], _ = average_over_draws(
            reference.dataset, rows[part], eta, draws.dispersion, equal
        )
    return scores


def _side_by_side(parts: Sequence[Scores]) -> Scores:
    log_density = np.hstack([part.log_density for part in parts])
    return Scores(parts[0].rows, log_density, np.hstack([part.mean for part in parts]))


def _loo(
    subjects: Sequence[Subject], rng: np.random.Generator, n_jobs: int, progress: bool
) -> tuple[HeldOut, list[str]]:
    seed = draw_seed(rng)  # shared, so that all models get the same sample of a long table's rows
    found = [_loo_of(subject, seed, n_jobs, progress) for subject in subjects]
    # The last two models of a path are its largest submodel and the reference.
    parts = [
        (validated.held_out, [-1 if subject.procedure is None else -2])
        for subject, validated in zip(subjects, found, strict=True)
    ]
    aucs = [held.auc[model] for held, model in parts if held.auc is not None]
    surrogates = [held.surrogate.of_models(model) for held, model in parts if held.surrogate]
    held_out = replace(
        parts[0][0],
        scores=_side_by_side([held.scores.of_models(model) for held, model in parts]),
        auc=np.concatenate(aucs) if aucs else None,
        surrogate=_side_by_side(surrogates) if surrogates else None,
    )
    notes = ["Cross-validated by leave-one-out (LOO), because a reference can't be refitted."]
    if surrogates:
        notes.append(
            f"A random sample of {len(held_out.counts):,} rows was scored. The elpd is for all "
            "rows, by the difference estimator."
        )
    # The first of a plan's notes is on the search; the others are on the weights' reliability.
    return held_out, notes + list(dict.fromkeys(n for one in found for n in one.notes[1:]))


def _loo_of(subject: Subject, seed: int, n_jobs: int, progress: bool) -> Validated:
    for_search, for_validation = np.random.default_rng(seed).spawn(2)
    # With the means to refit, the plan might turn to K-fold for one model alone.
    reference = copy(subject.reference)
    reference.refitter = None
    procedure = subject.procedure or Procedure(forced=(), max_size=0, max_draws=None, given=())
    plan = Plan.of(reference, "auto", None, None, None, for_validation)
    assert plan is not None
    with worker_threads(n_jobs) as workers:
        run = procedure.run(reference, for_search, workers)
    return plan.carry_out(run, procedure, for_validation, n_jobs, progress)
