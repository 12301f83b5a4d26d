"""From projected draws to the `Submodel` that a user takes away."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmshrink._base.arrays import ALL, Ints, Pick, positions
from pmshrink._base.options import worker_count
from pmshrink._base.workers import worker_threads
from pmshrink.data.typical_rows import with_typical
from pmshrink.families import Observations
from pmshrink.results.one_point import OnePoint
from pmshrink.selection.one_point import one_point_of
from pmshrink.selection.options import ridge_option, search_options
from pmshrink.selection.procedure import Procedure
from pmshrink.selection.projection import Projected, project_path
from pmshrink.selection.references.reference import Reference, reference_from
from pmshrink.selection.ridges import settled_ridge
from pmshrink.selection.row_sample import EVEN_ROWS, sampled_space
from pmshrink.selection.search import Path
from pmshrink.selection.space import TermSpace
from pmshrink.submodel import Submodel


@dataclass(frozen=True, eq=False)
class Origin:
    """How a submodel was made, so that `evaluate` can make it again without some rows."""

    reference: Reference
    procedure: Procedure
    #: A code for each row, where the selection held out whole groups.
    held_together: Ints | None = None


@dataclass(eq=False)
class OnePointFinder:
    """Finds the equation of any submodel on one path, from the rows that it was projected on."""

    reference: Reference
    forced: Path
    path: Path

    def __call__(self, submodel: Submodel) -> OnePoint:
        dataset, design, (rows, obs) = (
            self.reference.projecting.dataset,
            submodel.design,
            self._rows,
        )
        columns = dataset.design.columns_of(
            dataset.design.find([t.name for t in design.terms], "terms")
        )
        X = dataset.X[np.ix_(positions(len(dataset.X), rows), columns)]
        return one_point_of(design, submodel.outcome, X, obs, submodel.parameters)

    @cached_property
    def _rows(self) -> tuple[Pick, Observations]:
        """Of many rows a sample serves, as the equation then lies close to the draws' mean."""
        projecting = self.reference.projecting
        if len(projecting.dataset.obs) > EVEN_ROWS:
            space = projecting.space(self.forced)
            if sample := sampled_space(space, projecting.draws, EVEN_ROWS, self.path):
                return sample.rows, sample.dataset.obs.take(sample.rows)
        return ALL, projecting.dataset.obs


def project(
    source: Any,
    terms: Any,
    *,
    forced: Any = None,
    ridge: float | str = "auto",
    max_draws: int | None = 400,
    n_jobs: int | None = None,
) -> Submodel:
    """Project a reference model onto some of its terms.

    For each draw, the submodel is the regression on these terms that is closest in KL divergence
    to that draw's fitted means.

    Parameters
    ----------
    source : Fit or Reference
        The reference model.
    terms : sequence of str
        The terms to keep, beside the intercept and the forced ones. ``s(x)`` brings ``x`` too.
    forced : sequence of str, optional
        By default, the source's unpenalized terms, with their lower-order terms. A term with a
        group slope is always forced.
    ridge : float or "auto"
        The penalty on the slopes, as in `select`, but never raised by validation. 0 is none.
    max_draws : int or None
        Thin the draws evenly to this many. None uses all.
    n_jobs : int, optional
        The number of threads; by default one for each core.

    Returns
    -------
    Submodel
    """
    reference = reference_from(source)
    held = forced_terms(reference, forced)
    path = tuple(t for t in reference.dataset.design.find_whole(terms, "terms") if t not in held)
    max_draws, asked = search_options(max_draws)["max_draws"], ridge_option(ridge)
    with worker_threads(worker_count(n_jobs)) as workers:
        space, draws = reference.projecting.space(held), reference.projecting.draws
        thinned = draws.thinned(max_draws)
        ridge = settled_ridge(asked, space, is_for_new_rows(reference))
        (projected,) = project_path(space, draws, thinned, path, [len(path)], workers, ridge=ridge)
    procedure = Procedure(held, len(path), max_draws, ridge=ridge, given=path)
    finder = OnePointFinder(reference, held, path)
    return as_submodel(space, path, projected, Origin(reference, procedure), finder)


def is_for_new_rows(reference: Reference) -> bool:
    """Say whether the search for new rows, and its ridge, are this reference's default."""
    return reference.dataset.is_wide and reference.draws.slopes is not None


def forced_terms(reference: Reference, forced: Any) -> tuple[int, ...]:
    """Find the terms of every submodel: those with group slopes, and then the `forced` ones.

    By default those are the unpenalized terms and their parents. Without its mean slope, a submodel
    would take the groups' slopes to average 0.
    """
    design = reference.dataset.design
    kept = list(design.sloped_terms)
    if forced is None:
        kept += design.find(reference.unpenalized, "unpenalized")
    # Without its parents, an interaction would depend on its columns' origins.
    names = [name for t in kept for name in (*design.terms[t].parents, design.terms[t].name)]
    given = [] if forced is None else design.find_whole(forced, "forced")
    return tuple(dict.fromkeys([*design.find(names, "forced"), *given]))


def as_submodel(
    space: TermSpace, path: Path, projected: Projected, origin: Origin, finder: OnePointFinder
) -> Submodel:
    design, terms = space.design, [*space.root.terms, *path]
    columns = design.columns_of(terms)
    # A column in the span of earlier ones gets coefficient 0.
    parameters = projected.parameters.spread(projected.columns, columns)
    own = with_typical(design.restrict(terms), origin.reference.dataset)
    return Submodel(
        own,
        space.dataset.outcome,
        parameters.reported(space.family),
        space.scaling.sd[columns],
        kl=float(projected.kl.mean()),
        ridge=origin.procedure.ridge,
        forced=tuple(design.terms[t].name for t in space.root.terms),
        gap_model=origin.reference.gap_model(own, parameters.slopes),
        has_intervals=not origin.reference.has_unknown_structure,
        one_point=finder,
        origin=origin,
    )
