"""Group slopes: the joint-distribution test, and what it can't see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmshrink as pms
from pmshrink import _gibbs as kernel
from pmshrink.inference.gibbs.chain import Chain, Draws
from pmshrink.priors.mixture import ScaleMixture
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
    "wide": ((4, 11), (2,), ((2,),)),
    "wide, three terms": ((4, 11), (2,), ((3,),)),
}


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
        ("wide, three terms", "gaussian"),
        ("wide", "poisson"),
    ],
)
def test_other_designs(sloped, design, family):
    world = sloped(family, design)
    assert (world.template.likelihood.basis is None) == design.startswith("wide")
    assert largest_drift(world, runs=800) < LIMIT


@pytest.mark.parametrize(
    ("move", "design", "mistakes"),
    [
        ("DrawCovariance", "two sets", {"GROUP_SCALE": 1.4, "LKJ_SHAPE": 0.7}),
        ("WalkCovariance", "two sets", {"GROUP_SCALE": 1.4, "LKJ_SHAPE": 0.7}),
        ("DrawMeans", "correlated", {"FREE_SD": 1.2}),
    ],
)
def test_each_move_alone_and_under_another_prior(sloped, move, design, mistakes, monkeypatch):
    nothing = kernel.Sweep(kernel.Control(np.random.default_rng()), [])
    for other in {"Collapsed", "DrawCovariance", "WalkCovariance", "DrawMeans"} - {move}:
        monkeypatch.setattr(kernel, other, lambda *_: nothing)
    world = sloped("student_t", design)
    stages = [(world.prior, world.plan(**NO_MOVES))]
    assert largest_drift(world, stages, runs=1000, sweeps=20) < LIMIT
    for name, value in mistakes.items():
        with monkeypatch.context() as wrong:
            wrong.setattr(joint, name, value)
            assert largest_drift(world, stages, runs=1200, sweeps=20) > LIMIT, name


def test_lp_is_the_log_joint_density(sloped):
    world, rng = sloped("gaussian", "two sets"), np.random.default_rng(0)
    world = replace(world, prior=ScaleMixture("constant", tau=0.6))
    y = world.outcome(world.unrelated, rng)
    chain = Chain(regression := world.regression(y), world.prior, rng)
    chain.follow(world.plan())
    chain.place(world.unrelated)
    chain.record([5], draws := Draws.empty(regression, world.prior, 1))
    point = chain.point()
    eta = world.offset + joint.INTERCEPT_MEAN + world.ordered @ point.beta
    eta += world.effect_columns @ point.effects
    correlation, sds = np.eye(4), point.effect_sds
    correlation[[0, 0, 1], [1, 2, 2]] = correlation[[1, 2, 2], [0, 0, 1]] = (
        point.effect_correlations
    )
    effects = stats.multivariate_normal(cov=correlation * np.outer(sds, sds))
    expected = [
        stats.norm.logpdf(y, eta, point.sigma) + np.log(2 * np.pi) / 2,  # less `log_constant`
        stats.norm.logpdf(point.beta, 0, [joint.FREE_SD] * 2 + [0.6] * world.p),
        stats.t.logpdf([point.sigma, *sds], 3, scale=joint.SIGMA_SCALE) + np.log(2),
        effects.logpdf(point.effects.reshape(4, -1).T),
        # The determinant's integral over the correlation matrices of three terms is 3 pi^2 / 16.
        np.log(np.linalg.det(correlation) / (3 * np.pi**2 / 16)),
    ]
    assert draws.lp[0] == pytest.approx(np.hstack(expected).sum(), rel=1e-9)


@pytest.mark.parametrize(
    ("sites", "each", "slope_sd", "noise", "origin", "term"),
    [
        pytest.param(150, 3, 0.5, 1, 0, "(dose | site)", id="few rows a site"),
        pytest.param(150, 5, 0, 1, 0, "(dose | site)", id="equal slopes"),
        pytest.param(3, 100, 0, 1, 0, "(dose | site)", id="three sites"),
        pytest.param(20, 10, 1, 1e-4, 0, "(dose | site)", id="nearly exact lines"),
        pytest.param(60, 10, 0.5, 1, 200, "(dose || site)", id="far from the origin"),
    ],
)
def test_all_parameters_mix_at_one_sweep_a_draw(sites, each, slope_sd, noise, origin, term):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(sites), each)
    dose, (intercepts, slopes) = rng.normal(size=len(site)), rng.normal(size=(2, sites))[:, site]
    y = rng.normal(intercepts + (1 + slope_sd * slopes) * dose, noise)
    table = pd.DataFrame({"y": y, "dose": dose + origin, "site": site})
    model = pms.Model.from_formula(f"y ~ dose + {term}", table)
    fit = model.fit("gibbs", thin=1, draws=2000, seed=1, n_jobs=1, progress=False)
    assert min(fit.diagnostics["min_ess_bulk"], fit.diagnostics["min_ess_tail"]) > 600
