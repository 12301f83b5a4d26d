from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pmshrink.data import Dataset, as_frame
from tests.data.examples import build, clean

X = np.random.default_rng(0).integers(-9, 9, (30, 4)).astype(float)
Y = np.random.default_rng(1).normal(size=30)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.int8),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        np.asfortranarray,
        np.ma.masked_invalid,
        np.ndarray.tolist,
        read_only,
        sparse.csr_array,
        sparse.coo_matrix,
    ],
)
def test_every_kind_of_array_gives_the_same_matrix(convert):
    dataset = Dataset.from_arrays(convert(X), Y)
    assert dataset.design.column_names == ("x0", "x1", "x2", "x3")
    assert dataset.X.dtype == np.float64
    assert_array_equal(dataset.X, X)
    assert_array_equal(dataset.design.matrix(convert(X)), X)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda t: pl.from_pandas(t).with_columns(pl.col("g").cast(pl.Categorical)),
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype(object),
        lambda t: t.astype({"g": "category", "x": pd.SparseDtype(float, 0)}),
        lambda t: t.assign(x=[None if np.isnan(x) else Decimal(x) for x in t.x]),
        lambda t: t.to_dict("list"),
        lambda t: t.to_dict("records"),
        lambda t: t.to_records(index=False),
    ],
)
def test_every_kind_of_table_gives_the_same_matrix_and_gaps(convert):
    table = clean().assign(smoker=lambda t: (t.z > 0).astype(object), visits=np.arange(60) % 4)
    table.loc[3, "x"] = table.loc[5, "g"] = table.loc[7, "smoker"] = None
    expected, dataset = (
        build(table=table, missing="drop"),
        build("y ~ .", convert(table), missing="drop"),
    )
    assert len(dataset.X) == 57
    assert dataset.design.column_names == expected.design.column_names
    assert_array_equal(dataset.X, expected.X)
    imputing = build(table=table, missing="impute")
    assert_allclose(imputing.design.matrix(convert(table)), imputing.X)


def test_a_polars_enum_keeps_its_order_and_a_polars_outcome_its_name():
    table = pl.from_pandas(clean()).with_columns(pl.col("g").cast(pl.Enum(["c", "b", "a"])))
    dataset = Dataset.from_arrays(table.select("g"), table["x"])
    assert dataset.design.column_names == ("g[T.b]", "g[T.a]")
    assert dataset.outcome.name == "x"


def test_a_masked_value_is_missing_whatever_lies_under_it():
    with pytest.raises(ValueError, match=r"missing.*'x2' \(1\)"):
        Dataset.from_arrays(np.ma.array(X, mask=np.arange(120).reshape(30, 4) == 6), Y)
    with pytest.raises(ValueError, match=r"missing.*'y' \(1\)"):
        Dataset.from_arrays(X, np.ma.array(Y, mask=np.arange(30) == 6))


@pytest.mark.parametrize("wrap", [lambda X: X, lambda X: pd.DataFrame(X, copy=False)])
@pytest.mark.parametrize("rows", [slice(None), slice(0, 12)])
def test_later_changes_to_the_users_arrays_change_nothing(wrap, rows):
    mine, y, weights = X[rows].copy(), Y[rows].copy(), np.ones(30)[rows]
    dataset = Dataset.from_arrays(wrap(mine), y, weights=weights)
    mine[:] = y[:] = weights[:] = 0
    assert_array_equal(dataset.X, X[rows])
    assert_array_equal(dataset.table, X[rows])
    assert_array_equal(dataset.obs.y, Y[rows])
    assert dataset.obs.weights.all()
    assert not dataset.X.flags.writeable


@pytest.mark.parametrize("names", [["a", "b", "a", "c"], [1, "1", "b", "c"]])
def test_duplicate_names_are_refused(names):
    with pytest.raises(ValueError, match=f"duplicate column names: '{names[0]}'"):
        Dataset.from_arrays(pd.DataFrame(X, columns=names), Y)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X[0], "reshape"),
        (X[None], "shape"),
        (pd.Series(Y), "Series"),
        ("file.csv", "not str"),
        (None, "not NoneType"),
        (pl.DataFrame(X).lazy(), "LazyFrame"),
        (
            pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a", "b"], ["c", "d"]])),
            "header rows",
        ),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_frame(table)


@pytest.mark.parametrize("role", ["y", "weights", "offset"])
def test_a_series_must_match_the_tables_index_and_length(role):
    table = clean()
    arguments = {"X": table[["x", "z"]], "y": table.y}
    with pytest.raises(ValueError, match=f"index of {role} doesn't match"):
        Dataset.from_arrays(**arguments | {role: table.y[::-1]})
    with pytest.raises(ValueError, match=f"{role} has 59 values, but the table has 60 rows"):
        Dataset.from_arrays(**arguments | {role: table.y.to_numpy()[1:]})


def test_beside_an_array_series_go_by_position_but_must_agree():
    y = pd.Series(Y, index=np.arange(30)[::-1])
    assert_array_equal(Dataset.from_arrays(X, y).obs.y, Y)
    with pytest.raises(ValueError, match="index of offset doesn't match that of y"):
        Dataset.from_arrays(X, y, offset=pd.Series(Y))


def test_repeated_index_labels_are_kept():
    table = clean().set_axis(["p", "q", "r"] * 20)
    table.iloc[4, 0] = np.nan
    dataset = build(
        "log(y) ~ . + log(x)", table, weights=table.y, weight_type="frequency", missing="drop"
    )
    pd.testing.assert_frame_equal(dataset.table, table.dropna())
    assert_array_equal(dataset.obs.weights, table.dropna().y)
    assert_allclose(dataset.obs.y, np.log(table.dropna().y))


@pytest.mark.parametrize("name", ["Int128", "UInt128", "UInt64", "Decimal"])
def test_wide_polars_numbers_are_read_wherever_a_column_is(name):
    if not hasattr(pl, name):
        pytest.skip(f"This Polars has no {name}.")
    counts = np.arange(30) % 7 + 1
    column = pl.Series("n", counts).cast(
        pl.Decimal(20, 2) if name == "Decimal" else getattr(pl, name)
    )
    options = {"family": "poisson", "weights": column, "weight_type": "frequency"}
    dataset = Dataset.from_arrays(pl.DataFrame({"x": column}), column, **options)
    for found in dataset.X[:, 0], dataset.obs.y, dataset.obs.weights:
        assert_array_equal(found, counts)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_long_ids_stay_apart_beside_a_gap(make):
    ids = [2**60 + row % 3 for row in range(29)]
    dataset = build("y ~ (1 | id)", make({"y": Y, "id": [*ids, None]}), missing="drop")
    assert dataset.design.blocks[0].terms[0].labels == ids[:3]
