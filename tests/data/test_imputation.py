import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from pmshrink.data import Dataset
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.imputation.matching import Imputer
from pmshrink.data.inputs import Inputs
from pmshrink.model import Model
from tests.fakes import simulated_table

FORMULA = "y ~ a * group + log(b) + cr(c, df=3)"


def with_gaps(table, seed=0, share=0.2, columns=("a", "b", "c", "group")):
    rng = np.random.default_rng(seed)
    return table.assign(**{n: table[n].mask(rng.random(len(table)) < share) for n in columns})


def gaps_of(table, formula=FORMULA, **options):
    return Gaps.of(Dataset.from_formula(formula, table, missing="multiple", **options))


def imputations(gaps, count=1, seed=0):
    imputer, rng = Imputer(gaps), np.random.default_rng(seed)
    return np.array([imputer.lenders(rng) for _ in range(count)])


def imputed(table, formula, **options):
    gaps = gaps_of(table, formula, **options)
    return gaps.filled(imputations(gaps)[0]).table


@settings(max_examples=5)
@given(st.integers(0, 999), st.floats(0.05, 0.6), st.sampled_from(["str", "category", object]))
def test_a_gap_takes_an_observed_value_and_nothing_else_changes(seed, share, dtype):
    table = with_gaps(simulated_table("gaussian", 60).astype({"group": dtype}), seed, share)
    gaps = gaps_of(table)
    filled = gaps.filled(imputations(gaps, seed=seed)[0])
    for name, column in table.items():
        assert filled.table[name].isin(column.dropna()).all()
        assert filled.table[name][column.notna()].equals(column.dropna())
    np.testing.assert_allclose(filled.X, gaps.dataset.design.matrix(filled.table))


def test_nothing_of_a_held_out_row_reaches_an_imputation():
    table = with_gaps(simulated_table("gaussian"))
    weights = 1.0 * (np.arange(len(table)) % 4 > 0)
    other = table.copy()
    other.loc[weights == 0, ["y", "a", "b"]] *= 3
    ours, theirs = (Gaps.of(gaps_of(t).dataset.reweighted(weights)) for t in (table, other))
    lenders = imputations(ours)
    np.testing.assert_array_equal(lenders, imputations(theirs))
    assert weights[lenders].all()
    # Their own gaps keep the training mean.
    held_out = ours.filled(lenders[0]).X[weights == 0]
    np.testing.assert_allclose(held_out, ours.dataset.X[weights == 0])


def test_imputations_keep_the_covariances_that_dropping_rows_bends():
    rng = np.random.default_rng(0)
    covariance = np.array(
        [[1, 0.8, 0.3, 0.6], [0.8, 1, 0.4, 0.5], [0.3, 0.4, 1, 0.2], [0.6, 0.5, 0.2, 1]]
    )
    whole = pd.DataFrame(rng.multivariate_normal(np.zeros(4), covariance, 4000), columns=[*"abcy"])
    table = whole.copy()
    table.loc[rng.random(4000) < np.where(whole.y > 0, 0.7, 0.05), ["a", "b"]] = np.nan
    assert (table.dropna().cov() - whole.cov()).abs().max().max() > 0.1
    gaps = gaps_of(table, "y ~ a + b + c")
    found = pd.concat(gaps.filled(own).table for own in imputations(gaps, 5))
    np.testing.assert_allclose(found.cov(), whole.cov(), atol=0.05)
    np.testing.assert_allclose(found.mean(), whole.mean(), atol=0.04)


def test_an_effect_that_is_no_straight_line_survives():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    table = with_gaps(pd.DataFrame({"x": x, "y": x**2 + rng.normal(0, 0.5, 1500)}), 1, 0.4, "x")
    found = imputed(table, "y ~ cr(x, df=4)")
    assert np.polyfit(found.x, found.y, 2)[0] == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("sites", [6, 40])
def test_a_column_of_the_groups_gets_its_own_groups_value(sites):
    rng = np.random.default_rng(0)
    site = np.arange(600) % sites
    whole = pd.DataFrame({"site": site, "x": rng.normal(size=sites)[site], "y": rng.random(600)})
    found = imputed(with_gaps(whole, columns="x"), "y ~ x + (1 | site)")
    assert np.corrcoef(found.x, whole.x)[0, 1] > 0.999


def test_rows_with_the_same_prediction_all_lend():
    rng = np.random.default_rng(0)
    table = with_gaps(pd.DataFrame({"x": rng.normal(size=400), "y": [0, 1] * 200}), 0, 0.5, "x")
    assert imputed(table, "y ~ x").x[table.x.isna()].nunique() > 70


def test_a_wide_table_is_imputed_from_the_columns_that_matter():
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.normal(size=(80, 500))).add_prefix("x").assign(y=rng.random(80))
    whole["x0"] = whole.x7 + 0.1 * whole.x0
    table = with_gaps(whole, share=0.3, columns=["x0"])
    assert (imputed(table, "y ~ .").x0 - whole.x0)[table.x0.isna()].std() < 0.45


def test_columns_that_only_a_shared_term_reads_are_imputed():
    table = with_gaps(simulated_table("gaussian"))
    found = imputed(table, "y ~ I(a / b) + I((group == 'top') * c)")
    assert not found.isna().any().any()


def test_the_stacked_table_weighs_each_row_once_and_uses_every_imputation():
    table = with_gaps(simulated_table("gaussian")).assign(w=np.resize([1, 2, 3], 120))
    gaps = gaps_of(table, weights="w")
    lenders = imputations(gaps, 7)
    stacked, units = gaps.stacked(lenders)
    np.testing.assert_allclose(np.bincount(stacked.kept, stacked.obs.weights), table.w)
    assert units.sum() == pytest.approx(table.w.sum())
    same = [np.isclose(gaps.filled(own).X[stacked.kept], stacked.X).all(axis=1) for own in lenders]
    assert np.any(same, axis=0).all()
    alone = np.array(same)[:, np.sum(same, axis=0) == 1]
    assert alone.any(axis=1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "impute", "imputations": 5}, 'imputations is for missing="multiple"'),
        ({"missing": "multiple", "imputations": 1}, "imputations must be"),
        ({"missing": "multiple", "imputations": 10**6}, "at most 500"),
    ],
)
def test_the_number_of_imputations_is_checked(options, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_formula(FORMULA, simulated_table("gaussian"), **options)


def test_too_many_columns_with_gaps_are_refused():
    X = np.random.default_rng(0).normal(size=(20, 1001))
    X[0] = np.nan
    with pytest.raises(ValueError, match="at most 1,000 columns with gaps"):
        Dataset.from_arrays(X, np.linspace(0, 1, 20), missing="multiple")


@pytest.mark.parametrize(("rows", "seen"), [(30, 19), (200, 59)])
def test_a_column_with_few_values_is_refused(rows, seen):
    table = simulated_table("gaussian", rows)
    table.iloc[seen:, 0] = np.nan
    with pytest.raises(ValueError, match=f"'a' has values in only {seen} of {rows} rows"):
        Model.from_formula("y ~ .", table, missing="multiple")
    table.iloc[seen, 0] = 0
    assert Model.from_formula("y ~ .", table, missing="multiple").gaps.names == ["a"]


def test_rows_that_stand_for_many_are_refused():
    table = with_gaps(simulated_table("gaussian")).assign(w=40)
    with pytest.raises(ValueError, match="Give each copy a row"):
        Model.from_formula("y ~ .", table, missing="multiple", weights="w", weight_type="frequency")


def test_an_imputed_value_that_breaks_a_term_is_named_before_fitting():
    table = with_gaps(simulated_table("gaussian").assign(top=lambda t: t.b + 1), columns=["top"])
    with pytest.raises(ValueError, match=r"With an imputed value, log.top - b. .* as a column"):
        Model.from_formula("y ~ log(top - b)", table, missing="multiple")


@pytest.mark.parametrize("classes", [(), (3,)])
def test_a_gap_model_conditions_as_a_normal_distribution_does(classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) + 3, columns=[*"abcdy"]
    )
    dataset = Dataset.from_formula("y ~ a * b + c + d", table, missing="multiple")
    inputs, names = Inputs.of(dataset.design), list(dataset.design.column_names)
    slopes = rng.normal(size=(5, *classes))
    model = GapModel.of(inputs, dataset, np.ones(300), slopes)
    new = table.iloc[:2].assign(a=[np.nan, 1], c=[np.nan, 2])
    filling = model.filling(inputs, inputs.read(new), slopes)

    S, mean, gap, seen = table.cov(ddof=0), table.mean(), ["a", "c"], ["b", "d"]
    S += np.diag(np.diag(S)) * 4 / 600
    B = S.loc[gap, seen].values @ np.linalg.inv(S.loc[seen, seen])
    a, c = mean[gap] + B @ (new.iloc[0][seen] - mean[seen])
    expected = dataset.design.matrix(new.fillna({"a": a, "c": c}))
    np.testing.assert_allclose(dataset.design.matrix(new) + filling.change, expected)
    of_a = slopes[names.index("a")] + new.b.iloc[0] * slopes[names.index("a:b")]
    effects = np.array([of_a, slopes[names.index("c")]]).reshape(2, -1)
    left = S.loc[gap, gap].values - B @ S.loc[seen, gap].values
    noise = filling.noise(500).reshape(2, 500, -1)
    np.testing.assert_allclose(noise[0].T @ noise[0] / 500, effects.T @ left @ effects, rtol=1e-6)
    assert not noise[1].any()


def test_a_wide_gap_model_links_the_large_effects_to_what_predicts_them():
    X = np.random.default_rng(0).normal(size=(60, 400))
    X[:, 300] = X[:, 7] + 0.2 * X[:, 300]
    dataset = Dataset.from_arrays(X, X[:, 7] / 3, missing="multiple")
    slopes = np.where(np.arange(400) == 7, 1, np.linspace(0.01, 0, 400))
    model = GapModel.of(Inputs.of(dataset.design), dataset, np.ones(60), slopes)
    assert {7, 300} < set(model.linked) and len(model.linked) == 20


@pytest.mark.parametrize("slope", [1.0, -1.0])
def test_a_gap_in_a_skewed_column_gives_the_risk_of_its_real_values(slope):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.lognormal(size=5000), "y": rng.normal(size=5000)})
    dataset = Dataset.from_formula("y ~ x", table, missing="multiple")
    inputs, slopes = Inputs.of(dataset.design), np.array([slope])
    model = GapModel.of(inputs, dataset, np.ones(5000), slopes)
    noise = model.filling(inputs, np.array([[np.nan]]), slopes).noise(400)
    risk = expit(slope * (table.x.mean() - 2.5) + noise).mean()
    assert risk == pytest.approx(expit(slope * (table.x - 2.5)).mean(), abs=0.025)
