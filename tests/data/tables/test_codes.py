"""Numbers that stand for something else: levels of a factor, and gaps in an outcome."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pmshrink.storage.designs import DESIGN
from tests.data.examples import build, clean
from tests.storage.round_trips import round_trip


def with_codes(codes, terms="C(run)"):
    return build(f"y ~ {terms}", clean().assign(run=np.resize(codes, 60)))


def assert_one_level_each(design, codes):
    assert_array_equal(design.matrix({"run": codes}), np.eye(len(codes))[:, 1:])


@pytest.mark.parametrize(
    "codes",
    [
        [20240101.1, 20240101.2],
        [2024010.1, 2024010.125, 2024010.2],
        [1, 1.00000001, 1.00000002],
        [1700000000.123456, 1700000000.123457],
        [Decimal(10**20), Decimal(10**20 + 1)],
    ],
)
def test_codes_that_print_alike_stay_apart(codes):
    design = with_codes(codes).design
    assert_one_level_each(design, codes)
    assert_one_level_each(round_trip(design, DESIGN), codes)


@given(st.integers(-(10**13), 10**13), st.integers(1, 9))
def test_neighbouring_codes_of_any_length_stay_apart(start, decimals):
    codes = (start + np.arange(3)) / 10**decimals
    assert_one_level_each(with_codes(codes).design, codes)


def test_a_code_is_named_in_full_and_its_neighbour_is_unseen():
    design = with_codes([20240101.1, 20240101.2], "C(run, reference=20240101.2)").design
    assert design.column_names[0].endswith("[T.20240101.1]")
    with pytest.raises(ValueError, match=r"unseen level '20240101\.3'"):
        design.matrix({"run": 20240101.3})


@given(st.integers(0, 1000), st.integers(-9, 3), st.sampled_from([2, 7, 8, 17]))
def test_a_float32_matches_its_float64_either_way(seed, power, digits):
    drawn = (np.arange(1, 5) + np.random.default_rng(seed).uniform(0, 0.5, 4)) * 10.0**power
    double = np.array([float(f"{value:.{digits}g}") for value in drawn])
    single = double.astype(np.float32)
    assert_one_level_each(with_codes(double).design, single)
    for terms in ("C(run)", f"C(run, levels={double.tolist()}, reference={double[0]})"):
        assert_one_level_each(with_codes(single, terms).design, double)


def test_the_error_of_a_sum_makes_no_new_level():
    assert_one_level_each(with_codes([0.1, 0.3, 0.1 + 0.2]).design, [0.1, 0.3])


def with_outcome(values, codes):
    y = np.resize(values, 60).astype(float)
    y[7 : 7 + len(codes)] = codes
    return clean().assign(y=y)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *(([0, 1], [code]) for code in (-99, 9, 999, -1, 0.5, 99.9)),
        ([0, 1], [-99] * 40),
        ([0, 1], [-9, -8, 7]),
        ([1, 2], [-1]),
        ([-1, 1], [99]),
        ([1, 2, 3, 4, 5], [-9]),
        (range(30), [-999]),
    ],
)
def test_an_outcome_with_a_stray_code_is_not_taken_for_gaussian(values, codes):
    table = with_outcome(values, codes)
    with pytest.raises(ValueError, match=rf"'y' is .* but for {codes[0]}\b.* in row 7\b.*NaN"):
        build("y ~ x", table)
    assert_array_equal(build("y ~ x", table, family="gaussian").obs.y, table.y)


@pytest.mark.parametrize(
    ("values", "codes"), [(range(-9, 9), []), (range(30), [-12]), (np.arange(30) / 4, [-9])]
)
def test_measurements_below_zero_are_still_gaussian(values, codes):
    assert build("y ~ x", with_outcome(values, codes)).family.name == "gaussian"
