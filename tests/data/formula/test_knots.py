import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pmshrink.data import Dataset
from pmshrink.data.formula.knots import quantile_knots

RNG = np.random.default_rng(0)
# Rounded to 0.1, with a long tail that holds most of the different values.
CREATININE = np.round(np.r_[RNG.lognormal(0, 0.25, 1940), RNG.uniform(2, 14, 60)], 1)
DOSES = RNG.lognormal(size=300)
FOUR_INNER_KNOTS = ["cr(v, df=5)", "bs(v, df=7)", "cc(v, df=4, period=100)"]


def dataset_of(term, x, **options):
    table = pd.DataFrame({"v": x, "y": np.sin(np.arange(len(x)))})
    return Dataset.from_formula(f"y ~ {term}", table, **options)


def inner_knots(term, x, **options):
    (state,) = dataset_of(term, x, **options).design.parts[0].state.values()
    return np.unique(state["knots"])[1:-1]


def error_of_fit(X, target):
    X = np.c_[np.ones(len(X)), X]
    return X @ np.linalg.lstsq(X, target)[0] - target


@pytest.mark.parametrize("term", FOUR_INNER_KNOTS)
def test_knots_are_the_quantiles_of_the_rows_and_their_copies(term):
    shares = [0.2, 0.4, 0.6, 0.8]
    assert_allclose(inner_knots(term, CREATININE), np.quantile(CREATININE, shares))
    values, copies = np.unique(CREATININE, return_counts=True)
    counted = inner_knots(term, values, weights=copies, weight_type="frequency")
    assert_allclose(counted, np.quantile(CREATININE, shares))


def test_a_j_shape_in_rounded_values_can_be_drawn():
    shape = np.minimum(4 * np.log(CREATININE / 0.9) ** 2, 2 + CREATININE / 10)
    assert error_of_fit(dataset_of("cr(v, df=4)", CREATININE).X, shape).std() < 0.4 * shape.std()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_the_curves_are_those_of_r():
    program = """x <- scan("stdin", quiet = TRUE); ends <- c(0.5, 12); library(splines)
        write.table(cbind(ns(x, df = 4, Boundary.knots = ends), bs(x, df = 6)), col.names = FALSE,
                    row.names = FALSE)"""
    text = " ".join(map(str, CREATININE))
    done = subprocess.run(["Rscript", "-e", program], input=text, capture_output=True, text=True)
    theirs = np.loadtxt(done.stdout.splitlines())
    natural = dataset_of("cr(v, df=4, lower_bound=0.5, upper_bound=12)", CREATININE).X
    assert_allclose(error_of_fit(natural, theirs[:, :4]), 0, atol=1e-9)
    basis = dataset_of("bs(v, df=6)", CREATININE).X
    assert_allclose(error_of_fit(basis, theirs[:, 4:]), 0, atol=1e-9)


@pytest.mark.parametrize("term", FOUR_INNER_KNOTS)
def test_a_spike_at_an_end_leaves_the_knots_to_the_other_rows(term):
    found = inner_knots(term, np.r_[np.zeros(700), DOSES.round(1).clip(0.1)])
    assert_allclose(found, np.quantile(DOSES.round(1), [0.2, 0.4, 0.6, 0.8]), atol=0.1)


@pytest.mark.parametrize("noise", [0, 1e-15])
def test_a_spike_within_the_range_takes_one_knot(noise):
    x = np.r_[np.linspace(0, 1, 101)[:-1], 1 + noise * RNG.normal(size=900), np.linspace(1, 4, 201)]
    assert_allclose(inner_knots("cr(v, df=5)", x), [0.5, 1, 2, 3], atol=0.02)


@given(st.lists(st.sampled_from([0.01, 1, 2, 50, 1000]), min_size=2, max_size=9), st.integers(0, 9))
def test_any_ties_give_as_many_knots_as_asked_for(copies, count):
    values = np.arange(len(copies)) ** 2.0
    knots = quantile_knots(values, np.array(copies, float), count, 0, values[-1])
    assert len(knots) == count
    assert (np.diff([0, *knots, values[-1]]) > 0).all()


@given(st.lists(st.sampled_from([1, 2, 50, 1000]), min_size=3, max_size=9), st.integers(3, 7))
def test_ties_waste_no_column(copies, df):
    values = np.arange(len(copies), dtype=float)
    for spline in ("cr", "bs"):
        X = dataset_of(f"{spline}(v, df={df})", np.repeat(values, copies)).X
        assert np.linalg.matrix_rank(np.c_[np.ones(len(X)), X]) == min(df + 1, len(values))
