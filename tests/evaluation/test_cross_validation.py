import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, cross_val_predict

from pmshrink import Model, Reference, evaluate, project, select
from pmshrink.selection.validating import plan
from tests.evaluation.models import QUIET, fixed, linear_data, ridge_reference
from tests.fakes import fake_fit, simulated_fit, simulated_table


def test_predictions_are_those_of_refits():
    X, y = linear_data(60, [1, -1, 0])
    submodel, folds = project(ridge_reference(X, y, 5), X.columns), KFold(4)
    found = evaluate(submodel, folds=folds, **QUIET)
    assert found.method == "kfold"
    assert_allclose(found.pointwise.prediction, cross_val_predict(Ridge(5), X, y, cv=folds))
    assert_array_equal(found.pointwise.fold, np.arange(60) // 15)
    assert "terms were given" in " ".join(found.notes)


def test_the_search_is_repeated_in_each_fold():
    X, y = linear_data(40, np.zeros(25))
    reference = ridge_reference(X, y, 1e-6)
    selection = select(reference, max_size=2, clusters=1, validate=None, **QUIET)
    found = evaluate(selection.submodel(1), folds=KFold(5), **QUIET)
    expected, chosen = np.empty(40), set()
    for train, held in KFold(5).split(X):
        best = X.iloc[train].corrwith(pd.Series(y)).abs().idxmax()
        line = LinearRegression().fit(X[[best]].iloc[train], y[train])
        expected[held] = line.predict(X[[best]].iloc[held])
        chosen.add(best)
    assert len(chosen) > 1
    assert_allclose(found.pointwise.prediction, expected, atol=1e-5)
    assert "search was repeated" in " ".join(found.notes)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "negative_binomial"])
def test_a_fit_is_scored_as_its_refits_score_new_rows(family, refits):
    fit, table = simulated_fit(family)
    found = evaluate(fit, folds=3, **QUIET).pointwise
    assert_array_equal(refits, [found.fold != fold for fold in range(3)])
    refit = fake_fit(Model.from_formula("y ~ .", table[found.fold != 0], family=family), draws=2000)
    held = found.fold == 0
    assert_allclose(found.elpd[held], refit.log_density(table[held]), rtol=0.05, atol=0.03)


def test_auc_compares_within_folds(refits):
    fit = simulated_fit("binomial")[0]
    found = evaluate(fit, baseline=project(fit, []), folds=KFold(4), **QUIET)
    folds = [rows for _, rows in found.pointwise.groupby("fold")]
    aucs = [roc_auc_score(rows.y, rows.prediction) for rows in folds]
    pairs = [rows.y.sum() * (1 - rows.y).sum() for rows in folds]
    assert found.table.estimate["auc"] == pytest.approx(np.average(aucs, weights=pairs))
    assert found.table.baseline["auc"] == 0.5
    assert len(refits) == 4  # the submodel shares its reference's


@pytest.mark.parametrize("folds", [KFold(4), LeaveOneOut()])
def test_the_slope_ignores_shifts_of_level_between_folds(folds):
    """Each fit's predictions are centred on their own mean over all rows."""
    X, y = linear_data(24, [1.5])
    submodel = project(ridge_reference(X, y, 500, draws=4), ["x0"])
    found = evaluate(submodel, folds=folds, **QUIET)
    centred = np.empty(24)
    for train, held in folds.split(X):
        everywhere = Ridge(500).fit(X.iloc[train], y[train]).predict(X)
        centred[held] = everywhere[held] - everywhere.mean()
    slope = found.table.estimate["calibration_slope"]
    assert slope == pytest.approx(np.polyfit(centred, y, 1)[0], rel=1e-5)
    assert np.polyfit(found.pointwise.prediction, y, 1)[0] < slope / 2


def test_a_baseline_is_scored_on_the_same_folds(refits):
    fit, table = simulated_fit("binomial")
    baseline = Model.from_formula("y ~ b", table, unpenalized="b")
    both = evaluate(fit, baseline=baseline, folds=3, **QUIET)
    assert len(refits) == 7
    assert_array_equal(refits[1::2], refits[2::2])
    assert_allclose(both.table.estimate, evaluate(fit, folds=3, **QUIET).table.estimate)
    assert_allclose(
        both.table.baseline, evaluate(fake_fit(baseline), folds=3, **QUIET).table.estimate
    )


def test_groups_stay_whole_and_are_the_units(refits, monkeypatch):
    monkeypatch.setattr("pmshrink.evaluation.tables.training_variances", lambda *given: {})
    table = simulated_table("gaussian").assign(site=np.arange(120) // 10)
    found = evaluate(fake_fit(Model.from_formula("y ~ a", table)), groups="site", **QUIET)
    by_site = found.pointwise.groupby(table.site)
    assert (by_site.fold.nunique() == 1).all()
    assert found.table.se["elpd"] == pytest.approx(np.sqrt(12) * by_site.elpd.sum().std())
    assert "only 12" in " ".join(found.notes)


def test_copies_are_dealt_as_the_expanded_tables_rows(refits):
    counts = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 100, 150, 250]})
    expanded = counts.loc[counts.index.repeat(counts.n)].reset_index()
    found = evaluate(
        fake_fit(Model.from_formula("y ~ x", counts, weights="n", weight_type="frequency")), **QUIET
    )
    expected = evaluate(fake_fit(Model.from_formula("y ~ x", expanded)), **QUIET).table
    assert (abs(found.table.estimate - expected.estimate) < 0.25 * expected.se).all()
    assert_allclose(found.table.se, expected.se, rtol=0.05)


def test_repeats_add_no_certainty():
    X, y = linear_data(80, [1, -1])
    submodel = project(ridge_reference(X, y), X.columns)
    once = evaluate(submodel, **QUIET)
    repeated = evaluate(submodel, folds=RepeatedKFold(n_repeats=3, random_state=0), **QUIET)
    assert_allclose(repeated.table.se, once.table.se, rtol=0.1)
    assert len(repeated.pointwise) == 80 and "fold" not in repeated.pointwise


def test_a_seed_repeats_on_any_backend():
    submodel = project(ridge_reference(*linear_data(40, [1, 0])), ["x0"])
    alone = evaluate(submodel, **QUIET)
    with joblib.parallel_config(backend="threading"):
        assert_frame_equal(evaluate(submodel, **QUIET | {"n_jobs": 2}).table, alone.table)
    assert not evaluate(submodel, **QUIET | {"seed": 2}).table.equals(alone.table)


def test_a_reference_without_refit_gets_loo():
    X, y = linear_data(60, [1, -1, 0])
    reference = ridge_reference(X, y, 5, draws=2000, refit=False)
    found = evaluate(project(reference, X.columns, max_draws=None), **QUIET)
    assert found.method == "loo"
    exact = cross_val_predict(Ridge(5), X, y, cv=LeaveOneOut())
    assert_allclose(found.pointwise.prediction, exact, atol=0.06)
    with pytest.raises(ValueError, match=r"folds needs K-fold.*refit="):
        evaluate(project(reference, []), folds=3)


@pytest.mark.parametrize("sampled", [False, True])
def test_loo_matches_the_selections_own_table(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(plan, "MOST_ROWS", 100)
        monkeypatch.setattr(plan, "SAMPLED_ROWS", 80)
    fit, table = simulated_fit("binomial")
    eta = fit.predict_draws(table, "link").to_numpy().T
    selection = select(Reference(table, "y", eta, family="binomial"), loo_rows=120, **QUIET)
    found = evaluate(selection.submodel(2), baseline=fit, **QUIET)
    expected = selection.table.loc[2]
    assert len(found.pointwise) == 120
    assert found.table.estimate["elpd"] == pytest.approx(expected.elpd, abs=0.01)
    assert found.table["diff"]["elpd"] == pytest.approx(expected.elpd_diff, abs=0.3)
    if not sampled:
        assert_allclose(found.table.estimate[["auc", "brier"]], [expected.auc, expected.brier])


def test_refit_trouble_is_reported(refits, monkeypatch):
    monkeypatch.setattr("pmshrink.refit.sampling_trouble", lambda *a, **k: ("It stuck.",))
    found = evaluate(simulated_fit()[0], folds=2, **QUIET)
    assert "2 of 2 refits had sampling trouble. The first: It stuck." in found.notes


def test_a_baseline_with_other_survival_times_is_refused(refits):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": rng.normal(size=60), "t": rng.exponential(size=60), "s": [0, 1] * 30}
    )
    model, in_days = (
        Model.from_formula("Surv(t, s) ~ a", own) for own in (table, table.assign(t=365 * table.t))
    )
    with pytest.raises(ValueError, match="times differ from the result's in 60 of 60 rows"):
        evaluate(fake_fit(model), baseline=in_days)
    assert not refits


def test_a_baseline_with_other_rows_is_refused_before_any_fitting(refits):
    fit, table = simulated_fit("binomial")
    for other, options, message in [
        (table[:100], {}, "fitted to 100 rows"),
        (table[::-1], {}, "other rows"),
        (table.assign(y=table.y.to_numpy()[::-1]), {}, "outcomes differ"),
        (table, {"weights": np.full(120, 2), "weight_type": "frequency"}, "weights differ"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(fit, baseline=Model.from_formula("y ~ a", other, **options))
    assert not refits


def test_what_cannot_be_cross_validated_is_refused():
    fit, table = simulated_fit("binomial")
    with pytest.raises(ValueError, match=r"baseline holds no training rows.*as data"):
        evaluate(fit, baseline=fixed("y ~ a", table, [0, 1]))
    with pytest.raises(ValueError, match="weights describes new rows"):
        evaluate(fit, weights=np.ones(120))
