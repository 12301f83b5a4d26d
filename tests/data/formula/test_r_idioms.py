import re

import numpy as np
import pandas as pd
import pytest

from pmshrink.data import Dataset

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": RNG.uniform(20, 90, 60), "y": RNG.normal(size=60), "g": [*"abc"] * 20})


def advice_for(term):
    with pytest.raises(ValueError, match=r"Write|Leave") as caught:
        Dataset.from_formula(f"y ~ {term}", TABLE)
    return str(caught.value)


@pytest.mark.parametrize(
    ("typed", "advised", "columns"),
    [
        ("rcs(age, 4)", "cr(age, df=3)", 3),
        ("rcs(age, 3)", "cr(age, df=2)", 2),
        ("rcs(age)", "cr(age, df=4)", 4),
        ("rcs(log(age), parms=5)", "cr(log(age), df=4)", 4),
        ("ns(age, 3)", "cr(age, df=3)", 3),
        ("ns(age, df=5)", "cr(age, df=5)", 5),
        ("ns(age, knots=c(40, 60))", "cr(age, knots=[40, 60])", 3),
        ("pol(age, 3)", "poly(age, 3)", 3),
        ("lsp(age, 50)", "bs(age, knots=[50], degree=1)", 2),
        ("factor(g)", "C(g)", 2),
        ("as.factor(g)", "C(g)", 2),
        ("relevel(factor(g), ref='b')", "C(g, reference='b')", 2),
    ],
)
def test_the_advice_can_be_followed_and_has_r_s_number_of_columns(typed, advised, columns):
    assert f"Write {advised}" in advice_for(typed)
    assert Dataset.from_formula(f"y ~ {advised}", TABLE).X.shape[1] == columns


def test_a_penalized_spline_is_pointed_to_a_smooth():
    assert "Write s(age)" in advice_for("pspline(age)")
    assert len(Dataset.from_formula("y ~ s(age)", TABLE).design.terms) == 2


def test_given_knots_get_the_same_restricted_cubic_spline():
    advised = re.search(r"Write (cr\(.*?\)),", advice_for("rcs(age, c(30, 45, 60, 80))"))[1]
    X = np.column_stack([np.ones(60), Dataset.from_formula(f"y ~ {advised}", TABLE).X])
    cube = {knot: np.maximum(TABLE.age - knot, 0) ** 3 for knot in (30, 45, 60, 80)}
    truncated = [cube[k] - (cube[60] * (80 - k) - cube[80] * (60 - k)) / 20 for k in (30, 45)]
    basis = np.column_stack([TABLE.age, *truncated])
    assert X.shape[1] == 4
    np.testing.assert_allclose(X @ np.linalg.lstsq(X, basis)[0], basis, atol=1e-6)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("bs(age, knots=c(40, 60))", "square brackets"),
        ("poly(age, 2, raw=TRUE)", "Write True"),
        ("ns(age, 3, Boundary.knots=c(30, 80))", "lower_bound="),
        ("splines::ns(age, 3)", "package"),
        ("ifelse(age > 50, 1, 0)", "where("),
    ],
)
def test_r_s_syntax_gets_advice(typed, advice):
    assert advice in advice_for(typed)


def test_labels_columns_and_own_functions_may_look_like_r():
    table = TABLE.assign(g=["a::b", "as.factor(g)"] * 30, **{"x::y": TABLE.age**2})
    formula = "y ~ I(g == 'a::b') + I(g != 'as.factor(g)') + `x::y` + rcs(age)"
    assert Dataset.from_formula(formula, table, context={"rcs": lambda x: x}).X.shape[1] == 4


def test_an_unknown_option_names_the_function_as_it_was_typed():
    with pytest.raises(ValueError, match=r": cr\(\) got an unexpected keyword argument 'degree'"):
        Dataset.from_formula("y ~ cr(age, degree=2)", TABLE)
