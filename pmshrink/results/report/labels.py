"""Readable names for variables, levels, terms and coefficients, from a user's `labels=`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from pmshrink.data import Design, Outcome, Term
from pmshrink.data.formula.syntax import renamed
from pmshrink.data.parts import Part
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import match_labels
from pmshrink.families.predictors import Label

#: Text by the name of a variable, a term or a coefficient, or by a pair (variable, level).
type LabelMap = Mapping[Any, str] | None

_TIMES = " \N{MULTIPLICATION SIGN} "
_EXAMPLE = '{"age": "Age (years)", "sex": "Sex", ("sex", "f"): "female"}'


class Labels:
    """Gives the readable form of each name, which still needs escaping.

    Without `labels`, every name stays as it is. Keys that a model lacks are ignored, so that one
    mapping serves a fit and all its submodels.
    """

    def __init__(self, labels: LabelMap, design: Design | None = None) -> None:
        if not isinstance(labels, Mapping | None):
            raise TypeError(
                f"labels must be a mapping such as {_EXAMPLE}, not {type(labels).__name__}."
            )
        self.given = labels is not None
        self._design = design if self.given else None
        self._names: dict[str, str] = {}
        self._levels: dict[str, dict[str, str]] = defaultdict(dict)
        self._known_cells: dict[str, list[str]] = {}
        for key, text in (labels or {}).items():
            if not isinstance(text, str) or (isinstance(key, tuple) and len(key) != 2):
                raise TypeError(
                    f"labels has {key!r}: {text!r}. Give text for a name, or for a pair of a "
                    f"variable and its level, as in {_EXAMPLE}."
                )
            if isinstance(key, tuple):
                self._levels[str(key[0])][label_of(key[1])] = text
            else:
                self._names[str(key)] = text

    def variable(self, name: object) -> str:
        """Name a column of the table, the outcome or a group term."""
        return self._names.get(str(name), str(name))

    def level(self, variable: object, level: object) -> str:
        """Name a factor's level, a group, or an outcome's class."""
        own = self._levels.get(str(variable), {})
        (at,) = match_labels([label_of(level)], list(own)) if own else (-1,)
        return label_of(level) if at < 0 else [*own.values()][at]

    def classes(self, outcome: str, classes: Sequence[Label]) -> list[Label]:
        """Name an outcome's classes for an index. Without labels, numbers stay numbers."""
        return [self.level(outcome, each) if self.given else each for each in classes]

    def predictors(self, outcome: Outcome) -> list[Label]:
        """Name the classes or causes that have a linear predictor each, for an index."""
        return self.classes(labelled_column(outcome), outcome.family.axis.labels)

    def predicted(self, outcome: Outcome) -> str:
        """Name what a model predicts, such as "Disease = present"."""
        name = self.variable(column := predicted_column(outcome))
        if column == outcome.predicted:
            return name
        return f"{name} = {self.level(column, outcome.event)}"

    def term(self, name: str) -> str:
        """Name a term. In one that the design lacks, only the variables are renamed."""
        if name in self._names or not self.given:
            return self.variable(name)
        if (term := self._terms.get(name)) is None:
            return renamed(name, self._names)
        if not term.recipe:
            return self.variable(term.variables[0])
        return _TIMES.join(self._part(part) for part, _ in self._parts(term))

    def column(self, name: str) -> str:
        """Name a coefficient, such as "Oedema: 0.5 vs 0" for `C(edema)[T.0.5]`."""
        if name in self._names or name not in self._owners:
            return self.variable(name)
        term = self._owners[name]
        if not term.recipe or (len(term.columns) == 1 and term.name == name):
            return self.term(term.name)
        return self._cells(term)[term.columns.index(name)]

    def terms(self, names: Iterable[str]) -> list[str]:
        return [self.term(name) for name in names]

    def columns(self, names: Iterable[str]) -> list[str]:
        return [self.column(name) for name in names]

    @cached_property
    def _terms(self) -> dict[str, Term]:
        return {term.name: term for term in self._design.terms} if self._design else {}

    @cached_property
    def _owners(self) -> dict[str, Term]:
        return {column: term for term in self._terms.values() for column in term.columns}

    def _parts(self, term: Term) -> list[tuple[Part, bool]]:
        assert self._design is not None
        return [(self._design.parts[number], full) for number, full in term.recipe]

    def _part(self, part: Part) -> str:
        expression = part.expression
        if expression.label in self._names:
            return self._names[expression.label]
        if expression.is_column:
            return self.variable(expression.variables[0])
        return renamed(expression.label, self._names)

    def _cells(self, term: Term) -> list[str]:
        if term.name not in self._known_cells:
            sides = [self._side(part, full) for part, full in self._parts(term)]
            if len(sides) > 1 and term.name in self._names:
                cells = [f"{self._names[term.name]} ({', '.join(c)})" for c in product(*sides)]
            else:
                cells = [_TIMES.join(cell) for cell in product(*sides)]
            # As in `Term.product_of`, a reference cell is the first.
            self._known_cells[term.name] = cells[-len(term.columns) :]
        return self._known_cells[term.name]

    def _side(self, part: Part, full: bool) -> list[str]:
        name, expression = self._part(part), part.expression
        if part.levels is None:
            return [name + suffix for suffix in part.suffixes(full)]
        key = expression.variables[0] if expression.is_column else expression.label
        levels = [self.level(key, level) for level in part.levels]
        if full or len(levels) == 1:
            return [f"{name}: {level}" for level in levels]
        return [f"{name}: {level} vs {levels[0]}" for level in levels[1:]]


NO_LABELS = Labels(None)


def labelled_column(outcome: Outcome) -> str:
    """Give the name of the column that holds an outcome's classes or causes."""
    if "cause" in outcome.sources:
        return outcome.sources["cause"].label
    return predicted_column(outcome) if outcome.family.axis.is_separate else outcome.name


def predicted_column(outcome: Outcome) -> str:
    """Give the name of the outcome's column; for survival, that of the status."""
    return outcome.predicted.removesuffix(f" = {outcome.event}")
