"""A pickled estimator, searched as bytes for the training rows."""

import copy
import io
import pickle

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_validate

import pmshrink as pms
from pmshrink._base.text import listed
from pmshrink.estimators.without_rows import without_row_labels
from tests.estimators.test_base import ESTIMATORS, each_estimator, study

pytestmark = [
    pytest.mark.sampling,
    pytest.mark.filterwarnings("ignore:Column 'noise' has the value"),
    pytest.mark.filterwarnings("ignore:.*unreliable for LOO"),
]


def pickled(estimator):
    return pickle.loads(pickle.dumps(estimator))


def answers(estimator, X):
    selects = isinstance(estimator, pms.ProjectionSelector)
    return estimator.submodel_.predict(X) if selects else estimator.predict(X)


def fitted(kind, **options):
    """One wild value makes the summaries name its row."""
    X, y = study(kind, site_effect=2, rows=80)
    X = X.set_axis([f"SECRET. {i}" for i in range(len(X))]).assign(SECRET_empty=np.nan)
    X.iloc[7, 2] = 98765.0
    options |= {"validate": "loo"} if kind == "selector" else {}
    return ESTIMATORS[kind](missing="impute", **options).fit(X, y.to_numpy()), X, y


@each_estimator
def test_it_holds_no_rows_and_still_predicts_and_summarizes(kind):
    estimator, X, y = fitted(kind)
    assert "SECRET. 7" in " ".join(str(estimator.fit_.summary()).split())
    private = [*X[["signal", "noise"]].to_numpy().flat, *(y if kind != "classifier" else [])]
    if kind == "selector":
        assert "SECRET. " in " ".join(estimator.selection_.notes)
        private += [*estimator.selection_.pointwise.elpd, *estimator.selection_.pareto_k]
    stream = io.BytesIO()
    joblib.dump(estimator, stream)
    for contents in (stream.getvalue(), pickle.dumps(estimator), pickle.dumps(pickled(estimator))):
        assert b"SECRET." not in contents
        assert b"98765" not in contents
        assert not any(np.float64(number).tobytes() in contents for number in private)

    twice = pickled(pickled(estimator))
    np.testing.assert_array_equal(answers(twice, X), answers(estimator, X))
    ours, theirs = (x.fit_.summary(0.2, max_rows=2) for x in (twice, estimator))
    assert str(ours).split("* ")[0] == str(theirs).split("* ")[0]
    assert "nearly all of a column's variance" in " ".join(str(ours).split())
    assert (repr(twice.fit_), twice.fit_.kappa.to_dict()) == (
        repr(estimator.fit_),
        estimator.fit_.kappa.to_dict(),
    )
    assert estimator.fit_.model.dataset.X.shape[0] == len(X)  # pickling took nothing from it


def test_a_selectors_path_survives_and_its_rows_say_that_they_are_gone(tmp_path):
    estimator, X, _ = fitted("selector")
    bare = pickled(estimator)
    pd.testing.assert_frame_equal(bare.selection_.table, estimator.selection_.table)
    pd.testing.assert_frame_equal(bare.transform(X), estimator.transform(X))
    assert "not named in a pickle" in " ".join(str(bare.selection_.summary()).split())
    assert bare.submodel_ is bare.selection_.submodel(bare.size_)
    pms.save(bare.submodel_, tmp_path / "submodel.nc")
    pms.plot_performance(bare.selection_)
    pms.plot_coefficients(bare.fit_)
    plt.close("all")
    for needs_rows in (
        bare.fit_.loo,
        lambda: bare.fit_.idata,
        lambda: pms.select(bare.fit_),
        lambda: pms.evaluate(bare.fit_),
        lambda: pms.save(bare.fit_, tmp_path / "fit.nc"),
        lambda: pms.save(bare.selection_, tmp_path / "selection.nc"),
        lambda: bare.selection_.pointwise,
        lambda: bare.selection_.pareto_k,
    ):
        with pytest.raises(ValueError, match="a pickled estimator holds none"):
            needs_rows()


def test_gaps_still_widen_an_interval_unless_the_table_was_wide():
    X, y = study("regressor", site_effect=2)
    estimator = ESTIMATORS["regressor"](missing="impute", draws=500).fit(X, y)
    gappy = X[:1].assign(signal=np.nan, site=None)
    ours, theirs = (
        x.fit_.predict_draws(gappy).std(axis=1) for x in (pickled(estimator), estimator)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.05)
    wide = pickled(estimator.fit(X[:9], y[:9]))
    assert np.isfinite(wide.predict(gappy)).all()
    with pytest.raises(ValueError, match="needs the training rows"):
        wide.fit_.predict_interval(gappy)


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_the_rows(copier):
    estimator, X, _ = fitted("selector")
    twin = copier(estimator)
    assert twin.fit_.model.dataset.index.equals(X.index)
    pd.testing.assert_frame_equal(twin.selection_.pointwise, estimator.selection_.pointwise)


def test_estimators_come_back_from_other_processes_and_fit_again():
    X, y = study("regressor")
    here, away = (
        cross_validate(ESTIMATORS["regressor"](), X, y, cv=2, n_jobs=n, return_estimator=True)
        for n in (1, 2)
    )
    ours, theirs = away["estimator"][1], here["estimator"][1]
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    assert str(ours.fit_.summary()) == str(theirs.fit_.summary())
    assert len(ours.fit(X, y).fit_.model.dataset.index) == len(X)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1, 200),
        pd.date_range("2020", periods=199),
        pd.MultiIndex.from_product([["O'Neil, row 1"], range(199)]),
    ],
)
def test_labels_of_any_type_go_from_a_note_and_its_figures_stay(index):
    form = "Rows {} swamp it: 12 rows have k over 0.7, such as row {}."
    note = form.format(listed(index[[0, 10, 110, 5, 6, 7]]), listed(index[[11]]))
    assert without_row_labels(note, index) == form.format(*["(not named in a pickle)"] * 2)
