import pickle

import numpy as np
import pandas as pd
import pytest

import pmshrink as pms
from tests.selection.cases import select, simulate


@pytest.fixture(scope="module")
def reference():
    return simulate("gaussian", rows=120, draws=400).reference()


@pytest.fixture(scope="module")
def selection(reference):
    return select(reference)


@pytest.mark.parametrize("tolerance", [0, 4, 15, 1000])
def test_the_suggested_size_is_the_smallest_that_qualifies(selection, tolerance):
    qualifying = [
        size
        for size, row in selection.table.iterrows()
        if row.elpd_diff + row.elpd_diff_se >= 0 or row.elpd_diff >= -tolerance
    ]
    assert selection.suggest_size(tolerance=tolerance) == qualifying[0]


def test_the_default_submodel_is_the_projection_at_the_suggested_size(reference, selection):
    size = selection.suggest_size()
    assert 0 < size < 6
    expected = pms.project(reference, selection.ranking[:size])
    pd.testing.assert_frame_equal(selection.submodel().draws, expected.draws)


def test_size_by_the_share_explained(selection):
    kl = selection.table["kl"]
    size = selection.suggest_size(explained=0.8)
    assert kl[size] <= 0.2 * kl[0] < kl[size - 1]
    assert selection.suggest_size(explained=1) == 6


def test_no_size_without_validation_or_where_none_qualifies(reference):
    unvalidated, short = select(reference, validate=None), select(reference, max_size=0)
    assert list(unvalidated.table.columns) == ["term", "kl", "explained"]
    assert not hasattr(unvalidated, "frequencies")
    for selection, advice in ((unvalidated, "explained=0.8"), (short, "Raise max_size")):
        with pytest.raises(ValueError, match=advice):
            selection.submodel()
        assert advice in " ".join(selection.summary().as_text().split())
    with pytest.raises(ValueError, match="explains 50%"):
        short.suggest_size(explained=0.5)


def test_the_summary_says_what_ran(selection):
    text = " ".join(selection.summary().as_text().split())
    assert f"Suggested size: {selection.suggest_size()}" in text
    assert "leave-one-out (LOO), because the reference can't be refitted" in text
    assert "0 of 120 rows are unreliable" in text


def test_names_stay_text_in_the_summary():
    case = simulate("gaussian", columns=2)
    table = pd.DataFrame(case.X, columns=["<script>", "=a_1"])
    summary = select(case.reference(table), validate=None).summary()
    assert "<script>" not in summary.as_html()
    assert r"a\_1" in summary.as_latex()
    assert ",=a_1" not in summary.as_csv()


def test_a_selection_survives_pickle(selection):
    copy = pickle.loads(pickle.dumps(selection))
    assert copy.summary().as_text() == selection.summary().as_text()


def test_a_seed_repeats_a_result(reference):
    first, second = (select(reference, seed=np.random.default_rng(5)).table for _ in range(2))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_progress_goes_to_stderr(reference, terminal, capsys):
    select(reference, max_size=1, progress=True)
    printed = capsys.readouterr()
    assert not printed.out
    assert "Leaving out rows" in printed.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": -1}, "max_size"),
        ({"clusters": 0}, "clusters"),
        ({"clusters": "many"}, "clusters"),
        ({"max_draws": 2.5}, "max_draws"),
        ({"validate": "LOO"}, "validate must be one of"),
        ({"validate": False}, "validate must be one of"),
        ({"forced": ["x9"]}, "forced names 'x9'"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"loo_rows": 1}, "loo_rows"),
        ({"validate": "loo", "groups": np.arange(120)}, "groups can't be used"),
        ({"validate": None, "folds": 5}, "folds can't be used"),
        ({"validate": "kfold"}, "refit="),
        ({"folds": 5}, "refit="),
        ({"groups": np.arange(120)}, "refit="),
    ],
)
def test_bad_options_are_named(reference, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(reference, **options)


def test_other_mistakes_are_named(selection):
    with pytest.raises(TypeError, match="Fit"):
        select(selection)
    with pytest.raises(ValueError, match="path ends at 6"):
        selection.submodel(7)
    with pytest.raises(ValueError, match="explained"):
        selection.suggest_size(explained=80)
    with pytest.raises(ValueError, match="tolerance"):
        selection.suggest_size(tolerance=-1)


@pytest.mark.parametrize(("columns", "copies", "clusters"), [(12, 1, 1), (13, 1, 20), (13, 2, 1)])
def test_only_wide_data_is_clustered_by_default(columns, copies, clusters):
    case = simulate("gaussian", rows=12, columns=columns)
    selection = select(case.reference(weights=np.full(12, copies)), max_size=1, validate=None)
    assert selection.submodel(1).origin.procedure.clusters == clusters
