"""Group slopes: the joint-distribution test, and what it can't see."""

import numpy as np
import pytest

from pmshrink import _gibbs as kernel
from tests.inference.gibbs import joint
from tests.inference.gibbs.joint import COVERED, NO_MOVES, SHAPES, largest_drift
from tests.inference.gibbs.test_joint import LIMIT, REGULARIZED, world_of

pytestmark = pytest.mark.sampling

#: Each has the shape of `X`, and the `groups` and `sets` of a `World`.
DESIGNS = {
    "correlated": ((12, 5), (3,), ((2,),)),
    "independent": ((12, 5), (3,), ((1, 1),)),
    "nested": ((12, 5), (2, 4), ((2,), (2,))),
    "two sets, crossed": ((12, 5), (4, 3), ((3, 1), (1,))),
    "two sets": ((12, 5), (4,), ((3, 1),)),
    "merged rows": ((24, 4), (2, 4), ((3,), (1,))),
    "wide": ((4, 11), (2,), ((3,),)),
}
SCALE_MOVES = ["DrawCovariance", "WalkCovariance"]


@pytest.fixture
def sloped(monkeypatch):
    def world(family, design):
        shape, groups, sets = DESIGNS[design]
        monkeypatch.setitem(SHAPES, design, shape)
        return world_of(REGULARIZED, family, design, groups=groups, sets=sets, warm_up=2)

    return world


@pytest.mark.parametrize("family", COVERED)
def test_correlated_slopes_in_every_family(sloped, family):
    assert largest_drift(sloped(family, "correlated"), runs=800) < LIMIT


@pytest.mark.parametrize(
    ("design", "family"),
    [
        ("independent", "binomial"),
        ("nested", "gaussian"),
        ("two sets, crossed", "multinomial"),
        ("merged rows", "gaussian"),
        ("wide", "gaussian"),
        ("wide", "poisson"),
    ],
)
def test_other_designs(sloped, design, family):
    world = sloped(family, design)
    assert (world.template.likelihood.basis is None) == (design == "wide")
    assert largest_drift(world, runs=1000) < LIMIT


@pytest.mark.parametrize("mistake", [{}, {"GROUP_SCALE": 1.4}, {"LKJ_SHAPE": 0.7}], ids=str)
@pytest.mark.parametrize("move", SCALE_MOVES)
def test_each_move_of_the_covariance_alone_and_under_another_prior(
    sloped, move, mistake, monkeypatch
):
    nothing = kernel.Sweep(kernel.Control(np.random.default_rng()), [])
    (other,) = set(SCALE_MOVES) - {move}
    monkeypatch.setattr(kernel, other, lambda *_: nothing)
    for name, value in mistake.items():
        monkeypatch.setattr(joint, name, value)
    world = sloped("student_t", "two sets")
    drift = largest_drift(world, [(world.prior, world.plan(**NO_MOVES))], runs=700, sweeps=20)
    assert (drift > LIMIT) == bool(mistake)
