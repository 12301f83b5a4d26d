"""The functions that `python.py` copies into its code, those imported here included.

They use only the standard library. Labels are read as in `data/tables/columns.py`, and
matched as in `data/tables/labels.py`.
"""

import bisect
import decimal
import math
import numbers
import re
import struct
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pmshrink.data.tables.labels import appearance, folded, meaning, tidied


def _read(row: Mapping[str, Any], name: str, gaps: bool = False, optional: bool = False) -> Any:
    """Read the row's value, or None at a gap: None, NaN or blank text."""
    if name not in row:
        twins = [key for key in row.keys() if folded(str(key)) == folded(name)]  # noqa: SIM118
        if twins or not optional:
            hint = f" It has {twins[0]!r}." if twins else " Give None for a gap." if gaps else ""
            raise ValueError(f"The row lacks {name!r}.{hint}")
        return None
    value = row[name]
    if type(value).__name__ in ("bool", "bool_"):  # NumPy's is no number
        return bool(value)
    is_blank = isinstance(value, str) and not value.strip()
    is_nan = isinstance(value, (numbers.Real, decimal.Decimal)) and value != value
    if not (value is None or is_blank or is_nan or type(value).__name__ in ("NAType", "NaTType")):
        return value
    if not gaps:
        raise ValueError(f"{name!r} is missing, and the model has no value to fill in.")
    return None


def _number(
    row: Mapping[str, Any],
    name: str,
    gaps: bool = False,
    plausible: Sequence[float] = (),
    codes: Sequence[float] = (),
) -> Any:
    value = _read(row, name, gaps)
    if value is None:
        return None
    if not isinstance(value, (numbers.Real, decimal.Decimal)) or not math.isfinite(value):
        raise ValueError(f"{name!r} must be a finite number, not {value!r}.")
    if plausible and not plausible[0] <= float(value) <= plausible[1]:
        far = f"{name!r} is {value}, far from the values that the model was fitted to."
        warnings.warn(f"{far} Check its unit and coding.", stacklevel=3)
    return next((code for code in codes if _single(code) == value), float(value))


def _argument(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    if value is None:
        raise ValueError(f"This model needs the {name}: call predict(row, {name}=...).")
    number = _number({name: value}, name)
    if not low <= number <= high:
        raise ValueError(f"{name} must lie from {low:.12g} to {high:.12g}, not {value!r}.")
    return number


def _text(row: Mapping[str, Any], name: str, gaps: bool = False, optional: bool = False) -> Any:
    value = _read(row, name, gaps, optional)
    if isinstance(value, (list, tuple, set, dict)) or value in (math.inf, -math.inf):
        raise ValueError(f"{name!r} must be a label, not {value!r}.")
    return None if value is None else _label(value)


def _label(value: Any) -> str:
    """Spell a value as a label, which is the same for 3, 3.0 and "3"."""
    if isinstance(value, bool) or not isinstance(value, (numbers.Real, decimal.Decimal)):
        return unicodedata.normalize("NFC", str(value))
    number = float(value)
    if number.is_integer():
        return str(int(value))  # type: ignore[arg-type]
    short = f"{number:.7g}"
    same = math.isclose(float(short), number, rel_tol=1e-15) or _single(float(short)) == number
    return short if same else repr(number)


def _single(number: float) -> float:
    """Round a number as a float32 does."""
    return struct.unpack("f", struct.pack("f", number))[0] if abs(number) < 1e38 else number


def _single_label(label: str) -> Any:
    """Spell a fraction as its float32, unless that is a whole number."""
    is_fraction = re.fullmatch(r"-?\d+(\.\d+(e-\d+)?|e-\d+)", label)
    single = _single(float(label)) if is_fraction else 0.0
    return None if single.is_integer() else _label(single)


def _matched(label: str, levels: Sequence[str]) -> Any:
    """Find the level with this spelling; or else the only one with this text or number."""
    if label in levels:
        return label
    for key in (tidied, meaning):
        own = key(label)
        same = [level for level in levels if key(level) == own]
        if len(same) == 1:
            return same[0]
    single = _single_label(label)
    same = [level for level in levels if single and _single_label(level) == single]
    return same[0] if len(same) == 1 and single in (label, same[0]) else None


def _level(
    name: str, value: Any, levels: Sequence[str], if_new: str = "", is_group: bool = False
) -> Any:
    """Find a value's level. A gap has None, and so has a new level if `if_new` allows one."""
    if value is None:
        return None
    label = _label(value)
    found = _matched(label, levels)
    if found is not None:
        return found
    for level in levels:
        if appearance(level) == appearance(label):
            raise ValueError(f"{name!r} is {label!r}, which the model spells {level!r}.")
    if is_group and not if_new:
        raise _new_group_error(name, label)
    if not if_new:
        raise ValueError(f"{name!r} is {label!r}, but must be one of {list(levels)!r}.")
    warnings.warn(f"{name!r} is {label!r}, which is unknown and counts as {if_new}.", stacklevel=3)
    return None


def _group_effect(name: str, key: Sequence[str], effects: Mapping[Any, float]) -> float:
    if key not in effects:
        raise _new_group_error(name, key)
    return effects[key]


def _new_group_error(name: str, label: Any) -> ValueError:
    return ValueError(
        f"{name!r} is {label!r}, which is not a group of the original study. Use the equation for "
        "new groups, which is written without known_groups=True."
    )


def _curve(x: float, knots: Sequence[float], pieces: Sequence[Sequence[float]]) -> float:
    """Between two knots, a piece (origin, c0, c1, ...) gives c0 + c1 * (x - origin) + ..."""
    origin, *coefficients = pieces[bisect.bisect_right(knots, x)]
    return sum(c * (x - origin) ** power for power, c in enumerate(coefficients))


def _finite(name: str, compute: Callable[[], Any]) -> Any:
    """Compute a step, and name it in the error if it has no finite value."""
    try:
        value = compute()
    except (ArithmeticError, ValueError) as error:
        raise ValueError(f"{name} can't be computed for this row: {error}.") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{name} is not finite for this row.")
    return value


def _expit(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x > 0 else math.exp(x) / (1 + math.exp(x))


def _risk(baseline_hazard: float, score: float) -> float:
    return -math.expm1(-baseline_hazard * math.exp(min(score, 300)))


def _sign(x: float) -> float:
    return float((x > 0) - (x < 0))


def _cbrt(x: float) -> float:
    root = math.copysign(abs(x) ** (1 / 3), x)
    return float(round(root)) if round(root) ** 3 == x else root
