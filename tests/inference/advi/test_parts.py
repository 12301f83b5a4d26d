"""ADVI's parts that need no compiled model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pmshrink as pms
from pmshrink._base import memory
from pmshrink.inference.advi.normal import Normal, mean_and_error
from pmshrink.inference.advi.report import pareto_k, run_correlations
from pmshrink.inference.advi.run import has_levelled, schedule

SEEDS = st.integers(0, 2**32 - 1)


def random_normal(rng, size, full_rank):
    sd = rng.uniform(0.5, 2, size)
    factor = np.diag(sd) + np.tril(rng.normal(size=(size, size)), -1) if full_rank else sd
    return Normal(rng.normal(size=size), factor)


def as_matrix(normal):
    return normal.factor if normal.full_rank else np.diag(normal.factor)


def as_scipy(normal):
    return stats.multivariate_normal(normal.mean, as_matrix(normal) @ as_matrix(normal).T)


@given(SEEDS, st.integers(1, 5), st.booleans())
def test_log_q_is_the_normal_density_of_the_draws(seed, size, full_rank):
    rng = np.random.default_rng(seed)
    normal = random_normal(rng, size, full_rank)
    points, log_q = normal.draw(7, rng)
    np.testing.assert_allclose(log_q, as_scipy(normal).logpdf(points), rtol=1e-7)


@given(SEEDS, st.booleans())
def test_a_move_is_in_units_of_the_normal(seed, full_rank):
    rng = np.random.default_rng(seed)
    normal, move = random_normal(rng, 3, full_rank), rng.normal(size=9 if full_rank else 6)
    stretch = np.diag(np.exp(move[3:6]))
    if full_rank:
        stretch[1, 0], stretch[2, 0], stretch[2, 1] = move[6:]
    moved = normal.moved(move)
    np.testing.assert_allclose(moved.mean, normal.mean + as_matrix(normal) @ move[:3])
    np.testing.assert_allclose(as_matrix(moved), as_matrix(normal) @ stretch)


def test_the_elbo_is_the_log_constant_less_the_kl_divergence():
    rng = np.random.default_rng(0)
    q, p = random_normal(rng, 3, True), as_scipy(random_normal(rng, 3, True))
    gap, precision = q.mean - p.mean, np.linalg.inv(p.cov)
    ratio = precision @ as_scipy(q).cov
    kl = (np.trace(ratio) + gap @ precision @ gap - 3 - np.linalg.slogdet(ratio)[1]) / 2
    elbo, error = mean_and_error(q.log_ratios(lambda x: p.logpdf(x) - 40, 50_000, rng))
    assert elbo == pytest.approx(-40 - kl, abs=4 * error)
    assert error < kl / 50


def test_adam_takes_the_steps_of_pymcs():
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    from pmshrink.inference.advi.steps import _adam

    move, moments, rates = np.zeros(3), np.zeros((2, 3)), np.array([0.1, 0.2, 0.01])
    theirs, given = pytensor.shared(np.zeros(3)), pt.dvector()
    updates = pm.adam([given], [theirs], learning_rate=rates, beta2=np.float64(0.99))
    step = pytensor.function([given], updates=updates, mode="FAST_COMPILE")
    gradients = np.random.default_rng(0).normal(size=(20, 3)) * [1, 100, 1e-8]
    for time, gradient in enumerate(gradients, 1):
        step(gradient)
        _adam(move, moments, gradient, rates, 0.99, float(time))
    np.testing.assert_allclose(move, theirs.get_value(), rtol=1e-10)


def test_a_plateau_is_judged_against_the_noise():
    def points(elbos, error):
        return np.column_stack([elbos, np.broadcast_to(error, len(elbos))])

    rising = np.arange(6) * 0.1
    assert not has_levelled(points(rising, 0.05), 0.01)
    assert has_levelled(points(rising, 1.0), 0.01)
    assert has_levelled(points(rising, 0.05), 0.5)
    assert not has_levelled(points(np.zeros(5), 1.0), 0.01)
    assert not has_levelled(points([0, 0, 0, 0, np.nan, 0], 1.0), 0.01)
    # A wild early point has a wild standard error, which is no excuse to stop.
    assert not has_levelled(points([-1e9, -90, -80, -70, -60, -50], [1e9, 1, 1, 1, 1, 1]), 0.01)


def test_the_step_size_decays_and_full_rank_starts_as_mean_field():
    rates = [stage.rate for stage in schedule(0.27, full_rank=False)]
    assert rates == pytest.approx([0.27, 0.09, 0.03, 0.01])
    assert [stage.full_rank for stage in schedule(0.1, full_rank=True)] == [False] + [True] * 4


@pytest.mark.parametrize("shape", [0.2, 1.2])
def test_pareto_k_recovers_a_known_tail(shape):
    ratios = stats.genpareto(shape).rvs(40_000, random_state=1)
    assert pareto_k(np.log(ratios)) == pytest.approx(shape, abs=0.15)


def test_pareto_k_is_infinite_where_it_is_unknown():
    assert pareto_k(np.arange(5.0)) == np.inf
    assert pareto_k(np.append(np.arange(500.0), np.nan)) == np.inf


def test_run_correlations_are_nan_only_where_undefined():
    found = run_correlations(np.array([[1, 2, 4], [-2, -4, -8], [np.nan] * 3]))
    np.testing.assert_allclose(found[:2, :2], [[1, -1], [-1, 1]])
    assert np.isnan(found[2]).all()
    assert run_correlations(np.array([[1.0, 2.0]])).shape == (1, 1)
    assert np.isnan(run_correlations(np.ones((3, 1)))).all()


def noise_model(rows, columns):
    rng = np.random.default_rng(0)
    return pms.Model(rng.normal(size=(rows, columns)), rng.normal(size=rows))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_iterations", 0),
        ("max_iterations", 1e4),
        ("learning_rate", 0),
        ("learning_rate", 5),
        ("tolerance", np.nan),
        ("elbo_samples", 1),
        ("check_every", "often"),
        ("target_accept", 0.9),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        noise_model(20, 3).fit("advi", **{name: value})


def test_oversized_jobs_are_refused_before_compiling(monkeypatch):
    monkeypatch.setattr("pmshrink.inference.density.Density", None)
    with pytest.raises(ValueError, match=r'5,000 columns.*method="advi"'):
        noise_model(20, 5000).fit("fullrank_advi")
    monkeypatch.setattr(memory, "total_memory", lambda: 10**8)
    with pytest.raises(ValueError, match="GB of memory"):
        noise_model(20, 900).fit("fullrank_advi", draws=10)
