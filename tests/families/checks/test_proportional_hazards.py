from dataclasses import replace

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
from pmshrink.families.follow_up import FollowUp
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
    assert "Write strata(arm) in place of the term" in text
    assert "no term offends" in str(cohort_fit(cohort(400)).summary())
    assert "too few events" in str(cohort_fit(cohort(12)).summary())


@pytest.mark.parametrize(
    ("name", "formula", "cause", "slope", "expected"),
    [
        ("mgus2", "Surv(time, status) ~ age + strata(sex)", 0, 0.0136017034, 0.09194545),
        ("mgus2", "Surv(time, status) ~ age + strata(sex)", 1, 0.06474211897, 1.14575e-8),
        ("channing", "Surv(entry, time, status) ~ sex", 0, 0.3301084624, 0.12729466),
        (
            "stanford_heart",
            "Surv(start, time, status) ~ transplant + strata(surgery)",
            0,
            0.1422087297,
            0.90959536,
        ),
    ],
)
def test_it_is_r_s_cox_zph_in_each_design(shared, name, formula, cause, slope, expected):
    """The slopes and p-values are those of cox.zph(coxph(formula, table, ties = "breslow"))."""
    table, options = pd.read_csv(shared(f"data/{name}.csv")), {"event": 1, "censored": 0}
    if "entry" in table:
        table = table[table.time > table.entry].copy()
    if "id" in table:
        options["id"] = "id"
    else:  # large ties would be counted by Efron's rule
        table["time"] += np.arange(1, len(table) + 1) / (len(table) + 1)
    dataset = pms.Model.from_formula(formula, table, **options).dataset
    found = p_values(
        dataset.obs, slope * dataset.X[:, 0], Terms(dataset.X, np.arange(2), "x"), cause
    )
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_number_gets_bands_and_the_cause_is_named():
    table = cohort(400)
    died, x = (
        table.died * np.where(table.index % 2, 1, 2),
        pd.Series(np.random.default_rng(1).normal(size=400)),
    )
    x[died == 2] += 3 * table.time[died == 2].rank(pct=True) - 1.5
    obs = Observations.of(died == 1)
    obs = replace(obs, follow_up=FollowUp(table.time.values, 1.0 * died.values))
    terms = Terms(x.values[:, None], np.arange(2), ["log(x)"], {"log(x)": "x"})
    warning = proportional_hazards(Fitted(obs, np.zeros((400, 2)), {}, terms, 0, "ab")).warning
    assert "the cause 'b'. Keep 'log(x)' and add strata(x > a, x > b)" in warning
