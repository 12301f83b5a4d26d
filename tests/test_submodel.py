import pickle

import numpy as np
import pandas as pd
import pytest

from pmshrink.data import Dataset
from pmshrink.results.draws import ParameterDraws
from pmshrink.submodel import Submodel
from tests.fakes import simulated_table


def submodel(dataset, terms, means, *, sd=0.1, forced=()):
    design = dataset.design.restrict(dataset.design.find(terms, "terms") if terms else [])
    coefficients = np.array(means) + sd * np.array([[-1.0], [0.0], [1.0]])
    named = {each.name: np.array([1.0, 2.0, 3.0]) for each in dataset.family.parameters}
    column_sd = np.full(len(means) - 1, 2.0)
    return Submodel(
        design,
        dataset.outcome,
        ParameterDraws.of(coefficients[..., None], named),
        column_sd,
        kl=0.0125,
        forced=forced,
    )


@pytest.fixture(scope="module")
def gaussian():
    return Dataset.from_formula("y ~ .", simulated_table("gaussian"))


def test_it_needs_only_its_own_columns_and_survives_pickle(gaussian):
    small = submodel(gaussian, ["c", "a"], [1, 2, -3], forced=("c",))
    small = pickle.loads(pickle.dumps(small))
    assert (small.terms, small.forced, small.size, small.kl) == (["a"], ("c",), 1, 0.0125)
    assert small.predict(pd.DataFrame({"a": [1.0], "c": [10.0]})).item() == pytest.approx(18)
    assert small.effects("sd").estimate.to_dict() == pytest.approx({"c": 4, "a": -6})
    assert small.idata.posterior["coefficients"].sel(coefficient="a").mean() == pytest.approx(-3)


def test_it_prints_its_equation(gaussian):
    small = submodel(gaussian, ["c", "a"], [-1, 2.5e-8, -3e8], sd=1e-10)
    assert str(small) == small.equation() == "mean(y) = -1.000 + 2.500e-08 * c - 3.000e+08 * a"


def test_the_equation_keeps_the_digits_that_the_sd_calls_for(gaussian):
    assert submodel(gaussian, ["a"], [2024.37, 1]).equation() == "mean(y) = 2024.37 + 1.000 * a"


def test_the_equation_names_the_event_and_the_offset():
    table = simulated_table("binomial").assign(y=lambda t: t.y.map({0: "well", 1: "ill"}))
    dataset = Dataset.from_formula("y ~ a", table, event="ill", offset="c")
    equation = submodel(dataset, ["a"], [1, 2]).equation()
    assert equation.splitlines()[:4] == [
        "log odds(y = ill) = 1.000 + 2.000 * a + offset",
        "probability(y = ill) = 1 / (1 + exp(-log odds(y = ill)))",
        "where",
        "  offset = c",
    ]


def test_a_long_equation_prints_on_several_lines():
    X = np.random.default_rng(0).normal(size=(30, 21))
    dataset = Dataset.from_arrays(X[:, 1:], X[:, 0])
    small = submodel(dataset, [f"x{j}" for j in range(20)], np.arange(21))
    assert max(map(len, repr(small).splitlines())) <= 100
    assert repr(small).split() == small.equation().split()


def test_the_summary_says_that_intervals_are_projected(gaussian):
    small = submodel(gaussian, ["c", "a"], [1, 2, -3], forced=("c",))
    text = " ".join(small.summary(alpha=0.5).as_text().split())
    assert "mean sd 25% 75%" in text
    assert "a -3.000 0.100 -3.050 -2.950" in text
    assert "sigma 2.00 1.00 1.50 2.50" in text
    assert small.equation() in text
    assert "not those of a refit" in text


def test_the_intercept_alone(gaussian):
    small = submodel(gaussian, [], [5])
    assert small.predict(simulated_table("gaussian", rows=2)).tolist() == pytest.approx([5, 5])
    assert small.effects().empty
    assert set(small.idata.posterior) == {"Intercept", "sigma"}
    assert "mean(y) = 5.000" in small.summary().as_text()
