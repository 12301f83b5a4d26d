"""ROC curves, measures at a threshold and net benefit, against other libraries and brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.util import Surv
from statsmodels.stats.proportion import proportion_confint

import pmshrink as pms
from pmshrink.evaluation.events import Event
from pmshrink.evaluation.thresholds import measures_at
from tests.censored import cohort, cohort_fit
from tests.evaluation.known_risks import DCURVES, THRESHOLDS, TIME, patients
from tests.evaluation.models import QUIET, exponential, fixed
from tests.fakes import GRADES, fake_fit, simulated_fit, simulated_table

ROWS = patients()
TRUE, ROUGH = fixed("y ~ a + b", ROWS, [-0.7, 1, 0.5]), fixed("y ~ b", ROWS, [-0.6, 0.4])
HAZARDS = exponential("a + b", ROWS, [1, 0.5], -0.7)
SHARES = ["sensitivity", "specificity", "ppv", "npv"]


def by_scikit_learn(y, positive, weights=None):
    scores = metrics.precision_recall_fscore_support(y, positive, sample_weight=weights)
    return np.r_[scores[1][::-1], scores[0][::-1]]


def test_the_curve_and_the_measures_are_scikit_learn_s_under_survey_weights():
    weights = np.random.default_rng(0).lognormal(size=len(ROWS))
    found = pms.evaluate(TRUE, ROWS, baseline=ROUGH, weights=weights, weight_type="sampling")
    table = found.at_threshold(0.3)
    for model, column in ((TRUE, "estimate"), (ROUGH, "baseline")):
        risk, curve = model.predict(ROWS), found.roc(baseline=model is ROUGH)
        expected = metrics.roc_curve(ROWS.y, risk, sample_weight=weights, drop_intermediate=False)
        assert_allclose(
            [1 - curve.specificity, curve.sensitivity, curve.index], expected, atol=1e-12
        )
        assert_allclose(table[column][SHARES], by_scikit_learn(ROWS.y, risk >= 0.3, weights))
    assert_allclose(table["diff"], table.estimate - table.baseline)


def test_plain_rows_get_exact_binomial_intervals():
    table = pms.evaluate(TRUE, ROWS, alpha=0.1).at_threshold(0.4)
    (tn, fp), (fn, tp) = metrics.confusion_matrix(ROWS.y, ROWS.of_y >= 0.4)
    right, wrong = np.array([tp, tn, tp, tn]), np.array([fn, fp, fp, fn])
    expected = proportion_confint(right, right + wrong, 0.1, "beta")
    assert_allclose(table.loc[SHARES, ["lower", "upper"]].T, expected, atol=2e-4)


@pytest.mark.filterwarnings("error")
def test_a_threshold_that_no_row_reaches():
    table = pms.evaluate(TRUE, ROWS, baseline=ROUGH).at_threshold(0.9999)
    assert table.loc["ppv"].isna().all()
    assert table.estimate["net_benefit"] == table.estimate["sensitivity"] == 0
    assert table.upper["sensitivity"] == pytest.approx(1 - 0.025 ** (1 / ROWS.y.sum()))
    assert table.diff_upper["sensitivity"] > 0


@pytest.mark.parametrize(
    ("model", "outcome", "risk", "time"),
    [(TRUE, "y", "of_y", None), (HAZARDS, "died", "of_death", TIME)],
)
def test_net_benefit_is_that_of_dcurves(model, outcome, risk, time):
    found = pms.evaluate(model, ROWS, time=time)
    table = found.decision_curve(THRESHOLDS)
    assert_allclose(table.net_benefit, DCURVES[outcome][risk], atol=1e-8)
    assert_allclose(table.treat_all, DCURVES[outcome]["all"], atol=1e-8)
    assert found.at_threshold(0.35).estimate["net_benefit"] == pytest.approx(table.iloc[2, 0])


def test_a_rare_event_gets_finer_thresholds():
    rows = ROWS.assign(y=1 * (np.arange(len(ROWS)) < 2))
    thresholds = pms.evaluate(fixed("y ~ a", rows, [-6, 0.5]), rows).decision_curve().index
    assert thresholds[0] == 0.0001 and 0.005 < thresholds[-1] < 0.02


def test_the_curve_at_a_time_has_scikit_survival_s_area():
    fit, new = cohort_fit(cohort(150)), cohort(200, seed=1)
    found, y = pms.evaluate(fit, new, time=4), Surv.from_arrays(new.died, new.time)
    curve = found.roc()
    expected = cumulative_dynamic_auc(y, y, fit.predict(new, time=4), 4)[0][0]
    assert metrics.auc(1 - curve.specificity, curve.sensitivity) == pytest.approx(expected)
    at = found.at_threshold(curve.index[70]).estimate
    assert_allclose(at[["sensitivity", "specificity"]], curve.iloc[70])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_censored_influences_are_the_derivatives_by_each_weight(seed):
    card = pms.evaluate(HAZARDS, patients(60, seed), time=TIME).performance
    event, step = Event(card.held_out.family), np.random.default_rng(seed).normal(size=60)

    def measures(change):
        moved = replace(card.held_out, counts=card.held_out.counts + change * step)
        return measures_at(event, 0.3, replace(card, held_out=moved))[0]

    up, down = measures(1e-6), measures(-1e-6)
    for name, statistic in measures(0).items():
        slope = (up[name].value - down[name].value) / 2e-6
        assert statistic.influence @ step == pytest.approx(slope, abs=1e-7, nan_ok=True), name


def test_trials_and_copies_count_as_the_rows_that_they_stand_for():
    rows = ROWS.assign(a=ROWS.a.round(), b=ROWS.b.round())
    expected = pms.evaluate(TRUE, rows)
    cells = rows.groupby(["a", "b"]).y.agg(y="sum", n="size").reset_index()
    copies = rows.groupby(["a", "b", "y"]).size().reset_index(name="n")
    for found in (
        pms.evaluate(fixed("y ~ a + b", cells, [-0.7, 1, 0.5], trials="n"), cells),
        pms.evaluate(TRUE, copies, weights="n", weight_type="frequency"),
    ):
        for call in ("roc", "decision_curve", "calibration_curve", "residual_trend"):
            assert_allclose(getattr(found, call)(), getattr(expected, call)(), atol=1e-6)
        assert_allclose(found.at_threshold(0.3), expected.at_threshold(0.3))


@pytest.mark.parametrize("design", ["survey", "groups"])
def test_intervals_cover_where_plain_ones_would_not(design):
    rng = np.random.default_rng(0)

    def sample(rows):
        site = np.arange(rows) // 12
        a, own = (rng.normal(size=rows)[site] for _ in range(2))
        if design == "survey":
            a, own = rng.normal(size=(2, rows))
        y = 1 * (rng.random(rows) < expit(a + 2 * own))
        return pd.DataFrame({"a": a, "y": y, "site": site, "w": rng.lognormal(size=rows)})

    everyone, model = sample(300_000), fixed("y ~ a", ROWS, [0, 1])
    truth = by_scikit_learn(everyone.y, everyone.a >= 0)
    options = (
        {"weights": "w", "weight_type": "sampling"} if design == "survey" else {"groups": "site"}
    )
    tables = [pms.evaluate(model, sample(360), **options).at_threshold(0.5) for _ in range(50)]
    covered = [(t.lower[SHARES] <= truth) & (truth <= t.upper[SHARES]) for t in tables]
    assert np.mean(covered) >= 0.92
    plain = pms.evaluate(model, sample(360)).at_threshold(0.5).se[SHARES]
    assert (np.mean([t.se[SHARES] for t in tables], axis=0) > 1.3 * plain).all()


@pytest.mark.parametrize(
    ("family", "event", "members"),
    [
        ("ordinal", "marked", GRADES[2:]),
        ("ordinal", ["mild"], ["mild"]),
        ("multinomial", "lung", ["lung"]),
        ("multinomial", ["skin", "bone"], ["skin", "bone"]),
    ],
)
def test_grades_and_classes_become_an_event(family, event, members):
    fit, new = simulated_fit(family)[0], simulated_table(family, seed=1)
    found, y, risk = (
        pms.evaluate(fit, new),
        new.y.isin(members),
        fit.predict(new)[members].sum(axis=1),
    )
    cut, curve = risk.quantile(0.4), found.roc(event=event)
    assert found.auc(event=event).estimate == pytest.approx(metrics.roc_auc_score(y, risk))
    assert_allclose(curve.sensitivity, metrics.roc_curve(y, risk, drop_intermediate=False)[1])
    estimates = found.at_threshold(cut, event=event).estimate
    assert_allclose(estimates[SHARES], by_scikit_learn(y, risk >= cut))
    with pytest.raises(ValueError, match="needs to know what counts as the event"):
        found.decision_curve()


def test_cross_validation_uses_the_held_out_risks_and_widens_the_intervals(refits):
    fit = fake_fit(pms.Model.from_formula("y ~ a + b", ROWS), draws=20)
    found = pms.evaluate(fit, baseline=pms.project(fit, []), **QUIET)
    table, held_out = found.at_threshold(0.3), found.pointwise
    assert_allclose(table.estimate[SHARES], by_scikit_learn(ROWS.y, held_out.prediction >= 0.3))
    sensitivity = table.estimate["sensitivity"]
    assert table.se["sensitivity"] > 1.02 * np.sqrt(sensitivity * (1 - sensitivity) / ROWS.y.sum())
    # The folds' intercepts differ, but that is no ranking.
    assert held_out.baseline_prediction.nunique() > 1
    assert found.roc(baseline=True).to_numpy().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.at_threshold(20), "threshold must lie between 0 and 1, not 20"),
        (lambda e: e.decision_curve([0.1, 1]), "thresholds must lie between 0 and 1, not 1"),
        (lambda e: e.decision_curve(np.linspace(0.1, 0.9, 201)), "from 1 to 200 risks"),
        (lambda e: e.roc(event=1), "event is for grades and classes"),
        (lambda e: e.roc(baseline=True), "has no baseline"),
        (lambda e: pms.evaluate(TRUE, ROWS[ROWS.y == 0]).roc(), "none of those"),
        (lambda e: pms.evaluate(HAZARDS, ROWS).roc(), "Pass time= to evaluate"),
        (lambda e: pms.evaluate(fixed("a ~ b", ROWS, [0, 1], 1), ROWS).auc(), "is gaussian"),
        (lambda e: pms.plot_roc(simulated_fit("ordinal")[0], event="none"), "every level"),
    ],
)
def test_what_has_no_meaning_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(pms.evaluate(TRUE, ROWS))
