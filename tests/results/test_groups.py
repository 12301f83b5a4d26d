"""What results with group effects predict, show and save."""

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
from tests.fakes import grouped_fit, simulated_fit

TERMS = ["a", "b", "c", "size"]


def fixed_part(fit, table):
    return (
        fit.draws["Intercept"].to_numpy() + table[TERMS].to_numpy() @ fit.draws[TERMS].to_numpy().T
    )


def test_a_known_group_has_its_effect():
    fit, table = grouped_fit("poisson", "(1 | site) + (1 | rater)")
    effects = sum(fit.group_effects[name][table[name]].to_numpy().T for name in ("site", "rater"))
    assert_allclose(fit.predict_draws(table, "link"), fixed_part(fit, table) + effects)


def test_a_new_group_s_effect_is_integrated_out():
    fit, table = grouped_fit("binomial", draws=2000, sd=2)
    rows, (nodes, weights) = table[:5], np.polynomial.hermite_e.hermegauss(40)
    eta = fixed_part(fit, rows)[..., None] + fit.group_sd.to_numpy() * nodes
    expected = (expit(eta) @ weights).mean(axis=1) / weights.sum()
    for new in rows.drop(columns="site"), rows.assign(site="other"), rows.assign(site=None):
        assert_allclose(fit.predict(new), expected, atol=0.004)
    assert np.abs(expit(fixed_part(fit, rows)).mean(axis=1) - expected).max() > 0.03


def test_intervals_for_a_new_group_are_wider_by_its_sd():
    fit, table = grouped_fit("gaussian", draws=2000, sd=3)
    rows = table[:3].drop(columns="site")
    ends, sd = fit.predict_interval(rows, kind="mean"), fit.group_sd.to_numpy().T
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        below = norm.cdf(ends[[end]].to_numpy(), fixed_part(fit, rows), sd).mean(axis=1)
        assert_allclose(below, share, atol=0.005)


def test_rows_of_one_new_group_share_its_effect_and_others_do_not():
    fit, table = grouped_fit("gaussian", draws=1000)
    rows = table[:3].assign(site=["x", "x", "z"])
    effects = fit.predict_draws(rows, "link").to_numpy() - fixed_part(fit, rows)
    assert_allclose(effects[0], effects[1], atol=1e-9)
    assert abs(np.corrcoef(effects[0], effects[2])[0, 1]) < 0.1


def test_a_new_ward_of_a_known_site():
    fit, table = grouped_fit("gaussian", "(1 | site/ward)")
    row = table[:1].assign(ward=7)
    expected = fixed_part(fit, row).mean() + fit.group_effects["site"][row.site[0]].mean()
    assert_allclose(fit.predict(row), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_results_show_and_keep_their_groups(family, tmp_path):
    fit, table = grouped_fit(family, "(1 | site/ward)", draws=20)
    small, time = pms.project(fit, ["a"]), {"time": 0.5} if family == "survival" else {}
    new = pd.concat([table[:4], table[:2].assign(site="other")])
    equation = small.equation(known_groups=True)
    assert all(f"+ effect({name})" in equation for name in ("site", "site:ward"))
    for result in fit, small:
        assert "SD of site:ward" in result.summary().as_text()
        assert result.idata.posterior["group"][8] == "site:ward[s000:0]"
        pms.save(result, tmp_path / "result.nc")
        for again in pms.load(tmp_path / "result.nc"), pickle.loads(pickle.dumps(result)):
            assert_frame_equal(again.group_effects, result.group_effects)
            assert_frame_equal(
                again.predict_interval(new, seed=0, **time),
                result.predict_interval(new, seed=0, **time),
            )
        assert len(pms.plot_group_effects(result, term="site:ward").get_yticklabels()) == 16


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_a_submodel_for_new_groups_holds_no_label(family, tmp_path):
    fit, table = grouped_fit(family)
    small, path = pms.project(fit, ["a"]), tmp_path / "small.nc"
    pms.save(small, path)
    assert b"s003" in path.read_bytes()
    pms.save(bare := small.for_new_groups(), path)
    assert b"s003" not in path.read_bytes() + pickle.dumps(bare)
    assert_allclose(pms.load(path).predict(table), small.predict(table.drop(columns="site")))
    assert "SD of site" in bare.summary().as_text()


def test_many_groups_are_drawn_by_rank():
    fit, _ = grouped_fit("gaussian", sites=60)
    line = pms.plot_group_effects(fit).lines[0]
    assert_allclose(line.get_xdata(), np.sort(fit.group_effects.mean())[::-1])


def test_a_model_without_groups_says_so():
    fit, _ = simulated_fit()
    assert not hasattr(fit, "group_sd")
    with pytest.raises(ValueError, match="no group term"):
        pms.plot_group_effects(fit)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_group_s_report_is_the_evaluation_of_its_rows(family):
    fit, table = grouped_fit(family, draws=20)
    time = {"time": 0.3} if family == "survival" else {}
    table = pd.concat([table, table[:1].assign(site="one row")], ignore_index=True)
    report = pms.evaluate(fit, table, by="site", **time)
    own = pms.evaluate(fit, table[table.site == "s003"], **time).table
    assert_frame_equal(report.by_group.loc["s003"], own.assign(rows=15))
    assert "one row" in report.summary().as_text()
    assert any("1% of the rows, whose group was new" in note for note in report.notes)


@pytest.mark.parametrize("sigma", [10, 1, 1e-2, 1e-4])
def test_a_new_group_s_density_however_small_the_noise(sigma):
    fit, table = grouped_fit("gaussian", draws=200)
    fit.parameters.named["sigma"][:] *= sigma / fit.dispersion.mean()
    new = table.drop(columns="site")
    sd = np.hypot(fit.dispersion, fit.group_sd["site"]).to_numpy()
    expected = np.log(norm.pdf(new[["y"]], fixed_part(fit, new), sd).mean(axis=1))
    assert np.abs(fit.log_density(new) - expected).mean() < 0.04
    assert_allclose(pms.evaluate(fit, new).pointwise["elpd"], fit.log_density(new))


def test_a_large_count_s_density_in_a_new_group():
    fit, table = grouped_fit("poisson", draws=200)
    fit.parameters.intercept[:] += 12
    new = table[:10].drop(columns="site").assign(y=np.arange(1, 11) * 50_000)
    # So large a count all but gives its rate.
    rates = norm.pdf(np.log(new[["y"]]), fixed_part(fit, new), fit.group_sd["site"].to_numpy())
    assert_allclose(fit.log_density(new), np.log(rates.mean(axis=1) / new.y), atol=0.01)


def test_one_wild_sd_does_not_rule_a_new_group_s_mean_count():
    fit, table = grouped_fit("poisson", draws=1000)
    new = table[:3].drop(columns="site")
    expected = np.exp(fixed_part(fit, new) + fit.group_sd["site"].median() ** 2 / 2).mean(axis=1)
    fit.parameters.named["group_sd"][:5] = 30
    assert_allclose(fit.predict(new), expected, rtol=0.02)


def test_a_term_of_the_groups_keeps_a_submodel_from_new_ones():
    fit, _ = grouped_fit("gaussian", "b:site + (1 | site)")
    with pytest.raises(ValueError, match="'b:site' holds the groups' labels"):
        pms.project(fit, ["b:site"]).for_new_groups()


def test_new_rows_are_reported_by_a_nested_term():
    fit, table = grouped_fit("gaussian", "(1 | site/ward)")
    assert (
        pms.evaluate(fit, table, by="site:ward").by_group.index.unique(0).tolist()
        == fit.design.blocks[0].terms[1].labels
    )
