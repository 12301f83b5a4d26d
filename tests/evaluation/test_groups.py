"""Cross-validation with groups: which are held out, and how rows of a new one are scored."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pmshrink import Reference, evaluate, project, select
from pmshrink.evaluation.trained_model import score_all_rows
from tests.evaluation.models import QUIET, fixed, linear_data, ridge_reference
from tests.fakes import grouped_fit

PATIENT = np.arange(60) // 3
INHERITED = "selection held out, so the scores are for new groups"


@pytest.fixture(scope="module")
def reference():
    return ridge_reference(*linear_data(60, [1, -1, 0]), draws=40)


def selected(reference, groups):
    return select(reference, max_size=1, groups=groups, folds=2, **QUIET).submodel(1)


@pytest.fixture(scope="module")
def small(reference):
    return selected(reference, PATIENT)


@pytest.mark.parametrize("role", ["result", "baseline"])
def test_a_selections_groups_are_held_out_again(role, reference, small):
    models = {"result": reference, "baseline": reference, role: small}
    found = evaluate(**models, **QUIET)
    assert (found.pointwise.groupby(PATIENT).fold.nunique() == 1).all()
    assert_frame_equal(found.table, evaluate(**models, groups=PATIENT, **QUIET).table)
    assert f"the {role}'s {INHERITED}" in " ".join(found.notes)


def test_false_asks_for_known_groups(reference, small):
    found = evaluate(small, groups=False, **QUIET)
    assert_frame_equal(found.table, evaluate(selected(reference, None), **QUIET).table)
    assert INHERITED not in " ".join(found.notes)


def test_two_selections_must_agree_on_the_groups(reference, small):
    renamed = evaluate(small, baseline=selected(reference, 100 - PATIENT), **QUIET)
    assert INHERITED in " ".join(renamed.notes)
    other = selected(reference, np.arange(60) % 20)
    with pytest.raises(ValueError, match=r"different groups held out.*Pass groups="):
        evaluate(small, baseline=other, **QUIET)
    found = evaluate(small, baseline=other, groups=PATIENT // 2, **QUIET)
    assert (found.pointwise.groupby(PATIENT // 2).fold.nunique() == 1).all()


def test_inherited_groups_need_refits(small):
    unrefitted = ridge_reference(*linear_data(60, [1, -1, 0]), refit=False)
    with pytest.raises(ValueError, match=r"result was selected with whole groups.*groups=False"):
        evaluate(small, baseline=unrefitted, **QUIET)


def test_new_rows_are_asked_for_their_groups(small):
    X, y = linear_data(30, [1, -1, 0], seed=1)
    for groups, is_asked in ((None, True), (False, False), (PATIENT[:30], False)):
        notes = " ".join(evaluate(small, X, y, groups=groups).notes)
        assert ("name them with groups=" in notes) == is_asked


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_training_rows_can_be_scored_as_those_of_new_groups(family):
    fit, table = grouped_fit(family, "(1 | site) + (1 | rater)")
    as_new = np.column_stack([np.arange(120) < 80, np.zeros(120, bool)])
    reference = fit.as_reference()
    found = score_all_rows(reference.dataset, reference.draws, [as_new])
    table.loc[as_new[:, 0], "site"] = "elsewhere"
    assert_allclose(found.log_density[:, 0], fit.log_density(table))
    assert_allclose(found.mean[:, 0], fit.predict(table), rtol=0.01)


def test_new_rows_labels_are_read_as_training_rows_are(small):
    X, y = linear_data(30, [1, -1, 0], seed=1)
    neat = [f"P{row // 10}" for row in range(30)]
    spaced = [label + " " * (row % 2) for row, label in enumerate(neat)]
    one, other = (evaluate(small, X, y, groups=labels, by=labels) for labels in (neat, spaced))
    assert_frame_equal(one.table, other.table)
    assert_frame_equal(one.by_group, other.by_group)
    assert_frame_equal(one.residual_trend(neat), other.residual_trend(spaced))
    for option in ("groups", "by"):
        with pytest.raises(ValueError, match="differ only in case or spaces: 'P0', 'p0'"):
            evaluate(small, X, y, **{option: ["p0", *neat[1:]]})


def test_the_sizes_of_groups_add_no_error_to_the_elpd():
    """Every row has the same density, so any rows of this number have the same total."""
    table = pd.DataFrame({"a": np.arange(60.0), "y": np.arange(60) % 2})
    model, sizes = fixed("y ~ a", table, [0, 0]), np.sqrt(np.arange(60)).astype(int)
    assert evaluate(model, table, groups=sizes).table.se["elpd"] == pytest.approx(0, abs=1e-9)


def mixed_reference(X, y, sd, draws=200):
    """The exact posterior under flat coefficients, a known group SD, and sigma = 1."""
    Z = np.column_stack([np.ones(len(X)), X.x0, pd.get_dummies(X.id)]).astype(float)
    prior = np.diag([0, 0, *[sd**-2] * X.id.nunique()])

    def fit(rows, seed):
        covariance = np.linalg.inv(Z[rows].T @ Z[rows] + prior)
        noise = np.random.default_rng(seed).normal(size=(draws // 2, len(prior)))
        noise = np.vstack([noise, -noise]) @ np.linalg.cholesky(covariance).T
        beta = covariance @ Z[rows].T @ y[rows] + noise
        return beta @ Z.T, np.ones(draws), {"id": beta[:, 2:]}, {"id": np.full(draws, sd)}

    eta, *others = fit(np.arange(len(y)), 0)
    named = dict(zip(("dispersion", "group_effects", "group_sd"), others, strict=True))
    return Reference(X, y, eta, family="gaussian", refit=fit, **named)


def test_errors_for_new_groups_are_those_of_sampling_groups():
    """Two coefficients hardly depend on which of 150 groups train them."""
    rng, patient = np.random.default_rng(0), np.arange(600) // 4
    X = pd.DataFrame({"x0": rng.normal(size=600), "id": patient})
    y = X.x0.to_numpy() + 2 * rng.normal(size=150)[patient] + rng.normal(size=600)
    found = evaluate(mixed_reference(X, y, 2.0), groups="id", **QUIET)
    by_patient = found.pointwise.groupby(patient)
    assert 1 <= found.table.se["elpd"] / (by_patient.elpd.sum().std() * np.sqrt(150)) < 1.1
    squares = ((found.pointwise.y - found.pointwise.prediction) ** 2).groupby(patient).mean()
    rmse_error = squares.sem() / (2 * np.sqrt(squares.mean()))
    assert 1 <= found.table.se["rmse"] / rmse_error < 1.1


@pytest.mark.sampling
@pytest.mark.sampling
def test_a_copy_for_new_groups_gets_advice_that_works():
    model = grouped_fit("gaussian")[0].model
    small = project(model.fit("gibbs", draws=50, chains=1, **QUIET), ["a"])
    with pytest.raises(ValueError, match=r"from for_new_groups\(\).*as data.*groups='site'"):
        evaluate(small.for_new_groups())
    assert "new groups" in str(evaluate(small, groups="site", folds=2, **QUIET))
