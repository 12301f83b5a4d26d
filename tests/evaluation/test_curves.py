"""Smooth calibration curves and residuals, against statsmodels and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logit

import pmshrink as pms
from tests.evaluation.known_risks import TIME, patients
from tests.evaluation.models import QUIET, exponential, fixed
from tests.fakes import fake_fit, simulated_fit, simulated_table

ROWS = patients(240)
TRUE = fixed("y ~ a + b", ROWS, [-0.7, 1, 0.5])


def restricted_cubic(x, knots):
    """Harrell's truncated powers."""
    cubes = np.maximum(np.subtract.outer(np.asarray(x), knots), 0) ** 3
    shares = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    bends = cubes[:, :-2] - cubes[:, [-2]] * shares + cubes[:, [-1]] * (shares - 1)
    return np.column_stack([np.ones(len(x)), x, bends])


@pytest.mark.parametrize("groups", [None, np.arange(240) // 2])
def test_the_curve_is_a_spline_regression_with_a_sandwich_band(groups):
    curve, x = pms.evaluate(TRUE, ROWS, groups=groups).calibration_curve(), logit(ROWS.of_y)
    knots = np.quantile(x, [0.1, 0.5, 0.9], method="inverted_cdf")
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    fit = sm.GLM(ROWS.y, restricted_cubic(x, knots), sm.families.Binomial()).fit(
        **{"cov_type": "HC0"} if groups is None else errors
    )
    expected = fit.get_prediction(restricted_cubic(logit(curve.predicted), knots))
    assert_allclose(curve.observed, expected.predicted_mean, rtol=1e-6)
    widths = np.diff(logit(curve[["lower", "upper"]])) / np.diff(logit(expected.conf_int()))
    assert 1 < widths.min() <= widths.max() < 1.03


def test_the_curve_at_a_time_finds_a_known_miscalibration_under_censoring():
    model = exponential("a + b", ROWS, [2, 1], -1.4)  # the true hazard, squared
    curves = pd.concat(
        pms.evaluate(model, patients(2000, seed), time=TIME).calibration_curve()
        for seed in range(12)
    )
    truth = -np.expm1(-TIME * np.sqrt(-np.log1p(-curves.predicted) / TIME))
    assert (curves.observed - truth).groupby(level=0).mean().abs().max() < 0.02
    assert truth.between(curves.lower, curves.upper).mean() > 0.88
    assert curves.predicted.between(curves.lower, curves.upper).mean() < 0.4


@pytest.mark.filterwarnings("error")
def test_there_is_no_curve_without_a_maximum():
    assert pms.evaluate(TRUE, ROWS.assign(y=1 * (ROWS.of_y > 0.4))).calibration_curve().empty
    assert pms.evaluate(TRUE, ROWS.assign(y=0)).calibration_curve().empty
    assert pms.evaluate(TRUE, ROWS.assign(a=1, b=1)).calibration_curve().empty


def test_two_predictions_give_a_line_through_their_outcomes():
    rows = ROWS.assign(a=1 * (ROWS.a > 0), b=0)
    curve = pms.evaluate(TRUE, rows).calibration_curve()
    assert_allclose(curve.observed.iloc[[0, -1]], rows.groupby("a").y.mean())
    assert curve.observed.is_monotonic_increasing


@pytest.mark.parametrize(
    ("family", "theirs", "kind"),
    [
        ("gaussian", sm.families.Gaussian(), "resid_response"),
        ("binomial", sm.families.Binomial(), "resid_response"),
        ("poisson", sm.families.Poisson(), "resid_pearson"),
        ("negative_binomial", sm.families.NegativeBinomial(alpha=0.5), "resid_pearson"),
    ],
)
def test_residuals_are_those_of_statsmodels(family, theirs, kind):
    table = simulated_table(family)
    glm = sm.GLM(table.y, sm.add_constant(table.a), theirs).fit()
    found = pms.evaluate(fixed("y ~ a", table, glm.params, 2.0, family=family), table).residuals()
    assert_allclose(found, np.column_stack([glm.mu, getattr(glm, kind)]))
    assert found.index.equals(table.index)


@pytest.mark.parametrize("time", [None, TIME])
def test_martingale_residuals_are_events_less_cumulative_hazards(time):
    rows = ROWS.assign(time=ROWS.time + np.linspace(0, 1e-3, len(ROWS)))  # without ties
    baseline = exponential("b", rows[:50], [0.4], -0.5)  # whose median event time is another
    model = exponential("a + b", rows, [1, 0.5], -0.7)
    found = pms.evaluate(model, rows, baseline=baseline, time=time)
    for own, eta in ((False, rows.a + 0.5 * rows.b - 0.7), (True, 0.4 * rows.b - 0.5)):
        assert_allclose(found.residuals(baseline=own).residual, rows.died - rows.time * np.exp(eta))


def test_residuals_of_grades_and_classes():
    fit, new = simulated_fit("ordinal")[0], simulated_table("ordinal", seed=1)
    found, chances = pms.evaluate(fit, new), fit.predict(new)
    rows = zip(chances.to_numpy(), new.y.cat.codes, strict=True)
    assert_allclose(found.residuals().residual, [p[:k].sum() - p[k + 1 :].sum() for p, k in rows])
    assert_allclose(found.residuals().prediction, chances @ np.arange(1, 5))
    assert_allclose(found.residuals(event=["mild"]).residual, (new.y == "mild") - chances["mild"])


def test_the_trend_shows_a_bend_that_the_model_lacks():
    rows = ROWS.assign(z=ROWS.a + np.abs(ROWS.b) ** 2 - 1, site=np.resize(["u", "v", None], 240))
    found = pms.evaluate(fixed("z ~ a", rows, [0, 1], 1), rows)
    trend = found.residual_trend("b")
    assert np.corrcoef(trend.residual, trend.against**2)[0, 1] > 0.98
    assert trend.upper.min() < -0.5 and trend.lower.max() > 2
    means = found.residual_trend("site").set_index("against").residual
    expected = (rows.z - rows.a).groupby(rows.site.fillna("(missing)")).mean()
    assert means.to_dict() == pytest.approx(expected.to_dict())


def test_a_variable_is_matched_to_the_rows_that_were_scored(refits):
    table = simulated_table("gaussian")
    table.loc[table.index[::7], "a"] = np.nan
    fit = fake_fit(pms.Model.from_formula("y ~ a", table, missing="drop"), draws=20)
    found, expected = pms.evaluate(fit, **QUIET), table.dropna().c
    for against in ("c", table.c, table.c.to_numpy(), expected):
        pd.testing.assert_series_equal(
            found.residuals(against).against, expected, check_names=False
        )
    assert_allclose(found.residuals().residual, found.pointwise.y - found.pointwise.prediction)
    for against, message in [
        ("grop", "Did you mean 'group'"),
        (table.c[::-1], "index of against doesn't match"),
        ([1, 2], "against has 2 values"),
        (table.index, "102 levels, and at most 40"),
    ]:
        with pytest.raises(ValueError, match=message):
            found.residuals(against)


def test_a_pickle_holds_no_columns():
    found = pms.evaluate(
        TRUE, ROWS.assign(name="Jane Doe"), weights=np.arange(240) % 3, weight_type="frequency"
    )
    data = pickle.dumps(found)
    assert b"Jane Doe" not in data
    assert_allclose(pickle.loads(data).residuals(ROWS.a), found.residuals("a"))
    with pytest.raises(ValueError, match=r"Pass its values, as in against=table\['a'\]"):
        pickle.loads(data).residuals("a")
