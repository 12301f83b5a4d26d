"""The values of an expression's tree in many rows, found node by node and never by `eval`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.data.formula import tree
from pmshrink.data.formula.transforms import STATEFUL, Memory


@dataclass
class Interpreter:
    """Computes nodes from the expression's columns. With `weights`, its transforms also learn."""

    columns: Sequence[np.ndarray]
    user_functions: Mapping[str, Callable[..., Any]]
    state: dict[str, Any]
    weights: Floats | None = None
    #: A node can have several parents, as `x` has in `0 < x < 1`, and is computed once.
    _values: dict[tree.Node, Any] = field(default_factory=dict)

    def value(self, node: tree.Node) -> Any:
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def options(self, named: Iterable[tuple[str, tree.Node]]) -> dict[str, Any]:
        return {name: self.value(node) for name, node in named}

    def _training(self, node: tree.Node) -> tuple[Floats, Floats]:
        assert self.weights is not None
        return _numbers(self.value(node))[self.weights > 0], self.weights[self.weights > 0]

    def _compute(self, node: tree.Node) -> Any:
        match node:
            case tree.Constant(value):
                return value
            case tree.Column(position):
                return self.columns[position].copy()  # a user's function may write to it
            case tree.Call(function, arguments):
                return _apply(function, [self.value(each) for each in arguments])
            case tree.Transform(function, argument, options, key):
                if (x := _numbers(self.value(argument))).ndim != 1:
                    raise ValueError(f"the first argument of {function} must be one column")
                if not np.isfinite(x).all():
                    return x  # `Expression.evaluate` names the row
                training = None if self.weights is None else self._training
                memory = Memory(self.state.setdefault(key, {}), training)
                defined = STATEFUL[function](memory, argument, **self.options(options))
                return _numbers(self.value(defined))
            case tree.Spline(argument, basis, inside=inside):
                columns = basis(_numbers(self.value(argument)))
                return np.where(self.value(inside)[:, None], columns, 0) if inside else columns
            case tree.UserCall(function, arguments, options):
                values = [_as_series(self.value(each)) for each in arguments]
                return np.asarray(self.user_functions[function](*values, **self.options(options)))


def _apply(function: str, values: list[Any]) -> Any:
    if function in tree.NUMERIC:
        return tree.NUMERIC[function](*map(_numbers, values))
    if function == "list":
        return values
    if function == "columns":
        return np.column_stack(values)
    if function == "where":
        return np.where(*values)
    left, right = (values[0], values[1:]) if function == "isin" else values
    if _are_numbers(left) != _are_numbers(right):
        raise TypeError("it compares text with a number")
    return np.isin(left, right) if function == "isin" else tree.COMPARISONS[function](left, right)


def _are_numbers(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "fiub"


def _numbers(values: Any) -> Floats:
    """Convert values to floats, so that `(a > 0) + (b > 0)` counts to 2."""
    if not _are_numbers(values):
        raise TypeError("it needs numbers")
    return np.asarray(values, float)


def _as_series(value: Any) -> Any:
    return pd.Series(value) if isinstance(value, np.ndarray) and value.ndim == 1 else value
