"""When two labels are the same. All code that compares labels does it with these functions.

Spaces around a label mean nothing, so "P7 " is "P7". Labels that only look alike are an error, as
"dead" beside "Dead" may be a slip, but "Aa" beside "AA" is not. The same holds for "1.1" beside
"1.10" in one column. From one table to another, though, a number matches however it is written,
since one reader keeps "007" as text and another makes it 7.

Exported Python holds copies of `matching_levels` and `appearance`, and of what they call. So those
may use only one another and the standard library's modules, as Python 3.9 has them.
"""

import collections
import decimal
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.text import listed
from pmshrink.data.tables.columns import (
    as_float32,
    distinct,
    has_number_type,
    holds_numbers,
    is_categorical,
    label_of,
)


def tidied(label: str) -> str:
    """Give a label single spaces inside and none around it, and drop a date's time of midnight."""
    return " ".join(label.split()).removesuffix(" 00:00:00")


def folded(label: str) -> str:
    """Strip a label of case, spaces, invisible characters and a final dot."""
    letters = unicodedata.normalize("NFKC", label).casefold()
    visible = "".join(filter(str.isprintable, "".join(letters.split())))
    return visible.rstrip(".") or visible


def distinct_labels(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Factorize a column into a code per row, -1 at a gap, and each label's shortest spelling.

    Labels that only look alike stay apart. `refuse_twins` finds them.
    """
    codes, values = distinct(column)
    if has_number_type(column.dtype):
        return codes, values
    spellings = collections.defaultdict(list)
    for at, value in enumerate(values):
        label = label_of(value)
        spellings[tidied(label)].append((len(label), label, at))
    merged = np.full(len(values) + 1, -1)
    for code, own in enumerate(spellings.values()):
        merged[[at for *_, at in own]] = code
    return merged[codes], [values[min(own)[-1]] for own in spellings.values()]


def sorted_labels(column: pd.Series, values: Iterable[Any]) -> list[Any]:
    """Sort some of a column's values: in a categorical's own order, or else by number or text."""
    if is_categorical(column):
        return sorted(values, key=column.cat.categories.get_loc)
    return sorted(values, key=float if holds_numbers(column) else lambda x: tidied(label_of(x)))


def label_codes(column: pd.Series) -> Ints:
    """Code each row's label from 0, with -1 at a gap, and refuse labels that look alike."""
    codes, values = distinct_labels(column)
    if not has_number_type(column.dtype):
        refuse_twins(column.name, values)
    return codes


def refuse_twins(name: Any, values: Iterable[Any]) -> None:
    """Refuse a column whose distinct labels include two that look alike."""
    if twins := twins_among(name, [label_of(value) for value in values]):
        raise ValueError(f"{twins} Spell them alike, or recode them if they do differ.")


def twins_among(name: Any, labels: Sequence[str]) -> str | None:
    """Word a sentence about a column's distinct labels that look alike, if there are any."""
    for twins in grouped_by(appearance, labels).values():
        if len(twins) == 1:
            continue
        if len({"".join(twin.split()).casefold() for twin in twins}) == 1:
            how = "case or spaces"
        elif len(set(map(folded, twins))) == 1:
            how = "a final dot or the way a letter is encoded"
        else:
            how = "the way a number is written"
        return f"Column {name!r} has labels that differ only in {how}: {listed(sorted(twins))}."
    return None


def match_labels(labels: Sequence[str], levels: Sequence[str]) -> Ints:
    """Find each label's position among the levels by `matching_levels`, or -1."""
    position = {level: at for at, level in enumerate(levels)}
    for label, level in matching_levels([x for x in labels if x not in position], levels).items():
        position[label] = position[level]
    return np.array([position.get(label, -1) for label in labels], np.intp)


def matching_levels(labels: Sequence[str], levels: Sequence[str]) -> dict[str, str]:
    """Find the level that each label stands for, if any, where none has its very spelling.

    It is the only level that has the label's text but for spaces, or else its number: True is 1,
    and a float32 the float64 that it was made from.
    """
    found = {}
    for key in (tidied, meaning, float32_label):
        sharing = grouped_by(key, levels) if labels else {}
        for label in labels:
            same = sharing.get(own := key(label), [])
            if len(same) == 1 and (key is not float32_label or own in (label, *same)):
                found[label] = same[0]
        labels = [label for label in labels if label not in found]
    return found


def find_labels(name: Any, labels: Sequence[str], levels: Sequence[str]) -> Ints:
    """Match a column's labels as `match_labels` does, and refuse one that only looks like a level.

    A slip of the keyboard is no new level, and must not be treated as one.
    """
    found = match_labels(labels, levels)
    unseen = [labels[at] for at in np.flatnonzero(found < 0).tolist()]
    spellings = grouped_by(appearance, levels) if unseen else {}
    for label in unseen:
        if twins := spellings.get(appearance(label)):
            raise ValueError(
                f"Column {name!r} has the level {label!r}, which the model spells "
                f"{' or '.join(map(repr, twins))}. Spell them alike."
            )
    return found


def rounded_to_levels(labels: Sequence[str], levels: Sequence[str]) -> list[str]:
    """Round to 7 digits each fraction that matches a level only when it is so rounded."""
    rounded = list(labels)
    for at in np.flatnonzero(match_labels(labels, levels) < 0).tolist():
        if is_fraction(labels[at]) and (short := f"{float(labels[at]):.7g}") in levels:
            rounded[at] = short
    return rounded


def meaning(label: str) -> str | decimal.Decimal:
    """Read the number that a label spells, or else return its tidied text."""
    text = tidied(label)
    text = {"True": "1", "False": "0", "true": "1", "false": "0"}.get(text, text)
    # An exponent needs its sign: "1E2" is more often a well on a plate than a hundred.
    is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]\d{1,3})?", text, re.ASCII)
    return decimal.Decimal(text) if is_number else text


def appearance(label: str) -> str | decimal.Decimal:
    """Make a key that is the same for labels that a reader could take for one."""
    return meaning(folded(tidied(label)))


def is_fraction(label: str) -> bool:
    """Say whether a label spells a number with a fractional part."""
    return bool(re.fullmatch(r"-?\d+(\.\d+(e-\d+)?|e-\d+)", label))


def float32_label(label: str) -> str | None:
    """Spell a fraction as it would be after a float32 held it, unless that is a whole number."""
    single = as_float32(float(label)) if is_fraction(label) else 0.0
    return None if single.is_integer() else label_of(single)


def grouped_by(key: Callable[[str], Any], labels: Iterable[str]) -> dict[Any, list[str]]:
    """Group the different labels by the key that they share."""
    groups = collections.defaultdict(list)
    for label in dict.fromkeys(labels):
        groups[key(label)].append(label)
    return groups


def labels_in_order(values: Sequence[Any], are_numbers: bool) -> list[str]:
    """Sort an outcome's or a stratum's values, and spell them as labels."""
    ordered = sorted(values, key=float if are_numbers else lambda x: tidied(label_of(x)))
    return [*map(label_of, ordered)]


def places_among(column: pd.Series, labels: Sequence[str]) -> Ints:
    """Find each row's place among a few labels, or -1.

    They are so few that 7 digits tell them apart, and a file may hold no more.
    """
    codes, values = distinct(column)
    return match_labels(rounded_to_levels([*map(label_of, values)], labels), labels)[codes]
