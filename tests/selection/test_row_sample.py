"""Projections by a sample of many rows, against those on all of them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import pmshrink as pms
from pmshrink._base.arrays import systematic_weights
from pmshrink.selection import procedure, row_sample
from tests.designs import model_of, people
from tests.fakes import fake_fit

ROWS = 9000
QUICK = {"draws": 50, "chains": 2, "thin": 1, "seed": 1, "progress": False}


def fitted(family, **options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, 5)) + rng.normal(size=(ROWS, 1))).add_prefix("x")
    eta = X.to_numpy() @ [0.8, -0.5, 0.3, 0.15, 0]
    onset = rng.exponential(np.exp(-eta))
    outcome = {
        "binomial": {"y": rng.binomial(1, expit(eta - 2))},
        "negative_binomial": {"y": rng.negative_binomial(2, 2 / (2 + np.exp(eta)))},
        "ordinal": {"y": np.digitize(rng.logistic(eta), [-1, 0, 2])},
        "multinomial": {"y": np.digitize(rng.logistic(eta), [-1, 1])},
        "survival": {"y": onset.clip(max=0.3), "status": onset < 0.3},
    }[family]
    X["rare"] = np.arange(ROWS) % 450 == 0
    return pms.Model(X, **outcome, family=family, **options).fit(**QUICK)


def draws_by_name(submodel):
    named = {"slopes": submodel.parameters.slopes, **submodel.parameters.named}
    if "log_baseline_hazard" in named:  # the intercept only says where its level is counted from
        named["log_baseline_hazard"] = named["log_baseline_hazard"] + named.pop("Intercept")
    return named


@pytest.fixture
def samples(monkeypatch):
    """Make samples smaller, and list the sizes of those that projections take."""
    sampled_space, sizes = row_sample.sampled_space, []

    def noted(*arguments):
        found = sampled_space(*arguments)
        sizes.append(found and len(found))
        return found

    monkeypatch.setattr(row_sample, "EVEN_ROWS", 1500)
    monkeypatch.setattr(row_sample, "sampled_space", noted)
    return sizes


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize(
    "family", ["binomial", "negative_binomial", "ordinal", "multinomial", "survival"]
)
def test_each_draw_lies_near_its_exact_projection(family, samples):
    fit = fitted(family)
    selection = pms.select(fit, forced=["rare"], validate=None, max_size=3, progress=False)
    assert 1500 < samples[0] < ROWS / 2
    for size in 0, 1, 3:
        found = selection.submodel(size)
        exact = pms.project(fit, selection.ranking[:size], forced=["rare"])
        assert found.kl == pytest.approx(exact.kl, rel=0.02)
        ours, theirs = map(draws_by_name, (found, exact))
        for name, draws in theirs.items():
            errors, sds = ours[name] - draws, draws.std(axis=0)
            assert (np.abs(errors.mean(axis=0)) <= 0.1 * sds + 1e-12).all(), name
            assert (errors.std(axis=0) <= 0.2 * sds + 1e-12).all(), name


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_folds_on_a_sample_score_as_those_on_all_rows(monkeypatch):
    fit, tables = fitted("binomial"), []
    for rows in 1500, ROWS:
        monkeypatch.setattr(procedure, "EVEN_ROWS", rows)
        tables.append(pms.select(fit, folds=3, max_size=4, seed=1, progress=False).table)
    assert not tables[0]["elpd"].equals(tables[1]["elpd"])
    np.testing.assert_allclose(tables[0]["elpd"], tables[1]["elpd"], atol=2)


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=50).map(np.array))
def test_a_systematic_sample_has_its_expected_size_and_all_certain_items(chances):
    weights = systematic_weights(chances)
    assert abs(np.count_nonzero(weights) - chances.sum()) <= 0.5 + 1e-9
    assert (weights[chances == 1] == 1).all()
    np.testing.assert_allclose(weights[weights > 0], 1 / chances[weights > 0])


def test_a_small_stratum_keeps_all_its_rows():
    table = people(ROWS).assign(centre=np.arange(ROWS) < 20)
    fit = fake_fit(model_of("strata", table))
    reference = fit.as_reference().projecting
    space = reference.space(())
    sample = row_sample.sampled_space(space, reference.draws.take(np.zeros(2, int)), 1000)
    assert np.isin(np.arange(20), sample.rows).all() and len(sample) < ROWS / 4
