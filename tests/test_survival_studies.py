"""Survival models of the public data, against Cox's model and a published validation."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

import pmshrink as pms
from tests.censored import QUIET, cohort, rotterdam_and_gbsg

pytestmark = pytest.mark.sampling

MAYO = "Surv(time, status == 2) ~ age + edema + log(bili) + log(albumin) + log(protime)"


def distance_from_cox(fit):
    """The largest, in standard errors."""
    X, obs = fit.model.dataset.X, fit.model.dataset.obs
    sd = X.std(axis=0)
    cox = PHReg(obs.followed.exit, (X - X.mean(axis=0)) / sd, obs.y).fit()
    return np.abs((fit.params * sd - cox.params) / cox.bse).max()


def test_a_flat_prior_gives_cox_s_coefficients_on_pbc(shared):
    table = pd.read_csv(shared("data/pbc.csv"))
    model = pms.Model.from_formula(MAYO, table, prior=pms.Flat(), missing="drop", censored=[0, 1])
    assert distance_from_cox(model.fit(**QUIET)) < 0.2


def test_the_published_validation_of_rotterdam_on_gbsg(shared):
    tables = (pd.read_csv(shared(f"data/{name}.csv")) for name in ("rotterdam", "gbsg"))
    rotterdam, gbsg = rotterdam_and_gbsg(*tables)
    assert (rotterdam.event.sum(), gbsg.event.sum()) == (1275, 285)
    model = pms.Model.from_formula("Surv(years, event) ~ .", rotterdam, prior=pms.Flat())
    fit = model.fit(draws=500, tune=300, **QUIET)
    assert distance_from_cox(fit) < 0.15
    found = pms.evaluate(fit, gbsg, time=5).table.estimate
    for name, value in {"c_index": 0.65, "uno_c": 0.64, "auc": 0.68, "brier": 0.22}.items():
        assert found[name] == pytest.approx(value, abs=0.01), name
    assert found["observed_expected"] == pytest.approx(1.02, abs=0.05)
    assert found["calibration_slope"] == pytest.approx(1.06, abs=0.05)


@pytest.mark.filterwarnings("error::pmshrink.SamplingWarning")
def test_sorlie_converges_by_default(shared):
    table = pd.read_csv(shared("data/sorlie.csv.gz"))
    fit = pms.Model.from_formula("Surv(time, status) ~ .", table).fit(**QUIET)
    assert fit.method == "gibbs" and fit.diagnostics["min_ess_bulk"] >= 400


def test_the_samplers_agree_with_ties_zeros_weights_and_an_offset():
    """The default prior takes from the family all that any prior does: its noise and its events."""
    table = cohort(120, (0.8, -0.5, 0, 0)).round({"time": 0})
    table = table.assign(w=np.resize([0.7, 1.3], 120), o=np.linspace(-1, 1, 120))
    options = {"weights": "w", "weight_type": "sampling", "offset": "o", "unpenalized": "x1"}
    model = pms.Model.from_formula("Surv(time, died) ~ .", table, **options)
    assert (table.time == 0).any()
    nuts, gibbs, advi = (model.fit(method, **QUIET) for method in ("nuts", "gibbs", "advi"))
    exact, quick = (pd.concat([x.draws, x.family_draws], axis=1) for x in (nuts, gibbs))
    assert ((quick.mean() - exact.mean()).abs() < 0.15 * exact.std()).all()
    # The log hazard of an interval without events has tails too heavy for a stable SD.
    spreads = [(draws.quantile(0.84) - draws.quantile(0.16)).values for draws in (quick, exact)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.15)
    assert ((advi.params - nuts.params).abs() < 0.6 * nuts.bse).all()


def test_cross_validation_at_a_time_is_near_the_score_on_fresh_rows():
    table = cohort(300, (0.8, -0.5, 0, 0))
    fit = pms.Model.from_formula("Surv(time, died) ~ .", table).fit(**QUIET)
    small = pms.select(fit, **QUIET).submodel()
    baseline = pms.Model.from_formula("Surv(time, died) ~ x1", table, unpenalized="x1")
    found = pms.evaluate(small, time=4, baseline=baseline, **QUIET).table.drop("elpd")
    fresh = pms.evaluate(small, cohort(5000, (0.8, -0.5, 0, 0), 1), time=4).table.drop("elpd")
    assert small.terms == ["x0", "x1"] and found.diff_lower["c_index"] > 0
    assert ((found.estimate - fresh.estimate).abs() < 2.5 * found.se).all()


@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("seed", [4, 51])
def test_brief_intervals_do_not_drag_fixed_rows_from_their_anchors(shared, seed):
    table = pd.read_csv(shared("data/mgus2.csv")).dropna()
    formula = "Surv(time, status == 2) ~ age + sex + hgb + mspike"
    model = pms.Model.from_formula(formula, table, censored=[0, 1])
    assert distance_from_cox(model.fit(seed=seed, chains=2, draws=100, progress=False)) < 0.7
