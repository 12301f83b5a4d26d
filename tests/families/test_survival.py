"""The survival family's likelihood, and how its outcome is read."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import pmshrink as pms
from pmshrink.families import Observations
from pmshrink.families.survival import BASELINE, Survival
from tests.censored import QUIET, cohort, cohort_fit, cumulative, uncensored_after
from tests.fakes import fake_fit

FAMILY = Survival(cuts=(1.0, 2.5), last_follow_up=4.0, instant=0.05)
HAZARDS = np.array([0.3, 0.9, 0.5])
NAMED = {BASELINE: np.log(HAZARDS)}
ETA = np.array([-3.0, -0.2, 0.4, 2.0, 0.0, 1.0])
OBS = Observations.of(np.array([1, 0, 1, 1, 0, 1]), time=np.array([0.4, 1, 2.5, 3, 9, 0]))
FORMULA = "Surv(time, died) ~ ."


def test_past_the_last_follow_up_the_hazard_is_the_last_quarter_s_average():
    family = replace(FAMILY, cuts=(1.0, 3.99))  # as for a final visit
    named, late = {BASELINE: np.log([0.3, 0.1, 40])}, 0.99 * 0.1 + 0.01 * 40
    obs = Observations.of(np.array([1, 0]), time=np.array([6.0, 6.0]))
    expected = np.array([np.log(late), 0]) - (0.3 + 2.99 * 0.1 + 0.01 * 40 + 2 * late)
    assert_allclose(family.log_density(obs, np.zeros((2, 1)), named), expected)


def test_the_density_is_the_survival_curve_or_its_fall():
    def curve(times):
        return np.exp(-np.exp(ETA) * cumulative(FAMILY.cuts, HAZARDS, times))

    times = np.maximum(OBS.followed.exit, FAMILY.instant)
    expected = np.where(OBS.y, (curve(times - 1e-7) - curve(times)) / 1e-7, curve(times))
    assert_allclose(np.exp(FAMILY.log_density(OBS, ETA[:, None], NAMED)), expected, rtol=1e-5)
    assert_allclose(FAMILY.at(3).prediction(ETA[:, None], NAMED), 1 - curve(3))


def test_draws_may_run_along_either_axis():
    rng = np.random.default_rng(0)
    eta, baseline = rng.normal(size=(4, len(OBS), 1)), rng.normal(size=(4, 3))
    each = [FAMILY.log_density(OBS, e, {BASELINE: b}) for e, b in zip(eta, baseline, strict=True)]
    assert_allclose(FAMILY.log_density(OBS, eta, {BASELINE: baseline[:, None]}), each)
    assert_allclose(
        FAMILY.log_density(OBS.for_draws(), eta.swapaxes(0, 1), {BASELINE: baseline}).T, each
    )


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("method", ["nuts", "gibbs"])
def test_the_pymc_model_and_the_samplers_have_this_likelihood(method):
    table = cohort(40).assign(w=np.resize([1, 2, 3], 40), o=np.linspace(-1, 1, 40))
    table.loc[:1, "time"], table.loc[2:9, "time"] = 0, 3
    model = pms.Model.from_formula(
        FORMULA, table, weights="w", weight_type="frequency", offset="o", prior=pms.Ridge(tau=1)
    )
    fit = model.fit(method, draws=5, chains=1, tune=50, **QUIET)
    ours = fit.to_idata(log_likelihood=True).log_likelihood.y.sum("row").values[0]
    draws, graph = fit.posterior.parameters, model.pymc_model
    steps = np.diff(draws.named[BASELINE])
    prior = stats.t(3, scale=1).logpdf(steps).sum(1) + stats.norm.logpdf(draws.slopes).sum((1, 2))
    prior += stats.norm(model.problem.intercept_mean, 5).logpdf(draws.intercept[:, 0])
    # NUTS samples the slopes on another scale, which adds a constant Jacobian.
    gaps = fit.posterior.stats["lp"][0] - ours - prior
    assert_allclose(gaps, gaps[0] if method == "nuts" else 0, atol=1e-8)
    given = {
        graph["coefficients"]: fit.draws.values[0],
        graph[BASELINE]: fit.family_draws.values[0],
    }
    import pymc as pm
    from pytensor.graph import graph_replace

    logp = pm.logp(graph["y"], model.dataset.obs.followed.exit).sum()
    constants = {variable: variable.type.filter_variable(x) for variable, x in given.items()}
    assert graph_replace(logp, constants).eval(mode="FAST_COMPILE") == pytest.approx(ours[0])


rows = st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(1, 3)), min_size=2)


@given(rows)
def test_kaplan_meier_curves_are_scikit_survival_s_on_the_copies(found):
    time, died, copies = np.array(found).T
    obs = Observations.of(died, copies, time=1.0 * time)
    times, expected = kaplan_meier_estimator(died.repeat(copies) == 1, time.repeat(copies))
    assert_allclose(obs.risk_sets().survival.after(times), expected, atol=1e-12)
    expected = [uncensored_after(obs, moment) for moment in times]
    assert_allclose(obs.risk_sets().uncensored.after(times), expected, atol=1e-12)


@given(rows.filter(lambda rows: any(r[1] for r in rows) and len({r[0] for r in rows}) > 1))
def test_the_intervals_follow_copies_and_the_unit_of_time(found):
    time, died, copies = np.array(found).T
    obs = Observations.of(died, copies, time=1.0 * time)
    family = Survival().learnt(obs)
    assert len(family.cuts) >= 1 and (np.diff(family.ends) > 0).all()
    assert family == Survival().learnt(
        Observations.of(died.repeat(copies), time=time.repeat(copies))
    )
    assert_allclose(
        Survival().learnt(Observations.of(died, copies, time=time / 365.25)).ends * 365.25,
        family.ends,
    )


def spellings():
    table = cohort(30)
    X, time, died = table[["x0", "x1", "x2"]], table.time, table.died
    text = table.assign(died=np.where(died, "dead", np.resize(["alive", "moved"], 30)))
    yield pms.Model(X, time, status=died)
    yield pms.Model(table, "time", status="died", family="survival")
    yield pms.Model(X, time.to_numpy(), status=(died == 1).to_numpy())
    yield pms.Model(X, Surv.from_arrays(died, time))
    yield pms.Model(X, time, status=died + 1, event=2)
    yield pms.Model.from_formula(FORMULA, table.astype({"died": "boolean"}))
    yield pms.Model.from_formula(FORMULA, text, event="dead", censored=["alive", "moved"])
    yield pms.Model.from_formula(
        "Surv(time, died == 'dead') ~ .", text, censored=["moved", "alive"]
    )
    yield pms.Model.from_formula("Surv(time=time, event=died > 0) ~ .", table)
    yield pms.Model.from_formula("Surv( `a b`,died )~.", table.rename(columns={"time": "a b"}))


def test_every_spelling_of_the_outcome_gives_the_same_rows_and_no_predictor():
    table = cohort(30)
    for model in spellings():
        assert model.dataset.design.column_names == ("x0", "x1", "x2")
        assert_array_equal(
            [model.dataset.obs.followed.exit, model.dataset.obs.y], [table.time, table.died]
        )


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        (
            FORMULA,
            {"time": lambda t: t.time - 1},
            "'time' must be a time from 0 up, but it holds -",
        ),
        (FORMULA, {"died": 0}, "'time' has no events"),
        (FORMULA, {"time": 3}, "'time' is always 3"),
        (
            FORMULA,
            {"died": lambda t: t.died + 1},
            "'died' has the values 1, 2. Say .* event=\\.$",
        ),
        (
            FORMULA,
            {"died": lambda t: t.index % 3},
            "'died' has the values 0, 1, 2. Say .* event=, and .* censored=",
        ),
        (FORMULA, {"died": lambda t: t.died.map(["no", "yes"].__getitem__)}, "'no', 'yes'. Say"),
        (FORMULA, {"died": lambda t: t.died.where(t.index > 0)}, r"missing .* 'died' \(1\)"),
        (FORMULA, {"time": lambda t: pd.to_timedelta(t.time, "D")}, r"'time' must be a number"),
        (FORMULA, {"time": lambda t: t.time.astype(str)}, "'time' should hold numbers"),
        ("Surv(time, died == 3) ~ .", {}, "'time' has no events"),
        ("Surv(died, time) ~ .", {}, "80 values.*The time comes first"),
        ("Surv(x0, time, died) ~ .", {}, "entry 'x0' is below 0"),
        ("Surv(x0, time2=time, event=died) ~ .", {"x0": 99}, "must come after the entry"),
        ("Surv(time) ~ .", {}, r"must be Surv\(time, status\)"),
        ("Surv(time, died, type='left') ~ .", {}, "censored on the right only"),
        ("Surv(time, died) ~ x0 + died", {}, "'died' is also among the predictors"),
        ("Surv(time, died) ~ x0:log(time)", {}, "'time' is also among the predictors"),
        ("Surv(time, dead) ~ .", {}, "no column 'dead'. Did you mean 'died'"),
    ],
)
def test_a_bad_outcome_is_named(formula, changes, message):
    with pytest.raises(ValueError, match=message):
        pms.Model.from_formula(formula, cohort().assign(**changes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "survival"}, "needs to know which times are censored"),
        ({"status": "died", "family": "poisson"}, 'status needs family="survival"'),
        ({"status": "died", "trials": 2}, 'trials needs family="binomial"'),
        ({"status": cohort().died}, "'died' is also a column of X"),
        ({"status": cohort().died == 1}, "'died' is also a column of X"),
        ({"status": "died", "event": 3}, "event=3 is not a value of the outcome 'died': 0, 1"),
    ],
)
def test_options_that_don_t_go_together_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        pms.Model(cohort(), "time", **options)


def test_the_summaries_give_events_and_follow_up_and_warn_of_competing_events():
    table = cohort(100)
    times, uncensored = kaplan_meier_estimator(table.died == 1, table.time, reverse=True)
    text = " ".join(str(cohort_fit(table).summary()).split())
    assert f"Events: {table.died.sum()} " in text and "Intercept" not in text
    assert f"Median follow-up: {times[uncensored <= 0.5][0]:.4g} " in text
    assert "competing" not in text
    fit = cohort_fit(
        table.assign(died=np.where(table.died, 2, table.index % 2)), event=2, censored=[0, 1]
    )
    selection = pms.select(fit, validate=None, **QUIET)
    new = cohort(50, seed=1).replace({"died": {1: 2}})
    for result in (fit, selection, selection.submodel(1), pms.evaluate(fit, new)):
        assert "competing event, the risks ignore it" in " ".join(str(result.summary()).split())


@pytest.mark.parametrize("status", ["died == 2", "2 == died", "died > 1", "isin(died, [2])"])
def test_any_condition_on_the_status_warns_of_competing_events(status):
    table = cohort().assign(died=lambda table: np.where(table.died, 2, table.index % 2))
    formula = f"Surv(time, {status}) ~ 1"
    text = str(fake_fit(pms.Model.from_formula(formula, table, censored=[0, 1])).summary())
    assert "The statuses '0', '1' all count as censored" in text
    simple = fake_fit(pms.Model.from_formula(formula, table[table.died != 1]))
    assert (
        simple.outcome.note is None
        and np.isfinite(simple.log_density(table[table.died != 1])).all()
    )


def test_a_structured_outcome_s_own_columns_are_no_predictors():
    with pytest.raises(ValueError, match="is also a column of X"):
        pms.Model(cohort(), Surv.from_dataframe("died", "time", cohort()))


def test_sampling_weights_don_t_change_the_count_of_events():
    table = cohort().assign(w=lambda table: 10 - 9 * table.died)
    text = str(cohort_fit(table, weights="w", weight_type="sampling").summary())
    assert f"Events: {table.died.sum()} " in " ".join(text.split())


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("visits", [[1, 2, 3, 4, 5], [0.5, 1, 2, 3.5, 5]])
def test_events_that_are_found_at_visits_give_right_risks_and_hazard_ratios(visits):
    def study(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=3000)
        visit = np.searchsorted(visits, rng.exponential(2.5 * np.exp(-0.5 * x)))
        return pd.DataFrame({"x": x, "time": np.take(visits, visit.clip(max=4)), "died": visit < 5})

    table = study(0)
    fit = pms.Model.from_formula(FORMULA, table).fit(chains=2, draws=500, thin=2, **QUIET)
    assert fit.params["x"] == pytest.approx(0.5, abs=0.05)
    assert "no term offends" in str(fit.summary())
    for time in visits:
        observed = (table.died & (table.time <= time)).mean()
        for result in (fit, pms.project(fit, [])):
            assert result.predict(table, time=time).mean() == pytest.approx(observed, abs=0.01)
    found = pms.evaluate(fit, study(1), time=5).table.estimate
    assert found["calibration_slope"] == pytest.approx(1, abs=0.1)


def test_kappa_and_tau_s_prior_count_the_events():
    table = cohort(200)
    fit = fake_fit(pms.Model.from_formula(FORMULA, table), tau=0.1, jitter=0)
    assert_allclose(fit.kappa, 1 / (1 + table.died.sum() * 0.1**2))
