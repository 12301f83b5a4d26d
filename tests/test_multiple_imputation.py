import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import norm
from sklearn.model_selection import KFold, PredefinedSplit

import pmshrink as pms
from pmshrink.evaluation.exported import equation_draws
from pmshrink.evaluation.trained_model import score_all_rows
from pmshrink.inference.convergence import sampling_trouble
from tests.data.test_imputation import lacking, visits, with_gaps
from tests.fakes import grouped_table, outcome_of, simulated_table

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")]
QUIET = {"seed": 0, "progress": False, "n_jobs": 1}
SHORT = {"draws": 40, "chains": 2, "tune": 30, "thin": 1, **QUIET}


def study(rows=200, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    z, own, spare, error = rng.normal(size=(4, rows))
    x = 50 + 6 * z + 8 * own
    table = pd.DataFrame({"x": x, "z": z, "spare": spare, "y": 0.1 * x + 0.5 * z + noise * error})
    return table.assign(x=table.x.mask(rng.random(rows) < np.where(table.y > 5, 0.7, 0.25)))


def short_fit(table, formula="y ~ .", **options):
    model = pms.Model.from_formula(formula, table, missing="multiple", imputations=2, **options)
    return model.fit(**SHORT)


@pytest.fixture(scope="module")
def flat():
    wide = {"unpenalized": ["x", "z", "spare"], "unpenalized_scale": 100}
    return pms.Model.from_formula("y ~ .", study(), missing="multiple", **wide).fit(**QUIET)


def test_the_pooled_draws_follow_rubins_rules(flat):
    fits = [smf.ols("y ~ x + z + spare", table).fit() for table in flat.imputed_tables()]
    estimates = pd.DataFrame([each.params for each in fits])
    within = pd.DataFrame([each.bse**2 for each in fits]).mean()
    total = np.sqrt(within + estimates.var(ddof=0))
    assert len(fits) == 20 and total.x > 1.08 * np.sqrt(within.x)
    np.testing.assert_allclose((flat.params - estimates.mean()) / total, 0, atol=0.07)
    np.testing.assert_allclose(flat.bse, total, rtol=0.05)


def test_differences_between_imputations_are_not_taken_for_bad_mixing(flat):
    assert not flat.diagnostics["trouble"]
    assert flat.diagnostics["min_ess_bulk"] > 2000


def test_chains_that_disagree_are_still_noticed(flat):
    draws = flat.posterior.parameters.mapped(np.copy)
    draws.slopes[:1000, 0] += 2 * draws.slopes[:, 0].std()
    assert "chains disagree" in sampling_trouble(replace(flat.posterior, parameters=draws))[0]


def test_a_projection_is_least_squares_on_the_imputed_tables(flat):
    whole = pms.project(flat, ["x", "z", "spare"], max_draws=None)
    np.testing.assert_allclose(whole.params, flat.params, rtol=1e-7)
    stacked = pd.concat(flat.imputed_tables())
    expected = smf.ols("y ~ x", stacked).fit().params
    np.testing.assert_allclose(pms.project(flat, ["x"], forced=[]).params.x, expected.x, rtol=0.02)


def test_a_gap_is_predicted_from_the_rows_other_columns():
    def contrast(rows, seed):
        a, own, error = np.random.default_rng(seed).normal(size=(3, rows))
        b = 0.9 * a + np.sqrt(0.19) * own
        return pd.DataFrame({"a": a, "b": b, "y": 2 * (a - b) + 0.1 * error})

    table, new = with_gaps(contrast(600, 0), 0, 0.3, "b"), contrast(2000, 1).assign(b=np.nan)
    fit = pms.Model.from_formula("y ~ .", table, missing="multiple", imputations=8).fit(**QUIET)
    selection = pms.select(fit, folds=2, **QUIET)
    assert selection.suggest_size() == 2
    best = norm(0.2 * new.a, np.sqrt(4 * 0.19 + 0.01))  # of y given a
    for model in fit, pickle.loads(pickle.dumps(selection.submodel())):
        assert np.std(model.predict(new) - best.mean()) < 0.06
        assert model.log_density(new).mean() == pytest.approx(best.logpdf(new.y).mean(), abs=0.03)
        ends = model.predict_interval(new, seed=0)
        assert new.y.between(ends.lower, ends.upper).mean() == pytest.approx(0.95, abs=0.025)


def test_a_submodel_is_evaluated_as_it_would_be_used():
    rng = np.random.default_rng(0)
    x, own, error = rng.normal(size=(3, 400))
    whole = pd.DataFrame({"x": x, "twin": x + 0.3 * own, "y": x + 0.3 * error})
    table = with_gaps(whole, 0, 0.4, "x")
    small = pms.project(short_fit(table), ["x"])
    found = pms.evaluate(small, folds=2, **QUIET).pointwise.elpd.mean()
    assert found == pytest.approx(small.log_density(table).mean(), abs=0.05)


def test_select_scores_each_size_as_evaluate_does():
    rng = np.random.default_rng(0)
    x, own, error = rng.normal(size=(3, 400))
    whole = pd.DataFrame({"x": x, "twin": x + 0.6 * own, "y": x + 0.3 * error})
    selection = pms.select(short_fit(with_gaps(whole, 0, 0.4, "x")), folds=KFold(2), **QUIET)
    assert selection.ranking == ["x", "twin"]
    evaluated = [pms.evaluate(selection.submodel(size), folds=KFold(2), **QUIET) for size in (1, 2)]
    elpds = [each.pointwise.elpd.sum() for each in evaluated]
    assert elpds[1] - elpds[0] > 50  # the twin stands in for the gaps
    np.testing.assert_allclose(selection.table.elpd.iloc[1:3], elpds, atol=10)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_submodel_is_scored_by_its_own_predictions(family):
    table = with_gaps(simulated_table(family, 150))
    fit = short_fit(table, "y ~ a * group + log(b) + cr(c, df=3)", family=family)
    reference, design = fit.as_reference(), fit.design
    for terms in ["a"], ["group", "cr(c, df=3)"], ["log(b)", "a:group"]:
        small = pms.project(fit, terms)
        columns = design.columns_of(design.find([t.name for t in small.design.terms], "terms"))
        ((_, expected),) = small.predictor.linear_predictor(table, reference.dataset.obs)
        found = reference.draws_of(small.parameters, columns).by_row()
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("columns", [3, 60])
def test_a_pickled_estimator_predicts_the_same(columns):
    X = np.random.default_rng(0).lognormal(size=(50, columns))
    y, X[::5, 0] = X[:, 0] > 1, np.nan
    estimator = pms.ShrinkageClassifier(missing="multiple", draws=4, chains=1, random_state=0)
    twin = pickle.loads(pickle.dumps(estimator.fit(X, y)))
    np.testing.assert_array_equal(twin.predict_proba(X), estimator.predict_proba(X))


def test_a_held_out_rows_outcome_does_not_reach_its_prediction():
    table = study(120)
    first = table.index < 40
    other = table.assign(y=table.y.mask(first, 10 - table.y))

    def predictions(rows):
        fit = short_fit(rows)
        selection = pms.select(fit, folds=KFold(3), max_size=2, **QUIET)
        by_size = selection.pointwise.prediction.unstack().to_numpy()
        return np.c_[by_size, pms.evaluate(fit, folds=KFold(3), **QUIET).pointwise.prediction]

    ours, theirs = predictions(table), predictions(other)
    assert table.x[first].isna().any()
    np.testing.assert_allclose(ours[first], theirs[first], rtol=1e-9)
    assert not np.allclose(ours[~first], theirs[~first], rtol=1e-3)


def test_what_would_leak_is_refused(flat):
    for leaky in (
        flat.loo,
        lambda: flat.to_idata(log_likelihood=True),
        lambda: pms.select(flat, validate="loo"),
    ):
        with pytest.raises(ValueError, match="outcome helped to fill its gaps"):
            leaky()
    with pytest.raises(ValueError, match="imputed_tables"):
        _ = flat.model.pymc_model


def test_a_table_without_gaps_is_fitted_as_ever():
    table = study().dropna()
    fit, plain = short_fit(table), pms.Model.from_formula("y ~ .", table).fit(**SHORT)
    pd.testing.assert_series_equal(fit.params, plain.params)
    assert "log_likelihood" in fit.to_idata(log_likelihood=True)


def test_a_single_gap_can_be_held_out():
    table = study().dropna()
    table.iloc[0, 0] = np.nan
    selection = pms.select(short_fit(table), **QUIET)
    assert selection.validation == "kfold" and selection.ranking[:2] == ["x", "z"]


@pytest.mark.parametrize(
    "family", ["binomial", "negative_binomial", "survival", "ordinal", "multinomial"]
)
def test_each_family_is_selected_and_saved(family, tmp_path):
    table = with_gaps(simulated_table(family, 150), columns=["a", "group"]).assign(name="secret")
    fit = short_fit(table, f"{outcome_of(family)} ~ a + b + c + group", family=family)
    selection = pms.select(fit, folds=2, **QUIET)
    assert selection.ranking[0] == "a"
    assert selection.table.elpd_diff.iloc[-1] == pytest.approx(0, abs=1e-3)
    pms.save(fit, tmp_path / "fit.nc")
    assert b"secret" not in pickle.dumps(fit)
    loaded = pms.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(loaded.log_density(table), fit.log_density(table))
    pms.save(small := selection.submodel(2), tmp_path / "small.nc")
    assert pms.load(tmp_path / "small.nc").log_density(table).equals(small.log_density(table))
    assert loaded.imputed_tables()[1].a.equals(fit.imputed_tables()[1].a)
    assert loaded.summary().as_text() == fit.summary().as_text()


def test_a_persons_column_keeps_its_effect_from_its_neighbour():
    whole, formula = visits(150), "y ~ x + z + (1 | id)"
    options = {"draws": 200, "chains": 1, "tune": 50, "thin": 1, **QUIET}
    known = pms.Model.from_formula(formula, whole).fit(**options)
    fit = pms.Model.from_formula(formula, lacking(whole), missing="multiple").fit(**options)
    np.testing.assert_allclose(fit.params, known.params, atol=0.12)
    # Without the column, what it explained goes to the groups, and not to the noise.
    ours, theirs = (pms.project(each, ["z"]).dispersion.mean() for each in (fit, known))
    assert ours == pytest.approx(theirs, rel=0.03)


@pytest.fixture(scope="module")
def people():
    """A fit to three visits each, and the fourth visits of the people who lack `x`."""
    whole = visits(150)
    table = lacking(whole.assign(y=whole.y + 2 * whole.x))
    is_last, formula = table.index % 4 == 3, "y ~ z + x + (1 | id)"
    model = pms.Model.from_formula(formula, table[~is_last], missing="multiple", imputations=10)
    return model.fit(**SHORT), table[is_last & table.x.isna()]


def test_a_known_persons_gap_gets_what_was_imputed_for_them(people, tmp_path):
    fit, later = people
    imputed = pd.concat(fit.imputed_tables()).groupby("id").x.mean()
    filled = later.assign(x=later.id.map(imputed))
    for model in fit, pms.project(fit, ["x"]), pms.project(fit, ["x", "z"]):
        found = model.predict(later)
        np.testing.assert_allclose(found, model.predict(filled), atol=0.2)  # for the rounding
        assert np.mean((found - later.y) ** 2) < 2  # a person's own mean has 4/3
        assert model.log_density(later).mean() > -1.85
        pms.save(model, tmp_path / "model.nc")
        for twin in pms.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model)):
            np.testing.assert_allclose(twin.predict(later), found)


def test_a_known_persons_gap_in_a_curve_gets_the_curve_of_what_was_imputed():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(120), 4)
    year = rng.uniform(1990, 2025, 120)[person]
    y = 0.02 * (year - 2000) ** 2 + rng.normal(0, 0.5, 120)[person] + rng.normal(size=480)
    table = pd.DataFrame({"id": person, "year": np.where(person < 30, np.nan, year), "y": y})
    formula, flat = "y ~ year + I(year**2) + (1 | id)", {"unpenalized_scale": 1e4}
    model = pms.Model.from_formula(
        formula,
        table,
        missing="multiple",
        imputations=5,
        unpenalized=["year", "I(year**2)"],
        **flat,
    )
    fit, later = model.fit(**SHORT), table[person < 30]
    each = [fit.predict(own[person < 30]) for own in fit.imputed_tables()]
    np.testing.assert_allclose(fit.predict(later), np.mean(each, axis=0), atol=0.4)  # rounding
    # What is known of a person leaves no more doubt than there is of anyone.
    assert fit.predict_draws(later).std(axis=1).max() < 1.2 * y.std()


def test_a_submodel_keeps_no_measured_value_and_none_for_new_groups(people):
    fit, later = people
    small = pms.project(fit, ["x"])
    blank = small.gap_model.blank_groups
    np.testing.assert_array_equal(blank.levels, later.id)
    assert not np.isin(blank.means, fit.model.dataset.table.x).any()
    for bare in small.for_new_groups(), small.exported(), pms.project(fit, ["z"]):
        assert b"BlankGroups" not in pickle.dumps(bare)
    strangers = later.assign(id=later.id + 1000)
    np.testing.assert_allclose(small.predict(strangers), small.for_new_groups().predict(later))


def test_a_known_persons_held_out_gap_is_scored_as_it_is_predicted(people):
    fit, _ = people
    table = fit.model.dataset.table
    folds = PredefinedSplit(np.arange(len(table)) % 3)
    selection = pms.select(fit, folds=folds, **QUIET)
    evaluation = pms.evaluate(selection.submodel(1), folds=folds, **QUIET)
    errors = (evaluation.pointwise.prediction - fit.model.dataset.obs.y)[table.x.isna().to_numpy()]
    assert np.mean(errors**2) < 2.2  # the mean of a person's two other visits has 3/2
    assert selection.table.elpd.iloc[1] == pytest.approx(evaluation.pointwise.elpd.sum(), abs=15)


def test_an_equation_is_scored_without_what_was_imputed_for_a_person(people):
    reference = people[0].as_reference()
    table, point = reference.dataset.table, pms.project(reference, ["x"]).exported()
    found = equation_draws(reference, point.parameters, np.array([1])).by_draw()[0, :, 0]
    np.testing.assert_allclose(found, point.predict(table))


def test_a_person_who_is_scored_as_new_loses_what_was_imputed_for_them(people):
    fit, _ = people
    reference, table = fit.as_reference(), fit.model.dataset.table
    scores = score_all_rows(reference.dataset, reference.draws, [np.ones((len(table), 1), bool)])
    # Only 400 of the 500 draws are scored.
    np.testing.assert_allclose(scores.mean.ravel(), fit.predict(table.assign(id=-1)), atol=0.02)


def test_groups_and_survey_weights_go_through():
    table = with_gaps(grouped_table("gaussian"), columns=["a", "size"])
    table["w"] = np.resize([0.5, 1.5], len(table))
    fit = short_fit(table, "y ~ a + b + c + size + (1 | site)", weights="w", weight_type="sampling")
    selection = pms.select(fit, groups="site", folds=2, **QUIET)
    assert {"a", "b"} < set(selection.ranking[:3])
    assert selection.table.elpd_diff.iloc[-1] == pytest.approx(0, abs=1e-3)
