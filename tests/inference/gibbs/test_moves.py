"""The joint-distribution test, for the moves and forms that the small worlds seldom reach."""

from dataclasses import replace

import numpy as np
import pytest

from pmshrink.inference.gibbs.plan import SweepPlan
from tests.inference.gibbs.joint import COVERED, NO_MOVES, SHAPES, largest_drift
from tests.inference.gibbs.test_joint import LIMIT, REGULARIZED, world_of

pytestmark = pytest.mark.sampling

FOLLOWING_TAU = {"usual_tau": 1.5, "tau_power": 3.0}  # so steep that a wrong ratio shows
COLUMN_MOVES = {"births": 8, "plain_walks": 4, "plain_swaps": 8, "plain_chunks": 4}


def plain_plan(world, **changes):
    """Two plain rounds, with candidates of very uneven chances and signs of both kinds."""
    columns = np.arange(world.p)
    table = {"scores": np.cos(2.0 * columns), "candidates": np.repeat(columns, 1 + columns**2)}
    return world.plan(**changes | table | {"plain_rounds": 2, "walk_size": 1.0})


@pytest.mark.parametrize("move", [*COLUMN_MOVES, "plain_anchored_steps"])
def test_each_plain_move_of_columns_alone(move):
    """A Gaussian model's plain rounds have no other move."""
    world = world_of(replace(REGULARIZED, local_df=1.5), "gaussian", "wide")
    plan = plain_plan(world, **NO_MOVES | {move: 8} | FOLLOWING_TAU)
    assert largest_drift(world, [(world.prior, plan)], runs=3000) < LIMIT


@pytest.mark.parametrize("move", ["births", "plain_walks", "plain_chunks"])
def test_a_plain_move_of_columns_with_the_wrong_prior_is_caught(move):
    world = world_of(REGULARIZED, "gaussian", "wide")
    wrong = {"local_df": 0.1 if move == "plain_chunks" else 2}
    plan = plain_plan(world, **NO_MOVES | {move: 8})
    assert largest_drift(world, [(replace(world.prior, **wrong), plan)], runs=3000) > LIMIT


@pytest.mark.parametrize("move", ["births", "plain_swaps"])
def test_a_plain_move_that_ignores_its_candidates_chances_is_caught(move, monkeypatch):
    world = world_of(REGULARIZED, "gaussian", "wide")
    monkeypatch.setattr(SweepPlan, "candidate_chances", np.full(world.p, 1 / world.p))
    assert largest_drift(world, [(world.prior, plain_plan(world, **NO_MOVES | {move: 8}))]) > LIMIT


@pytest.mark.parametrize("groups", [(), (2, 3)])
@pytest.mark.parametrize("family", COVERED)
def test_the_sweep_of_wide_data_under_a_ceiling(family, groups):
    world = world_of(replace(REGULARIZED, tau_ceiling=0.3), family, "wide", groups=groups)
    moves = COLUMN_MOVES | {"plain_anchored_steps": 1, "large_rate": 0, "held_chunks": 0}
    plan = plain_plan(world, **moves | FOLLOWING_TAU)
    assert largest_drift(world, [(world.prior, plan)], runs=1000, sweeps=4) < LIMIT


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_plain_moves_in_single_precision(family, monkeypatch):
    """It serves unweighted rows that fill a vector. With eleven, the last vector overlaps."""
    monkeypatch.setitem(SHAPES, "eleven rows", (11, 12))
    world = world_of(REGULARIZED, family, "eleven rows")
    plan = plain_plan(world, **NO_MOVES | COLUMN_MOVES)
    assert largest_drift(world, [(world.prior, plan)]) < LIMIT


@pytest.mark.parametrize("move", ["tau_steps", "centred_steps", "plain_rounds"])
def test_each_move_of_tau_under_a_ceiling_and_without_it(move):
    world = world_of(replace(REGULARIZED, tau_ceiling=0.05), "binomial", "wide")
    plan = world.plan(**NO_MOVES | {move: 3})
    assert largest_drift(world, [(world.prior, plan)]) < LIMIT
    assert largest_drift(world, [(REGULARIZED, plan)]) > LIMIT


@pytest.mark.parametrize("family", COVERED)
def test_sweeps_that_factor_by_columns_and_by_rows(family, monkeypatch):
    """About as many columns are integrated out as there are rows, so the form keeps changing."""
    monkeypatch.setitem(SHAPES, "nearly square", (8, 10))
    world = world_of(REGULARIZED, family, "nearly square")
    plan = world.plan(held_chunks=3, anchored_steps=2, **FOLLOWING_TAU)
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


@pytest.mark.parametrize(
    ("move", "family"),
    [
        ("tau_steps", "gaussian"),
        ("sigma_steps", "gaussian"),
        ("anchored_steps", "binomial"),
        ("local_steps", "binomial"),
        ("plain_rounds", "binomial"),
        ("tau_steps", "poisson"),
    ],
)
def test_each_move_with_thresholds_that_follow_tau(move, family):
    """A ratio without the noisy copy's density shows only in long runs."""
    world = world_of(REGULARIZED, family, "wide", column_scale=10)
    plan = world.plan(**NO_MOVES | {move: 1} | FOLLOWING_TAU)
    assert largest_drift(world, [(world.prior, plan)], sweeps=40) < LIMIT
