"""A `Model`'s entry in the manifest: its training rows and its prior."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.options import one_of
from pmshrink.data import Dataset
from pmshrink.data.groups import level_starts
from pmshrink.families import Observations
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.model import Model
from pmshrink.priors import PRIORS, Prior
from pmshrink.storage.codecs import (
    ARRAY,
    PLAIN,
    TUPLE,
    VALUE,
    Codec,
    flagged,
    optional,
    record,
    stored_as,
    unless,
)
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.designs import DESIGN, OUTCOME
from pmshrink.storage.draws import require_shape
from pmshrink.storage.format_1_rules import Format1Model


def _write_prior(prior: Prior, writer: Writer) -> Json:
    name = type(prior).__name__
    if PRIORS.get(name) is not type(prior):
        raise ValueError(
            f"A fit with the prior {name} can't be saved, because the class is your own and a "
            "saved file holds no code. Its selections and submodels can be."
        )
    # A prior's fields are its public arguments, so their names last and a new one has a default.
    return {"name": name, "arguments": asdict(prior)}


def _read_prior(stored: Json, reader: Reader) -> Prior:
    return PRIORS[one_of("Its prior", stored["name"], PRIORS)](**stored["arguments"])


def _write_rest(rest: pd.DataFrame, writer: Writer) -> Any:
    """Store the columns that `X` doesn't hold, with fractions and gappy numbers as float64.

    Pandas' own numeric types would be stored value by value.
    """

    def plain(column: pd.Series) -> Any:
        as_floats = column.dtype.kind == "f" or (column.dtype.kind in "iu" and column.hasnans)
        return column.to_numpy(float, na_value=np.nan) if as_floats else column

    return VALUE.write(pd.DataFrame({n: plain(x) for n, x in rest.items()}, rest.index), writer)


def _checked_sparse(data: Any, indices: Any, indptr: Any, shape: Any) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()  # SciPy's products would read out of bounds
    return matrix


_SPARSE = record(_checked_sparse, data=ARRAY, indices=ARRAY, indptr=ARRAY, shape=TUPLE)
_ROWS = record(
    Observations,
    **dict.fromkeys(["y", "weights", "offset", "trials"], ARRAY),
    **dict.fromkeys(["time", "groups"], unless(None, ARRAY)),
)


def _checked_dataset(**fields: Any) -> Dataset:
    """Build a loaded dataset, and refuse group codes at which a kernel would read out of bounds."""
    dataset = Dataset(**fields)
    codes, starts = dataset.obs.groups, level_starts(dataset.design.groups)
    codes = np.empty((len(dataset.obs), 0), np.intp) if codes is None else codes
    require_shape("rows' groups", codes, len(dataset.obs), len(starts) - 1)
    if codes.dtype.kind != "i" or ((codes < starts[:-1]) | (codes >= starts[1:])).any():
        raise ValueError("Its rows have groups that its design lacks.")
    return dataset


DATASET = record(
    _checked_dataset,
    design=DESIGN,
    outcome=OUTCOME,
    obs=_ROWS,
    X=ARRAY,
    kept=ARRAY,
    n_given=PLAIN,
    notes=TUPLE,
    names=TUPLE,
    rest=Codec(_write_rest, VALUE.read),
    has_index=PLAIN,
    lost_columns=stored_as("is_trimmed", PLAIN),
)
_MODEL_FIELDS = {
    "prior": Codec(_write_prior, _read_prior),
    "unpenalized": TUPLE,
    "unpenalized_scale": PLAIN,
    "sigma_scale": PLAIN,
    "standardize": PLAIN,
    "prior_columns": optional(
        record(PriorColumns, recipes=_SPARSE, contrasts=_SPARSE, penalized=ARRAY, names=VALUE)
    ),
    "dataset": DATASET,
}
MODEL = flagged(
    "as_written",
    Format1Model,
    record(Format1Model.from_dataset, **_MODEL_FIELDS),
    record(Model.from_dataset, **_MODEL_FIELDS),
)
