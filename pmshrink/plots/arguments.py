"""Checks of the results that a plot was given."""

from collections.abc import Mapping, Sequence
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


def labelled_results(
    given: Any, plot: str, *kinds: type
) -> tuple[Sequence[str | None], Sequence[Any]]:
    """Read one result, or a dict or list of them, as labels and results. A lone one has None."""
    if not isinstance(given, Mapping | list | tuple):
        require(given, plot, *kinds)
        return [None], [given]
    if not isinstance(given, Mapping):
        given = {f"{type(each).__name__} {number}": each for number, each in enumerate(given, 1)}
    if not given:
        raise ValueError(f"{plot} was given no results.")
    for result in given.values():
        require(result, plot, *kinds)
    return [*map(str, given)], [*given.values()]
