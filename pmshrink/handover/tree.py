"""The few kinds of node that describe how a prediction is computed from one row."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pmshrink.data.typical import Typical
from pmshrink.families.base import Label

type Node = (
    Number | Estimate | Text | Input | Step | Call | Sum | Filled | Level | Is | Lookup | Curve
) | Unwritten

_CONDITIONS = {"==", "!=", "<", "<=", ">", ">=", "and", "or", "not"}


@dataclass(frozen=True)
class Number:
    """A constant. Text may round it by a tiny share of `unit`, so 0 keeps every digit."""

    value: float
    unit: float = 0.0


@dataclass(frozen=True)
class Estimate:
    """A parameter. Text may round it by `error`."""

    value: float
    error: float


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True, eq=False)
class Input:
    """A column of the row, or an argument beside it such as the time."""

    key: str
    #: What a reader sees: beside a cell, and within an equation.
    caption: str
    title: str
    is_number: bool
    may_be_missing: bool = False
    #: Whether the row may even lack the column, as it may a group's.
    may_be_absent: bool = False
    is_argument: bool = False
    is_group: bool = False
    limits: tuple[float, float] | None = None
    #: What a number was in the training rows, so that a slip in its unit or coding can be noticed.
    typical: Typical | None = None
    #: The fractions that a condition tests it for. A float32 of one stands for it.
    codes: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Step:
    """A value with a name. It is computed once, however many nodes refer to it."""

    name: str
    node: Node


@dataclass(frozen=True, eq=False)
class Call:
    """An operator or a function. A condition is 1 or 0, and `where` computes only one branch."""

    function: str
    arguments: tuple[Node, ...]


class Addend(NamedTuple):
    #: None stands for 1.
    coefficient: Number | Estimate | None
    factors: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False)
class Sum:
    addends: tuple[Addend, ...]


@dataclass(frozen=True, eq=False)
class Filled:
    """`node`, or `fill` if any of `needs` has no value. Those are inputs, or steps of a `Level`."""

    node: Node
    needs: tuple[Input | Step, ...]
    fill: Number | Estimate | Step


@dataclass(frozen=True, eq=False)
class Level:
    """Which of the levels `subject` is. It has no value at a gap in `needs`, or for a new level."""

    subject: Node
    levels: tuple[str, ...]
    needs: tuple[Input, ...]
    #: What a new level counts as, in words; None if it is an error. A misspelt one always is.
    if_new: str | None = None
    is_group: bool = False


@dataclass(frozen=True, eq=False)
class Is:
    """1 if the step of a `Level` has this one, and else 0."""

    step: Step
    level: str


@dataclass(frozen=True, eq=False)
class Lookup:
    """The value for a combination of levels."""

    steps: tuple[Step, ...]
    values: Mapping[tuple[str, ...], Estimate]
    #: Whether any other combination gets 0. If not, it is an error.
    allows_others: bool


class Piece(NamedTuple):
    """A polynomial in the distance from `origin`, with the constant first."""

    origin: Number
    coefficients: tuple[Number | Estimate, ...]


@dataclass(frozen=True, eq=False)
class Curve:
    """Polynomials that take over from each other at the knots. There is one more than knots."""

    argument: Node
    knots: tuple[Number, ...]
    pieces: tuple[Piece, ...]
    #: The last point, if it is straight lines from each piece's origin to the next's.
    end: tuple[Number, Number] | None = None


@dataclass(frozen=True)
class Unwritten:
    """What only pmshrink can compute, such as a function of the user's own."""

    reason: str


@dataclass(frozen=True, eq=False)
class Description:
    #: The linear predictors.
    scores: tuple[Step, ...]
    #: What is predicted: one value, or one for each of `classes`.
    results: tuple[Step, ...]
    classes: tuple[Label, ...]
    are_probabilities: bool
    #: Sentences on what the results mean.
    notes: tuple[str, ...] = ()
    #: For survival, the baseline survival at a few round times.
    baseline: tuple[tuple[float, float], ...] = ()
    #: Steps of a `Level` that refuse an input which is coded differently from the training rows.
    checks: tuple[Step, ...] = ()
    #: Sentences on why the coefficients are not the posterior means, if they aren't.
    about_coefficients: tuple[str, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        return list(walk([*self.scores, *self.results, *self.checks]))

    @property
    def steps(self) -> list[Step]:
        """Each after those that it refers to."""
        return [node for node in self.nodes if isinstance(node, Step)]

    @property
    def inputs(self) -> list[Input]:
        found = [node for node in self.nodes if isinstance(node, Input)]
        return sorted(found, key=lambda each: each.is_argument)

    def require_written(self, caller: str) -> None:
        for step in self.steps:
            if reasons := [n.reason for n in walk([step.node]) if isinstance(n, Unwritten)]:
                raise ValueError(
                    f"{caller} can't write {step.name}, because {reasons[0]}. Compute it as a "
                    "column of the table, and fit again."
                )


def call(function: str, *arguments: Node | float) -> Call:
    nodes = (Number(float(a)) if isinstance(a, int | float) else a for a in arguments)
    return Call(function, tuple(nodes))


def is_condition(node: Node) -> bool:
    function = node.function.removeprefix("text ") if isinstance(node, Call) else None
    return isinstance(node, Is) or function in _CONDITIONS


def level_in(step: Step) -> Level:
    assert isinstance(step.node, Level)
    return step.node


def name_of(node: Node) -> str:
    """Of a factor in a sum."""
    match node:
        case Input(title=name) | Step(name):
            return name
        case Filled(inner):
            return name_of(inner)
    return "value"


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Each node once, after its children."""
    seen: set[int] = set()

    def visit(node: Node) -> Iterator[Node]:
        if id(node) not in seen:
            seen.add(id(node))
            for child in _children(node):
                yield from visit(child)
            yield node

    for root in roots:
        yield from visit(root)


def _children(node: Node) -> Iterable[Node]:
    match node:
        case Step(_, inner) | Is(inner) | Curve(inner):
            return [inner]
        case Call(_, nodes) | Lookup(nodes):
            return nodes
        case Sum(addends):
            return [factor for addend in addends for factor in addend.factors]
        case Filled(inner, needs, fill):
            return [inner, *needs, fill]
        case Level(inner, _, needs):
            return [inner, *needs]
    return []
