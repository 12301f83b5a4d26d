"""What results with group slopes predict, show and save."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import norm

import pmshrink as pms
from pmshrink.families import FAMILIES
from tests.fakes import fake_fit, grouped_model, grouped_table

TERMS = ["a", "b", "c", "size"]


def sloped_fit(family, groups="(b | site)", draws=100, b=lambda b: 3 + 2 * b, **options):
    table = grouped_table(family)
    table["b"] = b(table.b)
    return fake_fit(grouped_model(family, groups, table, **options), draws=draws), table


def fixed_part(fit, table):
    draws = fit.draws
    return draws["Intercept"].to_numpy() + table[TERMS].to_numpy() @ draws[TERMS].to_numpy().T


def new_group_sd(fit, table):
    """The SD of what a new site adds, as rows x draws."""
    (intercept, slope), b = fit.group_sd.to_numpy().T, table[["b"]].to_numpy()
    both = fit.group_correlation["Intercept, b | site"].to_numpy() * intercept * slope
    return np.sqrt(intercept**2 + 2 * b * both + (b * slope) ** 2)


def test_a_known_group_has_its_own_line():
    fit, table = sloped_fit("poisson", "(b | site) + (1 | rater)")
    own = {
        name: fit.group_effects[name][table[name.split()[-1]]].to_numpy().T for name in fit.group_sd
    }
    effects = own["site"] + own["b | site"] * table[["b"]].to_numpy() + own["rater"]
    assert_allclose(fit.predict_draws(table, "link"), fixed_part(fit, table) + effects)


@pytest.mark.parametrize("groups", ["(b | site)", "(a + b || site)", "(0 + a + b | site/ward)"])
def test_the_user_s_units_give_the_sampler_s_predictions_and_spread(groups):
    fit, table = sloped_fit("gaussian", groups)
    problem, units, draws = fit.model.problem, fit.model.units, fit.posterior.parameters
    expected = units.shift + units.outcome * draws.eta(problem.X, problem.obs)[..., 0]
    assert_allclose(fit.predict_draws(table, "link"), expected)
    inside, outside = (
        np.einsum("ia,dab,ib->id", block.values, block.covariances(named), block.values)
        for (block,), named in [
            (problem.obs.blocks, draws.named),
            (fit.model.dataset.obs.blocks, fit.parameters.named),
        ]
    )
    assert_allclose(outside, units.outcome**2 * inside)


def test_a_new_group_s_line_is_integrated_out():
    fit, table = sloped_fit("binomial", draws=2000)
    rows = table[:5].assign(b=[-9, -3, 3, 9, 15], site="other")
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    eta = fixed_part(fit, rows)[..., None] + new_group_sd(fit, rows)[..., None] * nodes
    expected = (expit(eta) @ weights).mean(axis=1) / weights.sum()
    assert_allclose(fit.predict(rows), expected, atol=0.005)
    assert np.abs(expit(fixed_part(fit, rows)).mean(axis=1) - expected).max() > 0.03


def test_a_new_group_s_intervals_and_densities():
    fit, table = sloped_fit("gaussian", draws=20_000)
    rows = table[:4].assign(b=[-30, 0, 3, 30]).drop(columns="site")
    centre, sd = fixed_part(fit, rows), new_group_sd(fit, rows)
    ends = fit.predict_interval(rows, kind="mean")
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        assert_allclose(norm.cdf(ends[[end]], centre, sd).mean(axis=1), share, atol=0.006)
    densities = norm.pdf(rows[["y"]], centre, np.hypot(sd, fit.dispersion.to_numpy()))
    assert_allclose(fit.log_density(rows), np.log(densities.mean(axis=1)), atol=0.06)


def test_rows_of_one_new_group_lie_on_one_line_and_others_do_not():
    fit, table = sloped_fit("gaussian", draws=1000)
    rows = table[:4].assign(b=[0, 10, 20, 20], site=["x", "x", "x", "z"])
    effects = fit.predict_draws(rows, "link").to_numpy() - fixed_part(fit, rows)
    assert_allclose(effects[1], (effects[0] + effects[2]) / 2, atol=1e-9)
    assert_allclose(effects.var(axis=1), np.mean(new_group_sd(fit, rows) ** 2, axis=1), rtol=0.1)
    assert abs(np.corrcoef(effects[2], effects[3])[0, 1]) < 0.1


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize(("groups", "origin"), [("(a + b | site)", 2020), ("(b || site)", 0)])
def test_a_slope_s_units_and_origin_change_no_prediction(family, groups, origin):
    found = []
    for change in (lambda b: b), (lambda b: origin + 7 * b):
        fit, table = sloped_fit(family, groups, b=change)
        rows = pd.concat([table[:3], table[:3].assign(site="other")])
        slope_sd = fit.group_sd["b | site"].mean() * table.b.std()
        found.append([*fit.predict(rows), *fit.predict_interval(rows, kind="link").upper, slope_sd])
    assert_allclose(*found, rtol=1e-5)


def test_one_wild_sd_does_not_rule_a_new_group_s_mean_count():
    fit, table = sloped_fit("poisson", draws=1000)
    new = table[:3].drop(columns="site")
    variances = np.median(new_group_sd(fit, new) ** 2, axis=1, keepdims=True)
    expected = np.exp(fixed_part(fit, new) + variances / 2).mean(axis=1)
    fit.parameters.named["group_sd"][:5] *= 30
    assert_allclose(fit.predict(new), expected, rtol=0.05)


def test_effects_are_those_of_a_typical_group():
    fit, _ = sloped_fit("gaussian")
    assert fit.contrast(b=(1, 3)).estimate.item() == pytest.approx(2 * fit.params["b"])
    assert np.diff(fit.effect_curve("b", [0, 1]).estimate) == pytest.approx(fit.params["b"])
    assert fit.effects().estimate["b"] == pytest.approx(fit.params["b"])


@pytest.mark.parametrize("site", ["s001", "other"])
def test_a_gap_s_doubt_is_multiplied_by_the_group_s_own_slope(site):
    fit, table = sloped_fit("gaussian", draws=2000, missing="impute")
    fit.parameters.named["group_effects"][:, 8:] += 20
    fit.parameters.named["group_sd"][:, 1] *= 20
    rows = table[:1].assign(site=site)
    each = fit.predict_draws(pd.concat([rows.assign(b=b) for b in table.b]), "link").to_numpy()
    found = fit.predict_draws(rows.assign(b=np.nan), "link").to_numpy()
    assert found.std() == pytest.approx(each.std(), rel=0.06)


@pytest.mark.parametrize("family", FAMILIES)
def test_results_show_and_keep_their_slopes(family, tmp_path):
    fit, table = sloped_fit(family, "(b | site) + (0 + C(ward) || rater)", draws=20)
    small = pms.project(fit, ["b", "C(ward)"])
    time = {"time": 0.5} if family == "survival" else {}
    new = pd.concat([table[:4], table[:2].assign(site="other")])
    for result in fit, small:
        text = result.summary().as_text()
        assert "SD of b | site" in text and "Correlation of Intercept, b | site" in text
        assert result.idata.posterior["group"][8] == "b | site[s000]"
        assert result.idata.posterior["group_correlation"].dims[2:] == ("group_pair",)
        pms.save(result, tmp_path / "result.nc")
        for again in pms.load(tmp_path / "result.nc"), pickle.loads(pickle.dumps(result)):
            for name in "group_effects", "group_sd", "group_correlation":
                assert_frame_equal(getattr(again, name), getattr(result, name))
            assert_frame_equal(
                again.predict_interval(new, seed=0, **time),
                result.predict_interval(new, seed=0, **time),
            )


def test_a_loaded_fit_has_the_sampler_s_draws(tmp_path):
    fit, _ = sloped_fit("gaussian")
    pms.save(fit, tmp_path / "fit.nc")
    again = pms.load(tmp_path / "fit.nc").posterior.parameters.named
    for name, values in fit.posterior.parameters.of_blocks.items():
        assert_allclose(again[name], values, atol=1e-12)


def test_a_submodel_for_new_groups_holds_no_label(tmp_path):
    fit, table = sloped_fit("binomial")
    small, path = pms.project(fit, ["b"]), tmp_path / "small.nc"
    pms.save(bare := small.for_new_groups(), path)
    assert b"s003" not in path.read_bytes() + pickle.dumps(bare)
    assert_allclose(pms.load(path).predict(table), small.predict(table.drop(columns="site")))
    assert_frame_equal(pms.load(path).group_correlation, small.group_correlation)


def test_independent_slopes_have_no_correlation():
    fit, _ = sloped_fit("gaussian", "(b || site)")
    assert not hasattr(fit, "group_correlation") and "group_correlation" not in fit.idata.posterior


@pytest.mark.parametrize("groups", ["(1 | site)", "(b | site)"])
def test_a_gap_s_donor_is_independent_of_a_new_group_s_effect_in_a_sorted_table(groups):
    table = grouped_table("gaussian").sort_values("a")
    fit = fake_fit(grouped_model("gaussian", groups, table, missing="impute"), draws=1000)
    row = table[:1].assign(site="new", a=0.0, b=0.0)
    # Every draw with every donor.
    every = fit.predict_draws(row, "link").to_numpy() + np.outer(table.a, fit.draws["a"])
    expected = np.quantile(every, [0.025, 0.975])
    (found,) = fit.predict_interval(row.assign(a=np.nan), kind="link").to_numpy()
    assert_allclose(found, expected, atol=0.05 * np.ptp(expected))
