"""The manifest's entry for parameter draws. A result's own are where ArviZ looks for them."""

from collections.abc import Sequence

import numpy as np

from pmshrink.blocks import SparseBlock
from pmshrink.data import BLOCK_EFFECTS
from pmshrink.families import Family
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.inference_data import parameter_variables
from pmshrink.storage.container import Json, Reader, Writer


def write_draws(draws: ParameterDraws, chains: int, writer: Writer, *, shown: bool) -> Json:
    """Store each of ArviZ's variables as chains x draws (x ...), where it is `shown` or not."""
    return {
        name: writer.show("posterior", name, dims, values) if shown else writer.keep(values)
        for name, (dims, values) in parameter_variables(draws, chains).items()
    }


def read_draws(
    stored: Json,
    family: Family,
    blocks: Sequence[SparseBlock],
    shape: tuple[int, int],
    columns: int,
    reader: Reader,
) -> ParameterDraws:
    """Read the draws of every parameter of a model. `shape` is chains x draws."""

    def read(name: str, *size: int) -> np.ndarray:
        if not all(size):
            return np.empty((shape[0] * shape[1], *size))
        values = require_shape(f"draws of {name}", reader.array(stored[name]), *shape, *size)
        return values.reshape(shape[0] * shape[1], *size)

    def by_predictor(name: str, *size: int) -> np.ndarray:
        values = read(name, *size, *family.axis.shape)
        return values.reshape(len(values), *size, family.predictors)

    named = {INTERCEPT: by_predictor(INTERCEPT)}
    named |= {name: read(name, *np.shape(x)) for name, x in family.guessed(1.0).items()}
    for block in blocks:
        for name, size in block.shapes(()).items():
            named[name] = (by_predictor if name in BLOCK_EFFECTS else read)(name, *size)
    return ParameterDraws(by_predictor("coefficients", columns), named)


def require_shape(name: str, values: np.ndarray, *shape: int) -> np.ndarray:
    """Refuse an array of another shape, which NumPy might broadcast into a wrong prediction."""
    if values.shape != shape:
        raise ValueError(f"Its {name} have the shape {values.shape}, where {shape} is needed.")
    return values
