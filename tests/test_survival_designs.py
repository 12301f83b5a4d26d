"""Competing risks, delayed entry, strata and several rows a person, from a fit to a selection."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from statsmodels.duration.hazard_regression import PHReg

import pmshrink as pms
from tests.censored import QUIET
from tests.designs import DESIGNS, in_parts, model_of, people, rows_for, true_incidence

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")]

NEW = [name for name in DESIGNS if name != "plain"]
SHORT = {"draws": 100, "chains": 2, "thin": 1, **QUIET}


@cache
def fit_of(design):
    return model_of(design, people(200)).fit(**SHORT)


def by_cause(values, fit):
    return np.reshape(np.asarray(values), (-1, fit.family.predictors))


def distance_from_cox(fit):
    """The largest for any cause, in standard errors."""
    X, rows, gaps = fit.model.dataset.X, fit.model.dataset.obs.followed, []
    # statsmodels counts a row as at risk at its very entry.
    entry = None if rows.entry is None else rows.entry + 1e-9
    for cause, slopes in enumerate(by_cause(fit.params, fit).T, 1):
        given = rows.exit, X - X.mean(axis=0), rows.status == cause, entry, rows.stratum
        cox = PHReg(*given, ties="efron").fit()
        gaps += list(np.abs(slopes - cox.params) / cox.bse)
    return max(gaps)


STUDIES = {
    "mgus2": ("Surv(time, status) ~ age + sex + mspike", {"event": 1, "censored": 0}),
    "channing": ("Surv(entry, time, status) ~ sex", {}),
    "stanford_heart": (
        "Surv(start, time, status) ~ age + year + surgery + transplant",
        {"id": "id"},
    ),
    "pbc": ("Surv(time, status == 2) ~ age + log(bili) + strata(edema)", {"censored": [0, 1]}),
}


@pytest.mark.parametrize("study", STUDIES)
def test_a_flat_prior_gives_cox_s_coefficients(study, shared):
    table, (formula, options) = pd.read_csv(shared(f"data/{study}.csv")), STUDIES[study]
    table = table[table.time > table.get("entry", 0)]
    model = pms.Model.from_formula(formula, table, prior=pms.Flat(), missing="drop", **options)
    assert distance_from_cox(model.fit(**QUIET)) < 0.2


@pytest.mark.parametrize(("method", "limit"), [("gibbs", 0.35), ("nuts", 0.35), ("advi", 0.6)])
def test_each_sampler_takes_all_designs_at_once(method, limit):
    model = model_of("all", people(300), prior=pms.Flat())
    assert distance_from_cox(model.fit(method, draws=300, chains=2, **QUIET)) < limit


def test_the_pymc_model_has_the_family_s_likelihood():
    model = model_of("entry", people(100), "+ strata(centre)")
    built, obs = model.pymc_model, model.dataset.obs
    point = {
        name: x + np.linspace(0, 1, x.size).reshape(x.shape)
        for name, x in built.initial_point().items()
    }
    wanted = [built["coefficients"], built["log_baseline_hazard"]]
    outputs = [*built.replace_rvs_by_values(wanted), built.observedlogp]
    slopes, baseline, found = built.compile_fn(outputs, inputs=built.value_vars)(point)
    eta = (model.dataset.X - model.dataset.X.mean(axis=0)) @ slopes
    expected = model.family.log_density(obs, eta[:, None], {"log_baseline_hazard": baseline})
    assert found == pytest.approx(expected.sum())


def hazards_on_grid(fit, draw):
    """A fine grid's widths and intervals, and a draw's hazards as causes x rows x grid."""
    family, dataset, own = fit.family, fit.model.dataset, fit.parameters.take([draw])
    rows = family.at_risk(dataset.obs)
    grid = np.unique(
        np.r_[family.ends, np.linspace(*family.ends[[0, -1]], 1500), rows.exit, rows.entries]
    )
    grid = grid[grid >= family.start]
    middles = (grid[1:] + grid[:-1]) / 2
    cells = family.cell_table[rows.strata][:, np.searchsorted(family.cuts, middles)]
    baselines = own.named["log_baseline_hazard"].reshape(family.predictors, -1)
    eta = own.eta(dataset.X, dataset.obs)[:, 0].T
    return middles, np.diff(grid), np.exp(baselines[:, cells] + eta[..., None])


@pytest.mark.parametrize("design", NEW)
def test_the_projection_is_that_of_brute_force(design):
    fit = fit_of(design)
    family, dataset = fit.family, fit.model.dataset
    rows, (times, widths, hazards) = family.at_risk(dataset.obs), hazards_on_grid(fit, 0)
    since = times - rows.entries[:, None]
    at_risk = widths * (since > 0)
    if rows.person is None:
        steps = hazards.sum(axis=0) * at_risk
        curve = dataset.obs.followed.since_entry().risk_sets(dataset.obs.weights).uncensored
        at_risk *= np.exp(steps / 2 - steps.cumsum(axis=1)) * curve.after(since)
    else:
        at_risk *= times < rows.exit[:, None]
    cells = (rows.strata[:, None] * 100 + np.searchsorted(family.cuts, times)).ravel()

    def kl(slope, own):
        events, risks = own * at_risk, np.exp(slope * dataset.X[:, :1])
        totals = (np.bincount(cells, x.ravel()) + 1e-300 for x in (events, at_risk * risks))
        fitted = np.divide(*totals)[cells].reshape(own.shape) * risks
        return np.sum(events * np.log(own / fitted)) / len(own)

    best = [minimize(kl, [0.0], (own,), tol=1e-9) for own in hazards]
    small = pms.project(fit, ["x0"], max_draws=1)
    np.testing.assert_allclose(small.parameters.slopes[0, 0], [x.x[0] for x in best], atol=1e-3)
    weights = getattr(family, "cause_weights", [1])
    assert small.kl == pytest.approx(np.dot(weights, [x.fun for x in best]), rel=5e-3)


@pytest.mark.parametrize("design", NEW)
def test_a_selection_is_validated_saved_and_exact_on_all_terms(design, tmp_path):
    fit, new = fit_of(design), rows_for(design, people(5, seed=1)).assign(age_in=55.0)
    selection = pms.select(fit, **QUIET)
    assert selection.ranking[0] == "x0" and selection.suggest_size() >= 1
    whole, when = selection.submodel(3), {"within": 1}
    new = new[new.get("start", 0 * new.time) < 2]
    expected = fit.predict_draws(new, **when)
    np.testing.assert_allclose(whole.predict_draws(new, **when), expected, rtol=1e-5)
    for result in fit, whole:
        pms.save(result, tmp_path / "saved.nc")
        loaded = pms.load(tmp_path / "saved.nc")
        assert loaded.predict(new, **when).equals(result.predict(new, **when))
        assert str(loaded.summary()) == str(result.summary())


def test_the_risks_are_integrals_of_the_hazards_and_add_up_to_one():
    fit = fit_of("all")
    table, (times, widths, hazards) = fit.model.dataset.table, hazards_on_grid(fit, 3)
    late = (table.start < 2).to_numpy()
    steps = hazards[:, late] * widths * (times > table.start[late].to_numpy()[:, None])
    ends, total = times + widths / 2, steps.sum(axis=0)
    expected = np.cumsum(steps[0] * np.exp(total / 2 - total.cumsum(axis=1)), axis=1)
    at = np.searchsorted(ends, 3)
    found = fit.predict_draws(table[late], time=ends[at])[3]
    np.testing.assert_allclose(found, expected[:, at], atol=1e-4)
    new, when = table[late][:4], [3.5, 2, 3]
    curves = [fit.predict_incidence(new, when, cause=cause) for cause in ("relapse", "death")]
    np.testing.assert_allclose(sum(curves) + fit.predict_survival(new, when), 1)
    np.testing.assert_allclose(curves[1][3.0], fit.predict(new, time=3, cause="death"))
    simulated = fit.predict_draws(new, "outcome", seed=1)
    np.testing.assert_allclose((simulated <= 3).mean(axis=1), curves[0][3.0], atol=0.1)


def test_one_term_keeps_the_mean_incidence():
    fit = model_of("causes", people(3000, centres=1)).fit(**SHORT)
    new = people(5000, centres=1, seed=1)
    found = pms.project(fit, ["x1"], max_draws=40).predict(new, time=3)
    assert found.mean() == pytest.approx(true_incidence(new, 3).mean(), abs=0.02)


def test_splitting_the_rows_leaves_the_likelihood_as_it_was():
    whole, parts = (model_of(design, people(200)) for design in ("plain", "episodes"))
    np.testing.assert_allclose(parts.family.cuts, whole.family.cuts)
    named, densities = {"log_baseline_hazard": np.cos(np.arange(len(whole.family.cuts) + 1))}, []
    for model in whole, parts:
        densities.append(model.family.log_density(model.dataset.obs, model.dataset.X[:, :1], named))
    np.testing.assert_allclose(densities[1].reshape(-1, 3).sum(axis=1), densities[0])


@pytest.mark.parametrize("design", ["causes", "all"])
def test_groups_weights_and_imputation_together(design, tmp_path):
    table = people(240).assign(site=np.arange(240) % 8, copies=1 + np.arange(240) % 2)
    table.loc[::6, "x1"] = np.nan
    options = {"weights": "copies", "weight_type": "frequency", "missing": "multiple"}
    fit = model_of(design, table, "+ (1 | site)", imputations=2, **options).fit(**SHORT)
    assert list(fit.group_sd) == ["site (relapse)", "site (death)"]
    if design == "all":  # what is constant within a person is imputed once
        assert (fit.imputed_tables()[0].groupby("person").x1.nunique() == 1).all()
    small = pms.select(fit, folds=2, max_size=2, **QUIET).submodel(1)
    pms.save(small, tmp_path / "small.nc")
    new = in_parts(table[:4], 1).assign(site=[0, 1, 99, 99])
    assert list(small.terms) == ["x0"]
    assert pms.load(tmp_path / "small.nc").predict(new, time=2).equals(small.predict(new, time=2))


def test_people_are_held_out_whole():
    fit = fit_of("episodes")
    with pytest.raises(ValueError, match="a later row reveals"):
        pms.select(fit, validate="loo", **QUIET)
    with pytest.raises(ValueError, match="a later row reveals"):
        fit.loo()
    with pytest.raises(ValueError, match="a person's rows into several groups"):
        pms.select(fit, groups=np.arange(600) % 7, **QUIET)


@pytest.mark.parametrize(
    ("design", "change", "when", "message"),
    [
        ("entry", {}, {"time": 20}, "must lie from 50.* use within="),
        ("entry", {"age_in": 58.0}, {"time": 55}, "comes before the entry of row"),
        ("entry", {"age_in": 30.0}, {"within": 1}, "would begin at 30 .* no training row"),
        ("entry", {"age_in": 60.0}, {"within": 12}, "within=12 ends at 72 "),
        ("entry", {}, {"time": 55, "within": 1}, "not both"),
        ("strata", {"centre": 7}, {"time": 1}, "stratum '7' of 'centre', which training lacked"),
        ("causes", {}, {"time": 1, "cause": "alive"}, "not one of the causes: 'relapse', 'death'"),
        ("strata", {}, {"time": 1, "cause": "death"}, "cause is for a model with competing"),
    ],
)
def test_a_prediction_of_which_training_says_nothing_is_refused(design, change, when, message):
    with pytest.raises(ValueError, match=message):
        fit_of(design).predict(people(3).assign(**change), **when)


def test_a_fold_can_not_hold_out_a_whole_stratum():
    with pytest.raises(ValueError, match=r"Nobody of the stratum '.' is left in the training rows"):
        pms.select(fit_of("strata"), groups="centre", **QUIET)
