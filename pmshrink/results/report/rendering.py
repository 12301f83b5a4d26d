"""statsmodels' summary classes, with output that is safe for any name.

statsmodels escapes nothing in HTML or CSV, and in LaTeX only some characters of some cells.
"""

import csv
import io
import textwrap
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from rich.cells import cell_len
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from pmshrink.results.report.escaping import for_csv, for_html, for_latex, for_text
from pmshrink.results.report.figures import Figure
from pmshrink.results.report.notebook import notebook_html

type Cell = str | Figure

_NARROWEST, _WIDEST = 78, 100
_GAP = "  "
# Without these classes, a notebook typesets whatever lies between two dollar signs.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


class Table(SimpleTable):
    """A summary's table: rows of cells, each starting with its label."""

    header_rows = 0

    def __init__(self, cells: list[list[Cell]], title: str = "") -> None:
        super().__init__([[_shown(cell, str) for cell in row] for row in cells], title=title)
        self.cells = cells

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cells, self.title)

    def lines(self, width: int) -> list[str]:
        """Lay out the table as lines of this width, or longer where the cells need it."""
        raise NotImplementedError

    def as_text(self, width: int = _NARROWEST) -> str:
        lines = self.lines(width)
        width = max([width, *map(cell_len, lines)])
        if self.header_rows:
            lines.insert(self.header_rows, "-" * width)
        title = [for_text(self.title).center(width)] if self.title else []
        return "\n".join(line.rstrip() for line in [*title, "=" * width, *lines])

    def as_html(self) -> str:
        lines = [f'<table class="simpletable {_NO_MATH}">']
        if self.title:
            lines.append(f"<caption>{for_html(self.title)}</caption>")
        for position, row in enumerate(self.cells):
            tags = ["th", *["th" if position < self.header_rows else "td"] * (len(row) - 1)]
            cells = (
                f"<{tag}>{_shown(cell, for_html)}</{tag}>"
                for tag, cell in zip(tags, row, strict=True)
            )
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return "\n".join([*lines, "</table>"])

    def as_latex_tabular(self, center: bool = True) -> str:
        rows = [" & ".join(map(_latex_cell, row)) + r" \\" for row in self.cells]
        if self.header_rows:
            rows.insert(self.header_rows, r"\midrule")
        alignment = "".join("r" if numeric else "l" for numeric in self._numeric()) or "l"
        lines = [rf"\textbf{{{for_latex(self.title)}}}\par\smallskip"] if self.title else []
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *rows]
        lines += [r"\bottomrule", r"\end{tabular}"]
        return "\n".join([r"\begin{center}", *lines, r"\end{center}"] if center else lines)

    def as_csv(self) -> str:
        return _csv([[self.title], *self.cells] if self.title else self.cells)

    def _numeric(self) -> list[bool]:
        return [
            any(isinstance(cell, Figure) for cell in column)
            for column in zip(*self.cells, strict=True)
        ]


class FactTable(Table):
    """A table of labels and values. As text, short facts stand in two columns above the long."""

    def lines(self, width: int) -> list[str]:
        facts = [
            (_shown(label, for_text) + ":", _shown(fact, for_text)) for label, fact in self.cells
        ]
        half = (width - 4) // 2
        short, long = [], []
        for label, fact in facts:
            if cell_len(label + fact) < half:
                short.append(label + _padded(fact, half - cell_len(label), right=True))
            else:
                long += _wrapped(f"{label} {fact}", width, _GAP)
        middle = (len(short) + 1) // 2
        pairs = zip_longest(short[:middle], short[middle:], fillvalue="")
        return [left + " " * (width - 2 * half) + right for left, right in pairs] + long

    def _numeric(self) -> list[bool]:
        return [False, False]


class NumberTable(Table):
    """A table with a row of headers, and then the rows of a data frame."""

    header_rows = 1

    def lines(self, width: int) -> list[str]:
        columns = []
        for column, numeric in zip(zip(*self.cells, strict=True), self._numeric(), strict=True):
            texts = [_shown(cell, for_text) for cell in column]
            if numeric:
                texts[1:] = _on_the_point(texts[1:])
            size = max(map(cell_len, texts))
            columns.append([_padded(text, size, right=numeric) for text in texts])
        gaps = max(1, len(columns) - 1)
        spare = width - sum(cell_len(column[0]) for column in columns)
        gap = " " * min(8, max(len(_GAP), spare // gaps))
        # What the gaps leave over goes to the labels, so that the table ends with its rules.
        rest = " " * (spare - gaps * len(gap)) if self._numeric()[-1] else ""
        return [gap.join([label + rest, *row]) for label, *row in zip(*columns, strict=True)]


class Report(Summary):
    """Tables and notes, as text, HTML, LaTeX (which needs booktabs) or CSV."""

    def __init__(self, tables: Sequence[Table], notes: Sequence[str]) -> None:
        super().__init__()
        self.tables = list(tables)
        self.add_extra_txt([for_text(note) for note in notes])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return notebook_html(self.as_html())

    @property
    def notes(self) -> list[str]:
        return self.extra_txt.splitlines() if self.extra_txt else []

    def as_text(self) -> str:
        tables = _joined(self.tables)
        numbers = [table for table in tables if isinstance(table, NumberTable)]
        needed = max((cell_len(table.lines(0)[0]) for table in numbers), default=0)
        width = min(_WIDEST, max(_NARROWEST, needed))
        parts = [table.as_text(width=width) for table in tables]
        parts.append("=" * max(width, needed))
        parts += [line for note in self.notes for line in _wrapped(f"* {note}", width, _GAP)]
        return "\n".join(parts)

    def as_html(self) -> str:
        parts = [table.as_html() for table in self.tables]
        parts += [f'<p class="{_NO_MATH}">{for_html(note)}</p>' for note in self.notes]
        return "\n".join(parts)

    def as_latex(self) -> str:
        parts = [table.as_latex_tabular() for table in self.tables]
        return "\n\n".join(parts + [rf"\noindent {for_latex(note)}" for note in self.notes])

    def as_csv(self) -> str:
        parts = [table.as_csv() for table in self.tables]
        if self.notes:
            parts.append(_csv([[note] for note in self.notes]))
        return "\n".join(parts)


def _joined(tables: Sequence[Table]) -> list[Table]:
    """Continue a table, after a blank row, with the next if that has its first headers."""
    joined: list[Table] = []
    for table in tables:
        last = joined[-1] if joined else None
        if isinstance(last, NumberTable) and isinstance(table, NumberTable):
            headers, *rows = table.cells
            if headers == last.cells[0][: len(headers)]:
                padded = [row + [""] * (len(last.cells[0]) - len(row)) for row in [[], *rows]]
                joined[-1] = NumberTable(last.cells + padded)
                continue
        joined.append(table)
    return joined


def _shown(cell: Cell, escape: Callable[[str], str]) -> str:
    return cell.text if isinstance(cell, Figure) else escape(cell)


def _latex_cell(cell: Cell) -> str:
    return cell.text.replace("-", "$-$") if isinstance(cell, Figure) else for_latex(cell)


def _csv(rows: Sequence[Sequence[Cell]]) -> str:
    out = io.StringIO()
    # Text is always quoted: some spreadsheets also split at semicolons.
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [cell.value if isinstance(cell, Figure) else for_csv(cell) for cell in row] for row in rows
    )
    return out.getvalue()


def _padded(text: str, width: int, *, right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def _on_the_point(numbers: list[str]) -> list[str]:
    """Pad numbers on the right, so that their decimal points line up when right-aligned."""
    tails = [len(text) - text.index(".") if "." in text else 0 for text in numbers]
    longest = max(tails, default=0)
    return [text + " " * (longest - tail) for text, tail in zip(numbers, tails, strict=True)]


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
