import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import pmshrink as pms
from pmshrink.priors import PRIORS
from tests.fakes import fake_fit, simulated_fit, simulated_table
from tests.storage.comparing import assert_same, assert_same_estimates, assert_same_selection

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
pytestmark = pytest.mark.filterwarnings(
    "ignore::pmshrink.inference.convergence.SamplingWarning",
)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("gaussian", pms.Flat()),
        ("gaussian", pms.Ridge(tau=0.3)),
        ("binomial", pms.Lasso(global_scale=2)),
        ("binomial", pms.Horseshoe(expected_nonzero=2, local_df=3)),
        ("poisson", pms.RegularizedHorseshoe(global_scale=0.1, slab_df=7)),
        ("negative_binomial", pms.R2D2(mean_r2=0.3)),
    ],
    ids=repr,
)
def test_every_family_and_prior_comes_back_exactly(reloaded, family, prior):
    fit, table = simulated_fit(family, prior=prior)
    loaded = reloaded(fit)
    assert loaded.model.prior == prior
    assert_same_estimates(loaded, fit, table)
    assert_same(loaded.kappa, fit.kappa)


def test_a_messy_model_keeps_its_training_state_and_options(reloaded):
    table = simulated_table("binomial").rename(columns={"c": "größe/\0 (cm)"})
    table = table.assign(
        y=table.y.map({0: "well", 1: "ill"}),
        w=np.arange(120) % 4,
        days=np.linspace(1, 2, 120),
        same=3.0,
        clinic=list("uvwxyz") * 20,
    )
    table.loc[["row1", "row7"], "a"] = np.nan
    model = pms.Model.from_formula(
        "y ~ a * group + bs(b, df=4) + `größe/\0 (cm)` + same",
        table,
        event="ill",
        weights="w",
        weight_type="frequency",
        offset="log(days)",
        missing="impute",
        unseen="average",
        unpenalized="a",
        unpenalized_scale=2,
        sigma_scale=3,
        standardize=False,
    )
    fit = fake_fit(model)
    loaded = reloaded(fit, keep="clinic")
    assert_same_estimates(loaded, fit, table.assign(group="new", b=table.b + 30))
    assert str(loaded.summary()) == str(fit.summary())
    assert (loaded.settings, loaded.method) == (fit.settings, fit.method)
    assert (loaded.model.unpenalized_scale, loaded.model.sigma_scale) == (2, 3)
    ours, theirs = (x.model.reweighted(np.arange(90) % 3).problem for x in (loaded, fit))
    np.testing.assert_array_equal(ours.X, theirs.X)
    np.testing.assert_array_equal(ours.penalized, theirs.penalized)
    ours, theirs = (x.model.dataset.row_labels("clinic", "groups") for x in (loaded, fit))
    np.testing.assert_array_equal(ours, theirs)


def test_a_fit_of_arrays_without_penalized_columns(reloaded):
    X = np.random.default_rng(0).normal(size=(30, 3))
    fit = fake_fit(pms.Model(X[:, :2], X[:, 2], unpenalized=["x0", "x1"]))
    assert_same(reloaded(fit).predict(X[:, :2]), fit.predict(X[:, :2]))


def test_a_loaded_fit_selects_the_same(reloaded, fit):
    ours, theirs = (
        pms.select(x, validate="loo", max_size=2, **QUIET) for x in (reloaded(fit), fit)
    )
    assert_same_selection(ours, theirs, simulated_table("gaussian"))


def test_row_labels_still_match_the_users_series(reloaded):
    table = simulated_table("gaussian")
    table.index = pd.MultiIndex.from_product(
        [pd.period_range("2020", periods=60, freq="M"), [1, 2]]
    )
    dataset = reloaded(fake_fit(pms.Model.from_formula("y ~ a", table))).model.dataset
    pd.testing.assert_index_equal(dataset.index, table.index)
    assert dataset.row_labels(table.group, "groups").max() == 2


def test_a_methods_findings_come_back(reloaded, fit):
    elbo = pd.DataFrame({"run": [0, 1], "iteration": [5, 5], "elbo": [-3.5, np.nan]})
    found = {"k": np.float32(0.5), "runs": elbo, "converged": np.array([True, False]), "why": "x"}
    fit = fake_fit(fit.model, approximate=True, elbo=elbo, diagnostics=found, trouble=("Oh.",))
    loaded = reloaded(fit)
    assert_same(loaded.elbo, elbo)
    assert_same(loaded.diagnostics["runs"], elbo)
    assert loaded.diagnostics["converged"].tolist() == [True, False]
    assert [loaded.diagnostics[name] for name in ("k", "why", "trouble")] == [0.5, "x", ("Oh.",)]
    assert loaded.posterior.approximate


def test_arviz_reads_the_users_names_and_units(tmp_path, fit):
    import arviz as az

    pms.save(fit, tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        for group in ("posterior", "sample_stats", "observed_data"):
            for name, values in tree[group].data_vars.items():
                assert values.equals(fit.idata[group][name])
                assert values.dtype == fit.idata[group][name].dtype
        assert set(tree.posterior) == {"Intercept", "coefficients", "sigma", "tau_standardized"}
        mean = tree.posterior.coefficients.sel(coefficient="group[T.top]").mean()
        assert float(mean) == pytest.approx(fit.params["group[T.top]"])


def test_large_arrays_are_stored_once(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 101))
    pms.save(fake_fit(pms.Model(X[:, 1:], X[:, 0])), tmp_path / "fit.nc")
    table, draws_and_variances = 8 * 200 * 100, 2 * 8 * 500 * 100
    assert (tmp_path / "fit.nc").stat().st_size < table + draws_and_variances + 100_000


def test_a_prior_of_the_users_own_is_refused_though_it_borrows_a_name(tmp_path):
    @dataclass(frozen=True)
    class Ridge(PRIORS["Ridge"]):
        pass

    with pytest.raises(ValueError, match="prior Ridge can't be saved"):
        pms.save(simulated_fit(prior=Ridge())[0], tmp_path / "fit.nc")


def test_results_survive_pickle(reloaded, fit, submodel):
    table = simulated_table("gaussian")
    for result in (fit, reloaded(fit), submodel, reloaded(submodel)):
        assert_same_estimates(pickle.loads(pickle.dumps(result)), result, table)


@pytest.mark.sampling
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("gibbs", {"tune": 30, "thin": 1}),
        ("nuts", {"tune": np.int64(60)}),
        ("advi", {"max_iterations": 400}),
        ("fullrank_advi", {"max_iterations": 400}),
    ],
)
def test_every_methods_fit_summarizes_and_refits_the_same(reloaded, method, options):
    table = simulated_table("gaussian", rows=60)
    fit = pms.Model.from_formula("y ~ .", table).fit(method, draws=50, chains=2, **QUIET, **options)
    loaded = reloaded(fit)
    assert_same_estimates(loaded, fit, table)
    assert str(loaded.summary()) == str(fit.summary())
    assert repr(loaded.diagnostics) == repr(fit.diagnostics)
    ours, theirs = (pms.select(x, folds=2, max_size=2, **QUIET) for x in (loaded, fit))
    assert_same_selection(ours, theirs, table)
    assert_same_selection(reloaded(theirs), theirs, table)
