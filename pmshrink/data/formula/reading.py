"""From an expression's source to its tree. Any other Python is refused, as a file may hold it."""

import ast
import re
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from inspect import signature
from typing import Any

from pmshrink.data.formula.transforms import ROW_WISE, STATEFUL
from pmshrink.data.formula.tree import (
    NUMERIC,
    Call,
    Column,
    Constant,
    Node,
    Transform,
    UserCall,
    call,
)

#: By Python's operator, the function of its `Call`. A unary plus needs none.
OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "negative",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.Invert: "not",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
#: In a source, the name of a user's own function starts with this.
USER_PREFIX = "own_"

_NONE, _ZERO = Constant(None), Constant(0)
_NAMES: dict[Callable, str] = {function: name for name, function in NUMERIC.items()}


@lru_cache(1024)
def read(source: str) -> Node:
    """Read a source into its tree, or raise a SyntaxError, TypeError or ValueError."""
    return _read(ast.parse(source, mode="eval").body)


def _read(node: ast.expr) -> Node:
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return Constant(value)
        case ast.Name(name) if re.fullmatch(r"v\d+", name):
            return Column(int(name[1:]))
        case ast.List(items):
            return call("list", *map(_read, items))
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return Constant(-number)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _read(operand)
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return call(OPERATORS[type(op)], _read(operand))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return call(OPERATORS[type(op)], _read(left), _read(right))
        case ast.Compare(left, ops, others) if all(type(op) in OPERATORS for op in ops):
            signs, sides = [OPERATORS[type(op)] for op in ops], [*map(_read, [left, *others])]
            return reduce(partial(call, "and"), map(call, signs, sides, sides[1:]))
        case ast.Call(ast.Name(name), _, keywords) if all(each.arg for each in keywords):
            return _read_call(name, node)
    raise ValueError(f"{ast.unparse(node)} is not supported")


def _read_call(name: str, node: ast.Call) -> Node:
    arguments = tuple(map(_read, node.args))
    options = {str(keyword.arg): _read(keyword.value) for keyword in node.keywords}
    if name.startswith(USER_PREFIX):
        return UserCall(name, arguments, tuple(options.items()))
    if name in STATEFUL:
        bound = _bound(name, STATEFUL[name], (None, *arguments), options)
        _, (_, x), *given = bound.items()  # after the `Memory`
        nodes = tuple((key, v if isinstance(v, Node) else Constant(v)) for key, v in given)
        return Transform(name, x, nodes, ast.unparse(node))
    if name in _COMPOSED:
        return _COMPOSED[name](**_bound(name, _COMPOSED[name], arguments, options))
    if name not in ROW_WISE:
        raise ValueError(f"{name} is not a known function")
    function = _NAMES[ROW_WISE[name]]
    if options or len(arguments) != NUMERIC[function].nin:
        raise TypeError(f"{name} takes {NUMERIC[function].nin} argument(s)")
    return Call(function, arguments)


def _bound(name: str, function: Callable, arguments: tuple, options: dict) -> dict[str, Any]:
    """Give each of a function's parameters its argument, or else its default."""
    try:
        bound = signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise TypeError(f"{name}() {error}") from None
    bound.apply_defaults()
    return bound.arguments


def _clip(
    a: Node, a_min: Node = _NONE, a_max: Node = _NONE, min: Node = _NONE, max: Node = _NONE
) -> Node:
    for function, bound in ("max", a_min), ("max", min), ("min", a_max), ("min", max):
        if not (isinstance(bound, Constant) and bound.value is None):
            a = call(function, a, bound)
    return a


def _round(a: Node, decimals: Node = _ZERO) -> Node:
    """Round in NumPy's own steps, so that a half goes the same way."""
    match decimals:
        case Constant(0):
            return call("round", a)
        case Constant(int(digits)) if abs(digits) <= 300:
            there, back = "*/" if digits > 0 else "/*"
            power = 10.0 ** abs(digits)
            return call(back, call("round", call(there, a, power)), power)
    raise TypeError("round takes a whole number of decimals")


def _isin(x: Node, values: Node, assume_unique: Node = _ZERO, invert: Node = _ZERO) -> Node:
    is_list = isinstance(values, Call) and values.function == "list"
    if not (is_list and isinstance(invert, Constant)):
        raise TypeError("isin takes a column and a list")
    found = call("isin", x, *values.children)
    if not all(isinstance(item, Constant) for item in values.children):
        found = reduce(partial(call, "or"), (call("==", x, item) for item in values.children))
    return call("not", found) if invert.value else found


#: How to read the functions of `ROW_WISE` that `NUMERIC` lacks. Parameters have NumPy's names.
_COMPOSED: dict[str, Callable[..., Node]] = {
    "I": lambda x: x,
    "clip": _clip,
    "exp10": lambda x: call("**", 10, x),
    "exp2": lambda x: call("**", 2, x),
    "isin": _isin,
    "logit": lambda x: call("log", call("/", x, call("-", 1, x))),
    "round": _round,
    "square": lambda x: call("**", x, 2),
    "where": lambda condition, x, y: call("where", condition, x, y),
}
