"""A formula's tree, with an equation's inputs for its columns and its transforms spelt out."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pmshrink.data.formula.computing import Interpreter
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.transforms import SPLINES, STATEFUL, Memory
from pmshrink.data.formula.tree import (
    COMPARISONS,
    TRUTH_ARGUMENTS,
    Call,
    Column,
    Constant,
    Node,
    Spline,
    Transform,
    call,
)
from pmshrink.data.tables.columns import label_of
from pmshrink.handover.splines import Pieces
from pmshrink.handover.tree import Input, Is, Step, Unwritten, is_condition


@dataclass(frozen=True)
class Substitution:
    """Rewrites one expression's tree, so that it needs nothing of pmshrink to be computed."""

    expression: Expression
    #: What its transforms have learnt.
    state: dict[str, Any]
    #: The node that stands for each of its variables.
    variables: Sequence[Node]
    #: Names a column of orthogonal polynomials, by its position. The next ones refer to it.
    polynomial_step: Callable[[int, Node], Step]
    #: Gives the step that says which of the expression's known labels an input is.
    label_step: Callable[[Input], Step]

    def columns(self, width: int) -> list[Node]:
        """Give a node for each of the expression's `width` columns."""
        if self.expression.functions:
            return [Unwritten("it calls a function of your own")] * width
        try:
            return self._columns(self.expression.tree)
        except NotImplementedError:
            return [Unwritten("it has a form that only pmshrink computes")] * width

    def spline(self) -> Pieces | None:
        """Give the expression's pieces, if it is a spline as a whole and can be written."""
        root, is_ours = self.expression.tree, not self.expression.functions
        if is_ours and isinstance(root, Transform) and root.function in SPLINES:
            with suppress(NotImplementedError):
                return Pieces(self._defined(root))
        return None

    def _columns(self, node: Node) -> list[Node]:
        match node:
            case Constant(str()):
                return [node]
            case Constant(int(number) | float(number)) if math.isfinite(number):
                return [node]
            case Column(position):
                return [self.variables[position]]
            case Transform():
                match self._defined(node):
                    case Spline() as spline:
                        return Pieces(spline).columns
                    case Call("columns", columns):
                        return list(columns)
                    case column:
                        return [column]
            case Call(function, arguments) if function != "list":
                # A function of a basis applies to each of its columns.
                sides = [self._columns(each) for each in arguments]
                width = max(map(len, sides))
                return [self._call(function, *(x[k % len(x)] for x in sides)) for k in range(width)]
        raise NotImplementedError

    def _call(self, function: str, *operands: Node) -> Node:
        if function in COMPARISONS:
            return self._comparison(function, *operands)
        if function == "isin":
            tests = [self._comparison("==", operands[0], item) for item in operands[1:]]
            return call("or", *tests) if len(tests) > 1 else tests[0] if tests else Constant(0)
        count = TRUTH_ARGUMENTS.get(function, 0)
        tests = [x if is_condition(x) else call("!=", x, 0) for x in operands[:count]]
        return call(function, *tests, *operands[count:])

    def _comparison(self, sign: str, left: Node, right: Node) -> Node:
        if not self._is_text(left):
            return call(sign, left, right)
        sides = [call("tidied", x) if isinstance(x, Input) else x for x in (left, right)]
        if sign not in ("==", "!="):
            return call(f"text {sign}", *sides)
        test: Node = call("text ==", *sides)
        for column, label in (left, right), (right, left):
            if isinstance(column, Input) and isinstance(label, Constant):
                test = Is(self.label_step(column), label_of(label.value))
        return test if sign == "==" else call("not", test)

    def _is_text(self, node: Node) -> bool:
        match node:
            case Call("where", [_, *branches]):
                return any(map(self._is_text, branches))
            case Constant(value):
                return isinstance(value, str)
        return isinstance(node, Input) and node.key in self.expression.text

    def _defined(self, node: Transform) -> Any:
        """Get the tree that defines a transform, of its substituted argument."""
        memory = Memory(self.state.get(node.key, {}), named=self.polynomial_step)
        (x,), options = self._columns(node.argument), Interpreter([], {}, {}).options(node.options)
        return STATEFUL[node.function](memory, x, **options)
