"""The nodes that an equation adds to a formula's tree, to get from one row to its prediction.

A `Call` here may also name `risk`, `tidied`, or a comparison of text such as `text ==`. A condition
is 1 or 0, and `where` computes only one branch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pmshrink.data.formula.tree import CONDITIONS, Call, Constant, Node, Number, walk
from pmshrink.data.typical import Typical
from pmshrink.families.predictors import Label

#: Times get this relative room, so that the ends of the follow-up are allowed as they are printed.
ROOM = 1e-7


class Estimate(Constant):
    """A parameter of the model. Text may round it by `error`."""

    error: float


class Input(Node):
    """A column of the row, or an argument beside it such as the time."""

    key: str
    #: The name that a reader sees beside a cell, and the one within an equation.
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
    #: The fractions that a condition tests the input for. The float32 of one counts as equal.
    codes: tuple[float, ...] = ()


class Step(Node):
    """A value with a name. It is computed once, however many nodes refer to it."""

    name: str
    node: Node


class Addend(NamedTuple):
    """A coefficient times some factors. A coefficient of None stands for 1."""

    coefficient: Constant | None
    factors: tuple[Node, ...] = ()


class Sum(Node):
    addends: tuple[Addend, ...]


class Filled(Node):
    """A value that is `fill` where an input or a `Level` among its `needs` has none."""

    node: Node
    needs: tuple[Input | Step, ...]
    fill: Constant | Step


class Level(Node):
    """The level that `subject` has. There is none at a gap in `needs`, or for a new level."""

    subject: Node
    levels: tuple[str, ...]
    needs: tuple[Input, ...]
    #: What a new level counts as, in words; None if it is an error. A misspelt one always is.
    if_new: str | None = None
    is_group: bool = False


class Is(Node):
    """A condition that holds where the step of a `Level` has this level."""

    step: Step
    level: str


class Lookup(Node):
    """A value from a table, by the combination of some steps' levels."""

    steps: tuple[Step, ...]
    values: Mapping[tuple[str, ...], Estimate]
    #: Whether any other combination gets 0. If not, it is an error.
    allows_others: bool


class Piece(NamedTuple):
    """A polynomial in the distance from `origin`, with the constant first."""

    origin: Number
    coefficients: tuple[Constant, ...]


class Curve(Node):
    """A piecewise polynomial, with one more piece than knots."""

    argument: Node
    knots: tuple[Number, ...]
    pieces: tuple[Piece, ...]
    #: The last point, if the curve is straight lines from each piece's origin to the next's.
    end: tuple[Number, Number] | None = None


class Stratum(NamedTuple):
    """A stratum's baseline hazards, as causes x intervals, and when it had rows at risk."""

    hazards: list[list[float]]
    followed: list[tuple[float, float]]

    @property
    def allowed(self) -> list[tuple[float, float]]:
        """The spans in which a risk may begin and end."""
        return [(first * (1 - ROOM), last * (1 + ROOM)) for first, last in self.followed]


class Baselines(Node):
    """The row's `Stratum`, by the combination of some steps' levels. Any other is an error."""

    steps: tuple[Step, ...]
    #: The ends of the intervals in which the hazards are constant.
    ends: tuple[float, ...]
    strata: Mapping[tuple[str, ...], Stratum]


class Risk(Node):
    """The chance of the first cause from `first` to `last`, under each cause's hazard.

    It is an error if either time lies where the stratum had no row at risk.
    """

    #: The step of the `Baselines`.
    baselines: Step
    predictors: tuple[Step, ...]
    first: Node
    last: Node


class Unwritten(Node):
    """A value that only pmshrink can compute, such as a function of the user's own."""

    reason: str


@dataclass(frozen=True, eq=False)
class Equation:
    """A submodel's equation: all the steps from a row's inputs to its prediction."""

    #: The linear predictors.
    predictors: tuple[Step, ...]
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
    #: For survival, what is predicted, such as "risk by that time".
    risk: str = ""
    #: Those of the `notes` that even code must carry, as a risk is easily misread without them.
    cautions: tuple[str, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        return list(walk(*self.predictors, *self.results, *self.checks))

    @property
    def steps(self) -> list[Step]:
        """The named steps, each after those that it refers to."""
        return [node for node in self.nodes if isinstance(node, Step)]

    @property
    def inputs(self) -> list[Input]:
        found = [node for node in self.nodes if isinstance(node, Input)]
        return sorted(found, key=lambda each: each.is_argument)

    def require_written(self, caller: str) -> None:
        for step in self.steps:
            if reasons := [n.reason for n in walk(step.node) if isinstance(n, Unwritten)]:
                raise ValueError(
                    f"{caller} can't write {step.name}, because {reasons[0]}. Compute it as a "
                    "column of the table, and fit again."
                )


def is_condition(node: Node) -> bool:
    function = node.function.removeprefix("text ") if isinstance(node, Call) else None
    return isinstance(node, Is) or function in CONDITIONS


def level_in(step: Step) -> Level:
    assert isinstance(step.node, Level)
    return step.node


def baselines_in(risk: Risk) -> Baselines:
    assert isinstance(risk.baselines.node, Baselines)
    return risk.baselines.node


def name_of(node: Node) -> str:
    """Name a factor of a sum, for a reader."""
    match node:
        case Input(title=name) | Step(name):
            return name
        case Filled(inner):
            return name_of(inner)
    return "value"
