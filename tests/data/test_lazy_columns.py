import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pmshrink import Model
from pmshrink.data.lazy_columns import ColumnsOnDemand, LazyColumns

SHAPES = {"rows": st.integers(2, 40), "columns": st.integers(1, 6), "seed": st.integers(0, 99)}


def lazy_and_plain(rows, columns, seed, dtype=float):
    """Some columns are 0, some a multiple of one of the table's, and some a mixture."""
    rng = np.random.default_rng(seed)
    table, centres = rng.normal(size=(rows, columns)).astype(dtype), rng.normal(size=columns)
    kept = np.flatnonzero(np.append(True, rng.random(rows - 1) < 0.8))
    recipes = rng.normal(size=(columns, 5)) * (rng.random((columns, 5)) < 0.4)
    lazy = LazyColumns(table, kept, centres, sparse.csr_array(recipes))
    return lazy, (table[kept] - centres) @ recipes, rng


@given(**SHAPES, vectors=st.sampled_from([1, 4, 9]), dtype=st.sampled_from([float, np.float32]))
def test_lazy_columns_read_and_multiply_as_their_matrix_does(rows, columns, seed, vectors, dtype):
    lazy, plain, rng = lazy_and_plain(rows, columns, seed, dtype)
    some = rng.integers(len(plain), size=3)
    for at in 0, slice(1, None), some, (slice(None), [4, 0]), (some, 2), (0, slice(2)):
        np.testing.assert_allclose(lazy[at], plain[at], atol=1e-12)
    right, left = rng.normal(size=(5, vectors)), rng.normal(size=(vectors, len(plain)))
    rounding = 1000 * np.finfo(dtype).eps
    np.testing.assert_allclose(lazy @ right, plain @ right, atol=rounding)
    np.testing.assert_allclose(left @ lazy, left @ plain, atol=rounding)
    np.testing.assert_allclose(lazy @ right[:, 0], plain @ right[:, 0], atol=rounding)


@given(**SHAPES)
def test_columns_on_demand_follow_what_is_assigned(rows, columns, seed):
    lazy, plain, rng = lazy_and_plain(rows, columns, seed)
    found, expected = ColumnsOnDemand(lazy, 7), np.vstack([plain.T, np.zeros((2, len(plain)))])
    before = found.copy()
    found[np.array([1, 6])] = expected[[1, 6]] = rng.normal(size=(2, len(plain)))
    right, left = rng.normal(size=len(plain)), rng.normal(size=(2, 7))
    np.testing.assert_allclose(found[[6, 0, 1]], expected[[6, 0, 1]], atol=1e-12)
    np.testing.assert_allclose(found @ right, expected @ right, atol=1e-12)
    np.testing.assert_allclose(left @ found, left @ expected, atol=1e-12)
    np.testing.assert_array_equal(found.any(axis=1), expected.any(axis=1))
    np.testing.assert_allclose(before[1], plain[:, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("other", "expected"),
    [(np.arange(20) % 3, np.float32), (list("ab" * 10), np.float32), (np.arange(20) / 7, float)],
)
def test_a_large_float32_table_stays_so_if_no_digit_is_lost(monkeypatch, other, expected):
    monkeypatch.setattr("pmshrink.data.lazy_columns.MOST_COPIED", 0)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((20, 5), np.float32)).add_prefix("x")
    assert Model(table.assign(other=other), rng.normal(size=20)).dataset.X.dtype == expected
