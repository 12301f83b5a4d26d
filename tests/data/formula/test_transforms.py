import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import pmshrink as pms
from pmshrink.storage.designs import DESIGN
from tests.data.examples import build, clean, with_column
from tests.storage.round_trips import round_trip

GRADES = np.append(np.resize([1.0, 2, 3], 59), 4)
LEARNERS = [
    "poly(v, 3)",
    "bs(v, df=4)",
    "bs(v, df=4, lower_bound=1.5)",
    "bs(v, knots=[3.5])",
    "cr(v, df=3)",
    "cr(v, df=3, lower_bound=1.5, upper_bound=5)",
    "cr(v, knots=[2, 3.5])",
    "cc(v, df=3)",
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
    for spline in ["bs", "cr"] if whole else ["bs", "cr", "cc"]:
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


@pytest.mark.parametrize(
    "clock",
    [
        np.arange(24),
        np.arange(1, 13),
        np.arange(48) / 2,
        np.arange(24) / 24 + 0.3,
        np.float32(np.arange(12) * np.pi / 6),
        np.array([1, 40, 95, 200, 365]),
    ],
)
def test_a_clock_keeps_its_period_also_in_a_fold(clock):
    x = np.resize(clock, 60)
    dataset = build("y ~ cc(v, df=3)", with_column(x))
    for state in map(state_of, [dataset, dataset.reweighted(x < x.max())]):
        assert (state["lower_bound"], state["upper_bound"]) == (x.min(), x.max())


def test_rounding_to_hundreds():
    dataset = build("y ~ round(v, -2)", with_column(np.linspace(0, 1000, 60)))
    assert_array_equal(np.unique(dataset.X), np.arange(0, 1001, 100))
