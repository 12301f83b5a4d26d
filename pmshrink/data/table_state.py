"""A frame as JSON and arrays of numbers or text, for saving without pickle."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pmshrink.data.tables.columns import has_number_type

type Arrays = dict[str, np.ndarray]


def frame_to_state(frame: pd.DataFrame) -> tuple[dict[str, Any], Arrays]:
    """Columns are stacked by type, so that a wide frame makes few arrays."""
    stacks: dict[str, list[np.ndarray]] = {}

    def store(values: pd.Series | pd.Index) -> dict[str, Any]:
        entry, array = _encoded(pd.Series(values.array))
        stack = stacks.setdefault(key := f"table_{array.dtype}", [])
        stack.append(array)
        return entry | {"name": _plain(values.name), "array": key, "at": len(stack) - 1}

    meta = {
        "index": [store(frame.index.get_level_values(k)) for k in range(frame.index.nlevels)],
        "columns": [store(column) for _, column in frame.items()],
    }
    return meta, {key: np.stack(stack) for key, stack in stacks.items()}


def frame_from_state(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> pd.DataFrame:
    def load(entry: Mapping[str, Any]) -> Any:
        return _decoded(entry, np.asarray(arrays[entry["array"]])[entry["at"]])

    levels = [pd.Index(load(entry), name=entry["name"]) for entry in meta["index"]]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return pd.DataFrame({entry["name"]: load(entry) for entry in meta["columns"]}, index=index)


def _encoded(column: pd.Series) -> tuple[dict[str, Any], np.ndarray]:
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        zone = column.dt.tz
        moments = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
        entry = {"kind": "time", "unit": column.dt.unit, "zone": zone and str(zone)}
        return entry, moments.view(np.int64)
    if column.dtype.kind == "i" and not column.hasnans:
        return {"kind": "number"}, column.to_numpy(np.int64)
    if has_number_type(column.dtype) and column.dtype.kind != "b":
        return {"kind": "number"}, column.to_numpy(float, na_value=np.nan)
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = [_plain(value) for value in column.cat.categories]
        entry = {"kind": "category", "values": values, "ordered": bool(column.cat.ordered)}
        return entry, column.cat.codes.to_numpy(np.int64)
    codes, uniques = pd.factorize(np.array([_plain(value) for value in column], object))
    return {"kind": "labels", "values": uniques.tolist()}, codes.astype(np.int64)


def _decoded(entry: Mapping[str, Any], array: np.ndarray) -> Any:
    if entry["kind"] == "time":
        moments = pd.DatetimeIndex(array.astype(f"datetime64[{entry['unit']}]"))
        zone = entry["zone"]
        return (moments.tz_localize("UTC").tz_convert(zone) if zone else moments).array
    if entry["kind"] == "category":
        return pd.Categorical.from_codes(array, entry["values"], entry["ordered"])
    if entry["kind"] == "labels":
        return pd.Series(np.array([*entry["values"], None], object)[array]).infer_objects().array
    return array


def _plain(value: Any) -> str | int | float | None:
    """A JSON value. Other objects are kept as their text."""
    if pd.isna(value) is True:
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal) and np.isfinite(float(value)):
        return float(value)
    return str(value)
