"""Convert any supported table to a pandas frame, and any vector to a series beside it."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.arrays import Ints
from pmshrink._base.memory import require_memory
from pmshrink._base.options import suggestion
from pmshrink._base.text import counted, listed

# Keys of `DataFrame.attrs`, which survive slicing. Two say that we made up the names or the index.
_NO_NAMES = "pmshrink_no_names"
_NO_INDEX = "pmshrink_no_index"
# The third lists the columns that are a pandas index, by an Arrow table's metadata.
_STORED_INDEX = "pmshrink_stored_index"
# What pandas and Dask call an index without a name when they write it to a file.
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")


def as_frame(new: Any) -> pd.DataFrame:
    """Convert a table to a frame with unique text names. It may share memory with `new`."""
    frame = _converted(new)
    if isinstance(frame.columns, pd.MultiIndex):
        raise ValueError("The table has several header rows. Give each column one name.")
    if frame.columns.inferred_type != "string" or frame.columns.hasnans:
        frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"The table has duplicate column names: {listed(repeated)}.")
    if encoded := [at for at, dtype in enumerate(frame.dtypes) if _is_dictionary(dtype)]:
        frame = frame.copy(deep=False)
        for at in encoded:
            frame.isetitem(at, _from_dictionary(frame.iloc[:, at]))
    return frame


def stored_index(frame: pd.DataFrame) -> list[str]:
    """Name the columns that were a pandas index before the table went through Arrow or Parquet."""
    marked = frame.attrs.get(_STORED_INDEX, ())
    return [n for n in frame.columns.tolist() if n in marked or _INDEX_NAME.fullmatch(n)]


def array_width(frame: pd.DataFrame) -> int | None:
    """Count a table's columns if it came as an array without names, or else return None."""
    return frame.attrs.get(_NO_NAMES)


def has_index(frame: pd.DataFrame) -> bool:
    """Say whether a frame's row labels are the user's own."""
    return not frame.attrs.get(_NO_INDEX)


def positions_of(frame: pd.DataFrame, names: Sequence[str]) -> Ints:
    """Find the positions of the named columns, and refuse any that the table lacks."""
    positions = frame.columns.get_indexer(pd.Index(names, dtype=frame.columns.dtype))
    if (positions < 0).any():
        absent = [names[at] for at in np.flatnonzero(positions < 0).tolist()]
        if array_width(frame) is not None:
            hint = " An array's columns are called x0, x1, ...: pass a table with names."
        else:
            hint = absent_column_hint(absent[0], frame.columns.difference(names))
        raise ValueError(f"The table has no column {listed(absent)}.{hint}")
    return positions


def absent_column_hint(name: str, columns: Collection[str]) -> str:
    for separator in ";\t,":
        if len(columns) == 1 and name in str(next(iter(columns))).split(separator):
            return f" It was read as one column: pass sep={separator!r} to pandas.read_csv."
    return suggestion(name, columns)


def column_named(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        positions_of(frame, [name])
    return frame[name]


def as_series(values: Any, option: str) -> pd.Series:
    """Convert a series, a one-column table, an array or a list to a series."""
    if isinstance(values, pd.api.extensions.ExtensionArray | pd.Index):
        values = pd.Series(values)
    if isinstance(values, pd.Series):
        if _is_dictionary(values.dtype):
            return pd.Series(_from_dictionary(values), values.index, name=values.name)
        return values
    if nw.dependencies.is_into_series(values):
        column = nw.from_native(values, series_only=True)
        return pd.Series(_from_narwhals(column), name=column.name or None)
    if nw.dependencies.is_into_dataframe(values):
        values = as_frame(values)
        if values.shape[1] == 1:
            return values.iloc[:, 0]
    array = _array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{option} must hold one value per row, but its shape is {array.shape}.")
    return pd.Series(array).infer_objects()


def beside(frame: pd.DataFrame, values: Any, option: str) -> pd.Series:
    """Put `values` under the frame's index. A single number stands for every row."""
    if np.isscalar(values):
        return pd.Series(values, index=frame.index)
    series = as_series(values, option)
    if len(series) != len(frame):
        raise ValueError(
            f"{option} has {counted(len(series), 'value')}, but the table has "
            f"{counted(len(frame), 'row')}: their lengths must be equal."
        )
    if isinstance(values, pd.Series | pd.DataFrame) and has_index(frame):
        require_same_index(frame.index, "the table", series.index, option)
    return series.set_axis(frame.index)


def require_same_index(index: pd.Index, owner: str, other: pd.Index, option: str) -> None:
    if index.equals(other):
        return
    for ours, theirs in zip(index, other, strict=False):
        if pd.isna(ours) is True or pd.isna(theirs) is True or ours != theirs:
            raise ValueError(
                f"The index of {option} doesn't match that of {owner}: it has {theirs!r} where "
                f"{owner} has {ours!r}. Align them with .loc, or pass .to_numpy() if the rows "
                "are in the same order."
            )


def _converted(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        raise TypeError(
            "The table is a Series, which could be a row or a column. Use table.iloc[[i]] for "
            "one row, or table[[name]] for one column."
        )
    if isinstance(table, Mapping):
        one_row = all(np.ndim(value) == 0 for value in table.values())
        frame = pd.DataFrame([dict(table)] if one_row else dict(table))
        if any(isinstance(value, pd.Series) for value in table.values()):
            return frame
    elif nw.dependencies.is_into_dataframe(table):
        columns = nw.from_native(table, eager_only=True).iter_columns()
        frame = pd.DataFrame({column.name: _from_narwhals(column) for column in columns})
        if nw.dependencies.is_pyarrow_table(table):
            # A RangeIndex is listed too, as a mapping, but has no column.
            levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
            frame.attrs[_STORED_INDEX] = [name for name in levels if isinstance(name, str)]
    elif _holds_records(table):
        frame = pd.DataFrame(table)
    else:
        frame = _from_array(table)
    frame.attrs[_NO_INDEX] = True
    return frame


def _holds_records(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None
    return isinstance(table, list) and bool(table) and isinstance(table[0], Mapping)


def _from_array(table: Any) -> pd.DataFrame:
    if sparse.issparse(table):
        require_memory(2.0 * np.prod(table.shape), "A dense copy of X", "Use fewer columns.")
        table = table.toarray()
    array = _array(table)
    if array.ndim == 0:
        raise TypeError(
            "The table must be a pandas, Polars or Arrow table, a mapping of columns or an "
            f"array, not {type(table).__name__}."
        )
    if array.ndim != 2:
        raise ValueError(
            f"The table must have rows and columns, but its shape is {array.shape}. Reshape "
            "your data with reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    names = [f"x{column}" for column in range(array.shape[1])]
    frame = pd.DataFrame(array, columns=names, copy=False).infer_objects()
    frame.attrs[_NO_NAMES] = len(names)
    return frame


def _array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        kind = float if values.dtype.kind in "fiub" else object
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(kind))
    # Left to itself, NumPy turns the numbers in a mixed list into text.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        return array.astype(float)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _from_narwhals(column: Any) -> Any:
    # Column by column, since Polars' own conversion needs pyarrow.
    if column.dtype == nw.Enum:
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    if column.dtype == nw.Categorical:
        if column.implementation.is_pyarrow():
            return _from_dictionary(pd.arrays.ArrowExtensionArray(column.to_native()))
        return pd.Categorical(column.to_list())  # Polars gives these no order but the alphabet's
    if column.dtype.is_float() or (column.dtype.is_integer() and _fits_numpy(column)):
        return column.to_numpy()
    values = pd.Series(column.to_list(), dtype=object)
    # With a gap among them, long IDs would be inferred as floats, and lose their last digits.
    return values.array if column.dtype.is_integer() else values.infer_objects().array


def _fits_numpy(integers: Any) -> bool:
    """Say whether NumPy holds these integers exactly.

    It has none of 128 bits, and turns those with gaps into floats of 53.
    """
    if integers.dtype in (nw.Int128, nw.UInt128):
        return False
    return not integers.null_count() or max(-(integers.min() or 0), integers.max() or 0) <= 2**53


def _is_dictionary(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and dtype.name.startswith("dictionary")


def _from_dictionary(values: Any) -> pd.Categorical:
    """Convert an Arrow dictionary column to a categorical in the dictionary's order."""
    # Arrow's own conversion fails on intervals, and on nulls or repeats in a dictionary.
    chunks = pd.array(values).__arrow_array__().chunks
    if not chunks:
        return pd.Categorical([])
    entries = pd.concat([chunk.dictionary.to_pandas() for chunk in chunks])
    codes, categories = entries.factorize()
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    rows = [
        np.append(codes[start:stop], -1)[chunk.indices.cast("int64").fill_null(-1).to_numpy()]
        for chunk, start, stop in zip(chunks, starts, starts[1:], strict=False)
    ]
    ordered = chunks[0].type.ordered
    return pd.Categorical.from_codes(np.concatenate(rows), categories, ordered)
