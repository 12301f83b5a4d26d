"""The baseline's intervals let risks follow Kaplan-Meier's, and slopes Cox's."""

import numpy as np
import pandas as pd
import pytest
from sksurv.nonparametric import kaplan_meier_estimator
from statsmodels.duration.hazard_regression import PHReg

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.families.survival import Survival
from tests.censored import QUIET

#: Times, and the cumulative baseline hazard that runs straight between them.
SHAPES = {
    "scan": ([0, 12, 12, 36], [0, 0.11, 0.42, 0.8]),
    "spread scan": ([0, 11.7, 12.3, 36], [0, 0.11, 0.42, 0.8]),
    "two waves": ([0, 2, 5, 20, 24, 36], [0, 0.01, 0.3, 0.31, 0.8, 0.85]),
    "early peak": ([0, 0.3, 36], [0, 0.2, 0.8]),
    "visits": ([0, 12, 12, 24, 24, 36, 36], [0, 0, 0.3, 0.3, 0.8, 0.8, 2.5]),
}


def study(shape, rows):
    rng, (times, hazards) = np.random.default_rng(0), SHAPES[shape]
    X = pd.DataFrame({"x": rng.normal(size=rows)})
    event = np.interp(rng.exponential(size=rows) * np.exp(-0.6 * X.x), hazards, times, right=99)
    censoring = rng.uniform(0, 120, rows).clip(max=36)
    return X, np.minimum(event, censoring), event <= censoring


def fitted(X, times, died, draws):
    model = pms.Model(X, times, status=died, prior=pms.Ridge(tau=30))
    return model.fit(draws=draws, chains=1, **QUIET)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_the_mean_risk_follows_kaplan_meier_through_abrupt_changes(shape):
    X, times, died = study(shape, 600)
    steps, curve = kaplan_meier_estimator(died, times)
    moments = np.r_[0.1, 11.9, 23.9, 35.9, np.arange(1, 73) / 2]
    observed = np.append(1, curve)[steps.searchsorted(moments, "right")]
    fit = fitted(X, times, died, 100)
    assert len(fit.family.cuts) < 30
    for result in (fit, pms.project(fit, [])):
        assert np.abs(result.predict_survival(X, moments).mean() - observed).max() < 0.02


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_wide_prior_gives_cox_s_slope_on_a_hundred_rows(shape):
    X, times, died = study(shape, 100)
    cox = PHReg(times, X, died, ties="efron").fit()
    assert abs(fitted(X, times, died, 6000).params["x"] - cox.params[0]) < 0.15 * cox.bse[0]


def test_a_time_that_many_share_gets_a_brief_interval_and_a_single_event_gets_none():
    _, times, died = study("scan", 600)
    ends = Survival().learnt(Observations.of(died, time=times)).ends
    assert ends[ends.searchsorted(12) - 1 :][:2] == pytest.approx([11.988, 12])
    for rows in range(5, 60):
        times = np.random.default_rng(rows).exponential(size=rows)
        ends = Survival().learnt(Observations.of(np.ones(rows), time=times)).ends
        assert not np.isclose(ends[:-1] / ends[1:], 0.999, rtol=1e-12, atol=0).any()


def test_a_dozen_events_get_no_cuts_for_noise_but_keep_a_real_jump():
    def cuts(times):
        return Survival().learnt(Observations.of(np.ones(12), time=times)).cuts

    for seed in range(20):  # the quantiles of 12 events make six intervals
        assert len(cuts(np.random.default_rng(seed).exponential(size=12))) <= 5
    assert 11.988 in np.round(cuts(np.r_[3.0, np.full(10, 12), 30]), 6)


@pytest.mark.parametrize(("events", "left"), [(5, 1000), (30, 10), (8, 0)])
def test_tied_events_are_exposed_as_in_efron_s_rule(events, left):
    died = np.arange(events + left) < events
    sets = Observations.of(died, time=2.0 - died).risk_sets()
    rises = 1 / (events + left - np.arange(events))
    assert 1 - sets.tied[0] == pytest.approx(rises.cumsum().mean() / rises.sum())
