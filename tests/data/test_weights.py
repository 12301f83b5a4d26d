import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.data import Weights
from pmshrink.validation.folds import make_folds

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


def survey(seed, rows=150, columns=10):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.normal(size=rows), rng.integers(500, 3000, rows)


@pytest.mark.parametrize("weights", [[1, 1, 1, 7], [0.5, 1.5], [2, 0], [500, 3000]])
def test_weights_other_than_one_need_their_type(weights):
    X, y, _ = survey(0)
    weights, table = np.resize(weights, len(y)), pd.DataFrame({"x": X[:, 0], "y": y})
    eta, sigma = np.zeros((4, len(y))), np.ones(4)
    for make in (
        lambda: pms.Model(X, y, weights=weights),
        lambda: pms.Model.from_formula("y ~ x", table.assign(w=weights), weights="w"),
        lambda: pms.Reference(X, y, eta, family="gaussian", dispersion=sigma, weights=weights),
    ):
        with pytest.raises(ValueError, match=r'weight_type="sampling".*weight_type="frequency"'):
            make()


def test_weights_that_only_leave_rows_out_need_no_type():
    X, y, _ = survey(0)
    assert len(pms.Model(X, y, weights=np.arange(150) % 2).dataset.X) == 75


def test_likelihood_weights_keep_their_scale_and_their_rows_whole():
    X, y, _ = survey(0)
    given = np.resize([1, 7], 150)
    dataset = pms.Model(X, y, weights=given, weight_type="likelihood").dataset
    assert_allclose(dataset.obs.weights, given)
    assert_allclose(dataset.weights.per_unit, given)  # what LOO leaves out
    for fold in make_folds(dataset, 3, None, True, np.random.default_rng(0)):
        assert not fold.weights[fold.rows].any()


def test_an_unknown_type_is_refused():
    X, y, weights = survey(0)
    with pytest.raises(ValueError, match="weight_type must be one of"):
        pms.Model(X, y, weights=weights, weight_type="survey")


@given(st.floats(-200, 200))
def test_sampling_weights_add_up_to_kishs_count_at_any_scale(power):
    weights = survey(0)[2]
    found = Weights.of(weights * 10.0**power, "sampling").values
    assert_allclose(found, weights * weights.sum() / (weights @ weights))


def test_totals_under_frequency_weights_are_the_expanded_tables():
    values, copies = survey(0)[0], np.arange(150) % 4
    expanded = np.repeat(values, copies, axis=0)
    expected = expanded.sum(axis=0), np.sqrt(len(expanded)) * expanded.std(axis=0, ddof=1)
    assert_allclose(Weights(copies * 1.0).total(values), expected)


@pytest.mark.parametrize("groups", [None, np.arange(150) // 5])
def test_errors_under_sampling_weights_are_the_sandwich_estimates(groups):
    _, y, given = survey(0)
    weights = Weights.of(given * 1.0, "sampling")
    kind = {"cov_type": "HC1"}
    if groups is not None:
        kind = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    mean = sm.WLS(y + 7, np.ones(150), given).fit(**kind)
    found = np.ravel(weights.total(y[:, None] + 7, groups)) / weights.values.sum()
    assert_allclose(found, [mean.params[0], mean.bse[0]])


@pytest.mark.parametrize(
    ("kind", "groups"), [("likelihood", None), ("frequency", np.sqrt(np.arange(150)).astype(int))]
)
def test_heavy_rows_and_large_groups_add_no_error_to_equal_values(kind, groups):
    weights = Weights(np.resize([1.0, 7.0], 150), kind)
    assert_allclose(weights.total(np.full((150, 1), -2.0), groups), [[-1200], [0]], atol=1e-9)


def test_a_fold_holds_out_whole_rows_and_counts_its_own():
    X, y, given = survey(0)
    dataset = pms.Model(X, y, weights=given, weight_type="sampling").dataset
    for fold in make_folds(dataset, 3, None, True, np.random.default_rng(0)):
        training, kept = dataset.reweighted(fold.weights), np.delete(given, fold.rows)
        assert not training.obs.weights[fold.rows].any()
        assert training.obs.weights.sum() == pytest.approx(kept.sum() ** 2 / (kept @ kept))


@pytest.mark.sampling
def test_survey_weights_select_nothing_from_noise():
    X, y, weights = survey(0)
    fit = pms.Model(X, y, weights=weights, weight_type="sampling").fit("gibbs", **QUIET)
    assert "sampling weights" in str(fit.summary())
    for validate in ("loo", "kfold"):
        assert pms.select(fit, validate=validate, **QUIET).suggest_size() == 0


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_a_surveys_intervals_cover_the_populations_slope():
    """The slope differs between strata, so the unweighted one is far off."""
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        rare, x = np.arange(200) < 100, rng.normal(size=200)
        data = pd.DataFrame({"x": x, "y": np.where(rare, 0.9, 0.3) * x + rng.normal(size=200)})
        options = {"weights": np.where(rare, 500, 2500), "weight_type": "sampling"}
        model = pms.Model.from_formula("y ~ x", data, unpenalized="x", **options)
        fit = model.fit("gibbs", draws=400, chains=1, tune=20, thin=1, **QUIET)
        lower, upper = fit.conf_int().loc["x"]
        covered.append(lower < 0.4 < upper)
    assert np.mean(covered) >= 0.9
