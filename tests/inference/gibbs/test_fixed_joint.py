"""The joint-distribution test of the moves for tall data."""

from contextlib import suppress
from dataclasses import replace

import pytest

from tests.inference.gibbs.joint import COVERED, NO_MOVES, World, largest_circulation, largest_drift
from tests.inference.gibbs.test_joint import LIMIT, PAIRS_LIMIT, PRIORS, REGULARIZED, world_of

pytestmark = pytest.mark.sampling

NOT_NORMAL = [name for name in COVERED if name != "gaussian"]
ONLY_CORRECTED = dict.fromkeys(["conditional_steps", "centred_steps", "plain_rounds"], 0)


def drift(family, prior=REGULARIZED, changes=None, **options):
    world = world_of(prior, family, "tall", has_fixed_rows=True, **options)
    return largest_drift(world, [(world.prior, world.plan(**changes or {}))], runs=600)


@pytest.mark.parametrize("family", NOT_NORMAL)
def test_fixed_rows_keep_the_joint_distribution(family):
    # Student-t rows have a variance of their own, so two halves are not one row.
    assert drift(family, changes={"scans": 1}, split=family != "student_t") < LIMIT


@pytest.mark.parametrize("family", NOT_NORMAL)
def test_fixed_rows_are_wrong_without_their_correction(family):
    # A gamma's uncorrected chain strays so far that it overflows.
    with suppress(*[FloatingPointError] * (family == "gamma")):
        assert drift(family, changes=ONLY_CORRECTED, astray=1, is_corrected=False) > LIMIT


@pytest.mark.parametrize("family", ["binomial", "student_t", "survival", "multinomial"])
def test_fixed_rows_beside_group_effects(family):
    assert drift(family, groups=(2, 4)) < LIMIT


def test_fixed_rows_beside_group_slopes():
    assert drift("poisson", groups=(3,), sets=((2,),)) < LIMIT


@pytest.mark.parametrize("prior", ["ridge", "lasso", "r2d2"])
def test_fixed_rows_under_other_priors(prior):
    assert drift("binomial", PRIORS[prior]) < LIMIT


@pytest.mark.parametrize(("family", "groups"), [("binomial", (3,)), ("multinomial", ())])
def test_the_move_of_rare_columns(family, groups):
    assert drift(family, groups=groups, rare=True) < LIMIT


@pytest.mark.parametrize(
    "design",
    [
        {"is_late": True},
        {"is_late": True, "has_fixed_rows": True},
        {"is_late": True, "in_parts": True},
        {"has_competing": True},
    ],
    ids=str,
)
def test_entry_in_strata_parts_of_people_and_a_competing_cause(monkeypatch, design):
    monkeypatch.setattr("pmshrink.families.survival._BETWEEN_STRATA", 2.0)  # or few rows would last
    world = World(REGULARIZED, "survival", "tall", **design)
    assert largest_drift(world, [(world.prior, world.plan())], runs=600) < LIMIT


def test_the_scan_alone_and_broken():
    world = world_of(REGULARIZED, "gaussian", "tall")
    plan = world.plan(**NO_MOVES | {"scans": 1})
    assert largest_drift(world, [(world.prior, plan)]) < LIMIT
    assert largest_drift(world, [(replace(world.prior, local_df=1.5), plan)]) > LIMIT


def test_the_moves_under_fixed_rows_are_reversible():
    world = world_of(REGULARIZED, "binomial", "tall", has_fixed_rows=True)
    plan = world.plan(scans=1, **ONLY_CORRECTED)
    assert largest_circulation(world, plan, runs=4000) < PAIRS_LIMIT
