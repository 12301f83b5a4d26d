"""A model under cross-validation: how to make it again, and score the training rows with it."""

from dataclasses import replace

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.workers import worker_threads
from pmshrink.data import Dataset
from pmshrink.data.group_effects import GROUP_EFFECTS, GROUP_SD, add_known_effects, add_new_effects
from pmshrink.families import Family
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.results import Submodel
from pmshrink.selection.draws import ReferenceDraws
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.reference import Reference, reference_from
from pmshrink.selection.submodels import Origin
from pmshrink.validation.scores import Scores, equal_log_weights, score_rows

DRAWS_FOR_ALL_ROWS = 400  # those scores only set the intervals' widths


class Subject:
    """How to make a model again: refit the reference and, for a submodel, repeat the procedure."""

    def __init__(self, role: str, model: Fit | Submodel | Reference, family: Family) -> None:
        self.role, self.model = role, model
        self.procedure: Procedure | None = None
        if not isinstance(model, Submodel):
            self.reference = reference_from(model).timed_like(family)
        else:
            origin = _origin(role, model)
            self.reference, self.procedure = origin.reference.timed_like(family), origin.procedure

    @property
    def draws(self) -> ReferenceDraws:
        """The model's own draws for the training rows."""
        if not isinstance(self.model, Submodel):
            return self.reference.draws
        design = self.reference.dataset.design
        columns = design.columns_of(design.find([t.name for t in self.model.design.terms], "terms"))
        return self.reference.draws_of(self.model.parameters, columns, alone=True)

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


def training_rows(role: str, model: Fit | Submodel | Model | Reference) -> Dataset:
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


def draws_from(
    reference: Reference, procedure: Procedure | None, seed: int, n_jobs: int
) -> ReferenceDraws:
    """The reference's own draws, or those of the submodel that the procedure makes from it."""
    if procedure is None:
        return reference.draws
    with worker_threads(n_jobs) as workers:
        last = procedure.last(reference, np.random.default_rng(seed), workers)
    return reference.draws_of(last.parameters, last.columns, alone=True)


def score_draws(dataset: Dataset, draws: ReferenceDraws, rows: Ints) -> Scores:
    """Score these rows of the dataset with all the draws."""
    equal = equal_log_weights(len(draws))
    return score_rows(dataset, rows, lambda at: draws.by_row(rows=at), draws.named, equal)


def score_all_rows(dataset: Dataset, draws: ReferenceDraws, as_new: Bools) -> Scores:
    """Score every row with some of the draws, for the question that the held-out scores answer.

    Where `as_new` (rows x group terms), a row's group counts as new even if the draws know it.
    """
    which, codes = draws.thinned(DRAWS_FOR_ALL_ROWS), dataset.obs.groups
    named, forgotten = draws.named_of(which), None
    if codes is not None and as_new.any():
        forgotten = np.where(as_new, codes, -1)
        dataset = replace(dataset, obs=replace(dataset.obs, groups=np.where(as_new, -1, codes)))

    def eta(rows: Ints) -> Floats:
        values = draws.eta(which, rows)
        if forgotten is not None:
            values = values.copy()
            add_known_effects(values, forgotten[rows], {GROUP_EFFECTS: -named[GROUP_EFFECTS]})
            add_new_effects(values, np.where(forgotten[rows] < 0, 0, -1), named[GROUP_SD])
        return values.swapaxes(0, 1)

    return score_rows(
        dataset, np.arange(len(dataset.obs)), eta, named, equal_log_weights(len(which))
    )
