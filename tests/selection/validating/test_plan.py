"""What validate="auto" does about rows that are unreliable for LOO."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.families import Observations, family_named
from pmshrink.selection.validating import importance, plan
from pmshrink.validation.importance import leverage
from tests.selection import plain
from tests.selection.cases import FAMILIES, PHI, select, simulate
from tests.selection.validating.test_kfold import by_hand, refittable


def with_outliers(count):
    """Each of the first rows has a column to itself, which leaves its fit nothing else to go on."""
    case = simulate("gaussian", rows=80, columns=2, draws=500)
    return case.fitted(X=np.column_stack([case.X, 200 * np.eye(80, count)]))


def unreliable(selection):
    return np.flatnonzero(selection.pareto_k > 1 - 1 / np.log10(500)).tolist()


def test_a_few_are_refitted():
    case = with_outliers(2)
    options = {"max_size": 2, "clusters": 1, "max_draws": None}
    selection, unpatched = (
        select(refittable(case), validate=v, **options) for v in ("auto", "loo")
    )
    rows = unreliable(selection)
    assert selection.validation == "loo"
    assert rows
    expected = unpatched.pointwise["elpd"].unstack()
    for row in rows:
        others = np.delete(np.arange(80), row)
        kept = case.X[others].any(axis=0)
        assert kept[:2].all()
        expected.loc[row] = by_hand(case, others, [row], 2)[0][0]
    assert_allclose(selection.pointwise["elpd"].unstack(), expected, atol=1e-8)
    assert f"Refitted without: row {rows[0]}" in selection.notes[1]


def test_many_mean_kfold():
    selection = select(refittable(with_outliers(14)), max_size=2)
    assert selection.validation == "kfold"
    # Each has a leverage of 1, though k shows only some of them.
    assert len(unreliable(selection)) < 14
    assert "because 14 of 80 rows are unreliable" in selection.notes[0]


def test_without_a_refit_a_few_are_named_and_many_are_refused():
    selection = select(with_outliers(2).reference(), max_size=1)
    assert f"too hopeful: row {unreliable(selection)[0]}" in selection.notes[1]
    with pytest.raises(ValueError, match=r"unreliable.*refit="):
        select(with_outliers(14).reference())
    with pytest.warns(UserWarning, match="unreliable"):
        select(with_outliers(14).reference(), validate="loo", max_size=1)


def test_rows_that_every_draw_predicts_surely_are_reliable():
    case = simulate("binomial", rows=200, columns=2, draws=1000, signal=8, prior_sd=10)
    sure = np.abs(case.eta).min(axis=0) > 4
    reference = case.reference(weights=1.0 * sure)
    selection = select(reference, max_size=1)
    assert (selection.pareto_k > 0.7).mean() > 0.05
    assert selection.notes[1].startswith("0 of")


def rows_of(mass):
    return Observations.of(np.zeros(len(mass)), mass).for_draws()


@pytest.mark.parametrize("family", FAMILIES)
def test_leverage_from_the_draws_is_the_hat_matrix_s_diagonal(family):
    case = simulate(family, rows=300, columns=3, draws=4000, extras=True, prior_sd=100)
    Z, mu = sm.add_constant(case.X), plain.mean(family, case.eta.mean(axis=0))
    weight = case.mass * (1 if family == "gaussian" else plain.irls_weights(family, mu, PHI)[1])
    hat = sm.OLS(case.y, Z * np.sqrt(weight)[:, None]).fit().get_influence().hat_matrix_diag
    named = {each.name: case.dispersion for each in family_named(family).parameters}
    found = leverage(family_named(family), rows_of(case.mass), case.eta.T[..., None], named)
    assert_allclose(found, hat, rtol=0.12)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_row_with_leverage_near_1_is_refitted_whatever_its_k(family, monkeypatch):
    case = simulate(family, rows=100, columns=2, draws=100)
    case.X[7, 0], case.y[7] = 60, 3
    case.trials[7] = 20 if family == "binomial" else 1
    case = case.fitted()
    monkeypatch.setattr(importance, "reliable_k", lambda draws: np.inf)
    selection = select(refittable(case), clusters=1)
    assert selection.notes[1].endswith("Refitted without: row 7.")
    exact = by_hand(case, np.delete(np.arange(100), 7), [7], 0)[0].item()
    assert selection.pointwise["elpd"][7, 0] == pytest.approx(exact)
    hopeful = select(case.reference(), clusters=1)
    assert hopeful.notes[1].endswith("too hopeful: row 7.")
    assert selection.pointwise["elpd"][7, 2] < hopeful.pointwise["elpd"][7, 2] - 1


def test_an_uncertain_sigma_does_not_raise_the_leverage():
    rng = np.random.default_rng(0)
    sigma = rng.uniform(0.02, 1, 20_000)
    eta = np.sqrt(0.3) * sigma * rng.normal(size=(1, len(sigma)))
    found = leverage(
        family_named("gaussian"), rows_of(np.ones(1)), eta[..., None], {"sigma": sigma}
    )
    assert_allclose(found, 0.3, rtol=0.05)


def test_one_of_two_copies_has_half_the_leverage(monkeypatch):
    case = simulate("gaussian", rows=100, columns=2, draws=500)
    case.X[7, 0], case.weights[7] = 9999, 2
    monkeypatch.setattr(importance, "reliable_k", lambda draws: np.inf)
    assert select(case.fitted().reference()).notes[1].startswith("0 of")


def with_refits(is_quick, family, rows, columns):
    reference = refittable(simulate(family, rows=rows, columns=columns, draws=2000))
    reference.refitter.is_quick = is_quick
    return reference


@pytest.mark.parametrize(
    ("is_quick", "rows", "options", "method"),
    [
        (True, 1500, {}, "kfold"),
        (True, 100, {}, "loo"),
        (False, 1500, {}, "loo"),
        (True, 1500, {"loo_rows": 1500}, "loo"),
        (True, 1500, {"validate": "loo"}, "loo"),
    ],
)
def test_kfold_spares_a_slow_loo_unless_that_is_asked_for(is_quick, rows, options, method):
    selection = select(with_refits(is_quick, "gaussian", rows, 4), max_size=3, **options)
    assert selection.validation == method
    assert ("far longer on 1,500 rows and 4 columns" in selection.notes[0]) == (method == "kfold")
    assert (selection.pareto_k is None) == (method == "kfold")


@pytest.mark.parametrize(
    ("family", "rows", "columns", "expected"),
    [
        ("gaussian", 442, 64, False),
        ("gaussian", 208, 60, False),
        ("gaussian", 5574, 16, True),
        ("gaussian", 2000, 500, True),
        ("binomial", 297, 18, False),
        ("binomial", 60, 30, False),
        ("binomial", 208, 60, True),
        ("binomial", 1500, 10, False),
        ("binomial", 2159, 15, True),
        ("binomial", 5000, 300, True),
    ],
)
def test_the_sizes_at_which_loo_is_too_slow(family, rows, columns, expected):
    dataset = SimpleNamespace(X=np.empty((rows, columns)), family=family_named(family))
    dataset.design = SimpleNamespace(curves=())
    reference = SimpleNamespace(dataset=dataset, refitter=SimpleNamespace(is_quick=True))
    run = SimpleNamespace(reference=reference, space=SimpleNamespace(family=dataset.family))
    assert plan.loo_is_too_slow(run) == expected


def test_loo_runs_however_slow_where_folds_cannot_be_made(monkeypatch):
    monkeypatch.setattr(plan, "loo_is_too_slow", lambda run: True)
    case = simulate("binomial", rows=60, columns=2, draws=1000, prior_sd=0.2)
    reference = refittable(case.fitted(y=1.0 * (np.arange(60) == 0)))
    monkeypatch.setattr(importance, "reliable_k", lambda draws: np.inf)
    with pytest.raises(ValueError, match="constant"):
        select(reference, validate="kfold")
    assert select(reference).validation == "loo"


@pytest.mark.sampling
def test_a_gibbs_fit_to_a_tall_table_gets_kfold():
    case = simulate("gaussian", rows=3000, columns=10, draws=2)
    fit = pms.Model(case.X, case.y).fit("gibbs", seed=1, progress=False, n_jobs=1)
    assert "far longer" in select(fit).notes[0]
    assert not replace(fit.as_reference().refitter, method="advi", options={}).is_quick
