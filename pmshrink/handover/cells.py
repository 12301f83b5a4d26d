"""An equation as the cells of a spreadsheet's working.

A user's text never enters a formula. It stands in a cell as text, and `EXACT` compares it, since
`=` and `MATCH` ignore case and `MATCH` reads wildcards.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from string import Formatter

from pmshrink.data.formula.tree import Call, Constant, Node
from pmshrink.data.tables.columns import label_of
from pmshrink.handover.tree import (
    Baselines,
    Curve,
    Estimate,
    Filled,
    Input,
    Is,
    Level,
    Lookup,
    Risk,
    Step,
    Sum,
    baselines_in,
    level_in,
    name_of,
)

WORKING, TABLES = "Working", "Tables"
# A longer operand gets a cell of its own. That keeps every formula within Excel's 8,192
# characters and 64 nested calls, as a call takes at least 5 characters.
_LONGEST_OPERAND, _MOST_OPERANDS = 240, 20
_MOST_CHARACTERS = 32_767  # in a cell
_LOWEST = -1e307

_SAME_NAMES = "abs acos asin asinh atan cos cosh exp log10 sign sin sinh sqrt tan tanh"
_TEMPLATES = (
    {sign: f"({{0}}{sign}{{1}})" for sign in "+-*/"}
    | {sign: f"IF({{0}}{sign}{{1}},1,0)" for sign in ("<", "<=", ">", ">=")}
    | {name: f"{name.upper()}({{0}})" for name in _SAME_NAMES.split()}
    | {
        "==": "IF({0}={1},1,0)",
        "!=": "IF({0}={1},0,1)",
        "text ==": "IF(EXACT({0},{1}),1,0)",
        "tidied": "TRIM({0})",
        "not": "IF({0}=0,1,0)",
        "negative": "(-{0})",
        "where": "IF({0}<>0,{1},{2})",
        # LibreOffice would take an odd root of a negative number, which the model refuses.
        "**": "IF(AND({0}<0,{1}<>INT({1})),NA(),IF({1}=0,1,{0}^{1}))",
        "whole power": "({0}^{1})",
        "%": "MOD({0},{1})",
        "//": "INT({0}/{1})",
        "cbrt": "(SIGN({0})*ABS({0})^(1/3))",
        "ceil": "(-INT(-{0}))",
        "expit": "(1/(1+EXP(MIN(-{0},700))))",
        "expm1": "(EXP({0})-1)",
        "floor": "INT({0})",
        "hypot": "SQRT({0}^2+{1}^2)",
        "log": "LN({0})",
        "log1p": "LN(1+{0})",
        "log2": "LOG({0},2)",
        "risk": "(1-EXP(-MIN({0}*EXP(MIN({1},300)),700)))",
        "round": "IF({0}-INT({0})=0.5,2*INT({0}/2+0.5),INT({0}+0.5))",
    }
)
#: The templates of functions that take any number of operands.
_GATHERING = {"max": "MAX({})", "min": "MIN({})", "and": "IF(AND({}),1,0)", "or": "IF(OR({}),1,0)"}


@dataclass(frozen=True)
class Formula:
    code: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Exact:
    """Text that a formula compares, so that it can't be shortened or tidied."""

    text: str

    def __post_init__(self) -> None:
        try:
            fits = len(self.text.encode("utf-16-le")) <= 2 * _MOST_CHARACTERS
        except UnicodeEncodeError:
            fits = False
        if not fits:
            raise ValueError(
                f"to_excel can't write the level {self.text[:40]!r}: a cell holds only valid "
                f"Unicode, of up to {_MOST_CHARACTERS:,} characters. Use to_python(), or rename "
                "the level and fit again."
            )


type Cell = str | float | Formula | Heading | Exact | None


@dataclass(frozen=True)
class Table:
    """Some rows of the sheet of tables, counted from 1."""

    first: int
    last: int

    def __getitem__(self, column: int) -> str:
        from xlsxwriter.utility import xl_col_to_name

        letter = xl_col_to_name(column)
        return f"{TABLES}!${letter}${self.first}:${letter}${self.last}"


class Working:
    """The rows of the working and of its tables, given the cells in which inputs are `typed`.

    Each value is in column B of the working, beside its name.
    """

    def __init__(self, typed: Mapping[Input, str], steps: Iterable[Step]) -> None:
        headings = "Step", "Value", "Coefficient", "Multiplied by"
        self.rows: list[Sequence[Cell]] = [[*map(Heading, headings)]]
        self.tables: list[Sequence[Cell]] = []
        self.cells: dict[Input | Step, str] = {}
        #: For each step of a `Level`: its labels, and beside them their numbers.
        self.levels: dict[Step, Table] = {}
        #: Any cell that is 0 where a risk's times are not allowed, and an error for a new stratum.
        self.is_followed = ""
        #: The step that is being written, and the test for a gap that makes its parts needless.
        self._name, self._gap = "", ""
        for column, cell in typed.items():
            self.cells[column] = self.add(column.caption, _read(column, cell))
        for step in steps:
            self._name = step.name
            self.cells[step] = self._step(step)

    def add(self, name: Cell, code: str, *others: Cell) -> str:
        self.rows.append([name, Formula(code), *others])
        return f"B{len(self.rows)}"

    def _step(self, step: Step) -> str:
        match step.node:
            case Level() as level:
                return self.add(f"{step.name}: its level's number", self._position(step, level))
            case Sum(addends):
                products = [self._product(addend.factors) for addend in addends]
                first = len(self.rows) + 1
                for (coefficient, factors), code in zip(addends, products, strict=True):
                    name = " * ".join(map(name_of, factors)) or "intercept"
                    row = len(self.rows) + 1
                    weight = 1.0 if coefficient is None else coefficient.value
                    self.add(f"    {name}", f"C{row}*D{row}", weight, Formula(code))
                total = f"SUM(B{first}:B{len(self.rows)})" if addends else "0"
                return self.add(Heading(step.name), total)
            case Baselines() as baselines:
                return self.add(f"{step.name}: the stratum's number", self._stratum(baselines))
            case Risk() as risk:
                return self.add(Heading(step.name), self._risk(risk))
        return self.add(step.name, self._code(step.node))

    def _table(self, headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Table:
        self.tables += [[Heading(self._name)], [*map(Heading, headings)]]
        first = len(self.tables) + 1
        self.tables += [*rows, []]
        return Table(first, len(self.tables) - 1)

    def _position(self, step: Step, level: Level) -> str:
        """Write the formula for a level's number, from 1.

        It gives 0 for a gap or an allowed new level, and an error for any other label.
        """
        self._gap = gap = self._lacking(level.needs)
        value, first = self._cell(self._code(level.subject)), len(self.tables) + 3
        rows: list[list[Cell]] = []
        for at, label in enumerate(level.levels):
            rows.append([Exact(label), number_of(label, level.levels), at + 1.0])
            if level.if_new:
                rows[-1] += [Formula(_folded(f"A{first + at}")), _loose_number(label)]
        headings = ["level", "as a number", "its number", "loosely spelt", "loosely read"]
        self.levels[step] = table = self._table(headings[: len(rows[0])], rows)
        exact = self._cell(
            f"IF(ISTEXT({value}),SUMPRODUCT(MAX(EXACT({table[0]},{value})*{table[2]})),"
            f"SUMPRODUCT(MAX(ISNUMBER({table[1]})*({table[1]}={value}*1)*{table[2]})))"
        )
        trimmed = f"SUMPRODUCT(MAX(EXACT(TRIM({table[0]}),TRIM({value}))*{table[2]}))"
        found, new = self._cell(f"IF({exact}>0,{exact},{trimmed})"), "NA()"
        if level.if_new:
            loose, number = self._cell(_folded(value)), self._cell(f'IFERROR(VALUE({value}),"")')
            twins = [f'EXACT({table[3]}&"{end}",{loose})' for end in ("", ".")]
            twins.append(f"ISNUMBER({table[4]})*({table[4]}={number})")
            new = f"IF(SUMPRODUCT({'+'.join(twins)})>0,NA(),0)"
        self._gap, code = "", f"IF({found}>0,{found},{new})"
        return f"IF({gap},0,{code})" if gap else code

    def _lacking(self, needs: Sequence[Input | Step]) -> str:
        tests = [self.cells[x] + ('=""' if isinstance(x, Input) else "=0") for x in needs]
        if len(tests) < 2:
            return "".join(tests)
        gap, self._gap = self._gap, ""
        code = self._short(self._gathered("or", [f"IF({test},1,0)" for test in tests]))
        self._gap = gap
        return f"{code}=1"

    def _cell(self, code: str) -> str:
        """Give a formula a cell of its own, unless it is a reference or a number already."""
        if "(" not in code:
            return code
        # At a gap nothing reads it, and it would show an error.
        shown = f'IF({self._gap},"",{code})' if self._gap else code
        return self.add(f"    part of {self._name}", shown)

    def _short(self, code: str) -> str:
        return self._cell(code) if len(code) > _LONGEST_OPERAND else code

    def _product(self, factors: Sequence[Node]) -> str:
        code = ""
        for factor in factors:
            code = f"({self._short(code)}*{self._code(factor)})" if code else self._code(factor)
        return code or "1"

    def _code(self, node: Node) -> str:
        return self._short(self._formula(node))

    def _formula(self, node: Node) -> str:
        match node:
            case Constant(str(text)):
                return f"{TABLES}!$A${self._table(['text'], [[Exact(text)]]).first}"
            case Constant(value):
                text = repr(float(value)).removesuffix(".0").upper()
                return f"({text})" if text.startswith("-") else text
            case Input() | Step():
                return self.cells[node]
            case Is(step, level):
                return f"IF({self.cells[step]}={level_in(step).levels.index(level) + 1},1,0)"
            case Sum(addends):
                code = "0"
                for coefficient, factors in addends:
                    product = self._product([*filter(None, [coefficient]), *factors])
                    code = self._short(f"({code}+{product})")
                return code
            case Filled(inner, needs, fill):
                outer = self._gap
                self._gap = gap = self._lacking(needs)
                code, self._gap = self._code(inner), outer
                return f"IF({gap},{self._code(fill)},{code})"
            case Lookup():
                return self._looked_up(node)
            case Curve():
                return self._curve(node)
            case Call(function, arguments):
                return self._call(function, arguments)
        raise AssertionError(f"{node} stands only in a step of its own.")

    def _call(self, function: str, arguments: Sequence[Node]) -> str:
        operands = [self._code(each) for each in arguments]
        if function in _GATHERING:
            return self._gathered(function, operands)
        if function == "**" and operands[1].isdecimal() and operands[1] != "0":
            function = "whole power"
        if (template := _TEMPLATES.get(function)) is None:
            raise ValueError(
                f"to_excel can't write {self._name}, because it puts text in order, and each "
                "spreadsheet does that in its own way. Use to_python(), or write it with isin()."
            )
        uses = [field for _, field, _, _ in Formatter().parse(template)]
        return template.format(
            *(self._cell(x) if uses.count(str(at)) > 1 else x for at, x in enumerate(operands))
        )

    def _gathered(self, function: str, operands: list[str]) -> str:
        while len(operands) > _MOST_OPERANDS:
            some = self._gathered(function, operands[:_MOST_OPERANDS])
            operands = [*operands[_MOST_OPERANDS:], self._cell(some)]
        return _GATHERING[function].format(",".join(operands))

    def _looked_up(self, lookup: Lookup, headings: Sequence[str] = ("group", "effect")) -> str:
        places = [{x: at + 1.0 for at, x in enumerate(level_in(s).levels)} for s in lookup.steps]
        rows: list[list[Cell]] = [
            [" ".join(key), value.value, *(own[x] for own, x in zip(places, key, strict=True))]
            for key, value in lookup.values.items()
        ]
        table = self._table([*headings, *(step.name for step in lookup.steps)], rows)
        tests = [f"({table[2 + at]}={self.cells[step]})" for at, step in enumerate(lookup.steps)]
        matches = "*".join(tests)
        effect = f"SUMPRODUCT({matches}*{table[1]})"
        return effect if lookup.allows_others else f"IF(SUMPRODUCT({matches}*1)=0,NA(),{effect})"

    def _stratum(self, baselines: Baselines) -> str:
        """Write the formula for the number of the row's stratum, from 1."""
        if not (steps := baselines.steps):
            return "1"
        numbers = {key: Estimate(at + 1.0, 0.0) for at, key in enumerate(baselines.strata)}
        return self._looked_up(Lookup(steps, numbers, False), ("stratum", "its number"))

    def _risk(self, risk: Risk) -> str:
        """Write a few rows for each interval, and the formula for the risk after the last."""
        baselines, stratum = baselines_in(risk), self.cells[risk.baselines]
        first, last = (self._cell(self._code(time)) for time in (risk.first, risk.last))
        strata, spans = [*enumerate(baselines.strata.values(), 1)], [*pairwise(baselines.ends)]
        followed = self._table(
            ["stratum", "followed from", "to"],
            ([at, *span] for at, own in strata for span in own.allowed),
        )
        table = self._table(
            ["stratum", "from", "to", *(f"h{k + 1}" for k in range(len(risk.predictors)))],
            (
                [at, *span, *hazards]
                for at, own in strata
                for span, *hazards in zip(spans, *own.hazards, strict=True)
            ),
        )
        known = [
            f"SUMPRODUCT(({followed[0]}={stratum})*({followed[1]}<={x})*({followed[2]}>={x}))>0"
            for x in (first, last)
        ]
        code = f"IF(AND({first}<={last},{','.join(known)}),1,0)"
        self.is_followed = self.add("    both times were followed", code)
        found, free = "0", "1"
        for j in range(1, len(spans) + 1):
            name, row = f"    interval {j}", f"({stratum}-1)*{len(spans)}+{j}"
            start, end = (f"INDEX({table[column]},{row})" for column in (1, 2))
            span = self.add(f"{name}: span", f"MAX(0,MIN({last},{end})-MAX({first},{start}))")
            rates = [
                self.add(
                    f"{name}: rate{k}",
                    f"INDEX({table[2 + k]},{row})*EXP(MIN({self.cells[step]},300))",
                )
                for k, step in enumerate(risk.predictors, 1)
            ]
            rate = f"SUM({rates[0]}:{rates[-1]})"
            left = self.add(f"{name}: free at its end", f"{free}*EXP(-MIN({span}*{rate},700))")
            code = f"{found}+({free}-{left})*{rates[0]}/MAX({rate},1E-300)"
            found, free = self.add(f"{name}: risk by its end", code), left
        return f"IF({self.is_followed}=1,{found},NA())"

    def _curve(self, curve: Curve) -> str:
        x, powers = self._cell(self._code(curve.argument)), len(curve.pieces[0].coefficients)
        starts = [_LOWEST, *(knot.value for knot in curve.knots)]
        table = self._table(
            ["from x", "u is x less", "constant", *(f"times u^{p}" for p in range(1, powers))],
            (
                [start, piece.origin.value, *(each.value for each in piece.coefficients)]
                for start, piece in zip(starts, curve.pieces, strict=True)
            ),
        )
        row = self._cell(f"MATCH({x},{table[0]},1)")
        u, code = self._cell(f"({x}-INDEX({table[1]},{row}))"), f"INDEX({table[powers + 1]},{row})"
        for column in range(powers, 1, -1):
            code = f"(INDEX({table[column]},{row})+{u}*{self._short(code)})"
        return code


def number_of(label: str, levels: Sequence[str]) -> float | None:
    """Find the number that stands for a level, if a cell's 15 digits can tell it from others."""
    if label in ("True", "False"):
        truth = float(label == "True")
        return None if label_of(truth) in levels else truth
    number = _loose_number(label)
    return number if label_of(number) == label else None


def _loose_number(label: str) -> float | None:
    """Read a label such as "007" as a number, so that 7 is not taken for a new level."""
    try:
        number = float(label)
    except ValueError:
        return None
    return number if abs(number) < 1e15 else None


def _read(column: Input, cell: str) -> str:
    """Write the formula that reads an input: empty text for a gap, an error for a bad value."""
    value = cell
    if column.is_number:
        value = f"IF(OR(ISNUMBER({cell}),ISLOGICAL({cell})),{cell}*1,NA())"
    if column.limits:
        low, high = column.limits
        value = f"IF(OR({cell}<{low!r},{cell}>{high!r}),NA(),{value})"
    gap = '""' if column.may_be_missing else "NA()"
    return f"IF(LEN(TRIM({cell}))=0,{gap},{value})"


def _folded(cell: str) -> str:
    """Write the formula for a cell's text without case, spaces or control characters."""
    return f'LOWER(SUBSTITUTE(SUBSTITUTE(CLEAN({cell})," ",""),"\N{NO-BREAK SPACE}",""))'
