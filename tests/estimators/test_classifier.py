import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import pmshrink as pms
from tests.fakes import simulated_table

TABLE = simulated_table("binomial", rows=200)
X, y = TABLE.drop(columns="y"), TABLE.y


def classifier():
    return pms.ShrinkageClassifier(
        method="gibbs", draws=100, chains=1, fit_options={"tune": 50}, random_state=0
    )


@pytest.mark.sampling
def test_any_two_labels_give_the_probability_of_the_second():
    expected = classifier().fit(X, y).fit_.predict(X)
    for labels in (["ill", "well"], [False, True], [-1, 1], [1.0, 2.0], ["0", "1"]):
        fitted = classifier().fit(X, np.array(labels)[y])
        assert fitted.classes_.tolist() == labels
        np.testing.assert_allclose(fitted.predict_proba(X), np.c_[1 - expected, expected])
        np.testing.assert_array_equal(fitted.predict(X), np.where(expected > 0.5, *labels[::-1]))


@pytest.mark.sampling
def test_the_fit_knows_the_outcomes_name_and_labels():
    labels = pd.Series(pd.Categorical.from_codes(y, ["yes", "no"]), name="cured")
    fitted = classifier().fit(X, labels)
    assert (fitted.fit_.outcome.name, fitted.fit_.outcome.event) == ("cured", "yes")
    assert fitted.coef_.shape == (1, 4)
    assert fitted.coef_[0, 0] < -0.3


@pytest.mark.sampling
def test_scores_stay_finite_and_ordered_where_a_probability_rounds_to_1():
    fitted = classifier().set_params(unpenalized="a").fit(X[["a"]], y)
    far = pd.DataFrame({"a": [1e3, 1e4, 1e5]})
    # Every draw's slope is positive here, or the probability would level off below 1.
    assert (fitted.predict_proba(far)[:, 1] == 1).all()
    assert (np.diff(fitted.decision_function(far)) > 0).all()
    assert np.isfinite(fitted.predict_log_proba(far)).all()


@pytest.mark.sampling
def test_cross_validation():
    labels = y.map({0: "no", 1: "yes"})
    assert cross_val_score(classifier(), X, labels, cv=3, scoring="roc_auc").mean() > 0.65


@pytest.mark.sampling
def test_three_classes_work_together_or_each_against_the_rest():
    thirds = np.digitize(X.a, [-0.5, 0.5])
    assert classifier().fit(X, thirds).score(X, thirds) > 0.7
    assert OneVsRestClassifier(classifier()).fit(X, thirds).score(X, thirds) > 0.7


def test_a_missing_label_is_refused():
    labels = y.map({0: "no", 1: "yes"}).astype("string").mask(np.arange(len(y)) < 2)
    with pytest.raises(ValueError, match="y contains NaN in 2 rows"):
        classifier().fit(X, labels)


@pytest.mark.sampling
def test_spare_spaces_and_wide_integers_make_the_same_classes():
    expected = classifier().fit(X, y).predict_proba(X)
    typed = np.where(y, np.resize(["yes", "yes "], len(y)), "no")
    for labels, classes in (typed, ["no", "yes"]), (pl.Series(y).cast(pl.Int128), [0, 1]):
        fitted = classifier().fit(X, labels)
        assert fitted.classes_.tolist() == classes
        np.testing.assert_allclose(fitted.predict_proba(X), expected)
