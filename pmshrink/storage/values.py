"""Numbers, text, containers, arrays and data frames as JSON."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.labels import index_from_json, index_to_json


def to_json(value: Any, writer: Writer) -> Any:
    """Encode a value as JSON. All but scalars and lists become an object that names its type."""
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case None | str() | int() | float():
            return value
        case list():
            return [to_json(item, writer) for item in value]
        case tuple():
            return {"type": "tuple", "items": to_json(list(value), writer)}
        case Mapping():
            return {"type": "dict", "items": to_json([[*pair] for pair in value.items()], writer)}
        case np.ndarray() if value.dtype.kind in "fiub":
            return {"type": "array", "values": writer.keep(value)}
        case np.ndarray() if value.dtype.kind in "OU":
            items = to_json(value.ravel().tolist(), writer)
            kind = "text" if value.dtype.kind == "U" else "objects"
            return {"type": kind, "shape": list(value.shape), "items": items}
        case pd.Series():
            return {
                "type": "series",
                "index": index_to_json(value.index, writer),
                "values": index_to_json(_as_index(value), writer),
            }
        case pd.DataFrame():
            return {
                "type": "frame",
                "index": index_to_json(value.index, writer),
                "columns": index_to_json(value.columns, writer),
                "values": _columns_to_json(value, writer),
            }
    raise TypeError(f"A value of type {type(value).__name__} can't be saved: {value!r}.")


def from_json(stored: Any, reader: Reader) -> Any:
    """Rebuild the value that `to_json` encoded."""
    if isinstance(stored, list):
        return [from_json(item, reader) for item in stored]
    if not isinstance(stored, dict):
        return stored
    match stored["type"]:
        case "tuple":
            return tuple(from_json(stored["items"], reader))
        case "dict":
            return dict(from_json(stored["items"], reader))
        case "array":
            return reader.array(stored["values"])
        case "text":
            return np.array(stored["items"], str).reshape(stored["shape"])
        case "objects":
            return np.fromiter(from_json(stored["items"], reader), object).reshape(stored["shape"])
        case "series":
            values = index_from_json(stored["values"], reader)
            return _as_series(values).set_axis(index_from_json(stored["index"], reader))
        case "frame":
            index = index_from_json(stored["index"], reader)
            runs = [_columns_from_json(run, reader) for run in stored["values"]]
            frame = pd.concat(runs, axis=1) if runs else pd.DataFrame(index=index)
            frame.index, frame.columns = index, index_from_json(stored["columns"], reader)
            return frame
    raise ValueError(f"It holds a value of an unknown type, {stored['type']!r}.")


def _columns_to_json(frame: pd.DataFrame, writer: Writer) -> list[Json]:
    """Encode a frame's columns. Neighbours of one NumPy type share an array, for speed."""
    stored, start = [], 0
    for dtype, alike in groupby(frame.dtypes):
        run = frame.iloc[:, start : start + len([*alike])]
        start += run.shape[1]
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            stored.append(to_json(run.to_numpy(), writer))
        else:
            stored += [index_to_json(_as_index(column), writer) for _, column in run.items()]
    return stored


def _columns_from_json(stored: Json, reader: Reader) -> pd.DataFrame | pd.Series:
    if stored["type"] == "array":
        return pd.DataFrame(from_json(stored, reader), copy=False)
    return _as_series(index_from_json(stored, reader))


def _as_index(column: pd.Series) -> pd.Index:
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def _as_series(values: pd.Index) -> pd.Series:
    return pd.Series(values, dtype=values.dtype)
