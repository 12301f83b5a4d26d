"""The one-point projection: the single regression closest in KL to draws' averaged predictions.

Averaging pulls a probability towards the middle, so an equation at the posterior means is
overconfident. Here all draws form one cluster, which the family's own solver projects.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.workers import worker_threads
from pmshrink.data import Dataset, Design, Outcome
from pmshrink.data.groups.products import Products, design_with, product_values, slope_products
from pmshrink.families import Observations
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.one_point import OnePoint, equation_gap
from pmshrink.selection.clusters import cluster_targets
from pmshrink.selection.projection import TOLERANCE
from pmshrink.selection.references.draws import LinearDraws
from pmshrink.selection.solvers.base import ProjectionError
from pmshrink.selection.space import TermSpace


def one_point_of(
    design: Design, outcome: Outcome, X: Floats, obs: Observations, draws: ParameterDraws
) -> OnePoint:
    """Project `draws` of a regression on the design's columns `X`, for new and for known groups.

    A projection that does not converge is left out, so that its submodel still prints and saves.
    """
    rows, point, known = _dataset(design, outcome, X, obs), OnePoint(None), None
    with suppress(ProjectionError):
        point = _for_new_groups(rows, draws)
    with suppress(ProjectionError):
        known = _for_known_groups(rows, draws) if draws.has_known_groups else None
    return replace(point, for_known_groups=known)


def one_point_draw(
    dataset: Dataset, draws: ParameterDraws, columns: Ints, products: Products = ()
) -> ParameterDraws:
    """Project draws of a regression on some of a dataset's columns onto one draw for new groups.

    The result holds no group effects, and its slopes end with those of the `products`.
    """
    terms = dataset.design.terms_holding(columns)
    design, whole = dataset.design.restrict(terms), dataset.design.columns_of(terms)
    # The terms' other columns lie in the span of these. They are set to 0, so that they get no
    # coefficient, unless group slopes multiply them.
    is_used = np.isin(whole, [*columns, *dataset.design.columns_of(dataset.design.sloped_terms)])
    rows = _dataset(design, dataset.outcome, dataset.X[:, whole] * is_used, dataset.obs)
    point = _projected(*_as_new_groups(rows, draws.spread(columns, whole), products))
    places = [*np.searchsorted(whole, columns), *range(len(whole), point.slopes.shape[1])]
    return replace(point, slopes=point.slopes[:, places])


def _dataset(design: Design, outcome: Outcome, X: Floats, obs: Observations) -> Dataset:
    """Make a dataset that has all that a projection reads, which is not the user's table."""
    return Dataset(
        design, outcome, obs, X, np.arange(len(X)), len(X), (), (), pd.DataFrame(), False
    )


def _for_new_groups(rows: Dataset, draws: ParameterDraws) -> OnePoint:
    """Project draws for new groups. With group slopes, add their products and measure the gap."""
    design, products = rows.design, slope_products(rows.design, rows.family)
    rows, draws = _as_new_groups(rows, draws, products)
    point = _projected(rows, draws)
    if rows.family.has_identity_link or not design.sloped_terms:
        return OnePoint(point)
    # A product that the other terms span, as `dose:dose` beside `I(dose**2)`, has no coefficient.
    own, wide = len(design.terms), rows.design
    used = [t for t in range(own, len(wide.terms)) if point.slopes[:, wide.columns_of([t])].any()]
    return OnePoint(
        replace(point, slopes=point.slopes[:, wide.columns_of([*range(own), *used])]),
        products=tuple(products[t - own] for t in used),
        gap=equation_gap(rows, draws, point),
    )


def _as_new_groups(
    rows: Dataset, draws: ParameterDraws, products: Products
) -> tuple[Dataset, ParameterDraws]:
    """Put the effects that `predict` gives a new level into the draws' coefficients.

    The rows lose their groups and gain the `products`, whose coefficients in the draws are 0.
    """
    design, coefficients = rows.design, draws.coefficients()
    named = draws.for_predicting(rows.family, design.blocks).named
    sloped = design.columns_of(design.sloped_terms)
    for block in design.blocks:
        # What a level adds is linear in the columns, so it is read at 0 and at 1 along each.
        constants, weights = block.recipes(design.column_names)
        values = np.vstack([constants, constants + weights[sloped]])
        added = np.zeros((len(draws), len(values), rows.family.predictors))
        replace(block, codes=np.full(values.shape, -1), slope_values=values).add_new(added, named)
        coefficients[:, 0] += added[:, 0]
        coefficients[:, 1 + sloped] += added[:, 1:] - added[:, :1]
    rows = rows.without_blocks()
    if products:
        further = product_values(design, products, rows.X)
        wide = design_with(rows.design, products)
        rows = replace(rows, design=wide, X=np.hstack([rows.X, further]))
        coefficients = np.pad(coefficients, [(0, 0), (0, further.shape[1]), (0, 0)])
    return rows, ParameterDraws.of(coefficients, draws.of_family)


def _for_known_groups(rows: Dataset, draws: ParameterDraws) -> ParameterDraws:
    """Project draws with their levels' effects, which match the predictions without shrinking."""
    (block,), named = rows.obs.blocks, draws.named
    loose = block.loose(len(draws), rows.obs.mass)
    point = _projected(rows, replace(draws, named={**named, **loose}))
    typical = {name: x[:1].copy() for name, x in block.typical(named).items()}
    return replace(point, named={**point.named, **typical})


def _projected(rows: Dataset, draws: ParameterDraws) -> ParameterDraws:
    """Project the draws' averaged predictions for these rows onto all the rows' terms."""
    family, means = rows.family, draws.mean()
    with worker_threads(1) as workers:
        space = TermSpace(rows, range(len(rows.design.terms)))
        # A column that these rows can't tell from the others keeps its mean coefficient.
        columns, slopes = space.root.columns, means.slopes.copy()
        slopes[:, columns] = 0
        own = replace(draws, slopes=draws.slopes - slopes).anchored(family)
        own_draws = LinearDraws(own, rows.X, rows.obs)
        one_cluster, equal = np.zeros(len(draws), np.intp), np.zeros((1, len(draws)))
        targets = cluster_targets(space, own_draws, one_cluster, equal, workers)
        solver = targets.solver(space, workers)
        if family.has_identity_link:
            return replace(means, named={**means.named, **solver.named})
        fit, named = solver.project(space.vectors(space.root), None, TOLERANCE)
    coefficients = space.in_user_units(space.root, solver.on_basis(fit.unknowns))
    slopes[:, columns] = coefficients[:, 1:]
    return ParameterDraws(slopes, {INTERCEPT: coefficients[:, 0], **named}).reported(family)
