"""Smooths, blocks and costs, from a table to what users take away."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import KFold

import pmshrink as pms
from pmshrink.families import FAMILIES

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")]
QUIET = {"seed": 1, "progress": False}
SHORT = {"draws": 200, "chains": 2, "thin": 1, **QUIET}


def truth(X):
    return 1.2 * np.sin(1.5 * X.a) + 0.7 * X.b


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return X.assign(near=X.a + 0.3 * rng.normal(size=rows), y=rng.normal(truth(X)))


@pytest.fixture(scope="module")
def fit():
    return pms.Model.from_formula("y ~ s(.)", table(), blocks={"lab <1>": ["a", "near"]}).fit(
        **SHORT
    )


@pytest.fixture(scope="module")
def selection(fit):
    return pms.select(fit, costs={"lab <1>": 40, "b": 2.5}, **QUIET)


def test_each_variable_is_out_straight_or_curved(selection):
    assert selection.shapes().to_dict() == {
        "a": "curved",
        "b": "straight",
        "c": "out",
        "near": "out",
    }
    text = " ".join(str(selection.summary(labels={"a": "Age"})).split())
    for fact in "Curved: Age", "Straight: b", "Out: c, near", "lab <1> 2, other 1", "Cost: 42.5":
        assert fact in text
    assert "lab &lt;1&gt;" in selection.summary().as_html()


def test_effects_and_exports_follow_the_curve(selection):
    small, new, namespace = selection.submodel(), table(50, seed=1), {}
    curve = small.effect_curve("a", np.linspace(-2, 2, 9), at={"b": 0})
    np.testing.assert_allclose(curve.estimate, 1.2 * np.sin(1.5 * curve.index), atol=0.35)
    new.loc[0, "a"] = 3.6  # beyond the knots
    exec(small.to_python(), namespace)
    exported = [namespace["predict"](row) for row in new.to_dict("records")]
    np.testing.assert_allclose(exported, small.predict(new), atol=1e-9)


def test_signals_and_stand_ins_take_a_smooth_as_one_term(fit, selection):
    signals = fit.signals().set_index("term")
    assert sorted(signals.index) == ["s(a)", "s(b)"]
    assert np.isnan(signals.effect["s(a)"]) and signals.effect["s(b)"] == pytest.approx(
        0.7, abs=0.15
    )
    (row,) = selection.stand_ins().itertuples()
    assert (row.term, row.stand_in) == ("s(a)", "s(near)") and 0 < row.kl_cost < row.kl_drop / 2


def test_a_curve_and_a_column_like_it_make_one_signal():
    rows = table(200)
    rows = rows.assign(square=rows.a**2 + 0.1 * rows.c, y=rows.y - truth(rows) + rows.a**2)
    signals = pms.Model.from_formula("y ~ s(a) + b + square", rows).fit(**SHORT).signals()
    assert signals.signal.nunique() == 1 and set(signals.term) <= {"s(a)", "square"}


def test_a_block_with_a_group_slope_must_be_in_the_baseline():
    rows = table(60).assign(site=np.arange(60) % 5)
    fit = pms.Model.from_formula("y ~ a + (b | site)", rows, blocks={"own": "a"}).fit(**SHORT)
    with pytest.raises(ValueError, match="'b' has a group slope"):
        pms.compare_blocks(fit, "own")


def test_projecting_onto_a_smooth_brings_its_line(fit):
    assert pms.project(fit, ["s(a)"]).terms == ["a", "s(a)"]


def test_the_table_of_blocks_agrees_with_the_draws(fit):
    blocks, X = fit.blocks, fit.model.dataset.X
    assert blocks.terms.to_dict() == {"lab <1>": 2, "other": 2, "curves": 4}
    assert blocks.effective_coefficients.sum() == pytest.approx(
        fit.diagnostics["effective_coefficients"]
    )
    own = pd.Index(fit.design.column_names).isin(["b", "c"])
    slopes = fit.parameters.slopes[..., 0]
    shares = [np.cov(X[:, own] @ b[own], X @ b)[0, 1] / np.var(X @ b, ddof=1) for b in slopes]
    assert blocks.variance_share["other"] == pytest.approx(np.mean(shares), abs=0.01)
    assert "tau (lab <1>)" in str(fit.summary())


def test_files_and_pickles_keep_shapes_blocks_and_costs(fit, selection, tmp_path):
    for result in fit, selection:
        pms.save(result, tmp_path / "saved.nc")
        for copy in pms.load(tmp_path / "saved.nc"), pickle.loads(pickle.dumps(result)):
            assert str(copy.summary()) == str(result.summary())


def test_the_plot_against_cost(selection):
    ax = pms.plot_performance(selection, against="cost", metric="rmse")
    points = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) > 2]
    np.testing.assert_allclose(points[0], selection.table[["cost", "rmse"]])


def test_units_of_a_smoothed_column_change_no_prediction():
    rows, new = table(150), table(20, seed=1)
    found = [
        pms.Model.from_formula("y ~ s(a) + b", own(rows)).fit(**SHORT).predict(own(new))
        for own in (lambda x: x, lambda x: x.assign(a=1.8 * x.a + 2032))
    ]
    np.testing.assert_allclose(*found, atol=0.06)  # rounding can part the chains


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "gaussian"])
def test_every_family_finds_the_curve(family):
    X, rng = table(500).drop(columns="near"), np.random.default_rng(1)
    eta, formula, options = truth(X), "y ~ s(.)", {"family": family}
    y = {
        "student_t": eta + rng.standard_t(4, len(X)),
        "binomial": rng.binomial(1, expit(1.5 * eta)),
        "survival": rng.exponential(np.exp(-eta)),
        "gamma": np.exp(eta) * np.random.default_rng(2).gamma(2, 0.5, len(X)),
    }.get(family, rng.poisson(np.exp(eta)))
    if family in ("ordinal", "multinomial"):
        y = np.digitize(1.5 * eta + rng.logistic(size=len(X)), [-1, 1])
    if family == "survival":
        X, y, formula = X.assign(seen=y < 2), y.clip(max=2), "Surv(y, seen) ~ s(.)"
    fit = pms.Model.from_formula(formula, X.assign(y=y), blocks={"own": "a"}, **options).fit(
        **SHORT
    )
    assert set(pms.select(fit, validate=None, max_size=3, **QUIET).ranking) == {"a", "s(a)", "b"}
    assert fit.blocks.variance_share.sum() == pytest.approx(1)


def test_curves_beside_groups_and_gaps():
    rows = table(300).drop(columns="near").assign(site=np.arange(300) % 6)
    rows.loc[::8, "a"] = np.nan
    for options in {"missing": "impute"}, {"missing": "multiple", "imputations": 2}:
        fit = pms.Model.from_formula("y ~ s(.) + (1 | site)", rows, **options).fit(**SHORT)
        small = pms.select(fit, folds=2, max_size=4, **QUIET).submodel(3)
        assert set(small.terms) == {"a", "s(a)", "b"} and small.predict(rows).notna().all()


def test_nuts_and_advi_sample_the_posterior_that_gibbs_does():
    model = pms.Model.from_formula("y ~ s(a) + s(c) + b", table(150), blocks={"own": "b"})
    gibbs, nuts = (model.fit(method, draws=1000, chains=2, **QUIET) for method in ("gibbs", "nuts"))
    assert ((nuts.params - gibbs.params).abs() / gibbs.bse).max() < 0.2
    assert set(nuts.posterior.scales) == {"tau", "tau_block1", "tau_curves", "slab"}
    for name, draws in nuts.posterior.scales.items():
        assert np.log(draws).mean() == pytest.approx(
            np.log(gibbs.posterior.scales[name]).mean(), abs=0.2
        )
    assert model.pymc_model.coords["block"] == ("other", "own", "curves")
    advi = model.fit("advi", chains=2, **QUIET)
    np.testing.assert_allclose(advi.predict(table(150)), gibbs.predict(table(150)), atol=0.25)


def genes(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    names = [*(f"c{at}" for at in range(6)), *(f"{kind}{at}" for kind in "gp" for at in range(150))]
    X = pd.DataFrame(rng.normal(size=(rows, len(names))), columns=names)
    return X, pd.Series(rng.normal(0.35 * X.filter(like="c").sum(axis=1) + 1.2 * X.p0), name="y")


def test_comparing_blocks_is_evaluating_each_model_beside_the_baseline():
    (X, y), blocks = genes(), {"clinical": "c*", "genes": "g*", "proteins": "p*"}
    fit = pms.Model(X, y, blocks=blocks).fit(**SHORT)
    assert fit.blocks.tau["clinical"] > 10 * fit.blocks.tau["genes"]
    added = pms.compare_blocks(fit, "clinical", folds=KFold(3), **QUIET).xs("r2", level="measure")
    assert added.index.tolist() == ["genes", "proteins", "all blocks"]
    assert added.diff_lower["genes"] < 0 < added.diff_lower["proteins"]
    assert added.baseline.nunique() == 1
    clinical = pms.Model(X.filter(like="c"), y).fit(**SHORT)
    alone = pms.evaluate(clinical, folds=KFold(3), **QUIET).table
    assert added.baseline.iloc[0] == pytest.approx(alone.estimate["r2"], abs=0.02)
    with pytest.raises(ValueError, match="baseline"):
        pms.compare_blocks(fit, "clinic")


def test_a_search_for_new_rows_takes_the_cheaper_copy_through_the_selector():
    X, y = genes(rows=80)
    X = X.assign(g0=X.p0 + 0.05 * X.g0)
    short = {
        "draws": 200,
        "chains": 2,
        "random_state": 1,
        "size": 1,
        "blocks": {"clinical": range(6)},
    }
    for dear, cheap in ("p0", "g0"), ("g0", "p0"):
        selector = pms.ProjectionSelector(costs={"*": 1, dear: 2}, **short).fit(X, y)
        assert selector.get_feature_names_out().tolist() == [cheap]
    assert pickle.loads(pickle.dumps(selector)).fit_.blocks.terms.to_dict() == {
        "clinical": 6,
        "other": 300,
    }
