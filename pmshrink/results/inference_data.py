"""Draws as an ArviZ `DataTree`. Arrays are taken as they are, so callers pass copies."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from pmshrink import __version__
from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports

if TYPE_CHECKING:
    import xarray as xr

SAMPLE_DIMS = ("chain", "draw")

# A variable's dimensions and values, by its name.
type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


def coefficient_variables(
    coefficients: Floats, dispersion_name: str | None, dispersion: Floats | None
) -> Variables:
    """Copies of draws in the user's units, given as chains x draws (x 1 + columns)."""
    variables: Variables = {"Intercept": (SAMPLE_DIMS, coefficients[..., 0].copy())}
    # ArviZ fails on a variable without values.
    if coefficients.shape[-1] > 1:
        # Not "column": ArviZ's forest plot keeps that dimension for itself.
        variables["coefficients"] = ((*SAMPLE_DIMS, "coefficient"), coefficients[..., 1:].copy())
    if dispersion_name is not None and dispersion is not None:
        variables[dispersion_name] = (SAMPLE_DIMS, dispersion.copy())
    return variables


@whole_imports()
def data_tree(
    groups: Mapping[str, Variables], coords: Mapping[str, tuple[str, np.ndarray]]
) -> "xr.DataTree":
    """A group for each entry, with those `coords` (dimension and values) that it can use."""
    import xarray as xr

    attrs = {"inference_library": "pmshrink", "inference_library_version": __version__}
    datasets = {}
    for name, variables in groups.items():
        dataset = xr.Dataset(variables, attrs=attrs)
        numbered = {dim: np.arange(size) for dim, size in dataset.sizes.items()}
        given = {coord: entry for coord, entry in coords.items() if entry[0] in dataset.dims}
        datasets[name] = dataset.assign_coords(numbered | given)
    return xr.DataTree.from_dict(datasets)
