import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from pmshrink._base.arrays import times_matrix
from pmshrink.families.predictors import PredictorAxis

VALUES = np.random.default_rng(0).normal(size=(5, 4, 3))


def test_relative_predictors_keep_their_chances_with_one_fewer():
    axis = PredictorAxis(("a", "b", "c"), is_relative=True)
    free = axis.to_free(VALUES)
    assert free.shape[-1] == axis.free == 2
    assert_allclose(softmax(axis.from_free(free), axis=-1), softmax(VALUES, axis=-1))
    assert_allclose(axis.from_free(free).sum(axis=-1), 0, atol=1e-12)


def test_several_predictors_need_not_be_relative():
    axis = PredictorAxis(("relapse", "death", "other"))
    assert axis.free == 3
    for change in axis.centred, axis.to_free, axis.from_free, axis.dropped:
        assert_array_equal(change(VALUES), VALUES)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(5, 4, 1), (5, 4, 3), (5, 0, 3)])
def test_slopes_are_multiplied_along_their_columns(kind, shape):
    rng = np.random.default_rng(0)
    slopes, matrix = rng.normal(size=shape), rng.normal(size=(shape[1], 2))
    assert_allclose(times_matrix(slopes, kind(matrix)), np.einsum("dcp,ck->dkp", slopes, matrix))
