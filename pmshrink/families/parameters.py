"""A family's own parameters, such as `sigma`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Values by parameter name: draws, a single value, or tensors. They broadcast against `eta`.
type Named = Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    #: Given a name and `Model`'s `sigma_scale`, adds it to the enclosing PyMC model, with one free
    #: variable, and returns it.
    add_prior: Callable[[str, Any], Any]
    #: That free variable's unconstrained value, from the parameter's.
    unconstrained: Callable[[float], float] = np.log
    #: Whether it scales with the outcome.
    in_outcome_units: bool = False
    #: Where a rough first fit holds it. None lets that fit estimate it.
    typical: float | None = None
