import _thread
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from pmshrink import Model
from pmshrink.inference.convergence import ess_and_rhat, sampling_trouble
from pmshrink.inference.gibbs import chains as gibbs_chains
from pmshrink.inference.gibbs import method as gibbs
from pmshrink.inference.gibbs import plan as gibbs_plan
from pmshrink.inference.gibbs import regression as gibbs_regression
from pmshrink.inference.gibbs import stopping as gibbs_stopping
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.priors import R2D2, Horseshoe, Lasso, RegularizedHorseshoe, Ridge
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from tests.inference.gibbs.problems import named, problem_of, sample, simulated, slopes

pytestmark = pytest.mark.sampling


def test_what_it_cannot_sample_is_refused_by_name():
    problem = simulated(9, 3, prior=R2D2(concentration=0.01))
    with pytest.raises(ValueError, match=r"prior R2D2.*concentration=0.01") as error:
        sample(problem)
    assert gibbs.unsupported(problem) == str(error.value)


@pytest.mark.parametrize("option", ["tune", "thin", "max_thin"])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=option):
        gibbs.Options(**{option: 0})
    with pytest.raises(TypeError, match=option):
        gibbs.Options(**{option: 1.5})


def test_draws_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(ValueError, match="fewer draws"):
        sample(simulated(9, 3), draws=10**13)


@given(
    rows=st.integers(2, 12),
    columns=st.sampled_from([0, 1, 2, 11, 70]),
    binomial=st.booleans(),
    prior=st.sampled_from([Ridge, Lasso, Horseshoe, RegularizedHorseshoe]),
    tau=st.sampled_from([None, 1e-12, 1.0, 1e4]),
    unpenalized=st.sampled_from([0, 1, 70]),
    draws=st.integers(1, 9),
)
def test_any_shape_gives_finite_draws(rows, columns, binomial, prior, tau, unpenalized, draws):
    rng = np.random.default_rng(rows)
    y = np.arange(rows) % 2 if binomial else rng.normal(size=rows)
    family = "binomial" if binomial else "gaussian"
    X = rng.normal(size=(rows, columns))
    problem = problem_of(X, y, family, prior(tau=tau), range(unpenalized))
    found = sample(problem, draws=draws, chains=2, tune=40)
    penalized = problem.penalized.sum()
    assert slopes(found).shape == (2, draws, columns)
    assert found.variances.shape == (2, draws, penalized)
    assert ("tau" in found.scales) == (tau is None and penalized > 0)
    assert ("slab" in found.scales) == (prior is RegularizedHorseshoe and penalized > 0)
    assert ("sigma" in found.parameters.named) != binomial
    assert found.trouble == ()
    assert np.isfinite(found.stats["lp"]).all()


def test_tall_rows_are_reduced_block_by_block(monkeypatch):
    monkeypatch.setattr("pmshrink._base.triangular.CHUNK_CELLS", 1)
    weights = np.linspace(0.5, 2, 100)
    problem = simulated(100, 3, weights=weights, unpenalized=[2])
    reduced, beta = gibbs_regression.regression_of(problem).likelihood, np.array([0.3, 1, -2, 0.5])
    residuals = problem.obs.y - problem.intercept_mean - 0.3 - problem.X @ [-2, 0.5, 1]
    assert reduced.X.shape == (4, 4)
    squares = np.sum((reduced.y - reduced.X @ beta) ** 2) + reduced.unseen_squares
    assert squares == pytest.approx(weights @ residuals**2)


def test_the_seed_alone_fixes_the_draws():
    problem = simulated(15, 60, "binomial")
    one, threaded, other = (
        sample(problem, draws=100, tune=50, seed=seed, n_jobs=n_jobs)
        for seed, n_jobs in [(1, 1), (1, 3), (2, 1)]
    )
    np.testing.assert_array_equal(slopes(one), slopes(threaded))
    assert not np.array_equal(slopes(one), slopes(other))
    assert not np.array_equal(slopes(one)[0], slopes(one)[1])


def test_huge_arrays_of_draws_are_the_same_draws_in_single_precision(monkeypatch):
    problem = simulated(15, 60, "binomial")
    double = sample(problem, draws=50, tune=20, thin=1)
    monkeypatch.setattr("pmshrink.inference.gibbs.chain._MOST_DOUBLES", 4 * 50 * 59)
    single = sample(problem, draws=50, tune=20, thin=1)
    np.testing.assert_array_equal(slopes(single), slopes(double).astype("float32"), strict=True)
    np.testing.assert_array_equal(single.variances, double.variances.astype("float32"))


@pytest.mark.parametrize("thins", [[1.25], [2], [1.5, 2.9], [1.25, 1.6, 2, 4]])
@pytest.mark.parametrize("draws", [40, 61])
def test_extending_lengthens_warm_up_and_keeps_even_spacing(draws, thins):
    problem = simulated(15, 60)
    regression = gibbs_regression.regression_of(problem)
    settings = Settings(draws, chains=2, seed=1, progress=False, n_jobs=1)
    chains = gibbs_chains.Chains(regression, gibbs.prior_of(problem, regression), settings)
    chains.sample(tune=30, thin=1)
    for thin in thins:
        chains.extend(thin)
    sweeps = chains.chains[0].sweeps - 30
    whole = sample(problem, draws=sweeps, chains=2, tune=30, thin=1)
    kept = chains.draws.slopes[:, :, 0]
    at = np.array([slopes(whole)[0, :, 0].tolist().index(x) for x in kept[0, :, 0]])
    np.testing.assert_array_equal(kept, slopes(whole)[:, at])
    np.testing.assert_array_equal(chains.draws.variances, whole.variances[:, at])
    assert at[-1] == sweeps - 1
    # Each extension rounds to a whole draw.
    assert at[0] == pytest.approx((thin - 1) * draws / 4, abs=thin + sum(thins))
    assert np.diff(at).mean() == pytest.approx(thin, rel=0.03)
    assert 1 <= np.diff(at).min() <= np.diff(at).max() <= 2 * thin


def test_it_thins_until_the_chains_converge_or_the_cap():
    problem = simulated(10, 90, "binomial", prior=Horseshoe())
    found = sample(problem, draws=250)
    assert found.diagnostics["thin"] > 1
    assert sampling_trouble(found, refit=True) == ()
    assert ess_and_rhat(slopes(found))[0].min() >= 400
    capped = sample(problem, draws=250, max_thin=1)
    assert capped.diagnostics["thin"] == 1
    assert "Raise max_thin (now 1)" in sampling_trouble(capped)[-1]
    refit = sample(problem, refit=True)
    assert sampling_trouble(refit, refit=True) == ()
    assert (
        named(refit, INTERCEPT).size * refit.diagnostics["thin"] < 1000 * found.diagnostics["thin"]
    )


def posterior_of(noise):
    flat = noise.reshape(-1, noise.shape[2])
    return Posterior(ParameterDraws(flat[..., None], {INTERCEPT: flat[:, :1]}), noise, {}, {})


def test_independent_draws_are_not_thinned_however_few():
    rng = np.random.default_rng(0)
    for draws in 3, 30, 100, 250, 500:
        noise = rng.normal(size=(4, draws, 200))
        posterior = posterior_of(noise)
        settings = Settings(draws, 4, 0, False, 1)
        assert gibbs_stopping.next_thin(posterior, settings, 2, 32) == 2


@pytest.mark.parametrize("fault", ["shifted", "wider", "slow", "stuck in a tail"])
def test_one_bad_coefficient_among_many_is_found(fault):
    noise = np.random.default_rng(0).normal(size=(4, 400, 600))
    if fault == "shifted":
        noise[0, :, 77] += 0.7
    elif fault == "wider":
        noise[0, :, 77] *= 2
    elif fault == "stuck in a tail":
        noise[0, 100:125, 77] = np.linspace(1.9, 2, 25)
    else:
        noise[..., 77] = noise[:, ::8, 77].repeat(8, axis=1)
    noise[..., 77] *= 1e-6
    posterior = posterior_of(noise)
    assert gibbs_stopping.next_thin(posterior, Settings(400, 4, 0, False, 1), 1, 32) > 1


def test_a_run_grows_by_its_shortfall():
    noise = np.random.default_rng(1).normal(size=(4, 1000, 1))
    draws = lfilter([1], [1, -0.85], noise, axis=1)
    ess = np.min(ess_and_rhat(draws)[:2])
    assert 220 < ess < 320
    thin = gibbs_stopping.next_thin(posterior_of(draws), Settings(1000, 4, 0, False, 1), 3, 32)
    assert 400 <= ess * thin / 3 <= 440


@pytest.mark.parametrize("refit", [False, True])
def test_an_easy_problem_gets_one_sweep_a_draw(refit):
    found = sample(simulated(100, 4), refit=refit)
    assert found.diagnostics["thin"] == 1
    assert slopes(found).shape[1] == (80 if refit else 1000)
    assert sampling_trouble(found, refit=refit) == ()


@given(st.integers(1, 5000))
def test_warm_up_windows_make_up_the_whole(sweeps):
    lengths = list(gibbs_plan.windows(sweeps))
    assert sum(lengths) == sweeps
    assert lengths == sorted(lengths)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_refit_finds_many_effects_that_sigma_could_hide(seed):
    """From a start without effects, half of the chains keep a sigma of 2 for hundreds of sweeps."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 400))
    y = 0.4 * X[:, :30].sum(axis=1) + 0.3 * rng.normal(size=120)
    refit = Model(X, y).sample("gibbs", Settings(1000, 4, seed, False, 1, refit=True), {})
    assert np.median(named(refit, "sigma")) * y.std() < 0.5


def test_chains_start_under_a_low_ceiling():
    prior = RegularizedHorseshoe(global_scale=1, ceiling=0.3)
    found = sample(simulated(20, 200, "binomial", prior=prior), draws=20, tune=20, thin=1)
    assert np.isfinite(found.stats["lp"]).all()
    assert found.scales["tau"].max() < 20 * 0.3**2 / (200 * 2)


def test_an_exact_fit_is_reported():
    X = np.random.default_rng(0).normal(size=(30, 4))
    found = sample(problem_of(X, X[:, 0] - X[:, 1]), draws=100)
    assert "sigma fell to 0" in found.trouble[0]


def test_scales_beyond_double_precision_are_not_passed_off():
    found = sample(simulated(20, 4, prior=Ridge(tau=1e20)), draws=20)
    assert "too large for double precision" in found.trouble[0]
    with pytest.raises(FloatingPointError, match="could not be factored"):
        sample(simulated(20, 4, prior=Ridge(tau=1e200)), draws=20)


def test_ctrl_c_stops_every_chain(monkeypatch):
    record = gibbs_chains.Chains._record

    def interrupt_and_record(self, chain, start):
        if chain == 0:
            _thread.interrupt_main()
        record(self, chain, start)

    monkeypatch.setattr(gibbs_chains.Chains, "_record", interrupt_and_record)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        sample(simulated(20, 4), thin=10**12, n_jobs=1)
    assert threading.active_count() == threads


def test_a_wide_fit_shows_progress_and_never_loads_pymc(terminal):
    script = """
import sys, numpy as np, pmshrink as pms
X = np.random.default_rng(0).normal(size=(20, 30))
fit = pms.Model(X[:, 1:], X[:, 0] + 2 * X[:, 1]).fit(seed=1, n_jobs=1)
print(fit.method, sorted({"pymc", "pytensor", "numba", "nutpie"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "gibbs []", result.stderr
    assert "Gibbs" in result.stderr
