"""The equation's parameters, against other fits to the submodel's averaged predictions."""

import pickle
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, softmax

import pmshrink as pms
from pmshrink.families import FAMILIES
from pmshrink.selection.one_point import one_point_draw
from pmshrink.storage.simulated_rows import simulated_one_point
from tests.fakes import fake_fit, grouped_fit, simulated_fit, simulated_table
from tests.handover.test_python import compiled, predicted
from tests.storage.make_fixtures import folder_of

pytestmark = pytest.mark.filterwarnings("ignore:.*far from the values")


def at_the_means(small):
    means = copy(small)
    means.parameters = small.parameters.mean()
    return means


def miss(model, small, table):
    """The mean distance between two models' predictions."""
    time = {"time": 0.5} if small.family.name == "survival" else {}
    return np.abs(model.predict(table, **time) - small.predict(table, **time)).to_numpy().mean()


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_it_is_statsmodels_fit_to_the_averaged_predictions(family):
    table = simulated_table(family, rows=40).assign(w=np.resize([1, 3, 0, 2], 40), n=1)
    options = {"weights": "w", "weight_type": "frequency", "offset": "c"}
    if family == "binomial":
        table["n"], options["trials"] = np.resize([1, 2, 5], 40), "n"
    model = pms.Model.from_formula("y ~ a + b + group", table, family=family, **options)
    small = pms.project(fake_fit(model), ["b", "a"])
    likelihood = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}.get(
        family
    ) or sm.families.NegativeBinomial(alpha=np.mean(1 / small.dispersion))
    X, target = sm.add_constant(table[["b", "a"]]), small.predict(table) / table.n
    expected = sm.GLM(target, X, likelihood, offset=table.c, freq_weights=table.w * table.n).fit()
    assert_allclose(small.exported_params, expected.params, rtol=1e-5)
    assert not np.allclose(small.params, expected.params, rtol=1e-3)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_no_equation_for_levels_is_closer_in_kl(family):
    fit, table = grouped_fit(family)
    small, a = pms.project(fit, ["a"]), table[["a"]].to_numpy()
    target = small.predict(table[["a"]]).to_numpy()

    def chances(x):
        if family == "multinomial":
            return softmax(np.pad(x[:2] + a * x[2:], ((0, 0), (1, 0))), axis=1)
        cutpoints = np.cumsum([x[0], *np.exp(x[1:3])])
        return np.diff(expit(cutpoints - a * x[3]), prepend=0, append=1)

    best = minimize(lambda x: -np.sum(target * np.log(chances(x) + 1e-300)), np.zeros(4), tol=1e-9)
    assert_allclose(predicted(compiled(small), table), chances(best.x), atol=1e-5)


def test_a_survival_equation_is_the_fit_to_expected_events_and_times_at_risk():
    table = simulated_table("survival", rows=30).assign(died=1)
    small = pms.project(fake_fit(pms.Model.from_formula("Surv(y, died) ~ .", table)), ["a"])
    ends, named = small.family.ends, small.parameters.named
    survival = small.predict_survival(table, ends).to_numpy()
    hazards = np.exp(small.predict_draws(table, "link").to_numpy()[..., None])
    hazards = hazards * np.exp(named["log_baseline_hazard"])
    exposed = hazards * np.diff(ends)
    at_risk = (np.exp(exposed - exposed.cumsum(axis=2)) * -np.expm1(-exposed) / hazards).mean(1)
    intervals = np.tile(np.eye(len(ends) - 1), (30, 1))
    X = np.column_stack([table.a.repeat(len(ends) - 1), intervals])
    events = -np.diff(survival).ravel()
    expected = sm.GLM(events, X, sm.families.Poisson(), exposure=at_risk.ravel()).fit().params
    assert small.exported_params.item() == pytest.approx(expected[0], rel=1e-4)
    risks = -np.expm1(-np.exp(expected[0] * table.a) * (np.exp(expected[1:]) @ np.diff(ends)))
    assert_allclose(np.ravel(predicted(compiled(small), table, time=ends[-1])), risks, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_under_an_identity_link_it_is_the_mean(family):
    small = pms.project(grouped_fit(family)[0], ["a", "b"])
    assert_allclose(small.exported_params, small.params, rtol=1e-12)
    assert "differ from" not in small.equation()


@pytest.mark.parametrize(("family", "intercept"), [("binomial", -2.9), ("poisson", -1.0)])
def test_exports_give_new_groups_what_predict_does(family, intercept):
    """With a group SD of 1.5, an equation at an effect of 0 gives about half of this, or less."""
    rng, ids = np.random.default_rng(0), np.arange(600) // 3
    table = pd.DataFrame({"x": rng.normal(size=600), "id": ids})
    effects = 1.5 * rng.normal(size=200) + 0.3 * rng.normal(size=(400, 200))
    eta = intercept + rng.normal(0.5, 0.05, (400, 1)) * table.x.to_numpy() + effects[:, ids]
    y = rng.binomial(1, expit(eta[0])) if family == "binomial" else rng.poisson(np.exp(eta[0]))
    groups = {"group_effects": {"id": effects}, "group_sd": {"id": np.full(400, 1.5)}}
    small = pms.project(pms.Reference(table, y, eta, family=family, **groups), ["x"])

    normals, weights = np.polynomial.hermite_e.hermegauss(40)
    each = intercept + 0.5 * table.x.to_numpy()[:, None] + 1.5 * normals
    truth = (expit if family == "binomial" else np.exp)(each) @ weights / weights.sum()
    new, ours = table[["x"]], np.ravel(predicted(compiled(small), table))
    assert_allclose(ours, small.predict(new), rtol=0.03, atol=0.003)
    assert ours.mean() == pytest.approx(small.predict(new).mean(), rel=1e-6)
    assert ours.mean() == pytest.approx(truth.mean(), rel=0.05)
    assert small.points().predict(new).mean() == pytest.approx(truth.mean(), rel=0.08)
    assert at_the_means(small).predict(new).mean() < 0.6 * truth.mean()

    known = pd.Series(np.ravel(predicted(compiled(small, known_groups=True), table)))
    assert_allclose(known.groupby(ids).mean(), small.predict(table).groupby(ids).mean(), rtol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_closer_to_predict_than_the_means_and_survives_saving(family, tmp_path):
    fit, table = grouped_fit(family, "(1 | site) + (1 | rater)")
    small, new = pms.project(fit, ["a", "size"]), table[["a", "size"]]
    pms.save(small, tmp_path / "small.nc")
    for known, rows in (False, new), (True, table):
        found = miss(small.exported(known), small, rows)
        assert found <= 0.6 * miss(at_the_means(small), small, rows) + 1e-12
        for again in pms.load(tmp_path / "small.nc"), pickle.loads(pickle.dumps(small)):
            assert again.equation(17, known_groups=known) == small.equation(17, known_groups=known)


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial"])
@pytest.mark.parametrize("scale", [30, 3000])
def test_classes_that_every_draw_separates_get_a_finite_equation(family, scale):
    rng, x = np.random.default_rng(0), np.repeat([-3.0, 0, 3], 10) + np.linspace(-1, 1, 30) / 2
    table = pd.DataFrame({"x": x, "noise": rng.normal(size=30)})
    y = 1 * (x > 1.5) if family == "binomial" else np.repeat([0, 1, 2], 10)
    small = pms.project(fake_fit(pms.Model(table, y, family=family), draws=20), ["x", "noise"])
    sizes = scale * rng.lognormal(size=40)
    sure = small.parameters.mean().mapped(lambda values: np.multiply.outer(sizes, values[0]))
    point = one_point_draw(small.training, sure, np.arange(2))
    small.parameters, equation = sure, copy(small)
    equation.parameters = point
    assert np.isfinite(point.coefficients()).all() and miss(equation, small, table) < 0.03 / scale


def test_some_columns_of_a_fold_give_the_same_as_a_submodel():
    table = simulated_table("binomial")
    model = pms.Model.from_formula(
        "y ~ c + group + a", table, weights=np.resize([1, 1, 0], 120), weight_type="frequency"
    )
    small = pms.project(fake_fit(model), ["a", "group"])
    point = one_point_draw(model.dataset, small.parameters, np.array([3, 1, 2]))
    assert_allclose(point.coefficients()[0, :, 0], small.exported_params)


def test_a_selection_projects_no_equation_until_one_is_used(monkeypatch):
    calls, project = [], pms.selection.submodels.one_point_of
    monkeypatch.setattr(
        "pmshrink.selection.submodels.one_point_of",
        lambda *parts: calls.append(1) or project(*parts),
    )
    selection = pms.select(simulated_fit("binomial")[0], validate=None, progress=False)
    str(selection.summary())
    assert not calls
    repr(selection.submodel(2)), selection.submodel(2).to_python()
    assert len(calls) == 1


@pytest.mark.parametrize("has_quartiles", [True, False])
@pytest.mark.parametrize("family", ["binomial", "poisson", "survival", "ordinal", "multinomial"])
def test_simulated_rows_come_close_to_the_real_ones(family, has_quartiles):
    fit, table = grouped_fit(family)
    small, new = pms.project(fit, ["a", "b"]), table[["a", "b"]]
    old, equation = copy(small), copy(small.exported())
    old.design = small.design if has_quartiles else replace(small.design, typical=None)
    equation.parameters = simulated_one_point(old).for_new_groups
    assert miss(equation, small, new) < 0.5 * miss(at_the_means(small), small, new)


@pytest.mark.parametrize("path", ["1/submodel.nc", "2/submodel.nc", "2/binary_groups/submodel.nc"])
def test_an_older_file_says_that_its_rows_were_simulated_even_when_saved_again(path, tmp_path):
    old = pms.load(folder_of(int(path[0])) / path[2:])
    pms.save(old, tmp_path / "again.nc")
    assert "matched on simulated rows" in old.equation()
    assert pms.load(tmp_path / "again.nc").equation() == old.equation()


@pytest.mark.parametrize("family", ["binomial", "poisson", "survival", "ordinal", "multinomial"])
def test_an_export_for_known_groups_gives_other_rows_the_equation_for_new_ones(family):
    fit, table = grouped_fit(family)
    small, time = pms.project(fit, ["a", "b"]), {"time": 0.5} if family == "survival" else {}
    predict, rows = compiled(small, known_groups=True), table[:5]
    known, new = (small.exported(each).predict(rows, **time) for each in (True, False))
    assert_allclose(np.squeeze(predicted(predict, rows, **time)), known)
    for blank in rows.assign(site=None), rows.drop(columns="site"):
        assert_allclose(np.squeeze(predicted(predict, blank, **time)), new)
    with pytest.warns(UserWarning, match="counts as a new group"):
        assert_allclose(np.squeeze(predicted(predict, rows.assign(site="x"), **time)), new)
    assert "in a new group if site is missing or site is new" in small.equation(known_groups=True)


@pytest.mark.parametrize("known", [False, True])
def test_a_projection_that_fails_stops_only_its_own_exports(known, monkeypatch, tmp_path):
    def fail(rows, draws):
        raise pms.ProjectionError

    fit, table = grouped_fit("poisson")
    small = pms.project(fit, ["a"])
    name = "_for_known_groups" if known else "_for_new_groups"
    monkeypatch.setattr(f"pmshrink.selection.one_point.{name}", fail)
    pms.save(small, tmp_path / "small.nc")
    for each in small, pms.load(tmp_path / "small.nc"), pickle.loads(pickle.dumps(small)):
        assert_allclose(each.predict(table), small.predict(table))
        for text in repr(each), each.summary().as_text(), repr(each.for_new_groups()):
            assert ("These are the posterior means" in text) != known
        assert "mean(y)" in each.equation(known_groups=not known)
        with pytest.raises(ValueError, match="did not converge"):
            each.to_python(known_groups=known)


def test_saving_an_older_selection_again_simulates_no_rows(monkeypatch, tmp_path):
    monkeypatch.setattr("pmshrink.storage.simulated_rows.one_point_of", None)
    old = pms.load(folder_of(2) / "selection.nc")
    pms.save(old, tmp_path / "again.nc")
    copies = pms.load(tmp_path / "again.nc"), pickle.loads(pickle.dumps(old))
    monkeypatch.undo()
    assert {each.submodel(1).equation() for each in copies} == {old.submodel(1).equation()}
