"""Draws in the user's units, in the group where ArviZ looks for them."""

import numpy as np

from pmshrink.results.estimates import Estimates
from pmshrink.results.inference_data import SAMPLE_DIMS
from pmshrink.storage.container import Json, Writer


def store_draws(result: Estimates, chains: int, writer: Writer, *, shown: bool = True) -> Json:
    """Pointers to the intercept, the slopes and any dispersion, each as chains x draws (x ...)."""

    def store(name: str, values: np.ndarray, *dims: str) -> Json:
        values = values.reshape(chains, len(values) // chains, *values.shape[1:])
        # ArviZ fails on a variable without values.
        if shown and values.size:
            return writer.show("posterior", name, (*SAMPLE_DIMS, *dims), values)
        return writer.keep(values)

    if shown:
        writer.label("coefficient", "coefficient", np.array(result.design.column_names, object))
    own = [store(name, values) for name, values in result.parameters.of_family.items()]
    return {
        "intercept": store("Intercept", result.parameters.intercept),
        "coefficients": store("coefficients", result.parameters.slopes, "coefficient"),
        "dispersion": own[0] if own else None,
    }


def require_shape(name: str, values: np.ndarray, *shape: int) -> np.ndarray:
    """NumPy would broadcast many a wrong shape into a wrong prediction."""
    if values.shape != shape:
        raise ValueError(f"Its {name} have the shape {values.shape}, where {shape} is needed.")
    return values
