"""An equation as an Excel workbook: a calculator, with its working, tables and text."""

import io
import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.interrupts import whole_imports
from pmshrink.data.groups.levels import group_label
from pmshrink.data.tables.columns import label_of
from pmshrink.data.typical import Value
from pmshrink.handover.cells import (
    TABLES,
    WORKING,
    Cell,
    Exact,
    Formula,
    Heading,
    Working,
    number_of,
)
from pmshrink.handover.text import all_lines, wrapped
from pmshrink.handover.tree import Equation, Input, Level, Step, level_in
from pmshrink.results.report.escaping import for_text
from pmshrink.results.report.labels import Labels

CALCULATOR = "Calculator"
# The row of the first input, counted from 1, below the title and the headings.
_FIRST_INPUT = 6
_MOST_ROWS, _LONGEST_NAME, _MOST_LEVELS = 2**20, 1000, 8
_NAME_WIDTH, _HINT_WIDTH, _LINE_HEIGHT, _MOST_LINES = 36, 50, 15, 6
_FAR = "Unusual: check its unit and coding"
_NOT_FOLLOWED, _NO_STRATUM = "Before entry, or outside the follow-up", "Not a stratum of the study"
_WIDTHS = _NAME_WIDTH, 18, _HINT_WIDTH, 40
_INSTRUCTIONS = (
    "Fill in the yellow cells. The prediction appears below them.",
    "If you can't type, or no prediction appears, click Enable Editing in the bar at the top.",
)
_CAUTION = (
    "This is an estimate from a statistical model, for cases like those of the original study. It "
    "doesn't replace your own judgement."
)
_OTHER_SHEETS = "The other sheets show how it is calculated. You don't need to change them."
# No prediction is certain, so none may round to 0 or 1.
_PROBABILITY = '[<0.00005]"below 0.0001";[>=0.99995]"above 0.9999";0.0000'
_RESULT = {"bold": True, "align": "right", "bg_color": "#E3EEF8"}
_PERCENT = '[<0.0005]"below 0.1%";[>=0.9995]"above 99.9%";0.0%'
_ENTRY = {"bg_color": "#FFF8DC", "border": 1, "border_color": "#999999", "locked": False}
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 14},
    "heading": {"bold": True},
    "above numbers": {"bold": True, "align": "right"},
    "rule": {"bold": True, "bottom": 1},
    "name": {"text_wrap": True, "valign": "top"},
    "hint": {
        "font_color": "#555555",
        "align": "left",
        "indent": 1,
        "text_wrap": True,
        "valign": "top",
    },
    "note": {"font_color": "#555555", "text_wrap": True, "valign": "top"},
    "check": {"font_color": "#B00020", "valign": "top"},
    "number": _ENTRY | {"align": "right", "valign": "top"},
    # Without the text format, a spreadsheet would turn the level 01 into 1, and 1-2 into a date.
    "label": _ENTRY | {"align": "right", "valign": "top", "num_format": "@"},
    "result": _RESULT,
    "probability": _RESULT | {"num_format": _PROBABILITY},
    "percent": {"bold": True, "align": "left", "indent": 1, "num_format": _PERCENT},
    "fixed": {"font_name": "Courier New", "font_size": 9},
}


@whole_imports()
def workbook(equation: Equation, labels: Labels, row: Any, time: float | None) -> bytes:
    """Write the workbook, with input cells that start with `row` and `time`."""
    import xlsxwriter

    equation.require_written("to_excel")
    inputs = equation.inputs
    starts = _starting_values(inputs, row, time)
    typed = {each: f"{CALCULATOR}!$B${at}" for at, each in enumerate(inputs, _FIRST_INPUT)}
    working, stream = Working(typed, equation.steps), io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        front, steps, tables, text = (
            _Page(book.add_worksheet(name), styles)
            for name in (CALCULATOR, WORKING, TABLES, "Equation")
        )
        _calculator(front, equation, labels, working, starts)
        steps.fill(working.rows, [46, 22, 22, 22])
        tables.fill(working.tables, [30, *[22] * 8])
        text.fill([[line] for line in wrapped(all_lines(equation, 4))], [150], "fixed")
    return stream.getvalue()


class _Page:
    """A protected worksheet, on which text can't turn into a formula."""

    def __init__(self, sheet: Any, styles: Mapping[str, Any]) -> None:
        self.sheet, self.styles = sheet, styles
        # Without a password: it only stops a slip from overwriting a formula.
        sheet.protect(options={"format_columns": True, "format_rows": True})
        sheet.fit_to_pages(1, 0)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})

    def fill(
        self, rows: Sequence[Sequence[Cell]], widths: Sequence[int], style: str | None = None
    ) -> None:
        if len(rows) > _MOST_ROWS:
            raise ValueError(
                f"to_excel needs {len(rows):,} rows, and a sheet holds {_MOST_ROWS:,}. Use "
                "to_python()."
            )
        for at, width in enumerate(widths):
            self.sheet.set_column(at, at, width)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells):
                self.put(row, column, cell, style)

    def paragraph(self, row: int, text: str) -> None:
        """Write a note across the calculator's columns, in a row that is tall enough for it."""
        self.sheet.merge_range(row - 1, 0, row - 1, len(_WIDTHS) - 1, "", self.styles["note"])
        self.sheet.set_row(row - 1, _LINE_HEIGHT * math.ceil(len(text) / sum(_WIDTHS)))
        self.put(row, 0, text, "note")

    def put(self, row: int, column: int, cell: Cell, style: str | None = None) -> None:
        """Write one cell by its type, since `write` would take text for a formula or a link."""
        sheet, at = self.sheet, (row - 1, column)
        if isinstance(cell, Heading):
            style = "above numbers" if column else "heading"
        look = self.styles.get(style or "")
        match cell:
            case Formula(code):
                # With no stored result, every reader computes one. The default would store 0.
                sheet.write_formula(*at, f"={code}", look, "")
            case Exact(text):
                sheet.write_string(*at, text, look)
            case str(text) | Heading(text):
                shown = for_text(text).encode(errors="backslashreplace").decode()
                sheet.write_string(*at, _shortened(shown, _LONGEST_NAME), look)
            case None:
                sheet.write_blank(*at, None, look)
            case _:
                sheet.write_number(*at, cell, look)


def _calculator(
    page: _Page,
    equation: Equation,
    labels: Labels,
    working: Working,
    starts: Mapping[Input, Cell],
) -> None:
    """Lay out the front sheet: the inputs, the prediction and the notes."""
    page.fill([], _WIDTHS)
    page.sheet.hide_gridlines(2)
    page.sheet.set_landscape()
    page.put(1, 0, "Prediction model", "title")
    for row, text in enumerate(_INSTRUCTIONS, 2):
        page.paragraph(row, text)
    for column, text in enumerate(["Input", "Value", "  What to enter", "Check"]):
        page.put(_FIRST_INPUT - 1, column, text, "rule")
    levels: dict[Input, list[Step]] = {each: [] for each in equation.inputs}
    for step in working.levels:
        if isinstance(subject := level_in(step).subject, Input):
            levels[subject].append(step)
    flags = [
        _input_row(page, row, each, levels[each], labels, working, starts.get(each))
        for row, each in enumerate(equation.inputs, _FIRST_INPUT)
    ]
    wrong = working.add(
        Heading("Inputs to correct"), f"SUM({flags[0]}:{flags[-1]})" if flags else "0"
    )
    wrong = f"{WORKING}!{wrong}>0"

    row = _FIRST_INPUT + len(flags) + 1
    for column, text in enumerate(["Prediction", "", "", ""]):
        page.put(row, column, text or None, "rule")
    style = "probability" if equation.are_probabilities else "result"
    for step in equation.results:
        row += 1
        page.put(row, 0, equation.risk or step.name, "name")
        page.put(row, 1, Formula(f"IF({wrong},NA(),{WORKING}!{working.cells[step]})"), style)
        if equation.are_probabilities:
            page.put(row, 2, Formula(f'IF(ISERROR(B{row}),"",B{row})'), "percent")
        why = '"Not defined for these inputs"'
        if working.is_followed:
            why = f'IF({WORKING}!{working.is_followed}=0,"{_NOT_FOLLOWED}",{why})'
            why = f'IFERROR({why},"{_NO_STRATUM}")'
        why = f'IF({wrong},"Correct the inputs marked above",{why})'
        page.put(row, 3, Formula(f'IF(ISERROR(B{row}),{why},"")'), "check")
    for at, note in enumerate([_CAUTION, *equation.notes, _OTHER_SHEETS], row + 2):
        page.paragraph(at, note)


def _input_row(
    page: _Page,
    row: int,
    column: Input,
    steps: Sequence[Step],
    labels: Labels,
    working: Working,
    start: Cell,
) -> str:
    """Write an input's row of the calculator, and return the cell that is 1 if it is wrong."""
    cells = [working.cells[column], *(working.cells[step] for step in steps)]
    errors = ",".join(f"ISERROR({cell})" for cell in cells)
    flag = working.add(f"    {column.caption} is wrong", f"IF(OR({errors}),1,0)")
    steps = sorted(steps, key=lambda step: level_in(step).if_new is not None)
    level = level_in(steps[0]) if steps else None
    are_numbers = column.is_number or (
        level is not None and all(number_of(x, level.levels) is not None for x in level.levels)
    )
    page.put(row, 0, column.caption, "name")
    page.put(row, 1, start, "number" if are_numbers else "label")
    page.put(row, 2, hint := _hint(column, level, labels, are_numbers), "hint")
    # Not every spreadsheet fits a row to its wrapped text.
    lines = math.ceil(max(len(column.caption) / _NAME_WIDTH, len(hint) / _HINT_WIDTH))
    page.sheet.set_row(row - 1, _LINE_HEIGHT * min(lines, _MOST_LINES))

    blank, remark = f"LEN(TRIM(B{row}))=0", '""'
    if level is not None and level.if_new:
        remark = f'IF({WORKING}!{working.cells[steps[0]]}=0,"Counted as {level.if_new}","")'
    elif level is None and column.typical:
        far = "OR(B{0}<{1:.12G},B{0}>{2:.12G})".format(row, *column.typical.plausible)
        remark = f'IF(AND(ISNUMBER(B{row}),{far}),"{_FAR}","")'
    if not column.may_be_absent:
        remark = f'IF({blank},"Missing, so an average is used",{remark})'
    fault = "Not an allowed number" if level is None else "Not one of the choices, as spelt"
    fault = f'IF(ISBLANK(B{row}),"Enter a value","{fault}")'
    page.put(row, 3, Formula(f"IF({WORKING}!{flag}=1,{fault},{remark})"), "check")

    rule: dict[str, Any] = {"validate": "any"}
    if level is not None:
        source = working.levels[steps[0]][1 if are_numbers else 0]
        # Pasting gets past these rules, so the formulas check again.
        rule = {"validate": "list", "source": f"={source}", "show_error": not level.if_new}
    elif column.is_number:
        low, high = column.limits or (-1e307, 1e307)
        rule = {"validate": "decimal", "criteria": "between", "minimum": low, "maximum": high}
    if rule["validate"] != "any":
        page.sheet.data_validation(row - 1, 1, row - 1, 1, rule)
    return flag


def _hint(column: Input, level: Level | None, labels: Labels, are_numbers: bool) -> str:
    """Say what to enter for an input."""

    def explained(value: Value) -> str:
        label, meaning = label_of(value), labels.level(column.key, value)
        if are_numbers and (number := number_of(label, ())) is not None:
            shown = label = label_of(number)  # as it is typed: 1 for True
        else:
            shown = repr(_shortened(label, 30)) if isinstance(value, str) else label
        return shown if meaning == label else f"{shown} ({_shortened(meaning, 30)})"

    hint = "a number" if column.is_number else "text"
    if column.typical and column.typical.levels:
        hint = " or ".join(map(explained, column.typical.levels))
    elif column.typical:
        hint += ", usually from {} to {}".format(*map(label_of, column.typical.span))
    if column.limits:
        low, high = column.limits
        least, most = (
            Context(6, rounding).create_decimal(end).normalize()
            for rounding, end in ((ROUND_UP, low), (ROUND_DOWN, high))
        )
        hint += f" from {least:f} to {most:f}"
    if level is not None:
        shown, others = level.levels[:_MOST_LEVELS], len(level.levels) - _MOST_LEVELS
        hint = f"one of {', '.join(map(explained, shown))}" + f" and {others:,} more" * (others > 0)
        hint += ", or another" * bool(level.if_new)
    return hint + "; blank if unknown" * column.may_be_missing


def _starting_values(inputs: Sequence[Input], row: Any, time: float | None) -> dict[Input, Cell]:
    if not isinstance(row, Mapping | pd.Series | None):
        raise TypeError(
            f"row must be a mapping or a series, such as table.iloc[0], not {type(row).__name__}."
        )
    given = {} if row is None else dict(row)
    return {
        each: time
        if each.is_argument and each.key in ("time", "within")
        else _entered(each, given.get(each.key))
        for each in inputs
    }


def _entered(column: Input, value: Any) -> Cell:
    """Convert a value of the user's row to what they would have typed into its cell."""
    if pd.isna(value) is True:
        return None
    is_number = isinstance(value, Real | Decimal | np.bool_) and math.isfinite(value)
    # By its label, so that the float32 of 0.1 is the level 0.1.
    if is_number and column.is_number:
        return float(label_of(float(value)))
    label = group_label(value) if column.is_group else label_of(value)
    number = number_of(label, ()) if is_number else None
    return Exact(label) if number is None else number


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
