import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmshrink import Horseshoe, Model, Reference, Ridge
from pmshrink.data import Dataset
from pmshrink.data.options import DataOptions, data_options
from pmshrink.inference.problem import Posterior
from pmshrink.results.draws import ParameterDraws


def table(rows=40):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": 50 + 10 * rng.normal(size=rows),
            "IL-6": rng.gamma(2, size=rows),
            "site": np.resize(["a", "b", "c"], rows),
            "y": 100 + 20 * rng.normal(size=rows),
        },
        index=[f"patient {row}" for row in range(rows)],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": Ridge}, "prior must be"),
        ({"prior": "horseshoe"}, "prior must be"),
        ({"prior": Horseshoe(5)}, "expected_nonzero.*which is 5"),
        ({"prior": Horseshoe(2), "unpenalized": "site"}, "expected_nonzero.*which is 2"),
        ({"unpenalized": ["agee"]}, "Did you mean 'age'"),
        ({"unpenalized_scale": 0}, "unpenalized_scale"),
        ({"sigma_scale": -1}, "sigma_scale"),
        ({"standardize": "yes"}, "standardize"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Model.from_formula("y ~ .", table(), **options)


@pytest.mark.parametrize("constructor", [Model, Model.from_formula, Reference, Reference.from_pymc])
def test_every_constructor_takes_the_data_options_with_the_same_defaults(constructor):
    shared = vars(DataOptions())
    taken = data_options(inspect.signature(constructor).parameters)
    defaults = {name: parameter.default for name, parameter in taken.items()}
    if constructor in (Reference, Reference.from_pymc):  # of complete rows, with one baseline
        lacking = "missing", "imputations", "unseen", "entry", "strata", "id"
        shared = {name: x for name, x in shared.items() if name not in lacking}
        shared["family"] = inspect.Parameter.empty
    if constructor == Model.from_formula:  # the formula has these
        shared = {name: x for name, x in shared.items() if name not in ("entry", "strata")}
    assert defaults == shared


@pytest.mark.parametrize("constructor", [Model.from_formula, Dataset.from_formula])
def test_a_misspelt_data_option_is_an_error(constructor):
    with pytest.raises(TypeError, match="'wieghts'"):
        constructor("y ~ .", table(), wieghts="age")


def test_a_factor_is_unpenalized_as_a_whole():
    model = Model.from_formula("y ~ .", table(), unpenalized="site")
    assert model.unpenalized == ("site",)
    assert model.penalized.tolist() == [True, True, False, False]


def test_a_formula_sees_the_callers_functions():
    def doubled(x):
        return 2 * x

    model = Model.from_formula("y ~ doubled(age)", table())
    np.testing.assert_allclose(model.dataset.X[:, 0], doubled(table().age))


@given(st.floats(-9, 9), st.floats(-9, 9), st.floats(-1e3, 1e3))
def test_units_do_not_reach_the_problem(column_power, outcome_power, shift):
    data, unit = table(), 10**outcome_power
    changed = data.assign(age=(data.age + shift) * 10**column_power, y=(data.y + shift) * unit)
    plain, other = (Model.from_formula("y ~ .", each).problem for each in (data, changed))
    np.testing.assert_allclose(other.X, plain.X, atol=1e-9)
    np.testing.assert_allclose(other.obs.y, plain.obs.y, atol=1e-9)
    assert (other.unpenalized_sd, other.sigma_scale) == (5, 1)
    assert other.log_jacobian == pytest.approx(plain.log_jacobian - 40 * np.log(unit), abs=1e-8)


def test_without_standardizing_only_the_shrinkage_prior_is_in_the_users_units():
    data = table()
    problem = Model.from_formula(
        "y ~ age + `IL-6`", data, unpenalized="age", standardize=False, sigma_scale=2
    ).problem
    np.testing.assert_allclose(problem.X.std(axis=0), [1, data["IL-6"].std(ddof=0)])
    np.testing.assert_allclose(problem.obs.y, data.y - data.y.mean())
    assert problem.unpenalized_sd == pytest.approx(5 * data.y.std(ddof=0))
    assert problem.sigma_scale == pytest.approx(2 * data.y.std(ddof=0))


@pytest.mark.parametrize("standardize", [True, False])
def test_user_units_give_the_same_standardized_residuals(standardize):
    data, rng = table().assign(fixed=3.0), np.random.default_rng(0)
    offset = rng.normal(size=40)
    model = Model.from_formula(
        "y ~ fixed + age + site", data, offset=offset, unpenalized="age", standardize=standardize
    )
    intercept, slopes = np.full((1, 1), 0.3), rng.normal(size=(1, 1, 4))
    draws = ParameterDraws(slopes.mT, {"Intercept": intercept, "sigma": np.array([0.7])})
    found = model.to_user_units(Posterior(draws, np.ones((1, 1, 3)), {}, {}))
    coefficients, sigma = found.coefficients()[0, :, 0], found.named["sigma"]
    assert coefficients[1] == 0
    np.testing.assert_allclose(
        (data.y - offset - coefficients[0] - model.dataset.X @ coefficients[1:]) / sigma,
        (model.problem.obs.y - 0.3 - model.problem.X @ slopes[0, 0]) / 0.7,
    )


def test_reweighting_equals_a_model_of_the_training_rows():
    data, held_out = table().assign(rare=np.arange(40) < 3), np.arange(40) < 10
    model = Model.from_formula("y ~ .", data, prior=Horseshoe(4.5))
    fold = model.reweighted(1.0 - held_out)
    alone = Model.from_formula("y ~ age + `IL-6` + site", data[~held_out])
    assert model.sampled.all() and fold.sampled.tolist() == [True] * 4 + [False]
    np.testing.assert_allclose(fold.problem.X, alone.problem.X)
    np.testing.assert_allclose(fold.problem.obs.y, alone.problem.obs.y)
    assert fold.prior.scale_mixture(4, 30).global_scale > 0


@pytest.mark.sampling
class TestPymcModel:
    def test_has_the_users_names_and_is_not_pickled(self):
        model = Model.from_formula("y ~ .", table(), unpenalized="age")
        size, built = len(pickle.dumps(model)), model.pymc_model
        assert built.coords["penalized_column"] == ("IL-6", "site[a]", "site[b]", "site[c]")
        assert built.coords["row"] == tuple(table().index)
        assert all("standardized" in variable.name for variable in built.free_RVs)
        assert len(pickle.dumps(model)) == size
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).problem.X, model.problem.X)

    @pytest.mark.parametrize("formula", ["y ~ .", "y ~ 1"])
    def test_prior_predictive_draws_with_weights(self, formula):
        import pymc as pm

        data = table().assign(y=np.arange(40) % 4).set_index("site", append=True)
        model = Model.from_formula(
            formula, data, trials=3, weights=np.arange(40) % 3, weight_type="frequency"
        )
        options = {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        drawn = pm.sample_prior_predictive(30, model=model.pymc_model, **options)
        y = drawn["prior_predictive"]["y"]
        assert y.sizes["row"] == 26 and set(np.unique(y)) == {0, 1, 2, 3}

    def test_pm_sample_agrees_with_least_squares(self):
        import pymc as pm

        data = table().assign(y=lambda rows: rows.y + 8 * rows.age)
        with Model.from_formula("y ~ age", data, prior=Ridge(tau=10)).pymc_model:
            idata = pm.sample(400, tune=300, chains=1, random_seed=0, progressbar=False)
        slope = idata["posterior"]["coefficients"].sel(coefficient="age")
        assert slope.mean() == pytest.approx(np.polyfit(data.age, data.y, 1)[0], abs=0.1)
        assert 15 < idata["posterior"]["sigma"].mean() < 27
