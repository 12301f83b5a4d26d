"""Checks of what a plot was given."""

from collections.abc import Mapping
from typing import Any

from pmshrink.model import Model
from pmshrink.selection import Selection


def require(result: object, plot: str, *kinds: type) -> None:
    if not isinstance(result, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        hint = " Call its fit() first." if isinstance(result, Model) else ""
        raise TypeError(f"{plot} takes a pmshrink {wanted}, not {type(result).__name__}.{hint}")


def require_validated(result: Selection, plot: str) -> None:
    require(result, plot, Selection)
    if result.validation is None:
        raise ValueError(
            f"{plot} needs a validated selection. Use select(validate='auto'), or plot_path for "
            "this one."
        )


def several(given: Any, plot: str, *kinds: type) -> list[tuple[str | None, Any]]:
    """Labelled results, from a dict or a list of them. A lone result has no label."""
    labelled: list[tuple[str | None, Any]]
    if isinstance(given, Mapping):
        labelled = [(str(label), result) for label, result in given.items()]
    elif isinstance(given, list | tuple):
        labelled = [(f"{type(r).__name__} {number}", r) for number, r in enumerate(given, 1)]
    else:
        labelled = [(None, given)]
    if not labelled:
        raise ValueError(f"{plot} was given no results.")
    for _, result in labelled:
        require(result, plot, *kinds)
    return labelled
