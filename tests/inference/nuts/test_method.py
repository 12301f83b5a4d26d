import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from pmshrink import R2D2, Flat, Horseshoe, Lasso, Model, RegularizedHorseshoe, Ridge
from pmshrink.inference.convergence import SamplingWarning, ess_and_rhat

pytestmark = [
    pytest.mark.sampling,
    # Most chains here are short.
    pytest.mark.filterwarnings("ignore::pmshrink.inference.convergence.SamplingWarning"),
]

PRIORS = [Flat(), Ridge(), Lasso(), Horseshoe(), RegularizedHorseshoe(), R2D2()]


def fitted(model, **options):
    defaults = {"draws": 500, "tune": 400, "chains": 2, "seed": 1, "n_jobs": 1}
    return model.fit("nuts", **defaults | {"progress": False} | options)


def regression(rows=100, columns=4, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, 3 + X[:, 0] + noise * rng.normal(size=rows)


def assert_mean(draws, expected):
    """Within Monte Carlo error, for chains x draws."""
    error = draws.std() / np.sqrt(ess_and_rhat(draws[..., None])[0].item())
    assert draws.mean() == pytest.approx(expected, abs=4 * error)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "negative_binomial"])
def test_a_flat_prior_matches_statsmodels(family):
    rng, rows = np.random.default_rng(0), 800
    X = [10, 0, -3] + rng.normal(size=(rows, 3)) * [2, 1, 0.1]
    design, offset = sm.add_constant(X), rng.normal(size=rows) / 2
    eta = design @ [0.5, 0.3, -0.5, 1] + offset
    if family == "gaussian":
        y = eta + 2 * rng.normal(size=rows)
        theirs = sm.OLS(y - offset, design).fit()
    elif family == "binomial":
        y = (rng.logistic(size=rows) < eta).astype(int)
        theirs = sm.Logit(y, design, offset=offset).fit(disp=False)
    elif family == "poisson":
        y = rng.poisson(np.exp(eta))
        theirs = sm.Poisson(y, design, offset=offset).fit(disp=False)
    else:
        y = rng.poisson(np.exp(eta) * rng.gamma(2, 1 / 2, rows))
        theirs = sm.NegativeBinomial(y, design, offset=offset).fit(method="newton", disp=False)
    fit = fitted(Model(X, y, family=family, prior=Flat(), offset=offset), draws=750)
    np.testing.assert_allclose((fit.params - theirs.params[:4]) / theirs.bse[:4], 0, atol=0.2)
    np.testing.assert_allclose(fit.bse, theirs.bse[:4], rtol=0.1)
    if family == "gaussian":
        assert fit.dispersion.mean() == pytest.approx(np.sqrt(theirs.scale), rel=0.01)
    if family == "negative_binomial":
        assert fit.dispersion.mean() == pytest.approx(1 / theirs.params[4], rel=0.03)


def nodes(distribution, count):
    """Midpoint quadrature in the quantile."""
    return distribution.ppf((np.arange(count) + 0.5) / count)


def variance_nodes(prior, sigma, n):
    """Equally likely values of one coefficient's prior variance."""
    tau = nodes(stats.halfcauchy, 200)[:, None]
    if isinstance(prior, Ridge):
        return tau**2
    if isinstance(prior, Lasso):
        return tau**2 * nodes(stats.expon(scale=2), 100)
    if isinstance(prior, R2D2):
        r2 = nodes(stats.beta(1, 1), 2000)
        return sigma**2 * r2 / (1 - r2)
    unbounded = (tau * nodes(stats.halfcauchy, 100) * sigma / np.sqrt(n)) ** 2
    if isinstance(prior, RegularizedHorseshoe):
        return 1 / (1 / unbounded[..., None] + 1 / (4 * nodes(stats.invgamma(2, scale=2), 8)))
    return unbounded


@pytest.mark.parametrize("prior", PRIORS[1:], ids=lambda prior: type(prior).__name__)
def test_one_coefficient_matches_quadrature(prior):
    X, y = regression(rows=20, columns=1, noise=1.2)
    x, y, n = stats.zscore(X[:, 0]), stats.zscore(y), 20
    slope = x @ y / n
    squares = np.sum((y - slope * x) ** 2)
    totals = np.zeros(5)
    for sigma in np.linspace(0.4, 2.2, 30):
        v, error = variance_nodes(prior, sigma, n), sigma**2 / n
        # Given v and sigma, the intercept and the coefficient integrate out exactly.
        weight = stats.t.pdf(sigma, 3) * sigma ** (2 - n) * np.exp(-squares / (2 * sigma**2))
        weight = (
            weight * np.exp(-(slope**2) / (2 * (v + error))) / np.sqrt((v + error) * (25 + error))
        )
        kept = v / (v + error)
        moments = [1, kept * slope, (kept * slope) ** 2 + kept * error, sigma, 1 - kept]
        totals += [np.mean(weight * moment) for moment in moments]
    mean, square, sigma, kappa = totals[1:] / totals[0]

    fit = fitted(Model(x[:, None], y, prior=prior), draws=4000)
    beta = fit.draws["x0"].to_numpy().reshape(2, -1)
    assert_mean(beta, mean)
    assert_mean(beta**2, square)
    assert_mean(fit.posterior.parameters.named["sigma"].reshape(2, -1), sigma)
    assert fit.kappa.item() == pytest.approx(kappa, abs=0.02)


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_every_prior_recovers_the_truth_and_covers_new_rows(prior):
    rng, truth = np.random.default_rng(3), np.array([40, -2, 3, 4, 1, 0.25])
    X = rng.normal(size=(1000, 5))
    y = truth[0] + X @ truth[1:] + 5 * rng.normal(size=1000)
    fit = fitted(Model(X[:700], y[:700], prior=prior))
    np.testing.assert_allclose(fit.params, truth, atol=3 * 5 / np.sqrt(700))
    assert fit.dispersion.mean() == pytest.approx(5, abs=0.4)
    low, high = fit.predict_interval(X[700:], kind="outcome", seed=0).to_numpy().T
    assert np.mean((low < y[700:]) & (y[700:] < high)) == pytest.approx(0.95, abs=0.03)


def test_a_fixed_tau_in_the_users_units_is_ridge_regression():
    X, y = regression(rows=2000, columns=2)
    X, y = X * [0.05, 3], 10 * y
    fit = fitted(Model(X, y, prior=Ridge(tau=4), standardize=False))
    centred, penalty = X - X.mean(axis=0), (fit.dispersion.mean() / 4) ** 2
    expected = np.linalg.solve(centred.T @ centred + penalty * np.eye(2), centred.T @ y)
    np.testing.assert_allclose((fit.params[1:] - expected) / fit.bse[1:], 0, atol=0.2)
    assert np.all(fit.posterior.variances == 16)


def test_the_baseline_model_needs_no_prior():
    X, y = regression(columns=2)
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    fit = fitted(Model(X, y, prior=Horseshoe(7), unpenalized=["x0", "x1"]))
    np.testing.assert_allclose((fit.params - ols.params) / ols.bse, 0, atol=0.2)
    empty = fitted(Model.from_formula("y ~ 1", pd.DataFrame({"y": y}), prior=Flat()))
    assert_mean(empty.draws.to_numpy().reshape(2, -1), y.mean())


def test_units_change_no_result():
    X, y = regression()
    units = np.array([2.0**-30, 1, 2.0**40, 8])
    plain, scaled = fitted(Model(X, y)), fitted(Model(X * units, y * 2.0**20))
    np.testing.assert_allclose(
        (scaled.params * [1, *units] / 2**20 - plain.params) / plain.bse, 0, atol=0.2
    )
    np.testing.assert_allclose(scaled.kappa, plain.kappa, atol=0.05)
    assert scaled.dispersion.mean() / 2**20 == pytest.approx(plain.dispersion.mean(), rel=0.02)


def test_constant_and_duplicated_columns():
    X, y = regression()
    single = fitted(Model(X, y)).params["x0"]
    draws = fitted(Model(np.column_stack([X, X[:, 0], np.full(100, 7.0)]), y)).draws
    assert (draws.x5 == 0).all()
    assert (draws.x0 + draws.x4).mean() == pytest.approx(single, abs=0.03)


def test_separated_classes():
    X, _ = regression()
    fit = fitted(Model(X, X[:, 0] > 0))
    assert 3 < fit.params["x0"] < 200
    assert np.mean((fit.predict(X) > 0.5) == (X[:, 0] > 0)) > 0.95


def test_very_precise_data():
    X, y = regression(noise=1e-8)
    fit, ols = fitted(Model(X, y)), sm.OLS(y, sm.add_constant(X)).fit()
    assert fit.params["x0"] == pytest.approx(ols.params[1], abs=ols.bse[1])
    assert fit.dispersion.mean() / np.sqrt(ols.scale) == pytest.approx(1, abs=0.05)


def test_an_exact_fit_is_explained():
    fit = fitted(Model(*regression(noise=0)), draws=20, tune=50)
    np.testing.assert_allclose(fit.params, [3, 1, 0, 0, 0], atol=1e-8)
    assert "exactly" in fit.diagnostics["trouble"][0]


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_zeros_counts_of_a_million_and_unequal_exposures(family):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(120, 3)), np.log(5000) * rng.random(120)
    y = rng.poisson(np.exp(2 + offset + X @ [3, -1, 0]))
    assert y.min() == 0 and y.max() > 1e6
    fit = fitted(Model(X, y, family=family, offset=offset))
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit()
    np.testing.assert_allclose((fit.params - theirs.params) / fit.bse, 0, atol=1.5)
    assert np.all(fit.bse < 3 * theirs.bse)
    assert fit.diagnostics["max_rhat"] < 1.05


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_roaches_need_the_negative_binomial(shared):
    table = pd.read_csv(shared("data/roaches.csv"))
    formula, offset = "y ~ sqrt(roach1) + treatment + senior", np.log(table.exposure2)
    fits = {
        family: fitted(Model.from_formula(formula, table, family=family, offset=offset))
        for family in ("poisson", "negative_binomial")
    }
    scores = {family: fit.loo() for family, fit in fits.items()}
    assert az.compare(scores).index[0] == "negative_binomial"
    assert scores["negative_binomial"].elpd > scores["poisson"].elpd + 3000
    assert "overdispersed" in str(fits["poisson"].summary())


@pytest.mark.parametrize(("name", "outcome"), [("heart", "y"), ("bodyfat", "siri")])
def test_defaults_sample_real_data_without_trouble(shared, name, outcome):
    table = pd.read_csv(shared(f"data/{name}.csv"))
    fit = Model.from_formula(f"{outcome} ~ .", table).fit("nuts", seed=1, progress=False, n_jobs=1)
    assert fit.method == "nuts" and fit.draws.shape[0] == 4000
    assert fit.diagnostics["divergences"] == 0 and fit.diagnostics["trouble"] == ()


def test_a_seed_repeats_whatever_else_runs():
    model, other = Model(*regression()), Model(*regression(50, 9))
    first = fitted(model, draws=50).draws
    with ThreadPoolExecutor(2) as pool:
        again, _ = pool.map(lambda each: fitted(each, draws=50, n_jobs=2), [model, other])
    assert again.draws.equals(first)
    assert fitted(model, draws=50, seed=np.random.default_rng(1)).draws.equals(first)
    assert not fitted(model, draws=50, seed=2).draws.equals(first)


def test_all_trouble_comes_in_one_warning():
    model = Model(*regression())
    with pytest.warns(SamplingWarning) as caught:
        model.fit(draws=50, tune=100, target_accept=0.2, seed=1, progress=False, n_jobs=1)
    (warning,) = caught
    assert warning.filename == __file__
    for part in ("diverged", "target_accept=0.95", "effective sample size", "draws=1000"):
        assert part in str(warning.message)


def test_options_reach_the_sampler():
    model = Model(*regression())
    short = fitted(model, draws=50, max_treedepth=2)
    assert short.posterior.stats["n_steps"].max() <= 3
    assert "max_treedepth=4" in " ".join(short.diagnostics["trouble"])
    default = fitted(model)
    for options in ({"mass_matrix": "low_rank"}, {"parameterization": "non_centred"}):
        other = fitted(model, **options)
        assert not other.draws.equals(default.draws)
        np.testing.assert_allclose((other.params - default.params) / default.bse, 0, atol=0.3)


def test_the_progress_bar_can_be_turned_off(terminal, capfd):
    model = Model(*regression())
    fitted(model, draws=20)
    assert capfd.readouterr() == ("", "")
    fitted(model, draws=20, progress=True)
    assert "100%" in capfd.readouterr().err


def test_ctrl_c_raises_and_stops_the_chains(monkeypatch):
    import nutpie

    start, samplers = nutpie.sample, []

    def interrupted(*arguments, **options):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        samplers.append(start(*arguments, **options))
        return samplers[0]

    monkeypatch.setattr(nutpie, "sample", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted(Model(*regression()), tune=500_000)
    assert samplers[0].is_finished
