"""A Bambi model's terms, in the words of pmshrink's formulas."""

from dataclasses import dataclass, replace
from enum import IntEnum
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from pmshrink.data.formula.syntax import Names, spelt
from pmshrink.data.tables.columns import holds_numbers, is_categorical

_FACTORS = ("C", "S", "T")
_SCALES = ("center", "scale", "standardize")
OWN_CANDIDATES = (
    'Give the candidate terms yourself, as in formula="~ z + cr(x, df=5)": the reference keeps '
    "all of Bambi's. Or make the term a column of the table, and fit that."
)
AS_A_COLUMN = "Make what has the slopes a column of the table, and fit that."


class Detail(IntEnum):
    """How much of a spline is spelt out. Less gives a shorter name, and hides the extremes."""

    AS_WRITTEN, KNOTS, BOUNDS = range(3)


@dataclass(frozen=True)
class Translator:
    """Writes Bambi's terms as pmshrink's formulas do.

    It reads the trees of Bambi's parser, as the terms' names have lost their brackets and
    backticks.
    """

    #: The rows that Bambi fitted.
    table: pd.DataFrame
    detail: Detail = Detail.AS_WRITTEN
    #: Whether `scale` and `center` keep Bambi's numbers, as an outcome's units must in any fold.
    fixes_scales: bool = False
    #: The names of the components with group slopes, whose units must stay Bambi's likewise.
    sloped: frozenset[str] = frozenset()

    def term(self, term: Any) -> str:
        try:
            return ":".join(self._factor(each) for each in term.term.components)
        except ValueError as error:
            raise ValueError(
                f"Bambi's term {term.name} can't be a candidate. {error} {OWN_CANDIDATES}"
            ) from None

    def whole(self, component: Any) -> str:
        """Write a component's column or call, without any C(...) around it."""
        if not hasattr(component, "call"):
            return spelt(component.name)
        call = component.call
        return self._code(call.args[0] if call.callee in _FACTORS else call, component.env)

    def sum_of(self, nodes: list[Any], env: Any) -> str:
        """Write one column or call that adds up these nodes of a tree."""
        code = " + ".join(self._code(node, env) for node in nodes)
        return f"I({code})" if len(nodes) > 1 or hasattr(nodes[0], "symbol") else code

    def group_terms(self, terms: list[Any]) -> list[str]:
        """Write group terms, with one bracket for each grouping. Bambi's are all independent."""
        by_grouping: dict[tuple[str, ...], list[Any]] = {}
        for term in terms:
            by_grouping.setdefault(self.group_columns(term), []).append(term)
        written = []
        for columns, own in by_grouping.items():
            slopes = [self._slope(term) for term in own if term.kind != "intercept"]
            effects = " + ".join(["1" if len(slopes) < len(own) else "0", *slopes])
            written.append(f"({effects} || {':'.join(map(spelt, columns))})")
        return written

    def group_columns(self, term: Any) -> tuple[str, ...]:
        names = Names(self.table.columns, None)
        codes = [self.whole(each) for each in term.term.factor.components]
        columns = tuple(filter(None, (names.column(names.hide(code)) for code in codes)))
        if len(columns) < len(codes):
            raise ValueError(
                f"The groups of ({term.name}) are computed. Make them a column of the table, and "
                "fit that."
            )
        return columns

    def _slope(self, term: Any) -> str:
        try:
            return ":".join(self._factor(each) for each in term.term.expr.components)
        except ValueError as error:
            raise ValueError(f"({term.name}) can't be read. {error} {AS_A_COLUMN}") from None

    def _factor(self, component: Any) -> str:
        writer = replace(self, fixes_scales=True) if component.name in self.sloped else self
        code, call = writer.whole(component), getattr(component, "call", None)
        if component.kind == "categoric":
            if call is None:
                column = self.table[component.name]
                if is_categorical(column) or not holds_numbers(column):
                    return code
            # The level that Bambi codes as zeros, if it is not the first.
            zeros = np.flatnonzero(~component.contrast_matrix.matrix[1:].any(axis=1))
            options = [f"reference={_literal(component.levels[at + 1])}" for at in zeros]
            code = f"C({', '.join([code, *options])})"
        elif call is None:
            return code
        names = Names(self.table.columns, None)
        return names.factor(names.hide(code)).expression.label

    def _code(self, node: Any, env: Any) -> str:
        if hasattr(node, "callee"):
            return self._call(node, env)
        if hasattr(node, "symbol"):
            sides = [
                f"({self._code(side, env)})" if hasattr(side, "symbol") else self._code(side, env)
                for side in node.args
            ]
            return f" {node.symbol} ".join(sides) if len(sides) > 1 else node.symbol + sides[0]
        if hasattr(node, "name") and node.name in self.table.columns:
            return spelt(node.name)
        value = node.eval(self.table, env)
        if np.size(value) >= len(self.table):
            raise ValueError(f"{node} is not a column of the table.")
        return _literal(value)

    def _call(self, call: Any, env: Any) -> str:
        if call.callee == "bs":
            return self._spline(call, env)
        if call.callee in ("B", "binary"):
            x, *success = call.args + list(call.kwargs.values())
            value = success[0].eval(self.table, env) if success else min(x.eval(self.table, env))
            return f"I(({self._code(x, env)}) == {_literal(value)})"
        if self.fixes_scales and call.callee in _SCALES and (learnt := call.stateful_transform):
            x = call.args[0] if call.args else call.kwargs["x"]
            mean, sd = _literal(learnt.mean), _literal(getattr(learnt, "std", 1))
            return f"I((({self._code(x, env)}) - {mean}) / {sd})"
        if call.callee == "hsgp":
            raise ValueError("A submodel has no Gaussian process.")
        arguments = [self._code(node, env) for node in call.args]
        arguments += [f"{name}={self._code(node, env)}" for name, node in call.kwargs.items()]
        return f"{call.callee}({', '.join(arguments)})"

    def _spline(self, call: Any, env: Any) -> str:
        nodes = signature(call.stateful_transform).bind(*call.args, **call.kwargs).arguments
        options = {name: node.eval(self.table, env) for name, node in nodes.items()}
        options = {
            name.replace("intercept", "include_intercept"): value
            for name, value in options.items()
            if value is not None
        }
        x = np.asarray(options.pop("x"), float)
        bounds = {"lower_bound": x.min(), "upper_bound": x.max()}
        if self.detail >= Detail.KNOTS and "knots" not in options:
            # Bambi takes plain quantiles, whatever the ties and weights.
            count = options["df"] - options.get("degree", 3) - options.get("include_intercept", 0)
            options["knots"] = np.quantile(x, np.linspace(0, 1, count + 2)[1:-1])
        if "knots" in options:
            low, high = (options.get(name, end) for name, end in bounds.items())
            options["knots"] = [knot for knot in options["knots"] if low < knot < high]
            options.pop("df", None)
        if self.detail >= Detail.BOUNDS:
            options |= {name: options.get(name, end) for name, end in bounds.items()}
        arguments = [f"{name}={_literal(value)}" for name, value in options.items()]
        return f"bs({', '.join([self._code(nodes['x'], env), *arguments])})"


def _literal(value: Any) -> str:
    plain = np.asarray(value).tolist()
    return f"({plain!r})" if isinstance(plain, int | float) and plain < 0 else repr(plain)
