"""The ridge that `select` and `project` give a submodel of wide classes."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import pmshrink as pms
from pmshrink.selection.references.draws import StoredDraws
from tests.selection.cases import select, simulate
from tests.selection.test_new_rows import ONCE, QUIET, wide_fit, wide_table


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_submodel_is_scikit_learn_s_ridge_regression_of_the_draw_s_probabilities(family):
    table = wide_table(family)
    fit, terms = wide_fit(family, table), ["a", "g1", "g2"]
    chances = fit.predict(table).to_numpy()
    chances = chances if chances.ndim > 1 else np.c_[1 - chances, chances]
    X = ((table[terms] - table[terms].mean()) / table[terms].std(ddof=0)).to_numpy()
    rows, classes = np.indices(chances.shape).reshape(2, -1)
    theirs = LogisticRegression(C=1 / 2.5, tol=1e-10).fit(X[rows], classes, chances.ravel())
    ours = pms.project(fit, terms, ridge=2.5).predict(table).to_numpy().reshape(len(X), -1)
    assert ours == pytest.approx(theirs.predict_proba(X)[:, -ours.shape[1] :], abs=1e-5)


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial"])
def test_slopes_stay_modest_where_the_draws_separate_the_rows(family):
    table = wide_table(family)
    fit = wide_fit(family, table, draws=5)
    fit.parameters.slopes[:] *= 100
    small = pms.select(fit, max_size=12, **ONCE).submodel(12)
    exact = pms.project(fit, small.terms, ridge=0)
    assert np.abs(small.parameters.slopes).max() < 10 < np.abs(exact.parameters.slopes).max()
    again = pms.project(fit, small.terms).predict(table).to_numpy()
    assert again == pytest.approx(small.predict(table).to_numpy(), abs=1e-5)


def test_it_is_0_for_tall_data_a_plain_search_and_on_request():
    table = wide_table("binomial")
    wide, tall = (wide_fit("binomial", table, terms) for terms in (".", "a + g1"))
    cases = (tall, {}), (wide, {"search": "plain"}), (wide, {"ridge": 0})
    for fit, options in cases:
        selection = pms.select(fit, max_size=1, **options, **ONCE)
        assert selection.submodel(1).ridge == 0
        assert "ridge" not in " ".join(selection.notes)


@pytest.mark.parametrize("ridge", [0, 3])
def test_evaluate_says_that_it_does_not_choose_the_ridge_again(ridge):
    small = select(simulate("binomial", rows=150, columns=2).reference(), ridge=ridge).submodel(1)
    summary = " ".join(str(pms.evaluate(small, **QUIET).summary()).split())
    assert ("that size, and of its ridge, was not" in summary) == bool(ridge)


@pytest.mark.parametrize("ridge", [-1, "none", None, np.nan, True])
def test_a_wrong_ridge_is_refused_by_name(ridge):
    with pytest.raises((TypeError, ValueError), match="ridge must be"):
        pms.select(wide_fit("binomial", wide_table("binomial")), ridge=ridge)


@pytest.mark.parametrize(("effects", "is_raised"), [(2, False), (150, True)])
def test_validation_raises_it_where_a_panel_would_be_overconfident(effects, is_raised):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2060, 150))
    slopes = np.where(np.arange(150) < effects, 6 / np.sqrt(effects), 0) * rng.uniform(
        0.5, 1.5, 150
    )
    y, eta = rng.random(len(X)) < expit(X @ slopes), (X @ slopes)[:60]
    draws = StoredDraws(np.tile(eta[:, None], (4, 1, 1)), {}, np.tile(slopes[:, None], (4, 1, 1)))
    dataset = pms.Model(X[:60], y[:60]).dataset
    reference = pms.Reference.from_parts(dataset, draws)
    options = {"max_size": 10, "validate": "loo", **QUIET}
    chosen, weak = (pms.select(reference, ridge=r, **options).submodel(10) for r in ("auto", 0.5))
    assert (chosen.ridge > 0.5) == is_raised
    gain = chosen.log_density(X[60:], y[60:]).mean() - weak.log_density(X[60:], y[60:]).mean()
    assert gain > 0.1 if is_raised else gain == pytest.approx(0, abs=0.01)


def test_a_submodel_keeps_its_ridge_in_its_file_and_its_summary(tmp_path):
    fit = wide_fit("binomial", wide_table("binomial"))
    pms.save(pms.project(fit, ["a"], ridge=30), tmp_path / "a.nc")
    small = pms.load(tmp_path / "a.nc")
    assert small.ridge == 30
    assert "Ridge on the slopes" in small.summary().as_text()
