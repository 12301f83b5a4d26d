import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from pmshrink._base import arrays, memory
from pmshrink.model import Model
from pmshrink.results import predictions
from tests.fakes import fake_fit, simulated_fit, simulated_table
from tests.families.known import KNOWN, log_density


def link_by_hand(fit, table):
    levels = [table.group == "mid", table.group == "top"]
    return (
        np.column_stack([np.ones(len(table)), table[["a", "b", "c"]], *levels]) @ fit.draws.values.T
    )


@pytest.fixture(scope="module")
def gaussian():
    return simulated_fit("gaussian")


@pytest.mark.parametrize(
    "family", [name for name in KNOWN if not (KNOWN[name].levels or KNOWN[name].is_censored)]
)
@pytest.mark.parametrize("cells", [arrays.CHUNK_CELLS, 100])
def test_predictions_equal_those_by_hand_in_blocks_of_any_size(family, cells, monkeypatch):
    monkeypatch.setattr(predictions, "chunks", partial(arrays.chunks, budget=cells))
    fit, _ = simulated_fit(family)
    new = simulated_table(family, rows=40, seed=1).iloc[::-1, ::-1]
    eta = link_by_hand(fit, new)
    named = {name: draws.values for name, draws in fit.family_draws.items()}
    frozen = KNOWN[family].distribution(eta, 1, **named)
    mu, density = frozen.mean(), np.exp(log_density(frozen, new.y.values[:, None]))
    for result, expected in [
        (fit.predict(new), mu.mean(axis=1)),
        (fit.predict_draws(new), mu),
        (fit.predict_draws(new, "link"), eta),
        (fit.predict_interval(new, 0.2, "mean"), np.quantile(mu, [0.1, 0.9], axis=1).T),
        (fit.log_density(new), np.log(density.mean(axis=1))),
        (fit.log_density(new.drop(columns="y"), new.y), np.log(density.mean(axis=1))),
    ]:
        assert result.index.equals(new.index)
        np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-11)


def test_outcome_intervals_cover_new_outcomes(gaussian):
    new = simulated_table("gaussian", rows=1000, seed=2)
    ends = gaussian[0].predict_interval(new, seed=0)
    assert new.y.between(ends.lower, ends.upper).mean() == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_count_intervals_are_whole_and_hold_their_share(family):
    fit, table = simulated_fit(family)
    ends = fit.predict_interval(table, alpha=0.13, seed=3)
    assert (ends == ends.round()).all(axis=None)
    draws = fit.predict_draws(table, "outcome", seed=3)
    assert (draws.ge(ends.lower, axis=0) & draws.le(ends.upper, axis=0)).mean(axis=1).min() >= 0.87


def test_a_seed_repeats_outcomes(gaussian):
    fit, table = gaussian
    first = fit.predict_draws(table, "outcome", seed=1)
    assert not first.equals(fit.predict_draws(table, "outcome", seed=2))
    assert first.equals(fit.predict_draws(table, "outcome", seed=np.random.default_rng(1)))


def test_an_offset_is_read_from_its_column_and_never_left_out():
    table = simulated_table("poisson").assign(exposure=np.linspace(-1, 1, 120))
    fit = fake_fit(Model.from_formula("y ~ .", table, family="poisson", offset="exposure"))
    np.testing.assert_allclose(
        fit.predict(table), fit.predict(table, offset=0) * np.exp(table.exposure)
    )
    for method in (fit.predict, fit.predict_draws, fit.predict_interval, fit.log_density):
        with pytest.raises(ValueError, match=r"offset|exposure"):
            method(table.drop(columns="exposure"))


def test_trials_scale_the_mean_and_bound_the_outcomes():
    table = simulated_table("binomial").assign(n=np.arange(120) % 5 + 2)
    fit = fake_fit(Model.from_formula("y ~ .", table, trials="n"))
    chance, n = expit(link_by_hand(fit, table)), table.n.values[:, None]
    np.testing.assert_allclose(fit.predict(table), table.n * chance.mean(axis=1))
    np.testing.assert_allclose(fit.predict(table, trials=1), chance.mean(axis=1))
    np.testing.assert_allclose(fit.predict_draws(table), n * chance)
    density = stats.binom.pmf(table.y.values[:, None], n, chance).mean(axis=1)
    np.testing.assert_allclose(fit.log_density(table), np.log(density))
    outcomes = fit.predict_draws(table, "outcome", seed=0).values
    assert (outcomes <= n).all()
    assert outcomes.mean() == pytest.approx((n * chance).mean(), rel=0.02)


@pytest.mark.parametrize("rows", [[], [3], [3, 3, 1]])
def test_any_rows_come_back_under_their_index(gaussian, rows):
    fit, table = gaussian
    new = table.iloc[rows]
    pd.testing.assert_series_equal(fit.predict(new), fit.predict(table).iloc[rows])
    for method in (fit.predict_draws, fit.predict_interval, fit.log_density):
        assert method(new).index.equals(new.index)


def test_memory_does_not_grow_with_rows_times_draws(monkeypatch):
    monkeypatch.setattr(predictions, "chunks", partial(arrays.chunks, budget=2**15))
    X = np.random.default_rng(0).normal(size=(4000, 2))
    fit = fake_fit(Model(X[:50], X[:50, 0] + X[50:100, 1]))
    tracemalloc.start()
    fit.predict(X), fit.predict_interval(X), fit.log_density(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 500 / 4


def test_draws_that_cannot_fit_are_refused(gaussian, monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 10_000)
    fit, table = gaussian
    with pytest.raises(ValueError, match=r"120 rows under 500 draws.*predict_interval"):
        fit.predict_draws(table)


@pytest.mark.parametrize("option", [{"kind": "response"}, {"alpha": 95}, {"seed": -1}])
def test_a_bad_option_is_named(gaussian, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        gaussian[0].predict_interval(gaussian[1], **option)
