"""Pandas indexes as JSON, so that rows keep their labels and the labels keep their types."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from pmshrink.data.tables.trimming import trimmed_index
from pmshrink.storage.container import Json, Reader, Writer

# Labels that their text restores. A subclass comes before its base.
_FROM_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
}
_NULLABLE = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
# The types that a file may name. Labels of any other get the type that pandas infers.
_DTYPES = {"object", "str", "string", "boolean", "Float32", "Float64", *_NULLABLE}


def index_to_json(index: pd.Index, writer: Writer) -> Json:
    """Encode an index and its names, without any categories that it doesn't use."""
    names = [_label_to_json(name) for name in index.names]
    return _labels_to_json(trimmed_index(index), writer) | {"names": names}


def index_from_json(stored: Json, reader: Reader) -> pd.Index:
    """Rebuild the index that `index_to_json` encoded."""
    return _labels_from_json(stored, reader).set_names([*map(_label_from_json, stored["names"])])


def _labels_to_json(index: pd.Index, writer: Writer) -> Json:
    match index:
        case pd.RangeIndex():
            return {"type": "range", "start": index.start, "stop": index.stop, "step": index.step}
        case pd.MultiIndex():
            return {
                "type": "multi",
                "levels": [_labels_to_json(level, writer) for level in index.levels],
                "codes": [writer.keep(np.asarray(codes)) for codes in index.codes],
            }
        case pd.CategoricalIndex():
            return {
                "type": "categorical",
                "categories": _labels_to_json(index.categories, writer),
                "codes": writer.keep(index.codes),
                "ordered": bool(index.ordered),
            }
        case pd.IntervalIndex():
            left, right = (_labels_to_json(side, writer) for side in (index.left, index.right))
            return {"type": "interval", "left": left, "right": right, "closed": index.closed}
        case pd.PeriodIndex():
            return {"type": "period", "ticks": writer.keep(index.asi8), "freq": index.freqstr}
        case pd.DatetimeIndex():
            zone = _zone_to_json(index.tz)
            return {"type": "datetime", "zone": zone} | _ticks_to_json(index, writer)
        case pd.TimedeltaIndex():
            return {"type": "timedelta"} | _ticks_to_json(index, writer)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "fiub":
        return {"type": "numbers", "values": writer.keep(index.to_numpy())}
    dtype = str(index.dtype) if str(index.dtype) in _DTYPES else None
    return {"type": "labels", "dtype": dtype, "values": [*map(_label_to_json, index.tolist())]}


def _labels_from_json(stored: Json, reader: Reader) -> pd.Index:
    match stored["type"]:
        case "range":
            return pd.RangeIndex(stored["start"], stored["stop"], stored["step"])
        case "multi":
            levels = [_labels_from_json(level, reader) for level in stored["levels"]]
            return pd.MultiIndex(levels, [reader.array(codes) for codes in stored["codes"]])
        case "categorical":
            categories = _labels_from_json(stored["categories"], reader)
            codes = reader.array(stored["codes"])
            return pd.Index(pd.Categorical.from_codes(codes, categories, stored["ordered"]))
        case "interval":
            left, right = (_labels_from_json(stored[side], reader) for side in ("left", "right"))
            return pd.IntervalIndex.from_arrays(left, right, stored["closed"])
        case "period":
            return pd.PeriodIndex.from_ordinals(reader.array(stored["ticks"]), freq=stored["freq"])
        case "datetime":
            moments = pd.DatetimeIndex(reader.array(stored["ticks"]).view(f"M8[{stored['unit']}]"))
            if stored["zone"] is not None:
                moments = moments.tz_localize("UTC").tz_convert(_zone_from_json(stored["zone"]))
            return pd.DatetimeIndex(moments, freq=stored["freq"])
        case "timedelta":
            spans = reader.array(stored["ticks"]).view(f"m8[{stored['unit']}]")
            return pd.TimedeltaIndex(spans, freq=stored["freq"])
        case "numbers":
            return pd.Index(reader.array(stored["values"]))
        case "labels" if stored["dtype"] is None or stored["dtype"] in _DTYPES:
            values = [*map(_label_from_json, stored["values"])]
            return pd.Index(values, dtype=stored["dtype"], tupleize_cols=False)
    raise ValueError(f"It holds labels of an unknown type, {stored['type']!r}.")


def _ticks_to_json(index: pd.DatetimeIndex | pd.TimedeltaIndex, writer: Writer) -> Json:
    # A calendar's holidays are not in its frequency's name, nor a custom zone's rules in the file.
    zone = getattr(index, "tz", None)
    try:
        named = to_offset(index.freqstr) == index.freq and isinstance(zone, _KnownZone | None)
    except ValueError:
        named = False
    freq = index.freqstr if named else None
    return {"ticks": writer.keep(index.asi8), "unit": index.unit, "freq": freq}


_KnownZone = ZoneInfo | datetime.timezone


def _zone_to_json(zone: datetime.tzinfo | None) -> str | float | None:
    """Store a time zone as its name, or as seconds east of UTC. One with neither becomes UTC."""
    if zone is None:
        return None
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    return (zone.utcoffset(None) or datetime.timedelta()).total_seconds()


def _zone_from_json(zone: str | float) -> datetime.tzinfo:
    if isinstance(zone, str):
        return ZoneInfo(zone)
    return datetime.timezone(datetime.timedelta(seconds=zone))


def _label_to_json(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if isinstance(label, str | int | float | None):
        return label
    if label is pd.NA or label is pd.NaT:
        return None
    if isinstance(label, tuple):
        return {"tuple": [*map(_label_to_json, label)]}
    if isinstance(label, pd.Period):
        return {"period": [label.ordinal, label.freqstr]}
    if isinstance(label, pd.Interval):
        return {"interval": [*map(_label_to_json, (label.left, label.right)), label.closed]}
    for tag, (kind, _) in _FROM_TEXT.items():
        if isinstance(label, kind):
            return {tag: str(label)}
    return str(label)


def _label_from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    ((tag, value),) = stored.items()
    if tag == "tuple":
        return tuple(map(_label_from_json, value))
    if tag == "period":
        return pd.Period(ordinal=value[0], freq=value[1])
    if tag == "interval":
        return pd.Interval(*map(_label_from_json, value))
    return _FROM_TEXT[tag][1](value)
