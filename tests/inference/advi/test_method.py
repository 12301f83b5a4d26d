"""ADVI against exact evidence, maximum likelihood, NUTS and PyMC's own ADVI."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logsumexp

import pmshrink as pms

pytestmark = pytest.mark.sampling

METHODS = ["advi", "fullrank_advi"]
EFFECTS = np.array([1.0, -0.5, 0.3, 0.0])


def fit(model, method="advi", **options):
    return model.fit(method, **{"seed": 1, "progress": False, "n_jobs": 1} | options)


def columns(rng, rows, correlation=0.5):
    common, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, len(EFFECTS)))
    return np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own


def errors_from(result, exact):
    return np.abs(result.params.to_numpy() - exact.params) / exact.bse


def log_evidence(X, y, coefficient_sds, log_prior):
    """Of a standardized Gaussian regression, by quadrature over sigma and a list of prior SDs."""
    Z, unit = (X - X.mean(axis=0)) / X.std(axis=0), y.std()
    log_sigma, step = np.linspace(-4, 2, 600, retstep=True)
    sigma, terms = np.exp(log_sigma), []
    for sd in coefficient_sds:
        spectrum, vectors = np.linalg.eigh(25 + sd**2 * Z @ Z.T)
        spread = unit * np.sqrt(np.maximum(spectrum, 0) + sigma[:, None] ** 2)
        likelihood = stats.norm.logpdf((y - y.mean()) @ vectors, scale=spread).sum(axis=1)
        terms.append(logsumexp(likelihood + np.log(2 * stats.t.pdf(sigma, 3) * sigma * step)))
    return logsumexp(np.array(terms) + log_prior)


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(0)
    X = columns(rng, 80, correlation=0.8)
    return X * [1, 10, 0.1, 5], 300 + 40 * (X @ EFFECTS + 0.5 * rng.normal(size=80))


def test_the_elbo_bounds_the_exact_evidence_and_full_rank_nearly_meets_it(regression):
    log_tau, step = np.linspace(-6, 4, 100, retstep=True)
    tau = np.exp(log_tau)
    exact = log_evidence(*regression, tau, np.log(stats.halfcauchy.pdf(tau) * tau * step))
    model = pms.Model(*regression, prior=pms.Ridge())
    mean_field, full_rank = (fit(model, method).diagnostics for method in METHODS)
    assert exact - 0.25 < full_rank["elbo"] < exact
    assert exact - 4 < mean_field["elbo"] < full_rank["elbo"] - 1
    assert full_rank["pareto_k"] < mean_field["pareto_k"]


def test_a_baseline_model_matches_the_evidence(regression):
    model = pms.Model(*regression, unpenalized=["x0", "x1", "x2", "x3"])
    X, y = regression
    uncorrelated = np.linalg.qr(X - X.mean(axis=0))[0]
    exact = log_evidence(uncorrelated, y, [5.0], 0.0)
    assert exact - 0.1 < fit(model, "fullrank_advi").diagnostics["elbo"] < exact + 0.02


def test_mean_field_on_correlated_columns_matches_pymc_advi(regression):
    import pymc as pm

    # Mean field is far from exact here, so the loss's spread is that of the approximation.
    model = pms.Model(*regression, prior=pms.Ridge(tau=5))
    with model.pymc_model:
        advi = pm.ADVI(random_seed=1)
        theirs = advi.fit(20_000, obj_optimizer=pm.adam(learning_rate=0.002), progressbar=False)
    ours = fit(model).diagnostics["step_history"].query("run == 0")["loss"].to_numpy()[-2000:]
    assert -ours.mean() < log_evidence(*regression, [5.0], 0.0) - 1
    assert ours.mean() == pytest.approx(theirs.hist[-2000:].mean(), abs=0.3)
    assert ours.std() == pytest.approx(theirs.hist[-2000:].std(), rel=0.25)


def test_weights_give_the_elbo_of_the_repeated_rows(regression):
    X, y = regression
    weights = np.arange(len(y)) % 3
    counted = fit(pms.Model(X, y, weights=weights, weight_type="frequency", prior=pms.Ridge()))
    repeated = fit(pms.Model(X.repeat(weights, axis=0), y.repeat(weights), prior=pms.Ridge()))
    assert counted.diagnostics["elbo"] == pytest.approx(repeated.diagnostics["elbo"], abs=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_plain_logistic_regression_is_near_maximum_likelihood(method):
    rng = np.random.default_rng(1)
    X = columns(rng, 1500)
    y = rng.binomial(1, expit(X @ EFFECTS - 0.5))
    result = fit(pms.Model(X, y, prior=pms.Flat()), method)
    exact = sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    assert errors_from(result, exact).max() < 0.3
    assert np.ptp(result.diagnostics["final_elbo"]) < 1
    assert "not comparable" in " ".join(result.posterior.notes)
    if method == "fullrank_advi":
        np.testing.assert_allclose(result.bse, exact.bse, rtol=0.06)


@pytest.mark.filterwarnings("ignore:.*(diverged|effective sample|R-hat)")
@pytest.mark.parametrize(
    ("name", "outcome", "target"),
    [("heart", "y", 0.99), ("diabetes", "y", 0.95), ("bodyfat", "siri", 0.99)],
)
def test_horseshoe_means_correlate_with_nuts(shared, name, outcome, target):
    X = pd.read_csv(shared(f"data/{name}.csv"))
    model = pms.Model(X.drop(columns=outcome), X[outcome])
    exact = fit(model, "nuts", chains=2, draws=1500, tune=400, target_accept=0.9).params.iloc[1:]
    for method in METHODS:
        means = fit(model, method).params.iloc[1:]
        assert means.corr(exact) > target
        assert (means * model.scaling.sd).corr(exact * model.scaling.sd) > target


@pytest.mark.parametrize("method", METHODS)
def test_poisson_counts_of_a_million_under_r2d2(method):
    rng = np.random.default_rng(2)
    X, offset = columns(rng, 100), np.log(rng.uniform(1, 5000, 100))
    y = rng.poisson(np.exp(6 + offset + X @ EFFECTS))
    assert np.median(y) > 5e5
    result = fit(pms.Model(X, y, family="poisson", offset=offset, prior=pms.R2D2()), method)
    exact = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit()
    assert errors_from(result, exact).max() < 0.3


@pytest.mark.parametrize("method", METHODS)
def test_negative_binomial_counts_of_a_million_under_the_lasso(method):
    rng = np.random.default_rng(3)
    X = columns(rng, 200)
    y = rng.poisson(np.exp(14 + X @ EFFECTS) * rng.gamma(5, 1 / 5, 200))
    model = pms.Model(X, y, family="negative_binomial", prior=pms.Lasso())
    result = fit(model, method, chains=2)
    exact = sm.GLM(y, sm.add_constant(X), sm.families.NegativeBinomial(alpha=0.2)).fit()
    assert errors_from(result, exact).max() < 0.4
    # At such counts the outcome is its mean times the gamma variable.
    phi = stats.gamma.fit(y / exact.fittedvalues, floc=0)[0]
    assert np.mean(result.dispersion) == pytest.approx(phi, rel=0.06)


@pytest.mark.parametrize("prior", [pms.Ridge(), pms.RegularizedHorseshoe()])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e6), (1e6, 1)])
def test_large_units_without_standardizing(prior, x_unit, y_unit):
    rng = np.random.default_rng(4)
    X = columns(rng, 400)
    X, y = X * x_unit, (X @ EFFECTS + rng.normal(size=400)) * y_unit
    result = fit(pms.Model(X, y, prior=prior, standardize=False))
    assert errors_from(result, sm.OLS(y, sm.add_constant(X)).fit()).max() < 1


def test_mean_field_means_are_right_for_collinear_columns():
    rng = np.random.default_rng(5)
    X = columns(rng, 200, correlation=0.99)
    y = X @ EFFECTS + rng.normal(size=200)
    result = fit(pms.Model(X, y, unpenalized=["x0", "x1", "x2", "x3"], unpenalized_scale=100))
    assert errors_from(result, sm.OLS(y, sm.add_constant(X)).fit()).max() < 0.1
