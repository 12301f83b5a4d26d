"""The joint-distribution test, for the moves and forms that the small worlds seldom reach."""

import numpy as np
import pytest

from pmshrink.inference.gibbs.plan import SweepPlan
from tests.inference.gibbs.joint import COVERED, NO_MOVES, SHAPES, largest_drift
from tests.inference.gibbs.test_joint import LIMIT, REGULARIZED, likelihood_of, world_of

pytestmark = pytest.mark.sampling

LATENT = [family for family in COVERED if likelihood_of(family).latent_count]


def with_plain_swaps(world, **changes):
    columns = np.arange(world.p)
    table = {"scores": np.cos(2.0 * columns), "partners": np.repeat(columns, 1 + columns**2)}
    return world.plan(**changes | table, plain_swaps=12)


@pytest.mark.parametrize("family", LATENT)
def test_plain_swaps_alone(family):
    world = world_of(REGULARIZED, family, "wide")
    assert largest_drift(world, [(world.prior, with_plain_swaps(world, **NO_MOVES))]) < LIMIT


def test_plain_swaps_that_ignore_their_table_are_caught(monkeypatch):
    world = world_of(REGULARIZED, "binomial", "wide")
    monkeypatch.setattr(SweepPlan, "times_partner", np.ones(world.p))
    assert largest_drift(world, [(world.prior, with_plain_swaps(world, **NO_MOVES))]) > LIMIT


@pytest.mark.parametrize("family", COVERED)
def test_sweeps_that_factor_by_columns_and_by_rows(family, monkeypatch):
    """About as many columns are integrated out as there are rows, so the form keeps changing."""
    monkeypatch.setitem(SHAPES, "nearly square", (8, 10))
    world = world_of(REGULARIZED, family, "nearly square")
    plan = with_plain_swaps(world, background_blocks=3, background_period=2)
    assert largest_drift(world, [(world.prior, plan)], runs=1000) < LIMIT
