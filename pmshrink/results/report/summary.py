"""From facts, data frames and notes to a statsmodels `Summary`."""

import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING

import pandas as pd

from pmshrink._base.interrupts import whole_imports
from pmshrink.results.report.figures import Figure, aligned

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?")


@whole_imports()
def make_summary(
    title: str, facts: dict[str, str], tables: Sequence[pd.DataFrame], notes: Sequence[str] = ()
) -> "Summary":
    """Make a summary whose text stays text in every format.

    A frame's index labels its rows. Floats are rounded by column, a `Figure` keeps its own text,
    and a missing value is blank.
    """
    from pmshrink.results.report.rendering import FactTable, NumberTable, Report

    header = FactTable([[label, _fact(str(value))] for label, value in facts.items()], title=title)
    body = []
    for frame in tables:
        columns = [[str(label) for label in frame.index]]
        columns += [_cells(column) for _, column in frame.items()]
        corner = "" if frame.index.name is None else str(frame.index.name)
        headers = [corner, *map(str, frame.columns)]
        body.append(NumberTable([headers, *map(list, zip(*columns, strict=True))]))
    return Report([header, *body], notes)


def _fact(text: str) -> str | Figure:
    if not _NUMBER.fullmatch(text):
        return text
    return Figure(int(text) if text.lstrip("-").isdigit() else float(text), text)


def _cells(column: pd.Series) -> list:
    cells: list[str | Figure] = []
    floats: dict[int, float] = {}
    for row, value in enumerate(column.tolist()):
        if isinstance(value, Figure):
            cells.append("" if pd.isna(value.value) else value)
        elif pd.isna(value) is True:
            cells.append("")
        elif isinstance(value, bool) or not isinstance(value, Real):
            cells.append(str(value))
        else:
            cells.append(Figure(int(value), str(value)) if isinstance(value, Integral) else "")
            if not isinstance(value, Integral):
                floats[row] = float(value)
    for row, figure in zip(floats, aligned(list(floats.values())), strict=True):
        cells[row] = figure
    return cells
