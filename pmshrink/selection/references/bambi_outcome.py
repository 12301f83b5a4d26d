"""A Bambi model's outcome, weights, trials and offset, with the values that Bambi computed.

Each is named by an expression where one gives those values, so that new rows can be read too.
"""

from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats
from pmshrink.data.formula.syntax import spelt
from pmshrink.data.outcome import named_sources
from pmshrink.selection.references.bambi_terms import Translator


class BambiOutcome:
    """The arguments that make a dataset of the model's rows, but for the formula's terms."""

    def __init__(self, model: Any, offsets: list[Any], fitted: Bools) -> None:
        #: A copy of the model's table, with a column for whatever no expression gives.
        self.table, self._fitted = model.data.copy(), fitted
        self._translator = Translator(model.data[fitted], fixes_scales=True)
        self.options: dict[str, Any] = {"offset": self._offset(offsets)}
        #: What stands before the ~, and Bambi's name for it if that differs.
        self.code, self.name = self._outcome(model.response_term, model.family.name)
        if not fitted.all():
            # Other candidates may have no gap in a row that Bambi dropped.
            for name in self.table.columns.intersection(list(model.response_term.term.var_names)):
                self.table[name] = self.table[name].where(fitted)

    def _outcome(self, response: Any, family: str) -> tuple[str, str | None]:
        component, translator = response.term.components[0], self._translator
        if family in ("cumulative", "categorical"):
            return self._classes(response, ordered=family == "cumulative"), None
        if family == "bernoulli" and response.categorical:
            if len(component.levels) > 2:
                return f"I({translator.whole(component)} == {response.success!r})", None
            self.options["event"] = response.success
            return translator.whole(component), None
        if not hasattr(component, "call") or response.categorical:
            return translator.whole(component), None
        node, values = component.call, np.asarray(response.term.data, float)
        if response.is_weighted or family == "binomial":
            names = ("x", "weights") if response.is_weighted else ("successes", "trials")
            given = dict(zip(names, node.args, strict=False)) | node.kwargs
            node, second = (given[name] for name in names)
            values, others = values.T
            self.options[names[1]] = self._companion([second], component.env, others)
            if response.is_weighted:
                # Bambi multiplies the log-likelihood, and doesn't say that rows are copies.
                self.options["weight_type"] = "likelihood"
        code = self._expression([node], component.env, values) or self._column(str(node), values)
        return code, str(node) if getattr(node, "stateful_transform", None) else None

    def _classes(self, response: Any, ordered: bool) -> str:
        component, codes = response.term.components[0], np.full(len(self.table), -1)
        codes[self._fitted] = response.data
        column = pd.Categorical.from_codes(codes, component.levels, ordered=ordered)
        code = self._translator.whole(component)
        name = next((name for name in self.table.columns if spelt(str(name)) == code), None)
        self.table[name := self._new_name(response.name) if name is None else name] = column
        return spelt(str(name))

    def _offset(self, terms: list[Any]) -> str | float | None:
        if not terms:
            return None
        components = [term.term.components[0] for term in terms]
        nodes = [[*each.call.args, *each.call.kwargs.values()][0] for each in components]
        values = np.sum([np.ravel(term.data) for term in terms], axis=0, dtype=float)
        return self._companion(nodes, components[0].env, values) or None

    def _companion(self, nodes: list[Any], env: Any, values: Floats) -> str | float:
        """Make the option for weights, trials or an offset that is the sum of these nodes."""
        if code := self._expression(nodes, env, values):
            return code
        if np.ptp(values) == 0:
            return float(values[0])
        return self._column(" + ".join(map(str, nodes)), values)

    def _expression(self, nodes: list[Any], env: Any, values: Floats) -> str | None:
        """Write the sum of these nodes as an expression, unless ours would give other values."""
        table = self._translator.table
        try:
            code = self._translator.sum_of(nodes, env)
            ours = named_sources({"y": code}, table, None)["y"].series(table).to_numpy(float)
        except ValueError:  # such as a function of the user's own
            return None
        # Bambi computes in single precision where the table has it.
        return code if np.allclose(ours, values, atol=1e-6 * np.abs(values).max()) else None

    def _column(self, text: str, values: Floats) -> str:
        column = np.full(len(self.table), np.nan)
        column[self._fitted] = values
        self.table[name := self._new_name(text)] = column
        return spelt(name)

    def _new_name(self, text: str) -> str:
        while text in self.table.columns:
            text += "_"
        return text
