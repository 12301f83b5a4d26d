import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pmshrink as pms
from pmshrink.families import FAMILIES
from pmshrink.results.recalibration.cohort import counted_outcomes
from pmshrink.results.recalibration.hazards import HazardsLikelihood
from pmshrink.results.recalibration.likelihood import Likelihood
from tests.designs import DESIGNS, in_parts, people, rows_for, true_incidence
from tests.fakes import fake_fit, grouped_fit, grouped_table, simulated_fit, simulated_table
from tests.handover.cases import made_up
from tests.handover.test_python import compiled

GLMS = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


@cache
def small_of(family):
    return pms.project(simulated_fit(family)[0], ["a", "b", "group"], n_jobs=1)


def shifted(family, rows=600, seed=1):
    """A cohort whose `a` is recorded higher than it is, so that predictions are too high."""
    table = simulated_table(family, rows, seed)
    return table.assign(a=table.a + 1).set_axis([f"new{seed}-{i}" for i in range(rows)])


def score(small, table):
    return small.exported().mean_linear_predictor(table)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("family", GLMS)
def test_the_equation_and_the_uncertainty_are_those_of_a_glm(family, slope):
    small, new = small_of(family), shifted(family)
    local, eta = small.recalibrate(new, slope), score(small, new)
    X = sm.add_constant(eta) if slope else np.ones((len(new), 1))
    glm = sm.GLM(new.y, X, GLMS[family], offset=None if slope else eta).fit()
    assert_allclose(local.exported().predict(new), glm.fittedvalues, rtol=1e-4)
    assert local.predict(new).sum() == pytest.approx(new.y.sum(), rel=2e-3)
    # The total's variance is the information on the intercept, whatever the old draws' was.
    information = glm.family.variance(glm.fittedvalues).sum()
    assert local.predict_draws(new).sum().std() == pytest.approx(information**0.5, rel=0.1)
    if slope:
        assert local.recalibration.slope.std() == pytest.approx(glm.bse.iloc[1], rel=0.02)
    else:
        assert_allclose(local.draws.iloc[:, 1:], small.draws.iloc[:, 1:], atol=1e-12)


def test_a_measurement_gets_the_new_cohorts_level_and_noise():
    small, new = small_of("gaussian"), shifted("gaussian")
    new["y"] += 5000 + np.random.default_rng(0).normal(0, 10, len(new))
    local = small.recalibrate(new, slope=True)
    ols = sm.OLS(new.y, sm.add_constant(small.predict(new))).fit()
    assert_allclose(local.predict(new), ols.fittedvalues, atol=1e-3)
    assert_allclose(local.exported_params, local.params, rtol=1e-7)
    assert local.dispersion.mean() == pytest.approx(ols.scale**0.5, rel=0.01)
    sd = local.predict_draws(new).mean().std()
    assert sd == pytest.approx((ols.scale / len(new)) ** 0.5, rel=0.02)


def test_the_noise_may_be_many_times_the_old_one():
    small, new = small_of("gaussian"), shifted("gaussian", 100)
    noise = np.random.default_rng(0).normal(0, 500, len(new))
    local = small.recalibrate(new.assign(y=small.predict(new) + noise))
    assert local.dispersion.mean() == pytest.approx(noise.std(ddof=1), rel=0.02)


@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_uncertainty_does_not_inflate_the_means_under_a_log_link(family):
    small, new = small_of(family), shifted(family, 25)
    glm = sm.families.Gamma(sm.families.links.Log())
    local = small.recalibrate(new)
    if family == "negative_binomial":
        glm = sm.families.NegativeBinomial(alpha=1 / local.exported().dispersion.item())
    means = sm.GLM(new.y, np.ones(len(new)), glm, offset=score(small, new)).fit().fittedvalues
    assert local.predict(new).mean() == pytest.approx(means.mean(), rel=0.01)


def test_cutpoints_are_those_of_an_ordered_model():
    small, new = small_of("ordinal"), shifted("ordinal")
    new.loc[(new.y == "mild") & (new.c > 0), "y"] = "none"
    X = score(small, new)[:, None]
    ordered = OrderedModel(new.y, X, distr="logit").fit(method="bfgs", disp=False)
    found = small.recalibrate(new, slope=True).exported().predict(new)
    assert_allclose(found, ordered.predict(X), atol=0.005)
    without = small.recalibrate(new[new.y != "mild"]).predict(new)
    assert 0 < without["mild"].mean() < 0.01


@pytest.mark.parametrize("slope", [False, True])
def test_each_class_gets_its_share(slope):
    small, new = small_of("multinomial"), shifted("multinomial")
    local, shares = small.recalibrate(new, slope), new.y.value_counts(normalize=True)
    assert (small.predict(new).mean() - shares).abs().max() > 0.1
    for model in local, local.exported():
        assert (model.predict(new).mean() - shares).abs().max() < 1e-3
    with pytest.raises(ValueError, match="No row of new has the outcome 'bone'"):
        small.recalibrate(new[new.y != "bone"])


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_improves_exports_and_saves(family, tmp_path):
    small, new, later = small_of(family), shifted(family), shifted(family, seed=2)
    local, time = small.recalibrate(new, slope=True), {"time": 0.5} if "died" in new else {}
    assert local.log_density(later).sum() > small.log_density(later).sum() + 10
    expected = np.ravel(local.predict(later[:1], **time))
    found = compiled(local)(later.iloc[0].to_dict(), **time)
    found = [*found.values()] if isinstance(found, dict) else [found]
    assert_allclose(found, expected, rtol=0.1, atol=0.01)
    pms.save(local, tmp_path / "local.nc")
    assert b"new1-" not in (tmp_path / "local.nc").read_bytes() + pickle.dumps(local)
    for copy in pms.load(tmp_path / "local.nc"), pickle.loads(pickle.dumps(local)):
        assert copy.cohort is None and copy.equation() == local.equation()
        assert_allclose(np.ravel(copy.predict(later[:1], **time)), expected)
    assert "recalibrated on 600 new rows" in local.equation()
    assert "Factor on the slopes" in str(local.summary())


def test_a_loaded_submodel_recalibrates_and_has_a_sheet_and_points(tmp_path):
    small, new = small_of("binomial"), shifted("binomial")
    pms.save(small, tmp_path / "small.nc")
    local = pms.load(tmp_path / "small.nc").recalibrate(new)
    assert_allclose(local.draws, small.recalibrate(new).draws)
    local.to_excel(tmp_path / "local.xlsx")
    cells = [
        x for row in openpyxl.load_workbook(tmp_path / "local.xlsx").active.values for x in row
    ]
    assert any("recalibrated" in str(cell) for cell in cells)
    assert "600 rows that recalibrated" in local.points().measured_on
    curve = local.effect_curve("a", [1.0], average=True)
    assert curve.estimate.item() == pytest.approx(local.predict(new.assign(a=1.0)).mean())


def survival_model(design):
    outcome, strata, options = DESIGNS[design]
    small = made_up(f"{outcome} ~ x0 + x1 + x2 {strata}", rows_for(design, people(150)), **options)
    true = np.transpose([(0.8, -0.5, 0.3), (0, 0.4, -0.4)])[:, : small.family.predictors]
    draws = small.parameters.take(slice(60))
    named = {name: 0.1 * x - (name != "Intercept") for name, x in draws.named.items()}
    draws = replace(draws, slopes=draws.slopes - draws.slopes.mean(axis=0) + true, named=named)
    return pms.Submodel(small.design, small.outcome, draws, small.column_sd, kl=0, forced=())


@pytest.mark.parametrize("design", DESIGNS)
def test_risks_match_the_truth_under_every_survival_design(design):
    small, new = survival_model(design), people(2000, rates=(0.08, 0.08), seed=1)
    local, rows = small.recalibrate(rows_for(design, new)), new.query("52 < age_in < 56")
    has_causes = small.family.predictors > 1
    truth = true_incidence(rows, 2) if has_causes else -np.expm1(-2 * rows.relapse_rate)
    assert small.predict(rows, within=2).mean() > 1.3 * truth.mean()
    for model in local, local.exported():
        found = model.predict(rows, within=2)
        by = rows.centre * ("strata" in DESIGNS[design][1])
        assert_allclose(found.groupby(by).mean(), truth.groupby(by).mean(), rtol=0.15)


@pytest.mark.parametrize("design", ["entry", "all"])
def test_the_closed_form_for_hazards_agrees_with_a_search_of_the_familys_density(design):
    small, new = survival_model(design), rows_for(design, people(60, seed=1))
    rows = small.recalibrate(new).cohort.rows
    obs = counted_outcomes(rows)
    obs = obs.reweighted(obs.weights * np.resize([1, 2.5], len(obs)))
    given = small.family, obs, rows.X, small.parameters.mean(), True
    both = HazardsLikelihood(*given).fitted(), Likelihood(*given).fitted()
    for found, searched in zip(*both, strict=True):
        assert_allclose(found, searched, rtol=2e-3, atol=2e-3)


def test_the_baseline_changes_shape_and_ignores_later_times():
    small, rng = small_of("survival"), np.random.default_rng(0)
    new, last = shifted("survival", 1500), small.family.last_follow_up
    new = new.assign(y=rng.weibull(0.7, len(new)) * np.exp(-score(small, new) / 0.7), died=1)
    local = small.recalibrate(new)
    for time in small.family.cuts[1::2]:
        assert local.predict(new, time=time).mean() == pytest.approx(
            (new.y < time).mean(), abs=0.03
        )
    stopped = small.recalibrate(new.assign(y=new.y.clip(upper=last), died=1 * (new.y <= last)))
    assert_allclose(stopped.baseline_survival(), local.baseline_survival(), rtol=1e-4)
    # The baseline stays that of the average training row.
    centre = small.training.table.pipe(local.mean_linear_predictor).mean()
    assert centre == pytest.approx(small.mean_linear_predictor(small.training.table).mean())


def test_splitting_people_changes_nothing():
    small, new = survival_model("episodes"), people(200, seed=1)
    whole, split = (small.recalibrate(in_parts(new, parts)) for parts in (1, 3))
    assert_allclose(whole.predict(new, time=2), split.predict(new, time=2), rtol=1e-3)


def test_weights_trials_and_offsets():
    small, new = small_of("binomial"), shifted("binomial", 200)
    copies = np.resize([0, 1, 3], len(new))
    repeated = small.recalibrate(new.iloc[np.arange(len(new)).repeat(copies)], True)
    weighted = small.recalibrate(new, True, weights=copies, weight_type="frequency")
    counted = small.recalibrate(new, True, y=new.y * copies, trials=copies)
    for other in weighted, counted:
        assert_allclose(other.draws, repeated.draws, atol=1e-3)
    surveys = [small.recalibrate(new, weights=k * copies, weight_type="sampling") for k in (1, 99)]
    assert_allclose(surveys[0].draws, surveys[1].draws, atol=1e-4)
    with pytest.raises(ValueError, match="weight_type"):
        small.recalibrate(new, weights=copies)

    fit, _ = simulated_fit("poisson", offset="log(b / 500)")
    rates, new = pms.project(fit, ["a"], n_jobs=1), shifted("poisson")
    glm = sm.GLM(new.y, sm.add_constant(new.a), GLMS["poisson"], offset=np.log(new.b / 500)).fit()
    assert_allclose(rates.recalibrate(new, True).exported_params, glm.params, atol=1e-4)


def test_a_smooth_keeps_its_shape_and_gaps_are_filled():
    table, new = simulated_table("binomial"), shifted("binomial")
    new.loc[new.index[::5], "a"] = np.nan
    model = pms.Model.from_formula("y ~ s(a) + b", table, missing="impute")
    small = pms.project(fake_fit(model, draws=50), ["s(a)", "b"], n_jobs=1)
    local = small.recalibrate(new, slope=True)
    assert np.corrcoef(score(small, new), score(local, new))[0, 1] == pytest.approx(1)
    assert local.predict(new).mean() == pytest.approx(new.y.mean(), abs=1e-3)
    small.design = replace(small.design, imputations=2)
    with pytest.raises(ValueError, match="gaps in 'a', in 120 rows"):
        small.recalibrate(new)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "survival"])
def test_the_cohort_takes_the_place_of_a_group(family):
    fit, _ = grouped_fit(family, "(a | site)", draws=40)
    small = pms.project(fit, ["b"], n_jobs=1)
    new = grouped_table(family, 300, sites=1, seed=3).assign(site="Leeds")
    local = small.recalibrate(new)
    assert not local.design.blocks and "site" not in local.to_python()
    assert_allclose(local.draws, small.recalibrate(new.drop(columns="site")).draws)
    assert local.log_density(new).sum() > small.log_density(new).sum()
    with pytest.raises(ValueError, match="several groups of 'site'"):
        small.recalibrate(grouped_table(family, seed=3))
    if family == "binomial":
        assert local.predict(new).mean() == pytest.approx(new.y.mean(), abs=1e-3)
        assert local.bse["a"] > 1.2 * small.bse["a"]
        own = small.draws["a"] + small.group_effects["a | site"]["s001"]
        assert_allclose(small.recalibrate(new.assign(site="s001")).draws["a"], own)


def test_an_equation_that_group_slopes_keep_far_from_predict_is_refused():
    small = pms.project(grouped_fit("poisson", "(a | site)", draws=40)[0], ["b"], n_jobs=1)
    new = grouped_table("poisson", 200, sites=1, seed=3).drop(columns="site")
    close = small.recalibrate(new)
    assert_allclose(close.exported().predict(new), close.predict(new), rtol=0.1)
    named = small.parameters.named | {"group_sd": np.full((80, 2), 0.5)}
    draws = replace(small.parameters, named=named)
    wide = pms.Submodel(small.design, small.outcome, draws, small.column_sd, kl=0, forced=())
    local = wide.recalibrate(new)
    for model in local, local.recalibrate(new):
        assert model.predict(new).mean() == pytest.approx(new.y.mean(), rel=0.01)
        assert "Recalibrated" in str(model.summary())
        with pytest.raises(ValueError, match="slopes differ too much"):
            model.to_python()


def test_evaluate_refuses_the_rows_that_made_it():
    small, new, later = small_of("binomial"), shifted("binomial"), shifted("binomial", seed=2)
    local = small.recalibrate(new)
    for rows in new, new.sample(frac=0.5, random_state=0).reset_index(drop=True):
        with pytest.raises(ValueError, match="among those that recalibrated the result"):
            pms.evaluate(local, rows)
    with pytest.raises(ValueError, match="recalibrated the baseline"):
        pms.evaluate(small, new, baseline=local.recalibrate(later))
    with pytest.raises(ValueError, match="can't cross-validate"):
        pms.evaluate(local)
    assert "Too hopeful" in " ".join(pms.evaluate(local, simulated_table("binomial")).notes)
    assert "not checked" in " ".join(pms.evaluate(pickle.loads(pickle.dumps(local)), new).notes)
    found = pms.evaluate(local, later, baseline=small, exported=True)
    assert "hopeful" not in " ".join(found.notes)
    row = found.table.loc["calibration_intercept"]
    assert abs(row.estimate) < 0.3 < abs(row.baseline)


@pytest.mark.parametrize(
    ("change", "slope", "message"),
    [
        (lambda x: x.assign(y=0), False, "non-event"),
        (lambda x: x.drop(columns="y"), False, "needs the outcome 'y'"),
        (lambda x: x.drop(columns="b"), False, "'b'"),
        (lambda x: x.assign(a=1.0, b=500.0, group="low"), True, "predictions differ"),
        (lambda x: x.assign(b=500.0, group="low", y=1 * (x.a > 1)), True, "separate"),
        (lambda x: x, "yes", "slope must be True or False"),
    ],
)
def test_unsuitable_rows_are_refused(change, slope, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small_of("binomial").recalibrate(change(shifted("binomial", 60)), slope)


def test_an_intercept_alone_has_a_closed_form():
    small = pms.project(simulated_fit("binomial")[0], [], n_jobs=1)
    local = small.recalibrate(pd.DataFrame({"y": [1] * 30 + [0] * 170}))
    assert expit(local.exported_params.item()) == pytest.approx(0.15)
    assert local.bse.item() == pytest.approx((1 / 30 + 1 / 170) ** 0.5, rel=0.01)


def test_a_second_recalibration_reports_the_whole_factor_on_the_slopes():
    small, new = small_of("binomial"), shifted("binomial")
    twice = small.recalibrate(new.assign(a=2 * new.a), slope=True).recalibrate(new)
    factor = twice.exported_params["a"] / small.exported_params["a"]
    assert factor < 0.8 and twice.recalibration.slope.mean() == pytest.approx(factor, rel=0.01)
