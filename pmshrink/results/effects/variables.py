"""Made-up rows: some variables at chosen values, and the others at typical ones."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.options import one_or_many, suggestion
from pmshrink._base.text import listed
from pmshrink.data import Design
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.labels import match_labels
from pmshrink.data.typical import Typical, Value
from pmshrink.families import Family
from pmshrink.results.report.label_keys import PACKAGE
from pmshrink.results.report.labels import Labels

#: Some variables' values.
type Setting = dict[str, Value]
#: Gives the typical values of some variables, and leaves out any that it doesn't know.
type Lookup = Callable[[Sequence[str]], Mapping[str, Typical]]

#: The limit on a table of effects, each row of which costs a pass over the draws.
MOST_ROWS = 2000


class NoTypicalError(ValueError):
    """The error of a loaded submodel whose file holds no typical values."""


class Variables:
    """The table's columns that a design reads, and their typical values.

    Those come from `lookup`, or else from the design. Errors name the user's `option`.
    """

    def __init__(self, design: Design, lookup: Lookup | None = None) -> None:
        self.design, self.lookup = design, lookup
        #: The variables that make any strata, and those that a risk reads beside the design's.
        self.of_strata: set[str] = set()
        self.of_risks: list[str] = []

    def is_label(self, name: str) -> bool:
        """Tell whether a user's values of a variable are labels, and not numbers."""
        return name in self.design.factors or name in self.design.text_variables

    def require_ratio(self, changed: Iterable[str]) -> None:
        """Refuse to change variables whose effect is not all in the linear predictor."""

    def family_for(self, family: Family, rows: Sequence[Setting], at: Setting) -> Family:
        """Prepare a family to predict these rows."""
        return family

    def no_typical(self, names: Sequence[str], instead: str) -> ValueError:
        """Make the error for variables without typical values, which advises `instead`."""
        return NoTypicalError(
            f"This needs typical values of {listed(names, 10)}, which a submodel's file "
            f"doesn't hold. {f'Give values with {instead}, or select' if instead else 'Select'} "
            "it again from its fit."
        )

    def name(self, name: Any, option: str, others: Iterable[str] = ()) -> str:
        """Read a variable's name. `others` are further words that the user may have meant."""
        design = self.design
        if isinstance(name, bool) or not isinstance(name, str | int | np.integer):
            raise TypeError(f"{option} must name a variable, not {name!r}.")
        if (name := str(name)) in self.readers:
            return name
        if any(name in (*block.grouping_names, *block.variables) for block in design.blocks):
            raise ValueError(
                f"{option} names the group {name!r}, but effects are those in an average group. "
                "plot_group_effects shows the groups' own, and predict gives one group's rows."
            )
        terms = [term for term in design.terms if name == term.name or name in term.columns]
        hint = f" It uses {listed(self.readers, 10) or 'none'}."
        if terms:
            hint = f" Name the table's column: {listed(terms[0].variables)}."
        elif len(name) > 1:  # one letter is close to too much
            hint += suggestion(name, [*self.readers, *others])
        raise ValueError(f"{option} names {name!r}, which is not a variable of this model.{hint}")

    def value(self, name: str, value: Any, option: str) -> Value:
        """Read a user's value of a variable, as a number or as one of its levels."""
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise ValueError(f"{option} must give {name!r} single values, not {value!r}.")
        known = self._known([name]).get(name)
        if self.is_label(name):
            if known is None:
                return label_of(value)
            levels, part = list(map(str, known.levels)), self.design.factors.get(name)
            (at,) = match_labels(part.labels_of([value]) if part else [label_of(value)], levels)
            if at < 0:
                raise ValueError(
                    f"{option} gives {name!r} the value {value!r}, which is not among its levels: "
                    f"{listed(levels, 10)}."
                )
            return levels[at]
        if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
            raise ValueError(f"{option} must give {name!r} finite numbers, not {value!r}.")
        return float(value)

    def values(self, name: str, values: Any, option: str) -> list[Value]:
        values = np.atleast_1d(values) if isinstance(values, np.ndarray) else values
        given = list(islice(one_or_many(values), MOST_ROWS + 1))
        if len(given) > MOST_ROWS:
            raise ValueError(f"{option} gives too many values: the limit is {MOST_ROWS:,}.")
        found = [self.value(name, value, option) for value in given]
        if not found:
            raise ValueError(f"{option} gives {name!r} no values.")
        self._warn_if_far(name, found)
        return found

    def setting(self, at: Any) -> Setting:
        """Read the option `at`."""
        if not isinstance(at, Mapping | pd.Series | None):
            raise TypeError(f'at must be a mapping such as {{"age": 60}}, not {at!r}.')
        named = {self.name(name, "at"): value for name, value in ({} if at is None else at).items()}
        return {name: self.values(name, [value], "at")[0] for name, value in named.items()}

    def strata(self, by: Any, beside: Iterable[str]) -> list[Setting]:
        """Read the option `by`: a variable's levels or quartiles, or the values that it gives."""
        if by is None:
            return [{}]
        if isinstance(by, Mapping) and len(by) != 1:
            raise ValueError(f'by takes one variable, as in by={{"age": [50, 70]}}, not {by!r}.')
        name = self.name(next(iter(by)) if isinstance(by, Mapping) else by, "by")
        if name in beside:
            raise ValueError(f"by must name a second variable, not {name!r} itself.")
        if isinstance(by, Mapping):
            values = self.values(name, next(iter(by.values())), "by")
        else:
            typical = self.typical(name, f"by={{{name!r}: [...]}}")
            values = [*typical.levels] or sorted([typical.value, *typical.quartiles])
        return [{name: value} for value in dict.fromkeys(values)]

    def typical(self, name: str, instead: str = "") -> Typical:
        """Get a variable's typical values. If it has none, the error advises `instead`."""
        if (found := self._known([name]).get(name)) is None:
            raise self.no_typical([name], instead)
        return found

    def held(self, names: Iterable[str], given: Setting) -> Setting:
        """Set these variables to their given values, or else to typical ones."""
        names = list(names)
        known = self._known([name for name in names if name not in given])
        if unknown := [name for name in names if name not in given and name not in known]:
            raise self.no_typical(unknown, f"at={{{unknown[0]!r}: ...}}")
        return {name: given[name] if name in given else known[name].value for name in names}

    def terms_of(self, names: Iterable[str]) -> list[int]:
        """Find the positions of the terms that use any of these variables."""
        return sorted({term for name in names for term in self.readers[name]})

    def partners(self, name: str) -> list[str]:
        """List the variables that share a term with this one, and so change its effect."""
        terms = [self.design.terms[at] for at in self.readers[name]]
        return list(dict.fromkeys(v for term in terms for v in term.variables if v != name))

    def matrix(self, terms: Sequence[int], rows: Sequence[Setting], at: Setting) -> Floats:
        """Compute these terms' columns, for the table that `frame` makes."""
        design = self.design.restrict(terms)
        return design.matrix(self.frame(design.variables, rows, at))

    def frame(self, names: Sequence[str], rows: Sequence[Setting], at: Setting) -> pd.DataFrame:
        """Make a table of these variables. What a row doesn't set is as in `at`, or typical."""
        held = self.held([name for name in names if not all(name in row for row in rows)], at)
        cells = [[row.get(name, held.get(name)) for name in names] for row in rows]
        table = np.array(cells, object).reshape(len(rows), len(names))
        is_label = np.array([name in self._read_as_labels for name in names], bool)
        index = pd.Index(names)
        numbers = np.vectorize(_as_number, [float])(table[:, ~is_label])
        frame = pd.DataFrame(numbers, columns=index[~is_label])
        return frame.join(pd.DataFrame(table[:, is_label], columns=index[is_label], dtype=object))

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        """By variable, the positions of the terms that use it."""
        found: dict[str, list[int]] = {}
        for at, term in enumerate(self.design.terms):
            for name in term.variables:
                found.setdefault(name, []).append(at)
        return found

    @cached_property
    def _read_as_labels(self) -> set[str]:
        """The text variables, and codes that nothing computes with, as a float may lose digits."""
        design = self.design
        computed = {
            name
            for part in design.parts.values()
            if part.levels is None or not part.expression.is_column
            for name in part.expression.variables
        }
        return (design.factors.keys() - computed - set(design.plain[0])) | design.text_variables

    def _known(self, names: Sequence[str]) -> dict[str, Typical]:
        design = self.design
        others = [name for name in names if name not in design.factors]
        stored = self.lookup(others) if self.lookup and others else design.typical or {}
        found = {name: stored[name] for name in others if name in stored}
        for name in design.text_variables.intersection(found):
            expressions = [part.expression for part in design.parts.values()]
            compared = [x for e in expressions if e.text == (name,) for x in e.compared_labels]
            levels = tuple(dict.fromkeys([*found[name].levels, *compared]))
            found[name] = Typical(found[name].value or (*levels, "other")[0], levels or ("other",))
        for name in design.factors.keys() & names:
            part = design.factors[name]
            assert part.levels is not None
            found[name] = Typical(part.levels[int(np.argmax(part.means))], part.levels)
        return found

    def _warn_if_far(self, name: str, values: Sequence[Value]) -> None:
        known = self._known([name]).get(name)
        if known is None or isinstance(values[0], str):
            return
        (low, high), (least, most) = known.span, known.plausible
        if far := [x for x in map(float, values) if not least <= x <= most]:
            warnings.warn(
                f"{name!r} = {far[0]:g} is far outside {low:g} to {high:g}, where nearly all "
                "training rows lie. The result rests on the model's form, not on data.",
                skip_file_prefixes=(PACKAGE,),
            )


def require_few_rows(count: int) -> None:
    """Refuse a table of effects that would have more than `MOST_ROWS` rows."""
    if count > MOST_ROWS:
        raise ValueError(
            f"That is {count:,} combinations of values, and the limit is {MOST_ROWS:,}. Name fewer."
        )


def shown_value(name: str, value: Value, labels: Labels) -> str:
    """Write a variable's value for a reader: by its label, or without rounding error."""
    return labels.level(name, value if isinstance(value, str) else float(f"{value:.12g}"))


def shown_setting(setting: Setting, labels: Labels) -> str:
    """Write a setting for a reader, as in "age = 50, sex = f"."""
    return ", ".join(
        f"{labels.variable(n)} = {shown_value(n, x, labels)}" for n, x in setting.items()
    )


def _as_number(value: Value) -> float:
    """A factor's level may be a number to another term."""
    return float(value == "True") if value in ("True", "False") else float(value)
