import io
import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.data import Dataset
from pmshrink.storage.designs import DESIGN
from tests.data.examples import build, clean, term_names
from tests.storage.round_trips import round_trip


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "x*g",
        "g*h",
        "g/x",
        "g/h",
        "h %in% g",
        "x:g",
        "x + x:g",
        "(x + g + h)**2",
        "(x + g + h)^3 - x:g:h",
        "1 + log(x) + I(z**2) + np.sqrt(x) + {x * z}",
        "center(x) + scale(z) + poly(x, 3)",
        "poly(x, 2, raw=True):h",
        "standardize(x) + standardize(z, False) + standardize(log(x), True, False)",
        "standardize(x, True, True, 1) + standardize(z, rescale=False) + scale(x, False, True, 0)",
        "bs(x, 6, None, 3, False, 1, 5) + bs(z, None, [0, 0.5], 2, False, -4, 4)",
        "cr(x, 4, None, 1, 5, 'center') + cc(z, 3, None, -4, 4, 'center')",
        "cr(x, knots=[2, 3], lower_bound=1, upper_bound=5, constraints='center')",
        "C(g, contr.treatment(base='b')) + C(h, levels=['v', 'u'])",
    ],
)
def test_columns_match_formulaic(terms):
    ours = build(f"y ~ {terms}").X
    theirs = formulaic.model_matrix(terms, clean()).to_numpy(float)[:, 1:]
    assert ours.shape == theirs.shape
    gaps = np.abs(ours[:, :, None] - theirs[:, None, :]).max(axis=0)
    assert gaps.min(axis=0).max() < 1e-10


def test_columns_are_named_for_what_they_hold():
    table = clean()
    dataset = build("y ~ g*h + x:g")
    X = pd.DataFrame(dataset.X, columns=dataset.design.column_names)
    assert_array_equal(X["g[T.c]:h[T.v]"], (table.g == "c") & (table.h == "v"))
    assert_array_equal(X["x:g[b]"], table.x * (table.g == "b"))


@pytest.mark.parametrize(
    ("terms", "rank"), [("g:h", 6), ("g + g:h", 6), ("g*h", 6), ("x:g:h", 7), ("cr(x, df=4)", 5)]
)
def test_terms_have_full_rank_beside_the_intercept(terms, rank):
    X = np.column_stack([np.ones(60), build(f"y ~ {terms}").X])
    assert X.shape[1] == np.linalg.matrix_rank(X) == rank


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ 1", []),
        ("y~.", ["x", "z", "g", "h"]),
        ("y~.-g-h+log(x)", ["x", "z", "log(x)"]),
        ("y ~ x:z + z:x + z", ["z", "x:z"]),
        ("y ~ x*z - z:x", ["x", "z"]),
        ("y ~ (. - g - h)**2", ["x", "z", "x:z"]),
        ("y ~ . + g:(. - g - h)", ["x", "z", "g", "h", "g:x", "g:z"]),
        ("y ~ log( x ) + log(`x`) + np.log(x)", ["log(x)"]),
        ("y ~ Q('x') +\n  z", ["x", "z"]),
        ("I(y - x) ~ x", ["x"]),
        ("log(y) ~ .", ["x", "z", "g", "h"]),
    ],
)
def test_terms(formula, names):
    assert term_names(build(formula)) == names


@pytest.mark.parametrize(
    "formula", ["x:g + x:h", "x + x:g:h", "g:h + g:C(z > 0)", "x:g:h + x:C(z > 0):C(x > 1)"]
)
def test_terms_that_share_a_margin_span_it_once(formula):
    X = build(f"y ~ {formula}").X
    assert np.linalg.matrix_rank(np.column_stack([np.ones(len(X)), X])) == X.shape[1] + 1


@pytest.mark.parametrize(
    ("formula", "parents"),
    [
        ("x + z + I(x * z)", ("x", "z")),
        ("x + z + I(x + z)", ()),
        ("x + z + I(x / z)", ()),
        ("x + exp(z) + square(x - 3)", ("x",)),
        ("x + I(x**2) + g + x:g + I(x**2):g", ("x", "I(x ** 2)", "g", "x:g")),
        ("x:g + x:h", ("x:g",)),
    ],
)
def test_powers_and_products_have_parents(formula, parents):
    assert build(f"y ~ {formula}").design.terms[-1].parents == parents


def test_parents_are_the_lower_order_terms_in_the_design():
    terms = build("y ~ x + g + g:x + x:g:h").design.terms
    assert [term.parents for term in terms] == [(), (), ("x", "g"), ("x", "g", "g:x")]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x**2", "I(x**2)"),
        ("y ~ z + x^3", "I(x**3)"),
        ("y ~ x*x", "I(x**2)"),
        ("y ~ log(x)**2", "I(log(x)**2)"),
        ("y ~ I(x^2)", "I(x ** 2)"),
        ("y ~ x - 1", "intercept"),
        ("y ~ 0 + x", "intercept"),
        ("y ~ x + 0", "intercept"),
        ("y~-1+x", "intercept"),
        ("x + z", "needs an outcome"),
        ("~ x", "needs an outcome"),
        ("", "needs an outcome"),
        ("y ~", "can't be read"),
        ("y ~ (x", "can't be read"),
        ("y ~ log(x", "can't be read"),
        ("y ~ x z", "can't be read"),
        ("y + z ~ x", "one outcome"),
        ("y ~ x + y", "also among the predictors"),
        ("log(y) ~ x + y:z", "also among the predictors"),
        ("scale(y) ~ x", "row alone"),
        ("yy ~ x", "no column 'yy'. Did you mean 'y'?"),
        ("y ~ . - xx", "no column 'xx'. Did you mean 'x'?"),
        ("y ~ log(xx)", "no column 'xx'"),
        ("y ~ lgo(x)", "Did you mean 'log'?"),
        ("y ~ 2*x", "2 is not a term"),
        ("y ~ x + 1 | g", "in brackets of its own"),
        ("y ~ offset(x)", "offset="),
        ("cbind(x, z) ~ g", "trials="),
        ("y ~ I(x - x.mean())", "center(x)"),
        ("y ~ I(x / np.std(x))", "scale(x)"),
        ("y ~ I(x / max(x))", "rows at hand"),
        ("y ~ I(x - x[0])", "can't be used"),
        ("y ~ log(x, 2)", "takes 1 argument"),
        ("y ~ log(x - 2)", "not finite in row"),
        ("y ~ bs(log(z), df=4)", "'z' is -"),
        ("y ~ log(g)", "'g' holds text"),
        ("y ~ isin(g, [1])", "compares text with a number"),
        ("y ~ I(g > 1)", "compares text with a number"),
        ("y ~ I(g == 'A')", "no row holds. Did you mean 'a'?"),
        ("y ~ standardize(x, 1)", "write ddof=1"),
        ("y ~ standardize(x, False, center=True)", "multiple values for argument 'center'"),
        ("y ~ bs(x, df=2)", "df must be at least 3"),
        ("y ~ bs(x, dof=4)", "dof"),
        ("y ~ poly(I(x > 2), 2)", "different values"),
        ("y ~ C(g, contr.sum)", "treatment"),
        ("y ~ C(g, reference='q')", "not among its levels"),
        ("y ~ C(g, levels=['a', 'b'])", "leaves out 'c'"),
    ],
)
def test_bad_formulas_say_what_to_write(formula, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        build(formula)


AWKWARD = ["IL-6", "größe (cm)", "lambda", "Intercept", "log", "C", "np", "a:b", "a`b", "1", "µg"]
AWKWARD += ["Sepal.Length", "x1", "v0", ".", "", " ", "a\\", "it's", "print('run')", "<b>&$_%"]


def check_name(name):
    table = clean(12)[["x", "y"]].rename(columns={"x": name}).assign(x10=np.arange(12.0))
    written = "`" + name.replace("`", "``") + "`"
    dataset = build(f"y ~ . + log({written}) + x10:{written}", table)
    x = table[name]
    assert_allclose(dataset.X, np.column_stack([x, table.x10, np.log(x), x * table.x10]))
    assert dataset.design.find([name], "terms") == [0]
    assert "Intercept" not in dataset.design.column_names


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_is_data(name, capsys):
    check_name(name)
    assert capsys.readouterr().out == ""


@given(st.text("`'\"\\()[]{}~+-:. %\né0Q", max_size=6))
def test_any_name_is_data(name):
    check_name(name)


@pytest.mark.parametrize("name", ["lambda", "log", "C", "µg", "Sepal.Length", "2nd", "df", "in"])
def test_a_one_word_name_needs_no_backticks(name):
    table = clean().rename(columns={"x": name})
    dataset = build(f"y ~ {name} + log({name}) + C(g) + bs({name}, df=3)", table)
    assert_allclose(dataset.X[:, :2], np.column_stack([table[name], np.log(table[name])]))


@pytest.mark.parametrize("name", ["IL-6", "body mass", "größe (cm)", "3"])
def test_a_name_without_its_backticks_gets_a_hint(name):
    with pytest.raises(ValueError, match="backticks"):
        build(f"y ~ {name}", clean().rename(columns={"x": name}))


def test_names_that_collide_with_ours_stay_apart():
    extra = ["x:z", "log(x)", "g[T.b]", "Intercept", "`Intercept`"]
    table = clean().assign(**{name: np.arange(60.0) ** k for k, name in enumerate(extra, 1)})
    design = build("y ~ . + x:z + log(x)", table).design
    assert len({*design.column_names, "Intercept"}) == len(design.column_names) + 1
    assert len({term.name for term in design.terms}) == len(design.terms)
    found = design.find(["x:z", "`x:z`", "log(x)", "`log(x)`"], "terms")
    assert [design.terms[t].variables for t in found] == [("x", "z"), ("x:z",), ("x",), ("log(x)",)]


def test_expressions():
    t = clean()
    formula = "y ~ I((x > 2) + (z > 0)) + I(2 < x <= 3) + I((g == 'a') | ~(h == 'u'))"
    formula += (
        " + isin(g, ['a', 'c']) + where(z > 0, 'up', 'down') + clip(-x, -3, -2) + sin(pi * x)"
    )
    expected = [
        1 * (t.x > 2) + (t.z > 0),
        t.x.between(2, 3),
        (t.g == "a") | (t.h == "v"),
        t.g != "b",
        t.z > 0,
        -t.x.clip(2, 3),
        np.sin(np.pi * t.x),
    ]
    assert_allclose(build(formula).X, np.column_stack(expected))


def test_a_function_of_a_condition_has_full_precision():
    expected = np.where(clean().z > 0, np.e, 1)
    assert_allclose(build("y ~ exp(z > 0)").X[:, 0], expected, rtol=1e-15)


def test_isin_compares_a_row_with_its_own_values():
    table = clean(6).assign(x=[1, 2, 3, 4, 5, 6], z=[1, 1, 2, 2, 5, 4])
    X = build("y ~ isin(x, [z, 3]) + isin(x, [2, 6], invert=True)", table).X
    assert_array_equal(X.T, [[1, 0, 1, 0, 1, 0], [1, 0, 1, 1, 1, 0]])


@pytest.mark.parametrize("digits", [-2, -1, 0, 1, 2])
def test_halves_are_rounded_as_numpy_does(digits):
    table = clean().assign(x=(np.arange(60) + 0.5) / 10.0**digits)
    assert_array_equal(build(f"y ~ round(x, {digits})", table).X[:, 0], table.x.round(digits))


def test_the_callers_constants_are_copied_and_functions_work_but_cannot_be_stored():
    context = {"cut": 2.5, "knots": np.array([2, 3]), "ln": np.log, "half": lambda x: x / 2}
    dataset = build("y ~ I(x > cut) + ln(x) + bs(x, knots=knots)", context=context)
    assert_array_equal(dataset.X, build("y ~ I(x > 2.5) + log(x) + bs(x, knots=[2, 3])").X)
    assert round_trip(dataset.design, DESIGN).terms == dataset.design.terms
    design = build(
        "y ~ half(x) + z + third(x)", context=context | {"third": lambda x: x / 3}
    ).design
    assert_allclose(design.matrix({"x": 3, "z": 1}), [[1.5, 1, 1]])
    assert round_trip(design.restrict([1]), DESIGN).column_names == ("z",)
    with pytest.raises(ValueError, match=r"half\(x\) can't be saved"):
        round_trip(design, DESIGN)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(),
        lambda x: x / x.std(),
        lambda x: x.rank(),
        lambda x: x.clip(upper=x.quantile(0.99)),
        lambda x: x.sum(),
    ],
)
def test_a_function_of_the_other_rows_is_refused(function):
    with pytest.raises(ValueError, match="rows at hand"):
        build("y ~ f(x)", context={"f": function})


def test_a_vector_of_the_callers_is_no_column():
    with pytest.raises(ValueError, match="not a column"):
        build("y ~ I(x * w)", context={"w": np.ones(60)})


def test_wide_tables_and_long_formulas():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(1, 2, (5, 20_000)), rng.normal(size=5)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    dataset = build("y ~ . - x0 + log(x1) + x2:x3", table)
    assert_array_equal(dataset.X, np.column_stack([X[:, 1:], np.log(X[:, 1]), X[:, 2] * X[:, 3]]))
    long = build("y ~ " + " + ".join(table.columns[:1500]), table)
    assert_array_equal(long.X, Dataset.from_arrays(X[:, :1500], y).X)
    with pytest.raises(ValueError, match="interactions needs about"):
        build("y ~ .**2", table)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_file_read_with_the_wrong_separator_is_named(separator):
    table = pd.read_csv(io.StringIO(clean().to_csv(sep=separator, index=False)))
    for read in (lambda: build("y ~ x", table), lambda: build("y ~ x").design.matrix(table)):
        with pytest.raises(ValueError, match=re.escape(f"pass sep={separator!r}")):
            read()
