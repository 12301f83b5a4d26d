"""The tree of an expression such as `log(x) / 2`.

`reading.py` makes it and `computing.py` computes its columns. The hand-over adds further kinds of
node, and writes the same tree as text, Python or a sheet.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, dataclass_transform

import numpy as np
from scipy.special import expit

from pmshrink._base.arrays import Floats

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_UFUNCS = """abs acos asin asinh atan cbrt ceil cos cosh exp expm1 floor hypot log log10 log1p log2
    sign sin sinh sqrt tan tanh"""
#: The functions of numbers that a `Call` may name. Every other one is read as made of these.
NUMERIC: dict[str, np.ufunc] = {name: getattr(np, name) for name in _UFUNCS.split()} | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "negative": np.negative,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "max": np.maximum,
    "min": np.minimum,
    "round": np.rint,
    "expit": expit,
}
#: The functions whose value is true or false.
CONDITIONS = {*COMPARISONS, "and", "or", "not", "isin"}
#: By function, how many of its first arguments it takes as true or false.
TRUTH_ARGUMENTS = {"and": 2, "or": 2, "not": 1, "where": 1}


@dataclass_transform(frozen_default=True, eq_default=False)
class Node:
    """A part of a computation. Its children are the nodes in its fields, or in tuples there.

    Every kind of node is a frozen dataclass, and equals only itself.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, eq=False)

    @property
    def children(self) -> list["Node"]:
        return _nodes_in(vars(self).values())


class Constant(Node):
    """A number or text as it was typed. As a function's option it may also be None."""

    value: Any


class Number(Constant):
    """A learnt constant, such as a knot. Text may round it by a tiny share of `unit`."""

    unit: float = 0.0


class Column(Node):
    """A column of the table, by its position in `Expression.variables`."""

    position: int


class Call(Node):
    """A call of one of `NUMERIC` or `COMPARISONS`, or of `where`, `list`, `isin` or `columns`.

    `isin` takes a value and then constants, and `columns` sets its arguments side by side.
    """

    function: str
    arguments: tuple[Node, ...]


class Transform(Node):
    """A call of a `STATEFUL` function, which learns from the training rows."""

    function: str
    argument: Node
    #: All its other parameters by name, with their defaults filled in.
    options: tuple[tuple[str, Node], ...]
    #: The call's source, under which a part's state keeps what it learnt.
    key: str


class Spline(Node):
    """A spline's columns: polynomials in `argument` between the knots, and beyond the outer two."""

    argument: Node
    #: From values of the argument to rows x columns.
    basis: Callable[[Floats], Floats]
    #: The distinct knots, with both bounds.
    knots: tuple[Number, ...]
    degree: int
    #: Whether the columns are straight beyond the bounds. If not, the outer pieces go on.
    has_straight_tails: bool
    #: Where this condition fails, every column is 0.
    inside: Node | None


class UserCall(Node):
    """A call of the user's own function, by its name in `Expression.functions`."""

    function: str
    arguments: tuple[Node, ...]
    options: tuple[tuple[str, Node], ...]


def call(function: str, *arguments: Node | float) -> Call:
    return Call(function, tuple(x if isinstance(x, Node) else Constant(x) for x in arguments))


def walk(*roots: Node) -> Iterator[Node]:
    """Visit each node once, after its children."""
    seen: set[int] = set()

    def visit(node: Node) -> Iterator[Node]:
        if id(node) not in seen:
            seen.add(id(node))
            for child in node.children:
                yield from visit(child)
            yield node

    for root in roots:
        yield from visit(root)


def _nodes_in(values: Iterable[Any]) -> list[Node]:
    found = []
    for value in values:
        if isinstance(value, Node):
            found.append(value)
        elif isinstance(value, tuple):
            found += _nodes_in(value)
    return found
