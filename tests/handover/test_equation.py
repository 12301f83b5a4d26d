"""The printed equation, typed back in, against `predict`."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pmshrink as pms


def projected(columns, y, draws=200):
    """A submodel whose draws are from the exact posterior of least squares, with a noise of 1."""
    X = pd.DataFrame(columns)
    basis = np.linalg.qr(np.column_stack([np.ones(len(X)), X - X.mean()]))[0]
    noise = np.random.default_rng(0).normal(size=(draws, basis.shape[1]))
    eta = (y @ basis + noise) @ basis.T
    reference = pms.Reference(X, y, eta, family="gaussian", dispersion=1)
    return pms.project(reference, list(X), n_jobs=1), X


def typed_in(text, X):
    right = re.search(r"mean\(y\) =(\s+\S+(?:\s+[-+]\s+\S+\s+\*\s+x\d)+)", text)[1]
    return eval(" ".join(right.split()), dict(X.items()))


def curved_years(draws):
    year = np.resize(np.arange(1990.0, 2025), 200)
    y = 0.05 * (year - 2005) ** 2 + np.random.default_rng(0).normal(size=200)
    return projected({"x1": year, "x2": year**2}, y, draws)


@pytest.mark.parametrize("draws", [1, 3, 200])
def test_every_printed_form_of_a_curve_in_years_predicts(draws, tmp_path):
    small, X = curved_years(draws)
    pms.save(small, tmp_path / "small.nc")
    loaded = pms.load(tmp_path / "small.nc")
    for text in (small.equation(), loaded.equation(2), repr(loaded), str(loaded.summary())):
        np.testing.assert_allclose(typed_in(text, X), small.predict(X), atol=0.01)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    origin=st.floats(-1e7, 1e7),
    unit=st.sampled_from([1e-6, 1, 1e6]),
    apart=st.sampled_from([1e-4, 1e-2, 1]),
    digits=st.integers(1, 5),
)
def test_rounding_moves_no_prediction_by_a_tenth_of_its_sd(origin, unit, apart, digits):
    a, b, c, noise = np.random.default_rng(1).normal(size=(4, 80))
    columns = {"x1": (origin + a) * unit, "x2": origin + a + apart * b, "x3": c}
    small, X = projected(columns, 3 * a + 5 * b + noise)
    miss = np.abs(typed_in(small.equation(digits), X) - small.predict(X))
    assert (miss <= small.predict_draws(X).std(axis=1) / 10).all()


def test_ordinary_columns_keep_four_digits():
    a, b, noise = np.random.default_rng(1).normal(size=(3, 80))
    small, _ = projected({"x1": a, "x2": b}, 4 + 2 * a + 3 * b + noise)
    assert re.fullmatch(r"mean\(y\) = \d\.\d{3}( \+ \d\.\d{3} \* x\d){2}", small.equation())
