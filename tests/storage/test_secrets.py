"""Files and pickles are searched, as bytes, for what they must not hold."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pmshrink as pms
from tests.fakes import fake_fit, simulated_table
from tests.storage.make_fixtures import folder_of

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
PEOPLE = [f"SECRET person {i}" if i < 40 else f"patient number {i}" for i in range(120)]
INDEXES = {
    "text": pd.Index(PEOPLE),
    "categorical": pd.CategoricalIndex(PEOPLE),
    "multi": pd.MultiIndex.from_arrays([PEOPLE, np.arange(120) % 2]),
    "multi of categoricals": pd.MultiIndex.from_arrays([pd.Categorical(PEOPLE), range(120)]),
    "arrow": pd.Index(pd.array(PEOPLE, pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())))),
}
SALARIES = np.random.default_rng(5).normal(size=120)


def fit_of_a_slice(index=INDEXES["text"]):
    """The first 40 rows are filtered out, and the formula leaves out some columns."""
    table = simulated_table("gaussian").drop(columns="c").set_axis(index)
    table["group"] = pd.Categorical([*PEOPLE[:40], *table.group[40:]])
    table["clinic"] = pd.Categorical([*PEOPLE[:40], *np.resize(["Ayr", "Bath", "Cork"], 80)])
    table["SECRET_salary"], table["SECRET_empty"] = SALARIES, np.nan
    table["SECRET_name"] = [f"SECRET surname {i}" for i in range(120)]
    table.attrs["source"] = "SECRET registry"
    formula = "y ~ . - clinic - SECRET_salary - SECRET_name"
    return fake_fit(pms.Model.from_formula(formula, table[40:]), draws=100), table[40:]


def holds(contents, numbers):
    # joblib and pickle keep an array's numbers as they are in memory.
    return any(number.tobytes() in contents for number in np.asarray(numbers, float).flat)


def as_bytes(result, tmp_path):
    pms.save(result, tmp_path / "result.nc")
    joblib.dump(result, tmp_path / "result.joblib")
    files = [(tmp_path / name).read_bytes() for name in ("result.nc", "result.joblib")]
    return [*files, pickle.dumps(result), pickle.dumps(pms.load(tmp_path / "result.nc"))]


@pytest.mark.parametrize("index", INDEXES)
def test_no_result_holds_unused_columns_or_the_labels_of_other_rows(index, tmp_path):
    fit, table = fit_of_a_slice(INDEXES[index])
    assert holds(pickle.dumps(fit.model), SALARIES)  # the search finds them where they are
    selection = pms.select(fit, validate="loo", max_size=3, clusters=2, **QUIET)
    for result in (fit, selection, selection.submodel(3)):
        for contents in as_bytes(result, tmp_path):
            assert b"SECRET" not in contents
            assert b"clinic" not in contents
            assert not holds(contents, SALARIES)
            assert holds(contents, table[["a", "b"]]) == (result is fit)
            assert holds(contents, table.y) == (result in (fit, selection))
            assert (b"patient number" in contents) == (result in (fit, selection))
    assert "SECRET_empty" in str(fit.summary())


@pytest.mark.parametrize("index", INDEXES)
def test_an_evaluation_of_new_rows_holds_no_labels_of_other_rows(index):
    fit, table = fit_of_a_slice(INDEXES[index])
    contents = pickle.dumps(pms.evaluate(fit, table.assign(a=table.a + 1)))
    assert b"patient number" in contents
    assert b"SECRET" not in contents


def test_a_column_is_kept_only_by_name(reloaded, tmp_path):
    fit, table = fit_of_a_slice()
    loaded = reloaded(fit, keep=["clinic"])
    assert b"SECRET" not in (tmp_path / "result.nc").read_bytes()
    np.testing.assert_array_equal(
        loaded.model.dataset.row_labels("clinic", "groups"), pd.factorize(table.clinic)[0]
    )
    for without in (reloaded(fit), reloaded(loaded), pickle.loads(pickle.dumps(fit))):
        with pytest.raises(ValueError, match=r"keep=\['clinic'\], or pass the column's values"):
            pms.select(without, groups="clinic", **QUIET)
        assert without.model.dataset.row_labels(table.clinic, "groups").max() == 2


def test_a_wrong_keep_is_refused_before_anything_is_written(tmp_path, submodel):
    with pytest.raises(ValueError, match=r"keep names 'clinc'.*Did you mean 'clinic'"):
        pms.save(fit_of_a_slice()[0], tmp_path / "fit.nc", keep=["clinc"])
    with pytest.raises(ValueError, match="keep is for a Fit"):
        pms.save(submodel, tmp_path / "submodel.nc", keep="a")
    assert not list(tmp_path.iterdir())


def test_a_format_1_fit_has_its_extra_columns_until_it_is_saved_again(reloaded):
    fit = pms.load(folder_of(1) / "nuts_counts" / "fit.nc")
    assert fit.model.dataset.row_labels("h", "groups").max() == 1
    assert reloaded(fit).model.dataset.names == ("x", "z", "g", "days", "count")


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_loses_nothing(copier):
    fit, table = fit_of_a_slice()
    pd.testing.assert_frame_equal(copier(fit).model.dataset.table, table)
    selection = pms.select(fit, validate=None, max_size=1, **QUIET)
    for submodel in (copier(selection).submodel(1), copier(selection.submodel(1))):
        pd.testing.assert_frame_equal(submodel.origin.reference.dataset.table, table)
    assert (copier(fit).model is fit.model) == (copier is copy.copy)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.inference.convergence.SamplingWarning")
def test_a_pickled_fit_refits_the_same_in_other_processes():
    model = fit_of_a_slice()[0].model
    fit = model.fit("gibbs", draws=50, chains=1, tune=30, thin=1, **QUIET)
    here = pms.select(fit, folds=2, max_size=2, **QUIET)
    with joblib.parallel_config("loky", n_jobs=2):
        away = pms.select(pickle.loads(pickle.dumps(fit)), folds=2, max_size=2, seed=1, n_jobs=2)
    pd.testing.assert_frame_equal(away.table, here.table)


def test_a_pickled_evaluation_holds_no_predictors():
    fit, table = fit_of_a_slice()
    contents = pickle.dumps(pms.evaluate(fit, table, seed=1))
    assert b"SECRET" not in contents
    assert not holds(contents, table[["a", "b", "SECRET_salary"]])
    assert holds(contents, table.y)
