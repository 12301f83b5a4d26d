import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.families.checks.base import Fitted, Terms
from pmshrink.families.checks.proportional_hazards import p_values, proportional_hazards
from tests.censored import cohort, cohort_fit


@pytest.mark.parametrize("width", [1, 2])
def test_it_is_the_score_test_of_a_coefficient_that_follows_time(width):
    table = cohort(60).assign(time=lambda t: t.time.round(1) + 0.1)
    X, time, died = table.iloc[:, :width].to_numpy(), table.time.values, table.died.values
    beta = PHReg(time, X, died).fit().params
    # The same rows, split at each event time, with a further column for the trend.
    episodes, survival = [], 1.0
    for moment in np.unique(time[died == 1]):
        at = time >= moment
        ends = died[at] * (time[at] == moment)
        episodes.append(np.column_stack([np.full(at.sum(), moment), ends, X[at], survival * X[at]]))
        survival *= 1 - ends.mean()
    split, null = np.vstack(episodes), np.r_[beta, np.zeros(width)]
    wider = PHReg(np.ones(len(split)), split[:, 2:], split[:, 1], strata=split[:, 0])
    statistic = wider.score(null) @ np.linalg.solve(-wider.hessian(null), wider.score(null))
    obs, terms = Observations.of(died, time=time), Terms(X, np.array([0, width]), ["x"])
    assert_allclose(p_values(obs, X @ beta, terms), stats.chi2.sf(statistic, width), rtol=1e-6)


def test_false_alarms_are_rare_however_many_terms_there_are():
    alarms = 0
    for seed in range(100):
        table = cohort(120, (0.7, *[0] * 49), seed)
        obs = Observations.of(table.died, time=table.time.values)
        terms = Terms(table.values[:, :50], np.arange(51), list(table))._replace(names=["x"] * 50)
        alarms += (
            proportional_hazards(Fitted(obs, 0.7 * table[["x0"]].values, {}, terms, 0)).warning
            is not None
        )
    assert alarms <= 10


def test_the_summary_names_the_term_whose_curves_cross():
    rng, table = np.random.default_rng(0), cohort(400).assign(constant=1.0)
    table["arm"] = rng.choice(["drug", "none", "surgery"], 400)
    shape = np.where(table.arm == "surgery", 0.5, 2)
    table["time"] = (rng.exponential(size=400) * np.exp(-0.5 * table.x0)) ** (1 / shape)
    text = " ".join(str(cohort_fit(table).summary()).split())
    assert "1 term in doubt" in text and "The hazard ratio of 'arm' changes over time" in text
    assert "no term offends" in str(cohort_fit(cohort(400)).summary())
    assert "too few events" in str(cohort_fit(cohort(12)).summary())


def test_it_is_r_s_cox_zph_on_pbc(shared):
    """survival 3.5: cox.zph(coxph(Surv(time, status == 2) ~ log(bili), pbc, ties = "breslow"))"""
    table = pd.read_csv(shared("data/pbc.csv"))
    dataset = pms.Model.from_formula("Surv(time, status == 2) ~ log(bili)", table).dataset
    eta = dataset.X @ PHReg(dataset.obs.followed.exit, dataset.X, dataset.obs.y).fit().params
    found = p_values(dataset.obs, eta, Terms(dataset.X, np.arange(2), ["log(bili)"]))
    assert found == pytest.approx(0.862511, rel=1e-4)
