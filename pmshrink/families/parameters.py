"""A family's own parameters, such as `sigma`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats, Ints

#: Values by parameter name: draws, a single value, or tensors. They broadcast against `eta`.
type Named = Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    #: Given a name, and `Model`'s `sigma_scale` beside the family's `graph_data`, adds it to the
    #: enclosing PyMC model, with one free variable, and returns it.
    add_prior: Callable[[str, Named], Any]
    #: That free variable's unconstrained value, from the parameter's.
    unconstrained: Callable[[Any], Any] = np.log
    #: Whether it scales with the outcome.
    in_outcome_units: bool = False
    #: Where a rough first fit holds it. None lets that fit estimate it.
    typical: float | None = None
    #: Whether it has a last axis of its own, which doesn't broadcast. Otherwise it is one positive
    #: number.
    is_vector: bool = False


def scalars_of(named: Named) -> dict[str, Any]:
    """Draws of single numbers. A vector's entries are called `name[0]`, `name[1]` and so on."""
    scalars = {}
    for name, draws in named.items():
        if draws.ndim == 1:
            scalars[name] = draws
        else:
            scalars |= {f"{name}[{at}]": entry for at, entry in enumerate(draws.T)}
    return scalars


def entry_at(table: Floats, at: Ints) -> Floats:
    """`table[..., at]`, where `at` broadcasts against the table's other axes."""
    if table.ndim == 2 and np.shape(at)[1:] == (1,):  # rows x draws: whole rows copy quickest
        return np.ascontiguousarray(table.T)[at[:, 0]]
    first = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
    return table.ravel()[first + at]
