"""The rows of `effects` for a curve that turns."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from tests.fakes import fake_fit
from tests.plots.drawn import row_names

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": np.linspace(130, 150, 600), "z": RNG.normal(size=600), "g": np.resize(["a", "b"], 600)}
)
X, NOISE = TABLE.x.to_numpy(), RNG.normal(size=600)
LOW, HIGH = 131, 149  # the range, rounded inward


def fit_of(terms, y, **options):
    return fake_fit(pms.Model.from_formula(f"y ~ {terms}", TABLE.assign(y=y), **options), tau=1e3)


def steps_of(effects):
    """Rows x (from, to)."""
    found = [re.match(r"x: (\S+) vs ([^,]+)", name) for name in effects.index.get_level_values(-1)]
    return np.array([[float(each[2]), float(each[1])] for each in found if each])


@pytest.mark.parametrize("terms", ["cr(x, df=4)", "bs(x, df=5)", "poly(x, 2)", "x + I(x**2)"])
@pytest.mark.parametrize("sign", [1, -1])
def test_both_arms_of_a_u_start_from_its_turn(terms, sign):
    fit = fit_of(terms, sign * (X - 139) ** 2 / 20 + NOISE)
    found = fit.effects()
    steps = steps_of(found)
    assert_allclose(steps, [[139, LOW], [139, HIGH]], atol=1)
    assert_allclose(found.estimate, sign * (steps[:, 1] - 139) ** 2 / 20, rtol=0.15)
    assert_allclose(found.step, steps[:, 1] - steps[:, 0])
    assert_allclose(fit.contrast("x").estimate, found.estimate)


@pytest.mark.parametrize("y", [X / 2, (X - 130) ** 2 / 20, 0 * X])
def test_a_curve_that_only_wiggles_compares_its_quartiles(y):
    assert_allclose(steps_of(fit_of("cr(x, df=3)", y / 8 + NOISE).effects()), [[135, 145]])


def test_a_wave_has_three_arms():
    found = fit_of("cc(x, df=6, period=20)", 3 * np.sin((X - 130) * np.pi / 10) + NOISE).effects()
    assert_allclose(steps_of(found), [[135, LOW], [135, 145], [145, HIGH]], atol=1)
    assert np.sign(found.estimate).tolist() == [-1, -1, 1]


def test_each_level_has_its_own_turn():
    y = np.where(TABLE.g == "a", (X - 143) ** 2 / 10, X - 140) + NOISE
    found = fit_of("poly(x, 2) * g", y).effects()
    assert_allclose(steps_of(found), [[143, LOW], [143, HIGH], [135, 145]], atol=1)
    assert [name[-1] for name in found.index[:3]] == ["a", "a", "b"]


def test_a_turn_in_one_class_is_found():
    y = np.where(np.abs(X - 140) + 3 * NOISE > 6, "far", np.where(TABLE.z > 0, "a", "b"))
    found = fit_of("poly(x, 2)", y, family="multinomial").effects().loc["far"]
    assert_allclose(steps_of(found), [[140, LOW], [140, HIGH]], atol=1)
    assert (found.lower > 0).all()


def test_the_forest_plot_keeps_the_arms_together():
    fit = fit_of("z + poly(x, 2)", (X - 136) ** 2 / 20 + 3 * TABLE.z + NOISE)
    assert row_names(pms.plot_coefficients(fit)) == [*fit.effects().index[1:], "z"]
