import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from pmshrink.inference.convergence import ess_and_rhat, sampling_trouble
from pmshrink.inference.problem import Posterior
from pmshrink.results.draws import ParameterDraws


@given(st.integers(0, 10_000), st.integers(2, 4), st.integers(8, 301), st.floats(-0.8, 0.99))
def test_matches_arviz(seed, chains, length, memory):
    rng = np.random.default_rng(seed)
    draws = lfilter([1], [1, -memory], rng.standard_t(3, (chains, length, 3)), axis=1)
    draws[0, :, 1] += 2
    draws[0, :, 2] *= 3
    axes = {"chain_axis": 0, "draw_axis": 1}
    expected = [
        array_stats.ess(draws, **axes),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
        array_stats.rhat(draws, **axes),
    ]
    np.testing.assert_allclose(ess_and_rhat(draws), expected, rtol=1e-8)


@pytest.mark.parametrize("length", [4, 7, 50, 101])
def test_ties_and_draws_that_differ_in_their_last_bits_match_arviz(length):
    steps = np.random.default_rng(length).integers(-9, 9, (3, length, 40)).astype(float)
    draws = np.dstack([steps, 1 + steps * 2.0**-50, -1 + steps * 2.0**-50])
    bulk, _, rhat = ess_and_rhat(draws)
    np.testing.assert_allclose(bulk, array_stats.ess(draws, chain_axis=0, draw_axis=1))
    np.testing.assert_allclose(rhat, array_stats.rhat(draws, chain_axis=0, draw_axis=1))


def test_threads_and_a_neighbours_nan_change_nothing():
    draws = np.random.default_rng(0).normal(size=(4, 500, 200))
    expected = np.array(ess_and_rhat(draws))
    draws[1, 2, 3] = expected[:, 3] = np.nan
    np.testing.assert_array_equal(ess_and_rhat(draws, n_jobs=2), expected)


def test_constants_and_short_chains_have_no_diagnostics():
    assert np.isnan(ess_and_rhat(np.ones((2, 50, 1)))).all()
    assert np.isnan(ess_and_rhat(np.arange(6.0).reshape(2, 3, 1))).all()


def posterior(length=500, **changes):
    draws = np.random.default_rng(0).normal(size=(4, length, 4))
    fields = {
        "parameters": ParameterDraws.of(draws[..., :3].reshape(-1, 3, 1), {}),
        "variances": np.ones((4, length, 2)),
        "scales": {"tau": draws[..., 3]},
        "stats": {},
        "mixing_advice": "Wait.",
    }
    return Posterior(**fields | changes)


def test_good_draws_show_the_methods_own_trouble_alone():
    assert sampling_trouble(posterior()) == ()
    assert sampling_trouble(posterior(trouble=("Diverged.",))) == ("Diverged.",)


def test_disagreeing_chains_are_named_with_advice():
    stuck = posterior()
    stuck.scales["tau"][0] += 3
    rhat, ess, advice = sampling_trouble(stuck)
    assert "R-hat" in rhat and "tau" in rhat and "tau" in ess and advice == "Wait."
    assert sampling_trouble(stuck, refit=True) == ()


def test_a_refit_needs_fewer_draws():
    assert any("at least 400" in sentence for sentence in sampling_trouble(posterior(80)))
    assert sampling_trouble(posterior(80), refit=True) == ()


@pytest.mark.parametrize(
    "draws", [posterior(2), posterior(parameters=ParameterDraws.of(np.ones((2000, 3, 1)), {}))]
)
def test_draws_that_cannot_be_judged_do_not_pass(draws):
    assert "effective sample size is 0" in sampling_trouble(draws)[0]


def test_an_approximation_is_not_judged_by_its_chains():
    assert sampling_trouble(posterior(5, approximate=True)) == ()
