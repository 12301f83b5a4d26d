"""A formula's computed columns as nodes. It mirrors the interpreter in `data/formula/`."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from inspect import signature
from typing import Any

import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.transforms import STATEFUL
from pmshrink.data.tables.columns import label_of
from pmshrink.handover.splines import Spline
from pmshrink.handover.tree import (
    Call,
    Input,
    Is,
    Node,
    Number,
    Step,
    Text,
    call,
    is_condition,
)

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.USub: "negative",
    ast.Invert: "not",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_SAME = "abs cbrt ceil cos cosh exp expit expm1 floor hypot log log10 log1p log2 sign sin sinh"
_RENAMED = {name: name for name in f"{_SAME} sqrt tan tanh where".split()} | {
    "absolute": "abs",
    "arccos": "acos",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "logical_and": "and",
    "logical_not": "not",
    "logical_or": "or",
    "maximum": "max",
    "minimum": "min",
    "power": "**",
}


def _clip(a: Node, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Node:
    low, high = a_min or min, a_max or max
    a = a if low is None else call("max", a, low)
    return a if high is None else call("min", a, high)


def _round(a: Node, decimals: Any = None) -> Node:
    if decimals is None or not decimals.value:
        return call("round", a)
    power = 10.0**decimals.value
    return call("/", call("round", call("*", a, power)), power)


def _applied(function: str, *operands: Node) -> Node:
    """With a number that stands for a condition spelt out as one."""
    count = {"and": 2, "or": 2, "not": 1, "where": 1}.get(function, 0)
    tests = [x if is_condition(x) else call("!=", x, 0) for x in operands[:count]]
    return call(function, *tests, *operands[count:])


#: The functions that are made of others. Their parameters have NumPy's names.
_COMPOSED: dict[str, Callable[..., Node]] = {
    "I": lambda x: x,
    "clip": _clip,
    "exp10": lambda x: call("**", 10, x),
    "exp2": lambda x: call("**", 2, x),
    "logit": lambda x: call("log", call("/", x, call("-", 1, x))),
    "round": _round,
    "square": lambda x: call("**", x, 2),
}


def is_polynomial(expression: Expression) -> bool:
    """Whether its columns are those of one call of `poly`."""
    match ast.parse(expression.source, mode="eval").body:
        case ast.Call(ast.Name("poly")):
            return expression.source.count("poly(") == 1
    return False


class UnwrittenError(Exception):
    """Its message completes "because ..."."""


@dataclass(frozen=True)
class Translator:
    expression: Expression
    state: dict[str, Any]
    #: A node for each of the expression's variables.
    variables: Sequence[Node]
    #: Names a column of orthogonal polynomials, by its place. The next ones refer to it.
    polynomial: Callable[[int, Node], Step]
    #: Gives the step that says which of the expression's known labels an input is.
    compared: Callable[[Input], Step]

    def translated(self) -> Spline | list[Node]:
        """A node for each column, unless the whole expression is a spline."""
        if self.expression.functions:
            raise UnwrittenError("it calls a function of your own")
        found = self._visit(self._tree)
        return found if isinstance(found, Spline) else list(found)

    @property
    def _tree(self) -> ast.expr:
        return ast.parse(self.expression.source, mode="eval").body

    def _visit(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(None):
                return [None]
            case ast.Constant(str(text)):
                return [Text(text)]
            case ast.Constant(int(value) | float(value)) if math.isfinite(value):
                return [Number(float(value))]
            case ast.Name(name):
                return [self.variables[int(name[1:])]]
            case ast.UnaryOp(ast.UAdd(), inner):
                return self._visit(inner)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
                return self._visit(ast.Constant(-value))
            case ast.UnaryOp(op, inner):
                return self._each(lambda x: _applied(_OPERATORS[type(op)], x), inner)
            case ast.BinOp(left, op, right):
                return self._each(lambda a, b: _applied(_OPERATORS[type(op)], a, b), left, right)
            case ast.Compare(left, ops, others):
                signs = [_OPERATORS[type(op)] for op in ops]
                return self._each(lambda *sides: self._chain(signs, sides), left, *others)
            case ast.Call(ast.Name(name)) if name in STATEFUL:
                return self._learnt(name, node)
            case ast.Call(ast.Name("isin"), [inner, ast.List(items)], []):
                return self._each(self._among, inner, *items)
            case ast.Call(ast.Name(name), arguments, []) if name in _RENAMED:
                return self._each(lambda *xs: _applied(_RENAMED[name], *xs), *arguments)
            case ast.Call(ast.Name(name), arguments, keywords) if name in _COMPOSED:
                names, function = [str(each.arg) for each in keywords], _COMPOSED[name]
                if set(names) <= signature(function).parameters.keys():
                    count = len(arguments)
                    return self._each(
                        lambda *xs: function(
                            *xs[:count], **dict(zip(names, xs[count:], strict=True))
                        ),
                        *arguments,
                        *(each.value for each in keywords),
                    )
        raise UnwrittenError("it has a form that only pmshrink computes")

    def _each(self, function: Callable[..., Node], *operands: ast.expr) -> list[Node]:
        """Column by column, for a basis within an expression."""
        visited = map(self._visit, operands)
        sides = [side.columns if isinstance(side, Spline) else side for side in visited]
        width = max(map(len, sides))
        return [function(*(side[at % len(side)] for side in sides)) for at in range(width)]

    def _chain(self, signs: list[str], sides: Sequence[Node]) -> Node:
        tests = map(self._comparison, signs, sides, sides[1:])
        return reduce(lambda a, b: call("and", a, b), tests)

    def _among(self, x: Node, *items: Node) -> Node:
        tests = [self._comparison("==", x, item) for item in items]
        return call("or", *tests) if len(tests) > 1 else tests[0] if tests else Number(0.0)

    def _comparison(self, sign: str, left: Node, right: Node) -> Node:
        if not self._is_text(left):
            return call(sign, left, right)
        sides = [call("tidied", x) if isinstance(x, Input) else x for x in (left, right)]
        if sign not in ("==", "!="):
            return call(f"text {sign}", *sides)
        test: Node = call("text ==", *sides)
        for column, label in (left, right), (right, left):
            if isinstance(column, Input) and isinstance(label, Text):
                test = Is(self.compared(column), label_of(label.value))
        return test if sign == "==" else call("not", test)

    def _is_text(self, node: Node) -> bool:
        if isinstance(node, Call) and node.function == "where":
            return any(map(self._is_text, node.arguments[1:]))
        return isinstance(node, Text) or (
            isinstance(node, Input) and node.key in self.expression.text
        )

    def _learnt(self, name: str, node: ast.Call) -> Spline | list[Node]:
        state = self.state.get(ast.unparse(node), {})
        (x,) = self._each(lambda x: x, node.args[0])
        if name in ("center", "scale", "standardize"):
            centre, scale = state["center"], state["scale"]
            unit = 0.0 if scale == 1 else abs(scale)
            x = call("-", x, Number(centre, unit)) if centre else x
            return [x if scale == 1 else call("/", x, Number(scale, unit))]
        if name == "poly":
            raw = self._option(name, node, "raw")
            degree = self._option(name, node, "degree")
            if raw:
                return [x, *(call("**", x, power) for power in range(2, degree + 1))]
            return self._polynomials(x, state, degree)
        extrapolation = self._option(name, node, "extrapolation")
        return Spline.of(name, x, state, extrapolation, lambda at: self._basis(node, state, at))

    def _option(self, name: str, node: ast.Call, option: str) -> Any:
        keywords = {str(each.arg): each.value for each in node.keywords}
        bound = signature(STATEFUL[name]).bind(None, *node.args, **keywords)
        bound.apply_defaults()
        value = bound.arguments[option]
        if isinstance(value, ast.AST) and not isinstance(value, ast.Constant):
            raise UnwrittenError(f"its {option} is computed")
        return value.value if isinstance(value, ast.Constant) else value

    def _basis(self, node: ast.Call, state: dict[str, Any], x: Floats) -> Floats:
        source = ast.unparse(ast.Call(node.func, [ast.Name("v0"), *node.args[1:]], node.keywords))
        alone = Expression(self.expression.label, ("x",), source)
        return alone.evaluate(pd.DataFrame({"x": x}), {source: state})[0]

    def _polynomials(self, x: Node, state: dict[str, Any], degree: int) -> list[Node]:
        """By their recurrence, scaled at each step. Powers of `x` would cancel at high degrees."""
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
            found.append(self.polynomial(k, call("/", top, Number(ratio, fine * ratio))))
        return found[1:] + [Number(0.0)] * (degree + 1 - len(found))
