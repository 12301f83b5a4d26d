from dataclasses import replace
from itertools import cycle

import pytest

from pmshrink.families import FAMILIES
from pmshrink.families.survival import STEP_SCALE
from pmshrink.inference.gibbs import augmentations
from pmshrink.priors.mixture import ScaleMixture
from tests.inference.gibbs import joint
from tests.inference.gibbs.joint import (
    COVERED,
    NO_MOVES,
    PARAMETER_PRIORS,
    SHAPES,
    World,
    centred_walk,
    largest_circulation,
    largest_drift,
)

pytestmark = pytest.mark.sampling

# Of up to 70 features (200 for classes), by chance, in about one test in 2,000 (700).
LIMIT = 4.5
PAIRS_LIMIT = 5.2  # likewise, of their pairs
REGULARIZED = ScaleMixture("half_t", global_scale=0.5, slab_scale=1.0)
R2D2 = ScaleMixture("chi", local_df=0.8, r2_shapes=(1.5, 2.0))
PRIORS = {
    "ridge": ScaleMixture("constant", global_scale=0.5),
    "lasso": ScaleMixture("exponential", global_scale=0.5),
    "horseshoe": ScaleMixture("half_t", global_scale=0.3),
    "regularized": REGULARIZED,
    "r2d2": R2D2,
}
VARIANTS = {
    "fixed ridge": ScaleMixture("constant", tau=0.6),
    "fixed lasso": ScaleMixture("exponential", tau=0.6),
    "fixed regularized": replace(REGULARIZED, tau=0.6),
    "light tails": replace(REGULARIZED, local_df=3.5, global_df=4, slab_df=9),
    "heavy tails": replace(REGULARIZED, local_df=0.6, global_df=0.7, slab_df=2),
    "sparse r2d2": replace(R2D2, local_df=0.2, r2_shapes=(0.5, 0.7)),
}


def world_of(prior, family, shape, **options):
    has_noise = any(not each.is_vector for each in FAMILIES[family].parameters)
    follows_noise = has_noise and prior.local in ("half_t", "chi")
    return World(replace(prior, follows_noise=follows_noise), family, shape, **options)


def likelihood_of(family):
    return world_of(REGULARIZED, family, "wide").template.likelihood


@pytest.mark.parametrize("family", COVERED)
def test_the_augmentation_has_the_familys_parameters(family):
    """A subclass inherits its parent's augmentation, which is for another likelihood."""
    assert set(likelihood_of(family).parameters) == {p.name for p in FAMILIES[family].parameters}


def priors_families_and_shapes():
    """The default prior with every family and shape, and every other pair of the three."""
    for row, prior in enumerate(PRIORS):
        for column, family in enumerate(COVERED):
            for turn, shape in enumerate(SHAPES):
                if prior == "regularized" or (row + column) % len(SHAPES) == turn:
                    yield prior, family, shape


@pytest.mark.parametrize(("prior", "family", "shape"), list(priors_families_and_shapes()))
def test_sweeps_keep_the_joint_distribution(prior, family, shape):
    assert largest_drift(world_of(PRIORS[prior], family, shape)) < LIMIT


@pytest.mark.parametrize(("family", "shape"), [("gaussian", "wide"), ("binomial", "tall")])
@pytest.mark.parametrize("prior", VARIANTS)
def test_fixed_tau_and_other_degrees_of_freedom(prior, family, shape):
    assert largest_drift(world_of(VARIANTS[prior], family, shape), runs=1000) < LIMIT


@pytest.mark.parametrize(("family", "shape"), list(zip(COVERED, cycle(["wide", "wide", "tall"]))))
def test_with_group_effects(family, shape):
    """test_slopes.py has every family on a tall table."""
    groups = {"tall": (2, 4), "wide": (2, 3)}[shape]
    assert largest_drift(world_of(REGULARIZED, family, shape, groups=groups), runs=1000) < LIMIT


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_the_groups_moves_alone_and_under_another_prior(family, monkeypatch):
    world = world_of(REGULARIZED, family, "tall", groups=(2, 4))
    stages = [(world.prior, world.plan(**NO_MOVES))]
    assert largest_drift(world, stages) < LIMIT
    monkeypatch.setattr(joint, "GROUP_SCALE", 1.4)
    assert largest_drift(world, stages) > LIMIT


@pytest.mark.parametrize("shape", SHAPES)
def test_signals_too_strong_for_a_cholesky_factor(shape):
    world = world_of(PRIORS["horseshoe"], "gaussian", shape, column_scale=1e7)
    assert largest_drift(world, runs=1000) < LIMIT


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "family",
    ["binomial", "poisson", "negative_binomial", "gamma", "survival", "ordinal", "multinomial"],
)
def test_fractional_weights(family, shape):
    assert largest_drift(world_of(REGULARIZED, family, shape, split=True)) < LIMIT


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("trials", [15, 10**6])
def test_many_trials(trials, shape):
    world = world_of(REGULARIZED, "binomial", shape, trials_scale=trials)
    assert world.template.likelihood.centre is not None
    assert largest_drift(world) < LIMIT


@pytest.mark.parametrize("is_corrected", [True, False])
@pytest.mark.parametrize(
    "family", ["binomial", "poisson", "negative_binomial", "gamma", "survival"]
)
def test_a_surrogate_is_exact_only_with_its_correction(family, is_corrected):
    """Well centred, it is too near the likelihood for this test to tell them apart."""
    options = {"trials_scale": 15 if family == "binomial" else 1, "is_corrected": is_corrected}
    world = world_of(REGULARIZED, family, "tall", astray=2, **options)
    plan = world.plan(conditional_steps=0, centred_steps=0, plain_rounds=0)
    assert (largest_drift(world, [(world.prior, plan)]) < LIMIT) == is_corrected


@pytest.mark.parametrize("is_corrected", [True, False])
@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_levels_under_a_surrogate(family, is_corrected, monkeypatch):
    monkeypatch.setattr(augmentations, "_FEW_ROWS", 0)
    world = world_of(REGULARIZED, family, "tall", astray=3, is_corrected=is_corrected)
    assert world.template.likelihood.centre is not None
    plan = world.plan(conditional_steps=0, centred_steps=0, plain_rounds=int(is_corrected))
    assert (largest_drift(world, [(world.prior, plan)]) < LIMIT) == is_corrected


@pytest.mark.parametrize("move", ["plain_anchored_steps", "centred_steps", "plain_rounds"])
def test_each_move_of_all_classes_alone_and_broken(move):
    world = world_of(REGULARIZED, "multinomial", "wide")
    plan = world.plan(**NO_MOVES | {"plain_rounds": int("plain" in move)} | {move: 3})
    assert largest_drift(world, [(world.prior, plan)], runs=3000) < LIMIT
    assert largest_drift(world, [(replace(world.prior, local_df=2), plan)], runs=3000) > LIMIT


def test_the_cutpoints_move_under_another_prior_is_caught(monkeypatch):
    def independent_gaps(rng):
        return centred_walk(rng.exponential(10 / 4, 4))

    monkeypatch.setitem(PARAMETER_PRIORS, "cutpoints", independent_gaps)
    world = world_of(REGULARIZED, "ordinal", "wide")
    plan = world.plan(**NO_MOVES | {"plain_rounds": 3})
    assert largest_drift(world, [(world.prior, plan)]) > LIMIT


@pytest.mark.parametrize("prior", ["regularized", "r2d2"])
@pytest.mark.parametrize(("family", "is_reversible"), [("poisson", True), ("gaussian", False)])
def test_the_moves_that_are_corrected_are_reversible(prior, family, is_reversible):
    """The correction is exact only then. Without a surrogate they have a fixed order."""
    world = world_of(PRIORS[prior], family, "tall", column_scale=3)
    others = dict.fromkeys(["conditional_steps", "centred_steps", "plain_rounds"], 0)
    plan = world.plan(tau_steps=6, **others)
    assert (largest_circulation(world, plan) < PAIRS_LIMIT) == is_reversible


@pytest.mark.parametrize(
    ("move", "mistake"),
    [
        ("conditional_steps", {"local_df": 1.0}),
        ("conditional_steps", {"r2_shapes": (2.5, 2.0)}),
        ("centred_steps", {"local_df": 1.0}),
        ("local_steps", {"local_df": 1.0}),
        ("local_steps", {"r2_shapes": (2.5, 2.0)}),
        ("tau_steps", {"r2_shapes": (1.5, 3.0)}),
    ],
)
def test_each_r2d2_move_alone_and_broken(move, mistake):
    world = world_of(R2D2, "gaussian", "wide")
    plan = world.plan(**NO_MOVES | {move: 3})
    assert largest_drift(world, [(world.prior, plan)]) < LIMIT
    assert largest_drift(world, [(replace(world.prior, **mistake), plan)], runs=3000) > LIMIT


def moves_and_families():
    """Each move with one family, and those that depend on the family with all that make them."""
    yield from (
        (move, "binomial") for move in NO_MOVES if move not in ("sigma_steps", "plain_rounds")
    )
    for family in COVERED:
        if "sigma" in likelihood_of(family).parameters:
            yield "sigma_steps", family
        if likelihood_of(family).latent_count:
            yield "plain_rounds", family


@pytest.mark.parametrize(("move", "family"), list(moves_and_families()))
def test_each_move_alone(move, family):
    """In a whole sweep, the other moves would repair much of one move's error."""
    world = world_of(REGULARIZED, family, "wide")
    assert largest_drift(world, [(world.prior, world.plan(**NO_MOVES | {move: 3}))]) < LIMIT


@pytest.mark.parametrize("cuts", [(1e-4, 2e-4), (2 - 2e-4, 2 - 1e-4)])
def test_neighbouring_intervals_without_events(cuts, monkeypatch):
    monkeypatch.setitem(joint.LEARNT, "survival", replace(joint.LEARNT["survival"], cuts=cuts))
    world = world_of(REGULARIZED, "survival", "wide")
    plan = world.plan(**NO_MOVES | {"plain_rounds": 3})
    assert largest_drift(world, [(world.prior, plan)]) < LIMIT


def test_a_baseline_hazard_s_move_under_another_prior_is_caught(monkeypatch):
    def wider(rng):
        return centred_walk(1.5 * STEP_SCALE * rng.standard_t(3, 2))

    monkeypatch.setitem(PARAMETER_PRIORS, "log_baseline_hazard", wider)
    world = world_of(REGULARIZED, "survival", "wide")
    assert (
        largest_drift(world, [(world.prior, world.plan(**NO_MOVES | {"plain_rounds": 3}))]) > LIMIT
    )


@pytest.mark.parametrize(
    ("move", "family", "mistake"),
    [
        # sigma's acceptance ratio without tau's prior, which depends on it
        ("sigma_steps", "gaussian", {"follows_noise": False}),
        ("tau_steps", "gaussian", {"global_df": 4}),
        ("centred_steps", "binomial", {"slab_scale": 1.2}),
        ("local_steps", "gaussian", {"local_df": 1.2}),
        ("swaps", "binomial", {"local_df": 0.2}),
        ("held_chunks", "binomial", {"local_df": 0.2}),
        ("conditional_steps", "binomial", {"local_df": 1.2}),
        ("centred_steps", "binomial", {"global_scale": 1.0}),
        ("plain_rounds", "binomial", {"global_scale": 0.7}),
        ("plain_rounds", "negative_binomial", {"follows_noise": False}),
        ("plain_rounds", "gamma", {"follows_noise": False}),
    ],
)
def test_a_broken_move_is_caught(move, family, mistake):
    world = world_of(REGULARIZED, family, "wide")
    broken = replace(world.prior, **mistake), world.plan(**NO_MOVES | {move: 3})
    assert largest_drift(world, [broken], runs=3000, sweeps=20) > LIMIT
