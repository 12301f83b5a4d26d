import threading
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn import model_selection as splitters
from sklearn.metrics import roc_auc_score

from pmshrink.selection import procedure
from pmshrink.selection.validating import kfold
from pmshrink.validation.folds import make_folds
from pmshrink.validation.kfold import FoldError
from tests.selection import plain
from tests.selection.cases import FAMILIES, select, simulate


def refittable(case):
    # One seed for every fold, so that a test can repeat a refit.
    return case.reference(refit=lambda rows, seed: case.refit(rows, 0))


def by_hand(case, train, held, size):
    """The held-out rows' log densities and means at each size."""
    eta, dispersion = case.refit(train, 0)
    rows = {name: getattr(case, name)[train] for name in ("X", "y", "weights", "offset", "trials")}
    part = replace(case, eta=eta[:, train], dispersion=dispersion, **rows)
    targets = plain.cluster_targets(part, np.zeros(case.draws), np.ones(case.draws))
    path, densities, means = plain.search(part, targets, size), [], []
    for k in range(size + 1):
        beta, _, spread = plain.project(part, path[:k], range(case.draws))
        Z = plain.with_intercept(case.X[held], path[:k])
        mu = plain.mean(case.family, beta @ Z.T + case.offset[held])
        each = plain.log_density(case.family, case.y[held], mu, spread[:, None], case.trials[held])
        densities.append(logsumexp(each, axis=0, b=1 / case.draws))
        means.append(mu.mean(axis=0))
    return np.transpose(densities), np.transpose(means)


@pytest.mark.parametrize("family", FAMILIES)
def test_repeated_folds_equal_a_loop_averaged_by_row(family):
    case = simulate(family, rows=24, columns=4, draws=3, extras=True, signal=0.5)
    folds = splitters.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    selection = select(refittable(case), folds=folds, max_size=2, clusters=1)
    expected = np.zeros((24, 3))
    for train, held in folds.split(case.X):
        expected[held] += by_hand(case, train, held, 2)[0] / 2
    assert_allclose(selection.pointwise["elpd"].unstack(), expected, atol=1e-5)
    assert_allclose(selection.table["elpd"], case.weights @ expected, atol=1e-4)


def test_auc_compares_pairs_within_folds():
    case, folds = simulate("binomial", draws=10), splitters.KFold(3)
    pairs, areas = [], []
    for train, held in folds.split(case.X):
        pairs.append(case.y[held].sum() * (1 - case.y[held]).sum())
        areas.append(roc_auc_score(case.y[held], by_hand(case, train, held, 1)[1][:, 1]))
    auc = select(refittable(case), folds=folds, max_size=1, clusters=1).table["auc"]
    assert_allclose(auc, [0.5, np.average(areas, weights=pairs)])


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_held_out_outcome_changes_nothing_that_its_fold_learns(family):
    case = simulate(family, columns=12, signal=0.3)
    flipped = case.fitted(y=np.where(np.arange(60) < 10, 1 - case.y, case.y))
    before, after = (
        select(refittable(c), folds=splitters.KFold(3)).pointwise["prediction"].unstack()
        for c in (case, flipped)
    )
    pd.testing.assert_frame_equal(before[:20], after[:20], check_exact=True)
    assert not np.allclose(before[20:], after[20:])


def test_groups_stay_whole_and_errors_are_over_their_totals():
    case, groups, trained = simulate("binomial", draws=20), np.arange(60) % 4, []

    def refit(rows, seed):
        trained.append(rows)
        return case.refit(rows, seed)

    selection = select(case.reference(refit=refit), groups=np.array(list("abcd"))[groups])
    assert sorted(set(range(4)).difference(groups[rows]).pop() for rows in trained) == [0, 1, 2, 3]
    totals = selection.pointwise["elpd_diff"].unstack().groupby(groups).sum()
    assert_allclose(selection.table["elpd_diff_se"], 2 * totals.std(), atol=1e-12)
    assert "K-fold, because groups was given" in selection.notes[0]


def test_a_level_absent_from_training_gets_the_average_effect():
    case = simulate("gaussian", columns=1, draws=10)
    table = pd.DataFrame({"site": ["a"] * 20 + ["b", "c"] * 20})
    case = case.fitted(X=pd.get_dummies(table).to_numpy(float), y=case.y + np.arange(60) % 2)
    reference = case.reference(table, refit=case.refit)
    found = select(reference, folds=splitters.KFold(3)).pointwise["prediction"].unstack()
    assert_allclose(found[1][:20], found[0][:20])


@given(st.integers(2, 7), st.integers(0, 100), st.booleans())
def test_folds_are_stratified_and_deal_every_copy_once(count, seed, splits_copies):
    case = simulate("binomial", rows=40, draws=2, seed=seed)
    weights = np.random.default_rng(seed).integers(1, 6, 40) * 1.0
    dataset = case.reference(weights=weights).dataset
    folds = make_folds(dataset, count, None, splits_copies, np.random.default_rng(seed))
    held = np.array([np.bincount(fold.rows, fold.counts, 40) for fold in folds])
    assert_allclose(held.sum(axis=0), weights)
    assert_allclose(held + [fold.weights for fold in folds], np.tile(weights, (count, 1)))
    assert ((held > 0).sum(axis=0).max() > 1) == splits_copies
    units = held if splits_copies else held > 0
    for stratum in (case.y, 1 - case.y, np.ones(40)):
        assert np.ptp(units @ stratum) <= 1


def test_copies_fall_at_random_as_in_the_expanded_table():
    """Dealt evenly, each fold would mirror its training rows, and score as well as they do."""
    dataset = simulate("gaussian", rows=50, draws=2).reference(weights=np.full(50, 100)).dataset
    folds = make_folds(dataset, 5, None, True, np.random.default_rng(0))
    assert np.var([fold.counts for fold in folds]) == pytest.approx(100 * 0.2 * 0.8, rel=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": splitters.TimeSeriesSplit(3)}, "never holds out row 0"),
        ({"folds": splitters.PredefinedSplit([0, 1])}, "assigns 2 rows"),
        ({"folds": splitters.KFold(3), "groups": np.arange(60) % 6}, "both sides"),
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": "five"}, "count or a scikit-learn splitter"),
        ({"groups": np.zeros(60)}, "single value"),
        ({"groups": np.arange(5)}, "groups has 5 values"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_bad_folds_are_refused_before_any_refit(options, message):
    reference = simulate("gaussian", draws=5).reference(refit=lambda *_: pytest.fail("refitted"))
    with pytest.raises((ValueError, TypeError), match=message):
        select(reference, **options)


def test_a_failed_fold_is_named():
    case = simulate("gaussian", draws=5)

    def refit(rows, seed):
        eta, sigma = case.refit(rows, seed)
        return (eta if 30 in rows else eta[:, rows]), sigma

    with pytest.raises(FoldError, match=r"fold 2 of 3: eta must be draws x rows"):
        select(case.reference(refit=refit), folds=splitters.KFold(3))


def test_a_seed_gives_one_answer_on_any_threads():
    case = simulate("binomial", draws=40)
    reference = case.reference(refit=case.refit)
    expected = select(reference, validate="kfold").table

    def check(**options):
        found = select(reference, validate="kfold", **options).table
        pd.testing.assert_frame_equal(found, expected, check_exact=True)

    check(n_jobs=2)
    with joblib.parallel_config(backend="threading", n_jobs=3):
        check()


def test_grouped_folds_part_two_rare_events():
    case = simulate("binomial", draws=2).fitted(y=1.0 * (np.arange(60) < 2))
    dataset = case.reference().dataset
    for seed in range(20):
        folds = make_folds(dataset, 5, np.arange(60) % 20, True, np.random.default_rng(seed))
        assert all(fold.weights @ case.y > 0 for fold in folds)
    with pytest.raises(ValueError, match="training rows of fold 1 of 3"):
        make_folds(dataset, splitters.KFold(3), None, True, np.random.default_rng(0))


def test_a_refit_that_cannot_be_pickled_works_on_many_cores():
    case, lock = simulate("gaussian", draws=5), threading.Lock()

    def refit(rows, seed):
        with lock:
            return case.refit(rows, seed)

    assert select(case.reference(refit=refit), folds=3, n_jobs=16).validation == "kfold"


def test_wide_folds_score_a_balanced_sample_of_draws_nearly_as_all_draws(monkeypatch):
    reference = refittable(simulate("binomial", rows=40, columns=50, draws=400, prior_sd=0.4))
    options = {"folds": 3, "max_size": 6, "clusters": 1}
    monkeypatch.setattr(kfold, "_PROJECTED_CELLS", 40 * 400)
    whole = select(reference, **options)
    monkeypatch.setattr(kfold, "_PROJECTED_CELLS", 40 * 50)
    sampled = select(reference, **options)
    monkeypatch.setattr(procedure, "balanced_sample", lambda space, draws, which, _: which[::8])
    thinned = select(reference, **options)
    ours, theirs = (
        (each.pointwise.prediction - whole.pointwise.prediction).abs().mean()
        for each in (sampled, thinned)
    )
    assert 0 < ours < 0.7 * theirs
    pd.testing.assert_series_equal(sampled.reference_scores, whole.reference_scores)
    pd.testing.assert_frame_equal(sampled.submodel(6).draws, whole.submodel(6).draws)
