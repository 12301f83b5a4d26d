"""How grades and classes are read, and the check of proportional odds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.families.checks.base import Fitted, Terms
from pmshrink.families.checks.proportional_odds import p_values, proportional_odds
from tests.fakes import GRADES, fake_fit, simulated_table
from tests.families.known import KNOWN, family_of

X = np.random.default_rng(0).normal(size=(12, 2))


def family_for(y, **options):
    return pms.Model(X, y, **options).family


def test_an_ordered_categorical_is_ordinal_in_its_own_order_without_unused_levels():
    y = pd.Categorical(["low", "high", "mid"] * 4, ["none", "low", "mid", "high"], ordered=True)
    found = family_for(y)
    assert (found.name, found.classes) == ("ordinal", ("low", "mid", "high"))


def test_a_polars_enum_is_an_ordered_categorical():
    y = pl.Series(["low", "high", "mid"] * 4, dtype=pl.Enum(["low", "mid", "high"]))
    assert family_for(y).classes == ("low", "mid", "high")


@pytest.mark.parametrize("kind", [int, float, "Int64", "category"])
def test_numbers_are_in_numeric_order(kind):
    found = family_for(pd.Series([10, 2, 5] * 4).astype(kind), family="ordinal")
    assert found.classes == (2, 5, 10) and all(type(label) is int for label in found.classes)


@pytest.mark.parametrize("kind", [str, "category"])
def test_text_without_an_order_is_not_taken_for_grades(kind):
    y = pd.Series(["low", "high", "mid"] * 4).astype(kind)
    with pytest.raises(ValueError, match=r"order is not stated.*ordered=True"):
        family_for(y, family="ordinal")
    with pytest.raises(ValueError, match=r'family="multinomial".*family="ordinal"'):
        family_for(y)
    assert family_for(y, family="multinomial").classes == ("high", "low", "mid")


def test_whole_numbers_get_an_error_that_names_every_family_they_could_be():
    with pytest.raises(ValueError, match="counts, grades or classes") as error:
        family_for([1, 2, 3] * 4)
    for name in ("poisson", "negative_binomial", "ordinal", "multinomial", "gaussian"):
        assert f'"{name}"' in str(error.value)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
class TestRefusals:
    @pytest.mark.parametrize("code", [-9, 9, 99, 98])
    def test_a_code_for_a_gap(self, family, code):
        y = [1, 2, 3] * 3 + [1, 2, code]
        with pytest.raises(ValueError, match=f"is 1 to 3, but for {code}"):
            family_for(y, family=family)
        assert code in family_for(pd.Categorical(y, ordered=True), family=family).classes

    def test_too_many_levels(self, family):
        with pytest.raises(ValueError, match=r"101 different values.*at most 100"):
            pms.Model(np.ones((404, 1)), np.arange(404) % 101, family=family)

    def test_a_new_level_in_new_rows(self, family):
        fit = fake_fit(pms.Model(X, [1, 2, 3] * 4, family=family))
        with pytest.raises(ValueError, match=r"one of '1', '2', '3'.*holds 4"):
            fit.log_density(X[:2], [1, 4])

    def test_an_event(self, family):
        with pytest.raises(ValueError, match="event needs family"):
            family_for([1, 2, 3] * 4, family=family, event=3)


def test_a_scale_that_ends_in_9_has_no_code():
    assert family_for([1, 3, 5, 7, 9, 9] * 2, family="ordinal").classes == (1, 3, 5, 7, 9)


def test_classes_take_no_offset_and_are_not_names_of_rows():
    with pytest.raises(ValueError, match=r"offset needs.*not 'multinomial'"):
        family_for([1, 2, 3] * 4, family="multinomial", offset=X[:, 0])
    with pytest.raises(ValueError, match="12 classes in 12 rows"):
        family_for(list("abcdefghijkl"), family="multinomial")


@given(st.floats(-600, 600), st.lists(st.floats(1e-9, 400), min_size=2, max_size=2))
def test_the_grades_chances_add_up_to_1_and_mirror(eta, gaps):
    family, cutpoints = family_of("ordinal"), np.cumsum([0, *gaps]) - 3
    chances = family.prediction(np.array([[eta]]), {"cutpoints": cutpoints})[0]
    mirrored = family.prediction(np.array([[-eta]]), {"cutpoints": -cutpoints[::-1]})[0]
    assert chances.sum() == pytest.approx(1) and (chances >= 0).all()
    assert_allclose(chances, mirrored[::-1], rtol=1e-6, atol=1e-60)


def test_flat_classes_are_refused_where_only_all_of_them_together_are_separated():
    """Three wedges of a disc: no line parts one from the rest."""
    angle = np.linspace(0, 2 * np.pi, 90, endpoint=False) + 0.01
    rows = np.resize([0.05, 0.5, 1], 90)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    y = (angle * 3 // (2 * np.pi)).astype(int)
    pms.Model(rows, y == 0, prior=pms.Flat())
    with pytest.raises(ValueError, match="separate the outcome"):
        pms.Model(rows, y, family="multinomial", prior=pms.Flat())
    pms.Model(rows, np.arange(90) // 2 % 3, family="multinomial", prior=pms.Flat())


def graded(rows, seed, uneven=0.0):
    """`uneven` is how much more the first column does at the last cutpoint than at the first."""
    rng = np.random.default_rng(seed)
    columns = np.column_stack([rng.integers(0, 2, rows), rng.normal(size=(rows, 2))])
    eta, cutpoints = columns @ [0.5, 1, 0], np.array([-1.0, 0.3, 1.5])
    below = expit(cutpoints - eta[:, None] - uneven * columns[:, :1] * [-0.5, 0, 0.5])
    return columns, (below < rng.random((rows, 1))).sum(axis=1), eta, cutpoints


def test_the_score_test_is_near_the_likelihood_ratio_test():
    columns, y, *_ = graded(3000, 0, uneven=0.3)
    x = columns[:, :1]

    def loss(theta):
        below = np.pad(expit(theta[:3] - x * theta[3:]), ((0, 0), (1, 1)), constant_values=(0, 1))
        return -np.log(np.diff(below)[np.arange(len(y)), y].clip(1e-300)).sum()

    held, free = (minimize(loss, [-1, 0.3, 1.5, *[0.5] * count]) for count in (1, 3))
    terms = Terms(x, np.arange(2), ["x"])
    (found,) = p_values(y, np.ones(len(y)), x[:, 0] * held.x[3], held.x[:3], terms)
    assert stats.chi2.isf(found, 2) == pytest.approx(2 * (held.fun - free.fun), rel=0.03)


def test_it_keeps_its_level_and_names_the_offender():
    def check(seed, uneven):
        columns, y, eta, cutpoints = graded(600, seed, uneven)
        terms = Terms(columns, np.arange(4), ["uneven", "even", "noise"])
        return proportional_odds(
            Fitted(Observations.of(y), eta[:, None], {"cutpoints": [cutpoints]}, terms, 0)
        )

    assert sum(check(seed, 0).warning is not None for seed in range(200)) <= 18
    assert check(0, 1.5).warning.startswith("The odds ratio of 'uneven' differs")


def test_a_summary_gives_the_verdict_and_the_cutpoints():
    text = str(fake_fit(pms.Model.from_formula("y ~ .", simulated_table("ordinal"))).summary())
    assert "Proportional odds:" in text and "no term offends" in text
    assert f"cutpoint {GRADES[0]}|{GRADES[1]}" in text and "Intercept" not in text
    few = fake_fit(pms.Model(X, [1, 2, 3] * 4, family="ordinal"))
    assert "too few rows" in str(few.summary())


def test_a_class_s_leverage_is_that_against_the_rest():
    rng, family = np.random.default_rng(0), family_of("multinomial")
    eta = rng.normal(0, 3, (5, 1, 3)) + rng.normal(size=(5, 400, 3)) * [0.2, 1, 2]
    p = KNOWN["multinomial"].distribution(eta, 1).mean()
    expected = (np.log(p / (1 - p)).var(axis=1) * (p * (1 - p)).mean(axis=1)).max(axis=1)
    assert_allclose(family.leverage(None, eta, {}, slice(None)), expected)


@pytest.mark.parametrize("grades", [2, 3, 100])
def test_flat_grades_are_refused_where_a_column_puts_them_in_order(grades):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    y = pd.qcut(rows[:, 1], grades, labels=False)
    with pytest.raises(ValueError, match=r"separate the outcome.*: 'x1'\. Remove"):
        pms.Model(rows, y, family="ordinal", prior=pms.Flat())
    y[rows[:, 1].argsort()[::20]] = np.resize([grades - 1, 0], 10)
    pms.Model(rows, y, family="ordinal", prior=pms.Flat())


def test_flat_grades_may_be_separated_at_only_one_cutpoint():
    """The other cutpoint still bounds the slope that they share."""
    x = np.arange(12.0)[:, None]
    pms.Model(x, [0] * 4 + [1, 2] * 4, family="ordinal", prior=pms.Flat())


def test_numbers_as_text_are_classes_only_where_they_are_clean():
    assert family_for(["0", "1", "2"] * 4, family="multinomial").classes == ("0", "1", "2")
    for odd, message in [("?", "should hold numbers"), ("1.0", "should hold"), ("-9", "a code")]:
        with pytest.raises(ValueError, match=message):
            family_for(["0", "1", "2", odd] * 3, family="multinomial")


@pytest.mark.parametrize("grades", [3, 100])
def test_the_cutpoints_span_has_one_prior_for_any_number_of_grades(grades):
    import pymc as pm

    family = pms.families.FAMILIES["ordinal"].with_classes(range(grades))
    means, dim = family.graph_data(Observations.of(np.arange(grades)))["mean_gap"]
    with pm.Model(coords={dim: range(grades - 2)}) as model:
        family.parameters[0].add_prior("cutpoints", {"mean_gap": means})
    (variable,) = model.free_RVs
    gaps = pm.draw(variable, 500, random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(gaps.sum(axis=1), stats.expon(scale=10).cdf).pvalue > 0.01
    span = gaps[0].sum()
    shares = stats.dirichlet(np.ones(grades - 2)).logpdf(gaps[0] / span) if grades > 3 else 0
    expected = stats.expon(scale=10).logpdf(span) + shares - (grades - 3) * np.log(span)
    assert pm.logp(variable, gaps[0]).eval(mode="FAST_COMPILE") == pytest.approx(expected)


def test_an_accent_that_is_stored_in_two_ways_is_one_class():
    family = family_for(["a", "b", "\u00e9", "e\u0301"] * 3, family="multinomial")
    assert family.classes == ("a", "b", "\u00e9")
