"""`average=`, against a plain loop over the settings and `predict_draws`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.families import FAMILIES
from tests.designs import DESIGNS, model_of, people
from tests.fakes import fake_fit, grouped_fit, outcome_of, simulated_fit, simulated_table
from tests.handover.cases import made_up

ENDS = ["estimate", "lower", "upper"]


def averaged(model, table, setting, weights=None, **options):
    """Classes (or 1) x draws."""
    draws = model.predict_draws(table.assign(**setting), **options)
    return np.average(draws, 0, weights).reshape(-1, len(model.parameters))


def summary(draws):
    return np.column_stack([draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1)])


def difference(model, table, before, after, *weights, **options):
    first, second = (averaged(model, table, x, *weights, **options) for x in (before, after))
    return summary(second - first)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_matches_a_loop(family):
    table, time = simulated_table(family), {"time": 0.5} if family == "survival" else {}
    formula = f"{outcome_of(family)} ~ cr(a, df=2) * group + b"
    fit = fake_fit(pms.Model.from_formula(formula, table, family=family), draws=40)
    found = fit.contrast(group=("low", "top"), average=True, **time)
    assert_allclose(found[ENDS], difference(fit, table, {"group": "low"}, {"group": "top"}, **time))
    assert found.index.get_level_values("contrast")[0] == "group: top vs low"
    curve = fit.effect_curve("a", [-1, 1], average=table[:30], at={"b": 450}, **time)
    for a in -1, 1:
        expected = summary(averaged(fit, table[:30], {"a": a, "b": 450}, **time))
        assert_allclose(curve[ENDS][curve.index.get_level_values("a") == a], expected)


def test_a_ratio_is_one_of_average_risks():
    fit, table = simulated_fit("binomial")
    found = fit.contrast(a=(0, 1), by="group", scale="ratio", average=table.drop(columns="a"))
    first, second = (averaged(fit, table, {"a": a, "group": "mid"}) for a in (0, 1))
    row = found.loc[["a: 1 vs 0, at group = mid"]]
    assert_allclose(row[ENDS], np.exp(summary(np.log(second / first))))
    assert row.measure.item() == "ratio of average probability"
    curve = fit.effect_curve("a", [1], at={"a": 0, "group": "mid"}, scale="ratio", average=True)
    assert_allclose(curve[ENDS], row[ENDS])
    link = fit.contrast(a=(0, 1), scale="link", average=True)
    assert link.estimate.item() == pytest.approx(fit.params["a"])


def test_rows_keep_their_weights_and_offsets():
    table = simulated_table("poisson").assign(w=np.resize([0, 1, 4], 120))
    options = {"family": "poisson", "weights": "w", "weight_type": "sampling", "offset": "c"}
    fit = fake_fit(pms.Model.from_formula("y ~ a + b", table, **options), draws=40)
    small, change = pms.project(fit, ["a", "b"], n_jobs=1), ({"a": 0}, {"a": 1})
    for rows, weights in (True, table.w), (table, table.w), (table.drop(columns="w"), None):
        found = small.contrast(a=(0, 1), average=rows)
        assert_allclose(found[ENDS], difference(small, table, *change, weights))
    found = small.contrast(a=(0, 1), average=True, offset=2)
    assert_allclose(found[ENDS], difference(small, table, *change, table.w, offset=2))
    with pytest.raises(ValueError, match="Pass the rows to average over"):
        pickle.loads(pickle.dumps(small)).contrast(a=(0, 1), average=True)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_rows_keep_their_groups_intercepts_and_slopes(family):
    fit, table = grouped_fit(family, "(a + b | site)", draws=20)
    # Each new site has effects of its own, which average out over many.
    for given, rows in (True, table), (table.assign(site=np.arange(len(table)) % 7 + 0.5),) * 2:
        found = fit.contrast(a=(0, 1), average=given)
        assert_allclose(found[ENDS], difference(fit, rows, {"a": 0}, {"a": 1}))


@pytest.mark.parametrize("design", ["causes", "entry", "strata"])
def test_rows_keep_their_strata_and_entries(design):
    (outcome, strata, options), table = DESIGNS[design], people(200)
    small, rows = made_up(f"{outcome} ~ x0 + x1 {strata}", table, **options), table[:20]
    asked = {"within": 0.3} | ({"cause": "death"} if design == "causes" else {})
    found = small.contrast(x0=(0, 1), average=rows, **asked)
    assert_allclose(found[ENDS], difference(small, rows, {"x0": 0}, {"x0": 1}, **asked), atol=1e-12)
    if strata:
        found = small.contrast(centre=(0, 1), average=rows, **asked)
        assert_allclose(found[ENDS], difference(small, rows, {"centre": 0}, {"centre": 1}, **asked))


def test_people_with_several_rows_need_a_table():
    fit = fake_fit(model_of("episodes", people(60)), draws=10)
    with pytest.raises(ValueError, match="one row a person"):
        fit.contrast(x0=(0, 1), time=1, average=True)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_a_change_moves_nothing_that_is_imputed():
    table = simulated_table("gaussian")
    table["b"] = (table.b + 200 * table.a).mask(table.c > 0)
    model = pms.Model.from_formula("y ~ a + b * c", table, missing="multiple", imputations=2)
    fit = model.fit(draws=20, chains=2, tune=20, thin=1, seed=0, progress=False, n_jobs=1)
    for rows in True, table.drop(columns="a"):
        assert fit.contrast(a=(0, 1), average=rows).estimate.item() == pytest.approx(fit.params.a)
    slope = fit.params["b"] + fit.params["b:c"] * table.c.mean()
    assert fit.contrast(b=(500, 501), average=True).estimate.item() == pytest.approx(slope)
    with pytest.raises(ValueError, match="depends on its 'b'"):
        fit.contrast(c=(0, 1), average=True)


def test_gaps_get_their_fill_values():
    table = simulated_table("binomial")
    table["b"] = table.b.mask(table.c > 0)
    fit = fake_fit(pms.Model.from_formula("y ~ a * b", table, missing="impute"), draws=20)
    found = fit.contrast(a=(0, 1), average=True).estimate.item()
    means = [fit.predict(table.assign(a=a)).mean() for a in (0, 1)]
    assert found == pytest.approx(means[1] - means[0])


def test_batches_add_up(monkeypatch):
    fit, _ = simulated_fit("binomial")
    whole = fit.contrast("a", average=True)
    monkeypatch.setattr("pmshrink._base.arrays.chunks.__defaults__", (20_000,))
    assert_allclose(fit.contrast("a", average=True)[ENDS], whole[ENDS])


def test_the_plot_shows_the_averaged_curve():
    fit, _ = simulated_fit("binomial")
    ax = pms.plot_effect(fit, "a", average=True, rug=False)
    assert_allclose(ax.lines[0].get_ydata(), fit.effect_curve("a", average=True).estimate)
    assert ax.get_ylabel().startswith("Average probability")


def test_bad_options_are_named():
    fit, table = simulated_fit("survival")
    with pytest.raises(TypeError, match="average must be True, False or a table"):
        fit.contrast("a", average="yes", time=1)
    with pytest.raises(ValueError, match="Pass time="):
        fit.contrast("a", average=True, scale="ratio")
    with pytest.raises(ValueError, match="has no ratio"):
        fit.contrast("a", average=True, scale="ratio", time=0)
    with pytest.raises(ValueError, match="no row"):
        fit.contrast("a", average=table[:0], time=1)
    with pytest.raises(ValueError, match="'b'"):
        fit.contrast("a", average=table.drop(columns="b"), time=1)
