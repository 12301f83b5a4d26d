"""The training rows' labels, as ArviZ takes them."""

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data import Dataset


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
