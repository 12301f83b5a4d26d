"""Times that differ only by rounding are one time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pmshrink as pms
from pmshrink.families.ties import tied_to, with_ties
from tests.censored import cohort, cohort_fit


def ranks(times):
    return np.unique(times, return_inverse=True)[1]


def in_single(entry, exit):
    return (exit.astype("f4") - entry.astype("f4")).astype(float)


YEARLY_VISITS = np.add.outer(365 * np.arange(1, 11), [-1.0, 0, 1]).ravel()  # in days
DIFFERENCES = {
    "double": lambda entry, exit: exit - entry,
    "single": in_single,
    "single, in another unit": lambda entry, exit: in_single(entry, exit) * 365.25 / 365.25,
    "single, through text": lambda entry, exit: np.subtract(
        *(ages.astype("f4").astype(str).astype(float) for ages in (exit, entry))
    ),
}


@pytest.mark.parametrize("kind", DIFFERENCES)
@given(seed=st.integers(0, 999), step=st.sampled_from([1, 0.1, 1 / 12, 1 / 365.25]))
def test_a_difference_of_ages_has_the_ties_of_the_true_times(kind, seed, step):
    rng = np.random.default_rng(seed)
    times, entry = step * np.floor(rng.exponential(2 / step, 400)), rng.uniform(20, 90, 400)
    found = with_ties(DIFFERENCES[kind](entry, entry + times))
    assert_array_equal(ranks(found), ranks(times))
    assert_allclose(found, times, atol=2e-5)
    assert_array_equal(with_ties(found), found)


def test_a_scan_among_continuous_float32_times_is_one_time():
    rng = np.random.default_rng(0)
    times, entry = np.append(np.ones(50), rng.exponential(2, 150)), rng.uniform(20, 90, 200)
    found = in_single(entry, entry + times)
    assert np.ptp(found[:50]) > 0 and np.ptp(with_ties(found)[:50]) == 0


def test_rounding_on_either_side_of_0_is_0():
    assert_array_equal(with_ties(np.array([-1e-14, 1e-14, 2, 3])), [0, 0, 2, 3])
    assert_array_equal(with_ties(np.array([-1.0, 0, 2])), [-1, 0, 2])


@pytest.mark.parametrize(
    "times",
    [
        np.random.default_rng(0).exponential(size=300),
        np.random.default_rng(0).exponential(1e-12, 300),
        np.append(np.arange(5000.0), 1e9),
        1e6 + np.arange(300.0),
        np.r_[0.5, 1e5, 1e5 + 1, 2e5],  # seconds, with a half for 0
        *(YEARLY_VISITS * unit for unit in (1, 1 / 365.25, 86400)),
        np.r_[1, 2, 3, 4, np.full(20, 3650)] / 365.25,  # early deaths, and one end for the others
        np.arange(1, 200_000) / 2**16,
        np.zeros(3),
        np.zeros(0),
    ],
)
def test_times_that_really_differ_stay_as_they_are(times):
    assert_array_equal(with_ties(times), times)


def test_a_time_is_tied_to_a_known_one_only_within_rounding():
    known = np.array([0, 0.1 + 0.2, 4.999996, 3653])
    assert_array_equal(
        tied_to(known, np.array([0.3, 5, 3652.5, 1e-9])), [*known[1:3], 3652.5, 1e-9]
    )


@pytest.mark.parametrize("kind", ["double", "single"])
def test_rounding_changes_no_fit_and_no_measure(kind):
    def rounded(table):
        entry = np.random.default_rng(0).uniform(20, 90, len(table))
        return table.assign(time=DIFFERENCES[kind](entry, entry + table.time.to_numpy()))

    train, new = (cohort(200, seed=seed) for seed in (0, 1))
    train, new = (t.assign(time=0.3 * np.ceil(t.time / 2).clip(upper=4)) for t in (train, new))
    exact, noisy = cohort_fit(train), cohort_fit(rounded(train))
    assert rounded(train).time.nunique() > 4
    assert_allclose(noisy.family.ends, exact.family.ends, rtol=1e-4)
    assert_allclose(exact.log_density(rounded(new)), exact.log_density(new), atol=1e-4)
    for time in (0.6, 0.9, 1.2):
        expected = pms.evaluate(exact, new, time=time)
        found = pms.evaluate(noisy, rounded(new), time=time)
        assert_allclose(found.table, expected.table, rtol=1e-2)
        assert_allclose(found.calibration().observed, expected.calibration().observed)
