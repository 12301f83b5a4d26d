"""Users' names as labels: literal, of bounded length, and still distinct."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from pmshrink.results.report.escaping import for_text

#: Text properties under which neither Matplotlib nor TeX interprets a character.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def short_names(names: Iterable[object], limit: int = 32) -> list[str]:
    """Shorten long names by cutting out their middle, unless that is where they differ."""
    full = [for_text(str(name)) for name in names]
    short = [_without_middle(name, limit) for name in full]
    alike = defaultdict(set)
    for name, label in zip(full, short, strict=True):
        alike[label].add(name)
    return [
        _around_difference(name, alike[label] - {name}, limit) if len(alike[label]) > 1 else label
        for name, label in zip(full, short, strict=True)
    ]


def short_name(name: object, limit: int = 32) -> str:
    return short_names([name], limit)[0]


def _without_middle(name: str, limit: int) -> str:
    if len(name) <= limit:
        return name
    tail = limit // 3
    return f"{name[: limit - tail - 1]}…{name[-tail:]}"


def _around_difference(name: str, others: set[str], limit: int) -> str:
    shared = [_first_difference(name, other) for other in others]
    head, start = limit // 3, max(min(shared) - 3, 0)
    end = max(start + limit - head - 2, max(shared) + 1)
    opening = f"{name[:head]}…" if start > head else name[:start]
    return opening + name[start:end] + ("…" if end < len(name) else "")


def _first_difference(one: str, other: str) -> int:
    return next(at for at, (a, b) in enumerate(zip_longest(one, other)) if a != b)
