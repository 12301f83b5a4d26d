"""A column of the table, or one that a formula computes, such as `log(x)`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.text import listed
from pmshrink.data.formula.computing import Interpreter
from pmshrink.data.formula.reading import read
from pmshrink.data.formula.transforms import BASES
from pmshrink.data.formula.tree import (
    COMPARISONS,
    CONDITIONS,
    TRUTH_ARGUMENTS,
    Call,
    Column,
    Constant,
    Node,
    Transform,
    UserCall,
    walk,
)
from pmshrink.data.tables.columns import as_float32, distinct, label_of, numbers_in
from pmshrink.data.tables.frames import column_named
from pmshrink.data.tables.labels import find_labels, tidied

FROM_OTHER_ROWS = (
    "A value computed from the rows at hand would change with the rows that you predict. "
    "Write center(x) or scale(x), which remember the training rows, or type the number."
)


@dataclass
class Test:
    """What an expression compares one column with."""

    #: The labels beside `==` or `!=`, and those in the list of `isin`.
    equal: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    #: The constants beside `<`, `<=`, `>` or `>=`.
    thresholds: list[str] = field(default_factory=list)
    #: The other columns that the column is compared with.
    columns: list[str] = field(default_factory=list)
    #: In how many places the column is compared with constants alone, or taken as true or false.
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
    #: The variables that are read as labels; the others must be numbers.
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
    def tree(self) -> Node:
        try:
            return read(self.source)
        except (SyntaxError, TypeError, ValueError) as error:
            raise ValueError(f"{self.label} can't be computed: {error}.") from None

    @property
    def transforms(self) -> list[str]:
        """The names of the functions in the expression that learn from the training rows."""
        return [node.function for node in walk(self.tree) if isinstance(node, Transform)]

    @property
    def has_basis(self) -> bool:
        """Whether the expression holds a spline or a polynomial, whose columns have no units."""
        return any(name in BASES for name in self.transforms)

    @property
    def is_curve(self) -> bool:
        """Whether the expression is the curve of a smooth, `s(...)`."""
        return self.source.startswith("s(")

    @property
    def is_condition(self) -> bool:
        """Whether the expression is true or false, as `I(x > 0)` is."""
        return isinstance(root := self.tree, Call) and root.function in CONDITIONS

    @property
    def tests(self) -> dict[str, Test]:
        """What each column is compared with, for those that a condition reads as they stand."""
        tests: dict[str, Test] = defaultdict(Test)
        for node in walk(self.tree):
            match node:
                case Call(sign, [left, right]) if sign in COMPARISONS:
                    for side, other in (left, right), (right, left):
                        if isinstance(side, Column):
                            self._add_comparison(tests[self.variables[side.position]], sign, other)
                case Call("isin", [Column(at), *items]):
                    test = tests[self.variables[at]]
                    test.listed += [x for x in map(_label, items) if x is not None]
                    test.places += 1
                case Call(function, arguments):
                    for side in arguments[: TRUTH_ARGUMENTS.get(function, 0)]:
                        if isinstance(side, Column):
                            tests[self.variables[side.position]].places += 1
        return dict(tests)

    @property
    def quantities(self) -> set[str]:
        """The columns that the expression computes with, and doesn't only test."""
        used = [self.tree, *(child for node in walk(self.tree) for child in node.children)]
        uses = Counter(self.variables[x.position] for x in used if isinstance(x, Column))
        tests = self.tests
        return {name for name, count in uses.items() if count > tests.get(name, Test()).places}

    @property
    def compared_labels(self) -> list[str]:
        """The text that the expression tests for equality, such as "a" in `g == "a"`."""
        return [x for name, test in self.tests.items() if name in self.text for x in test.equal]

    def is_curve_of(self, line: "Expression") -> bool:
        starts = f"s({line.source})", f"s({line.source}, k="
        return self.variables == line.variables and self.source.startswith(starts)

    def evaluate(
        self, frame: pd.DataFrame, state: dict[str, Any], weights: Floats | None = None
    ) -> tuple[np.ndarray, Bools]:
        """Compute the values in the rows without gaps, and say which rows those are.

        With `weights`, the transforms learn from these rows, and write that into `state`.
        """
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
        """Compute one value for each row, for an expression that learns nothing."""
        if self.is_column:
            return column_named(frame, self.variables[0])
        values, whole = self.evaluate(frame, {}, np.ones(len(frame)))
        if values.ndim != 1:
            raise ValueError(f"{self.label} must give one column, not {values.shape[1]}.")
        series = pd.Series(values, index=np.flatnonzero(whole), name=self.label)
        return series.reindex(range(len(frame))).set_axis(frame.index)

    @property
    def has_only_known_transforms(self) -> bool:
        """Whether the source is made of our functions and the variables, as a file's must be."""
        try:
            nodes = list(walk(self.tree))
        except ValueError:
            return False
        are_known = all(x.position < len(self.variables) for x in nodes if isinstance(x, Column))
        return are_known and not any(isinstance(x, UserCall) for x in nodes)

    def _add_comparison(self, test: Test, sign: str, other: Node) -> None:
        if (label := _label(other)) is not None:
            test.places += 1
            (test.equal if sign in ("==", "!=") else test.thresholds).append(label)
        elif isinstance(other, Column):
            test.columns.append(self.variables[other.position])

    def _read(self, column: pd.Series) -> np.ndarray:
        """Read a column's numbers or labels, with those that are `known` in their known form."""
        known = self.known.get(str(column.name))
        if column.name not in self.text:
            numbers = numbers_in(column)
            for code in (code for code in map(float, known or ()) if abs(code) < 2**23):
                numbers[numbers == as_float32(code)] = code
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
        tree, interpreter = self.tree, Interpreter(inputs, self.functions, state, weights)
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(interpreter.value(tree))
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
        """Refuse a user's function that gives a row alone another value than in the table."""
        spread = np.linspace(0, len(values) - 1, 5).astype(int)
        for row in {int(at) for x in inputs for at in np.argsort(x)[spread]}:
            try:
                alone = self._run([x[[row]] for x in inputs], state, None)[0]
            except ValueError as error:
                raise ValueError(f"On a single row, {error} {FROM_OTHER_ROWS}") from error
            same = np.allclose if values.dtype.kind == "f" else np.array_equal
            if not same(alone, values[row]):
                raise ValueError(f"{self.label} depends on the other rows. {FROM_OTHER_ROWS}")


def _label(node: Node) -> str | None:
    """Spell a typed number or text as a label, and give None for any other node."""
    match node:
        case Constant(str(text)):
            return label_of(text)
        case Constant(int(number) | float(number)):
            return label_of(+number)  # True is 1
    return None
