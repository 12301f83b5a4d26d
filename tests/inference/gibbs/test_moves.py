"""The joint-distribution test, for the moves and forms that the small worlds seldom reach."""

from dataclasses import replace

import numpy as np
import pytest

from pmshrink.inference.gibbs.plan import SweepPlan
from tests.inference.gibbs.joint import COVERED, NO_MOVES, SHAPES, largest_drift
from tests.inference.gibbs.test_joint import LIMIT, REGULARIZED, likelihood_of, world_of

pytestmark = pytest.mark.sampling

LATENT = [family for family in COVERED if likelihood_of(family).latent_count]
FOLLOWING_TAU = {"usual_tau": 1.5, "tau_power": 3.0}  # so steep that a wrong ratio shows
QUARTERING = {"quarter_above": 0.3}  # so low that up to two quarterings are all common


def with_plain_swaps(world, **changes):
    columns = np.arange(world.p)
    table = {"scores": np.cos(2.0 * columns), "partners": np.repeat(columns, 1 + columns**2)}
    return world.plan(**changes | table, plain_swaps=12)


@pytest.mark.parametrize("family", LATENT)
def test_plain_swaps_alone(family):
    world = world_of(REGULARIZED, family, "wide")
    assert largest_drift(world, [(world.prior, with_plain_swaps(world, **NO_MOVES))]) < LIMIT


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial"])
def test_light_sweeps(family):
    world = world_of(REGULARIZED, family, "wide")
    plan = with_plain_swaps(world, light_sweeps=4, anchored_steps=1, **FOLLOWING_TAU | QUARTERING)
    assert largest_drift(world, [(world.prior, plan)], sweeps=3) < LIMIT


def test_light_sweeps_alone_and_broken():
    world = world_of(REGULARIZED, "binomial", "wide")
    plan = world.plan(**NO_MOVES, light_sweeps=4)
    assert largest_drift(world, [(world.prior, plan)], sweeps=2) < LIMIT
    assert largest_drift(world, [(replace(world.prior, local_df=1.3), plan)], sweeps=2) > LIMIT


def test_plain_swaps_that_ignore_their_table_are_caught(monkeypatch):
    world = world_of(REGULARIZED, "binomial", "wide")
    monkeypatch.setattr(SweepPlan, "times_partner", np.ones(world.p))
    assert largest_drift(world, [(world.prior, with_plain_swaps(world, **NO_MOVES))]) > LIMIT


@pytest.mark.parametrize("family", COVERED)
def test_sweeps_that_factor_by_columns_and_by_rows(family, monkeypatch):
    """About as many columns are integrated out as there are rows, so the form keeps changing."""
    monkeypatch.setitem(SHAPES, "nearly square", (8, 10))
    world = world_of(REGULARIZED, family, "nearly square")
    moves = {"held_blocks": 3, "held_period": 2, "anchored_steps": 2}
    plan = with_plain_swaps(world, **moves | FOLLOWING_TAU | QUARTERING)
    assert largest_drift(world, [(world.prior, plan)], runs=1000) < LIMIT


def drift_of(family, move, prior_mistake=None, **changes):
    world = world_of(REGULARIZED, family, "wide")
    plan = world.plan(**NO_MOVES | {move: 3} | changes)
    return largest_drift(world, [(replace(world.prior, **prior_mistake or {}), plan)])


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_anchored_walk_alone(family):
    assert drift_of(family, "anchored_steps") < LIMIT


def test_an_anchored_walk_with_the_wrong_local_prior_is_caught():
    assert drift_of("gaussian", "anchored_steps", {"local_df": 3}) > LIMIT


@pytest.mark.parametrize("move", ["tau_steps", "anchored_steps", "local_steps", "plain_steps"])
def test_each_move_with_thresholds_that_follow_tau(move):
    assert drift_of("binomial", move, **FOLLOWING_TAU) < LIMIT


@pytest.mark.parametrize(
    ("move", "family"),
    [
        ("tau_steps", "gaussian"),
        ("sigma_steps", "gaussian"),
        ("anchored_steps", "binomial"),
        ("local_steps", "binomial"),
        ("plain_steps", "binomial"),
        ("tau_steps", "poisson"),
    ],
)
def test_each_move_under_quartering(move, family):
    """A ratio without the quarterings' chance shows only in long runs, as holding hinders moves."""
    world = world_of(REGULARIZED, family, "wide", column_scale=10)
    high = {"collapse_above": np.full(world.p, 2.0), "large_above": np.full(world.p, 3.0)}
    plan = world.plan(**NO_MOVES | {move: 1} | high, rounds=1, quarter_above=1.0)
    assert largest_drift(world, [(world.prior, plan)], runs=4000, sweeps=60) < LIMIT


def test_a_move_under_quartering_with_the_wrong_prior_is_caught():
    assert drift_of("gaussian", "tau_steps", {"global_df": 4}, **QUARTERING) > LIMIT
