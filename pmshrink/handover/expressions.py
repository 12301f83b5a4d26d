"""A formula's tree, with an equation's inputs for its columns and its transforms spelt out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pmshrink.data.formula.computing import Interpreter
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.transforms import STATEFUL, Memory
from pmshrink.data.formula.tree import (
    COMPARISONS,
    TRUTH_ARGUMENTS,
    Call,
    Column,
    Constant,
    Node,
    Transform,
    call,
)
from pmshrink.data.tables.columns import label_of
from pmshrink.handover.splines import Spline
from pmshrink.handover.tree import Input, Is, Number, Step, Unwritten, is_condition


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

    def columns(self, width: int) -> Spline | list[Node]:
        """Give a node for each of the expression's columns, unless it is a spline as a whole."""
        if self.expression.functions:
            return [Unwritten("it calls a function of your own")] * width
        root = self.expression.tree
        try:
            return self._transformed(root) if isinstance(root, Transform) else self._columns(root)
        except NotImplementedError:
            return [Unwritten("it has a form that only pmshrink computes")] * width

    def _columns(self, node: Node) -> list[Node]:
        match node:
            case Constant(str()):
                return [node]
            case Constant(int(number) | float(number)) if math.isfinite(number):
                return [node]
            case Column(position):
                return [self.variables[position]]
            case Transform():
                found = self._transformed(node)
                return found.columns if isinstance(found, Spline) else found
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

    def _transformed(self, node: Transform) -> Spline | list[Node]:
        state, (x,) = self.state.get(node.key, {}), self._columns(node.argument)
        if node.function in ("center", "scale", "standardize"):
            centre, scale = state["center"], state["scale"]
            unit = 0.0 if scale == 1 else abs(scale)
            x = call("-", x, Number(centre, unit)) if centre else x
            return [x if scale == 1 else call("/", x, Number(scale, unit))]
        options = Interpreter([], {}, {}).options(node.options)
        if node.function != "poly":
            basis = partial(STATEFUL[node.function], Memory(state, None), **options)
            return Spline.of(node.function, x, state, options["extrapolation"], basis)
        if options["raw"]:
            return [x, *(call("**", x, power) for power in range(2, options["degree"] + 1))]
        return self._polynomials(x, state, options["degree"])

    def _polynomials(self, x: Node, state: dict[str, Any], degree: int) -> list[Node]:
        """Write orthogonal polynomials by their recurrence, as powers of `x` would cancel."""
        alpha, norms = state["alpha"], [math.sqrt(norm) for norm in state["norms2"]]
        # Far from the centre, each step multiplies the rounding of the last.
        fine = 10.0**-degree
        found: list[Node] = [Number(1 / norms[0], fine / norms[0])]
        for k in range(len(alpha) - 1):
            ratio = norms[k + 1] / norms[k]
            top: Node = call("*", call("-", x, Number(alpha[k], fine * ratio)), found[k])
            if k:
                last = norms[k] / norms[k - 1]
                top = call("-", top, call("*", Number(last, fine * last), found[k - 1]))
            found.append(self.polynomial_step(k, call("/", top, Number(ratio, fine * ratio))))
        return found[1:] + [Constant(0)] * (degree + 1 - len(found))
