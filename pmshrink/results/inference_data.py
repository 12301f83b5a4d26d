"""Draws as an ArviZ `DataTree`. Arrays are taken as they are, so callers pass copies."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.version import VERSION
from pmshrink.data import BLOCK_EFFECTS, BLOCK_SCALES, Dataset, Design
from pmshrink.families import Family
from pmshrink.families.ordinal import CUTPOINTS, Ordinal
from pmshrink.results.draws import INTERCEPT, ParameterDraws

if TYPE_CHECKING:
    import xarray as xr

SAMPLE_DIMS = ("chain", "draw")
# Any other vector gets ArviZ's own name for its axis.
_OWN_DIMS = {
    INTERCEPT: ["class"],
    # Not "column": ArviZ's forest plot keeps that dimension for itself.
    "coefficients": ["coefficient", "class"],
    CUTPOINTS: ["cutpoint"],
    **{name: [dim, "class"] for name, dim in BLOCK_EFFECTS.items()},
    **{name: [dim] for name, dim in BLOCK_SCALES.items()},
}

# A variable's dimensions and values, by its name.
type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


def parameter_variables(draws: ParameterDraws, chains: int) -> Variables:
    """Reshape draws by chain, as views, with the names of their dimensions."""
    variables: Variables = {}
    arrays = {INTERCEPT: draws.intercept, "coefficients": draws.slopes, **draws.named}
    for name, values in arrays.items():
        dims = _OWN_DIMS.get(name, [f"{name}_dim_0"])[: values.ndim - 1]
        if dims[-1:] == ["class"] and values.shape[-1] == 1:
            dims, values = dims[:-1], values[..., 0]
        if values.size:  # ArviZ fails on a variable without values
            variables[name] = (*SAMPLE_DIMS, *dims), values.reshape(chains, -1, *values.shape[1:])
    return variables


def parameter_coordinates(design: Design, family: Family) -> dict[str, tuple[str, np.ndarray]]:
    """Label the dimensions of `parameter_variables`."""
    labels = {"coefficient": list(design.column_names)}
    labels |= {dim: list(map(str, family.axis.labels)) for dim in family.axis.dims}
    if isinstance(family, Ordinal):
        labels["cutpoint"] = family.cutpoint_names
    for block in design.blocks:
        labels |= block.coordinates
    return {dim: (dim, np.array(values, object)) for dim, values in labels.items()}


def row_coordinates(dataset: Dataset, positions: Ints) -> dict[str, tuple[str, np.ndarray]]:
    """Label the dimension `row` by the user's index. If that repeats, it becomes `row_label`."""
    index = dataset.index
    if pd.api.types.is_integer_dtype(index) and not index.hasnans:
        labels = index.to_numpy(np.int64)[positions]
    else:
        # NetCDF can hold text, but not tuples, periods or a mixture of types.
        labels = np.array([str(label) for label in index], dtype=object)[positions]
    if pd.Index(labels).is_unique:
        return {"row": ("row", labels)}
    return {"row": ("row", np.arange(len(labels))), "row_label": ("row", labels)}


def reported_variables(family: Family, draws: ParameterDraws, chains: int) -> Variables:
    """Copy the variables that users see."""
    variables = parameter_variables(draws.mapped(np.copy), chains)
    return {k: v for k, v in variables.items() if k != INTERCEPT or family.has_intercept}


@whole_imports()
def data_tree(
    groups: Mapping[str, Variables], coords: Mapping[str, tuple[str, np.ndarray]]
) -> "xr.DataTree":
    """Make a tree of these groups, each with the `coords` (dimension, values) that it can use."""
    import xarray as xr

    attrs = {"inference_library": "pmshrink", "inference_library_version": VERSION}
    datasets = {}
    for name, variables in groups.items():
        dataset = xr.Dataset(variables, attrs=attrs)
        numbered = {dim: np.arange(size) for dim, size in dataset.sizes.items()}
        given = {coord: entry for coord, entry in coords.items() if entry[0] in dataset.dims}
        datasets[name] = dataset.assign_coords(numbered | given)
    return xr.DataTree.from_dict(datasets)
