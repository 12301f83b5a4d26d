"""Computed columns such as `log(x)`. They are interpreted node by node, never run by `eval`."""

import ast
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.text import listed
from pmshrink.data.formula.transforms import BASES, ROW_WISE, STATEFUL, Memory
from pmshrink.data.tables.columns import distinct, label_of, numbers_in
from pmshrink.data.tables.frames import column_named
from pmshrink.data.tables.labels import find_labels, tidied

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Load, ast.keyword)


@dataclass
class Test:
    """What an expression compares one column with."""

    #: The labels beside `==` or `!=`, and those in the list of `isin`.
    equal: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    #: The constants beside `<`, `<=`, `>` or `>=`.
    thresholds: list[str] = field(default_factory=list)
    #: The other columns that it is compared with.
    columns: list[str] = field(default_factory=list)
    #: In how many places it is compared with constants alone, or taken as true or false.
    places: int = 0

    @property
    def named(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.equal, *self.listed]))


@dataclass(frozen=True)
class Expression:
    """A column, or a computation on columns. In `source`, `variables[i]` is called `v{i}`."""

    label: str = field(compare=False)
    variables: tuple[str, ...]
    source: str = "v0"
    #: The variables that it reads as labels; the others must be numbers.
    text: tuple[str, ...] = ()
    #: The user's own functions, by their names in `source`.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict, compare=False)
    #: By tested column, the labels that its values are matched with: the training rows', or the
    #: constants that it is compared with. See `data/conditions.py`.
    known: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    #: The tested columns whose `known` labels are all that new rows may hold.
    closed: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def column(cls, name: str) -> Self:
        return cls(name, (name,))

    @property
    def is_column(self) -> bool:
        return self.source == "v0"

    @property
    def learns(self) -> bool:
        return self._calls(STATEFUL)

    @property
    def has_basis(self) -> bool:
        """Whether it holds a spline or a polynomial, whose columns have no units of their own."""
        return self._calls(BASES)

    @property
    def is_condition(self) -> bool:
        """Whether it is true or false, as `I(x > 0)` is."""
        node = self._tree()
        while True:
            match node:
                case ast.Call(ast.Name("I"), [inner]):
                    node = inner
                case ast.Call(ast.Name(name)):
                    return name == "isin" or name.startswith("logical_")
                case ast.BinOp(_, op) | ast.UnaryOp(op):
                    return isinstance(op, ast.BitAnd | ast.BitOr | ast.Invert)
                case _:
                    return isinstance(node, ast.Compare)

    @property
    def tests(self) -> dict[str, Test]:
        """By column, for those that a condition reads as they stand."""
        tests: dict[str, Test] = defaultdict(Test)
        for node in ast.walk(self._tree()):
            match node:
                case ast.Compare(left, ops, others):
                    for op, pair in zip(ops, pairwise([left, *others]), strict=True):
                        for side, other in pair, pair[::-1]:
                            if name := self._variable(side):
                                self._add_comparison(tests[name], op, other)
                case ast.Call(ast.Name("isin"), [side, ast.List(items)]):
                    if name := self._variable(side):
                        tests[name].listed += [x for x in map(_constant, items) if x is not None]
                        tests[name].places += 1
                case _:
                    for name in filter(None, map(self._variable, _truth_values(node))):
                        tests[name].places += 1
        return dict(tests)

    @property
    def quantities(self) -> set[str]:
        """The columns that it computes with, and doesn't only compare with constants."""
        if self.is_column:
            return set(self.variables)
        uses, tests = Counter(map(self._variable, ast.walk(self._tree()))), self.tests
        return {name for name in self.variables if uses[name] > tests.get(name, Test()).places}

    @property
    def compared_labels(self) -> list[str]:
        """The text that it tests for equality, such as "a" in `g == "a"`."""
        return [x for name, test in self.tests.items() if name in self.text for x in test.equal]

    def evaluate(
        self, frame: pd.DataFrame, state: dict[str, Any], weights: Floats | None = None
    ) -> tuple[np.ndarray, Bools]:
        """The values in the rows without gaps, and which those are. `weights` fill `state`."""
        inputs = [self._read(column_named(frame, name)) for name in self.variables]
        whole = ~np.any([pd.isna(values) for values in inputs], axis=0)
        if not whole.any():
            return np.empty(0), whole
        inputs = [values[whole] for values in inputs]
        weights = None if weights is None else weights[whole]
        values = inputs[0] if self.is_column else self._run(inputs, state, weights)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            bad = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
            cause = " and ".join(
                f"{name!r} is {label_of(column[bad][0])}"
                for name, column in zip(self.variables, inputs, strict=True)
            )
            raise ValueError(
                f"{self.label} is not finite in row {listed(frame.index[whole][bad])}: {cause}."
            )
        if weights is not None and self.functions:
            self._require_row_wise(inputs, state, values)
        return values, whole

    def series(self, frame: pd.DataFrame) -> pd.Series:
        """One value per row, for an expression that learns nothing."""
        if self.is_column:
            return column_named(frame, self.variables[0])
        values, whole = self.evaluate(frame, {}, np.ones(len(frame)))
        if values.ndim != 1:
            raise ValueError(f"{self.label} must give one column, not {values.shape[1]}.")
        series = pd.Series(values, index=np.flatnonzero(whole), name=self.label)
        return series.reindex(range(len(frame))).set_axis(frame.index)

    @property
    def has_only_known_transforms(self) -> bool:
        """A `source` from a file must pass this before it is interpreted."""
        names = {f"v{i}" for i in range(len(self.variables))} | {*ROW_WISE, *STATEFUL}
        try:
            return all(_is_allowed(node, names) for node in ast.walk(self._tree()))
        except SyntaxError:
            return False

    def _tree(self) -> ast.expr:
        return ast.parse(self.source, mode="eval").body

    def _calls(self, functions: Collection[str]) -> bool:
        return any(isinstance(n, ast.Name) and n.id in functions for n in ast.walk(self._tree()))

    def _variable(self, node: ast.AST) -> str | None:
        """The column that a node stands for, if it is one."""
        is_column = isinstance(node, ast.Name) and re.fullmatch(r"v\d+", node.id)
        return self.variables[int(is_column[0][1:])] if is_column else None

    def _add_comparison(self, test: Test, op: ast.cmpop, other: ast.expr) -> None:
        if (label := _constant(other)) is not None:
            test.places += 1
            (test.equal if isinstance(op, ast.Eq | ast.NotEq) else test.thresholds).append(label)
        elif column := self._variable(other):
            test.columns.append(column)

    def _read(self, column: pd.Series) -> np.ndarray:
        """The column's numbers or labels, with those that are `known` in their known form."""
        known = self.known.get(str(column.name))
        if column.name not in self.text:
            numbers = numbers_in(column)
            for code in (code for code in map(float, known or ()) if abs(code) < 2**23):
                numbers[numbers == float(np.float32(code))] = code
            return numbers
        codes, values = distinct(column)
        labels = [label_of(value) for value in values]
        if known is not None:
            found = zip(labels, find_labels(column.name, labels, known), strict=True)
            labels = [tidied(label) if at < 0 else known[at] for label, at in found]
        return np.array([*labels, None], object)[codes]

    def _run(
        self, inputs: Sequence[np.ndarray], state: dict[str, Any], weights: Floats | None
    ) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                run = _Interpreter(inputs, self.functions, state, weights)
                values = np.asarray(run.visit(self._tree()))
        except (TypeError, ValueError, ArithmeticError, LookupError) as error:
            text = "".join(
                f" Column {name!r} holds text, such as {listed(column[:1])}."
                for name, column in zip(self.variables, inputs, strict=True)
                if name in self.text
            )
            reason = str(error).rstrip(".")
            raise ValueError(f"{self.label} can't be computed: {reason}.{text}") from error
        if values.ndim not in (1, 2) or len(values) != len(inputs[0]):
            raise ValueError(f"{self.label} must give one value per row. {FROM_OTHER_ROWS}")
        return values.astype(float) if values.dtype.kind in "fiub" else values

    def _require_row_wise(
        self, inputs: Sequence[np.ndarray], state: dict[str, Any], values: np.ndarray
    ) -> None:
        """A user's function must give a row on its own what it gives it in the table."""
        spread = np.linspace(0, len(values) - 1, 5).astype(int)
        for row in {int(at) for x in inputs for at in np.argsort(x)[spread]}:
            try:
                alone = self._run([x[[row]] for x in inputs], state, None)[0]
            except ValueError as error:
                raise ValueError(f"On a single row, {error} {FROM_OTHER_ROWS}") from error
            same = np.allclose if values.dtype.kind == "f" else np.array_equal
            if not same(alone, values[row]):
                raise ValueError(f"{self.label} depends on the other rows. {FROM_OTHER_ROWS}")


FROM_OTHER_ROWS = (
    "A value computed from the rows at hand would change with the rows that you predict. "
    "Write center(x) or scale(x), which remember the training rows, or type the number."
)


def _constant(node: ast.expr) -> str | None:
    """The label of a typed number or text."""
    match node:
        case ast.Constant(str(text)):
            return label_of(text)
        case ast.Constant(int(number) | float(number)):
            return label_of(+number)  # True is 1
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return label_of(-number)
    return None


def _truth_values(node: ast.AST) -> list[ast.expr]:
    """The operands that a node takes as true or false."""
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            return [left, right]
        case ast.UnaryOp(ast.Invert(), first) | ast.Call(ast.Name("where"), [first, *_]):
            return [first]
        case ast.Call(ast.Name(name), operands) if name.startswith("logical_"):
            return operands
    return []


def _is_allowed(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in names
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in ROW_WISE | STATEFUL
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | int | float | None)
    return isinstance(node, _STRUCTURE) or type(node) in OPERATORS or type(node) in COMPARISONS


def _require_comparable(sides: Sequence[Any]) -> None:
    if len({np.asarray(side).dtype.kind in "fiub" for side in sides}) > 1:
        raise TypeError("it compares text with a number")


@dataclass
class _Interpreter:
    inputs: Sequence[np.ndarray]
    functions: Mapping[str, Callable[..., Any]]
    state: dict[str, Any]
    weights: Floats | None

    def visit(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.inputs[int(name[1:])].copy()
            case ast.List(items):
                return [self.visit(item) for item in items]
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                return -value  # still whole, as the digits of round(x, -2) must be
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self._number(operand))
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.Compare(left, ops, others):
                sides = [self.visit(side) for side in (left, *others)]
                _require_comparable(sides)
                tests = zip(ops, sides, sides[1:], strict=False)
                return np.all([COMPARISONS[type(op)](a, b) for op, a, b in tests], axis=0)
            case ast.Call(ast.Name(name)):
                return self._call(name, node)
        raise ValueError(f"{ast.unparse(node)} is not supported")

    def _number(self, node: ast.expr) -> Floats:
        # As floats, so that (a > 0) + (b > 0) counts to 2.
        value = np.asarray(self.visit(node))
        if value.dtype.kind not in "fiub":
            raise TypeError("it needs numbers")
        return value.astype(float, copy=False)

    def _call(self, name: str, node: ast.Call) -> Any:
        options = {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}
        if name in STATEFUL:
            if not node.args or (x := self._number(node.args[0])).ndim != 1:
                raise ValueError(f"the first argument of {name} must be one column")
            if not np.isfinite(x).all():
                return x  # the caller names the row
            memory = Memory(self.state.setdefault(ast.unparse(node), {}), self.weights)
            return STATEFUL[name](memory, x, *map(self.visit, node.args[1:]), **options)
        arguments = [self.visit(argument) for argument in node.args]
        if name in self.functions:
            arguments = [
                pd.Series(a) if np.ndim(a) == 1 and isinstance(a, np.ndarray) else a
                for a in arguments
            ]
            return np.asarray(self.functions[name](*arguments, **options))
        function = ROW_WISE[name]
        # NumPy would take the 2 of log(x, 2) for the place to write the result.
        if isinstance(function, np.ufunc) and (options or len(arguments) != function.nin):
            raise TypeError(f"{name} takes {function.nin} argument(s)")
        if name == "isin":
            if len(arguments) != 2 or not isinstance(arguments[1], list):
                raise TypeError("isin takes a column and a list")
            _require_comparable(arguments)
        return function(*arguments, **options)
