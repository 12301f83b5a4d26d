import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pmshrink as pms
from tests.fakes import fake_fit, simulated_table
from tests.selection.test_sizes import falling_short, swamped
from tests.storage.comparing import assert_same_selection

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


@pytest.fixture(scope="module")
def table():
    table = simulated_table("binomial")
    days = pd.date_range("2024-03-01", periods=60, tz="Europe/Oslo")
    return table.set_axis(pd.MultiIndex.from_product([days, ["am", "pm"]], names=["day", None]))


@pytest.fixture(scope="module")
def selection(table):
    fit = fake_fit(pms.Model.from_formula("y ~ .", table, unpenalized="c"))
    return pms.select(fit, validate="loo", max_draws=100, clusters=3, **QUIET)


def test_a_validated_selection_comes_back_exactly(reloaded, selection, table):
    assert_same_selection(reloaded(selection), selection, table)


def test_a_selection_survives_pickle(selection, table):
    assert_same_selection(pickle.loads(pickle.dumps(selection)), selection, table)


@pytest.mark.parametrize("max_size", [0, 2])
def test_an_unvalidated_selection_stays_so(reloaded, fit, max_size):
    selection = pms.select(fit, validate=None, max_size=max_size, **QUIET)
    loaded = reloaded(selection)
    assert_same_selection(loaded, selection, simulated_table("gaussian"))
    with pytest.raises(ValueError, match="not validated"):
        loaded.suggest_size()


def test_the_size_rule_survives_saving(reloaded):
    assert reloaded(pms.select(swamped().reference(), **QUIET)).suggest_size() == 2
    selection = pms.select(falling_short().reference(), **QUIET)
    assert str(reloaded(selection).summary()) == str(selection.summary())
    with pytest.warns(UserWarning, match="No size up to 4"):
        assert reloaded(selection).submodel().size == 2
    with pytest.raises(ValueError, match="Raise max_size"):
        reloaded(pms.select(falling_short().reference(), max_size=1, **QUIET)).submodel()


def test_a_loaded_selection_plots_the_same_lines(reloaded, selection):
    loaded = reloaded(selection)
    for plot in (pms.plot_path, pms.plot_performance):
        ours, theirs = (np.ravel(plot(x))[0] for x in (loaded, selection))
        assert len(ours.lines) == len(theirs.lines) > 0
        for one, other in zip(ours.lines, theirs.lines, strict=True):
            np.testing.assert_array_equal(one.get_xydata(), other.get_xydata())
    plt.close("all")


def test_the_posterior_group_is_the_suggested_submodel(tmp_path, selection):
    pms.save(selection, tmp_path / "selection.nc")
    with xr.open_datatree(tmp_path / "selection.nc") as tree:
        assert tree.posterior.attrs["submodel_size"] == selection.suggest_size()
        assert tree.posterior.coefficients.equals(selection.submodel().idata.posterior.coefficients)


def test_it_holds_outcomes_but_no_predictors(tmp_path, fit):
    table = simulated_table("gaussian")
    pms.save(pms.select(fit, validate="loo", max_size=2, **QUIET), tmp_path / "selection.nc")
    contents = (tmp_path / "selection.nc").read_bytes()
    assert all(value.tobytes() in contents for value in table.y.to_numpy())
    assert not any(value.tobytes() in contents for value in table[["a", "b"]].to_numpy().flat)
