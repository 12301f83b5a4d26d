import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit

from pmshrink import Model, evaluate, select
from tests.evaluation.models import QUIET, fixed
from tests.fakes import fake_fit

SURVEY = {"weights": "w", "weight_type": "sampling"}


def population(rows, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    return pd.DataFrame({"x": x, "z": z, "y": rng.binomial(1, expit(x + 0.5 * z - 1.5))})


def survey(seed, rows=600):
    """Takes every event, and a quarter of the others. The weights are whole, and large."""
    table = population(rows, seed)
    table = table[(table.y == 1) | (np.arange(rows) % 4 == 0)]
    return table.assign(w=np.where(table.y == 1, 500, 2000))


@pytest.fixture(scope="module")
def fit():
    return fake_fit(Model.from_formula("y ~ x + z", survey(0), **SURVEY))


def test_the_column_named_at_fitting_keeps_its_meaning(fit):
    new = survey(1)
    expected = evaluate(fit, new, weights=new.w / 7, weight_type="sampling")
    for options in ({}, {"weights": "w"}, {"weights": new.w, "weight_type": "sampling"}):
        assert_frame_equal(evaluate(fit, new, **options).table, expected.table)
    kish = new.w.sum() ** 2 / (new.w**2).sum()
    assert f"Effective rows: {kish:.1f}" in " ".join(expected.summary().as_text().split())
    copies = evaluate(fit, new, weight_type="frequency").table
    assert (copies.se < expected.table.se / 20).drop("elpd").all()
    with pytest.raises(ValueError, match='weight_type="sampling"'):
        evaluate(fit, new, weights=new.w)
    with pytest.raises(ValueError, match="weight_type must be"):
        evaluate(fit, new, weight_type="survey")


def test_errors_are_those_of_a_weighted_mean_with_kishs_freedom():
    new = survey(1).assign(y=lambda table: table.y + table.z)
    found = evaluate(fixed("y ~ x", new, [0, 0.2], 1.0), new, **SURVEY).table
    mean = sm.WLS(new.y - 0.2 * new.x, np.ones(len(new)), new.w).fit(cov_type="HC1")
    row = found.loc["calibration_intercept"]
    assert_allclose(row[["estimate", "se"]], [mean.params.iloc[0], mean.bse.iloc[0]])
    freedom = new.w.sum() ** 2 / (new.w**2).sum() - 1
    assert row.upper - row.estimate == pytest.approx(stats.t.ppf(0.975, freedom) * row.se)


def test_intervals_cover_the_populations_values():
    everyone = population(40_000, 0)
    model, baseline = fixed("y ~ x + z", everyone, [-1, 1, 0.7]), fixed("y ~ x", everyone, [-1, 1])
    truth = evaluate(model, everyone, baseline=baseline).table
    covered = []
    for seed in range(1, 101):
        found = evaluate(model, survey(seed), baseline=baseline, **SURVEY)
        table, true = found.table, truth.copy()
        true.loc["elpd"] *= found.pointwise.weight.sum() / len(everyone)
        own = true.estimate.between(table.lower, table.upper)
        covered.append([*own, *true["diff"].between(table.diff_lower, table.diff_upper)])
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.mean(covered) < 0.99


def test_cross_validation_holds_out_whole_rows_whatever_the_scale(fit, refits):
    found = evaluate(fit, **QUIET)
    assert (np.sum(np.array(refits) == 0, axis=0) == 1).all()
    assert "sampling weights" in " ".join(found.notes)
    small = survey(0).assign(w=lambda table: table.w / table.w.sum())
    rescaled = fake_fit(Model.from_formula("y ~ x + z", small, **SURVEY))
    assert_frame_equal(evaluate(rescaled, **QUIET).table, found.table)


def test_a_baseline_needs_the_same_weight_type_only_under_cross_validation(fit, refits):
    same, other = (
        Model.from_formula("y ~ x", survey(0), weights="w", weight_type=kind)
        for kind in ("sampling", "frequency")
    )
    assert evaluate(fit, baseline=same, **QUIET).table["diff"]["elpd"] > 0
    with pytest.raises(ValueError, match="baseline has frequency weights, and the result sampling"):
        evaluate(fit, baseline=other)
    other, new = fake_fit(other), survey(1)
    found = evaluate(fit, new, baseline=other).table
    assert_allclose(found.baseline, evaluate(other, new, **SURVEY).table.estimate)


@pytest.mark.parametrize("options", [{}, {"weights": 1}, {"weight_type": "frequency"}])
def test_training_rows_are_found_under_any_weights(fit, options):
    submodel = select(fit, validate=None, **QUIET).submodel(1)
    for rows in (survey(0), survey(0)[:80], survey(0)[::-2].reset_index()):
        with pytest.raises(ValueError, match="among the training rows"):
            evaluate(submodel, rows, **options)
    assert evaluate(submodel, survey(1), **options).notes == ()


def test_another_survey_of_discrete_columns_is_not_taken_for_the_first():
    first, *others = (survey(seed).round(0) for seed in range(6))
    fit = fake_fit(Model.from_formula("y ~ x + z", first, **SURVEY))
    assert all(evaluate(fit, other).notes == () for other in others)
    assert "Too hopeful" in evaluate(fit, first).notes[0]
