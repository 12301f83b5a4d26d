"""Whether two results give a user the same answers, to the last digit."""

import pandas as pd
from pandas.testing import assert_frame_equal, assert_series_equal


def assert_same(ours, theirs):
    if isinstance(theirs, pd.DataFrame):
        assert_frame_equal(ours, theirs, check_exact=True)
    elif isinstance(theirs, pd.Series):
        assert_series_equal(ours, theirs, check_exact=True)
    else:
        assert type(ours) is type(theirs)
        assert ours == theirs


def assert_same_estimates(ours, theirs, table):
    assert type(ours) is type(theirs)
    assert repr(ours) == repr(theirs)
    for name in ("draws", "dispersion", "column_sd"):
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert_same(ours.log_density(table), theirs.log_density(table))


def assert_same_selection(ours, theirs, table):
    for name in ("ranking", "forced", "validation", "notes", "table", "pareto_k"):
        assert_same(getattr(ours, name), getattr(theirs, name))
    if theirs.validation:
        for name in ("pointwise", "frequencies", "reference_scores"):
            assert_same(getattr(ours, name), getattr(theirs, name))
    assert str(ours.summary()) == str(theirs.summary())
    for size in theirs.table.index:
        assert_same_estimates(ours.submodel(size), theirs.submodel(size), table)
