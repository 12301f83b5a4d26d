import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import pmshrink as pms
from pmshrink.data import Dataset


def table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "dose mg": rng.lognormal(size=rows) * (rng.random(rows) < 0.5),
            "nine": np.arange(rows) % 9,
            "ten": np.arange(rows) % 10,
            "g": rng.choice(list("abc"), rows),
            "y": rng.normal(size=rows),
        }
    )


def terms_of(formula, rows=None):
    design = Dataset.from_formula(formula, table() if rows is None else rows).design
    return [term.name for term in design.terms]


def curve_of(x, **options):
    return Dataset.from_formula("y ~ s(x)", table(len(x)).assign(x=x), **options).X[:, 1:]


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ s(x) + g", ["x", "s(x)", "g"]),
        ("y ~ x + s(x, k=4)", ["x", "s(x, k=4)"]),
        ("y ~ s(x) + s(ten) - (s(x) + x) - (s(ten))", ["ten"]),
        ("y ~ s(exp(x))", ["exp(x)", "s(exp(x))"]),
        ("y ~ s(.)", ["x", "s(x)", "dose mg", "s(`dose mg`)", "nine", "ten", "s(ten)", "g"]),
        ("y ~ s( . , k=5) - s(x) - `dose mg` - ten", ["x", "nine", "g"]),
        (
            "y ~ s(.) + s(x, k=4) - `dose mg` - ten - g + s(nine)",
            ["x", "nine", "s(nine)", "s(x, k=4)"],
        ),
    ],
)
def test_a_smooth_is_a_line_and_its_curve(formula, terms):
    assert terms_of(formula) == terms


def test_a_curves_parent_is_its_line():
    design = Dataset.from_formula("y ~ g + s(exp(x)) + I(ten / 2) + s(ten) + ten:g", table()).design
    names = [term.name for term in design.terms]
    assert {names[a]: names[b] for a, b in design.smooths.items()} == {
        "exp(x)": "s(exp(x))",
        "ten": "s(ten)",
    }


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(g)", "column 'g' is a factor"),
        ("y ~ s(C(ten))", "A factor has no curve"),
        ("y ~ s(x > 0)", "at least three different values"),
        ("y ~ s(x) * g", r"s\(x\) can't be in an interaction"),
        ("y ~ x + (s(x) | g)", "can't be in a group term"),
        ("y ~ s(x, ten)", "one column"),
        ("y ~ s(x, bs='cr')", "one column, and k="),
        ("y ~ s(x, k=2)", "k must be"),
        ("y ~ I(2 * s(x))", "outermost"),
        ("y ~ s(x) + s(x, k=5)", "same column"),
        ("s(y) ~ x", "The outcome can't be"),
    ],
)
def test_smooths_without_a_meaning_are_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        terms_of(formula)


@pytest.mark.parametrize("name", ["x", "dose mg", "ten"])
def test_independent_coefficients_give_the_penalty_on_the_second_derivative(name):
    dataset = Dataset.from_formula("y ~ s(z)", table().assign(z=table()[name]))
    (part,) = dataset.design.parts.values()
    (knots,) = (state["knots"] for state in part.state.values())
    grid = np.linspace(knots[0], knots[-1], 40_001)
    columns = dataset.design.matrix(pd.DataFrame({"z": grid}))[:, 1:]
    bends = np.diff(columns, 2, axis=0)
    penalty = bends.T @ bends
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(6), atol=2e-3)
    natural = CubicSpline(
        knots, dataset.design.matrix(pd.DataFrame({"z": knots})), bc_type="natural"
    )
    np.testing.assert_allclose(natural(grid)[:, 1:], columns, atol=1e-9)
    np.testing.assert_allclose(np.corrcoef(dataset.X.T), np.eye(7), atol=1e-7)


def test_no_knot_follows_one_wild_value():
    ages = np.append(np.arange(119) % 40 + 30, 9999)
    (part,) = Dataset.from_formula("y ~ s(x)", table().assign(x=ages)).design.parts.values()
    assert np.ptp(part.state["s(v0)"]["knots"]) == 69 - 31


def test_a_curve_goes_on_straight_beyond_the_data():
    design = Dataset.from_formula("y ~ s(x)", table()).design
    for side in -1, 1:
        columns = design.matrix(pd.DataFrame({"x": side * np.array([4.0, 5, 9])}))
        np.testing.assert_allclose(4 * (columns[1] - columns[0]), columns[2] - columns[1])
        assert np.abs(columns[1] - columns[0])[1] > 0.1


@given(st.floats(-1e4, 1e4), st.sampled_from([1e-6, -0.3, 7.0, 1e9]), st.integers(0, 99))
def test_shifting_or_rescaling_a_column_leaves_its_curves_prior_as_it_was(shift, times, seed):
    x = table(seed=seed).x
    own, moved = curve_of(x), curve_of((x + shift) * times)
    np.testing.assert_allclose(moved @ moved.T, own @ own.T, atol=1e-6)


def test_frequency_weights_are_copies_of_rows():
    x, copies = table().x.to_numpy(), 1 + np.arange(120) % 3
    weighted = curve_of(x, weights=copies, weight_type="frequency")
    np.testing.assert_allclose(
        weighted.repeat(copies, axis=0), curve_of(x.repeat(copies)), atol=1e-8
    )


def test_the_prior_leaves_a_curves_columns_as_they_are_unless_it_is_unpenalized():
    model = pms.Model.from_formula("y ~ s(x) + s(ten)", table(), unpenalized="x")
    lines, curves = model.problem.shrunk
    assert (lines.size, curves.size, curves.count) == (1, 12, 2)
    np.testing.assert_allclose(model.problem.X[:, 1:7], model.dataset.X[:, 1:7], atol=1e-12)
    free = pms.Model.from_formula("y ~ s(x) + s(ten)", table(), unpenalized="s(x)")
    assert free.unpenalized == ("x", "s(x)")
