"""Make a slice of a table forget the labels of the rows that were filtered out of it."""

from typing import Any

import numpy as np
import pandas as pd


def trimmed_index(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([trimmed_index(level) for level in index.levels])
    if not _remembers(index.dtype):
        return index
    return pd.Index(_trimmed(index.array), name=index.name)


def trimmed_columns(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if _remembers(dtype):
            frame[name] = _trimmed(frame[name].array)
    return frame


def _remembers(dtype: Any) -> bool:
    # Arrow's dictionaries and string views keep the whole table's text.
    in_arrow = isinstance(dtype, pd.ArrowDtype) and dtype.kind == "O"
    return in_arrow or isinstance(dtype, pd.CategoricalDtype)


def _trimmed(values: Any) -> Any:
    if isinstance(values, pd.Categorical):
        # Looking is far quicker than removing, and a wide table has many factors.
        rows = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
        return values if rows.all() else values.remove_unused_categories()
    return pd.array([None if value is pd.NA else value for value in values], values.dtype)
