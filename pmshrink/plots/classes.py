"""Which of many grades or classes a plot shows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pmshrink.evaluation.events import named_levels
from pmshrink.families import Family
from pmshrink.families.levels import Levels
from pmshrink.plots.chart import (
    COLOURS,
)


def shown_classes(family: Family, named: Any, among: Iterable[Any]) -> list[Any]:
    """Choose the classes to draw: those `named`, or else the commonest, one for each colour.

    `among` holds the classes that could be drawn, or just None for a plot without classes.
    """
    among = list(among)
    if not isinstance(family, Levels) or among == [None]:
        return among
    if named is None:
        shares = dict(zip(family.classes, family.shares, strict=True))
        order = np.argsort([-shares[label] for label in among], kind="stable")
        return [among[at] for at in sorted(order[: len(COLOURS)])]
    places = named_levels(family, named, "classes")
    found = [family.classes[at] for at in places if family.classes[at] in among]
    if among and not found:
        raise ValueError(f"classes={named!r} leaves no class to show.")
    return found


def left_out_title(named: Any, shown: int, total: int) -> str | None:
    """Write a legend's title if the plot, and not the user, left some classes out."""
    return f"Commonest {shown} of {total}" if named is None and shown < total else None
