import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmshrink.data.typical import typical_label, typical_numbers


def typical_of(x, mass=None):
    x = np.asarray(x, float)
    return typical_numbers(x[None], np.ones(len(x)) if mass is None else mass)[0]


@given(st.integers(0, 999), st.integers(-9, 9), st.sampled_from([0, -3, 2000]), st.booleans())
def test_values_are_near_the_quantiles_within_the_range_and_no_row_s_own(seed, power, mean, skewed):
    rng = np.random.default_rng(seed)
    x = 10.0**power * (mean + (rng.lognormal(0, 2, 200) if skewed else rng.normal(size=200)))
    copies = rng.integers(1, 4, 200) if seed % 2 else np.ones(200, int)
    found = typical_of([*x, np.nan], np.append(copies, 1.0))
    exact = np.quantile(np.repeat(x, copies), [0.25, 0.5, 0.75], method="inverted_cdf")
    values = [found.bounds[0], found.quartiles[0], found.value, found.quartiles[1], found.bounds[1]]
    assert np.abs(values[1:4] - exact).max() <= 0.1 * (exact[2] - exact[0])
    assert values == sorted(values)
    assert np.sort(x)[3] < values[0] and values[4] < np.sort(x)[-4]
    assert not set(values) & set(x)


def test_two_values_are_levels_unless_one_is_a_few_rows_measurement():
    assert typical_of([0] * 99 + [1]).levels == (0, 1)
    assert typical_of([2.5] * 5 + [7.25] * 9).value == 7.25
    assert typical_of([2.5] * 5 + [7.25] * 9).levels == (2.5, 7.25)
    assert "3.14" not in repr(typical_of([0] * 99 + [3.14]))


def test_a_column_of_nearly_all_zeros_keeps_a_range():
    found = typical_of([0] * 5000 + list(range(1, 15)))
    assert (found.quartiles, found.bounds) == ((0, 0), (0, 10))


@pytest.mark.parametrize(("heavy", "commonest"), [(1, "b"), (3, "a")])
def test_rare_labels_are_left_out(heavy, commonest):
    column = pd.Series(["a"] * 5 + ["b"] * 9 + ["rare", None])
    found = typical_label(column, np.where(column == "a", heavy, 1.0))
    assert (found.value, found.levels) == (commonest, ("a", "b"))
