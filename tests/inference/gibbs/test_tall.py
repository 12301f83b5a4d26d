"""Tall data and flat priors, against closed forms and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, log_expit

from pmshrink.inference.gibbs import anchoring, augmentations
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


@pytest.fixture
def uses_fixed_rows(monkeypatch):
    """Make a fit fail if it falls back on latent variables for all rows."""
    monkeypatch.delattr("pmshrink.inference.gibbs.regression.with_all_rows")


@pytest.mark.usefixtures("uses_fixed_rows")
@pytest.mark.parametrize(("carriers", "events"), [(5, 0), (300, 0), (1500, 0), (1500, 2)])
def test_carriers_with_few_events_keep_their_long_tail(carriers, events):
    rng, rows = np.random.default_rng(0), np.arange(3500)
    carrier = rows < carriers
    y = np.where(carrier, rows < events, rng.binomial(1, expit(-1), len(rows)))
    problem = problem_of(carrier[:, None] * 1.0, y, "binomial", Ridge(tau=5))
    # The posterior on a grid, of the others' log odds and the slope.
    others, slope = np.linspace(-1.3, -0.7, 101)[:, None], np.linspace(-30, 10, 801)
    log_density = y.sum() * others + events * slope + (~carrier).sum() * log_expit(-others)
    log_density = log_density + carriers * log_expit(-others - slope) - slope**2 / 50
    log_density -= (others + slope * carrier.mean() - problem.intercept_mean) ** 2 / 8
    density = np.exp(log_density - log_density.max()).sum(axis=0)
    expected = np.average(slope, weights=density)
    found = slopes(sample(problem))
    mean, error = mean_and_error(found)
    assert abs(mean - expected) < 4 * error
    variance = np.average((slope - expected) ** 2, weights=density)
    assert found.std() == pytest.approx(variance**0.5, rel=0.07)


@pytest.mark.usefixtures("uses_fixed_rows")
@pytest.mark.parametrize(("scale", "df"), [(1, 2), (0.01, 3)])
def test_student_t_rows_mix_whatever_their_tails_and_scale(scale, df):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = X[:, 0] + scale * rng.standard_t(df, len(X))
    found = sample(problem_of(X, y, "student_t"), thin=1)
    assert found.trouble == ()
    # The inverse of Fisher's information.
    error = scale * np.sqrt((df + 3) / (df + 1) / len(X))
    assert slopes(found)[..., 0].std() == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("cause", ["separable", "stuck"])
def test_poor_fixed_rows_give_way_to_latent_variables(monkeypatch, cause):
    problem = simulated(1200, 2, "binomial")
    if cause == "separable":
        problem = problem_of(problem.X, problem.X[:, 0] > 0, "binomial")
    else:
        monkeypatch.setattr("pmshrink.inference.gibbs.method.are_stuck", lambda *_: True)
    found = sample(problem, draws=50, thin=1)
    monkeypatch.setattr(anchoring, "_FEWEST_ROWS", 2000)
    np.testing.assert_array_equal(slopes(found), slopes(sample(problem, draws=50, thin=1)))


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
