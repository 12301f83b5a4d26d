"""A family's own parameters, such as `sigma`, and what is done with their draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats, Ints

#: Values by parameter name: draws, a single value, or tensors. They broadcast against the axes of
#: `eta` before the predictor axis.
type Named = Mapping[str, Any]

#: Gives, on request, the variance of the means within each cluster of draws, averaged over rows.
type Spread = Callable[[], Floats]


def pooled_mean(shares: Floats, draws: Floats, spread: Spread) -> Floats:
    """Pool a parameter's draws by their weighted mean."""
    return shares @ draws


def pooled_harmonic_mean(shares: Floats, draws: Floats, spread: Spread) -> Floats:
    """Pool the draws of a shape, whose inverse is what adds to the outcome's variance."""
    return 1 / (shares @ (1 / draws))


@dataclass(frozen=True)
class Parameter:
    """One of a family's parameters, with its prior."""

    name: str
    #: Adds the parameter to the enclosing PyMC model, with one free variable, and returns it. It
    #: takes a name, and the family's `graph_data` with `Model`'s `sigma_scale`.
    add_prior: Callable[[str, Named], Any]
    #: Turns the parameter's value into that free variable's unconstrained value.
    unconstrained: Callable[[Any], Any] = np.log
    #: Gives each cluster of draws one value, from their shares of it (clusters x draws).
    pool: Callable[[Floats, Floats, Spread], Floats] = pooled_mean
    #: Whether the parameter scales with the outcome.
    in_outcome_units: bool = False
    #: The value at which a rough first fit holds it. None lets that fit estimate it.
    typical: float | None = None
    #: A vector has a last axis of its own, which doesn't broadcast. Any other parameter is one
    #: positive number.
    is_vector: bool = False
    #: Whether a vector's entries must rise.
    is_increasing: bool = False

    def moved(self, draws: Floats, start: Floats, end: Floats) -> Floats:
        """Move draws as far as from `start` to `end`, on a scale that keeps them valid."""
        if not self.is_vector:
            return draws * (end / start)
        if not self.is_increasing:
            return draws + end - start
        first = draws[:, :1] + end[:, :1] - start[:, :1]
        return np.hstack([first, np.diff(draws) * np.diff(end) / np.diff(start)]).cumsum(axis=1)


def gamma_shape(name: str) -> Parameter:
    """Make the shape of a gamma variable of mean 1, whose SD has a half-Normal(1) prior."""
    return Parameter(name, _add_shape, lambda shape: -np.log(shape) / 2, pooled_harmonic_mean)


def _add_shape(name: str, data: Named) -> Any:
    import pymc as pm

    return pm.Deterministic(name, 1 / pm.HalfNormal(f"{name}_inverse_root", 1.0) ** 2)


class InterceptRule:
    """Where a model's overall level is kept. By default it stays in the intercept.

    Samplers always have an intercept. Each method takes arrays or tensors.
    """

    def while_centred(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        """Move a sampler's intercept into a parameter that stands for the average row."""
        return intercept, named

    def reported(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        """Move the intercept of the user's own columns into the parameter that results show."""
        return intercept, named

    def anchored(self, named: Named) -> tuple[Any, Named]:
        """Take the level out of the parameters, to add to `eta` so that the data pin that down."""
        return 0.0, named


def pooled(parameters: Sequence[Parameter], shares: Floats, named: Named, spread: Spread) -> Named:
    """Give each cluster of draws one value of each parameter. `shares` is clusters x draws."""
    return {each.name: each.pool(shares, named[each.name], spread) for each in parameters}


def rescaled(parameters: Sequence[Parameter], named: Named, unit: Any) -> dict[str, Any]:
    """Convert the parameters to those of an outcome that is multiplied by `unit`."""
    return {
        each.name: named[each.name] * unit if each.in_outcome_units else named[each.name]
        for each in parameters
    }


def scalars_of(named: Named) -> dict[str, Any]:
    """Split draws of vectors into draws of single numbers, named `name[0]`, `name[1]` and so on."""
    scalars = {}
    for name, draws in named.items():
        if draws.ndim == 1:
            scalars[name] = draws
        else:
            scalars |= {f"{name}[{at}]": entry for at, entry in enumerate(draws.T)}
    return scalars


def entry_at(table: Floats, at: Ints) -> Floats:
    """Look up `table[..., at]`, where `at` broadcasts against the table's other axes."""
    if table.ndim == 2 and np.shape(at)[1:] == (1,):  # rows x draws: whole rows copy quickest
        return np.ascontiguousarray(table.T)[at[:, 0]]
    first = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
    return table.ravel()[first + at]
