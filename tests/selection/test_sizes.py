"""The size rule, its fallback, and how far the search goes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.selection import selecting
from pmshrink.selection.validating import comparisons, kfold, plan
from tests.selection.cases import select, simulate


def text(selection):
    return " ".join(selection.summary().as_text().split())


def with_effects(effects, rows=150, draws=200, family="gaussian"):
    case, rng = simulate(family, rows, len(effects), draws), np.random.default_rng(1)
    X = rng.normal(size=case.X.shape)
    eta = X @ effects
    y = eta + rng.normal(size=rows) if family == "gaussian" else 1.0 * rng.poisson(np.exp(eta))
    return case.fitted(X=X, y=y)


def swamped(**changes):
    """Two strong terms, and a row 7 whose outcome is 60 too high."""
    case = with_effects([1.5, 1, 0, 0])
    case = case.fitted(**changes)  # as from a robust model, which the row doesn't move
    case.y[7] += 60
    case.dispersion = np.ones(case.draws)
    # Nor is it leaned on: every draw agrees on that row.
    case.eta[:, 7] = case.eta[:, 7].mean()
    return case


def falling_short():
    """The reference knows a strong column that the submodels are not offered."""
    case = with_effects([1.5, 1, 0, 0, 2])
    return replace(case, X=case.X[:, :4])


def trimmed(selection):
    return selection.validated.rule.against_reference.table[["trimmed_diff", "trimmed_se"]]


def total_and_se(values):
    return values.sum(), np.sqrt(len(values)) * values.std(ddof=1)


@pytest.mark.filterwarnings("error")
def test_one_row_cannot_make_size_0_pass():
    selection = select(swamped().reference())
    first = selection.table.iloc[0]
    assert first.elpd_diff + first.elpd_diff_se > 0
    assert selection.suggest_size() == 2
    others = selection.pointwise["elpd_diff"].unstack()[0].drop(7)
    assert_allclose(trimmed(selection).iloc[0], total_and_se(others))
    assert "Row 7 swamps the comparison" in text(selection)
    assert f"worse than size 0 does, by {first.elpd_diff:.1f}" in text(selection)


def test_the_best_size_is_judged_on_the_same_rows_at_every_size():
    selection = select(swamped().reference())
    others = selection.pointwise["elpd_diff"].unstack().drop(7)
    scores = selection.validated.rule.against_reference.table["score"]
    assert_allclose(scores, others.sum(), atol=1e-6)


def test_clean_rows_get_no_such_notes():
    found = text(select(with_effects([1.5, 1, 0, 0]).reference()))
    assert "swamp" not in found
    assert "worse than size 0" not in found


def test_a_reference_that_overfits_noise_loses_to_size_0():
    selection = select(with_effects(np.zeros(8)).reference())
    assert selection.suggest_size() == 0
    assert "may hold no signal" in text(selection)


def test_frequency_weights_trim_as_the_expanded_table_does():
    weights = np.where(np.arange(150) == 7, 2, np.arange(150) % 3 + 1)
    case, rows = swamped(weights=1.0 * weights), np.repeat(np.arange(150), weights)
    expanded = pms.Reference(
        case.X[rows], case.y[rows], case.eta[:, rows], family="gaussian", dispersion=case.dispersion
    )
    short, long = select(case.reference()), select(expanded)
    assert_allclose(trimmed(short), trimmed(long), atol=1e-6)
    assert short.suggest_size() == long.suggest_size() == 2


def test_sampling_weights_trim_whole_rows():
    weights = np.random.default_rng(0).uniform(500, 3000, 150)
    selection = select(swamped().reference(weights=weights, weight_type="sampling"))
    rows = selection.pointwise.xs(0, level="size").drop(7)
    deviations = rows.weight * (rows.elpd_diff - np.average(rows.elpd_diff, weights=rows.weight))
    expected = rows.weight @ rows.elpd_diff, total_and_se(deviations)[1]
    assert_allclose(trimmed(selection).iloc[0], expected)
    assert selection.suggest_size() == 2


@pytest.mark.parametrize("count", [None, 5, 30])
def test_kfold_trims_the_row_or_of_many_groups_its_group(count):
    groups = np.arange(150) % (count or 150)
    reference = swamped().reference(refit=with_effects([1.5, 1, 0, 0]).refit)
    selection = select(reference, validate="kfold", groups=groups if count else None)
    kept = groups != 7 if count == 30 else np.arange(150) != 7
    values = selection.pointwise["elpd_diff"].unstack()[0][kept]
    error = total_and_se((values - values.mean()).groupby(groups[kept]).sum())[1]
    assert_allclose(trimmed(selection).iloc[0], [values.sum(), error])
    assert selection.suggest_size() >= 2


def test_a_subsample_trims_as_all_rows_do():
    full, sampled = (select(swamped().reference(), loo_rows=rows) for rows in (150, 20))
    assert_allclose(trimmed(sampled).iloc[0], trimmed(full).iloc[0], rtol=1e-3)
    assert sampled.suggest_size() == 2


@given(st.lists(st.integers(0, 14), max_size=5), st.sampled_from([20, 250, 400]))
def test_trimming_takes_every_row_that_holds_half_of_what_is_left(powers, rows):
    squares = np.concatenate([3.0 ** np.array(powers), np.ones(rows - len(powers))])
    found = comparisons.dominant(squares, np.ones(rows))
    rest = np.delete(squares, found)
    assert len(found) <= max(1, rows / 100)
    assert np.all(squares[found] > rest.sum())
    assert rest.max() <= rest.sum() / 2 or len(found) == max(1, rows // 100)


@pytest.mark.filterwarnings("error")
def test_a_density_of_0_leaves_an_answer():
    case = with_effects([0.6, 0.5, 0], family="poisson")
    X = case.X.copy()
    X[7, 0] = 9999  # held out, the row gets an infinite rate from any submodel with x0
    selection = select(case.reference(X, refit=case.refit), folds=3)
    assert selection.table.elpd[3] == selection.table.elpd_diff[3] == -np.inf
    assert "-inf" in text(selection)
    with pytest.warns(UserWarning, match="No size up to 3"):
        assert selection.submodel().size > 0


@pytest.mark.filterwarnings("error")
def test_with_every_term_in_it_answers_against_the_best_size():
    selection = select(falling_short().reference(), max_size=10)
    elpd = selection.pointwise["elpd"].unstack()
    best = elpd.sum().idxmax()
    diff, se = total_and_se(elpd.sub(elpd[best], axis=0))
    size = ((diff + se >= 0) | (diff >= -4)).idxmax()
    shortfall = f"{-selection.table.elpd_diff[size]:.1f} .SE .* below the reference"
    with pytest.warns(UserWarning, match=f"Size {size} is the smallest.*{shortfall}") as caught:
        assert selection.submodel().size == selection.suggest_size() == size
    assert {warning.filename for warning in caught} == {__file__}
    assert str(caught[0].message) in text(selection)
    assert "max_size" not in text(selection)
    with pytest.warns(UserWarning, match="With every term in"):
        assert selection.suggest_size(explained=0.99) == 4


def test_a_max_size_that_just_reaches_the_rank_is_not_too_small():
    case = falling_short()
    reference = case.reference(np.column_stack([case.X, case.X[:, 0] + case.X[:, 1]]))
    with pytest.warns(UserWarning, match="No size up to 4"):
        select(reference, max_size=4).suggest_size()
    with pytest.raises(ValueError, match="Raise max_size"):
        select(reference, max_size=3).suggest_size()


@pytest.fixture
def short_steps(monkeypatch):
    monkeypatch.setattr(selecting, "SEARCH_SIZES", (2, 4, 8))


@pytest.mark.usefixtures("short_steps")
@pytest.mark.parametrize(("effects", "searched"), [(1, 2), (2, 4), (3, 8), (6, 8)])
def test_the_search_goes_on_while_its_second_half_helps(effects, searched):
    # With so many rows, the noise that the reference has fitted is too little to search for.
    selection = select(with_effects(1.0 * (np.arange(12) < effects), rows=900).reference())
    assert (selection.suggest_size(), len(selection.ranking)) == (effects, searched)


@pytest.mark.usefixtures("short_steps")
def test_it_stops_where_the_score_no_longer_rises_or_at_the_cap():
    case = with_effects([2, *np.zeros(10), 2])
    # Orthogonal columns, so that none stands in for the last, which submodels are not offered.
    X = np.linalg.qr(case.X - case.X.mean(axis=0))[0] * np.sqrt(150)
    case = case.fitted(X=X, y=case.y + 2 * (X - case.X)[:, [0, -1]].sum(axis=1))
    level = select(case.reference(X[:, :-1]))
    assert len(level.ranking) == 2
    with pytest.warns(UserWarning, match="Size 1 is the smallest"):
        assert level.suggest_size() == 1
    rising = select(with_effects(4 * 0.8 ** np.arange(12)).reference())
    assert "stopped at 8 terms, with the held-out predictions still improving" in text(rising)
    with pytest.warns(UserWarning, match="No size up to 8"):
        rising.suggest_size()


@pytest.mark.usefixtures("short_steps")
@pytest.mark.parametrize("room", [kfold._KEPT_CELLS, 0])
@pytest.mark.parametrize("options", [{"folds": 3}, {}, {"loo_rows": 30}])
def test_going_on_gives_the_longer_search_s_result_without_refitting(options, room, monkeypatch):
    case, refits, weighings = with_effects(1.0 * (np.arange(10) < 6), draws=500), [], []
    case.X[7, 9] = 50  # so that LOO refits too
    case, weigh = case.fitted(), plan.importance_weights
    reference = case.reference(refit=lambda *args: refits.append(1) or case.refit(*args))
    monkeypatch.setattr(plan, "importance_weights", lambda *a: weighings.append(1) or weigh(*a))
    monkeypatch.setattr(kfold, "_KEPT_CELLS", room)
    options = {"max_draws": 150, "clusters": 3} | options
    direct = select(reference, max_size=8, **options)
    once, weighed = len(refits), len(weighings)
    stepwise = select(reference, **options)
    for name in ("table", "pointwise", "frequencies"):
        pd.testing.assert_frame_equal(getattr(stepwise, name), getattr(direct, name))
    assert len(refits) - once == (once if room else 3 * once) > 0
    assert len(weighings) == 2 * weighed


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore")
def test_a_slip_in_bodyfat_does_not_empty_the_model(shared):
    # A wrong predictor swamps only a fit that left its row out, which LOO does not always make.
    for column, validate in ("siri", "auto"), ("abdomen", "kfold"):
        table = pd.read_csv(shared("data/bodyfat.csv"))
        table.loc[100, column] *= 10
        quick = {"draws": 500, "chains": 2, "seed": 1, "progress": False, "n_jobs": 1}
        selection = select(pms.Model(table, "siri").fit("gibbs", **quick), validate=validate)
        assert selection.suggest_size() > 0
        assert "Row 100 swamps" in text(selection)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore")
def test_riboflavin_gets_a_submodel(shared):
    table = pd.read_csv(shared("data/riboflavin.csv.gz"))
    fit = pms.Model(table, "y").fit(draws=100, chains=1, tune=100, seed=1, progress=False, n_jobs=1)
    small = select(fit, folds=2, clusters=1, max_draws=20).submodel()
    assert np.corrcoef(small.predict(table), table.y)[0, 1] > 0.7
