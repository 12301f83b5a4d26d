import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmshrink import Flat, Model
from pmshrink.priors.identification import separating_columns


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))


def noise(rows=400):
    return np.random.default_rng(1).normal(size=rows)


def refusal(X, y, **options):
    with pytest.raises(ValueError, match=r"With Flat\(\) the posterior is improper") as caught:
        Model(X, y, prior=Flat(), **options)
    return str(caught.value)


def test_a_constant_column(table):
    assert "constant: 'k'." in refusal(table.assign(k=3.0), noise())


def test_collinear_columns_in_any_units(table):
    table["total"] = 1e9 * (table.a - 2 * table.c + 7)
    assert "collinear: 'a', 'c', 'total'." in refusal(table, noise(), standardize=False)


def test_an_unpenalized_copy_has_a_proper_prior(table):
    model = Model(table.assign(copy=table.a), noise(), prior=Flat(), unpenalized="copy")
    assert model.problem.X.shape == (400, 5)


def test_too_many_columns(table):
    assert "too many for 4 rows" in refusal(table[:4], noise(4))
    assert "exactly" in refusal(table[:5], noise(5))
    assert Model(table[:6], noise(6), prior=Flat()).problem.X.shape == (6, 4)


def test_weights_that_add_up_to_too_few_observations(table):
    with pytest.raises(ValueError, match=r"add up to 1 .* weight_type"):
        Model(table, noise(), prior=Flat(), weight_type="frequency", weights=np.full(400, 1 / 400))
    assert (
        Model(
            table, noise(), prior=Flat(), weights=np.full(400, 0.01), weight_type="frequency"
        ).problem.X.shape[1]
        == 4
    )


def test_an_exact_fit(table):
    assert "exactly" in refusal(table, 3 + table.a - table.b)


def test_complete_separation(table):
    assert "limit: 'a', 'c'." in refusal(table, table.a + table.c > 0.5)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_a_rare_group_without_events(table, family):
    y = (noise() > 0).astype(int)
    table["rare"] = np.isin(np.arange(400), [101, 203]).astype(float)
    y[[101, 203]] = 0
    assert "limit: 'rare'." in refusal(table, y, family=family)
    y[203] = 1
    assert Model(table, y, family=family, prior=Flat()).problem.X.shape == (400, 5)


def test_separation_is_judged_on_the_rows_in_a_fold(table):
    y = (table.a > 0).to_numpy().copy()
    y[:10] = ~y[:10]
    model = Model(table[["a"]], y, prior=Flat())
    with pytest.raises(ValueError, match="separate"):
        _ = model.reweighted((np.arange(400) >= 10).astype(float)).problem


@given(st.integers(0, 10_000), st.integers(3, 60), st.floats(0, 0.5))
def test_one_column_separates_exactly_when_the_classes_do_not_overlap(seed, rows, blur):
    rng = np.random.default_rng(seed)
    x = np.append(rng.integers(-3, 4, rows), [-3, 3]).astype(float)
    event = np.append(x[:-2] + 2 * blur * rng.normal(size=rows) > 0, [False, True])
    apart = x[~event].max() <= x[event].min()
    assert bool(separating_columns(x[:, None], np.where(event, 1.0, -1.0))) == apart
