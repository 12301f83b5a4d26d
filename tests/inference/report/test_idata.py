import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pmshrink._base import memory
from pmshrink.model import Model
from tests.fakes import fake_fit, simulated_fit, simulated_table

NAMES = ["größe (cm)/2", "<b>&_%$", "chain"]


@pytest.fixture(scope="module")
def awkward():
    table = simulated_table("poisson", rows=30)
    X = table[["a", "b", "c"]].set_axis(NAMES, axis=1)
    return fake_fit(Model(X, table.y.rename("per/row"), family="poisson"), draws=100)


def test_variables_hold_the_fits_draws():
    fit, table = simulated_fit("gaussian", unpenalized=["a"])
    posterior = fit.idata.posterior
    scales = {"tau_standardized", "prior_sd_standardized"}
    assert set(posterior) == {"Intercept", "coefficients", "sigma", "kappa"} | scales
    np.testing.assert_array_equal(
        posterior["coefficients"].sel(coefficient="b").values.ravel(), fit.draws.b
    )
    np.testing.assert_array_equal(posterior["sigma"].values.ravel(), fit.dispersion)
    assert posterior["kappa"].mean(["chain", "draw"]).to_series().to_dict() == pytest.approx(
        fit.kappa.to_dict()
    )
    assert fit.idata.observed_data["y"].to_series().to_dict() == table.y.to_dict()


def test_scales_in_the_users_units_are_not_called_standardized():
    fit, _ = simulated_fit("binomial", standardize=False)
    assert {"tau", "prior_sd"} < set(fit.idata.posterior)


def test_pointwise_groups_agree_with_the_predictions():
    fit, table = simulated_fit("poisson")
    tree = fit.to_idata(log_likelihood=True, posterior_predictive=True, seed=1)
    density = np.exp(tree.log_likelihood["y"]).mean(["chain", "draw"])
    np.testing.assert_allclose(np.log(density), fit.log_density(table))
    replicated = tree.posterior_predictive["y"]
    assert replicated.dtype == tree.observed_data["y"].dtype == np.int64
    np.testing.assert_array_equal(
        replicated.values.reshape(500, -1).T, fit.predict_draws(table, "outcome", seed=1)
    )
    assert "log_likelihood" not in fit.idata


def test_arviz_summarizes_and_plots_with_the_users_names(awkward):
    labels = {f"coefficients[{name}]" for name in NAMES}
    assert labels < set(az.summary(awkward.idata).index)
    for plot in (az.plot_trace, az.plot_dist):
        figure = plot(awkward.idata, var_names=["coefficients"]).viz["figure"].item()
        figure.canvas.draw()
        assert all(name in ax.get_title() for name, ax in zip(NAMES, figure.axes, strict=False))
    az.plot_forest(awkward.idata, var_names=["coefficients"])
    az.plot_ppc_rootogram(awkward.to_idata(posterior_predictive=True, seed=0))
    plt.close("all")


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"é{i}" for i in range(12)]),
        pd.Index([7] * 12),
        pd.MultiIndex.from_product([["a", "b"], range(6)]),
        pd.date_range("2020", periods=12, tz="UTC"),
    ],
)
def test_it_survives_netcdf_whatever_the_index(index, tmp_path):
    table = simulated_table("gaussian", rows=12).set_axis(index).rename(columns={"a": NAMES[0]})
    tree = fake_fit(Model.from_formula("y ~ .", table), draws=10).idata
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as loaded:
        xr.testing.assert_equal(loaded, tree)


def test_pointwise_draws_that_cannot_fit_are_refused(awkward, monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 10_000)
    with pytest.raises(ValueError, match=r"200 draws for each of 30 observations.*loo\(\)"):
        awkward.to_idata(log_likelihood=True)
