import numpy as np
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pmshrink.validation.psis import reliable_k, smoothed_weights


@given(st.sampled_from([30, 100, 226, 4000]), st.floats(0.01, 5), st.integers(0, 100))
def test_weights_and_k_match_arviz(draws, spread, seed):
    log_lik = -spread * np.random.default_rng(seed).normal(size=(3, draws)) ** 2
    log_weights, k = smoothed_weights(log_lik)
    expected_weights, expected_k = array_stats.psislw(log_lik)
    assert_allclose(log_weights, expected_weights, atol=1e-8)
    assert_allclose(k, expected_k, atol=1e-8)


def test_a_constant_row_is_reliable_and_a_lone_huge_ratio_is_not():
    log_lik = np.zeros((2, 400))
    log_lik[1, 0] = -2000
    log_weights, k = smoothed_weights(log_lik)
    assert_allclose(np.exp(log_weights), [np.full(400, 1 / 400), np.eye(400)[0]])
    assert k.tolist() == [0, np.inf]


def test_too_few_draws_are_unreliable():
    assert np.isinf(smoothed_weights(np.random.default_rng(0).normal(size=(2, 10)))[1]).all()


def test_the_limit_falls_with_the_draws():
    assert (reliable_k(100), reliable_k(4000)) == (0.5, 0.7)
