"""A design's inputs and columns as nodes, and the addends of the linear predictor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Design, Outcome, Term
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.syntax import renamed, spelt
from pmshrink.data.formula.tree import Constant, Node, Transform
from pmshrink.data.parts import Part
from pmshrink.data.tables.labels import match_labels
from pmshrink.data.typical import Typical
from pmshrink.handover.expressions import Substitution
from pmshrink.handover.splines import Spline
from pmshrink.handover.tree import (
    Addend,
    Estimate,
    Filled,
    Input,
    Is,
    Level,
    Number,
    Step,
    Sum,
    name_of,
)
from pmshrink.results.report.labels import Labels

AVERAGE_LEVEL = "the average level"


class _SplineSide(NamedTuple):
    """A side of a term that is a spline. Its columns and slopes are summed into one curve."""

    part: Part
    spline: Spline


class Columns:
    """Makes each input and step of an equation once, under a name that nothing else has.

    `new_group` says in words what a new or blank group counts as. None makes it an error.
    """

    def __init__(
        self, design: Design, outcome: Outcome, sds: Floats, labels: Labels, new_group: str | None
    ) -> None:
        self.design, self.outcome, self.labels = design, outcome, labels
        self._sds = dict(zip(design.column_names, sds.tolist(), strict=True))
        self.new_group = new_group
        self._names: set[str] = set()
        self.inputs = self._read_inputs()
        self._computed, self._plain = cache(self._compute), cache(self._fill)
        self._side, self._level = cache(self._make_side), cache(self._make_level)
        self._among = cache(self._make_among)
        self.argument, self.offset = cache(self._make_argument), cache(self._make_offset)

    def step(self, name: str, node: Node) -> Step:
        return Step(self._claim(name), node)

    def addends(self, means: Floats, errors: Floats, tag: str = "") -> Iterator[Addend]:
        """Write the slopes times the first columns. `tag` tells classes' curves apart."""
        starts = [start for start in self.design.starts.tolist() if start < len(means)]
        for start, term in zip(starts, self.design.terms, strict=False):
            own = slice(start, start + len(term.columns))
            yield from self._term(term, means[own], errors[own], tag)

    def factors(self, column: str) -> tuple[Node, ...]:
        """Write the nodes whose product is this column of the design's matrix."""
        term = next(term for term in self.design.terms if column in term.columns)
        return self._cells(term)[term.columns.index(column)]

    def checks(self) -> tuple[Step, ...]:
        """Make the steps that refuse what `Design.require_known_codes` does."""
        parts = [] if self.design.average_unseen else self.design.parts.values()
        tested = [(part.expression, name) for part in parts for name in part.expression.closed]
        return tuple(self._label_step(each, self.inputs[name]) for each, name in tested)

    def _make_argument(
        self, key: str, title: str, limits: tuple[float, float] | None = None
    ) -> Input:
        return Input(key, key, self._claim(title), True, is_argument=True, limits=limits)

    def _make_offset(self) -> Node:
        if (source := self.outcome.sources.get("offset")) is None:
            return self.argument("offset", "offset")
        variables = [self.inputs[name] for name in source.variables]
        found = self._substituted(source, {}, variables, 1)
        assert not isinstance(found, Spline)
        is_named = source.is_column and variables[0].title == "offset"
        return found[0] if is_named else self.step("offset", found[0])

    def _claim(self, name: str) -> str:
        while name in self._names:
            name += "'"
        self._names.add(name)
        return name

    def _read_inputs(self) -> dict[str, Input]:
        design, offset = self.design, self.outcome.sources.get("offset")
        numbers, required = set(design.plain[0]), offset.variables if offset else ()
        read = [p.expression for p in design.parts.values() if not _is_factor_column(p)]
        for expression in [*read, *filter(None, [offset])]:
            numbers.update(set(expression.variables) - set(expression.text))
        grouping, takes_new_groups = design.block_variables, self.new_group is not None
        inputs, in_terms = {}, set(design.variables)
        for name in dict.fromkeys([*design.variables, *required, *grouping]):
            only_group = name not in in_terms and name not in required
            is_optional = only_group and takes_new_groups
            is_filled = design.fills is not None and (name not in grouping or takes_new_groups)
            inputs[name] = Input(
                name,
                self.labels.variable(name),
                self._claim(spelt(self.labels.variable(name))),
                is_number=name in numbers,
                may_be_missing=is_optional or (is_filled and name not in required),
                may_be_absent=is_optional,
                is_group=only_group,
                typical=self._typical(name) if name in numbers else None,
                codes=_fractional_codes(name, read),
            )
        return inputs

    def _typical(self, name: str) -> Typical | None:
        found = (self.design.typical or {}).get(name)
        if found is None or isinstance(found.value, str):
            return None
        return found if found.span[0] < found.span[1] else None

    def _sides(self, term: Term) -> list[Any]:
        return [self._side(*each) for each in term.recipe] or [[self._plain(term)]]

    def _as_columns(self, side: Any) -> list[Node]:
        return self._computed(side.part, True) if isinstance(side, _SplineSide) else side

    def _cells(self, term: Term) -> list[tuple[Node, ...]]:
        """Write the factors of each of a term's columns."""
        # As in `Term.product_of`, a reference cell is the first.
        return list(product(*map(self._as_columns, self._sides(term))))[-len(term.columns) :]

    def _term(self, term: Term, means: Floats, errors: Floats, tag: str) -> Iterator[Addend]:
        sides = self._sides(term)
        curved = [at for at, side in enumerate(sides) if isinstance(side, _SplineSide)]
        summed = sides.pop(curved[0]) if curved else None
        if summed is None:
            cells = self._cells(term)
            for mean, error, cell in zip(means.tolist(), errors.tolist(), cells, strict=True):
                yield Addend(Estimate(mean, error), cell)
            return
        assert isinstance(summed, _SplineSide)
        others = [self._as_columns(side) for side in sides]
        shape = [len(side) for side in others]
        shape.insert(curved[0], len(summed.part.means))
        weights = np.pad(means, (int(np.prod(shape)) - len(means), 0)).reshape(shape)
        weights = np.moveaxis(weights, curved[0], -1).reshape(-1, len(summed.part.means))
        for own, cell in zip(weights, product(*others), strict=True):
            # A tenth, since the columns' absolute values can add up to less than 1.
            error = float(errors.min()) / 10
            curve = summed.spline.combined(own, error)
            fill = _unless_noise(float(own @ summed.part.means), float(np.abs(own).max()))
            curve = self._filled(summed.part, curve, Estimate(fill, error))
            beside = "".join(f" for {name_of(node)}" for node in cell)
            yield Addend(None, (self.step(self._label(summed.part) + beside + tag, curve), *cell))

    def _fill(self, term: Term) -> Node:
        """Write a plain numeric term's column, with its mean in any gap."""
        column = self.inputs[name := term.variables[0]]
        if not column.may_be_missing:
            return column
        assert self.design.fills is not None
        fill = Number(self.design.fills[name], self._sds[term.columns[0]])
        return Step(column.title, Filled(column, (column,), fill))

    def _make_side(self, number: int, full: bool) -> Any:
        part = self.design.parts[number]
        if part.levels is not None:
            return self._indicators(part, full)
        found = self._computed(part, False)
        return _SplineSide(part, found) if isinstance(found, Spline) else found

    def _compute(self, part: Part, as_columns: bool) -> Any:
        """Write a numeric part's columns; or its `Spline`, unless that is wanted `as_columns`."""
        expression, name = part.expression, self._label(part)
        variables: list[Node] = [self.inputs[each] for each in expression.variables]
        if expression.is_column:
            return [self._column(part)]
        if fills := part.state.get("fills"):
            variables = [self._or_mean(self.inputs[v], fills[v]) for v in expression.variables]
        suffixes = part.suffixes(True)

        def named(at: int, node: Node) -> Step:
            mean, sd = part.means[at], self._sds.get(expression.label + suffixes[at], 0.0)
            fill = Number(_unless_noise(mean, sd), sd)
            return self.step(name + suffixes[at], self._filled(part, node, fill))

        # A polynomial's recurrence names its columns as it goes, as each refers to the last.
        is_poly = isinstance(expression.tree, Transform) and expression.transforms == ["poly"]
        found = self._substituted(
            expression, part.state, variables, len(suffixes), named if is_poly else None
        )
        if isinstance(found, Spline) and not as_columns:
            return found
        columns = found.columns if isinstance(found, Spline) else found
        return [
            node if is_poly and isinstance(node, Step) else named(at, node)
            for at, node in enumerate(columns)
        ]

    def _column(self, part: Part) -> Node:
        """Write a numeric column that is a side of an interaction."""
        name, fills = part.expression.variables[0], self.design.fills or {}
        for term in self.design.terms:
            if not term.recipe and term.variables == (name,):
                if np.isclose(fills.get(name, part.means[0]), part.means[0], rtol=1e-14, atol=0):
                    return self._plain(term)
                return self._or_mean(self.inputs[name], part.means[0])
        column = self.inputs[name]
        filled = self._or_mean(column, part.means[0])
        return column if filled is column else Step(column.title, filled)

    def _or_mean(self, column: Input, mean: float) -> Node:
        if not column.may_be_missing:
            return column
        return Filled(column, (column,), Number(mean, self._sds.get(column.key, 0.0)))

    def _needs(self, part: Part) -> tuple[Input, ...]:
        """List the inputs whose gap blanks a whole part."""
        inputs = [self.inputs[name] for name in part.expression.variables]
        return () if "fills" in part.state else _gaps(*inputs)

    def _filled(self, part: Part, node: Node, fill: Constant) -> Node:
        return Filled(node, needs, fill) if (needs := self._needs(part)) else node

    def _substituted(
        self,
        expression: Expression,
        state: dict[str, Any],
        variables: Sequence[Node],
        width: int,
        polynomial: Callable[[int, Node], Step] | None = None,
    ) -> Spline | list[Node]:
        needs = tuple(x for x in variables if isinstance(x, Input) and x.may_be_missing)
        step = polynomial or partial(self._polynomial_step, needs)
        label_step = partial(self._label_step, expression)
        return Substitution(expression, state, variables, step, label_step).columns(width)

    def _polynomial_step(self, needs: tuple[Input, ...], at: int, node: Node) -> Step:
        # Steps are computed in turn, so each must get past a gap, though its value isn't used.
        node = Filled(node, needs, Number(0.0)) if needs else node
        return self.step(f"polynomial {at + 1}", node)

    def _label_step(self, expression: Expression, column: Input) -> Step:
        """Make the step that says which label an input has, for an expression that tests it."""
        known = expression.known.get(column.key) or expression.tests[column.key].named
        is_closed = column.key in expression.closed and not self.design.average_unseen
        if not is_closed and (typical := (self.design.typical or {}).get(column.key)):
            # The column's other common labels, so that those get no warning.
            common = [*map(str, typical.levels)]
            known += tuple(compress(common, match_labels(common, known) < 0))
        return self._among(column, known, is_closed)

    def _make_among(self, column: Input, labels: tuple[str, ...], is_closed: bool) -> Step:
        if_new = None if is_closed else "just another label"
        return Step(column.title, Level(column, labels, _gaps(column), if_new))

    def _make_level(self, part: Part) -> Step:
        assert part.levels is not None
        expression, name = part.expression, self._label(part)
        inputs = [self.inputs[each] for each in expression.variables]
        found = self._substituted(expression, part.state, inputs, 1)
        (subject,) = found.columns if isinstance(found, Spline) else found
        if_new = AVERAGE_LEVEL if self.design.average_unseen else None
        level = Level(subject, part.levels, _gaps(*inputs), if_new)
        return Step(inputs[0].title, level) if expression.is_column else self.step(name, level)

    def _indicators(self, part: Part, full: bool) -> list[Node]:
        assert part.levels is not None
        step, expression, count = self._level(part), part.expression, len(part.levels)
        table = part.indicators(np.append(np.arange(count), -1), full)
        key = expression.variables[0] if expression.is_column else expression.label
        shown = replace(part, levels=tuple(self.labels.level(key, x) for x in part.levels))
        may_lack = self.design.average_unseen or self.design.fills is not None
        steps: list[Node] = []
        for suffix, column in zip(shown.suffixes(full), table.T, strict=True):
            (hits,) = np.nonzero(column[:-1])
            addends = [Addend(Number(column[at]), (Is(step, part.levels[at]),)) for at in hits]
            is_plain = column[hits].tolist() == [1]
            node = addends[0].factors[0] if is_plain else Sum(tuple(addends))
            node = Filled(node, (step,), Number(float(column[-1]), 1.0)) if may_lack else node
            steps.append(self.step(self._label(part) + suffix, node))
        return steps

    def _label(self, part: Part) -> str:
        expression = part.expression
        if expression.is_column and (self.labels.given or expression.label in self.inputs):
            return self.inputs[expression.variables[0]].title
        if (own := self.labels.variable(expression.label)) != expression.label:
            return spelt(own)
        titles = {name: self.inputs[name].title for name in expression.variables}
        return renamed(expression.label, titles) if self.labels.given else expression.label


def _is_factor_column(part: Part) -> bool:
    return part.levels is not None and part.expression.is_column


def _fractional_codes(name: str, expressions: Sequence[Expression]) -> tuple[float, ...]:
    known = [each.known.get(name, ()) for each in expressions if name not in each.text]
    codes = {float(label) for labels in known for label in labels}
    return tuple(sorted(code for code in codes if not code.is_integer()))


def _unless_noise(mean: float, scale: float) -> float:
    """Take a mean for 0 where it is rounding error, as a centred column's is."""
    return mean if abs(mean) > 1e-13 * scale else 0.0


def _gaps(*inputs: Input) -> tuple[Input, ...]:
    return tuple(each for each in inputs if each.may_be_missing)
