import datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.round_trips import round_trip

DAYS = pd.date_range("2024-03-30", periods=3, name="day")
INDEXES = [
    pd.RangeIndex(2, 11, 3, name=7),
    pd.Index([2**63 + 1, 0, 1], dtype="uint64"),
    pd.Index([0.1, np.nan, np.inf], dtype="float32"),
    pd.Index([True, False, True]),
    pd.Index(["größe", None, "a\0b"]),
    pd.Index([1, None, 2**60 + 1], dtype="Int64"),
    pd.Index([0.5, None, 2], dtype="Float32"),
    pd.Index([True, None, False], dtype="boolean"),
    pd.Index(["1", 1, (1.5, "a", None)], tupleize_cols=False),
    pd.Index([datetime.date(2024, 1, 2), datetime.time(3, 4), Decimal("1.10")]),
    pd.Index([UUID(int=5), pd.Period("2024Q1"), pd.Interval(1, 2)]),
    pd.Index([DAYS[0], pd.Timedelta("-90min"), "x"]),
    DAYS,
    DAYS.tz_localize("Europe/Oslo"),
    DAYS.tz_localize("UTC").as_unit("ns"),
    DAYS.tz_localize("+05:30"),
    pd.DatetimeIndex(["1500-01-01", None, "2024-01-01"]),
    DAYS.to_period("D"),
    pd.timedelta_range("1h", periods=3),
    pd.CategoricalIndex(["b", None, "a"], ["b", "a"], ordered=True),
    pd.interval_range(0, 3, closed="left"),
    pd.MultiIndex.from_arrays([DAYS, ["a", "a", "b"]], names=["day", ("x", 1)]),
]


def test_labels_keep_their_types_as_an_index_and_as_a_column():
    frames = [
        pd.DataFrame({"x": pd.Series(index.to_flat_index())}).set_axis(index) for index in INDEXES
    ]
    for ours, theirs in zip(round_trip(frames), frames, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True, check_index_type=True)


def test_a_table_keeps_the_order_and_types_of_its_columns():
    types = ["f8", "f8", "i8", "f2", "f2", "str", "str", "bool", "f8", "Int8", "Int8", "u1"]
    table = pd.DataFrame(np.arange(36).reshape(3, 12), DAYS).astype(dict(enumerate(types)))
    for frame in (table, table.iloc[:, :0], table.iloc[:0]):
        pd.testing.assert_frame_equal(round_trip(frame), frame, check_exact=True)


def test_a_zone_or_calendar_without_a_name_keeps_its_instants():
    workdays = pd.bdate_range("2024-01-01", periods=3, freq="C", holidays=["2024-01-02"])
    for index in (workdays, DAYS.tz_localize("dateutil/Europe/Oslo")):
        assert round_trip(pd.Series(0, index)).index.tolist() == index.tolist()


def test_arrays_keep_their_shape_and_type():
    grid = np.arange(12).reshape(3, 4)
    arrays = [grid.T, grid[:, ::2] > 4, grid.astype("f4"), np.empty((2, 0)), np.array(2.5)]
    arrays += [np.array([["a"], ["bc"]]), np.array([None, "a"])]
    for ours, theirs in zip(round_trip(arrays), arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@settings(max_examples=10)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner)
            | st.dictionaries(st.just("type") | st.integers(), inner)
        ),
        max_leaves=8,
    )
)
def test_plain_values_come_back(value):
    assert repr(round_trip(value)) == repr(value)


def test_a_manifest_can_outgrow_an_attribute():
    assert round_trip("x" * 200_000) == "x" * 200_000


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="type object can't be saved"):
        round_trip(object())
