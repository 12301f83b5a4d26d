"""Projection, search and validation for a censored outcome."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import logsumexp
from sklearn.model_selection import PredefinedSplit
from statsmodels.duration.hazard_regression import PHReg

import pmshrink as pms
from pmshrink import _proj
from pmshrink._base.workers import worker_threads
from pmshrink.selection.solvers.table import solver_for, targets_of
from pmshrink.selection.space import TermSpace
from pmshrink.validation.folds import make_folds
from tests.censored import QUIET, baseline_of, closest, cohort, cohort_fit, expected_follow_up

pytestmark = pytest.mark.filterwarnings("ignore:.*unreliable")


def messy(rows=60, seed=0, effects=(1.2, -0.8, 0.6)):
    """With ties, times of 0, weights and an offset."""
    table = cohort(rows, effects, seed)
    table["time"] = table.time.round(1).where(table.index > 1, 0)
    return table.assign(w=np.resize([1, 2, 1], rows), o=np.linspace(-0.5, 0.5, rows))


def messy_fit(table, draws):
    return cohort_fit(table, draws, weights="w", weight_type="frequency", offset="o")


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([[], [1], [0, 2]]), st.booleans())
def test_a_projection_is_the_closest_by_brute_force(seed, columns, portable):
    fit, kls = messy_fit(messy(seed=seed), draws=2), []
    _proj.use_portable_loops(portable)
    try:
        found = pms.project(fit, [f"x{j}" for j in columns])
    finally:
        _proj.use_portable_loops(False)
    for draw in range(4):
        slopes, baseline, kl = closest(fit.model.dataset, columns, *expected_follow_up(fit, draw))
        assert_allclose(found.draws.iloc[draw], slopes, atol=1e-5)
        assert_allclose(found.family_draws.iloc[draw], baseline, atol=1e-5)
        kls.append(kl)
    assert found.kl == pytest.approx(np.mean(kls), rel=1e-5)


def test_the_full_model_projects_onto_itself():
    fit = messy_fit(messy(), draws=20)
    found = pms.project(fit, ["x0", "x1", "x2"])
    assert 0 <= found.kl < 1e-13
    assert_frame_equal(found.draws, fit.draws, atol=1e-7)
    assert_frame_equal(found.family_draws, fit.family_draws, atol=1e-7)


def test_a_projection_is_cox_s_fit_to_outcomes_simulated_from_the_draw():
    table, rng, copies = cohort(150, (1, 1, 1, 1)), np.random.default_rng(0), 300
    fit = cohort_fit(table, draws=1)
    eta = fit.predict_draws(table, "link").values[:, 0].repeat(copies)
    ends = np.r_[0, fit.family.cuts, 1e9]
    reached = np.r_[0, np.cumsum(np.diff(ends) * baseline_of(fit, 0))]
    event = np.interp(rng.exponential(size=len(eta)) / np.exp(eta), reached, ends)
    # Censoring as observed: each row's chance of it, from the rows still followed.
    ordered = table.sort_values("time")
    leaves = rng.random((len(eta), 150)) < (1 - ordered.died.values) / np.arange(150, 0, -1)
    censoring = np.where(leaves, ordered.time, table.time.max()).min(axis=1)
    # On a grid, since PHReg's time grows with the distinct times.
    time, died = np.minimum(event, censoring), event <= censoring
    time = np.searchsorted(np.quantile(time, np.linspace(0, 1, 500)), time)
    cox = PHReg(time, table.x0.values.repeat(copies)[:, None], died).fit()
    found = pms.project(fit, "x0").draws.x0[0]
    assert abs(found - cox.params[0]) < 3 * cox.bse[0] < 0.03
    assert fit.draws.x0[0] > 1.3 * found  # so keeping the reference's slope would fail


def test_a_one_term_submodel_keeps_the_mean_survival_curve():
    table = cohort(400, (1, 1, 1, 1))
    fit = cohort_fit(table)
    small, whole = (x.predict_survival(table).mean() for x in (pms.project(fit, "x0"), fit))
    assert_allclose(small, whole, atol=0.01)


def test_the_score_test_allows_for_the_baseline():
    """Half the score statistic is the drop in KL, to second order."""
    table = cohort(200, (2, 0.02, 0.02, 0.02, 0.02)).assign(g=np.resize(list("abc"), 200))
    table["x1"] = table.x0**2
    fit = cohort_fit(table, draws=1)
    fit.parameters.slopes[:, 1:] = 0.005
    reference = fit.as_reference()
    space = TermSpace(reference.dataset, [0])
    with worker_threads(1) as workers:
        solver = solver_for(space, targets_of(space, reference.draws, np.arange(1)), {}, workers)
        options = np.ones(6, np.uint8), np.ones((1, 1)), 2, False, lambda: None
        search = solver.searches(space.vectors(space.root))(space.candidates, *options)
    kl = [pms.project(fit, ["x0", term], max_draws=1).kl for term in fit.design.variables]
    assert_allclose(search.first_promises(0)[1][1:], kl[0] - np.array(kl[1:]), rtol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_what_fitting_every_candidate_does(seed):
    table = cohort(100, np.r_[1.5, -1, 0.5, np.zeros(27)], seed)
    table.iloc[:, 3:30] += table[["x0"]].values
    fit = cohort_fit(table)
    quick, slow = (
        pms.select(fit, max_size=8, validate=None, clusters=3, exhaustive=each, **QUIET).ranking
        for each in (False, True)
    )
    assert quick == slow


def test_loo_is_a_plain_loop_over_the_rows():
    table = messy(16, effects=(0.5, 0.5, 0.5))
    fit = messy_fit(table, draws=50)
    found = pms.select(fit, max_size=1, clusters=1, validate="loo", exhaustive=True, **QUIET)
    dataset, obs = fit.model.dataset, fit.model.dataset.obs.for_draws()

    def log_lik(model):
        eta = model.predict_draws(table, "link").to_numpy()
        return model.family.log_density(obs, eta[..., None], model.parameters.named)

    by_term = [log_lik(pms.project(fit, terms)) for terms in (["x0"], ["x1"], ["x2"], [])]
    follow_up, expected = np.array([expected_follow_up(fit, draw) for draw in range(100)]), []
    for row, own in enumerate(log_lik(fit)):
        log_weights = array_stats.psislw(own)[0]
        target = np.tensordot(np.exp(log_weights), follow_up, 1)
        best = np.argmin([closest(dataset, [j], *target)[2] for j in range(3)])
        expected.append([logsumexp(log_weights + by_term[at][row]) for at in (-1, best)])
    assert_allclose(found.pointwise.elpd.unstack(), expected, atol=1e-6)


def test_without_terms_loo_s_c_index_is_a_half():
    found = pms.select(cohort_fit(cohort(), draws=200), validate="loo", **QUIET).table.c_index
    assert found[0] == 0.5 and found[3] > 0.65


def test_days_and_years_give_the_same_selection():
    table = messy()
    years, days = (
        pms.select(messy_fit(table.assign(time=table.time * unit), 100), validate="loo", **QUIET)
        for unit in (1, 365.25)
    )
    same = ["term", "kl", "elpd_diff", "elpd_diff_se", "c_index"]
    assert_frame_equal(years.table[same], days.table[same], atol=1e-6)
    assert_frame_equal(years.submodel(2).draws, days.submodel(2).draws, atol=1e-6)
    assert_allclose(
        years.submodel(2).predict(table, time=2), days.submodel(2).predict(table, time=730.5)
    )


def test_folds_share_the_events():
    dataset = cohort_fit(cohort(103)).model.dataset
    folds = make_folds(dataset, None, None, True, np.random.default_rng(0))
    assert np.ptp([dataset.obs.y[fold.rows].sum() for fold in folds]) <= 1


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("change", [{"time": 99.0}, {"time": 1e-3}, {"died": 0}])
def test_a_held_out_row_s_outcome_changes_nothing_that_its_fold_learns(change):
    table, folds = cohort(60), np.arange(60) % 3
    row = table.index[(folds == 0) & (table.died == 1)][0]
    changed = table.copy()
    changed.loc[row, list(change)] = list(change.values())

    def predictions(data):
        fit = pms.Model.from_formula("Surv(time, died) ~ .", data).fit(draws=100, chains=2, **QUIET)
        found = pms.select(fit, max_size=3, folds=PredefinedSplit(folds), **QUIET).pointwise
        return found.prediction.unstack().values, found.elpd.unstack().values

    (before, scored), (after, scored_after) = predictions(table), predictions(changed)
    others = (folds == 0) & (table.index != row)
    assert_array_equal(before[folds == 0], after[folds == 0])
    assert_array_equal(scored[others], scored_after[others])
    assert (before[folds != 0] != after[folds != 0]).all()


def test_a_reference_takes_the_draws_of_any_stepwise_model():
    table = messy()
    fit, X = messy_fit(table, draws=30), table[["x0", "x1", "x2"]]
    eta, draws = fit.predict_draws(table, "link").T, fit.family_draws
    given = {
        "family": "survival",
        "status": table.died,
        "weights": table.w,
        "weight_type": "frequency",
        "offset": table.o,
    }

    def refit(rows, seed):
        return eta, {"log_baseline_hazard": draws.values}

    # The level may sit in the linear predictor or in the baseline.
    options = {"family_draws": draws - 3, "cuts": fit.family.cuts, "refit": refit}
    reference = pms.Reference(X, table.time, eta + 3, **options, **given)
    assert_frame_equal(
        pms.project(reference, "x0").family_draws, pms.project(fit, "x0").family_draws
    )
    assert np.isfinite(pms.select(reference, folds=4, **QUIET).table.elpd).all()
    for wrong, message in [
        ({"cuts": None}, "needs cuts="),
        ({"cuts": [0, 1]}, "cuts must rise from above 0"),
        ({"cuts": [1, 2]}, "log_baseline_hazard must be 60 draws x 3 values"),
        ({"family_draws": None}, "needs family_draws=, with its draws of log_baseline_hazard"),
    ]:
        with pytest.raises(ValueError, match=message):
            pms.Reference(X, table.time, eta, **options | wrong, **given)


def test_a_reference_from_the_model_s_own_pymc_variables():
    table = cohort()
    fit = cohort_fit(table, draws=500)
    posterior = fit.idata.posterior.to_dataset()
    posterior["eta"] = (
        ("chain", "draw", "row"),
        fit.predict_draws(table, "link").values.T.reshape(2, 500, -1),
    )
    options = {"family": "survival", "status": "died", "cuts": fit.family.cuts}
    reference = pms.Reference.from_pymc(posterior, table, "time", eta="eta", **options)
    assert pms.project(reference, "x0").kl == pytest.approx(pms.project(fit, "x0").kl)
    found = pms.evaluate(pms.project(reference, []), time=4, **QUIET).table.estimate
    assert_array_equal(found[["c_index", "uno_c", "auc"]], 0.5)


def test_results_load_as_they_were_saved(tmp_path):
    table = messy()
    fit = messy_fit(table, draws=30)
    selection = pms.select(fit, validate="loo", **QUIET)
    for result in (fit, selection, selection.submodel(0), selection.submodel(2)):
        pms.save(result, tmp_path / "result.nc")
        loaded = pms.load(tmp_path / "result.nc")
        assert str(loaded.summary()) == str(result.summary())
        if result is not selection:
            assert loaded.family == result.family
            assert loaded.predict_survival(table).equals(result.predict_survival(table))
            pd.testing.assert_series_equal(loaded.log_density(table), result.log_density(table))
