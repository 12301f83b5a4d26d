"""What is particular to the Student-t. The contract tests cover what every family does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from statsmodels.miscmodels.tmodel import TLinearModel

import pmshrink as pms
from pmshrink.families import FAMILIES, Observations
from pmshrink.families.checks.base import Fitted
from pmshrink.families.projectors.t_scale import ScaleProjector
from tests.fakes import fake_fit

QUIET = {"seed": 1, "progress": False}
RNG = np.random.default_rng(0)
GAPS = {
    "small": 0.1 * RNG.normal(size=30),
    "large": 10 * RNG.normal(size=30),
    "one wild row": np.r_[300, RNG.normal(size=29)],
    "skewed": RNG.lognormal(0, 2, 30),
}


@pytest.mark.parametrize("kind", GAPS)
@pytest.mark.parametrize(("nu", "tolerance"), [(1.2, 0.02), (3, 5e-4), (30, 5e-5), (1e6, 1e-5)])
def test_the_projected_scale_is_the_closest_by_brute_force(kind, nu, tolerance):
    scores = np.linspace(-7, 7, 1401)[:, None]
    noise = np.sign(scores) * stats.t.isf(stats.norm.sf(np.abs(scores)), nu)
    chance = stats.norm.pdf(scores) / stats.norm.pdf(scores).sum()

    def kl(log):
        other = stats.t.logpdf(noise + GAPS[kind], nu, scale=np.exp(log))
        return (chance * (stats.t.logpdf(noise, nu) - other)).sum(axis=0).mean()

    best = minimize_scalar(kl, (0, 0.1))
    found = ScaleProjector(None, {"nu": np.array([nu])}, np.full(30, 1 / 30)).project(
        GAPS[kind][None]
    )
    assert_allclose(np.ravel(found), [np.exp(best.x), best.fun], rtol=tolerance)


def test_an_outcome_that_is_mostly_one_value_is_refused():
    X, y = RNG.normal(size=(40, 2)), RNG.normal(size=40)
    pms.Model(X, y * (np.arange(40) < 20), family="student_t")
    with pytest.raises(ValueError, match="is 0 in over half of the observations"):
        pms.Model(X, y * (np.arange(40) < 19), family="student_t")


def note_on(y):
    (check,) = FAMILIES["gaussian"].checks
    return check(Fitted(Observations.of(y), np.zeros((len(y), 1)), {}, None, 1)).warning or ""


@pytest.mark.parametrize("rows", [15, 40, 150, 5000])
def test_normal_residuals_get_no_note(rows):
    rng = np.random.default_rng(rows)
    assert sum(bool(note_on(rng.normal(size=rows))) for _ in range(500)) <= 1


def test_the_note_points_to_a_transform_or_to_the_student_t():
    rng = np.random.default_rng(0)
    assert "logarithm" in note_on(rng.lognormal(size=150))
    assert "logarithm" not in (left := note_on(-rng.lognormal(size=150))) and "transform" in left
    for y in (
        rng.standard_t(2, 150),
        np.r_[40, rng.normal(size=29)],
        np.r_[40, rng.normal(size=149)],
    ):
        assert "student_t" in note_on(y) and "transform" not in note_on(y)
    X = rng.normal(size=(150, 2))
    for family, expected in (("gaussian", True), ("student_t", False)):
        fit = fake_fit(pms.Model(X, X[:, 0] + y, family=family))
        assert ("far from normal" in str(fit.summary())) == expected


def heavy_tailed(rows=400):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, 4))
    return X, 50 + X @ [6.0, -3, 0, 0] + 4 * rng.standard_t(3, rows)


@pytest.mark.sampling
@pytest.mark.parametrize("method", ["nuts", "gibbs", "advi", "fullrank_advi"])
def test_every_method_agrees_with_maximum_likelihood(method):
    X, y = heavy_tailed()
    model = pms.Model(X, y, family="student_t", unpenalized=["x0", "x1", "x2", "x3"])
    # One posterior mean lies 0.11 SE from the maximum, which leaves little room for chance.
    fit = model.fit(method, draws=8000 if method == "gibbs" else 1000, **QUIET)
    ml = TLinearModel(y, np.column_stack([np.ones(len(y)), X])).fit(method="bfgs", disp=False)
    assert_allclose((fit.params - ml.params[:5]) / ml.bse[:5], 0, atol=0.15)
    assert_allclose(fit.bse, ml.bse[:5], rtol=0.12)
    found = fit.family_draws[["nu", "sigma"]].median()
    assert_allclose((found - ml.params[5:]) / ml.bse[5:], 0, atol=0.7)


@pytest.mark.sampling
def test_gibbs_and_nuts_agree_under_the_horseshoe():
    X, y = heavy_tailed(60)
    weights = np.random.default_rng(0).uniform(0.2, 1.8, 60)
    model = pms.Model(X, y, family="student_t", weights=weights, weight_type="sampling")
    gibbs, nuts = (
        pd.concat([fit.draws, np.log(fit.family_draws)], axis=1)
        for fit in (model.fit(method, draws=2000, **QUIET) for method in ("gibbs", "nuts"))
    )
    assert_allclose((gibbs.mean() - nuts.mean()) / nuts.std(), 0, atol=0.08)
    assert_allclose(gibbs.std(), nuts.std(), rtol=0.08)


@pytest.mark.sampling
def test_the_regressor_plots_and_cross_validation_take_it():
    X, y = heavy_tailed(100)
    regressor = pms.ShrinkageRegressor(family="student_t", method="gibbs", random_state=0).fit(X, y)
    assert_allclose(regressor.coef_, [6, -3, 0, 0], atol=1.2)
    selection = pms.select(regressor.fit_, folds=3, **QUIET)
    assert selection.submodel().terms == ["x0", "x1"]
    evaluation = pms.evaluate(
        selection.submodel(), baseline=pms.Model(X, y).fit("gibbs", **QUIET), **QUIET
    )
    assert evaluation.table.loc["elpd", "diff"] > 0
    assert evaluation.table.loc["calibration_slope", "estimate"] == pytest.approx(1, abs=0.2)
    assert pms.plot_calibration(evaluation).get_xlabel() == "Predicted mean of y"


@pytest.mark.sampling
def test_one_wild_value_leaves_bodyfats_first_terms(shared):
    table = pd.read_csv(shared("data/bodyfat.csv"))
    table.loc[38, "siri"] *= 10
    fit = pms.Model.from_formula("siri ~ .", table, family="student_t").fit("gibbs", **QUIET)
    assert pms.select(fit, max_size=3, **QUIET).ranking[:2] == ["abdomen", "weight"]


@pytest.mark.sampling
@pytest.mark.filterwarnings("error::pmshrink.SamplingWarning")
def test_how_wild_a_value_is_hardly_matters():
    X, y = heavy_tailed(80)
    fits = [
        pms.Model(X, np.r_[wild, y[1:]], family="student_t").fit("gibbs", **QUIET)
        for wild in (1e4, 1e12)
    ]
    # The wilder value lowers nu, which moves the estimates by a part of their errors.
    assert_allclose(fits[1].params, fits[0].params, atol=0.5 * fits[0].bse.max())
    assert "In 1 row the outcome is over" in " ".join(str(fits[1].summary()).split())
    table = pms.evaluate(fits[0], X, np.r_[1e4, y[1:]]).table
    assert abs(table.loc["calibration_intercept", "estimate"]) < 1
