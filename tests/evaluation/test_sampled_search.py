import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

from pmshrink import Model, Reference, evaluate, project, select
from pmshrink.evaluation import loo
from pmshrink.selection.validation import plan
from pmshrink.selection.validation.subsample import IMPRECISION
from tests.evaluation.models import QUIET, linear_data
from tests.fakes import fake_fit

ROWS = 300


def reference_of(family, effects, seed=0):
    X, y = linear_data(ROWS, effects, seed)
    if family == "binomial":
        y = np.random.default_rng(1).binomial(1, expit(X @ effects))
    fit = fake_fit(Model(X, y), draws=200, tau=0.3)
    eta = fit.predict_draws(X, "link").to_numpy().T
    return Reference(X, y, eta, family=family, dispersion=fit.dispersion)


def chosen(reference, size):
    return select(reference, max_size=size, clusters=1, validate=None, **QUIET).submodel(size)


def sample_only(monkeypatch, rows):
    monkeypatch.setattr(plan, "MOST_ROWS", rows)
    monkeypatch.setattr(plan, "SAMPLED_ROWS", rows)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_settled_search_gives_the_measures_of_all_rows(family, monkeypatch):
    reference = reference_of(family, [1, -1, 0, 0])
    model, baseline = chosen(reference, 2), project(reference, ["x0"])
    expected = evaluate(model, baseline=baseline, **QUIET)
    sample_only(monkeypatch, 40)
    found = evaluate(model, baseline=baseline, **QUIET)
    assert "sample of 40 rows" in " ".join(found.notes)
    for value, error in (("estimate", "se"), ("diff", "diff_se")):
        gaps = (found.table[value] - expected.table[value]) / expected.table[error]
        # Only the AUC, which leaves out pairs of rows, still hangs on the sample.
        assert (gaps.abs() < np.where(gaps.index == "auc", IMPRECISION, 1e-6)).all()
        assert np.allclose(found.table[error], expected.table[error], rtol=0.01)
    assert_frame_equal(found.calibration(), expected.calibration())
    assert_frame_equal(found.pointwise, expected.pointwise)


@pytest.fixture(scope="module")
def unsettled():
    """The best of 30 noise columns, with a close rival."""
    for seed in range(50):
        X, y = linear_data(ROWS, np.zeros(30), seed)
        second, first = np.sort(np.abs(np.corrcoef(X.T, y)[-1, :-1]))[-2:]
        if first - second < 0.002:
            return reference_of("gaussian", np.zeros(30), seed)
    raise AssertionError


def test_an_unsettled_search_is_repeated_for_more_rows(unsettled, monkeypatch):
    model = chosen(unsettled, 1)
    expected = evaluate(model, **QUIET)
    sample_only(monkeypatch, 100)
    assert_frame_equal(evaluate(model, **QUIET).table, expected.table)


def test_the_sample_corrects_the_hope_in_the_other_rows(unsettled, monkeypatch):
    model = chosen(unsettled, 1)
    expected = evaluate(model, **QUIET).table.estimate
    sample_only(monkeypatch, 150)
    monkeypatch.setattr(loo, "_MOST_SEARCHES", 150)

    def bias():
        runs = [evaluate(model, **QUIET | {"seed": seed}).table.estimate for seed in range(6)]
        return abs(sum(runs) / 6 - expected)[["elpd", "r2", "rmse", "calibration_slope"]]

    corrected = bias()
    monkeypatch.setattr("pmshrink.evaluation.tables.sample_corrections", lambda *given: {})
    assert (corrected < bias() / 2).all()
