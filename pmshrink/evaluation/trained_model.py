"""A model under cross-validation: how to make it again, and score the training rows with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.text import counted
from pmshrink._base.workers import worker_threads
from pmshrink.data import Dataset
from pmshrink.data.groups.products import slope_products
from pmshrink.evaluation.exported import equation_draws, equation_notes, rows_with_gaps
from pmshrink.families import Family
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.selection.one_point import one_point_draw
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.references.reference import Reference, reference_from
from pmshrink.selection.submodels import Origin
from pmshrink.submodel import Submodel
from pmshrink.validation.scores import Scores, equal_log_weights, score_rows

DRAWS_FOR_ALL_ROWS = 400  # enough, as `score_all_rows` only sets the intervals' widths
_GIVEN = (
    "The {role}'s terms were given, and stayed fixed. If they were chosen by looking at these "
    "rows, its scores are too hopeful: evaluate a selection's submodel() instead."
)
_SEARCHED = (
    "The {role}'s search was repeated without the held-out rows, up to size {size}. The choice of "
    "that size{ridge} was not."
)


class Remade(NamedTuple):
    """A model that was made again: the training rows as it reads them, and its draws for them."""

    dataset: Dataset
    draws: ReferenceDraws
    #: For a submodel, the columns that it was projected onto.
    columns: frozenset[int]


class Recipe(NamedTuple):
    """How to make a scored model from a reference."""

    #: The search and projection, or None where the model is the reference itself.
    procedure: Procedure | None
    #: Whether the submodel's exported equation is scored, in place of its draws.
    exported: bool

    def applied_to(self, reference: Reference, seed: int, n_jobs: int) -> Remade:
        """Make the model from this reference, repeating any search and projection."""
        rows = self.rows_of(reference)
        if self.procedure is None:
            return Remade(rows, reference.draws, frozenset())
        with worker_threads(n_jobs) as workers:
            last = self.procedure.last(reference, np.random.default_rng(seed), workers)
        if self.exported:
            dataset = reference.projecting.dataset
            products = slope_products(dataset.design, dataset.family)
            point = one_point_draw(dataset, last.parameters, last.columns, products)
            draws = equation_draws(reference, point, last.columns, products)
        else:
            draws = reference.draws_of(last.parameters, last.columns)
        return Remade(rows, draws, frozenset(last.columns.tolist()))

    def rows_of(self, reference: Reference) -> Dataset:
        """Give the reference's rows as the model reads them: an equation knows of no groups."""
        return reference.dataset.without_blocks() if self.exported else reference.dataset


class TrainedModel:
    """A model under cross-validation, with the reference and the recipe that make it again."""

    def __init__(
        self, role: str, model: Fit | Submodel | Reference, family: Family, exported: bool
    ) -> None:
        self.role = role
        #: The model as the user gave it, and what is scored: that model, or its equation.
        self.given = self.scored = model
        if exported and isinstance(model, Submodel):
            self.scored = model.exported()
        origin = _origin(role, model) if isinstance(model, Submodel) else None
        self.reference = (origin.reference if origin else reference_from(model)).timed_like(family)
        self.recipe = Recipe(origin.procedure if origin else None, exported and origin is not None)
        self.dataset = self.recipe.rows_of(self.reference)

    @property
    def columns(self) -> Ints:
        """The reference's columns that a submodel holds. Other models give none."""
        terms = self.given.design.terms if isinstance(self.given, Submodel) else ()
        design = self.reference.dataset.design
        return design.columns_of(design.find([term.name for term in terms], "terms"))

    @property
    def draws(self) -> ReferenceDraws:
        """The scored model's own draws for the training rows."""
        if not isinstance(model := self.scored, Submodel):
            return self.reference.draws
        if isinstance(self.given, Submodel) and self.recipe.exported:
            products = self.given.one_point.products
            return equation_draws(self.reference, model.parameters, self.columns, products)
        return self.reference.draws_of(model.parameters, self.columns)

    @property
    def notes(self) -> list[str]:
        """Sentences for the summary on what was scored, and on what was not repeated."""
        notes, procedure = [], self.recipe.procedure
        if isinstance(self.given, Submodel) and self.recipe.exported:
            notes += equation_notes(self.role, self.given)
            if count := len(rows_with_gaps(self.given, self.reference.dataset.table)):
                notes.append(
                    f"The {self.role}'s equation takes no gaps, so those of "
                    f"{counted(count, 'row')} got their expected values, given its other variables."
                )
        if procedure and procedure.max_size:
            note = _GIVEN if procedure.given is not None else _SEARCHED
            ridge = ", and of its ridge," if procedure.ridge else ""
            notes.append(note.format(role=self.role, size=procedure.max_size, ridge=ridge))
        return notes


def training_rows(role: str, model: Fit | Submodel | Model | Reference) -> Dataset:
    if isinstance(model, Submodel):
        return _origin(role, model).reference.dataset
    return model.model.dataset if isinstance(model, Fit) else model.dataset


def _origin(role: str, submodel: Submodel) -> Origin:
    if submodel.design.blocks and not submodel.parameters.has_known_groups:
        raise ValueError(
            f"The {role} comes from for_new_groups(), which leaves out the training rows, so it "
            "can't be cross-validated. To score it on new groups, pass their rows as data, or "
            "evaluate the submodel that it came from with whole groups held out: "
            f"groups={submodel.sparse_block.variables[0]!r}."
        )
    if submodel.recalibration:
        raise ValueError(
            f"The {role} was recalibrated for another population than that of its training rows, "
            "so those can't cross-validate it. Pass as data further rows of the new population."
        )
    if not isinstance(submodel.origin, Origin):
        raise ValueError(
            f"The {role} holds no training rows, as a loaded submodel doesn't, so it can't be "
            "cross-validated. Pass new rows as data, or select it again from its fit."
        )
    return submodel.origin


def score_draws(dataset: Dataset, draws: ReferenceDraws, rows: Ints) -> Scores:
    """Score these rows of the dataset with all the draws."""
    equal = equal_log_weights(len(draws))
    return score_rows(dataset, rows, lambda at: draws.by_row(rows=at), draws.named, equal)


def score_all_rows(dataset: Dataset, draws: ReferenceDraws, as_new: Sequence[Bools]) -> Scores:
    """Score every training row with some of the draws, to compare a refit with the full model.

    Where `as_new` (rows x terms for each block), a level counts as new even if the draws know it.
    """
    which, known = draws.thinned(DRAWS_FOR_ALL_ROWS), dataset.obs.blocks
    scored = tuple(block.as_new(new) for block, new in zip(known, as_new, strict=True))
    dataset = replace(dataset, obs=replace(dataset.obs, blocks=scored))
    named, draws = draws.named_of(which), draws.filled_as(scored)
    # For each block, the known levels to take out, and the new ones to put in their place.
    swaps = [
        (block.as_new(~lost), replace(block, codes=np.where(lost, -1, 0)))
        for block, new in zip(known, as_new, strict=True)
        if (lost := new & ~block.is_new).any()
    ]

    def eta(rows: Ints) -> Floats:
        values = draws.by_draw(which, rows)
        for old, new in swaps:
            old.take(rows).negated.add_known(values := values.copy(), named)
            new.take(rows).add_new(values, named)
        return values.swapaxes(0, 1)

    every_row = np.arange(len(dataset.obs))
    return score_rows(dataset, every_row, eta, named, equal_log_weights(len(which)))
