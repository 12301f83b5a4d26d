import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.families import Observations
from pmshrink.results.draws import ParameterDraws


@pytest.mark.parametrize("predictors", [1, 3])
def test_the_linear_predictor_is_a_sum_for_each_row_and_draw(predictors):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(5, 4)), rng.normal(size=5)
    slopes, intercept = rng.normal(size=(6, 4, predictors)), rng.normal(size=(6, predictors))
    draws = ParameterDraws(slopes, {"Intercept": intercept})
    expected = [
        [x @ b + a + o for a, b in zip(intercept, slopes, strict=True)]
        for x, o in zip(X, offset, strict=True)
    ]
    assert_allclose(draws.eta(X, Observations.of(np.zeros(5), offset=offset)), expected)


def test_parameters_of_any_shape_are_taken_and_joined_together():
    rng = np.random.default_rng(0)
    draws = ParameterDraws.of(rng.normal(size=(6, 3, 1)), {"cutpoints": rng.normal(size=(6, 4))})
    again = ParameterDraws.joined([draws.take(slice(2)), draws.take(np.arange(2, 6))])
    assert_array_equal(again.coefficients(), draws.coefficients())
    assert_array_equal(again.of_family["cutpoints"], draws.named["cutpoints"])
    assert draws.mean().named["cutpoints"].shape == (1, 4)
