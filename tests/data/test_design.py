import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmshrink.data import Dataset, as_frame
from pmshrink.storage.designs import DESIGN
from tests.data.examples import build, clean, with_column
from tests.storage.round_trips import round_trip

RICH = "y ~ z + g*h + bs(x, df=5) + cr(z, df=3) + poly(x, 2) + scale(log(x)):g + C(x > 3)"


@pytest.fixture(scope="module")
def rich():
    return build(RICH, missing="impute")


def test_new_rows_get_their_training_values_in_any_order_and_alone(rich):
    new = clean().assign(extra="?", g=lambda t: pd.Categorical(t.g, ["c", "zz", "a", "b"]))
    assert_allclose(rich.design.matrix(new.iloc[::-1, ::-1]), rich.X[::-1])
    assert_allclose(rich.design.matrix(new.iloc[[7]]), rich.X[[7]])
    assert_allclose(rich.design.matrix(new.iloc[7].to_dict()), rich.X[[7]])
    assert rich.design.matrix(new.iloc[:0]).shape == (0, rich.X.shape[1])


def test_coding_does_not_depend_on_row_order(rich):
    other = build(RICH, clean().iloc[::-1])
    assert other.design.column_names == rich.design.column_names
    assert_allclose(other.X[::-1], rich.X, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "values", "columns"),
    [
        ("y ~ v", ["b", "c", "a"], ("v[T.b]", "v[T.c]")),
        ("y ~ v", pd.Categorical(["hi", "lo", "hi"], ["no", "lo", "mid", "hi"]), ("v[T.hi]",)),
        ("y ~ C(v)", [10.0, 2.0, 0.5], ("C(v)[T.2]", "C(v)[T.10]")),
        ("y ~ v", [True, False, True], ("v",)),
        ("y ~ v", ["a", "\u00e9", "e\u0301"], ("v[T.\u00e9]",)),
        ("y ~ v", ["a", "a", "a"], ("v[a]",)),
    ],
)
def test_levels(formula, values, columns):
    assert build(formula, with_column(values)).design.column_names == columns


@pytest.mark.parametrize("three", [3, 3.0, np.float32(3), "3"])
def test_a_numeric_level_is_found_whatever_its_type(three):
    design = build("y ~ C(v)", with_column([1, 2, 3] * 5)).design
    assert_array_equal(design.matrix({"v": [three]}), [[0, 1]])


def test_an_unseen_level_is_refused_or_averaged():
    table = with_column(["a", "a", "b", "c"] * 5)
    with pytest.raises(ValueError, match=r"'v' has the unseen level 'q'.*unseen=\"average\""):
        build("y ~ v", table).design.matrix({"v": "q"})
    design = build(
        "y ~ v*x", table, unseen="average", weights=[1, 1, 2, 4] * 5, weight_type="frequency"
    ).design
    assert_allclose(design.matrix({"v": "q", "x": 2}), [[0.25, 0.5, 2, 0.5, 1]])
    with pytest.raises(ValueError, match=r"'B '.*spells 'b'"):
        design.matrix({"v": "B ", "x": 2})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, np.nan]}, r"'x' has 1 missing value.*row 1"),
        ({"z": [None, None]}, "'z' has 2 missing values"),
        ({"g": ["a", " "]}, "'g' has 1 missing value"),
        ({"x": ["1", "1,5"]}, "'x' should hold numbers.*'1,5'"),
        ({"z": ["1", "?"]}, r"'z' should hold numbers.*'\?'"),
        ({"x": [1, np.inf]}, "'x' holds an infinite"),
        ({"x": pd.to_datetime(["2020-01-01"] * 2)}, "'x' must hold numbers"),
    ],
)
def test_bad_new_values_are_refused(change, message):
    design = build("y ~ x + exp(z) + g", missing="drop").design
    with pytest.raises(ValueError, match=message):
        design.matrix(clean(2).assign(**change))


def test_an_absent_column_is_named(rich):
    with pytest.raises(ValueError, match=r"no column 'x'\. Did you mean 'X'"):
        rich.design.matrix(clean().rename(columns={"x": "X"}))


def test_an_array_must_have_its_training_width():
    X = clean()[["x", "z", "y"]].to_numpy()
    small = Dataset.from_arrays(X, X.sum(axis=1)).design.restrict([1, 0])
    assert_array_equal(small.matrix(as_frame(X).iloc[:5]), X[:5, [1, 0]])
    assert_array_equal(small.matrix({"x0": 1, "x1": 2}), [[2, 1]])
    with pytest.raises(ValueError, match="array has 2 columns"):
        small.matrix(as_frame(X[:, [1, 0]]).iloc[:5])
    with pytest.raises(ValueError, match="pass a table with names"):
        build("y ~ x + z").design.matrix(X)


def test_splines_stay_level_or_straight_beyond_the_training_range():
    x = clean().x.max() + 0.01 * np.ptp(clean().x)  # the bounds are rounded outward
    at = {"x": [x, x + 10, x + 20]}
    level, straight = (build(f"y ~ {s}(x, df=4)").design.matrix(at) for s in ["bs", "cr"])
    assert_allclose(level[1:], level[[0, 0]])
    assert_allclose(np.diff(straight, 2, axis=0), 0, atol=1e-9)


def test_a_spline_of_a_heavily_tied_column_has_full_rank():
    X = build("y ~ bs(v, df=6)", with_column(np.maximum(np.arange(60) - 40, 0))).X
    assert np.linalg.matrix_rank(X - X.mean(axis=0)) == 6


def test_find(rich):
    find = rich.design.find
    assert find("z", "terms") == [0]
    assert find(["h:g", "g:h", "bs(x,df=5)", "`z`"], "terms") == [7, 3, 0]
    assert Dataset.from_arrays(pd.DataFrame({5: [1, 2], 0: [2, 1]}), [0, 1]).design.find(0, "") == [
        1
    ]
    with pytest.raises(ValueError, match=r"forced names 'poly\(x, 3\)'.*mean 'poly\(x, 2\)'"):
        find(["poly(x, 3)"], "forced")
    with pytest.raises(ValueError, match="part of 'g'"):
        find("g[T.b]", "terms")


def test_a_restricted_design_keeps_its_coding_and_needs_only_its_columns(rich):
    terms = rich.design.find(["g:h", "z", "g"], "terms")
    small = rich.design.restrict(terms)
    assert small.variables == ("g", "h", "z")
    assert small.terms[0].parents == ("g",)
    assert_array_equal(small.starts, [0, 2, 3, 5])
    new = clean()[["z", "h", "g"]]
    assert_array_equal(small.matrix(new), rich.X[:, rich.design.columns_of(terms)])
    assert rich.design.restrict([]).matrix(new).shape == (60, 0)


def test_a_design_and_an_outcome_hold_no_rows():
    small, large = (build(RICH, clean(n), missing="impute", weights=np.ones(n)) for n in (60, 3000))
    sizes = [len(pickle.dumps((d.design, d.outcome))) for d in (small, large)]
    assert sizes[1] < sizes[0] + 100


def test_a_design_survives_json(rich):
    loaded = round_trip(rich.design, DESIGN)
    new = clean(seed=1)
    new.loc[0] = None
    assert loaded.terms == rich.design.terms
    assert_array_equal(loaded.matrix(new), rich.design.matrix(new))


@pytest.mark.parametrize(
    "source",
    [
        "print(v0)",
        "v0.mean()",
        "v0.real",
        "v0[0]",
        "(lambda: v0)()",
        "v1",
        "f0(v0)",
        "log(",
        "v0(1)",
    ],
)
def test_a_stored_expression_must_be_made_of_known_transforms(source):
    stored = DESIGN.write(build("y ~ log(x)").design, None)
    stored["parts"]["0"]["expression"]["source"] = source
    with pytest.raises(ValueError, match="known transforms"):
        DESIGN.read(stored, None)
