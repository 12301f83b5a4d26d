from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pmshrink._base.triangular import triangular_factor
from pmshrink.families import FAMILIES, Observations
from pmshrink.inference.pilot import condensed


@given(st.integers(0, 10_000), st.integers(2, 40), st.integers(0, 6), st.floats(0.01, 50))
def test_condensed_gaussian_rows_have_the_same_likelihood(seed, rows, columns, weight):
    rng, family = np.random.default_rng(seed), FAMILIES["gaussian"]
    X, coefficients = rng.normal(size=(rows, columns)), rng.normal(size=columns + 1)
    obs = Observations.of(rng.normal(size=rows), weight * rng.random(rows), rng.normal(size=rows))
    matrix, few = condensed(family, X, obs)
    assert len(few) == min(rows, columns + 2)
    mean = coefficients[0] + X @ coefficients[1:] + obs.offset
    found = few.weights @ stats.norm.logpdf(few.y, matrix @ coefficients + few.offset, 0.7)
    assert found == pytest.approx(obs.weights @ stats.norm.logpdf(obs.y, mean, 0.7))


def test_condensing_keeps_a_tiny_residual():
    rng = np.random.default_rng(0)
    X, residual = rng.normal(size=(500, 3)), 1e-10 * rng.normal(size=500)
    matrix, few = condensed(FAMILIES["gaussian"], X, Observations.of(X.sum(axis=1) + residual))
    squares = few.weights @ (few.y - matrix @ [0, 1, 1, 1]) ** 2
    assert squares / (residual @ residual) == pytest.approx(1, rel=1e-3)


def test_the_triangular_factor_spans_blocks(monkeypatch):
    monkeypatch.setattr("pmshrink._base.triangular.CHUNK_CELLS", 1)
    A = np.random.default_rng(0).normal(size=(103, 4))
    factor = triangular_factor(A.__getitem__, *A.shape)
    np.testing.assert_allclose(factor.T @ factor, A.T @ A)


@pytest.mark.sampling
def test_the_negative_binomial_kernel_and_its_slope_are_accurate_at_any_phi():
    import pytensor
    import pytensor.tensor as pt

    def exact(y, phi):
        mu = Decimal(3).exp()
        rising = sum((1 + k / phi).ln() for k in range(y))
        return rising + 3 * y - (y + phi) * (1 + mu / phi).ln()

    y, phi = pt.dscalars("y", "phi")
    kernel = FAMILIES["negative_binomial"].log_kernel(
        Observations(y, 1, 0, 1), np.float64(3), {"phi": phi}
    )
    compiled = pytensor.function(
        [y, phi], [kernel, phi * pt.grad(kernel, phi)], mode="FAST_COMPILE"
    )
    with localcontext(prec=60):
        for count in (0, 1, 37):
            for shape in (1e-4, 2.0, 9_999.0, 10_001.0, 1e8, 1e13, 1e20):
                value, nudged = (
                    exact(count, Decimal(shape) * k) for k in (1, 1 + Decimal("1e-12"))
                )
                expected = [float(value), float(nudged - value) * 1e12]
                np.testing.assert_allclose(compiled(count, shape), expected, atol=1e-9, rtol=0)
