"""Which of many grades or classes a plot shows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pmshrink.evaluation.events import named_levels
from pmshrink.families import Family
from pmshrink.families.levels import Levels
from pmshrink.plots.canvas import COLOURS


def shown_classes(family: Family, named: Any, among: Iterable[Any]) -> list[Any]:
    """Those that are `named`, or else the commonest: as many as have a colour of their own.

    `among` is the keys of a `by_class`.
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


def left_out_title(named: Any, shown: int, total: int) -> dict[str, str]:
    """A legend's options, which say so if the plot chose among the classes."""
    if named is not None or shown == total:
        return {}
    return {
        "title": f"Commonest {shown} of {total}",
        "title_fontsize": "small",
        "alignment": "left",
    }
