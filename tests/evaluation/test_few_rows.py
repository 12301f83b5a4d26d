"""At a time with few rows on one side, an interval is wide enough, or absent, or refused."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import pmshrink as pms
from pmshrink.evaluation.few_rows import _product_quantile
from tests.censored import cohort, cohort_fit

TRAIN, NEW = cohort(200), cohort(200, seed=1)
FIT = cohort_fit(TRAIN)


def leaving(table, count):
    return np.sort(table.time)[-count - 1 : -count + 1 or None].mean()


def advised(text):
    return float(re.search(r"(?:before|after) (\d+\.?\d*\d)", text)[1])


@pytest.mark.parametrize("left", [5, 9])
def test_a_time_that_leaves_too_few_is_refused_and_the_advice_works(left):
    with pytest.raises(ValueError, match=f"leaves {left}\\.") as error:
        pms.evaluate(FIT, NEW, time=leaving(NEW, left))
    time = advised(str(error.value))
    assert (NEW.time > time).sum() == 10
    assert pms.evaluate(FIT, NEW, time=time).table.notna().all(axis=None)
    with pytest.raises(ValueError, match=f"leaves {left}\\."):
        pms.evaluate(FIT, time=leaving(TRAIN, left))


def test_copies_count_as_rows_and_sampling_weights_don_t():
    options = {"time": leaving(NEW, 5), "weights": 1 + 9 * (NEW.time > 5)}
    assert pms.evaluate(FIT, NEW, weight_type="frequency", **options).table.se.notna().all()
    with pytest.raises(ValueError, match="leaves 5"):
        pms.evaluate(FIT, NEW, weight_type="sampling", **options)


def test_few_events_leave_ranks_without_an_interval_and_the_note_names_a_time():
    events = np.sort(NEW.time[NEW.died == 1])
    found = pms.evaluate(FIT, NEW, time=events[4])
    lacking = found.table.index[found.table.lower.isna()]
    assert list(lacking) == ["uno_c", "auc", "calibration_slope"]
    assert found.table.estimate.notna().all() and found.calibration_curve().empty
    time = advised(" ".join(str(found.summary()).split()).partition("With fewer than 10")[2])
    assert events[9] <= time < events[10]
    assert pms.evaluate(FIT, NEW, time=time).table.notna().all(axis=None)


def test_a_group_with_few_left_has_no_interval_that_rests_on_them():
    short = (NEW.time < 4) & (NEW.index < 120) | NEW.index.isin(NEW.index[NEW.time > 4][:2])
    table = pms.evaluate(FIT, NEW, time=4, by=short.map({True: "short", False: "long"})).by_group
    lacking = table.index[table.se.isna()]
    assert list(lacking) == [("short", name) for name in ("auc", "brier", "observed_expected")]


def test_the_auc_has_the_degrees_of_freedom_of_its_smaller_side():
    auc = pms.evaluate(FIT, NEW, time=leaving(NEW, 12)).auc()
    reach = (logit(auc.upper) - logit(auc.estimate)) * auc.estimate * (1 - auc.estimate) / auc.se
    assert reach == pytest.approx(stats.t(11).ppf(0.975))


def test_without_censoring_a_risk_of_1_gets_the_exact_binomial_bound():
    risk = pd.Series(FIT.predict(NEW, time=4))
    threshold = risk.nlargest(31).iloc[-2:].mean()
    new = NEW.assign(died=1, time=np.where(risk >= threshold, NEW.time.rank() / 100, 5))
    found = pms.evaluate(FIT, new, time=4).at_threshold(threshold)
    least = stats.binomtest(30, 30).proportion_ci().low
    assert found.lower["ppv"] == pytest.approx(least)
    assert found.lower["net_benefit"] <= 0.15 * (least - threshold) / (1 - threshold) + 1e-9


def test_without_censoring_the_product_of_betas_is_clopper_and_pearson_s():
    at_risk, events = np.array([30.0, 28, 27]), np.array([2.0, 1, 4])
    most = _product_quantile(at_risk - events + 1, events, 0.975)
    assert most == pytest.approx(stats.binomtest(23, 30).proportion_ci().high)
