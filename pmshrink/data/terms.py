"""Terms: their names, their lower-order terms and how their factors are coded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import prod
from typing import Self

import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.memory import require_memory
from pmshrink.data.formula.degrees import degrees_of
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.parsing import Written
from pmshrink.data.formula.syntax import Factor, quoted
from pmshrink.data.parts import Part
from pmshrink.data.tables.columns import has_number_type, holds_numbers, is_categorical


@dataclass(frozen=True, slots=True)
class Term:
    """What a user would name: a numeric column, a whole factor, a spline, an interaction."""

    name: str
    #: The term's coefficients' names: unique in the design, and never "Intercept".
    columns: tuple[str, ...]
    #: The table's columns that it reads.
    variables: tuple[str, ...]
    #: The names of its lower-order terms that are in the design.
    parents: tuple[str, ...] = ()
    #: The parts that it multiplies, by number, each with whether it keeps its reference level.
    #: Empty for a numeric column that is used as it stands.
    recipe: tuple[tuple[int, bool], ...] = field(default=(), repr=False)

    @classmethod
    def column(cls, name: str) -> Self:
        return cls(name, (name,), (name,))

    def product_of(self, sides: Iterable[Floats]) -> Floats:
        """Multiply the columns of the recipe's parts into the term's own columns."""
        cells, *others = sides
        for side in others:
            width = cells.shape[1] * side.shape[1]
            cells = (cells[:, :, None] * side[:, None, :]).reshape(len(cells), width)
        # A term with a reference cell has one column fewer than cells.
        return cells[:, -len(self.columns) :]


def build_terms(
    written: Sequence[Written], frame: pd.DataFrame, mass: Floats, notes: list[str]
) -> tuple[list[Term], dict[int, Part]]:
    """Learn the terms of a formula from a table, with the numbered parts that they multiply."""
    typed = {name for name, dtype in frame.dtypes.items() if has_number_type(dtype)}
    builder = _Builder(written, frame, mass, notes)
    terms = []
    for factors in written:
        name = factors[0]
        if len(factors) == 1 and isinstance(name, str) and (name in typed or is_plain(frame[name])):
            terms.append(Term.column(name))
        else:
            terms.append(builder.term(factors))
    terms = _with_unique_names(terms)
    if builder.parts:
        terms = _with_parents(terms, written, builder.borrowed)
    return terms, builder.parts


def is_plain(column: pd.Series) -> bool:
    """Tell whether a column is used as the numbers that it holds, and not as a factor."""
    return not is_categorical(column) and holds_numbers(column)


def _quantities(factor: str | Factor) -> Collection[str]:
    """Name the columns that a factor of a term computes with. `C(x)` takes its column as codes."""
    if isinstance(factor, str):
        return (factor,)
    return () if factor.declared and factor.expression.is_column else factor.expression.quantities


class _Builder:
    def __init__(
        self, written: Sequence[Written], frame: pd.DataFrame, mass: Floats, notes: list[str]
    ) -> None:
        self.frame, self.mass, self.notes = frame, mass, notes
        #: The products that the design spans so far. None stands for a term of its own; `x:g`
        #: spans `x` too, as its columns add up to it.
        self.spanned: dict[frozenset, Written | None] = {frozenset(f): None for f in [(), *written]}
        #: By term, the earlier ones whose columns add up to what its reference levels lack.
        self.borrowed: dict[Written, list[Written]] = {}
        self.numbers: dict[str | Factor, int] = {}
        self.parts: dict[int, Part] = {}
        self.quantities = {name for term in written for f in term for name in _quantities(f)}

    def term(self, factors: Written) -> Term:
        numbers = [self._number(factor) for factor in factors]
        parts = [self.parts[number] for number in numbers]
        # As in R: a factor loses its reference level where the term without it stands in.
        full = [
            part.levels is not None and frozenset(factors) - {factor} not in self.spanned
            for factor, part in zip(factors, parts, strict=True)
        ]
        labels = [part.expression.label for part in parts]
        if len(parts) > 1:
            labels = [
                quoted(f) if isinstance(f, str) and ":" in f else label
                for f, label in zip(factors, labels, strict=True)
            ]
        name = ":".join(labels)
        sides = [
            [label + suffix for suffix in part.suffixes(keep)]
            for label, part, keep in zip(labels, parts, full, strict=True)
        ]
        if (width := prod(map(len, sides))) > 1000:
            require_memory(width * len(self.frame), f"The term {name}", "Merge some levels.")
        columns = [":".join(cell) for cell in product(*sides)]
        levelled = {f: part for f, part in zip(factors, parts, strict=True) if part.levels}
        whole = frozenset(factors)
        needed = [
            whole - {f} for f, keep in zip(factors, full, strict=True) if f in levelled and not keep
        ]
        cells = prod(len(part.means) for part in levelled.values())
        rest = whole.difference(levelled)
        if not needed and 1 < cells == width and rest in self.spanned:
            del columns[0]  # the cells add up to what is there already, so one is the reference
            needed = [rest]
        self.borrowed[factors] = [term for key in needed if (term := self.spanned[key])]
        for count in range(1, len(levelled) + 1):
            for summed in combinations(levelled, count):
                self.spanned.setdefault(whole.difference(summed), factors)
        variables = dict.fromkeys(v for part in parts for v in part.expression.variables)
        recipe = tuple(zip(numbers, full, strict=True))
        return Term(name, tuple(columns), tuple(variables), (), recipe)

    def _number(self, written: str | Factor) -> int:
        if written not in self.numbers:
            factor = Factor(Expression.column(written)) if isinstance(written, str) else written
            self.numbers[written] = number = len(self.parts)
            self.parts[number] = Part.learn(
                factor, self.frame, self.mass, self.notes, self.quantities
            )
        return self.numbers[written]


def _with_unique_names(terms: list[Term]) -> list[Term]:
    """Put backticks round a column called `Intercept`, or `a:b` beside the interaction."""
    names = Counter(term.name for term in terms)
    columns = Counter(column for term in terms for column in term.columns)
    columns["Intercept"] += 1

    def claim(name: str, taken: Counter[str]) -> str:
        while taken[name] > 1:
            taken[name] -= 1
            name = quoted(name)
            taken[name] += 1
        return name

    # Those named after a column of the table give way first.
    for at in sorted(range(len(terms)), key=lambda at: terms[at].variables != (terms[at].name,)):
        term = terms[at]
        if names[term.name] > 1 or any(columns[column] > 1 for column in term.columns):
            unique = tuple(claim(column, columns) for column in term.columns)
            terms[at] = replace(term, name=claim(term.name, names), columns=unique)
    return terms


def _with_parents(
    terms: list[Term], written: Sequence[Written], borrowed: Mapping[Written, list[Written]]
) -> list[Term]:
    """Give each term its lower-order terms: `x` and `z` for `x:z`, and `x:g` for `I(x**2):g`."""
    degrees = [sum(map(degrees_of, factors), Counter()) for factors in written]
    with_degrees = defaultdict(list)
    for at, found in enumerate(degrees):
        with_degrees[frozenset(found.items())].append(at)
    position = {factors: at for at, factors in enumerate(written)}
    for at, found in enumerate(degrees):
        if found.total() > 1:
            parents = {position[term] for term in borrowed[written[at]]}
            if prod(power + 1 for power in found.values()) > len(terms):
                parents.update(other for other, lower in enumerate(degrees) if lower < found)
            else:
                for powers in list(product(*(range(power + 1) for power in found.values())))[:-1]:
                    key = frozenset(pair for pair in zip(found, powers, strict=True) if pair[1])
                    parents.update(with_degrees.get(key, ()))
            terms[at] = replace(terms[at], parents=tuple(terms[p].name for p in sorted(parents)))
    return terms
