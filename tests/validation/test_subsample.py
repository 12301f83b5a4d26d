import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmshrink.data import Weights
from pmshrink.families import Observations
from pmshrink.families.binomial import Binomial
from pmshrink.validation.subsample import Subsample


@pytest.mark.parametrize("binary", [False, True])
def test_the_difference_estimator_is_unbiased_and_knows_its_variance(binary):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=200), rng.integers(1, 4, 200) * 1.0
    obs = Observations.of(y > 1.3 if binary else y, weights)
    surrogate = rng.normal(size=(200, 1))
    exact = surrogate - rng.exponential(size=(200, 1)) * y[:, None] ** 2
    samples = [Subsample.of(Binomial(), obs, 50, rng) for _ in range(3000)]
    totals, errors = np.transpose(
        [
            np.ravel(s.difference_estimate(exact[s.rows], surrogate, Weights(weights)))
            for s in samples
        ]
    )
    copies = np.repeat(exact, weights.astype(int))
    assert abs(totals.mean() - copies.sum()) < 3 * totals.std() / np.sqrt(3000)
    assert_allclose(np.mean(errors**2), len(copies) * copies.var(ddof=1) + totals.var(), rtol=0.06)
