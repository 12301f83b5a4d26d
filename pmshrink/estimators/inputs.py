"""Convert arguments from scikit-learn's conventions to pmshrink's."""

from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, check_random_state, column_or_1d, get_tags
from sklearn.utils.validation import check_consistent_length, validate_data

from pmshrink._base.options import Seed, draw_seed, one_or_many, whole_number
from pmshrink._base.text import counted
from pmshrink.data import as_frame
from pmshrink.data.outcome import is_structured
from pmshrink.data.tables.frames import as_series


def read_table(estimator: BaseEstimator, X: Any, *, training: bool) -> pd.DataFrame:
    """Read `X` as a frame under the training names, matching columns by position."""
    if nw.dependencies.is_into_dataframe(X):
        # Left as it is, so that text and categorical columns become factors.
        validate_data(estimator, X, reset=training, skip_check_array=True)
    else:
        if isinstance(X, list):
            X = _rows_as_array(X)
        X = validate_data(
            estimator,
            X,
            reset=training,
            dtype=None if _holds_text(X) else np.float64,
            accept_sparse="csr",
            ensure_all_finite="allow-nan" if get_tags(estimator).input_tags.allow_nan else True,
            ensure_min_samples=2 if training else 1,
        )
    return as_frame(X).set_axis(feature_names(estimator), axis=1)


def feature_names(estimator: Any) -> list[str]:
    if hasattr(estimator, "feature_names_in_"):
        return [str(name) for name in estimator.feature_names_in_]
    return [f"x{at}" for at in range(estimator.n_features_in_)]


def read_outcome(estimator: BaseEstimator, y: Any, table: pd.DataFrame) -> pd.Series:
    """Read `y` as a series beside the table, matched by position, under any name of its own."""
    _require_outcome(estimator, y)
    y = _readable(y)
    values = column_or_1d(y, warn=True)
    _refuse_gaps(values)
    assert_all_finite(values, input_name="y")
    check_consistent_length(table, values)
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):  # it may hold the grades' order
        values = pd.Categorical(y)
    return pd.Series(values, table.index, name=getattr(y, "name", None) or "y").infer_objects()


def read_times(
    estimator: BaseEstimator, y: Any, table: pd.DataFrame, censored: Any
) -> dict[str, pd.Series]:
    """Split scikit-survival's structured array into the `y` and the `status` of a `Model`."""
    _require_outcome(estimator, y)
    if not is_structured(y):
        raise ValueError(
            f"{type(estimator).__name__} requires y to be a structured array of a boolean status "
            'and the time, such as numpy.rec.fromarrays([status == 1, time], names="event,time").'
        )
    if len(y.dtype) != 2 or (y.dtype[0].kind != "b" and censored is None):
        raise ValueError(
            "A structured y must have two fields, a boolean status and then the time. Its fields "
            f"are {y.dtype}. For a status with other values, set the parameters event and censored."
        )
    check_consistent_length(table, y)
    status, time = (pd.Series(np.asarray(y[x]), table.index, name=x) for x in y.dtype.names)
    _refuse_gaps(time.mask(status.isna()).to_numpy())
    return {"y": time, "status": status}


def _require_outcome(estimator: BaseEstimator, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def _refuse_gaps(y: np.ndarray) -> None:
    if gaps := int(pd.isna(y).sum()):
        raise ValueError(f"Input y contains NaN in {counted(gaps, 'row')}. Leave those rows out.")


def read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    sample_weight = _readable(sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have the shape ({rows},), not {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must not be negative, nor every weight zero.")
    return np.array(weights)


def named_columns(columns: Any, names: list[str], option: str) -> list[Any]:
    """Replace columns' positions with their names. The model looks up anything else."""
    found = []
    for column in one_or_many(columns):
        if isinstance(column, Integral):
            at = whole_number(option, column, minimum=-len(names))
            if at >= len(names):
                raise ValueError(f"{option} holds {at}, but X has {len(names):,} columns.")
            column = names[at]
        found.append(column)
    return found


def seed_from(random_state: Any) -> Seed:
    """Turn `random_state` into a seed. An integer is kept, so it repeats `Model.fit(seed=)`."""
    if isinstance(random_state, np.random.Generator):
        return draw_seed(random_state)
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return whole_number("random_state", random_state, minimum=0)


def _readable(values: Any) -> Any:
    """Convert a Polars or Arrow column to pandas, as scikit-learn can't read all their types."""
    is_foreign = nw.dependencies.is_into_series(values) and not isinstance(values, pd.Series)
    return as_series(values, "y").astype(object).infer_objects() if is_foreign else values


def _holds_text(X: Any) -> bool:
    """Say whether an array holds text, as when a pipeline hands on a table with factors."""
    is_objects = isinstance(X, np.ndarray) and X.dtype.kind in "OU"
    return is_objects and any(isinstance(value, str) for value in X.flat)


def _rows_as_array(rows: list[Any]) -> Any:
    """Convert rows with text to an array of objects: NumPy would turn their numbers into text."""
    objects = np.array(rows, object)
    return objects if _holds_text(objects) else rows
