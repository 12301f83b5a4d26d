import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.data import Dataset
from pmshrink.storage.models import DATASET
from tests.data.examples import build, clean, with_column
from tests.storage.round_trips import round_trip

LEARNS = "y ~ x + g*h + bs(x, df=6) + cr(z, df=3) + poly(z, 2) + scale(log(x)):h + center(z)"


@pytest.fixture
def gappy():
    return with_gaps()


def with_gaps():
    table = clean()
    table.loc[[1, 2], "x"] = np.nan
    table.loc[[2, 3, 4], "g"] = [None, "", "  "]
    return table


def test_gaps_are_named_and_counted(gappy):
    with pytest.raises(ValueError, match=r"missing.*'x' \(2\), 'g' \(3\)"):
        build(table=gappy)
    assert len(build("y ~ . - x - g", gappy).X) == 60


def test_drop_equals_the_complete_rows_and_says_so(gappy):
    dataset = build(LEARNS, gappy, missing="drop")
    assert_array_equal(dataset.X, build(LEARNS, clean().drop([1, 2, 3, 4])).X)
    assert_array_equal(dataset.kept, [0, *range(5, 60)])
    assert dataset.notes == ("Dropped 4 rows with missing values in 'x' (2), 'g' (3).",)


def test_impute_gives_each_column_its_training_mean(gappy):
    gappy.loc[9, "y"] = np.nan
    dataset = build("y ~ x + log(x) + g", gappy, missing="impute")
    rows = gappy.drop(9)
    g = rows.g.where(rows.g.isin(["a", "b", "c"]))
    dummies = [(g == level).astype(float).where(g.notna()) for level in "bc"]
    expected = pd.concat([rows.x, np.log(rows.x), *dummies], axis=1, ignore_index=True)
    assert_allclose(dataset.X, expected.fillna(expected.mean()))
    assert_allclose(dataset.design.matrix({"x": None, "g": None}), [expected.mean()])
    pd.testing.assert_frame_equal(dataset.table, rows)
    assert "Dropped 1 row with missing values in 'y' (1)" in dataset.notes[0]
    assert "'x' (2), 'g' (3)" in dataset.notes[1]


def test_empty_rows_and_columns_change_nothing():
    table = clean().assign(flag=lambda t: t.z > 0, k=np.arange(60) % 3, w=2)
    padded = table.reindex([-1, *range(30), -2, *range(30, 60), -3]).assign(blank=" ", none=np.nan)
    ours, expected = (
        build("y ~ . + C(k)", t, weights="w", weight_type="frequency") for t in (padded, table)
    )
    assert ours.design.column_names == expected.design.column_names
    assert_array_equal(ours.X, expected.X)
    assert_array_equal(ours.index, table.index)
    assert ours.n_given == 63
    assert len(Dataset.from_arrays(padded.drop(columns="y"), padded.y).X) == 60
    with pytest.raises(ValueError, match="'none' is empty"):
        build("y ~ x + none", padded)


def test_nothing_in_a_row_of_weight_zero_matters():
    table = clean().astype({"z": object}).assign(w=[0] + [1] * 59)
    table.loc[0, ["x", "z", "g", "h", "y"]] = [np.inf, "?", "new", None, -1]
    formula = "log(y) ~ . + log(x)"
    assert_array_equal(build(formula, table, weights="w").X, build(formula, clean()[1:]).X)


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_weights_equal_copies_in_everything_that_is_learnt(seed):
    table, weights = with_gaps(), np.random.default_rng(seed).choice([0, 1, 3], 60)
    copies = build(LEARNS, table.loc[table.index.repeat(weights)], missing="impute")
    expected = copies.design.matrix(table)
    weighted = build(LEARNS, table, weights=weights, weight_type="frequency", missing="impute")
    assert_allclose(weighted.X, expected[weights > 0], atol=1e-10)
    fold = build(LEARNS, table, missing="impute").reweighted(weights)
    assert_allclose(fold.X, expected, atol=1e-10)
    assert_allclose(fold.design.matrix(table), expected, atol=1e-10)


def test_the_scale_of_fractional_weights_does_not_matter():
    weights = np.random.default_rng(0).uniform(size=60)
    assert_allclose(
        build(LEARNS, weights=weights / 1000, weight_type="frequency").X,
        build(LEARNS, weights=weights, weight_type="sampling").X,
    )


@pytest.mark.parametrize("absent", ["a", "b"])
def test_a_level_absent_from_a_fold_is_the_average_level(absent):
    table = clean()
    held = (table.g == absent).to_numpy()
    fold = build("y ~ g").reweighted(~held)
    alone = build("y ~ g", table[~held], unseen="average")
    assert_array_equal(fold.X[:, 0], 0)
    assert_allclose(fold.X[:, 1:], alone.design.matrix(table))


def test_a_fold_whose_training_rows_are_all_gaps_stays_finite(gappy):
    weights = np.isin(np.arange(60), [1, 2])
    assert np.isfinite(
        build(LEARNS.replace("z", "x"), gappy, missing="impute").reweighted(weights).X
    ).all()


@pytest.mark.parametrize("spline", ["bs", "cr"])
def test_a_fold_without_rows_beyond_a_knot_still_continues_a_straight_line(spline):
    x = clean().x.to_numpy()
    X = build(f"y ~ {spline}(x, knots=[2, 4.5])").reweighted(x < 4.4).X
    assert np.isfinite(X).all()
    near = np.column_stack([np.ones(60), X])[x < 4.7]
    assert_allclose(near @ np.linalg.lstsq(near, x[x < 4.7])[0], x[x < 4.7])


def test_a_fold_shares_the_matrix_when_nothing_is_learnt():
    dataset = build("y ~ . + log(x)", missing="impute")
    fold = dataset.reweighted(np.arange(60) % 2)
    assert fold.X is dataset.X
    assert_allclose(fold.design.matrix(clean(1).assign(z=None))[0, 1], clean().z[1::2].mean())


def test_a_fold_with_a_constant_outcome_is_refused():
    dataset = build("h ~ x", event="u")
    with pytest.raises(ValueError, match="'h' is constant in the training rows"):
        dataset.reweighted(dataset.obs.y)


def test_row_labels(gappy):
    dataset = build("y ~ x", gappy, missing="drop")
    labels = gappy.h.drop([1, 2])
    for values in ["h", gappy.h, gappy.h.to_numpy(), labels, list(labels)]:
        assert_array_equal(dataset.row_labels(values, "groups"), pd.factorize(labels)[0])
    for values, message in [
        ("hh", "Did you mean 'h'"),
        ("g", "groups is missing in row 3, 4"),
        ([1, 2], "groups has 2 values"),
        (gappy.h[::-1], "index of groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            dataset.row_labels(values, "groups")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60),
        pd.Index([f"p{i // 2}" for i in range(60)], name="patient"),
        pd.Index(np.arange(60) + 2**60),
        pd.date_range("2020-01-01", periods=60, tz="Europe/Paris"),
        pd.MultiIndex.from_product([["a", "b"], range(30)], names=["site", None]),
    ],
)
def test_a_dataset_survives_a_file_and_pickle(gappy, index):
    table = gappy.assign(
        h=lambda t: pd.Categorical(t.h, ["v", "u"]),
        band=lambda t: pd.cut(t.z, 3),
        day=pd.Timestamp("2021-02-03"),
        mixed=[1, "a", None] * 20,
        count=pd.array([1, None, 4] * 20, "int32[pyarrow]"),
        long=np.resize([0.5, np.nan, 2, 3], 60).astype(np.longdouble),
    ).set_axis(index)
    dataset = build(LEARNS + " + band + count + long", table, missing="impute", offset="z")
    weights = np.arange(60) % 3
    for loaded in [round_trip(dataset, DATASET), pickle.loads(pickle.dumps(dataset))]:
        assert loaded.index.equals(index)
        assert loaded.index.names == index.names
        assert not loaded.X.flags.writeable
        assert_array_equal(loaded.obs.offset, table.z)
        assert_array_equal(loaded.reweighted(weights).X, dataset.reweighted(weights).X)


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_a_tall_table_is_copied_once(wrap):
    X, y = wrap(np.ones((20_000, 100))), np.linspace(0, 1, 20_000)
    tracemalloc.start()
    dataset = Dataset.from_arrays(X, y)
    table = dataset.table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.shape == X.shape
    assert peak < 1.5 * dataset.X.nbytes


def test_a_constant_or_repeated_column_is_kept():
    dataset = build(table=with_column(np.ones(60)).assign(again=clean().x))
    assert_array_equal(dataset.X[:, -2:], np.column_stack([np.ones(60), clean().x]))
