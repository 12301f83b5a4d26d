"""The measures of a censored outcome, against scikit-survival and statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logit
from sksurv import metrics
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.validation.censored import harrells_pairs, known_by, observed_risk
from pmshrink.validation.concordance import by_rank, leaving_out_pairs
from tests.censored import cohort, cohort_fit

FIT, NEW = cohort_fit(cohort(150)), cohort(200, seed=1)


def test_the_table_is_scikit_survival_s_on_the_same_predictions():
    found, risk = pms.evaluate(FIT, NEW, time=4), FIT.predict(NEW, time=4)
    y, early = Surv.from_arrays(NEW.died, NEW.time), NEW.died * (NEW.time <= 4)
    curve = SurvfuncRight(NEW.time, NEW.died)
    cox = PHReg(NEW.time, FIT.predict_draws(NEW, "link").mean(axis=1).to_frame(), early).fit()
    expected = {
        "elpd": FIT.log_density(NEW).sum(),
        "c_index": metrics.concordance_index_censored(y["event"], y["time"], risk)[0],
        "uno_c": metrics.concordance_index_ipcw(y, y, risk, tau=4)[0],
        "auc": metrics.cumulative_dynamic_auc(y, y, risk, 4)[0][0],
        "brier": metrics.brier_score(y, y, 1 - risk, 4)[1][0],
        "calibration_slope": cox.params[0],
        "observed_expected": (1 - curve.surv_prob[curve.surv_times <= 4][-1]) / risk.mean(),
    }
    assert found.table.estimate.to_dict() == pytest.approx(expected, rel=1e-9)
    assert found.table.se["calibration_slope"] == pytest.approx(cox.bse[0], rel=0.2)
    assert (found.table.lower < found.table.estimate).all()
    assert list(pms.evaluate(FIT, NEW).table.index) == ["elpd", "c_index"]
    assert found.pointwise.prediction.values == pytest.approx(risk.values)


rows = st.lists(
    st.tuples(st.integers(1, 5), st.booleans(), st.integers(1, 3), st.integers(1, 4)), min_size=4
).filter(lambda rows: any(r[1] and r[0] < max(q[0] for q in rows) for r in rows))


@given(rows)
def test_harrell_s_c_with_ties_and_copies(found):
    time, died, copies, risk = np.array(found).T
    obs = Observations.of(died, copies, time=1.0 * time)
    expanded = (x.repeat(copies) for x in (died == 1, time, risk))
    pairs, expected = harrells_pairs(FIT.family, obs), metrics.concordance_index_censored(*expanded)
    quick = by_rank(pairs, obs.weights, 1.0 * risk)
    slow = leaving_out_pairs(pairs, obs.weights, 1.0 * risk[:, None], np.ones((len(obs), 1)))
    assert_allclose([quick.value, slow.value], expected[0], atol=1e-12)
    assert_allclose(quick.influence, slow.influence, atol=1e-12)


@given(rows, st.integers(1, 5))
def test_censoring_weights_give_the_kaplan_meier_risk_even_with_ties(found, time):
    times, died, copies, _ = np.array(found).T
    obs, time = Observations.of(died, copies, time=1.0 * times), min(time, times.max())
    known = np.average(known_by(FIT.family.at(time), obs), axis=1, weights=copies)
    risk = observed_risk(obs, time).value
    assert_allclose(known, [risk, 1 - risk], atol=1e-12)


@pytest.mark.parametrize("measure", ["c_index", "risk"])
def test_the_influence_is_the_derivative_by_each_weight(measure):
    table = cohort(30).round(1)
    obs = Observations.of(table.died, np.resize([1, 2], 30), time=table.time.values)

    def statistic(change):
        moved = replace(obs, weights=obs.weights + change)
        if measure == "risk":
            return observed_risk(moved, 4)
        risk, folds = np.exp(table.x0.values), np.arange(30) % 2
        return by_rank(harrells_pairs(FIT.family, moved), moved.weights, risk, folds)

    slopes = [(statistic(step).value - statistic(-step).value) / 2e-5 for step in 1e-5 * np.eye(30)]
    assert_allclose(statistic(0).influence, slopes, atol=1e-8)


def test_weights_are_copies_and_a_baseline_is_paired():
    copies, baseline = np.resize([1, 2, 3, 0], 200), pms.project(FIT, "x1")
    weighted = pms.evaluate(
        FIT, NEW, time=4, weights=copies, weight_type="frequency", baseline=baseline
    )
    expanded = pms.evaluate(FIT, NEW.loc[NEW.index.repeat(copies)], time=4, baseline=baseline)
    pd.testing.assert_frame_equal(weighted.table, expanded.table)
    pd.testing.assert_frame_equal(weighted.calibration(), expanded.calibration())
    assert (weighted.table.diff_lower[["elpd", "c_index", "uno_c", "auc"]] > 0).all()
    assert "a lower Brier score" in " ".join(str(weighted.summary()).split())


def test_risks_that_round_to_1_are_still_ranked():
    fit, new = cohort_fit(cohort(300, (4, 0))), cohort(1000, (4, 0), seed=1)
    assert (fit.predict(new, time=8) > 1 - 1e-12).mean() > 0.1
    expected = metrics.concordance_index_censored(new.died == 1, new.time, new.x0)[0]
    assert pms.evaluate(fit, new, time=8).table.estimate["c_index"] == pytest.approx(
        expected, abs=1e-3
    )


def test_a_study_that_ends_at_the_time_is_scored_as_a_longer_one():
    ended = NEW.assign(time=NEW.time.clip(upper=4), died=NEW.died * (NEW.time <= 4))
    short, long = (pms.evaluate(FIT, rows, time=4).table.iloc[2:] for rows in (ended, NEW))
    pd.testing.assert_frame_equal(short, long)


def test_calibration_bins_hold_kaplan_meier_risks():
    found, risk = pms.evaluate(FIT, NEW, time=4).calibration(4), FIT.predict(NEW, time=4)
    for number, rows in NEW.groupby(pd.qcut(risk, 4, labels=False)):
        curve = SurvfuncRight(rows.time, rows.died)
        assert found.observed[number] == pytest.approx(
            1 - curve.surv_prob[curve.surv_times <= 4][-1]
        )
        assert found.predicted[number] == pytest.approx(risk[rows.index].mean())
        # Greenwood's standard error, on the scale of the log odds.
        share, se = found.observed[number], curve.surv_prob_se[curve.surv_times <= 4][-1]
        width = logit(found.upper[number]) - logit(found.lower[number])
        greenwood = 2 * 2 * se / share / (1 - share)
        if min((rows.time > 4).sum(), (rows.died * (rows.time <= 4)).sum()) >= 10:
            assert width == pytest.approx(greenwood, rel=0.04)
        else:
            assert width > greenwood


def test_what_can_t_be_scored_is_named():
    for call, message in [
        (lambda: pms.evaluate(FIT, NEW, time=0), "time must be positive"),
        (lambda: pms.evaluate(FIT, NEW, time=20), "time must lie from 0 to the last follow-up"),
        (lambda: pms.evaluate(FIT, NEW[NEW.time < 3], time=4), "time=4 leaves 0. .* before 2.7"),
        (lambda: pms.evaluate(FIT, NEW).calibration(), "Pass time= to evaluate"),
        (lambda: pms.evaluate(FIT, NEW.drop(columns="died")), "Pass status=.*'died'"),
        (lambda: pms.evaluate(FIT, NEW.assign(died=2)), "'died' must be '0' or '1'"),
        (lambda: pms.evaluate(FIT, status="died"), "status describes new rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    found = pms.evaluate(FIT, NEW.assign(died=0, time=20 * NEW.time), time=4)
    assert found.table.estimate[["c_index", "auc", "calibration_slope"]].isna().all()
    assert any("past the model's last follow-up" in note for note in found.notes)
