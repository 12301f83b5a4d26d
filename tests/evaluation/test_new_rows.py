import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn import metrics

from pmshrink import Model, evaluate
from tests.evaluation.models import fixed
from tests.fakes import fake_fit, simulated_fit, simulated_table

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial"]


def binary_table(rows, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    return pd.DataFrame({"x": x, "z": z, "y": rng.binomial(1, expit(x + 0.5 * z))})


@pytest.fixture(scope="module")
def pair():
    table = binary_table(50, 0)
    return fixed("y ~ x + z", table, [0.3, 1.4, 0.7]), fixed("y ~ x", table, [0, 1])


@pytest.mark.parametrize("family", FAMILIES)
def test_measures_equal_scikit_learns(family):
    fit, new = simulated_fit(family)[0], simulated_table(family, 200, seed=1)
    w = np.random.default_rng(0).uniform(0.2, 3, 200)
    found, mean = evaluate(fit, new, weights=w, weight_type="sampling"), fit.predict(new)
    if family == "binomial":
        expected = {
            "auc": metrics.roc_auc_score(new.y, mean, sample_weight=w),
            "brier": metrics.brier_score_loss(new.y, mean, sample_weight=w),
            "accuracy": metrics.accuracy_score(new.y, mean > 0.5, sample_weight=w),
        }
    else:
        expected = {
            "r2": metrics.r2_score(new.y, mean, sample_weight=w),
            "rmse": metrics.root_mean_squared_error(new.y, mean, sample_weight=w),
        }
    kish, scores = w * w.sum() / (w @ w), fit.log_density(new)
    error = np.sqrt(200) * (kish * (scores - np.average(scores, weights=w))).std()
    assert_allclose(found.table.estimate[list(expected)], list(expected.values()))
    assert_allclose(found.table.loc["elpd"][:2], [kish @ scores, error])
    assert_allclose(found.pointwise.prediction, mean)
    assert found.pointwise.index.equals(new.index)
    assert (found.table.lower < found.table.estimate).all()
    assert (found.table.estimate < found.table.upper).all()
    assert found.notes == ()


@pytest.mark.parametrize(
    ("family", "theirs", "dispersion"),
    [
        ("gaussian", sm.families.Gaussian(), 5.0),
        ("binomial", sm.families.Binomial(), None),
        ("poisson", sm.families.Poisson(), None),
        ("negative_binomial", sm.families.NegativeBinomial(alpha=0.5), 2.0),
    ],
)
def test_calibration_equals_a_glm_with_clustered_errors(family, theirs, dispersion):
    new = simulated_table(family, 300).assign(o=np.linspace(-0.5, 0.5, 300), g=np.arange(300) // 5)
    model = fixed("y ~ a", new, [0.2, 1.5], dispersion, family=family, offset="o")
    table = evaluate(model, new, groups="g").table
    eta = 0.2 + 1.5 * new.a
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": new.g, "use_correction": False}}
    for name, Z, offset in [
        ("calibration_slope", sm.add_constant(eta), new.o),
        ("calibration_intercept", np.ones(300), eta + new.o),
    ]:
        glm = sm.GLM(new.y, Z, theirs, offset=offset).fit(tol=1e-13, **clustered)
        assert table.estimate[name] == pytest.approx(glm.params.iloc[-1], abs=1e-6)
        assert table.se[name] == pytest.approx(glm.bse.iloc[-1] * np.sqrt(60 / 59), rel=1e-5)


def test_auc_errors_are_delongs(pair):
    new = binary_table(400, 1)
    table = evaluate(pair[0], new, baseline=pair[1]).table
    risks = [model.predict(new).to_numpy() for model in pair]
    ours, theirs = (1.0 * (risk[new.y == 1, None] > risk[new.y == 0]) for risk in risks)
    for column, wins in (("se", ours), ("diff_se", ours - theirs)):
        variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
        assert table.loc["auc", column] == pytest.approx(np.sqrt(variance), rel=0.005)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_standard_errors_equal_the_jackknifes(family):
    new = simulated_table(family, 400).assign(g=np.arange(400) // 20)
    dispersion, unit = (5.0, 10) if family == "gaussian" else (None, 1)
    start = 45 if family == "gaussian" else 0.5
    model = fixed("y ~ a", new, [start, 0.8 * unit], dispersion)
    baseline = fixed("y ~ b", new, [start + 2.5 * unit, -0.005 * unit], dispersion)
    table = evaluate(model, new, baseline=baseline, groups="g").table.drop("elpd")
    without = [evaluate(model, new[new.g != g], baseline=baseline).table for g in range(20)]
    for value, error in (("estimate", "se"), ("diff", "diff_se")):
        values = np.array([one[value].drop("elpd") for one in without])
        assert_allclose(table[error], np.sqrt(19) * values.std(axis=0), rtol=0.06)


def test_intervals_cover(pair):
    model, baseline = pair
    truth = evaluate(model, binary_table(20_000, 0), baseline=baseline).table
    truth.loc["elpd"] *= 150 / 20_000
    covered = []
    for seed in range(1, 51):
        found = evaluate(model, binary_table(150, seed), baseline=baseline, alpha=0.2).table
        own = truth.estimate.between(found.lower, found.upper)
        covered.append([*own, *truth["diff"].between(found.diff_lower, found.diff_upper)])
    assert np.mean(covered) == pytest.approx(0.8, abs=0.06)
    assert np.mean(covered, axis=0).min() > 0.65


@settings(max_examples=5)
@given(st.lists(st.integers(0, 3), min_size=30, max_size=30).filter(lambda w: sum(w) > 20))
def test_weights_are_copies(pair, weights):
    new = binary_table(30, 2)
    counted = evaluate(pair[0], new, baseline=pair[1], weights=weights, weight_type="frequency")
    expanded = evaluate(pair[0], new.loc[new.index.repeat(weights)], baseline=pair[1])
    assert_frame_equal(counted.table, expanded.table)
    assert_frame_equal(counted.calibration(4), expanded.calibration(4))


def test_trials_count_as_rows():
    counts = pd.DataFrame({"x": [-1, 0, 1, 2, 3], "y": [3, 9, 30, 8, 0], "n": [20, 25, 40, 8, 0]})
    listed = counts.loc[counts.index.repeat(counts.n)]
    listed = listed.assign(y=(listed.groupby("x").cumcount() < listed.y).astype(int))
    found = evaluate(fixed("y ~ x", counts, [0, 1], trials="n"), counts)
    expected = evaluate(fixed("y ~ x", listed, [0, 1]), listed)
    assert_frame_equal(found.table.drop("elpd"), expected.table.drop("elpd"))
    assert_allclose(found.pointwise.prediction, (counts.n * expit(counts.x))[:4])


def test_sampling_weights_have_no_scale(pair):
    new, w = binary_table(60, 3), np.linspace(0.1, 1.3, 60)
    one, other = (
        evaluate(pair[0], new, weights=k * w, weight_type="sampling").table.drop("elpd")
        for k in (1, 100.1)
    )
    assert_frame_equal(one, other)


def test_copies_within_a_group_add_no_certainty(pair):
    new = binary_table(60, 3)
    thrice = new.loc[new.index.repeat(3)]
    grouped = evaluate(pair[0], thrice, groups=thrice.index).table
    assert_frame_equal(grouped.drop("elpd"), evaluate(pair[0], new).table.drop("elpd"))


def test_baseline_gets_its_own_scores_and_offset():
    table = simulated_table("poisson").assign(o=np.linspace(0, 1, 120))
    model = fixed("y ~ a", table, [0, 0.8], 2.0, family="negative_binomial", offset="o")
    baseline = fixed("y ~ c", table, [1, 0.1], family="poisson")
    found = evaluate(model, table, offset=table.o, baseline=baseline)
    assert_allclose(found.table.baseline, evaluate(baseline, table).table.estimate)
    assert_allclose(found.table["diff"], found.table.estimate - found.table.baseline)
    gain = model.log_density(table) - baseline.log_density(table)
    assert_allclose(found.pointwise.elpd_diff, gain)
    assert found.table.diff_se["elpd"] == pytest.approx(np.sqrt(120) * gain.std())


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(unit):
    table = simulated_table("gaussian")
    scaled = table.assign(y=unit * table.y)
    plain = evaluate(fixed("y ~ a", table, [45, 9], 5.0), table).table
    found = evaluate(fixed("y ~ a", scaled, [45 * unit, 9 * unit], 5 * unit), scaled).table
    assert_allclose(found.iloc[1:], plain.iloc[1:].mul([1, unit, 1, unit], axis=0))


def test_huge_counts_and_uneven_exposures_stay_finite():
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=200), np.log(5000) * rng.random(200)
    table = pd.DataFrame({"x": x, "o": exposure, "y": rng.poisson(np.exp(3 * x + exposure))})
    assert table.y.max() > 1e5 and table.y.min() == 0
    found = evaluate(fixed("y ~ x", table, [-9, 6], family="poisson", offset="o"), table)
    assert np.isfinite(found.table).all(axis=None)
    assert found.table.estimate["calibration_slope"] == pytest.approx(0.5, abs=0.005)


@pytest.mark.filterwarnings("error")
@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0.02, 0.1, 0.5]), st.sampled_from([0.3, 2.0, 30.0]))
def test_a_negative_binomial_on_a_skewed_column_is_calibrated(seed, slope, phi):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.5, 150).clip(max=500)
    table = pd.DataFrame({"x": x, "y": rng.poisson(2 * np.sqrt(x) * rng.gamma(1, 1, 150))})
    model = fixed("y ~ x", table, [0.5, slope], phi, family="negative_binomial")
    found = evaluate(model, table).table.estimate

    def best_intercept(eta):
        def loss(shift):
            return -stats.nbinom.logpmf(table.y, phi, expit(np.log(phi) - eta - shift)).sum()

        return minimize_scalar(loss, bounds=(-20, 20), options={"xatol": 1e-8})

    assert found.calibration_intercept == pytest.approx(best_intercept(0.5 + slope * x).x, abs=1e-4)
    profile = [
        best_intercept(k * found.calibration_slope * slope * x).fun for k in (0.999, 1, 1.001)
    ]
    assert np.argmin(profile) == 1


@pytest.mark.parametrize(
    ("counts", "slope", "need"),
    [
        ([0, 0, 0, 5], 1, "outcomes that the predictions don't separate"),
        ([0, 0, 0, 0], 1, "an outcome that varies"),
        ([1, 0, 3, 5], 0, "predictions that vary"),
        ([0, 0, 5, 0], 1, None),
    ],
)
def test_a_missing_slope_has_its_true_reason(counts, slope, need):
    table = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 2, 0, 4]})
    model = fixed("y ~ x", table, [0, slope], 2.0, family="negative_binomial")
    found = evaluate(model, table.assign(y=counts))
    notes = [note for note in found.notes if "calibration slope" in note]
    assert np.isnan(found.table.estimate["calibration_slope"]) == bool(need) == len(notes)
    assert all(f"needs {need}" in note for note in notes)


def test_a_note_says_when_only_the_baseline_lacks_a_slope(pair):
    table = binary_table(40, 1)
    found = evaluate(pair[0], table, baseline=fixed("y ~ 1", table, [0.0]))
    assert found.notes[-1] == "For the baseline: The calibration slope needs predictions that vary."


@pytest.mark.filterwarnings("error")
def test_perfect_separation_has_bounds_and_no_slope():
    table = pd.DataFrame({"x": [-900, -2, -1, -0.5, 0.5, 1, 900], "y": [0, 0, 0, 0, 1, 1, 1]})
    found = evaluate(fixed("y ~ x", table, [0, 1]), table)
    assert_allclose(found.table.loc["auc"], [1, 0, 0.025 ** (1 / 3), 1])
    assert_allclose(found.table.loc["accuracy"], [1, 0, 0.025 ** (1 / 7), 1])
    assert found.table.loc["calibration_slope"].isna().all()
    assert "separate perfectly" in " ".join(found.notes)


@pytest.mark.parametrize("lower", [0, 1, 2])
def test_a_perfect_c_index_is_bounded_by_its_one_row_of_a_higher_grade(lower):
    fit, _ = simulated_fit("ordinal")
    new, grades = simulated_table("ordinal", 20, seed=1), fit.family.classes
    mean_grade = fit.predict(new) @ np.arange(len(grades))
    new["y"] = np.where(mean_grade == mean_grade.max(), grades[-1], grades[lower])
    assert_allclose(evaluate(fit, new).table.loc["c_index"], [1, 0, 0.025, 1], atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_one_class_leaves_blanks(pair):
    found = evaluate(pair[0], binary_table(40, 1).query("y == 1"))
    assert found.table.estimate.dropna().index.tolist() == ["elpd", "brier", "accuracy"]
    assert "The AUC needs" in found.summary().as_text()


def test_a_constant_prediction_has_an_intercept_and_no_slope():
    table = binary_table(80, 1)
    found = evaluate(fixed("y ~ 1", table, [1.0]), table)
    assert found.table.estimate["auc"] == 0.5
    assert np.isnan(found.table.estimate["calibration_slope"])
    assert found.table.estimate["calibration_intercept"] == pytest.approx(logit(table.y.mean()) - 1)
    assert len(found.calibration()) == 1


def test_bins_are_quantiles_of_the_prediction(pair):
    new = binary_table(200, 4)
    risk = pair[0].predict(new)
    bins, found = pd.qcut(risk, 5), evaluate(pair[0], new).calibration(5)
    assert_allclose(found.predicted, risk.groupby(bins).mean())
    assert_allclose(found.observed, new.y.groupby(bins).mean())
    assert (found["count"] == 40).all()
    assert ((found.lower >= 0) & (found.lower < found.upper) & (found.upper <= 1)).all()


def test_summary_keeps_names_as_text_and_survives_pickle():
    table = binary_table(80, 1)
    y = table.pop("y").map({0: "no", 1: "<b>"}).rename("<script>_$")
    fit = fake_fit(Model(table[:40], y[:40], event="<b>"))
    found = pickle.loads(pickle.dumps(evaluate(fit, table[40:], y[40:], alpha=0.1)))
    summary = found.summary()
    assert "<script>" not in summary.as_html() and "&lt;script&gt;" in summary.as_html()
    assert "95%" in summary.as_text() and "97.5%" not in summary.as_text()
    assert f"{found.table.estimate['brier']:.3f}" in summary.as_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 3}, "folds is for cross-validation"),
        ({"groups": "zz"}, "Did you mean 'z'"),
        ({"groups": [1] * 20}, "single value"),
        ({"groups": [None] + [1, 2] * 9 + [3]}, "missing in row 0"),
        ({"groups": [1, 2]}, "groups"),
        ({"weights": [1] + [0] * 19}, "at least 2"),
        ({"weights": -1}, "negative"),
        ({"offset": 1.0}, "fitted without one"),
        ({"y": [2] * 20}, "0 or 1"),
        ({"alpha": 95}, "alpha"),
    ],
)
def test_bad_options_are_named(pair, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(pair[0], binary_table(20, 1), **options)


def test_wrong_kinds_are_refused(pair):
    table = binary_table(20, 1)
    with pytest.raises(TypeError, match=r"not Model. Call its fit\(\)"):
        evaluate(Model(table, "y"), table)
    with pytest.raises(TypeError, match="baseline must be"):
        evaluate(pair[0], table, baseline="y ~ x")


def test_a_baseline_of_another_outcome_is_refused(pair):
    table = binary_table(20, 1).assign(other=[0, 1] * 10)
    words = table.assign(y=table.y.map({0: "well", 1: "ill"}))
    ill, well = (fixed("y ~ x", words, [0, 1], event=event) for event in ("ill", "well"))
    for model, baseline, new, message in [
        (pair[0], fixed("other ~ x", table, [0, 1]), table, "outcome is 'other'"),
        (pair[0], fixed("y ~ x", table, [0, 1], 1.0, family="gaussian"), table, "gaussian"),
        (pair[0], fixed("y ~ x", table, [0, 1], event=0), table, "outcomes differ"),
        (ill, well, words, "event is 'well'"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(model, new, baseline=baseline)


def test_printing_an_evaluation_shows_every_measure():
    table = simulated_table("binomial")
    found = evaluate(fixed("y ~ a", table, [0, 1]), table)
    assert all(measure in str(found) for measure in found.table.index)
    assert repr(found).startswith("<Evaluation for 'y'") and "\n" not in repr(found)
