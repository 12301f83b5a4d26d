"""The outcome as an observed variable of the user's PyMC model."""

from typing import Any

import numpy as np

from pmshrink.families.observations import Observations


def observe_as(kind: Any, obs: Observations, **arguments: Any) -> None:
    """Add the outcome `y` with the PyMC distribution `kind`. Weights multiply its log density."""
    import pymc as pm

    if np.all(obs.weights == 1):
        kind("y", **arguments, observed=obs.y, dims="row")
        return

    def one_copy(weights: Any, *values_and_size: Any) -> Any:
        *values, size = values_and_size
        return kind.dist(**dict(zip(arguments, values, strict=True)), size=size)

    def weighted_logp(y: Any, weights: Any, *values: Any) -> Any:
        return weights * pm.logp(one_copy(weights, *values, None), y)

    pm.CustomDist(
        "y",
        pm.Data("weights", obs.weights, dims="row"),
        *arguments.values(),
        dist=one_copy,
        logp=weighted_logp,
        dtype=kind.dist(**arguments).dtype,
        observed=obs.y,
        dims="row",
    )
