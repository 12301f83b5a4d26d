"""The joint-distribution test, for blocks with a tau each and curves with one lambda."""

from dataclasses import replace

import pytest

from tests.inference.gibbs.joint import COVERED, NO_MOVES, largest_circulation, largest_drift
from tests.inference.gibbs.test_joint import LIMIT, PAIRS_LIMIT, PRIORS, REGULARIZED, world_of
from tests.inference.gibbs.test_moves import COLUMN_MOVES, FOLLOWING_TAU, plain_plan

pytestmark = pytest.mark.sampling


def with_scales(prior, *scales):
    return replace(prior, further=tuple(replace(prior, global_scale=x) for x in scales))


def world_in_blocks(family, shape="wide", prior=REGULARIZED, **options):
    return world_of(with_scales(prior, 2.5, 0.15), family, shape, has_blocks=True, **options)


@pytest.mark.parametrize("family", COVERED)
def test_the_whole_sweep(family):
    world = world_in_blocks(family, prior=replace(REGULARIZED, tau_ceiling=1.0))
    plan = plain_plan(world, **COLUMN_MOVES | FOLLOWING_TAU, anchored_steps=1, scans=1)
    assert largest_drift(world, [(world.prior, plan)], runs=1000, sweeps=4) < LIMIT


@pytest.mark.parametrize(
    ("prior", "family", "options"),
    [
        ("ridge", "binomial", {}),
        ("lasso", "gaussian", {}),
        ("lasso", "multinomial", {}),
        ("horseshoe", "binomial", {"groups": (3,)}),
        ("regularized", "survival", {"has_fixed_rows": True, "rare": True}),
    ],
)
def test_tall_data_under_each_prior(prior, family, options):
    assert largest_drift(world_in_blocks(family, "tall", PRIORS[prior], **options)) < LIMIT


@pytest.mark.parametrize(
    "moves",
    [
        {"block_steps": 2},
        {"plain_block_steps": 2},
        {"curve_period": 2},
        {"centred_steps": 3},
        {"swaps": 3},
        {"plain_swaps": 8, "plain_rounds": 1},
    ],
    ids=str,
)
def test_each_move_alone_and_with_the_blocks_scales_exchanged(moves):
    world = world_in_blocks("binomial", column_scale=2)
    plan = replace(plain_plan(world, **NO_MOVES | FOLLOWING_TAU), **{"plain_rounds": 0} | moves)
    assert largest_drift(world, [(world.prior, plan)], runs=2000) < LIMIT
    wrong = with_scales(world.prior, 0.15, 2.5)
    if "curve_period" in moves or "swaps" in moves:  # they hold each tau, so its prior is lost
        wrong = replace(world.prior, local_df=0.2)
    assert largest_drift(world, [(wrong, plan)], runs=2000) > LIMIT


def test_the_moves_under_a_surrogate_are_reversible():
    world = world_in_blocks("poisson", "tall")
    plan = world.plan(**NO_MOVES | {"block_steps": 1, "curve_period": 1, "tau_steps": 1})
    assert largest_circulation(world, plan, runs=4000) < PAIRS_LIMIT
