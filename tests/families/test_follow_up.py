import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.families import Observations

OBS = Observations.of(np.array([1, 0, 1, 1, 0]), time=np.array([0.5, 2, 2, 3.5, 1]))


def test_exposure_is_the_time_spent_in_each_interval():
    expected = [[0.5, 0, 0], [1, 1, 0], [1, 1, 0], [1, 2, 0.5], [1, 0, 0]]
    assert_allclose(OBS.followed.exposure([1, 3]), expected)


def test_a_row_that_is_censored_at_a_time_was_free_until_then():
    event, free = OBS.followed.state_at(2 * (1 + 1e-9))
    assert_array_equal(event, [1, 0, 1, 0, 0])
    assert_array_equal(free, [0, 1, 0, 1, 0])
    assert_array_equal(OBS.followed.with_events_until(2).status, event)
    assert_array_equal(np.argsort(OBS.followed.order()), [0, 4, 2, 1, 3])


def test_the_follow_up_goes_wherever_its_rows_go():
    rows = np.array([3, 1])
    assert_array_equal(OBS.take(rows).followed.exit, [3.5, 2])
    assert_array_equal(OBS.for_draws(rows).followed.status, [[1], [0]])
    assert_array_equal(OBS.take(rows).reweighted([2, 5]).risk_sets().at_risk, [7, 2])
