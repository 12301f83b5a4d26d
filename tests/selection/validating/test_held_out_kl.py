"""The held-out KL, against sums and integrals over the outcomes."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from sklearn.model_selection import KFold

import pmshrink as pms
from pmshrink.families import FAMILIES as ALL_FAMILIES
from pmshrink.families import Observations
from pmshrink.selection.validating.held_out_kl import _DIVERGENCES
from tests.fakes import simulated_fit
from tests.selection import plain
from tests.selection.cases import FAMILIES, select, simulate
from tests.selection.validating.test_kfold import by_hand, refittable


@pytest.mark.parametrize("family", FAMILIES)
def test_it_equals_a_loop_over_the_folds(family):
    case = simulate(family, rows=30, columns=4, draws=3, extras=True, signal=0.5)
    table = select(refittable(case), folds=KFold(2), max_size=2, clusters=1).table
    full, small = np.empty((30, 1)), np.empty((30, 3))
    for train, held in KFold(2).split(case.X):
        full[held, 0] = plain.mean(family, case.refit(train, 0)[0][:, held]).mean(axis=0)
        small[held] = by_hand(case, train, held, 2)[1]
    if family == "gaussian":
        noise = case.weights @ (case.y - full[:, 0]) ** 2
        expected = np.log(1 + case.weights @ (full - small) ** 2 / noise) / 2
    else:
        outcomes, phi = (
            np.arange(400)[:, None, None],
            np.median(1 if case.dispersion is None else case.dispersion),
        )
        ours, theirs = (
            plain.distribution(family, mu, phi, case.trials[:, None]).pmf(outcomes).clip(min=1e-300)
            for mu in (full, small)
        )
        expected = case.weights @ stats.entropy(ours, theirs) / case.mass.sum()
        expected = np.log(1 + 2 * expected) / 2 if family == "negative_binomial" else expected
    assert_allclose(table.held_out_kl, expected, rtol=1e-4)
    assert_allclose(table.gain_kept, 1 - expected / expected[0], atol=1e-4)


@given(st.floats(0.01, 0.95), st.floats(0.01, 0.95), st.integers(1, 9))
def test_censored_times_have_the_kl_of_two_exponentials(ours, theirs, events):
    risks = np.array([[theirs, ours]])
    obs = Observations.of(1.0 * (np.arange(10) < events))
    held_out = SimpleNamespace(obs=obs, scores=SimpleNamespace(mean=risks), counts=np.ones(1))
    first, second = (stats.expon(scale=-1 / np.log(1 - risk)) for risk in (ours, theirs))
    end = first.ppf(events / 10)
    expected = quad(lambda t: first.pdf(t) * (first.logpdf(t) - second.logpdf(t)), 0, end)[0]
    expected += first.sf(end) * (first.logsf(end) - second.logsf(end))
    found = _DIVERGENCES["hazards"](risks[:, 1:], risks[:, :1], held_out, {})
    assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e9])
def test_amounts_have_the_kl_of_two_gammas_in_any_unit(unit):
    first, second = (stats.gamma(1.5, scale=mean / 1.5) for mean in (2, 5))
    expected = quad(lambda y: first.pdf(y) * (first.logpdf(y) - second.logpdf(y)), 0, 100)[0]
    found = _DIVERGENCES["gamma"](*unit * np.array([[2], [5]]), None, {"shape": [1, 1.5, 9]})
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_every_family_s_falls_to_0_from_about_the_gain_in_elpd_or_the_training_kl(family):
    fit = simulated_fit(family)[0]
    table = select(fit, validate="loo").table
    low, high = sorted([-table.elpd_diff[0] / 120, table.kl[0]])
    assert 0.8 * low < table.held_out_kl[0] < 1.2 * high
    assert table.held_out_kl.iloc[-1] < 1e-8
    assert_allclose(table.gain_kept.iloc[[0, -1]], [0, 1], atol=1e-6)


def test_loo_s_is_the_kl_on_fresh_rows():
    """Without the allowance for the row's own pull, it would be 0.6 of that at 9 terms."""
    reported, fresh = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, effects = rng.normal(size=(2040, 16)), np.r_[np.full(9, 1.0), np.full(7, 0.2)]
        mean = X @ effects
        y, eta = mean[:40] + rng.normal(size=40), mean[:40] + rng.normal(0, 1e-3, (50, 1))
        reference = pms.Reference(X[:40], y, eta, family="gaussian", dispersion=np.ones(50))
        selection = select(reference, max_size=9, forced=[f"x{j}" for j in range(9)])
        missed = np.mean((mean[40:] - selection.submodel(0).predict(X[40:])) ** 2)
        fresh.append(np.log1p(missed / np.mean((y - mean[:40]) ** 2)) / 2)
        reported.append(selection.table.held_out_kl[0])
    assert np.mean(reported) == pytest.approx(np.mean(fresh), rel=0.15)


def test_the_share_s_standard_error_is_the_jackknife_s():
    case = simulate("binomial", rows=200, columns=4, draws=5)
    selection = select(refittable(case), folds=KFold(2), clusters=1)
    chances = selection.pointwise["prediction"].unstack().to_numpy()
    kl = stats.entropy([chances[:, -1:], 1 - chances[:, -1:]], [chances, 1 - chances])
    without = kl.sum(axis=0) - kl
    expected = np.sqrt(199) * (without / without[:, :1]).std(axis=0)
    assert_allclose(selection.table.gain_kept_se, expected, rtol=0.03, atol=1e-6)
