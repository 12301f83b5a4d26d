"""Intervals for rows with gaps, against the values that were blanked."""

import pickle
import tracemalloc
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pmshrink as pms
from pmshrink.data.imputation.donors import SimulatedDonors
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.storage.format_1 import _input_covariance
from tests.fakes import fake_fit, simulated_fit

MARKERS = ["m0", "m1", "m2", "m3"]
#: By name: the formula, the true mean, and the columns to blank.
STUDIES = {
    "correlated markers": ("m0 + m1 + m2 + m3", "m0 + m1 + m2 + m3", MARKERS),
    "some of them": ("m0 + m1 + m2 + m3", "m0 + m1 + m2 + m3", MARKERS[:2]),
    "markers that cancel": ("m0 + m1", "3 * m0 - 3 * m1", MARKERS),
    "a factor": ("g + z", "6 * (g == 'top') + z", ["g"]),
    "a 0/1 column": ("flag + z", "6 * flag + z", ["flag"]),
    "a factor and its marker": ("g + tied", "4 * (g == 'top') - tied", ["g", "tied"]),
    "a spline": ("bs(z, df=5) + m0", "3 * z + z**2 / 2 + m0", ["z"]),
    "a curve in years": ("year + I(year**2)", "0.02 * (year - 2000) ** 2", ["year"]),
    "a slope by level": ("z * g", "4 * z * (g == 'top') + z", ["z"]),
    "both sides of a product": ("m0 * z", "m0 + 2 * m0 * z", ["m0", "z"]),
}


def patients(rows, truth, seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(rows, 1))
    table = pd.DataFrame(0.9 * shared + 0.44 * rng.normal(size=(rows, 4)), columns=MARKERS)
    table["z"], table["year"] = rng.normal(size=rows), rng.uniform(1990, 2025, rows)
    table["g"] = rng.choice(["low", "mid", "top"], rows, p=[0.5, 0.3, 0.2])
    table["flag"] = (rng.random(rows) < 0.2).astype(float)
    table["tied"] = 3 * (table.g == "top") + rng.normal(size=rows)
    return table.assign(y=table.eval(truth, engine="python") + rng.normal(size=rows))


@cache
def results(study, training_gaps=0.0):
    formula, truth, _ = STUDIES[study]
    table = patients(1000, truth, seed=0)
    table[MARKERS] = table[MARKERS].mask(np.random.default_rng(2).random((1000, 4)) < training_gaps)
    model = pms.Model.from_formula(f"y ~ {formula}", table, missing="impute")
    fit = fake_fit(model, tau=100.0, jitter=0)
    terms = [term.name for term in fit.design.terms]
    return {"fit": fit, "submodel": pms.project(fit, terms, n_jobs=1)}


def blanked(table, names):
    return table.assign(**dict.fromkeys(names, np.nan))


def coverage(result, study, alpha=0.05):
    _, truth, names = STUDIES[study]
    new = patients(2000, truth, seed=1)
    ends = result.predict_interval(blanked(new, names), alpha, seed=0)
    return new.y.between(ends.lower, ends.upper).mean()


@pytest.mark.parametrize("kind", ["fit", "submodel"])
@pytest.mark.parametrize("study", STUDIES)
def test_intervals_cover_as_stated(study, kind):
    assert coverage(results(study)[kind], study) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("kind", ["fit", "submodel"])
@pytest.mark.parametrize("training_gaps", [0, 0.3])
def test_the_spread_is_that_of_the_markers_true_covariance(kind, training_gaps):
    result = results("correlated markers", training_gaps)[kind]
    slopes = result.params[MARKERS]
    sd = np.sqrt(0.9**2 * slopes.sum() ** 2 + 0.44**2 * (slopes**2).sum())
    draws = result.predict_draws(blanked(pd.DataFrame(index=range(100)), MARKERS))
    assert draws.std(axis=1).mean() == pytest.approx(sd, rel=0.06)
    # Each patient has markers of their own, so a mean over patients is far more certain.
    assert draws.mean().std() == pytest.approx(sd / 10, rel=0.2)


def test_a_fit_with_hardly_a_complete_row_keeps_the_variance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 12))
    y = X.sum(axis=1) + rng.normal(size=600)
    fit = fake_fit(pms.Model(np.where(rng.random(X.shape) < 0.4, np.nan, X), y, missing="impute"))
    sd = fit.predict_draws(np.full((1, 12), np.nan)).std(axis=1).item()
    assert sd == pytest.approx(np.linalg.norm(fit.params[1:]), rel=0.12)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "negative_binomial"])
def test_gaps_widen_their_own_rows_intervals_and_change_nothing_else(family):
    (fit, table), (plain, _) = simulated_fit(family, missing="impute"), simulated_fit(family)
    gappy, whole = table.copy(), np.arange(len(table)) % 3 > 0
    gappy.loc[~whole, ["a", "b", "group"]] = np.nan
    ours, theirs = (x.predict_draws(table, "outcome", 1) for x in (fit, plain))
    pd.testing.assert_frame_equal(ours, theirs)
    for result in (fit, pms.project(fit, ["a", "b", "group"], n_jobs=1)):
        before, after = (result.predict_interval(x, kind="link") for x in (table, gappy))
        pd.testing.assert_frame_equal(after[whole], before[whole])
        assert ((after.upper - after.lower) > (before.upper - before.lower))[~whole].all()
        # Without a seed, and whatever the other rows are.
        pd.testing.assert_frame_equal(result.predict_interval(gappy[3:4], kind="link"), after[3:4])
        pd.testing.assert_frame_equal(result.predict_draws(gappy), result.predict_draws(gappy))
        ours, theirs = (result.predict_draws(gappy, "outcome", seed=1) for _ in range(2))
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize(
    "formula", ["z * g * flag", "g:z + g:C(flag)", "z:g + z:C(flag)", "bs(z, df=4):g + log(year)"]
)
def test_the_inputs_multiply_out_to_the_design(formula):
    table = patients(200, "z", seed=0)
    dataset = pms.Model.from_formula(f"y ~ {formula}", table, missing="impute").dataset
    inputs = Inputs.of(dataset.design)
    values = np.column_stack([inputs.read(table), np.ones(len(table))])
    np.testing.assert_allclose(values[:, inputs.products].prod(axis=2), dataset.X)


@pytest.mark.parametrize("kind", ["fit", "submodel"])
def test_saving_and_pickling_keep_the_intervals(kind, tmp_path):
    result, new = results("a slope by level")[kind], blanked(patients(3, "z", 1), ["z", "g"])
    pms.save(result, tmp_path / "result.nc")
    for twin in (pms.load(tmp_path / "result.nc"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(twin.predict_draws(new), result.predict_draws(new))


def as_in_format_1(submodel):
    """With the covariance that the reader of format 1 infers."""
    submodel, sd = copy(submodel), submodel.column_sd.to_numpy()
    covariance = _input_covariance(submodel.design, submodel.parameters.slopes[..., 0], sd)
    submodel.gap_model = None if covariance is None else SimulatedDonors(covariance)
    return submodel


@pytest.mark.parametrize("study", STUDIES)
def test_a_submodel_with_its_columns_sds_alone_covers_too(study):
    loaded = as_in_format_1(results(study)["submodel"])
    # Made-up donors are normal and the curve in years is skewed, which costs it 2 points.
    assert coverage(loaded, study) == pytest.approx(0.95, abs=0.035)


def test_where_those_sds_say_nothing_of_a_gap_it_says_what_to_do():
    fit = results("both sides of a product")["fit"]
    loaded, new = as_in_format_1(pms.project(fit, ["m0:z"])), patients(3, "z", 1)
    assert np.isfinite(loaded.predict_interval(new)).all(axis=None)
    with pytest.raises(ValueError, match="project it again from its fit"):
        loaded.predict_interval(blanked(new, ["z"]))


@pytest.mark.parametrize("rare", [["alone", "a", "b"], [1.0, 0.0, 0.0]])
def test_the_covariance_does_not_give_away_the_one_row_of_a_level(rare):
    covariances = []
    for value in (-2.0, 2.0):
        table = patients(61, "z", seed=0).assign(site=[rare[0], *rare[1:] * 30])
        table.loc[0, "z"] = value
        fit = fake_fit(pms.Model.from_formula("y ~ z + site", table, missing="impute"))
        covariances.append(pms.project(fit, ["z", "site"], n_jobs=1).gap_model.covariance[0, 1:])
    np.testing.assert_allclose(*covariances, atol=1e-12)


@pytest.mark.sampling
def test_a_wide_fit_needs_nothing_of_the_size_of_its_columns_squared():
    X = np.random.default_rng(0).normal(size=(30, 4000))
    model = pms.Model(X, X[:, 0], missing="impute", prior=pms.Ridge())
    with pytest.warns(pms.SamplingWarning):
        fit = model.fit("gibbs", draws=20, chains=1, tune=5, thin=1, progress=False, n_jobs=1)
    tracemalloc.start()
    ends = fit.predict_interval(np.full((2, 4000), np.nan), kind="mean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (ends.lower < ends.upper).all()
    assert peak < 8 * 4000**2 / 5


def test_a_long_tables_donors_follow_the_weights():
    flag = np.resize([0.0, 1.0], 9000)
    table = pd.DataFrame({"flag": flag, "y": 5 * flag + np.random.default_rng(0).normal(size=9000)})
    model = pms.Model.from_formula(
        "y ~ flag", table, weights=3 - 2 * flag, weight_type="frequency", missing="impute"
    )
    draws = fake_fit(model, draws=2000).predict_draws(blanked(table[:1], ["flag"]))
    assert (draws > 2.5).mean(axis=None) == pytest.approx(0.25, abs=0.02)


#: By name: the formula, the true mean, and the columns to blank.
JOINT_GAPS = {
    "a curve": STUDIES["a curve in years"],
    "a cubic": ("year + I(year**2) + I(year**3)", "0.002 * (year - 2005) ** 3", ["year"]),
    "a product": STUDIES["both sides of a product"],
    "correlated sides": ("m0 * m1", "m0 + 2 * m0 * m1", MARKERS[:2]),
    "three sides": ("m0 * z * tied", "m0 * z * (tied - 0.6)", ["m0", "z", "tied"]),
    "a factor's side": ("z * g", "4 * z * (g == 'top')", ["z", "g"]),
    "a curve's side": ("(year + I(year**2)) * z", "0.02 * (year - 2000) ** 2 * z", ["year", "z"]),
}


def multiply_imputed(study):
    formula, truth, names = JOINT_GAPS[study]
    table = patients(2000, truth, seed=0)
    model = pms.Model.from_formula(f"y ~ {formula}", table, missing="multiple")
    return fake_fit(model, tau=1e5, jitter=0, draws=1000), table, blanked(table[:1], names)


@pytest.mark.parametrize("study", JOINT_GAPS)
def test_gaps_that_vary_together_have_the_moments_of_the_rows_that_could_fill_them(study):
    fit, table, row = multiply_imputed(study)
    possible = fit.predict(table)
    for result in fit, pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1):
        assert result.predict_draws(row).std(axis=None) == pytest.approx(possible.std(), rel=0.12)
        assert result.predict(row).item() == pytest.approx(possible.mean(), abs=possible.std() / 20)


def test_a_product_of_two_normal_gaps_has_the_quantiles_of_a_normal_product():
    fit, _, row = multiply_imputed("a product")
    m0, z = np.random.default_rng(0).normal(size=(2, 200_000))
    for alpha in 0.05, 0.5:
        expected = np.quantile(m0 + 2 * m0 * z, [alpha / 2, 1 - alpha / 2])
        ends = fit.predict_interval(row, alpha, kind="mean").to_numpy()[0]
        assert np.ptp(ends) == pytest.approx(np.ptp(expected), rel=0.1)


def test_an_earlier_file_keeps_its_risk_for_a_gap_in_a_curve_but_not_its_interval(tmp_path):
    table = patients(2000, "0.005 * (year - 2007) ** 2 - 2.5", seed=0)
    table["y"] = np.random.default_rng(1).random(2000) < expit(table.y)
    model = pms.Model.from_formula("y ~ year + I(year**2)", table, missing="multiple")
    small = pms.project(fake_fit(model, tau=1e5, jitter=0), ["year", "I(year**2)"], n_jobs=1)
    row, earlier = blanked(table[:1], ["year"]), copy(small)
    earlier.design = replace(small.design, joint_gaps=False)
    pms.save(small, tmp_path / "now.nc")
    pms.save(earlier, tmp_path / "earlier.nc")
    now, earlier = pms.load(tmp_path / "now.nc"), pms.load(tmp_path / "earlier.nc")
    assert now.predict(row).item() == pytest.approx(table.y.mean(), abs=0.01)
    pd.testing.assert_frame_equal(earlier.predict_draws(row), now.predict_draws(row))
    # Those files' means are over an error to which a ridge of 2 / 4000 adds for each column.
    slopes, columns = small.params[1:].to_numpy(), np.c_[table.year, table.year**2]
    eta = small.params.iloc[0] + columns @ slopes
    sd = np.sqrt(eta.var() + np.sum((slopes * columns.std(axis=0)) ** 2) / 2000)
    risk = expit(np.random.default_rng(0).normal(eta.mean(), sd, 200_000)).mean()
    assert earlier.predict(row).item() == pytest.approx(risk, abs=0.01)
