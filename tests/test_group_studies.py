"""Multi-centre studies from the table to the answer, with real sampling."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import ancestors
from scipy import stats
from statsmodels.formula.api import mixedlm

import pmshrink as pms
from pmshrink.families import FAMILIES
from tests.fakes import grouped_model, grouped_table

pytestmark = pytest.mark.sampling
QUIET = {"seed": 1, "progress": False}
WIDE = pms.Ridge(tau=100.0)  # as good as flat, and Gibbs covers it
#: Estimates and standard errors of lme4 1.1.31: glmer(..., family = binomial, nAGQ = 15).
GLMER = {
    "Intercept": (-0.2795, 0.2003),
    "kid2p[T.Y]": (0.9871, 0.1196),
    "mom25p[T.Y]": (0.0021, 0.0966),
    "momWork[T.Y]": (0.1968, 0.1047),
    "rural[T.Y]": (-0.5913, 0.1608),
    "pcInd81": (-0.896, 0.1991),
}
GLMER_SD = 0.6496


def test_a_flat_prior_agrees_with_mixedlm_on_bdf(shared):
    table = pd.read_csv(shared("data/bdf.csv")).rename(columns=lambda name: name.replace(".", "_"))
    terms = "IQ_verb + IQ_perf + sex + Minority + langPRET + ses + schoolSES + satiprin + groupsiz"
    theirs = mixedlm(f"langPOST ~ {terms}", table, groups="schoolNR").fit()
    model = pms.Model.from_formula(f"langPOST ~ {terms} + (1 | schoolNR)", table, prior=pms.Flat())
    fit = model.fit(chains=2, tune=400, draws=1500, **QUIET)
    errors = theirs.bse_fe[fit.params.index]
    assert ((fit.params - theirs.fe_params[fit.params.index]).abs() < 0.08 * errors).all()
    assert_allclose(fit.bse, errors, rtol=0.05)
    assert fit.group_sd["schoolNR"].mean() == pytest.approx(
        theirs.cov_re.iloc[0, 0] ** 0.5, rel=0.03
    )
    assert fit.dispersion.mean() == pytest.approx(theirs.scale**0.5, rel=0.005)


def test_a_flat_prior_agrees_with_glmer_on_immunization(shared):
    table, formula = (
        pd.read_csv(shared("data/immunization.csv")),
        "immun ~ kid2p + mom25p + momWork + rural + pcInd81",
    )
    fit = pms.Model.from_formula(f"{formula} + (1 | comm)", table, prior=WIDE, event="Y").fit(
        **QUIET
    )
    estimates, errors = np.array([GLMER[name] for name in fit.params.index]).T
    assert (np.abs(fit.params - estimates) < 0.15 * errors).all()
    assert_allclose(fit.bse, errors, rtol=0.07)
    assert fit.group_sd["comm"].mean() == pytest.approx(GLMER_SD, rel=0.06)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_gibbs_and_nuts_agree(family):
    table = grouped_table(family, rows=200, sites=12)
    model = grouped_model(family, "(1 | site) + (1 | rater)", table, prior=pms.Ridge(tau=1.0))
    gibbs, nuts = model.fit("gibbs", **QUIET), model.fit("nuts", chains=2, tune=400, **QUIET)
    for name in "draws", "group_effects", "group_sd":
        ours, theirs = (getattr(fit, name).quantile([0.2, 0.5, 0.8]) for fit in (gibbs, nuts))
        assert ((ours - theirs).abs() < 0.25 * getattr(nuts, name).std()).all(axis=None)


def test_advi_keeps_the_interval_of_a_group_s_own_column():
    table = grouped_table("gaussian", rows=400, sites=40, sd=2)
    model = grouped_model("gaussian", table=table, prior=WIDE)
    exact, rough = model.fit(**QUIET), model.fit("advi", **QUIET)
    assert ((rough.params - exact.params).abs() < 0.3 * exact.bse).all()
    assert_allclose(rough.bse, exact.bse, rtol=0.25)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_pymc_model_has_normal_effects_in_the_linear_predictor(family):
    model = grouped_model(family, "(1 | site/ward)").pymc_model
    effects, sds = pm.draw(
        [model["group_effects"], model["group_sd"]], 300, random_seed=0, mode="FAST_COMPILE"
    )
    scores = (
        effects.swapaxes(1, -1) / np.repeat(sds, [8, 16], axis=1)[:, *[None] * (effects.ndim - 2)]
    )
    scores /= np.sqrt(2 / 3) if family == "multinomial" else 1
    assert stats.kstest(scores[..., ::3].reshape(300, -1)[:, :8].ravel(), "norm").pvalue > 1e-3
    assert model["group_effects"] in ancestors([*model.observed_RVs, *model.potentials])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_study_of_new_centres(family):
    table = grouped_table(family, rows=400, sites=20)
    fit = grouped_model(family, table=table).fit(**QUIET)
    assert not fit.diagnostics["trouble"]
    selection = pms.select(fit, groups="site", folds=3, **QUIET)
    assert selection.ranking[0] == "a"
    assert any("for new groups of 'site'" in note for note in selection.notes)


def test_held_out_centres_are_scored_as_a_fit_without_them_scores_them():
    table = grouped_table("gaussian", rows=300, sites=15, sd=2)
    fit = grouped_model("gaussian", table=table).fit(**QUIET)
    by_centre = pms.evaluate(fit, groups="site", by="site", folds=3, **QUIET)
    held = by_centre.pointwise["fold"] == 0
    without = grouped_model("gaussian", table=table[~held]).fit(**QUIET)
    expected = without.log_density(table[held])
    assert by_centre.pointwise["elpd"][held].mean() == pytest.approx(expected.mean(), abs=0.06)
    assert by_centre.by_group.xs("elpd", level=1)["estimate"].sum() == pytest.approx(
        by_centre.table.estimate["elpd"]
    )
    by_row = pms.evaluate(fit, by="site", **QUIET)
    assert by_row.table.estimate["elpd"] > by_centre.table.estimate["elpd"] + 50
    slopes = [x.by_group.xs("calibration_slope", level=1)["estimate"] for x in (by_row, by_centre)]
    assert slopes[0].isna().all() and slopes[1].notna().all()


def test_loo_and_k_fold_agree_on_small_groups():
    """Without its correction, LOO would halve what leaving out a term costs."""
    table = grouped_table("gaussian", rows=900, sites=225)
    fit = grouped_model("gaussian", table=table).fit(**QUIET)
    loo, folds = (
        pms.select(fit, max_size=1, **QUIET, **how).table
        for how in ({"validate": "loo"}, {"folds": 10})
    )
    assert_allclose(loo["elpd_diff"], folds["elpd_diff"], rtol=0.15)


def test_a_centre_s_own_column_is_selected_for_new_centres_and_named_for_known_ones():
    table = grouped_table("gaussian", rows=600, sites=30)
    table["y"] += 30 * table["size"]
    fit = grouped_model(
        "gaussian", table=table.assign(y=table.y + 20 * np.sin(table["size"] * 99))
    ).fit(**QUIET)
    assert "size" in pms.select(fit, groups="site", **QUIET).submodel().terms
    known = pms.select(fit, **QUIET)
    assert "size" not in known.submodel().terms
    assert any("leaves out 'size'" in note for note in known.notes)


def test_frequency_weights_are_copies_of_rows():
    table, weights = grouped_table("gaussian"), 1 + np.arange(120) % 3
    weighted = grouped_model("gaussian", table=table, weights=weights, weight_type="frequency").fit(
        **QUIET
    )
    expanded = grouped_model("gaussian", table=table.loc[table.index.repeat(weights)]).fit(**QUIET)
    assert ((weighted.params - expanded.params).abs() < 0.15 * expanded.bse).all()
    assert_allclose(weighted.dispersion.mean(), expanded.dispersion.mean(), rtol=0.01)
