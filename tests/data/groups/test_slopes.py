"""How a formula's group slopes become a block."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pmshrink as pms
from tests.fakes import grouped_table

TABLE = grouped_table("gaussian").assign(
    dose=np.random.default_rng(0).uniform(1, 9, 120), arm=np.resize(["p", "q", "r"], 120)
)


def model_of(terms, table=TABLE, **options):
    return pms.Model.from_formula(f"y ~ {terms}", table, **options)


@pytest.mark.parametrize(
    ("written", "names", "pairs"),
    [
        ("(1 + a | site)", ["site", "a | site"], [(0, 1)]),
        ("(a|site)", ["site", "a | site"], [(0, 1)]),
        ("(a + 1 | site) + (a | site)", ["site", "a | site"], [(0, 1)]),
        ("(0 + a | site)", ["a | site"], []),
        ("(a - 1 | site)", ["a | site"], []),
        ("(-1 + a + b | site)", ["a | site", "b | site"], [(0, 1)]),
        ("(1 + a || site)", ["site", "a | site"], []),
        ("(1 | site) + (0 + a | site)", ["site", "a | site"], []),
        ("(a + b | site)", ["site", "a | site", "b | site"], [(0, 1), (0, 2), (1, 2)]),
        ("(a | site/ward)", ["site", "a | site", "site:ward", "a | site:ward"], [(0, 1), (2, 3)]),
        ("(1 | rater) + (a | site)", ["rater", "site", "a | site"], [(1, 2)]),
        ("(arm || site)", ["site", "arm[T.q] | site", "arm[T.r] | site"], []),
        ("(0 + a:b | site)", ["a:b | site"], []),
    ],
)
def test_the_ways_to_write_slopes(written, names, pairs):
    (block,) = model_of(f"a + b + {written}").dataset.obs.blocks
    assert (block.names, block.pairs) == (names, pairs)


@pytest.mark.parametrize(
    ("effects", "columns"),
    [
        ("log(dose)", lambda t: [1, np.log(t.dose)]),
        ("I((a > 0) | (b > 0))", lambda t: [1, (t.a > 0) | (t.b > 0)]),
        ("arm", lambda t: [1, t.arm == "q", t.arm == "r"]),
        ("0 + arm + a", lambda t: [t.arm == "p", t.arm == "q", t.arm == "r", t.a]),
        ("b * a", lambda t: [1, t.b, t.a, t.a * t.b]),
    ],
)
def test_a_slope_multiplies_its_column_in_training_rows_and_new_ones(effects, columns):
    dataset = model_of(f"a * b + ({effects} | site)").dataset
    sites = pd.get_dummies(TABLE.site).to_numpy()
    expected = np.hstack([sites * np.reshape(x, (-1, 1)) for x in map(np.array, columns(TABLE))])
    assert_allclose(dataset.obs.blocks[0].matrix.toarray(), expected)
    new = dataset.design.read_blocks(TABLE[5:9], dataset.outcome.read(TABLE[5:9], need_y=False))
    assert_allclose(new.blocks[0].matrix.toarray(), expected[5:9])


def test_a_factor_without_an_intercept_names_its_levels():
    (block,) = model_of("a + (0 + arm | site)").dataset.design.blocks
    assert block.names == ["arm[p] | site", "arm[q] | site", "arm[r] | site"]


@pytest.mark.parametrize("option", ["1 + a | site", "(a | site)", ["a | site"]])
def test_the_option_takes_slopes(option):
    model = pms.Model(TABLE[["a", "b", "site"]], TABLE.y, group_effects=option)
    assert model.dataset.design.column_names == ("a", "b")
    assert model.dataset.design.blocks[0].pair_names == ["Intercept, a | site"]


def test_the_mean_slope_is_an_unpenalized_term():
    model = model_of("a + (log(dose) | site)")
    assert model.dataset.design.column_names == ("a", "log(dose)")
    assert model.unpenalized == ("log(dose)",)
    assert "Added 'log(dose)' to the terms" in model.dataset.notes[-1]
    assert not model_of("a + dose + (dose | site)").dataset.notes


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("(size | site)", "'size' is constant within each group of 'site'"),
        ("(1 | site) + (a | site)", r"\(1 \| site\) twice"),
        ("(a | site) + (0 + a | site)", r"\(0 \+ a \| site\) twice"),
        ("(0 | site)", "is empty"),
        ("(. | site)", "can't hold a dot"),
        ("(y | site)", "also among the predictors"),
        ("(doze | site)", "no column 'doze'"),
        ("(a + | site)", "can't be read"),
        ("(0 + a:arm | site)", "lower-order terms"),
        ("(a | pair)", "120 correlated effects for 120 rows"),
        ("(a * b * c | site/ward)", "limit is 10"),
    ],
)
def test_what_is_refused(written, message):
    with pytest.raises(ValueError, match=message):
        model_of(f"a + {written}", TABLE.assign(pair=np.arange(120) // 2))


def test_a_group_s_own_column_may_give_some_groups_an_effect():
    table = TABLE.assign(treated=TABLE["size"] > 0)
    assert model_of("a + (0 + treated | site)", table).problem.levels == 8


@pytest.mark.parametrize(("bar", "origin"), [("|", 2000), ("||", 0)])
def test_samplers_see_no_units_and_under_one_bar_no_origin(bar, origin):
    formula, weights = f"a + (dose + a {bar} site)", 1 + np.arange(120) % 3
    problems = [
        model_of(formula, table, weights=weights, weight_type="frequency").problem
        for table in (TABLE, TABLE.assign(dose=origin + 1000 * TABLE.dose))
    ]
    values, again = (problem.obs.blocks[0].values for problem in problems)
    assert_allclose(values, again, atol=1e-12)
    assert_allclose(np.average(values**2, 0, weights), 1)
    assert (abs(np.average(values[:, 1], 0, weights)) < 1e-12) == (bar == "|")


def test_a_fold_fills_a_slope_s_gaps_from_its_own_rows():
    table = TABLE.assign(dose=TABLE.dose.mask(TABLE.index % 10 == 0))
    fold = model_of("a + (dose | site)", table, missing="impute").reweighted(1.0 * (TABLE.a > 0))
    expected = table.dose.fillna(table.dose[TABLE.a > 0].mean())
    assert_allclose(fold.dataset.obs.blocks[0].values[:, 1], expected)


def test_each_imputation_has_its_own_values():
    table = TABLE.assign(dose=TABLE.dose.mask(TABLE.index < 3))
    gaps = model_of("a + (dose | site)", table, missing="multiple").gaps
    values = gaps.filled(np.array([7, 8, 9])).obs.blocks[0].values
    assert_array_equal(values[:4, 1], TABLE.dose[[7, 8, 9, 3]])


def test_a_correlated_slope_too_far_from_0_for_its_covariance_is_refused():
    far = TABLE.assign(dose=1e8 + TABLE.dose)
    with pytest.raises(ValueError, match=r"'dose' lies .* SDs from 0.*Subtract"):
        model_of("a + (a + dose | site)", far)
    assert model_of("a + (dose || site)", far).problem.levels == 16
    assert model_of("a + (dose | site)", TABLE.assign(dose=1e6 + TABLE.dose)).problem.levels == 16
