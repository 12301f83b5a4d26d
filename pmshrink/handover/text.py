"""An equation as text for a reader."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pmshrink.data.formula.tree import Call, Constant, Node, Number, walk
from pmshrink.handover.infix import OPERATORS, Code, InfixWriter, literal, signed
from pmshrink.handover.tree import (
    Baselines,
    Curve,
    Equation,
    Estimate,
    Filled,
    Input,
    Is,
    Level,
    Lookup,
    Piece,
    Risk,
    Step,
    Sum,
    Unwritten,
    is_condition,
    level_in,
)
from pmshrink.results.report.escaping import for_text
from pmshrink.results.report.figures import within

#: A line of text, as the parts between which it may break.
type Line = list[str]

_WIDTH, _INDENT = 100, "    "
# A constant's rounding is multiplied by a coefficient, so it keeps this many more digits.
_SPARE_DIGITS = 2
_FORMS = OPERATORS | {
    "**": Code("{0:atom} ** {1:atom}", "power"),
    "expit": Code("1 / (1 + exp(-{0:atom}))", "product"),
    "expm1": Code("exp({0}) - 1", "sum"),
    "log1p": Code("log(1 + {0:product})"),
    "risk": Code("1 - exp(-{0} * exp({1}))", "sum"),
    "tidied": Code("{0}"),
}
_MEANINGS = {
    "log": "log is the natural logarithm.",
    "round": "round takes a half to the even number.",
    "%": "a % b is a - b * floor(a / b).",
    "//": "a // b is floor(a / b).",
}


def main_lines(equation: Equation, digits: int) -> list[Line]:
    """Write the linear predictors, and the way from them to the prediction."""
    writer = _Writer(digits)
    lines = [line for step in _main_steps(equation) for line in writer.defined(step)]
    if equation.baseline:
        values = [f"S0({t:g}) = {_near_one(s, digits)}" for t, s in equation.baseline]
        lines.append(["The baseline survival exp(-H0) is", *_listed(values)])
    return _visible(lines)


def defining_lines(equation: Equation, digits: int) -> list[Line]:
    """Define the names that `main_lines` uses: levels, splines, centres and fill values."""
    writer, main = _Writer(digits), set(_main_steps(equation))
    steps = [step for step in equation.steps if step not in main]
    lines = _without_repeats([line for step in steps for line in writer.defined(step)])
    lines = [["where"], *_indented(lines)] if lines else []
    calls = [node for node in equation.nodes if isinstance(node, Call)]
    called = {each.function for each in calls}
    notes = [meaning for name, meaning in _MEANINGS.items() if name in called]
    if any(is_condition(part) for each in calls for part in (each, *each.arguments)):
        notes.append("A condition counts as 1 if it holds, and else as 0.")
    return _visible([*lines, *(note.split(" ") for note in notes)])


def note_lines(equation: Equation) -> list[Line]:
    """Say what the results mean, and why the coefficients are not the posterior means."""
    notes = *equation.notes, *equation.about_coefficients
    return _visible([note.split(" ") for note in notes])


def all_lines(equation: Equation, digits: int) -> list[Line]:
    lines = main_lines(equation, digits) + defining_lines(equation, digits)
    return lines + note_lines(equation)


def wrapped(lines: Sequence[Line]) -> list[str]:
    """Break lines to fit a page."""
    rows = []
    for first, *parts in lines:
        rows.append(first)
        indent = first[: len(first) - len(first.lstrip())] + _INDENT
        for part in parts:
            if len(rows[-1]) + len(part) < _WIDTH:
                rows[-1] += f" {part}"
            else:
                rows.append(indent + part)
    return rows


def _without_repeats(lines: Sequence[Line]) -> list[Line]:
    """Drop repeated lines, but not indented ones: two curves may have a piece in common."""
    kept: dict[tuple[str, ...] | int, Line] = {}
    for at, line in enumerate(lines):
        kept.setdefault(at if line[0].startswith(" ") else tuple(line), line)
    return list(kept.values())


def _main_steps(equation: Equation) -> list[Step]:
    """List the linear predictors, the results, and the steps between them."""
    main = dict.fromkeys(equation.predictors)
    for step in equation.steps:
        if step in equation.results or (
            step not in main and any(node in equation.predictors for node in walk(step.node))
        ):
            main[step] = None
    return list(main)


class _Writer(InfixWriter):
    """Writes steps as lines, with at least `digits` significant digits in each parameter."""

    forms = _FORMS

    def __init__(self, digits: int) -> None:
        self.digits = digits
        #: Curves within an expression, which are defined after it.
        self._curves: list[Curve] = []
        self._count = 0

    def defined(self, step: Step) -> list[Line]:
        lines = list(self._definition(step.name, step.node))
        while self._curves:
            name = f"curve {self._count - len(self._curves) + 1}"
            lines += self._definition(name, self._curves.pop(0))
        return lines

    def _definition(self, name: str, node: Node) -> Iterator[Line]:
        match node:
            case Filled(inner, needs, fill):
                yield from self._definition(name, inner)
                yield [f"{name} = {self.code(fill)}", f"if {self.lacking(needs)}"]
            case Sum(addends):
                first, *others = signed([*map(self.product, addends)])
                yield [f"{name} = {first}", *others]
            case Level():
                yield from self._levels(name, node)
            case Is():
                yield [f"{name} = 1 if {self.code(node)}, else 0"]
            case Lookup(steps, values, allows_others):
                yield [f"{name} is, by {' and '.join(step.name for step in steps)}:"]
                rows = [f"{' '.join(map(repr, k))}: {self._number(v)}" for k, v in values.items()]
                yield from _indented([_listed(rows)])
                if_new = level_in(steps[0]).if_new
                other = (
                    f"counts as {if_new}" if allows_others else "needs the equation for new groups"
                )
                yield [f"A group that is not listed {other}."]
            case Curve():
                yield from self._curve(name, node)
            case Baselines():
                yield from self._baselines(name, node)
            case Risk():
                yield from self._risk(name, node)
            case Unwritten(reason):
                yield [f"{name} is not written out,", f"because {reason}"]
            case _ if (text := self.code(node).text) != name:
                yield [f"{name} = {text}"]

    def _levels(self, name: str, level: Level) -> Iterator[Line]:
        if not isinstance(level.subject, Input):
            yield from self._definition(name, level.subject)
        if not level.is_group:  # the table of effects lists those
            others = [f"(any other counts as {level.if_new})"] if level.if_new else []
            yield [f"{name} is one of", *_listed([*map(repr, level.levels)]), *others]

    def _baselines(self, name: str, baselines: Baselines) -> Iterator[Line]:
        steps, shortest = baselines.steps, min(b - a for a, b in pairwise(baselines.ends))

        def time(value: float) -> str:
            return self._number(Number(value, shortest))

        yield [f"{name} are, in the intervals between", *_listed([*map(time, baselines.ends)])]
        for labels, (hazards, followed) in baselines.strata.items():
            where = [f"{step.name} is {x!r}" for step, x in zip(steps, labels, strict=True)]
            spans = _listed([f"from {time(first)} to {time(last)}" for first, last in followed])
            lines = [
                [f"h{k}:", *_listed([self._number(Number(h, h)) for h in own])]
                for k, own in enumerate(hazards, 1)
            ]
            lines.append(["known", *spans])
            heading = [[f"if {' and '.join(where)}:"]]
            yield from _indented([*heading, *_indented(lines)] if where else lines)

    def _risk(self, name: str, risk: Risk) -> Iterator[Line]:
        first, last = (self.code(time).text for time in (risk.first, risk.last))
        rates = [f"h{k} * exp({step.name})" for k, step in enumerate(risk.predictors, 1)]
        lines = [[f"span = max(0, min({last}, its end) - max({first}, its start))"]]
        if len(rates) == 1:
            yield [f"{name} = 1 - exp(-sum(span * rate)),", "where in each interval"]
            lines.append([f"rate = {rates[0]}"])
        else:
            each = "free * rate1 / rate * (1 - exp(-span * rate))"
            yield [f"{name} = sum({each}),", "where in each interval"]
            lines += [[f"rate{k} = {rate}"] for k, rate in enumerate(rates, 1)]
            lines.append([f"rate = {' + '.join(f'rate{k + 1}' for k in range(len(rates)))}"])
            lines.append(["free = exp(-sum(span * rate)),", "over the earlier intervals"])
        yield from _indented(lines)

    def _curve(self, name: str, curve: Curve) -> Iterator[Line]:
        if curve.end is not None:
            points = [*((piece.origin, piece.coefficients[0]) for piece in curve.pieces), curve.end]
            pairs = [f"({self._number(x)}, {self._number(y)})" for x, y in points]
            yield [f"{name} runs in straight lines through", *_listed(pairs)]
            return
        x = self.code(curve.argument).text
        if not isinstance(curve.argument, Input):
            yield [f"{name} is, with x = {x},"]
            x = "x"
        else:
            yield [f"{name} is"]
        knots = [self._number(knot) for knot in curve.knots]
        for low, high, piece in zip([None, *knots], [*knots, None], curve.pieces, strict=True):
            span = f"{low} <= {x} < {high}" if low and high else f"{x} >= {low}"
            span = span if low else f"{x} < {high}" if high else f"any {x}"
            yield from _indented([self._piece(piece, x, f"for {span}:")])

    def _piece(self, piece: Piece, x: str, span: str) -> Line:
        u = "v" if x == "u" else "u"
        powers = ["", f" * {u}", *(f" * {u}**{p}" for p in range(2, len(piece.coefficients)))]
        pairs = zip(piece.coefficients, powers, strict=False)
        terms = [self._number(value) + power for value, power in pairs if value.value] or ["0"]
        line = [f"{span} {terms[0]}", *signed(terms)[1:]]
        if any(value.value for value in piece.coefficients[1:]):
            line[-1] += ","
            line.append(f"{u} = {self.called('-', Code(x), self.code(piece.origin))}")
        return line

    def lacking(self, needs: Sequence[Input | Step]) -> str:
        def lacks(need: Input | Step) -> str:
            if isinstance(need, Input):
                return f"{need.title} is missing"
            level = level_in(need)
            reasons = [*map(lacks, level.needs)]
            return " or ".join(reasons + [f"{need.name} is new"] * bool(level.if_new)) or "never"

        return " or ".join(map(lacks, needs))

    def _number(self, number: Constant) -> str:
        if isinstance(number, Estimate):
            return within(number.value, number.error, self.digits)
        unit = number.unit if isinstance(number, Number) else 0.0
        error = unit * 10.0 ** -(self.digits + _SPARE_DIGITS)
        for digits in range(1, 18):
            if abs((rounded := float(f"{number.value:.{digits}g}")) - number.value) <= error:
                break
        return repr(rounded + 0.0).removesuffix(".0")

    def code(self, node: Node) -> Code:
        match node:
            case Constant(str(text)):
                return Code(repr(text))
            case Constant():
                return literal(self._number(node))
            case Input(title=name) | Step(name):
                return Code(name)
            case Is(step, level):
                return Code(f"{step.name} is {level!r}", "condition")
            case Curve():
                self._curves.append(node)
                self._count += 1
                return Code(f"curve {self._count}")
        return super().code(node)


def _listed(items: Sequence[str]) -> Line:
    return [*(f"{item}," for item in items[:-1]), *items[-1:]]


def _indented(lines: Sequence[Line]) -> list[Line]:
    return [[f"  {first}", *parts] for first, *parts in lines]


def _visible(lines: Sequence[Line]) -> list[Line]:
    return [[for_text(part) for part in line] for line in lines]


def _near_one(survival: float, digits: int) -> str:
    """Write a survival, counting its digits from the first that is not a 9."""
    places = digits - 1 - math.floor(math.log10(max(min(survival, 1 - survival), 1e-12)))
    return f"{survival:.{places}f}"
