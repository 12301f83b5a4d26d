"""A `Model`'s entry in the manifest: its training rows and its prior."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pmshrink._base.options import one_of
from pmshrink.data import Dataset, Design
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
    dict_of,
    flagged,
    optional,
    record,
    stored_as,
)
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.designs import DESIGN, OUTCOME
from pmshrink.storage.draws import require_shape
from pmshrink.storage.format_1_rules import Format1Model

_CODES = "groups"
_FOLLOW_UP = "status", "entry", "stratum", "person"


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


def _write_rows(obs: Observations, writer: Writer) -> Json:
    """Write the rows' arrays. A file has one entry for the codes of a sparse block."""
    arrays = obs.arrays
    if rows := obs.follow_up:
        own = {name: getattr(rows, name) for name in _FOLLOW_UP if getattr(rows, name) is not None}
        arrays |= {"time": rows.exit} | (own if len(own) > 1 or rows.status.max() > 1 else {})
    for block in obs.blocks:
        arrays[_CODES] = block.codes
    return {name: writer.keep(values) for name, values in arrays.items()}


def _checked_dataset(design: Design, obs: dict[str, np.ndarray], **fields: Any) -> Dataset:
    """Join the stored codes to the design's blocks. They are checked, as kernels index by them."""
    rows = Observations.of(obs["y"], obs["weights"], obs["offset"], obs["trials"], obs.get("time"))
    if rows.follow_up:
        own = {name: require_shape(name, obs[name], len(rows)) for name in obs.keys() & _FOLLOW_UP}
        rows = replace(rows, follow_up=replace(rows.follow_up, **own))
    codes = obs.get(_CODES, np.empty((len(rows), 0), int))
    require_shape("rows' groups", codes, len(rows), sum(len(x.names) for x in design.blocks))
    for block in design.blocks:
        starts = block.starts
        if codes.dtype.kind != "i" or ((codes < starts[:-1]) | (codes >= starts[1:])).any():
            raise ValueError("Its rows have groups that its design lacks.")
        rows = replace(rows, blocks=(replace(block, codes=codes),))
    return Dataset(design=design, obs=rows, **fields)


DATASET = record(
    _checked_dataset,
    design=DESIGN,
    outcome=OUTCOME,
    obs=Codec(_write_rows, dict_of(ARRAY).read),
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
