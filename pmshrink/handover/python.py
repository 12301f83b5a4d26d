"""An equation as Python source. A user's text reaches it only as string literals."""

import ast
import builtins
import inspect
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pmshrink.data.formula.tree import NUMERIC, Call, Constant, Node
from pmshrink.handover import runtime
from pmshrink.handover.infix import OPERATORS, Code, InfixWriter, literal
from pmshrink.handover.tree import (
    Baselines,
    Curve,
    Equation,
    Filled,
    Input,
    Is,
    Level,
    Lookup,
    Risk,
    Step,
    Stratum,
    Sum,
)

_WIDTH, _LONGEST_NAME = 88, 40
#: Any other function is Python's own, such as `max`, or one of `runtime`.
_FUNCTIONS = {name: f"math.{name}" for name in NUMERIC.keys() & vars(math)} | {"**": "math.pow"}
_FUNCTIONS |= {name: f"_{name}" for name in ("cbrt", "expit", "risk", "sign")}
_RESERVED = {"row", "time", "within", "offset", "predict", "NOTES"}
_RESERVED |= {*keyword.kwlist, *dir(builtins), *dir(runtime)}


def python_source(equation: Equation, time: float | None) -> str:
    equation.require_written("to_python")
    writer = _Writer()
    body = [writer.read(each) for each in equation.inputs]
    body += ["", *(writer.assigned(step) for step in equation.steps)]
    results = [writer.names[step] for step in equation.results]
    if equation.classes:
        pairs = zip(equation.classes, results, strict=True)
        body.append(f"return {_block('{}', (f'{label!a}: {name}' for label, name in pairs))}")
    else:
        body.append(f"return {results[0]}")

    defaults = {"time": time, "within": time, "offset": None}
    arguments = [each.key for each in equation.inputs if each.is_argument]
    signature = [
        "row",
        *(f"{key}={value!r}" for key, value in defaults.items() if key in arguments),
    ]
    function = f"def predict({', '.join(signature)}):\n"
    function += _indented("\n".join([_docstring(equation), *body]))
    needed: dict[str, Any] = {}
    _gather(function, vars(runtime), needed)
    imports = [f"import {name}" for name in sorted(needed) if inspect.ismodule(needed[name])]
    helpers = map(_source_of, filter(inspect.isfunction, needed.values()))
    head = '"""A prediction model, written by pmshrink. It needs only Python 3.9 or later."""\n\n'
    head += "\n".join(imports)
    if equation.cautions:
        head += f"\n\nNOTES = {_block('[]', map(ascii, equation.cautions), 0)}"
    return "\n\n\n".join([head, function, *writer.tables, *helpers]) + "\n"


def _docstring(equation: Equation) -> str:
    what = "each class's probability" if equation.classes else "the prediction"
    if equation.risk:
        is_within = any(each.is_argument and each.key == "within" for each in equation.inputs)
        what = "the risk of the event " + ("`within` a time of entry" if is_within else "by `time`")
    return f'"""Return {what} for `row`, a mapping from names to values."""'


class _Writer(InfixWriter):
    """Writes the lines of `predict`, and gives each input and step an identifier of its own."""

    forms, functions = OPERATORS, _FUNCTIONS

    def __init__(self) -> None:
        self.names: dict[Input | Step, str] = {}
        #: The assignments of the module's constants.
        self.tables: list[str] = []
        self._taken, self._current = set(_RESERVED), ""

    def read(self, column: Input) -> str:
        if column.is_argument:
            self.names[column] = key = column.key
            options = "".join(f", {limit!r}" for limit in column.limits or ())
            return f"{key} = _argument({key}, {key!a}{options})"
        self.names[column] = name = self._identifier(column.key)
        options = ", gaps=True" * column.may_be_missing + ", optional=True" * column.may_be_absent
        if column.typical:
            options += ", plausible=({:.12g}, {:.12g})".format(*column.typical.plausible)
        if column.codes:
            options += f", codes={list(column.codes)!r}"
        return (
            f"{name} = {'_number' if column.is_number else '_text'}(row, {column.key!a}{options})"
        )

    def assigned(self, step: Step) -> str:
        node = step.node
        is_level = isinstance(node, Level)
        is_fill = isinstance(node, Filled) and isinstance(node.node, Input)
        self._current = self._identifier(step.name + " level" * is_level + " filled" * is_fill)
        if isinstance(node, Level):
            code = self._level(step.name, node)
        elif isinstance(node, Sum):
            addends = _block("[]", map(self.product, node.addends), 0)
            code = f"_finite({step.name!a}, lambda: math.fsum({addends}))"
        else:
            code = self._checked(step.name, node)
        self.names[step] = self._current
        return f"{self._current} = {code}"

    def _checked(self, name: str, node: Node) -> str:
        code, inner = self.code(node).text, node.node if isinstance(node, Filled) else node
        return f"_finite({name!a}, lambda: {code})" if isinstance(inner, Call | Curve) else code

    def _level(self, name: str, level: Level) -> str:
        subject = self._checked(name, level.subject)
        if isinstance(level.subject, Input):
            name = level.subject.key
        elif level.needs:
            subject = f"None if {self.lacking(level.needs)} else {subject}"
        levels = _block("[]", map(ascii, level.levels))
        levels = self._table("levels", levels) if "\n" in levels else levels
        options = f", if_new={level.if_new!a}" if level.if_new else ""
        options += ", is_group=True" * level.is_group
        return f"_level({name!a}, {subject}, {levels}{options})"

    def _identifier(self, name: str, upper: bool = False) -> str:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[A-Za-z0-9]+", letters.replace("<=", "up to")))[:_LONGEST_NAME]
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        stem = found = stem.upper() if upper else stem
        count = 1
        while found in self._taken:
            count += 1
            found = f"{stem}_{count}"
        self._taken.add(found)
        return found

    def _table(self, kind: str, code: str) -> str:
        name = self._identifier(f"{kind} {self._current}", upper=True)
        self.tables.append(f"{name} = {code}")
        return name

    def lacking(self, needs: Iterable[Input | Step]) -> str:
        return " or ".join(f"{self.names[need]} is None" for need in needs)

    def code(self, node: Node) -> Code:
        match node:
            case Constant(str(text)):
                return Code(ascii(text))
            case Constant(value):
                return literal(repr(float(value)))
            case Input() | Step():
                return Code(self.names[node])
            case Is(step, level):
                return Code(f"{self.names[step]} == {level!a}", "condition")
            case Lookup(steps, values, allows_others):
                entries = (f"{key!a}: {value.value!r}" for key, value in values.items())
                key = ", ".join(self.names[step] for step in steps) + "," * (len(steps) == 1)
                table = self._table("table", _block("{}", entries))
                if allows_others:
                    return Code(f"{table}.get(({key}), 0.0)")
                names = " and ".join(step.name for step in steps)
                return Code(f"_group_effect({names!a}, ({key}), {table})")
            case Curve(argument, knots, pieces):
                rows = (repr([float(x.value) for x in (p.origin, *p.coefficients)]) for p in pieces)
                tables = [
                    self._table("knots", _block("[]", (repr(knot.value) for knot in knots))),
                    self._table("pieces", _block("[]", rows)),
                ]
                return Code(f"_curve({self.code(argument)}, {', '.join(tables)})")
            case Baselines(steps, ends, strata):
                entries = (f"{key!a}: {_stratum(ends, own)}" for key, own in strata.items())
                key = ", ".join(self.names[step] for step in steps) + "," * (len(steps) == 1)
                return Code(f"_stratum(({key}), {self._table('table', _block('{}', entries))})")
            case Risk(baselines, predictors, first, last):
                scores = _block("[]", (self.names[step] for step in predictors))
                times = f"{self.code(first)}, {self.code(last)}"
                return Code(f"_incidence({self.names[baselines]}, {scores}, {times})")
        return super().code(node)


def _stratum(ends: Sequence[float], stratum: Stratum) -> str:
    """Write when a stratum was followed, and each interval as its ends and its causes' hazards."""
    intervals = _block("[]", map(repr, zip(ends[:-1], ends[1:], *stratum.hazards, strict=True)))
    return _block("{}", [f"'followed': {stratum.allowed!r}", f"'intervals': {intervals}"])


def _block(brackets: str, items: Iterable[str], width: int = _WIDTH // 2) -> str:
    """Put items in brackets: on one line if they are short, and else on a line each."""
    items = list(items)
    inner = ", ".join(items)
    if len(inner) > width:
        inner = "\n" + _indented("".join(f"{item},\n" for item in items))
    return brackets[0] + inner + brackets[1]


def _indented(code: str) -> str:
    return "\n".join(line and f"    {line}" for line in code.split("\n"))


def _gather(code: str, namespace: Mapping[str, Any], found: dict[str, Any]) -> None:
    """Add to `found` what this code uses of a module's namespace, and what those functions use."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Name) and node.id in namespace and node.id not in found:
            found[node.id] = value = namespace[node.id]
            if inspect.isfunction(value):
                _gather(_source_of(value), value.__globals__, found)


@cache
def _source_of(function: Callable) -> str:
    """Read a function's source, less its annotations, which would need imports."""
    node: Any = ast.parse(inspect.getsource(function)).body[0]
    node.returns = None
    for argument in node.args.args:
        argument.annotation = None
    return ast.unparse(node)
