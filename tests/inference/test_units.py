import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pmshrink.inference.units import Units


@given(st.integers(0, 1000), st.integers(0, 6), st.integers(0, 6), st.sampled_from([0, 0.2, 0.6]))
def test_coefficients_in_either_units_give_one_predictor(seed, columns, sampled, density):
    rng = np.random.default_rng(seed)
    shape = columns, sampled
    recipes = rng.normal(size=shape) * (rng.random(shape) < density) + seed % 2 * np.eye(*shape)
    units = Units(rng.normal(size=columns), sparse.csr_array(recipes), 3.0, -2.0)
    X, intercept, slopes = (rng.normal(size=size) for size in [(9, columns), 4, (4, sampled)])
    found = units.user_coefficients(intercept[:, None], slopes[..., None])[..., 0]
    expected = -2 + 3 * (intercept + (X - units.centres) @ recipes @ slopes.T)
    np.testing.assert_allclose(found[:, 0] + X @ found[:, 1:].T, expected, atol=1e-12)
