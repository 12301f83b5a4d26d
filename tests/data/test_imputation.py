import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from pmshrink.data import Dataset
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.imputation.imputer import Imputer
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.imputation.stacking import stacked as stack
from pmshrink.model import Model
from tests.fakes import outcome_of, simulated_table

FORMULA = "y ~ a * group + log(b) + cr(c, df=3)"


def with_gaps(table, seed=0, share=0.2, columns=("a", "b", "c", "group")):
    rng = np.random.default_rng(seed)
    return table.assign(**{n: table[n].mask(rng.random(len(table)) < share) for n in columns})


def gaps_of(table, formula=FORMULA, **options):
    return Gaps.of(Dataset.from_formula(formula, table, missing="multiple", **options))


def imputations(gaps, count=1, seed=0):
    imputer, rng = Imputer(gaps), np.random.default_rng(seed)
    return np.array([imputer.draw(rng) for _ in range(count)])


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
    donors = imputations(ours)
    np.testing.assert_array_equal(donors, imputations(theirs))
    assert weights[donors].all()
    # Their own gaps keep the training mean.
    held_out = ours.filled(donors[0]).X[weights == 0]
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


def visits(people=300, seed=0, between=1.0):
    """Four visits each. `x` has the effect 1, and `z`, which correlates with it, has none."""
    rng, person = np.random.default_rng(seed), np.arange(4 * people) // 4
    z, own, effect = rng.normal(size=(3, people))[:, person]
    by_visit, noise = rng.normal(size=(2, len(person)))
    x = np.sqrt(between) * (0.6 * z + 0.8 * own) + np.sqrt(1 - between) * by_visit
    groups = {"id": person, "site": person % 25, "rater": rng.integers(30, size=len(person))}
    return pd.DataFrame({"x": x, "z": z, "y": x + 0.5 * effect + noise, **groups})


def lacking(table, by="id"):
    """Two groups in five lack `x` in all their rows."""
    return table.assign(x=table.x.mask(table[by] % 5 < 2))


@pytest.mark.parametrize("groups", ["(1 | id)", "(1 | site/id)", "(1 | rater) + (1 | id)"])
@pytest.mark.parametrize("is_factor", [False, True])
def test_a_person_gets_one_value_that_keeps_the_columns_relations(groups, is_factor):
    whole = visits().assign(site=lambda table: table.id // 12)
    if is_factor:
        whole["x"] = np.array(["low", "mid", "top"])[np.digitize(whole.x, [-0.4, 0.4])]
    table = lacking(whole)
    gaps = gaps_of(table, f"y ~ x + z + {groups}")
    tables = [gaps.filled(own).table for own in imputations(gaps, 5)]
    assert all(own.groupby("id").x.nunique().max() == 1 for own in tables)

    def relations(rows):
        rows = rows[rows.id % 5 < 2]
        return rows.assign(x=rows.x == "top" if is_factor else rows.x)[["x", "z", "y"]].cov().x

    np.testing.assert_allclose(relations(pd.concat(tables)), relations(whole), rtol=0.25)


@settings(max_examples=10)
@given(st.integers(0, 999), st.floats(0.1, 0.85))
def test_a_persons_gaps_take_the_value_of_their_other_rows(seed, share):
    whole = visits(120, seed)
    table = with_gaps(whole, seed, share, "x")
    found, known = imputed(table, "y ~ x + z + (1 | id)"), table.groupby("id").x.transform("any")
    np.testing.assert_array_equal(found.x[known], whole.x[known])
    assert found.groupby("id").x.nunique().max() == 1


def test_a_value_recorded_at_the_first_visit_alone_needs_no_donors():
    whole = visits(15)
    table = whole.assign(x=whole.x.mask(whole.id.duplicated()))
    gaps = Model.from_formula("y ~ x + (1 | id)", table, missing="multiple").gaps
    np.testing.assert_array_equal(gaps.filled(imputations(gaps)[0]).table.x, whole.x)


def test_a_column_of_the_outer_groups_gets_one_value_in_each():
    table = lacking(visits(100).assign(x=lambda t: t.groupby("site").x.transform("mean")), "site")
    found = imputed(table, "y ~ x + (1 | site/id)")
    assert found.groupby("site").x.nunique().max() == 1
    assert found.x[table.x.isna()].nunique() > 3


def test_a_blank_group_varies_within_and_between_as_the_others_do():
    whole = visits(between=0.8)
    gaps = gaps_of(lacking(whole), "y ~ x + z + (1 | id)")

    def covariances(rows):
        rows = rows[rows.id % 5 < 2]
        means = rows.groupby("id")[["x", "y"]].transform("mean")
        return [means.cov().x, (rows[["x", "y"]] - means).cov().x]

    found = [covariances(gaps.filled(own).table) for own in imputations(gaps, 5)]
    np.testing.assert_allclose(np.mean(found, axis=0), covariances(whole), rtol=0.25)


@pytest.mark.parametrize("between", [1.0, 0.8])
def test_nothing_of_a_held_out_visit_reaches_its_persons_imputation(between):
    table = lacking(visits(60, between=between))
    weights = 1.0 * (np.arange(len(table)) % 7 > 0)
    other = table.copy()
    other.loc[weights == 0, ["x", "y"]] = 3
    ours, theirs = (
        Gaps.of(gaps_of(rows, "y ~ x + z + (1 | id)").dataset.reweighted(weights))
        for rows in (table, other)
    )
    np.testing.assert_array_equal(imputations(ours), imputations(theirs))


def test_the_stacked_table_invents_no_variation_within_a_person():
    gaps = gaps_of(lacking(visits(50)), "y ~ x + z + (1 | id)")
    donors = imputations(gaps, 7)
    stacked, _ = stack(gaps, donors)
    means = np.mean([gaps.filled(own).X for own in donors], axis=0)
    np.testing.assert_allclose(stacked.X, means[stacked.kept])


def test_a_column_of_few_groups_is_refused_if_one_lacks_it():
    table = lacking(visits(15))
    with pytest.raises(ValueError, match="'x' has values in only 9 of 15 groups of 'id'"):
        Model.from_formula("y ~ x + (1 | id)", table, missing="multiple")


def test_gaps_in_rows_with_several_trials_are_refused_with_advice_that_works():
    rng = np.random.default_rng(0)
    table = with_gaps(pd.DataFrame({"x": rng.normal(size=60), "n": 4}), columns="x")
    table["hits"] = rng.binomial(table.n, 0.4)
    with pytest.raises(ValueError, match=r"'x' has gaps in \d+ rows with several trials") as error:
        Model.from_formula("hits ~ x", table, trials="n", missing="multiple")
    exec(str(error.value).split("in a row: ")[1], names := {"table": table, "np": np})
    long = Model.from_formula("hit ~ x", names["long"], missing="multiple").dataset
    assert long.table.groupby(level=0).hit.agg(["sum", "size"]).values.tolist() == [
        [hits, 4] for hits in table.hits
    ]
    single = table.assign(n=table.n.mask(table.x.isna(), 1), hits=table.hits.clip(upper=1))
    assert Model.from_formula("hits ~ x", single, trials="n", missing="multiple").gaps


@pytest.mark.parametrize("family", ["gaussian", "survival"])
def test_imputing_neither_reads_nor_changes_global_settings(family, monkeypatch):
    gaps = gaps_of(with_gaps(simulated_table(family)), f"{outcome_of(family)} ~ a + b + group")
    expected = imputations(gaps)
    catch, callers = warnings.catch_warnings, set()

    def recorded(**options):
        callers.add(sys._getframe(1).f_globals["__name__"].split(".")[0])
        return catch(**options)

    monkeypatch.setattr(warnings, "catch_warnings", recorded)  # it isn't thread-safe
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_array_equal(imputations(gaps), expected)
    assert not callers & {"pmshrink", "sklearn"}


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
    gaps = gaps_of(table, weights="w", weight_type="frequency")
    donors = imputations(gaps, 7)
    stacked, units = stack(gaps, donors)
    np.testing.assert_allclose(np.bincount(stacked.kept, stacked.obs.weights), table.w)
    assert units.sum() == pytest.approx(table.w.sum())
    same = [np.isclose(gaps.filled(own).X[stacked.kept], stacked.X).all(axis=1) for own in donors]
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
    slopes = rng.normal(size=(5, *(classes or [1])))
    model = ConditionalModel.of(inputs, dataset, np.ones(300), slopes)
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
    # Among the gaps the ridge scales their covariance, and adds no noise to each alone.
    left = table[gap].cov(ddof=0).values * (1 + 4 / 600) - B @ S.loc[seen, gap].values
    noise = filling.noise(np.tile(slopes, (500, 1, 1)), slice(None)).reshape(2, 500, -1)
    np.testing.assert_allclose(noise[0].T @ noise[0] / 500, effects.T @ left @ effects, rtol=1e-6)
    assert not noise[1].any()


def test_a_wide_gap_model_links_the_large_effects_to_what_predicts_them():
    X = np.random.default_rng(0).normal(size=(60, 400))
    X[:, 300] = X[:, 7] + 0.2 * X[:, 300]
    dataset = Dataset.from_arrays(X, X[:, 7] / 3, missing="multiple")
    slopes = np.where(np.arange(400) == 7, 1, np.linspace(0.01, 0, 400))[:, None]
    model = ConditionalModel.of(Inputs.of(dataset.design), dataset, np.ones(60), slopes)
    assert {7, 300} < set(model.linked) and len(model.linked) == 20


@pytest.mark.parametrize("slope", [1.0, -1.0])
def test_a_gap_in_a_skewed_column_gives_the_risk_of_its_real_values(slope):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.lognormal(size=5000), "y": rng.normal(size=5000)})
    dataset = Dataset.from_formula("y ~ x", table, missing="multiple")
    inputs, slopes = Inputs.of(dataset.design), np.array([[slope]])
    model = ConditionalModel.of(inputs, dataset, np.ones(5000), slopes)
    noise = model.filling(inputs, np.array([[np.nan]]), slopes).noise(
        np.tile(slopes, (400, 1, 1)), [0]
    )
    risk = expit(slope * (table.x.mean() - 2.5) + noise).mean()
    assert risk == pytest.approx(expit(slope * (table.x - 2.5)).mean(), abs=0.025)
