import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import pmshrink as pms
from tests.fakes import simulated_table

TABLE = simulated_table("gaussian")
X, y = TABLE.drop(columns="y"), TABLE.y
SHORT = {"draws": 200, "chains": 1, "fit_options": {"tune": 100}, "random_state": 0}


def selector(**options):
    return pms.ProjectionSelector(**{"method": "gibbs", **SHORT, **options})


def kept(fitted):
    return fitted.get_feature_names_out().tolist()


@pytest.mark.sampling
def test_by_default_validation_finds_the_true_columns():
    fitted = selector().set_output(transform="pandas").fit(X, y)
    assert fitted.selection_.validation is not None
    assert (kept(fitted), fitted.size_) == (["a", "b", "group"], 3)
    pd.testing.assert_frame_equal(fitted.transform(X), X[["a", "b", "group"]])
    coded = np.column_stack([X.a, X.b, X.c, X.group == "mid", X.group == "top"])
    contrasts = fitted.submodel_.params[["group[T.mid]", "group[T.top]"]]
    by_hand = coded @ [*fitted.coef_[:3], *contrasts] + fitted.intercept_
    np.testing.assert_allclose(fitted.submodel_.predict(X), by_hand)


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("options", "columns", "validation"),
    [
        ({"size": 1}, ["a"], None),
        ({"size": 1, "unpenalized": "c"}, ["a", "c"], None),
        ({"size": 1, "folds": 2}, ["a"], "kfold"),
        ({"explained": 0.8}, ["a", "b"], None),
        ({"explained": 0.1, "min_size": 2}, ["a", "b"], None),
        ({"tolerance": 1e4}, [], "loo"),
    ],
)
def test_other_ways_to_choose_the_size(options, columns, validation):
    fitted = selector(**options).fit(X, y)
    assert (kept(fitted), fitted.selection_.validation) == (columns, validation)


@pytest.mark.sampling
def test_without_max_size_the_path_is_as_long_as_the_options_need():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(150, 30))
    outcome = wide.sum(axis=1) + rng.normal(size=150)
    fitted = selector(explained=0.9).fit(wide, outcome)
    explained = fitted.selection_.table["explained"]
    assert fitted.size_ > 20
    assert explained[fitted.size_ - 1] < 0.9 <= explained[fitted.size_]
    assert selector(explained=0.01, min_size=25).fit(wide, outcome).support_.sum() == 25


@pytest.mark.sampling
def test_limits_that_cannot_be_met_are_reported():
    with pytest.raises(ValueError, match=r"No size up to 2.*Raise max_size"):
        selector(max_size=2).fit(X, y)
    with pytest.warns(UserWarning, match="Keeping 4 columns, not 9"):
        assert selector(size=9).fit(X, y).support_.all()


@pytest.mark.sampling
def test_an_offsets_column_is_kept_for_the_next_step():
    table = X.assign(days=np.linspace(1, 9, len(X)))
    assert kept(selector(size=1, offset="log(days)").fit(table, y)) == ["a", "days"]


@pytest.mark.sampling
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_factors_and_text_labels_pass_through_a_pipeline(output):
    labels = np.where(y > y.median(), "high", "low")
    steps = selector(size=3), pms.ShrinkageClassifier(method="gibbs", **SHORT)
    pipeline = make_pipeline(*steps).set_output(transform=output)
    table = X.astype({"group": "category"})
    assert pipeline.fit(table, labels).score(table, labels) > 0.8
    assert kept(pipeline[0]) == ["a", "b", "group"]


@pytest.mark.sampling
def test_a_frame_with_factors_keeps_its_types():
    table = X.assign(group=pd.Categorical(pd.factorize(X.group)[0]), flag=X.c > 0)
    fitted = selector(size=3).fit(table, y)
    pd.testing.assert_frame_equal(fitted.transform(table), table[["a", "b", "group"]])
    pd.testing.assert_frame_equal(selector(size=0).fit_transform(table, y), table[[]])
    polars = pl.DataFrame(X.to_dict("list"))
    fitted = selector(size=3).set_output(transform="polars").fit(polars, y)
    assert fitted.transform(polars).equals(polars.drop("c"))


@pytest.mark.sampling
def test_a_grid_search_over_sizes():
    pipeline = make_pipeline(selector(), LinearRegression())
    search = GridSearchCV(pipeline, {"projectionselector__size": [1, 2]}, cv=2, error_score="raise")
    assert kept(search.fit(X[["c", "b", "a"]], y).best_estimator_[0]) == ["b", "a"]


@pytest.mark.sampling
def test_groups_and_weights_are_routed_to_it():
    params = {"groups": np.arange(len(y)) % 6, "sample_weight": np.arange(len(y)) % 5}
    with config_context(enable_metadata_routing=True):
        first = selector(max_size=2).set_fit_request(groups=True, sample_weight=True)
        last = LinearRegression().set_fit_request(sample_weight=False)
        results = cross_validate(
            make_pipeline(first, last),
            X[["a", "b"]],
            y,
            params=params,
            cv=GroupKFold(2),
            scoring=make_scorer(r2_score).set_score_request(sample_weight=False),
            error_score="raise",
            return_estimator=True,
        )
    fitted = results["estimator"][0][0]
    assert "in 3 folds, each group kept whole" in fitted.selection_.notes[0]
    assert fitted.fit_.model.dataset.obs.weights.max() == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1, "explained": 0.5}, "not both"),
        ({"size": 3, "max_size": 2}, "max_size must be at least 3"),
        ({"size": 1.5}, "size must be a whole number"),
        ({"explained": 80}, "at most 1"),
        ({"tolerance": -1}, "tolerance must be positive"),
        ({"validate": None}, "Give size or explained"),
        ({"validate": "loo", "folds": 3}, "Use validate='kfold'"),
        ({"folds": 1}, "folds must be at least 2"),
        ({"clusters": 0}, "clusters must be at least 1"),
    ],
)
def test_bad_options_are_named_before_sampling(options, message, monkeypatch):
    monkeypatch.setattr(pms.Model, "fit", lambda *args, **options: pytest.fail("It sampled."))
    with pytest.raises((ValueError, TypeError), match=message):
        selector(**options).fit(X, y)


def test_grades_or_several_classes_are_not_taken_for_a_measurement():
    with pytest.raises(ValueError, match="counts, grades or classes"):
        selector().fit(X, np.arange(len(X)) % 5)


@pytest.mark.sampling
def test_survey_weights_select_nothing_from_noise_by_default():
    rng = np.random.default_rng(4)
    noise, outcome = rng.normal(size=(100, 20)), rng.normal(size=100)
    weights = np.resize([7, 1, 1, 1], 100)
    sizes = [
        selector(folds=3, weight_type=kind).fit(noise, outcome, sample_weight=weights).size_
        for kind in (None, "frequency")
    ]
    assert sizes[0] == 0 < sizes[1]
