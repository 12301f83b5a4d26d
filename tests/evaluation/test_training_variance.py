import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from pmshrink import Model, evaluate, project, select
from pmshrink.evaluation import loo, tables
from tests.evaluation.models import QUIET, linear_data, ridge_reference
from tests.fakes import fake_fit, simulated_table


def without_training_variance(evaluation):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "training_variances", lambda *given: {})
        return tables.measure_table(evaluation.performance, evaluation.alpha)


@pytest.mark.parametrize("refit", [True, False])
def test_intervals_cover_the_r2_of_a_weak_model(refit):
    """With independent standard normal columns, the true R2 has a closed form."""
    effects, covered, covered_without = np.full(4, 0.08), [], []
    for seed in range(40):
        X, y = linear_data(100, effects, seed)
        model = project(ridge_reference(X, y, 100, draws=400, refit=refit), X.columns, n_jobs=1)
        intercept, *slopes = model.params
        error = 1 + intercept**2 + ((slopes - effects) ** 2).sum()
        true = 1 - error / (1 + effects @ effects)
        found = evaluate(model, **QUIET)
        for hits, table in (
            (covered, found.table),
            (covered_without, without_training_variance(found)),
        ):
            hits.append(table.lower["r2"] < true < table.upper["r2"])
    assert np.mean(covered_without) < 0.85 < 0.9 <= np.mean(covered)


@pytest.mark.parametrize("refit", [True, False])
def test_a_stable_model_gets_hardly_wider_intervals(refit):
    X, y = linear_data(400, [1, -1])
    reference = ridge_reference(X, y, draws=400, refit=refit)
    model, baseline = project(reference, X.columns), project(reference, ["x0"])
    found = evaluate(model, baseline=baseline, **QUIET)
    ratios = (found.table / without_training_variance(found))[["se", "diff_se"]]
    assert ((ratios > 1) & (ratios < 1.06)).all(axis=None)


def test_the_number_of_folds_hardly_changes_the_widths():
    X, y = linear_data(300, np.full(30, 0.02))
    model = project(ridge_reference(X, y, 300), X.columns)
    errors = [evaluate(model, folds=folds, **QUIET).table.se["r2"] for folds in (5, 20)]
    assert errors[1] == pytest.approx(errors[0], rel=0.2)


def test_stand_in_refits_move_as_real_ones_do():
    X, y = linear_data(200, [1, -1, 0])
    changes = np.random.default_rng(1).choice([-0.1, 0.1], (1, 200))
    reference = ridge_reference(X, y, 50, draws=4000, refit=False)
    (moved,) = loo._reweighted(reference, changes)
    before, after = (Ridge(50).fit(X, y, weights).predict(X) for weights in (None, 1 + changes[0]))
    unmoved = reference.draws.by_draw(reference.draws.thinned(len(moved.draws)))
    found = (moved.draws.by_draw() - unmoved).mean(axis=0)[:, 0]
    assert_allclose(found, after - before, atol=0.15 * np.abs(after - before).max())


def test_a_far_row_of_a_count_model_leaves_the_calibration_finite(refits):
    table = simulated_table("negative_binomial")
    table["a"] = np.exp(1.5 * table.a)
    fit = fake_fit(Model.from_formula("y ~ a + b", table, family="negative_binomial"))
    assert np.isfinite(evaluate(fit, **QUIET).table).all(axis=None)


def test_the_error_on_wide_data_is_not_much_overstated():
    """A training row's residual shrinks as much with 80% of the rows as with all of them."""
    effects, errors, reported = np.full(120, 0.15), [], []
    for seed in range(25):
        X, y = linear_data(80, effects, seed)
        reference = ridge_reference(X, y, 0.15**-2, draws=2)
        intercept, *slopes = np.linalg.solve(*normal_equations(X, y, 0.15**-2))
        true = np.sqrt(1 + intercept**2 + ((slopes - effects) ** 2).sum())
        found = evaluate(reference, **QUIET).table.loc["rmse"]
        errors.append(found.estimate - true)
        reported.append(found.se)
    assert 0.8 < np.sqrt(np.mean(np.square(reported)) / np.mean(np.square(errors))) < 1.4


def normal_equations(X, y, precision):
    Z = np.column_stack([np.ones(len(X)), X])
    return Z.T @ Z + np.diag([0, *[precision] * X.shape[1]]), Z.T @ y


def test_only_refits_with_the_same_terms_show_a_shortfall():
    X, y = linear_data(60, [3, *np.zeros(20)])
    selection = select(ridge_reference(X, y), max_size=4, validate=None, **QUIET)
    stable, unstable = (
        evaluate(selection.submodel(size), **QUIET).performance.refits for size in (1, 4)
    )
    assert all(stable.shows_shortfall) and not all(unstable.shows_shortfall)
