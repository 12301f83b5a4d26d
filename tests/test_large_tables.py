"""A table that is read in place gives what a copied one does."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pmshrink as pms

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")]

QUICK = {"draws": 150, "chains": 2, "tune": 50, "thin": 1, "seed": 1, "progress": False}
FORMULAS = {
    "gaussian": "eta ~ . - sick - years - died - site + x0:sex",
    "binomial": "sick ~ . - eta - years - died - site + (1 | site)",
    "survival": "Surv(years, died) ~ . - eta - sick - site",
}


@pytest.fixture
def read_in_place(monkeypatch):
    return lambda: monkeypatch.setattr("pmshrink.data.lazy_columns.MOST_COPIED", 0)


def cohort(dtype, rows=1300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 40), np.float32) + np.float32(3)
    table = pd.DataFrame(X.astype(dtype)).add_prefix("x")
    eta = (X[:, :3] - 3) @ [1.2, -0.8, 0.5]
    years = rng.exponential(np.exp(-eta))
    return table.assign(
        sex=rng.choice(["f", "m"], rows),
        site=rng.choice(list("abcdef"), rows),
        eta=rng.normal(eta),
        sick=rng.binomial(1, expit(eta - 1)),
        years=years.clip(max=0.5),
        died=years < 0.5,
    )


@pytest.mark.parametrize("family", FORMULAS)
def test_the_whole_job_on_float32_in_place_agrees_with_a_copy(family, read_in_place, tmp_path):
    copied = pms.Model.from_formula(FORMULAS[family], cohort(float)).fit(**QUICK)
    options = {"max_size": 4, "seed": 1, "progress": False}
    expected = pms.select(copied, validate=None, **options)
    read_in_place()
    fit = pms.Model.from_formula(FORMULAS[family], cohort(np.float32)).fit(**QUICK)
    assert fit.model.dataset.X.dtype == np.float32
    slopes = [each.parameters.slopes[:, :3] for each in (fit, copied)]
    assert np.abs(slopes[0].mean(axis=0) - slopes[1].mean(axis=0)).max() < slopes[1].std(0).min()
    assert fit.diagnostics["effective_coefficients"] == pytest.approx(
        copied.diagnostics["effective_coefficients"], rel=0.3
    )
    selection = pms.select(fit, validate="kfold", folds=2, **options)
    panel = selection.submodel(3)
    assert list(panel.terms) == list(expected.submodel(3).terms) == ["x0", "x1", "x2"]
    np.testing.assert_allclose(panel.params, expected.submodel(3).params, rtol=0.1, atol=0.1)
    assert {"x0", "x1", "x2"} <= set(fit.signals()["term"])

    pms.save(fit, tmp_path / "fit.nc")
    loaded, new = pms.load(tmp_path / "fit.nc"), cohort(float, 20, 1)
    np.testing.assert_array_equal(loaded.model.dataset.X, fit.model.dataset.X, strict=True)
    np.testing.assert_allclose(loaded.mean_linear_predictor(new), fit.mean_linear_predictor(new))


def test_columns_that_mimic_the_groups_do_not_crowd_the_shortlist(read_in_place):
    rng = np.random.default_rng(0)
    site = rng.integers(40, size=2000)
    X = rng.normal(size=(2000, 150)) + 0.7 * rng.normal(size=(40, 150))[site]
    y = rng.normal(X[:, :6] @ np.full(6, 0.2) + 2 * rng.normal(size=40)[site])
    table = pd.DataFrame(X).add_prefix("x").assign(site=site)
    fit = pms.Model(table, y, group_effects="site").fit(**QUICK)
    read_in_place()
    ranking = pms.select(fit, validate=None, max_size=6, seed=1, progress=False).ranking
    assert sorted(ranking) == list(table.columns[:6])


def test_chains_that_share_passes_draw_the_same_on_any_number_of_cores(read_in_place):
    read_in_place()
    model = pms.Model.from_formula(FORMULAS["survival"], cohort(np.float32))
    one, two = (model.fit(**QUICK | {"chains": 3, "draws": 20}, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.parameters.slopes, two.parameters.slopes)


def test_a_failed_pass_stops_every_chain_with_its_error(read_in_place, monkeypatch):
    def fail(*_):
        raise MemoryError

    read_in_place()
    model = pms.Model.from_formula(FORMULAS["survival"], cohort(np.float32))
    monkeypatch.setattr("pmshrink.inference.gibbs.passes._Request.values", property(fail))
    with pytest.raises(MemoryError):
        model.fit(**QUICK)


def test_training_rows_of_a_float32_table_are_recognized(read_in_place):
    read_in_place()
    fit = pms.Model.from_formula(FORMULAS["gaussian"], cohort(np.float32)).fit(**QUICK)
    panel = pms.select(fit, validate=None, max_size=3, seed=1, progress=False).submodel(3)
    with pytest.raises(ValueError, match="training rows"):
        pms.evaluate(panel, cohort(np.float32))
