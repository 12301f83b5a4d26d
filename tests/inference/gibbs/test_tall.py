"""Tall data and flat priors, against closed forms and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, log_expit

from pmshrink.inference.gibbs import augmentations
from pmshrink.inference.gibbs.anchoring import wants_fixed_rows
from pmshrink.inference.gibbs.regression import regression_of
from pmshrink.priors import Flat, Ridge
from tests.inference.gibbs.problems import mean_and_error, problem_of, sample, simulated, slopes

pytestmark = pytest.mark.sampling


@pytest.mark.parametrize("rows", [400, 3000])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_flat_prior_gives_the_maximum_likelihood_fit(family, rows):
    problem = simulated(rows, 4, family, prior=Flat())
    link = getattr(sm.families, family.title())()
    expected = sm.GLM(problem.obs.y, sm.add_constant(problem.X), link).fit()
    found = sample(problem, draws=500)
    gaps = (slopes(found).mean(axis=(0, 1)) - expected.params[1:]) / expected.bse[1:]
    assert np.abs(gaps).max() < 0.3
    np.testing.assert_allclose(slopes(found).std(axis=(0, 1)), expected.bse[1:], rtol=0.1)
    assert np.isinf(found.variances).all()


def test_a_flat_prior_is_flat_along_nearly_collinear_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 1e-4 * rng.normal(size=(200, 2))
    problem = problem_of(X, 1e4 * (X[:, 0] - X[:, 1]) + rng.normal(size=200), prior=Flat())
    expected = sm.OLS(problem.obs.y, sm.add_constant(problem.X)).fit()
    mean, error = mean_and_error(slopes(sample(problem)))
    assert (np.abs(mean - expected.params[1:]) < 4 * error).all()


def test_five_carriers_without_an_event_keep_their_long_tail():
    rng = np.random.default_rng(0)
    carrier = np.arange(2000) < 5
    y = rng.binomial(1, expit(-1), 2000) * ~carrier
    problem = problem_of(carrier[:, None] * 1.0, y, "binomial", Ridge(tau=3))
    assert wants_fixed_rows(problem)
    # The posterior on a grid. The intercept's prior is too wide to matter.
    others, slope = np.linspace(-1.3, -0.7, 101)[:, None], np.linspace(-15, 6, 421)
    log_density = y.sum() * others + 1995 * log_expit(-others) + 5 * log_expit(-others - slope)
    density = np.exp(log_density - log_density.max() - slope**2 / 18).sum(axis=0)
    expected = np.average(slope, weights=density)
    found = slopes(sample(problem))
    mean, error = mean_and_error(found)
    assert abs(mean - expected) < 4 * error
    variance = np.average((slope - expected) ** 2, weights=density)
    assert found.std() == pytest.approx(variance**0.5, rel=0.07)


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_a_gram_matrix_replaces_qr_only_where_it_keeps_the_residuals(monkeypatch, noise):
    monkeypatch.setattr(augmentations, "_MOST_QR_WORK", 0)
    rng = np.random.default_rng(0)
    X, beta = rng.normal(size=(100, 2)), np.array([1.0, -2])
    problem = problem_of(X, X @ beta + noise * rng.normal(size=100))
    reduced = regression_of(problem).likelihood
    residuals = problem.obs.y - problem.intercept_mean - problem.X @ beta
    squares = np.sum((reduced.y - reduced.X[:, 1:] @ beta) ** 2) + reduced.unseen_squares
    assert squares == pytest.approx(residuals @ residuals, rel=1e-6, abs=0)
