"""What validate="auto" does about rows that are unreliable for LOO."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.selection.cases import select, simulate
from tests.selection.validation.test_kfold import by_hand, refittable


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
    assert f"because {len(unreliable(selection))} of 80 rows are unreliable" in selection.notes[0]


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
