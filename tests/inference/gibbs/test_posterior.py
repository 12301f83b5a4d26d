"""The draws against posteriors that are known by other means."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from pmshrink import Model
from pmshrink._variates import draw_polya_gamma
from pmshrink.inference.convergence import sampling_trouble
from pmshrink.inference.gibbs.chain import Draws
from pmshrink.inference.gibbs.chains import Chains
from pmshrink.inference.gibbs.method import prior_of
from pmshrink.inference.gibbs.regression import regression_of
from pmshrink.inference.problem import Settings
from pmshrink.priors import R2D2, Horseshoe, Lasso, RegularizedHorseshoe, Ridge
from pmshrink.results.draws import INTERCEPT
from tests.inference.gibbs.problems import (
    mean_and_error,
    named,
    problem_of,
    sample,
    simulated,
    slopes,
)

pytestmark = pytest.mark.sampling


def assert_means(draws, expected):
    mean, error = mean_and_error(np.dstack(draws))
    np.testing.assert_array_less(np.abs(mean - expected), 4.5 * error)


@pytest.mark.parametrize("trials", [0.03, 0.6, 1, 7.5])
@pytest.mark.parametrize("z", [0, 1, 3.1, -3.2, 8, 200, -1e5, 1e12])
def test_polya_gamma_has_its_laplace_transform(trials, z):
    draws = np.array(draw_polya_gamma(trials, z, 100_000, np.random.default_rng(0)))
    for t in np.array([0.1, 1, 4]) * (4 + 2 * abs(z)) / trials:
        # (cosh(a) / cosh(b))^trials, without overflow
        a, b = abs(z) / 2, np.sqrt(z**2 / 4 + t / 2)
        log_ratio = -t / 2 / (a + b) + np.log1p(np.exp(-2 * a)) - np.log1p(np.exp(-2 * b))
        values = np.exp(-t * draws)
        assert abs(values.mean() - np.exp(trials * log_ratio)) < 4 * stats.sem(values)


@pytest.mark.parametrize(("rows", "columns"), [(30, 4), (5, 4), (8, 12)])
def test_gaussian_ridge_matches_quadrature(rows, columns):
    rng = np.random.default_rng(1)
    weights, offset = rng.uniform(0.2, 1.4, rows), rng.normal(size=rows)
    problem = simulated(
        rows, columns, prior=Ridge(0.7), unpenalized=[2], weights=weights, offset=offset
    )
    X = np.column_stack([np.ones(rows), problem.X])
    y = problem.obs.y - offset - problem.intercept_mean
    tau, sigma = np.exp(np.mgrid[-9:6:90j, -7:4:90j]).reshape(2, -1, 1)
    variance = np.where(np.r_[False, problem.penalized], tau**2, 4.0)
    precision = X.T * weights @ X / sigma[..., None] ** 2 + np.eye(columns + 1) / variance[:, None]
    mean = np.linalg.solve(precision, (X.T @ (weights * y) / sigma**2)[..., None])[..., 0]
    tau, sigma = tau[:, 0], sigma[:, 0]
    share = softmax(
        stats.cauchy.logpdf(tau / 0.7)
        + stats.t.logpdf(sigma / 1.5, 3)
        + np.log(tau * sigma)
        - weights.sum() * np.log(sigma)
        - (y - mean @ X.T) ** 2 @ weights / (2 * sigma**2)
        - (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
        - np.linalg.slogdet(precision)[1] / 2
    )
    squares = mean**2 + np.diagonal(np.linalg.inv(precision), axis1=1, axis2=2)

    found = sample(problem, draws=2000)
    beta = np.dstack([named(found, INTERCEPT) - problem.intercept_mean, slopes(found)])
    assert_means(
        [beta, beta**2, np.log(found.scales["tau"]), np.log(named(found, "sigma"))],
        share @ np.column_stack([mean, squares, np.log(tau), np.log(sigma)]),
    )


def test_binomial_lasso_matches_quadrature():
    rng = np.random.default_rng(2)
    weights, offset = np.tile([0.5, 1, 2], 4), rng.normal(size=12)
    options = {"weights": weights, "offset": offset, "trials": np.tile([2, 3, 1], 4)}
    problem = simulated(12, 1, "binomial", prior=Lasso(tau=0.5), **options)
    intercept, beta = np.mgrid[-5:5:201j, -5:6:441j].reshape(2, -1, 1)
    chance = expit(intercept + beta * problem.X[:, 0] + offset)
    share = softmax(
        stats.binom.logpmf(problem.obs.y, problem.obs.trials, chance) @ weights
        + stats.norm.logpdf(intercept[:, 0], problem.intercept_mean, 2)
        + stats.laplace.logpdf(beta[:, 0], scale=0.5)
    )
    found = sample(problem, draws=2000)
    assert_means(
        [named(found, INTERCEPT), slopes(found), slopes(found) ** 2],
        share @ np.hstack([intercept, beta, beta**2]),
    )


def test_wide_horseshoe_matches_importance_sampling():
    """Enough columns for the tuned plan, which holds most of them and visits few."""
    prior = RegularizedHorseshoe(expected_nonzero=3, slab_scale=1)
    problem = simulated(5, 60, prior=prior)
    rng, count = np.random.default_rng(3), 60_000
    sigma = 1.5 * np.abs(rng.standard_t(3, count))
    tau = 3 / 57 * sigma / np.sqrt(5) * np.abs(rng.standard_cauchy(count))
    scale = tau[:, None] * rng.standard_cauchy((count, 60))
    variance = 1 / (rng.chisquare(4, (count, 1)) / 4 + scale**-2)
    outer = np.einsum("ij,kj->jik", problem.X, problem.X)
    M = np.tensordot(variance, outer, 1) + 4 + sigma[:, None, None] ** 2 * np.eye(5)
    y = problem.obs.y - problem.intercept_mean
    solved = np.linalg.solve(M, y)
    share = softmax(-(np.linalg.slogdet(M)[1] + solved @ y) / 2)
    values = np.column_stack([variance * (solved @ problem.X), np.log(tau), np.log(sigma)])
    expected = share @ values
    expected_error = np.sqrt(share**2 @ (values - expected) ** 2)

    found = sample(problem, draws=4000, thin=2)
    logs = np.log([found.scales["tau"], named(found, "sigma")])
    mean, error = mean_and_error(np.dstack([slopes(found), *logs]))
    np.testing.assert_array_less(np.abs(mean - expected), 4.5 * np.hypot(error, expected_error))


UNEVEN = {"weights": np.linspace(0.2, 3, 60), "offset": np.linspace(-1, 1, 60)}


@pytest.mark.parametrize(
    ("family", "prior", "observed"),
    [
        ("binomial", RegularizedHorseshoe(), {"trials": np.full(60, 2)} | UNEVEN),
        ("binomial", RegularizedHorseshoe(ceiling=0.6), UNEVEN),  # so low that it halves tau
        ("poisson", RegularizedHorseshoe(), UNEVEN),
        ("negative_binomial", R2D2(), UNEVEN),
    ],
)
def test_means_agree_with_nuts(family, prior, observed):
    problem = simulated(60, 6, family, **observed)
    options = {"family": family, "prior": prior, "unpenalized": ["x2"], "weight_type": "sampling"}
    model = Model(problem.X, problem.obs.y, **options, **observed)
    summaries = []
    for method in "gibbs", "nuts":
        found = model.fit(method, seed=1, progress=False, n_jobs=1).posterior
        scales = [found.scales[name] for name in sorted(found.scales)]
        logs = np.log([*scales, *(named(found, each.name) for each in problem.family.parameters)])
        parts = [named(found, INTERCEPT), slopes(found), *logs, np.log(found.variances)]
        summaries.append(mean_and_error(np.dstack(parts)))
    (mean, error), (other_mean, other_error) = summaries
    np.testing.assert_array_less(np.abs(mean - other_mean), 4.5 * np.hypot(error, other_error))


@pytest.mark.parametrize("size", [1e-2, 1, 1e6])
def test_negative_binomial_matches_quadrature(size):
    """From nearly all zeros to millions."""
    rng = np.random.default_rng(6)
    weights, offset = rng.uniform(0.2, 2, 40), rng.normal(size=40)
    y = rng.poisson(size * np.exp(offset) * rng.gamma(2, 0.5, 40)) + (np.arange(40) == 0)
    problem = problem_of(np.empty((40, 0)), y, "negative_binomial", weights=weights, offset=offset)
    shift, log_phi = np.mgrid[-6:6:241j, -6:18:161j].reshape(2, -1)
    phi, mean = np.exp(log_phi)[:, None], np.exp(problem.intercept_mean + shift[:, None] + offset)
    share = softmax(
        stats.nbinom.logpmf(y, phi, phi / (phi + mean)) @ weights
        + stats.norm.logpdf(shift, 0, 2)
        + stats.halfnorm.logpdf(np.exp(-log_phi / 2))
        - log_phi / 2
    )
    found = sample(problem, draws=2000)
    drawn = named(found, INTERCEPT) - problem.intercept_mean
    assert_means(
        [drawn, drawn**2, np.log(named(found, "phi"))],
        share @ np.column_stack([shift, shift**2, log_phi]),
    )


@pytest.mark.parametrize("columns", [4, 60])
@pytest.mark.parametrize("level", [-3, 0, 14])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_warm_up_brings_the_surrogate_near_the_likelihood(family, level, columns):
    """The counts are overdispersed, so each row's own count is a poor centre."""
    drawn = simulated(40, columns, "negative_binomial", offset=np.full(40, level))
    problem = problem_of(drawn.X, drawn.obs.y, family)
    regression = regression_of(problem)
    settings = Settings(draws=1, chains=1, seed=1, progress=False, n_jobs=1)
    (chain,) = Chains(regression, prior_of(problem, regression), settings).chains
    chain.warm_up(200)
    chain.moves.surrogates[0].take_acceptance()
    chain.run(200)
    assert chain.moves.surrogates[0].take_acceptance() > 1 / 2


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_lp_of_counts_under_r2d2(family):
    weights, offset = np.tile([0.5, 1], 5), np.linspace(-1, 1, 10)
    prior = R2D2(mean_r2=0.25, precision=6, concentration=0.7)
    problem = simulated(10, 5, family, prior=prior, weights=weights, offset=offset)
    regression, y = regression_of(problem), problem.obs.y
    settings = Settings(draws=1, chains=1, seed=1, progress=False, n_jobs=1)
    (chain,) = Chains(regression, prior_of(problem, regression), settings).chains
    chain.record([20], draws := Draws.empty(regression, prior_of(problem, regression), 1))
    point, noise = chain.point(), 1 / problem.obs.mean
    mean = np.exp(problem.intercept_mean + point.beta[0] + problem.X @ point.beta[1:] + offset)
    expected = stats.poisson.logpmf(y, mean) @ weights
    for phi in point.parameters:
        noise += 1 / phi
        expected = stats.nbinom.logpmf(y, phi, phi / (phi + mean)) @ weights
        expected += stats.invgamma.logpdf(phi, 0.5, scale=0.5)
    odds = point.tau**2 * np.sum(point.local**2) / noise
    expected += stats.betaprime.logpdf(odds, 1.5, 4.5) + np.log(2 * odds / point.tau)
    expected += stats.chi.logpdf(point.local, 1.4).sum()
    expected += stats.norm.logpdf(point.beta, 0, np.r_[2, point.tau * point.local]).sum()
    constant = weights @ problem.family.log_constant(problem.obs)
    assert draws.lp[0] + constant == pytest.approx(expected, rel=1e-9)
    assert draws.tau[0, 0] == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "student_t"])
@pytest.mark.parametrize("rows", [4, 20])
@pytest.mark.parametrize(
    "prior",
    [
        Ridge(0.7),
        Lasso(0.7),
        RegularizedHorseshoe(global_scale=0.7, local_df=3),
        RegularizedHorseshoe(global_scale=0.7, local_df=3, ceiling=2),
    ],
    ids=["ridge", "lasso", "horseshoe", "ceiling"],
)
def test_lp_is_the_log_joint_density(prior, rows, family):
    weights, trials = np.tile([0.5, 1], rows // 2), np.full(rows, 1 + (family == "binomial"))
    offset = np.linspace(-1, 1, rows)
    problem = simulated(
        rows, 5, family, prior=prior, unpenalized=[1], weights=weights, trials=trials, offset=offset
    )
    found = sample(problem, draws=5, chains=1, thin=1, tune=20)
    beta, variances, tau = slopes(found)[0], found.variances[0], found.scales["tau"][0]
    eta = named(found, INTERCEPT)[0][:, None] + beta @ problem.X.T + offset
    half_cauchy, expected = tau, problem.log_jacobian
    if getattr(prior, "ceiling", None) == 2:  # which 4 columns reach at a tau of 0.5
        half_cauchy, expected = 0.5 * np.sinh(tau / 0.5), expected + np.log(np.cosh(tau / 0.5))
    expected += stats.halfcauchy.logpdf(half_cauchy, scale=0.7)
    expected += stats.norm.logpdf(named(found, INTERCEPT)[0], problem.intercept_mean, 2)
    expected += stats.norm.logpdf(beta[:, 1], 0, 2)
    expected += stats.norm.logpdf(beta[:, problem.penalized], 0, np.sqrt(variances)).sum(axis=1)
    if family != "binomial":
        sigma, nu = named(found, "sigma")[0], np.full(5, np.inf)
        if family == "student_t":
            nu = named(found, "nu")[0]
            expected += stats.gamma.logpdf(nu - 1, 2, scale=10)
        expected += stats.t.logpdf(problem.obs.y, nu[:, None], eta, sigma[:, None]) @ weights
        expected += stats.t.logpdf(sigma, 3, scale=1.5) + np.log(2)
    else:
        expected += stats.binom.logpmf(problem.obs.y, trials, expit(eta)) @ weights
    if isinstance(prior, Lasso):
        expected += stats.rayleigh.logpdf(np.sqrt(variances) / tau[:, None]).sum(axis=1)
    if isinstance(prior, RegularizedHorseshoe):
        slab = found.scales["slab"][0]
        local = (1 / variances - 1 / slab[:, None] ** 2) ** -0.5 / tau[:, None]
        expected += (stats.t.logpdf(local, 3) + np.log(2)).sum(axis=1)
        expected += stats.invgamma.logpdf(slab**2, 2, scale=8) + np.log(2 * slab)
    np.testing.assert_allclose(found.stats["lp"][0], expected, rtol=1e-9)


@pytest.mark.parametrize(("rows", "columns"), [(30, 120), (160, 200)], ids=["visits", "plain"])
def test_a_duplicated_column_of_wide_data_takes_turns_with_its_twin(rows, columns):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(rows, columns))
    X[:, 119] = X[:, 0]
    found = sample(problem_of(X, 2 * X[:, 0] + 0.3 * rng.normal(size=rows)))
    assert sampling_trouble(found) == ()
    first, twin = slopes(found)[..., 0], slopes(found)[..., 119]
    np.testing.assert_allclose((first > twin).mean(axis=1), 0.5, atol=0.07)
    assert (first + twin).mean() == pytest.approx(2, abs=0.2)


def test_separated_classes_leave_the_horseshoe_its_heavy_tail():
    """Beyond the data's reach the posterior is the prior, whose tail falls as 1 / beta."""
    x = np.r_[-2, -1, 1, 2.0]
    problem = problem_of(x[:, None], x > 0, "binomial", Horseshoe(tau=1))
    found = sample(problem, draws=20_000, thin=10)  # visits to the far tail are rare and long
    assert found.trouble == ()
    beta = slopes(found)
    assert (beta > 40).sum() / (beta > 20).sum() == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize("noise", [1e-3, 1e-6])
def test_tiny_noise_gives_the_least_squares_posterior(noise):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(200, 3))
    problem = problem_of(X, X.sum(axis=1) + noise * rng.normal(size=200), prior=Horseshoe())
    centred = problem.obs.y - problem.obs.y.mean()
    estimate, squares, *_ = np.linalg.lstsq(problem.X, centred)
    errors = np.sqrt(squares / 196 * np.diag(np.linalg.inv(problem.X.T @ problem.X)))
    found = sample(problem)
    assert sampling_trouble(found) == ()
    assert_means([slopes(found)], estimate)
    np.testing.assert_allclose(slopes(found).std(axis=(0, 1)), errors, rtol=0.06)
