import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.data import Scaling


def test_weights_equal_copies():
    X, weights = np.random.default_rng(0).normal(size=(9, 2)), np.array([0, 1, 3] * 3)
    scaling, copies = Scaling.of(X, weights.astype(float)), X.repeat(weights, axis=0)
    assert_allclose([scaling.mean, scaling.sd], [copies.mean(axis=0), copies.std(axis=0)])


def test_a_column_that_is_constant_in_the_training_rows_has_no_scale():
    X = np.array([[5, 1e9], [0.1, 1e9 + 1], [0.1, 1e9 + 3]])
    assert_array_equal(Scaling.of(X, np.array([0.0, 1, 1])).inverse_sd, [0, 1])
