import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from pmshrink.data import Dataset
from tests.data.examples import build, clean, term_names


def parquet(table):
    return io.BytesIO(table.to_parquet())


def assert_same(dataset, expected):
    assert dataset.design.column_names == expected.design.column_names
    assert_array_equal(dataset.X, expected.X)


@pytest.mark.parametrize(
    "read", [pq.read_table, pl.read_parquet, lambda file: pl.read_parquet(file).to_pandas()]
)
@pytest.mark.parametrize("levels", [1, 2])
def test_a_stored_index_is_no_predictor(read, levels):
    table = clean().query("z > -1")
    if levels == 2:
        table = table.set_index(np.array([f"p{at}" for at in table.index]), append=True)
    stored = read(parquet(table))
    assert_same(build("y ~ .**2", stored), build("y ~ .**2", table))
    dataset = Dataset.from_arrays(stored, "y")
    assert_same(dataset, build("y ~ .", table))
    assert "'__index_level_0__'" in dataset.notes[0]


def test_a_named_index_is_left_out_unless_the_formula_names_it():
    stored = pq.read_table(parquet(clean().set_index(["x", "h"])))
    assert term_names(build("y ~ .", stored)) == ["z", "g"]
    assert term_names(build("y ~ . + x", stored)) == ["z", "g", "x"]
    assert_array_equal(build("y ~ x").design.matrix(stored)[:, 0], clean().x)


def test_a_row_that_holds_only_its_stored_label_is_blank():
    table = clean().reindex([*range(60), 99])
    assert len(build("y ~ .", pq.read_table(parquet(table))).X) == 60


def arrow_backed(table):
    return pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, arrow_backed])
@pytest.mark.parametrize("ordered", [False, True])
def test_dictionary_columns_are_categoricals_in_their_own_order(convert, ordered):
    table = clean().assign(
        g=pd.Categorical(clean().g, ["c", "unused", "a", "b"], ordered),
        dose=pd.Categorical(np.resize([10, 30, 20], 60), [30, 10, 20], ordered),
        band=pd.cut(clean().x, 3),
    )
    table.loc[4, ["g", "dose"]] = None
    stored, expected = convert(table), build(table=table, missing="impute")
    dataset = build(table=stored, missing="impute")
    assert_same(dataset, expected)
    assert dataset.table.dose.cat.ordered == ordered
    assert_array_equal(expected.design.matrix(stored), expected.X)
    assert not any(isinstance(d, pd.CategoricalDtype) for d in getattr(stored, "dtypes", []))


def test_chunks_may_have_their_own_dictionaries_with_nulls_and_repeats():
    first = pa.array(["b", None, "a"] * 10).dictionary_encode(null_encoding="encode")
    second = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2] * 10, "int32"), ["c", "a", "c"])
    column = pa.chunked_array([first, second])
    expected = clean().assign(g=pd.Categorical(column.to_pylist(), ["b", "a", "c"]))
    dataset = build("y ~ g", pa.table({"g": column, "y": clean().y}), missing="drop")
    assert_same(dataset, build("y ~ g", expected, missing="drop"))


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, arrow_backed])
def test_a_dictionary_outcome_has_only_the_labels_in_its_rows(convert):
    y = convert(pd.DataFrame({"h": pd.Categorical(clean().h, ["w", "v", "u"])}))["h"]
    assert_array_equal(Dataset.from_arrays(clean()[["x"]], y, event="u").obs.y, clean().h == "u")


def test_a_polars_categorical_declares_a_factor():
    table = clean().assign(g=np.resize(["3", "1", "2"], 60))
    stored = pl.from_pandas(table).with_columns(pl.col("g").cast(pl.Categorical))
    assert_same(build(table=stored), build(table=table.astype({"g": "category"})))
