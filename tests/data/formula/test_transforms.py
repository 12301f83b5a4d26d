from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import pmshrink as pms
from pmshrink.storage.designs import DESIGN
from tests.data.examples import build, clean, with_column
from tests.storage.make_fixtures import folder_of
from tests.storage.round_trips import round_trip

GRADES = np.append(np.resize([1.0, 2, 3], 59), 4)
HOURS = np.arange(60) * 7 % 24
LEARNERS = [
    "poly(v, 3)",
    "bs(v, df=4)",
    "bs(v, df=4, lower_bound=1.5)",
    "bs(v, knots=[3.5])",
    "cr(v, df=3)",
    "cr(v, df=3, lower_bound=1.5, upper_bound=5)",
    "cr(v, knots=[2, 3.5])",
    "cc(v, df=3, period=5)",
    "scale(v)",
    "poly(scale(v), 2)",
]


def state_of(dataset):
    (state,) = dataset.design.parts[0].state.values()
    return state


@pytest.mark.parametrize("term", LEARNERS)
@pytest.mark.parametrize("kept", [[1, 2, 3], [1, 4], [2, 3], [1], [4]])
def test_a_fold_may_lack_any_values_and_still_tells_its_own_apart(term, kept):
    dataset = build(f"y ~ {term}", with_column(GRADES))
    rows = np.isin(GRADES, kept)
    rows[0] |= kept == [4]  # the outcome must vary
    fold = dataset.reweighted(rows)
    assert fold.X.shape == dataset.X.shape
    assert np.abs(fold.X).max() < 100
    assert_allclose(fold.design.matrix(dataset.table), fold.X)
    ranks = [np.linalg.matrix_rank(np.c_[np.ones(60), d.X][rows]) for d in (fold, dataset)]
    assert ranks[0] == ranks[1]
    assert_array_equal(dataset.design.matrix(dataset.table), dataset.X)


def test_a_fold_with_three_grades_gets_their_quadratic():
    table = with_column(GRADES)
    fold = build("y ~ poly(v, 3)", table).reweighted(GRADES < 4)
    assert_allclose(fold.X[:, :2], build("y ~ poly(v, 2)", table[:59]).design.matrix(table))
    assert_array_equal(fold.X[:, 2], 0)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::UserWarning")  # about so few draws
def test_k_fold_with_a_grade_of_one_row():
    table = with_column(GRADES).assign(y=lambda t: t.y + 3 * t.v)
    model = pms.Model.from_formula("y ~ poly(v, 3) + z", table)
    quiet = {"seed": 0, "progress": False, "n_jobs": 1}
    fit = model.fit("gibbs", draws=100, chains=2, **quiet)
    selection = pms.select(fit, folds=3, **quiet)
    assert selection.ranking[0] == "poly(v, 3)"
    assert selection.table.elpd[1] > selection.table.elpd[0]


@given(st.integers(0, 99), st.integers(-9, 9), st.sampled_from([0, -3, 2000]), st.booleans())
def test_no_extreme_value_is_stored_and_the_bounds_stay_near(seed, power, shift, whole):
    x = np.random.default_rng(seed).lognormal(size=60)
    x = ((np.floor(x) if whole else x) + shift) * 10.0**power
    for spline in ["bs", "cr"]:
        dataset = build(f"y ~ {spline}(v, df=5)", with_column(x))
        state = state_of(dataset)
        bounds = [state["lower_bound"], state["upper_bound"]]
        assert not np.isin([x.min(), x.max()], [*bounds, *state["knots"]]).any()
        assert 0 < (x.min() - bounds[0]) / np.ptp(x) < 0.0101
        assert 0 < (bounds[1] - x.max()) / np.ptp(x) < 0.0101
        assert_array_equal(round_trip(dataset.design, DESIGN).matrix({"v": x}), dataset.X)


def test_a_bound_does_not_give_the_extreme_away():
    x = np.linspace(18.3, 80, 59)
    states = [state_of(build("y ~ bs(v, df=5)", with_column([*x, top]))) for top in (97.1, 97.4)]
    assert states[0] == states[1]


def test_wider_bounds_leave_the_curves_that_bs_can_draw():
    x = clean().x.to_numpy()
    knots = np.r_[[x.min()] * 4, np.quantile(x, [1 / 3, 2 / 3]), [x.max()] * 4]
    tight = BSpline.design_matrix(x, knots, 3).toarray()
    X = np.c_[np.ones(60), build("y ~ bs(x, df=5)").X]
    assert_allclose(X @ np.linalg.lstsq(X, tight)[0], tight, atol=1e-10)


@pytest.mark.parametrize("options", ["", ", lower_bound=0", ", upper_bound=24"])
def test_a_cycle_needs_its_period(options):
    with pytest.raises(ValueError, match=r"cc\(v, df=3.*period=24 for hours"):
        build(f"y ~ cc(v, df=3{options})", with_column(HOURS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("period=0", "period must be"),
        ("period=24, lower_bound=0, upper_bound=23", "23 apart, but period is 24"),
        ("lower_bound=24, upper_bound=24", "must be below the upper"),
    ],
)
def test_an_impossible_period_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        build(f"y ~ cc(v, df=3, {options})", with_column(HOURS))


@pytest.mark.parametrize(
    "options",
    [
        "period=24",
        "lower_bound=0, upper_bound=24",
        "period=24, upper_bound=24",
        "period=24, lower_bound=0",
    ],
)
def test_a_cycle_repeats_after_its_period_also_in_a_fold(options):
    dataset = build(f"y ~ cc(v, df=3, {options})", with_column(HOURS + 24 * (np.arange(60) % 3)))
    assert_allclose(state_of(dataset)["knots"], [0, *np.quantile(HOURS, [0.25, 0.5, 0.75]), 24])
    for each in (dataset, dataset.reweighted(HOURS < 20)):
        midnight, next_midnight, eleven = each.design.matrix({"v": [0, 24, 23]})
        assert_allclose(midnight, next_midnight)
        assert np.abs(midnight - eleven).max() > 0.01


@pytest.mark.parametrize("study", ["splines", "terms", "unstated_period"])
def test_the_folds_of_a_saved_fit_keep_knots_that_another_rule_placed(study):
    dataset = pms.load(folder_of(2) / study / "fit.nc").model.dataset
    fold = dataset.reweighted(np.arange(len(dataset.X)) % 3 > 0)
    whole, kept = (
        [
            state["knots"]
            for part in each.design.parts.values()
            for state in part.state.values()
            if "knots" in state
        ]
        for each in (dataset, fold)
    )
    assert whole
    assert kept == whole


def test_a_fold_places_its_own_knots_also_after_saving():
    dataset = build("y ~ cr(x, df=3)")
    loaded = replace(dataset, design=round_trip(dataset.design, DESIGN))
    knots = state_of(loaded.reweighted(np.arange(60) < 40))["knots"]
    assert_allclose(knots[1:-1], np.quantile(clean().x[:40], [1 / 3, 2 / 3]))


def test_rounding_to_hundreds():
    dataset = build("y ~ round(v, -2)", with_column(np.linspace(0, 1000, 60)))
    assert_array_equal(np.unique(dataset.X), np.arange(0, 1001, 100))
