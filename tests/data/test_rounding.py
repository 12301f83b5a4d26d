import io

import numpy as np
import pandas as pd
import pytest

from pmshrink.data import Scaling
from pmshrink.data.formula.syntax import Names
from pmshrink.data.rounding import differs_by_rounding, without_rounding
from tests.data.examples import build, clean

RNG = np.random.default_rng(0)


def total_of(parts, whole=1):
    shares = np.random.default_rng(parts).dirichlet(np.ones(parts), 60) * whole
    return pd.Series(np.cumsum(shares.astype(np.float32), axis=1)[:, -1], name="total")


def through_csv(column, **options):
    return pd.read_csv(io.StringIO(column.to_csv(index=False, **options)))["total"]


@pytest.mark.parametrize(
    "route",
    [
        lambda column: column,
        lambda column: column.astype(float),
        lambda column: column.astype("Float32"),
        lambda column: column.astype("float32[pyarrow]"),
        lambda column: column.mask(column.index < 20),
        through_csv,
        lambda column: through_csv(column.astype(float)),
        lambda column: through_csv(column, float_format="%.9g"),
        lambda column: through_csv(column, float_format="%.15g"),
    ],
)
@pytest.mark.parametrize(("parts", "whole"), [(4, 1), (500, 1), (6, 100), (20, 1e6)])
def test_a_float32_total_becomes_constant_and_keeps_its_gaps(route, parts, whole):
    given, notes = clean().assign(total=route(total_of(parts, whole))), []
    table = without_rounding(given, [("x",), ("g", "total")], notes)
    assert given.total.nunique() > 1 == table.total.nunique()
    assert table.total.mean() == pytest.approx(whole)
    assert table.total.isna().equals(given.total.isna())
    assert table.drop(columns="total").equals(clean())
    assert "'total'" in notes[0]


@pytest.mark.parametrize(
    "values",
    [
        1.7e9 + RNG.uniform(0, 60, 60),
        1.7e9 + RNG.integers(0, 3, 60) * 128.0,
        1.7e12 + np.arange(60) / 4,
        20240101.0 + np.arange(3),
        2.0**23 + np.arange(3),
        1e6 + np.arange(3) / 2,
        1e6 + np.arange(-10, 11) / 10,
        np.array([2024010.1, 2024010.2, 2024010.4]),
        52.52 + np.arange(4) * 1e-5,
        1 + 1e-8 * RNG.normal(size=60),
        1e-30 * RNG.normal(size=60),
        1e-300 * RNG.normal(size=60),
        np.float32(1e6 + RNG.normal(size=60)),
        np.float32(37 + 0.001 * RNG.normal(size=60)),
    ],
)
def test_measurements_with_a_small_spread_survive(values):
    assert not differs_by_rounding(values.astype(float))


def test_float64_rounding_counts_too_and_codes_in_c_never_do():
    table = clean().assign(total=RNG.dirichlet(np.ones(9), 60).sum(axis=1))
    assert table.total.nunique() > 1 == without_rounding(table, [("total",)], []).total.nunique()
    names = Names(table.columns, None)
    assert without_rounding(table, [(names.factor(names.hide("C(total)")),)], []) is table


@pytest.mark.parametrize("term", ["total", "scale(total)", "log(total)", "I(total - 1)"])
def test_no_term_scales_the_rounding_up(term):
    table = clean().assign(total=total_of(4).mask(lambda total: total.index == 3))
    dataset = build(f"y ~ {term} + x", table, missing="impute")
    assert Scaling.of(dataset.X, dataset.obs.mass).varies.tolist() == [False, True]


def test_such_an_outcome_is_refused():
    with pytest.raises(ValueError, match="'y' is constant but for rounding: it is always 1"):
        build("y ~ x", clean().assign(y=total_of(4)))


def remainder_of(parts, whole, kind, one_by_one):
    shares = (np.random.default_rng(parts).dirichlet(np.ones(parts), 60) * whole).astype(kind)
    if one_by_one:
        return pd.Series(np.subtract.reduce([np.full(60, whole, kind), *shares.T]), name="total")
    return pd.Series(kind(whole) - np.cumsum(shares, axis=1)[:, -1], name="total")


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize(("parts", "whole"), [(3, 1), (8, 1), (200, 1), (6, 100)])
def test_the_whole_less_a_total_of_shares_gets_no_slope(kind, one_by_one, parts, whole):
    column = remainder_of(parts, whole, kind, one_by_one)
    routes = [column, through_csv(column), column.mask(column.index < 20, 0)]
    routes += [] if one_by_one else [through_csv(column, float_format="%g")]
    for values in routes:
        assert values.nunique() > 1
        dataset = build("y ~ total + x", clean().assign(total=values))
        assert Scaling.of(dataset.X, dataset.obs.mass).varies.tolist() == [False, True]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_remainder_that_the_formula_computes_is_refused(kind):
    shares = pd.DataFrame(RNG.dirichlet(np.ones(3), 60).astype(kind), columns=list("abc"))
    with pytest.raises(ValueError, match="is 0 but for rounding"):
        build("y ~ x + I(1 - a - b - c)", clean().join(shares))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_columns_in_tiny_units_survive_at_every_scale(kind):
    rng = np.random.default_rng(0)
    shapes = [rng.normal(size=60), rng.integers(0, 2, 60), rng.integers(-3, 4, 60)]
    for power in range(2, 22):
        for unit in (1, 2.5, 6):
            for shape in shapes:
                values = (shape * unit * 10.0**-power).astype(kind)
                assert not differs_by_rounding(values.astype(float)), (power, unit)
