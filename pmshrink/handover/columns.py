"""A design's inputs and columns as nodes, and the addends of the linear predictor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, product
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Design, Outcome, Term
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.syntax import renamed, spelt
from pmshrink.data.formula.tree import Constant, Node, Number, Transform
from pmshrink.data.parts import Part
from pmshrink.data.tables.labels import match_labels
from pmshrink.data.typical import Typical
from pmshrink.families.survival import Survival
from pmshrink.handover.expressions import Substitution
from pmshrink.handover.splines import Pieces
from pmshrink.handover.tree import (
    Addend,
    Estimate,
    Filled,
    Input,
    Is,
    Level,
    Step,
    Sum,
    name_of,
)
from pmshrink.results.report.labels import Labels

AVERAGE_LEVEL = "the average level"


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
        self._among, self._spline = cache(self._make_among), cache(self._make_spline)
        self.argument, self.offset = cache(self._make_argument), cache(self._make_offset)
        self.computed, self.stratum = cache(self._make_computed), cache(self._make_stratum)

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
        caption = "time from entry" if key == "within" else key
        return Input(key, caption, self._claim(title), True, is_argument=True, limits=limits)

    def _make_computed(self, name: str, source: Expression) -> Node:
        """Write one of the outcome's columns, or a step of this name that computes it."""
        (node,) = self._substitution(source, {}).columns(1)
        return node if source.is_column else self.step(name, node)

    def _make_stratum(self, source: Expression, labels: tuple[str, ...]) -> Step:
        """Make the step that says which of its labels a column of the strata has."""
        levels = tuple(dict.fromkeys(labels))
        if source.is_column:
            return self._among(self.inputs[source.variables[0]], levels, True)
        (node,) = self._substitution(source, {}).columns(1)
        return self.step(f"stratum({source.label})", Level(node, levels, ()))

    def _make_offset(self) -> Node:
        if (source := self.outcome.sources.get("offset")) is None:
            return self.argument("offset", "offset")
        (node,) = self._substitution(source, {}).columns(1)
        return node if source.is_column and name_of(node) == "offset" else self.step("offset", node)

    def _claim(self, name: str) -> str:
        while name in self._names:
            name += "'"
        self._names.add(name)
        return name

    def _read_inputs(self) -> dict[str, Input]:
        design, offset = self.design, self.outcome.sources.get("offset")
        entry, strata = self.outcome.sources.get("entry"), self.outcome.strata_sources
        numbers = set(design.plain[0])
        required = [*(offset.variables if offset else ()), *self.outcome.row_variables]
        read = [p.expression for p in design.parts.values() if not _is_factor_column(p)]
        read += [source for source in strata if not source.is_column]
        for expression in [*read, *filter(None, [offset, entry])]:
            numbers.update(set(expression.variables) - set(expression.text))
        grouping, takes_new_groups = design.block_variables, self.new_group is not None
        inputs, in_terms = {}, set(design.variables)
        for name in dict.fromkeys([*design.variables, *required, *grouping]):
            only_group = name not in in_terms and name not in required
            is_optional = (only_group and takes_new_groups) or name == self._optional_entry()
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

    def _optional_entry(self) -> str | None:
        """Name the entry's column if a row may lack it, as where people have several rows."""
        outcome, family = self.outcome, self.outcome.family
        entry = outcome.sources.get("entry")
        if not (entry and entry.is_column and isinstance(family, Survival) and family.has_episodes):
            return None
        others = [*outcome.strata_sources, *filter(None, [outcome.sources.get("offset")])]
        read = {*self.design.variables, *(name for each in others for name in each.variables)}
        return None if entry.variables[0] in read else entry.variables[0]

    def _typical(self, name: str) -> Typical | None:
        found = (self.design.typical or {}).get(name)
        if found is None or isinstance(found.value, str):
            return None
        return found if found.span[0] < found.span[1] else None

    def _cells(self, term: Term) -> list[tuple[Node, ...]]:
        """Write the factors of each of a term's columns."""
        sides = [self._side(*each) for each in term.recipe] or [[self._plain(term)]]
        # As in `Term.product_of`, a reference cell is the first.
        return list(product(*sides))[-len(term.columns) :]

    def _term(self, term: Term, means: Floats, errors: Floats, tag: str) -> Iterator[Addend]:
        """Write a term's addends. The columns and slopes of its first spline make one curve."""
        parts = [self.design.parts[number] for number, _ in term.recipe]
        curved = [(at, x) for at, part in enumerate(parts) if (x := self._spline(part))]
        if not curved:
            slopes = map(Estimate, means.tolist(), errors.tolist())
            yield from map(Addend, slopes, self._cells(term))
            return
        at, spline = curved[0]
        part = parts[at]
        others = [self._side(*each) for each in term.recipe[:at] + term.recipe[at + 1 :]]
        shape = [len(side) for side in others]
        shape.insert(at, len(part.means))
        weights = np.pad(means, (int(np.prod(shape)) - len(means), 0)).reshape(shape)
        weights = np.moveaxis(weights, at, -1).reshape(-1, len(part.means))
        # A tenth, since the columns' absolute values can add up to less than 1.
        error = float(errors.min()) / 10
        for own, cell in zip(weights, product(*others), strict=True):
            fill = _unless_noise(float(own @ part.means), float(np.abs(own).max()))
            curve = self._filled(part, spline.combined(own, error), Estimate(fill, error))
            beside = "".join(f" for {name_of(node)}" for node in cell)
            yield Addend(None, (self.step(self._label(part) + beside + tag, curve), *cell))

    def _fill(self, term: Term) -> Node:
        """Write a plain numeric term's column, with its mean in any gap."""
        column = self.inputs[name := term.variables[0]]
        if not column.may_be_missing:
            return column
        assert self.design.fills is not None
        fill = Number(self.design.fills[name], self._sds[term.columns[0]])
        return Step(column.title, Filled(column, (column,), fill))

    def _make_side(self, number: int, full: bool) -> list[Node]:
        part = self.design.parts[number]
        return self._computed(part) if part.levels is None else self._indicators(part, full)

    def _make_spline(self, part: Part) -> Pieces | None:
        return None if part.levels else self._substitution(part.expression, part.state).spline()

    def _compute(self, part: Part) -> list[Node]:
        """Write a numeric part's columns, each as a step."""
        expression, name, suffixes = part.expression, self._label(part), part.suffixes(True)
        if expression.is_column:
            return [self._column(part)]

        def named(at: int, node: Node) -> Step:
            mean, sd = part.means[at], self._sds.get(expression.label + suffixes[at], 0.0)
            # A basis has no unit, so rounding error shows even where its SD is not known.
            fill = Number(_unless_noise(mean, sd or expression.has_basis), sd)
            return self.step(name + suffixes[at], self._filled(part, node, fill))

        substitution = self._substitution(expression, part.state)
        # A polynomial's recurrence names its columns as it goes, as each refers to the last.
        if is_poly := isinstance(expression.tree, Transform) and expression.transforms == ["poly"]:
            substitution = replace(substitution, polynomial_step=named)
        columns = enumerate(substitution.columns(len(suffixes)))
        return [x if is_poly and isinstance(x, Step) else named(at, x) for at, x in columns]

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

    def _filled(self, part: Part, node: Node, fill: Constant) -> Node:
        """Give a part's column its fill value, unless its inputs are filled one by one."""
        needs = _gaps(*(self.inputs[name] for name in part.expression.variables))
        return Filled(node, needs, fill) if needs and "fills" not in part.state else node

    def _substitution(self, expression: Expression, state: dict[str, Any]) -> Substitution:
        inputs = [self.inputs[name] for name in expression.variables]
        variables: Sequence[Node] = inputs
        if fills := state.get("fills"):
            variables = [self._or_mean(each, fills[each.key]) for each in inputs]
        polynomial_step = partial(self._polynomial_step, () if fills else _gaps(*inputs))
        label_step = partial(self._label_step, expression)
        return Substitution(expression, state, variables, polynomial_step, label_step)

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
        (subject,) = self._substitution(expression, part.state).columns(1)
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
