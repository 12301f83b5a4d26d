"""`exported=True` scores what the exported Python computes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GroupKFold

from pmshrink import Model, evaluate, project, select
from pmshrink.refit import ModelRefitter
from tests.evaluation.models import QUIET, linear_data, ridge_reference
from tests.fakes import fake_fit, grouped_fit, grouped_model, grouped_table, simulated_table

# The exported code remarks on a row that lies outside its training rows.
pytestmark = pytest.mark.filterwarnings("ignore:.*far from the values")
SCORED = "exported equation was scored"


def by_exported_python(submodel, table, **options):
    exec(submodel.to_python(), namespace := {})
    found = [namespace["predict"](row, **options) for row in table.to_dict("records")]
    return np.array([list(x.values()) if isinstance(x, dict) else x for x in found])


def predictions(evaluation, prefix=""):
    table = evaluation.pointwise
    chances = table.loc[:, table.columns.str.startswith(f"{prefix}probability")]
    return (chances if chances.shape[1] else table[f"{prefix}prediction"]).to_numpy()


def timed(family):
    return {"time": 0.5} if family == "survival" else {}


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "ordinal", "survival"])
def test_new_rows_get_the_equations_predictions(family):
    fit, new = grouped_fit(family)[0], grouped_table(family, 40, seed=1)
    small, smaller = project(fit, ["a", "b"], n_jobs=1), project(fit, ["a"], n_jobs=1)
    found = evaluate(small, new, baseline=smaller, exported=True, **timed(family))
    for submodel, prefix in ((small, ""), (smaller, "baseline_")):
        expected = by_exported_python(submodel, new, **timed(family))
        assert_allclose(predictions(found, prefix), expected, rtol=1e-6)
    notes = " ".join(found.notes)
    assert f"result's {SCORED}" in notes and f"baseline's {SCORED}" in notes
    assert "for new groups of 'site'" in notes and "whose effects are" not in notes


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "survival"])
def test_each_fold_exports_its_own_equation(family, monkeypatch):
    table, refits = grouped_table(family), []

    def refit(refitter, weights, seed, n_jobs):
        refits.append(fake_fit(refitter.model.reweighted(weights), draws=40))
        return refits[-1].as_reference()

    monkeypatch.setattr(ModelRefitter, "__call__", refit)
    small = project(fake_fit(grouped_model(family, table=table), draws=40), ["a", "b"], n_jobs=1)
    options = {"groups": "site", "folds": GroupKFold(2), **timed(family), **QUIET}
    found = evaluate(small, exported=True, **options)
    assert len(refits) == 2 and f"result's {SCORED}" in " ".join(found.notes)
    assert "Pass groups=" not in " ".join(found.notes)
    for fold, fit in enumerate(refits):
        held = (found.pointwise.fold == fold).to_numpy()
        own = project(fit, ["a", "b"], n_jobs=1)
        expected = by_exported_python(own, table[held], **timed(family))
        assert_allclose(predictions(found)[held], expected, rtol=1e-4)
    if family == "binomial":
        assert "Pass groups=" in " ".join(evaluate(small, exported=True, folds=2, **QUIET).notes)


def test_a_fit_as_baseline_keeps_its_own_predictions():
    fit, new = grouped_fit("binomial")[0], grouped_table("binomial", 40, seed=1)
    found = evaluate(project(fit, ["a"], n_jobs=1), new, baseline=fit, exported=True)
    assert_allclose(found.pointwise.baseline_prediction, fit.predict(new))
    assert f"baseline's {SCORED}" not in " ".join(found.notes)


def test_what_has_no_equation_to_score_is_refused():
    X, y = linear_data(40, [1, 0])
    with pytest.raises(ValueError, match=r"a Fit has none\. Pass a selection's submodel"):
        evaluate(fake_fit(Model(X, y)), exported=True)
    small = select(ridge_reference(X, y, refit=False), validate=None, **QUIET).submodel(1)
    with pytest.raises(ValueError, match=r"exported=True needs K-fold.*new rows as data"):
        evaluate(small, exported=True)
    with pytest.raises(ValueError, match="training rows that chose it"):
        evaluate(small, X, y, exported=True)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_gaps_after_multiple_imputation():
    table = simulated_table("gaussian", 60)
    table.loc[table.index[:6], "a"] = np.nan
    model = Model.from_formula("y ~ a + b + c", table, missing="multiple", imputations=2)
    small = project(model.fit("gibbs", draws=200, chains=2, **QUIET), ["a", "b"], n_jobs=1)
    new = simulated_table("gaussian", 20, seed=1)
    new.loc["row3", ["a", "c"]] = np.nan
    with pytest.raises(ValueError, match="data has a gap in 1 row: 'row3'"):
        evaluate(small, new, exported=True)
    assert_frame_equal(
        *(
            evaluate(small, new.dropna(), exported=x).pointwise[["prediction"]]
            for x in (True, False)
        )
    )
    found = evaluate(small, exported=True, folds=2, **QUIET)
    assert "those of 6 rows got their expected values" in " ".join(found.notes)
    assert np.isfinite(found.table).all(axis=None)
