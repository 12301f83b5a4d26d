"""Reading a table's columns as numbers or as labels, with their gaps."""

import decimal
import math
import numbers
import struct
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints, chunks
from pmshrink._base.text import listed
from pmshrink.data.tables.frames import positions_of

_NUMBER = numbers.Real | decimal.Decimal | np.bool_


def has_number_type(dtype: Any) -> bool:
    return dtype.kind in "fiub"


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


# Exported Python holds copies of the next two functions: see `handover/runtime.py`.


def label_of(value: Any) -> str:
    """Spell a value as a label: alike for 3, 3.0 and "3", and for 0.1 as a float32 or a float64."""
    if isinstance(value, (str, bool)) or not isinstance(value, (numbers.Real, decimal.Decimal)):
        return unicodedata.normalize("NFC", str(value))  # macOS keeps accents apart from letters
    number = float(value)
    if number.is_integer():
        return str(int(value))  # type: ignore[arg-type]  # a float holds only 16 digits
    # Seven digits serve where the rest is rounding error, as in 0.1 + 0.2.
    short = f"{number:.7g}"
    same = math.isclose(float(short), number, rel_tol=1e-15) or as_float32(float(short)) == number
    return short if same else repr(number)


def as_float32(number: float) -> float:
    """Round a number as a float32 does."""
    return struct.unpack("f", struct.pack("f", number))[0] if abs(number) < 1e38 else number


def distinct(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Factorize a column into a code per row and the values. A gap or blank text gets -1."""
    try:
        codes, uniques = column.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {column.name!r} holds values such as {column.dropna().iloc[0]!r}. "
            "Each cell of the argument must be a string or a number."
        ) from error
    values = uniques.tolist()
    # Arrow keeps NaN apart from null.
    real = np.array([v.strip() != "" if isinstance(v, str) else v == v for v in values], bool)
    renumbered = np.append(np.where(real, np.cumsum(real) - 1, -1), -1)
    return renumbered[codes], [value for value, keep in zip(values, real, strict=True) if keep]


def holds_numbers(column: pd.Series) -> bool:
    """Say whether every value is a number or a boolean, whatever the column's type."""
    if isinstance(column.dtype, pd.StringDtype):
        return False
    return has_number_type(column.dtype) or all(
        isinstance(value, _NUMBER) for value in distinct(column)[1]
    )


def gaps_in(column: pd.Series) -> Bools:
    if has_number_type(column.dtype):
        return np.isnan(column.to_numpy(float, na_value=np.nan))
    if column.dtype == object:
        blank = [isinstance(value, str) and not value.strip() for value in column.to_numpy()]
        return column.isna().to_numpy() | np.array(blank, bool)
    return distinct(column)[0] < 0


def gap_matrix(frame: pd.DataFrame, names: Sequence[str]) -> Bools:
    """Mark the missing values in the named columns, as rows x names."""
    positions = positions_of(frame, names)
    dtypes = frame.dtypes.to_numpy()[positions]
    # Arrow keeps NaN apart from null, and only `gaps_in` sees both.
    native = np.array(
        [has_number_type(d) and not isinstance(d, pd.ArrowDtype) for d in dtypes], bool
    )
    gaps = np.empty((len(frame), len(names)), bool, order="F")
    if native.any():
        gaps[:, native] = frame.isna().to_numpy(bool)[:, positions[native]]
    for at in np.flatnonzero(~native).tolist():
        gaps[:, at] = gaps_in(frame[names[at]])
    return gaps


def numbers_in(column: pd.Series) -> Floats:
    """Read a column's numbers, with NaN at gaps. Text is refused, never converted."""
    if has_number_type(column.dtype):
        found = column.to_numpy(float, na_value=np.nan, copy=True)
    else:
        codes, values = distinct(column)
        others = [value for value in values if not isinstance(value, _NUMBER)]
        if others:
            raise ValueError(not_numbers(column.name, others))
        found = np.array([*values, np.nan], float)[codes]
    _refuse_infinite(found[:, None], [column.name], column.index)
    return found


def not_numbers(name: Any, values: Sequence[Any]) -> str:
    """Word the error for text among numbers, showing the values that are in the way."""
    texts = pd.Series([value for value in values if isinstance(value, str)], dtype=object)
    if texts.empty:
        return f"Column {name!r} must hold numbers, but it holds {listed(values, 3)}."
    odd = texts[pd.to_numeric(texts, errors="coerce").isna() | (texts != texts.str.strip())]
    start = f"Column {name!r} should hold numbers, but it has text such as "
    if odd.empty:
        return f"{start}{listed(texts[:3])}. Convert it with pandas.to_numeric."
    return (
        f"{start}{listed(odd[:3])}. Correct these values, or say how the file is written: "
        "pandas.read_csv takes na_values=, decimal= and thousands=."
    )


def copy_numbers(frame: pd.DataFrame, names: Sequence[str], out: Floats, targets: Ints) -> None:
    """Write the named columns into `out[:, targets]`, NaN at gaps, without a second copy."""
    positions = positions_of(frame, names)
    typed = np.array([has_number_type(d) for d in frame.dtypes.to_numpy()[positions]], bool)
    for at in np.flatnonzero(~typed).tolist():
        out[:, targets[at]] = numbers_in(frame[names[at]])
    if not typed.any():
        return
    source, target = as_slice(positions[typed]), as_slice(targets[typed])
    for rows in chunks(len(frame), int(typed.sum())):
        piece = frame if rows == slice(0, len(frame)) else frame.iloc[rows]
        if not (isinstance(source, slice) and source == slice(0, frame.shape[1])):
            piece = piece.iloc[:, source]
        found = piece.to_numpy(float, na_value=np.nan)
        _refuse_infinite(found, piece.columns, piece.index)
        out[rows, target] = found


def as_slice(positions: Ints) -> Ints | slice:
    """Turn consecutive positions into a slice, which indexes without copying."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


def _refuse_infinite(found: Floats, names: Any, index: pd.Index) -> None:
    infinite = np.isinf(found)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"Column {names[column]!r} holds an infinite value ({found[row, column]}) in row "
            f"{listed(index[infinite[:, column]])}. Correct it, or mark it as missing."
        )
