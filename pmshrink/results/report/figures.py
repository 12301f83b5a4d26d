"""How many digits a number shows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Between these sizes a number is written out; beyond them it takes an exponent.
_SMALLEST, _LARGEST = 1e-3, 1e7
_MOST_DIGITS = 12
# Later digits of a mean are rounding error.
_DOUBLE_DIGITS = 14
_LEAST_DOUBT = 0.0001


@dataclass(frozen=True)
class Figure:
    """A number with its rounded text. CSV takes the number, and other formats the text."""

    value: float
    text: str


def significant(value: float, digits: int = 4) -> str:
    """Write a number with at least this many significant digits."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    if not _SMALLEST <= abs(value) < _LARGEST:
        return f"{value:.{digits - 1}e}"
    return _fixed(value, digits - 1 - _exponent(value))


def within(value: float, error: float, digits: int) -> str:
    """Write a number with at least this many digits, and enough to keep within this error."""
    error = max(error, abs(value) * 10.0**-_DOUBLE_DIGITS)
    while abs(float(text := significant(value, digits)) - value) > error:
        digits += 1
    return text


def with_decimals(values: Iterable[float], decimals: int) -> list[Figure]:
    """Round each number to this many decimals."""
    return [Figure(float(value), _fixed(value, decimals)) for value in values]


def to_precision(values: Sequence[float], sd: float) -> list[Figure]:
    """Round one quantity's figures, such as its mean and interval, to its SD's third digit."""
    size = max(abs(value) for value in values)
    # A spread this small is rounding error about a fixed value.
    if not size * 10.0**-_MOST_DIGITS < sd < math.inf:
        return [Figure(float(value), significant(value)) for value in values]
    last_digit = _exponent(float(f"{sd:.2e}")) - 2  # 0.09999 rounds up to 0.100
    if size >= _SMALLEST and (size < _LARGEST or sd < 1000):
        return with_decimals(values, -last_digit)
    return [
        Figure(float(value), f"{value:.{max(2, _exponent(value) - last_digit)}e}" if value else "0")
        for value in values
    ]


def aligned(values: Sequence[float]) -> list[Figure]:
    """Give a column's figures the same decimals, except those that would lose their digits."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0)
    if not _SMALLEST <= size < _LARGEST:
        return [Figure(value, significant(value)) for value in values]
    decimals = max(1, 3 - _exponent(size))
    return [
        Figure(
            value,
            significant(value, 2) if 0 < abs(value) < 10**-decimals else _fixed(value, decimals),
        )
        for value in values
    ]


def probabilities(values: Iterable[float]) -> list[Figure]:
    """Align a column of predicted probabilities, and show none of them as certain."""
    values = list(values)
    figures = aligned([min(value, 1 - _LEAST_DOUBT) for value in values])
    for at, value in enumerate(values):
        if value > 1 - _LEAST_DOUBT:
            figures[at] = Figure(value, f"above {1 - _LEAST_DOUBT}")
        elif value == 0:  # any other small one gets an exponent
            figures[at] = Figure(value, f"below {_LEAST_DOUBT}")
    return figures


def _fixed(value: float, decimals: int) -> str:
    return f"{value:z.{max(0, decimals)}f}"


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
