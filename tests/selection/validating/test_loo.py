import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax
from sklearn import metrics

from pmshrink.selection import projection
from pmshrink.selection.validating import importance, loo, plan
from pmshrink.validation.psis import smoothed_weights
from tests.selection import plain
from tests.selection.cases import FAMILIES, labels_used, projpred_case, select, simulate

pytestmark = pytest.mark.filterwarnings("ignore:.*unreliable for LOO")


def by_size(selection, column):
    return selection.pointwise[column].unstack().to_numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_equals_a_brute_force_loop(family):
    draws, kept = (30, 30) if family == "negative_binomial" else (230, 115)
    case = simulate(family, 16, 5, draws, seed=4, extras=True, signal=0.1, prior_sd=0.2)
    reference = case.reference()
    selection = select(reference, validate="loo", max_size=2, clusters=3, max_draws=kept)
    thinned = np.linspace(0, draws - 1, kept).round().astype(int)
    paths, scores = plain.leave_one_out(case, labels_used(reference, 3), 2, thinned)
    assert len({tuple(path) for path in paths}) > 1
    assert_allclose(by_size(selection, "elpd"), scores[:, :-1], atol=1e-5)

    copies = np.repeat(scores, case.weights.astype(int), axis=0)
    for name, values in (("elpd", copies[:, :-1]), ("elpd_diff", copies[:, :-1] - copies[:, -1:])):
        assert_allclose(selection.table[name], values.sum(axis=0), atol=1e-4)
        se = np.sqrt(len(values)) * values.std(axis=0, ddof=1)
        assert_allclose(selection.table[f"{name}_se"], se, atol=1e-4)
    for term, shares in selection.frequencies.items():
        among = [[int(term[1:]) in path[:size] for path in paths] for size in (1, 2)]
        assert_allclose(shares, np.average(among, weights=case.weights, axis=1))


def test_fractional_weights_leave_out_whole_rows():
    case = simulate("gaussian", rows=20, columns=3).fitted(weights=np.linspace(0.3, 1.8, 20))
    selection = select(case.reference(), validate="loo", clusters=1)
    _, scores = plain.leave_one_out(case, np.zeros(120), 3, np.arange(120), whole_rows=True)
    totals = case.weights[:, None] * scores[:, :-1]
    assert_allclose(selection.table["elpd"], totals.sum(axis=0))
    assert_allclose(selection.table["elpd_se"], np.sqrt(20) * totals.std(axis=0, ddof=1))
    assert "holds out whole rows" in " ".join(selection.notes)


@pytest.mark.parametrize("name", ["heart", "diabetes", "bodyfat"])
def test_matches_projpred(shared, name):
    reference, expected = projpred_case(shared, name)
    selection = select(reference, max_size=3, clusters=1, validate="loo")
    for column in ("elpd", "elpd_diff_se"):
        assert_allclose(selection.table[column], expected["loo"][column], atol=0.01)
    assert_allclose(
        selection.reference_scores["elpd"], expected["loo"]["reference_elpd"], atol=0.01
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_every_term_gives_a_difference_of_0(family):
    reference = simulate(family, rows=40, columns=3, draws=300, extras=True).reference()
    last = select(reference, validate="loo", max_draws=120).table.iloc[-1]
    assert_allclose(last[["elpd_diff", "elpd_diff_se"]].astype(float), 0, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_on_noise_the_validated_path_scores_far_below_the_path_alone(family, monkeypatch):
    references = [
        simulate(family, 60, 60, 1000, seed, signal=0, prior_sd=0.15).reference()
        for seed in range(3)
    ]

    def scores():
        return np.array(
            [select(r, validate="loo", max_size=6).table["elpd"][6] for r in references]
        )

    validated = scores()
    monkeypatch.setattr(loo, "_search_without_each", lambda run, *_: [run.path] * 60)
    assert np.mean(scores() - validated) > 3


def test_counted_patterns_give_the_expanded_table_s_loo():
    case = simulate("binomial", rows=300, columns=3, draws=500, signal=2)
    case = case.fitted(X=(case.X > 0).astype(float))
    patterns = np.column_stack([case.X, case.y])
    _, first, counts = np.unique(patterns, axis=0, return_index=True, return_counts=True)
    ones = np.ones(len(first))
    counted = case.fitted(
        X=case.X[first], y=case.y[first], weights=1.0 * counts, offset=0 * ones, trials=ones
    )
    counted.eta = case.eta[:, first]
    expanded, short = select(case.reference()), select(counted.reference())
    pd.testing.assert_frame_equal(short.table, expanded.table, atol=1e-5)
    pd.testing.assert_frame_equal(short.frequencies, expanded.frequencies)
    assert short.suggest_size() > 0


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_metrics_match_scikit_learn(family):
    case = simulate(family, extras=True)
    selection = select(case.reference(), validate="loo", max_size=2)
    found, mu = selection.table.loc[2], by_size(selection, "prediction")[:, 2] / case.trials
    if family == "gaussian":
        given = {"y_true": case.y, "y_pred": mu, "sample_weight": case.weights}
        assert found.rmse == pytest.approx(metrics.root_mean_squared_error(**given))
        assert found.r2 == pytest.approx(metrics.r2_score(**given))
        return
    y, mu = np.repeat([1, 0], 60), np.tile(mu, 2)
    mass = np.concatenate([case.y, case.trials - case.y]) * np.tile(case.weights, 2)
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, mu, sample_weight=mass))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, mu > 0.5, sample_weight=mass))


def test_auc_compares_each_pair_under_the_product_of_its_weights():
    case = simulate("binomial", rows=40, columns=2)
    mu = expit(case.eta)
    weights = np.exp(smoothed_weights(plain.log_density("binomial", case.y, mu, None).T)[0])
    ahead = [
        (weights[i] * weights[j]) @ (mu[:, i] - mu[:, j]) > 0
        for i in np.flatnonzero(case.y == 1)
        for j in np.flatnonzero(case.y == 0)
    ]
    auc = select(case.reference(), validate="loo").table["auc"]
    assert auc[0] == 0.5
    assert auc[2] == pytest.approx(np.mean(ahead))


def test_a_noise_covariate_has_an_auc_of_a_half_on_average():
    references = [
        simulate("binomial", 30, 1, 200, seed, signal=0).reference() for seed in range(40)
    ]
    auc = [select(r, validate="loo", clusters=1).table["auc"][1] for r in references]
    assert abs(np.mean(auc) - 0.5) < 2.5 * np.std(auc) / np.sqrt(len(auc))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_threads_batches_and_blocks_change_nothing(family, monkeypatch):
    reference = simulate(family, rows=40, draws=300).reference()
    whole = select(reference, validate="loo", max_draws=120).table
    monkeypatch.setattr(loo, "_BATCH_ROWS", 7)
    monkeypatch.setattr(projection, "_CELLS_FOR_MANY", 40 * 50)
    one, three = (select(reference, validate="loo", max_draws=120, n_jobs=n).table for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    pd.testing.assert_frame_equal(one, whole, atol=1e-6)
    # Some rows are scored on all draws and some on thinned ones, and must still tie at size 0.
    assert family == "gaussian" or whole["auc"][0] == 0.5


def test_a_subsample_estimates_the_full_loo(monkeypatch):
    reference = simulate("gaussian", 150, 15, 100, signal=0, extras=True).reference()
    options = {"validate": "loo", "max_size": 4, "clusters": 1}
    full = select(reference, **options).table.loc[4]
    monkeypatch.setattr(plan, "MOST_ROWS", 100)
    monkeypatch.setattr(plan, "SAMPLED_ROWS", 50)
    monkeypatch.setattr(plan, "LARGEST_SAMPLE", 50)
    samples = [select(reference, seed=seed, **options) for seed in range(8)]
    found = pd.DataFrame([sample.table.loc[4] for sample in samples])
    assert found.elpd_diff.std() > 0.01
    assert abs(found.elpd_diff.mean() - full.elpd_diff) < 3 * found.elpd_diff.std() / np.sqrt(8)
    assert by_size(samples[0], "elpd").shape == (50, 5)
    assert "random sample of 50 of the 150 rows" in samples[0].notes[0]


@pytest.mark.parametrize("columns", ["measurements", "indicators"])
def test_a_subsample_gives_the_auc_of_all_rows(columns):
    case = simulate("binomial", 500, 3, 100, extras=True)
    if columns == "indicators":  # nearly every pair ties with many others
        case = case.fitted(X=1.0 * (case.X > 0), offset=np.zeros(500))
    options = {"validate": "loo", "clusters": 1}
    full = select(case.reference(), **options).table["auc"]
    se = 1 / np.sqrt(3 * case.mass.sum())  # Mann and Whitney's, for even classes
    for seed in range(3):
        sampled = select(case.reference(), loo_rows=80, seed=seed, **options).table["auc"]
        assert_allclose(sampled, full, atol=se / 4)


def test_the_sample_grows_until_every_metric_is_good_to_a_fraction_of_its_error(monkeypatch):
    case = simulate("binomial", 300, 20, 100, signal=0)
    options = {"validate": "loo", "max_size": 3, "clusters": 1}
    full = select(case.reference(), **options).table
    errors = {"elpd": full.elpd_se, "accuracy": 0.5 / np.sqrt(300), "auc": 1 / np.sqrt(3 * 300)}
    monkeypatch.setattr(plan, "MOST_ROWS", 100)
    monkeypatch.setattr(plan, "SAMPLED_ROWS", 40)

    def worst(selections):
        squares = sum((s.table[list(errors)] - full[list(errors)]) ** 2 for s in selections)
        return (np.sqrt(squares / len(selections)) / pd.DataFrame(errors)).max(axis=None)

    grown, fixed = (
        [select(case.reference(), seed=seed, loo_rows=rows, **options) for seed in range(4)]
        for rows in (None, 40)
    )
    assert worst(grown) < 0.4 < worst(fixed)
    assert "a larger loo_rows" in fixed[0].notes[0]
    assert "a larger loo_rows" not in grown[0].notes[0]


def test_weights_too_many_to_keep_are_computed_again(monkeypatch):
    reference = simulate("binomial", 80, 3, 100).reference()
    kept = select(reference, validate="loo", loo_rows=20, max_draws=50).table
    monkeypatch.setattr(importance, "_KEPT_CELLS", 0)
    again = select(reference, validate="loo", loo_rows=20, max_draws=50).table
    pd.testing.assert_frame_equal(again, kept)


def test_a_subsample_holds_no_rows_x_rows():
    reference = simulate("binomial", 12_000, 1, 30).reference()
    tracemalloc.start()
    select(reference, validate="loo", clusters=1, loo_rows=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 4


def test_a_subsample_holds_every_rare_event():
    y = 1.0 * (np.arange(400) < 6)
    reference = simulate("binomial", 400, 12, 100, prior_sd=0.25).fitted(y=y).reference()
    options = {"validate": "loo", "max_size": 2, "clusters": 1}
    full, sampled = (select(reference, loo_rows=rows, **options) for rows in (400, 60))
    assert sampled.pointwise["y"].unstack()[0].sum() == 6
    assert_allclose(sampled.table["elpd"], full.table["elpd"], atol=0.2)
    assert_allclose(sampled.table["auc"], full.table["auc"], atol=0.08)


def test_every_draw_as_a_cluster_holds_no_draws_x_rows_x_candidates():
    reference = simulate("gaussian", rows=30, columns=1500, draws=400, prior_sd=0.01).reference()
    tracemalloc.start()
    select(reference, validate="loo", clusters=None, max_size=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * 30 * 1500 / 2


def test_uneven_weights_need_only_the_heavy_draws_and_the_thinned():
    values = np.random.default_rng(0).normal(size=(40, 4000))
    log_weights, thinned = log_softmax(1.6 * values, axis=1), np.arange(0, 4000, 10)
    errors = []
    for own, weights in zip(values[:, None], log_weights[:, None], strict=True):
        ((_, which, found),) = loo._draws_for_rows(weights, thinned)
        assert len(which) < 800
        errors.append(np.vdot(np.exp(found), own[:, which]) - np.vdot(np.exp(weights), own))
    assert np.sqrt(np.mean(np.square(errors))) < 0.06
    assert abs(np.mean(errors)) < 0.02
