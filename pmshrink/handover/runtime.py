"""The functions that `python.py` copies into its code, with those of pmshrink that they call.

All of them may use only one another and the standard library's modules, as Python 3.9 has them.
"""

import bisect
import decimal
import math
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pmshrink.data.tables.columns import as_float32, label_of

# An equation's own steps call `tidied`.
from pmshrink.data.tables.labels import appearance, folded, matching_levels, tidied  # noqa: F401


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
    optional: bool = False,
) -> Any:
    value = _read(row, name, gaps, optional)
    if value is None:
        return None
    if not isinstance(value, (numbers.Real, decimal.Decimal)) or not math.isfinite(value):
        raise ValueError(f"{name!r} must be a finite number, not {value!r}.")
    if plausible and not plausible[0] <= float(value) <= plausible[1]:
        far = f"{name!r} is {value}, far from the values that the model was fitted to."
        warnings.warn(f"{far} Check its unit and coding.", stacklevel=3)
    return next((code for code in codes if as_float32(code) == value), float(value))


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
    return None if value is None else label_of(value)


def _level(
    name: str, value: Any, levels: Sequence[str], if_new: str = "", is_group: bool = False
) -> Any:
    """Find a value's level. A gap has None, and so has a new level if `if_new` allows one."""
    if value is None:
        return None
    label = label_of(value)
    found = label if label in levels else matching_levels([label], levels).get(label)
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


def _stratum(key: Sequence[str], strata: Mapping[Any, Any]) -> Any:
    if key not in strata:
        raise ValueError(f"The stratum {key!r} is unknown. It must be one of {list(strata)!r}.")
    return strata[key]


def _incidence(
    stratum: Mapping[str, Any], scores: Sequence[float], entry: float, time: float
) -> float:
    """Add up the chance of the first cause in each interval, in which all hazards are constant."""
    if time < entry:
        raise ValueError(f"The time {time:.12g} comes before the entry, {entry:.12g}.")
    for each in (entry, time):
        if not any(first <= each <= last for first, last in stratum["followed"]):
            spans = ", ".join(f"{first:.6g} to {last:.6g}" for first, last in stratum["followed"])
            raise ValueError(f"No row like this was followed at {each:.12g}, only from {spans}.")
    risk, free = 0.0, 1.0
    for start, end, *hazards in stratum["intervals"]:
        rates = [hazards[k] * math.exp(min(score, 300)) for k, score in enumerate(scores)]
        lost = -free * math.expm1(-sum(rates) * max(min(end, time) - max(start, entry), 0))
        risk, free = risk + lost * rates[0] / (sum(rates) or 1), free - lost
    return min(risk, 1.0)


def _sign(x: float) -> float:
    return float((x > 0) - (x < 0))


def _cbrt(x: float) -> float:
    root = math.copysign(abs(x) ** (1 / 3), x)
    return float(round(root)) if round(root) ** 3 == x else root
