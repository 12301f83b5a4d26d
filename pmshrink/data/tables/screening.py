"""Columns that would make a wrong predictor: numbers as text, dates, IDs, misspelt labels."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.text import listed
from pmshrink.data.tables.columns import (
    holds_numbers,
    is_categorical,
    label_of,
    not_numbers,
    numbers_in,
)
from pmshrink.data.tables.labels import distinct_labels, folded, twins_among

# More distinct values than a hand-made set of labels usually has.
_MANY_LEVELS = 20

_DIGITS = r"(?:\d[\d.,'\u2019\s]*|[.,]\d+)(?:e[+-]?\d+)?"
_NUMBER = re.compile(rf"[-+\u2212(<>=~≤≥$€£¥'\s]*{_DIGITS}[-%)*$€£¥\s]*", re.IGNORECASE)
_WITH_UNIT = re.compile(rf"[-+<>\s]*{_DIGITS}\s*[^\d\s]{{1,8}}|[A-Z]{{3}}\s{_DIGITS}")
_BAND = re.compile(r"\d\s*(?:-|\u2013|to)\s*\d")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d))(?:[T\s].*)?"
    rf"|(?:\w+,\s)?(?:\d\d?\w{{0,2}}[-\s.]*{_MONTH}|{_MONTH}[-\s]\d\d?\w{{0,2}})[-,\s]+\d{{2,4}}.*"
    r"|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|\d\d?:\d\d:\d\d.*",
    re.IGNORECASE,
)
_TIME_TYPES = datetime.date | datetime.time | datetime.timedelta | pd.Period | np.datetime64
_GAP_MARKS = {"?", ".", "na", "n/a", "#n/a", "nan", "null"}
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id)(?:$|[\W_](?!\d))|[a-z]I[dD]$")
_ROW_NAME = re.compile(
    r"|unnamed: \d+|index|level_0|row|rownames|n[or]\.?|#|obs|case|patient|subject|record"
    r"|(?:row|case|patient|subject|record|sample)[\W_]?(?:n[or]\.?|num|number|id)",
    re.IGNORECASE,
)


def screen_labels(column: pd.Series, declared: bool = False) -> list[str]:
    """Refuse a column that is no factor, and give notes on one that is doubtful.

    `C(x)` declares a factor whatever it looks like. A categorical type nearly does.
    """
    name = column.name
    codes, values = distinct_labels(column)
    labels = sorted({label_of(value) for value in values})
    trusted = declared or is_categorical(column)
    if not trusted:
        refuse_dates(name, values)
    if not declared:
        escape = f" If it is a factor, write C({name}) in a formula"
        escape += "." if trusted else " or make it categorical."
        many = len(labels) > _MANY_LEVELS
        if not holds_numbers(column) and (many or not trusted) and look_like_numbers(labels):
            raise ValueError(not_numbers(name, values) + escape)
        rows = int((codes >= 0).sum())
        nearly_unique = len(labels) >= 0.9 * rows and (many or (rows >= 8 and not trusted))
        if nearly_unique or (many and not trusted and len(labels) > rows / 2):
            raise ValueError(
                f"Column {name!r} looks like an ID: it has {len(labels):,} different values in "
                f"{rows:,} rows, such as {listed(labels[:3])}. Leave it out.{escape}"
            )
    notes = [
        f"Column {name!r} has the level {label!r}, which is not treated as missing."
        for label in labels
        if folded(label) in _GAP_MARKS
    ]
    if twins := twins_among(name, labels):
        if not trusted:
            raise ValueError(f"{twins} Spell them alike, or make it categorical if they differ.")
        notes.append(twins)
    return notes


def look_like_numbers(labels: Sequence[str]) -> bool:
    if len(labels) <= _MANY_LEVELS and any(_BAND.search(label) for label in labels):
        # Beside "18-65", "<18" is a band too.
        labels = [re.sub(r"^\s*[<>≤≥]", "band", label) for label in labels]
    # "10 mg" and "20 mg" are arms of a trial; dozens of such values are measurements.
    patterns = [_NUMBER, _WITH_UNIT] if len(labels) > _MANY_LEVELS else [_NUMBER]
    hits = sum(any(pattern.fullmatch(label.strip()) for pattern in patterns) for label in labels)
    return hits > 0 and 2 * hits >= sum(folded(label) not in _GAP_MARKS for label in labels)


def refuse_dates(name: Any, values: Sequence[Any]) -> None:
    dates = [
        str(value)
        for value in values
        if isinstance(value, _TIME_TYPES)
        or (isinstance(value, str) and _DATE.fullmatch(value.strip()))
    ]
    if 2 * len(dates) > len(values):
        raise ValueError(
            f"Column {name!r} holds dates or times, such as {dates[0]!r}. Leave it out, or turn "
            "it into a number, such as days since the start."
        )
    if complex_values := [value for value in values if isinstance(value, complex)]:
        raise ValueError(f"Complex data not supported: column {name!r} holds {complex_values[0]}.")


def refuse_row_numbers(frame: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse number columns that both their name and their values show to be IDs.

    The values alone can't tell: a year or a dose may also count up from row to row.
    """
    for name in names:
        called_id = _ID_NAME.search(name)
        if not (called_id or _ROW_NAME.fullmatch(name.strip())):
            continue
        numbers = numbers_in(frame[name])
        numbers = numbers[~np.isnan(numbers)]
        count = len(np.unique(numbers))
        identifies = count >= max(0.9 * len(numbers), 5) or (called_id and count > _MANY_LEVELS)
        if identifies and (numbers == np.round(numbers)).all():
            shown = ", ".join(label_of(number) for number in numbers[:3])
            raise ValueError(
                f"Column {name!r} looks like an ID or a row number ({shown}, ...). Leave it out. "
                "If it is a predictor, rename it or name it in the formula."
            )
