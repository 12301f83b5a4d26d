"""Lists and counts, worded for messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def listed(values: Iterable[Any], limit: int = 5) -> str:
    """Quote the first `limit` values for a message, and say how many more there are."""
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
