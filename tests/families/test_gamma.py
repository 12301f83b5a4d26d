"""What is particular to the gamma family. test_contract.py has what every family must do."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.families.checks.base import Fitted
from pmshrink.families.checks.overdispersion import overdispersed_amounts
from pmshrink.families.projectors.shape import ShapeProjector
from tests.fakes import fake_fit, simulated_fit, simulated_table

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
LOG_GAMMA = sm.families.Gamma(sm.families.links.Log())


def likeliest_shape(y, mu):
    def loss(log):
        return -stats.gamma.logpdf(y, np.exp(log), scale=mu / np.exp(log)).sum()

    return np.exp(minimize_scalar(loss, bounds=(-5, 15)).x)


def assert_matches(fit, glm):
    """Compare with maximum likelihood, whose errors come from the observed information."""
    shape = likeliest_shape(glm.model.endog, glm.mu)
    errors = np.sqrt(np.diag(np.linalg.inv(-glm.model.hessian(glm.params, scale=1 / shape))))
    names = glm.params.index
    assert np.abs((fit.params[names] - glm.params) / errors).max() < 0.25
    assert_allclose(fit.bse[names], errors, rtol=0.15)
    assert fit.dispersion.mean() == pytest.approx(shape, rel=0.03)


@pytest.mark.parametrize(
    ("value", "message"),
    [(0, "'y' is 0 in 2 rows.*rows above 0.*binomial"), (-9, "'y' must be above 0.*holds -9")],
)
def test_a_value_that_is_not_positive_is_refused_in_training_and_in_new_rows(value, message):
    fit, table = simulated_fit("gamma")
    table.loc[["row3", "row7"], "y"] = value
    with pytest.raises(ValueError, match=message):
        pms.Model.from_formula("y ~ a", table, family="gamma")
    with pytest.raises(ValueError, match=message):
        pms.evaluate(fit, table)
    assert (fit.predict(table) > 0).all()


def test_an_outcome_in_proportion_to_its_exposure_is_refused():
    table = simulated_table("gamma").assign(y=lambda x: 3 * x.b)
    with pytest.raises(ValueError, match=r"one multiple of exp\(offset\)"):
        pms.Model.from_formula("y ~ a", table, family="gamma", offset="log(b)")


@pytest.mark.parametrize("shape", [0.05, 1.0, 300.0, 1.01e4, 1e12])
def test_the_projected_shape_is_the_closest_at_any_size(shape):
    gaps = np.array([-0.4, 0.1, 0.5]) / np.sqrt(max(shape, 1))
    kl = shape * np.mean(np.expm1(gaps) - gaps)
    named, left = ShapeProjector(None, {"shape": np.array([shape])}, None)(None, np.array([kl]))
    if shape > 1e6:  # a gamma is then a normal
        expected = shape / (1 + 2 * kl), np.log1p(2 * kl) / 2
    else:
        truth, scores = stats.gamma(shape, scale=1 / shape), np.linspace(-7, 7, 281)[:, None]
        y, chance = truth.ppf(stats.norm.cdf(scores)), stats.norm.pdf(scores) * 0.05

        def divergence(log):
            other = stats.gamma.logpdf(y, np.exp(log), scale=np.exp(-gaps - log))
            return np.sum(chance * (truth.logpdf(y) - other)) / len(gaps)

        best = minimize_scalar(divergence, np.log(shape) + np.array([-0.2, 0]))
        expected = np.exp(best.x), best.fun
    assert_allclose([named["shape"][0], left[0]], expected, rtol=1e-4)


def test_a_gaussian_model_can_be_its_baseline():
    (fit, table), new = simulated_fit("gamma"), simulated_table("gamma", 300, 1)
    found = pms.evaluate(fit, new, baseline=fake_fit(pms.Model.from_formula("y ~ .", table)))
    assert found.table.diff_lower["elpd"] > 0


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("method", "rows", "shape", "unit"),
    [
        ("gibbs", 500, 0.3, 1e-9),
        ("gibbs", 500, 1e5, 1e9),
        ("gibbs", 3000, 0.7, 1),  # most rows are fixed
        ("gibbs", 3000, 400, 1),
        ("nuts", 500, 2, 1e4),
        ("advi", 500, 2, 1e4),
    ],
)
def test_under_a_flat_prior_it_agrees_with_statsmodels(method, rows, shape, unit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "o"])
    table["y"] = unit * np.exp(0.5 * table.a + table.o) * rng.gamma(shape, 1 / shape, rows)
    model = pms.Model.from_formula("y ~ a + b", table, family="gamma", offset="o", prior=pms.Flat())
    glm = smf.glm("y ~ a + b", table, family=LOG_GAMMA, offset=table.o).fit()
    assert_matches(model.fit(method, **QUIET), glm)


@pytest.mark.sampling
def test_medical_costs_agree_with_statsmodels_and_keep_their_mean(shared):
    costs = pd.read_csv(shared("data/medexp.csv")).query("y > 0")
    formula = "y ~ " + " + ".join(costs.columns.drop("y"))
    fit = pms.Model.from_formula(formula, costs, family="gamma", prior=pms.Flat()).fit(**QUIET)
    assert_matches(fit, smf.glm(formula, costs, family=LOG_GAMMA).fit())
    assert fit.predict(costs).mean() == pytest.approx(costs.y.mean(), rel=0.03)


@pytest.mark.sampling
def test_the_regressor_predicts_means():
    table = simulated_table("gamma", 400)
    X = table[["a", "b", "c"]]
    found = pms.ShrinkageRegressor(family="gamma", random_state=1).fit(X, table.y).predict(X)
    assert_allclose(found, sm.GLM(table.y, sm.add_constant(X), LOG_GAMMA).fit().mu, rtol=0.2)


@pytest.mark.parametrize("is_gamma", [True, False])
def test_a_tail_longer_than_a_gammas_is_noticed(is_gamma):
    rng = np.random.default_rng(0)
    y = rng.gamma(0.7, size=2000) if is_gamma else rng.lognormal(0, 1.2, 2000)
    obs, shape = Observations.of(y), likeliest_shape(y, y.mean())
    fitted = Fitted(obs, np.full((len(y), 1), np.log(y.mean())), {"shape": shape}, None, 1)
    warning = overdispersed_amounts(fitted).warning
    assert (warning is None) == is_gamma
    assert is_gamma or f"is {stats.variation(y) ** 2 * shape:.1f} times" in warning
