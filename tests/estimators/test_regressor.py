import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pmshrink as pms
from tests.fakes import simulated_table

TABLE = simulated_table("gaussian")
X, y = TABLE.drop(columns="y"), TABLE.y


def regressor(**options):
    short = {"draws": 100, "chains": 1, "fit_options": {"tune": 100}, "random_state": 0}
    return pms.ShrinkageRegressor(**{"method": "gibbs", **short, **options})


@pytest.mark.sampling
def test_it_is_the_models_own_fit():
    options = {"prior": pms.Lasso(), "unpenalized_scale": 2, "sigma_scale": 3, "standardize": False}
    fitted = regressor(unpenalized=[2, "group"], **options).fit(X, y)
    model = pms.Model(X, y, unpenalized=["c", "group"], **options)
    fit = model.fit("gibbs", draws=100, chains=1, tune=100, seed=0, progress=False)
    pd.testing.assert_series_equal(fitted.fit_.params, fit.params, check_exact=True)
    assert [fitted.intercept_, *fitted.coef_[:3]] == list(fit.params[:4])
    np.testing.assert_array_equal(fitted.predict(X), fit.predict(X))


@pytest.mark.sampling
def test_weights_are_copies_of_rows():
    copies = np.where(y > y.median(), 4, np.arange(len(y)) % 2)
    fitted = regressor(prior=pms.Ridge(tau=10), draws=1500).fit(X, y, sample_weight=copies)
    ols = smf.ols("y ~ a + b + c + group", TABLE.loc[TABLE.index.repeat(copies)]).fit()
    names = fitted.fit_.params.index[1:]
    np.testing.assert_allclose(((fitted.fit_.params - ols.params) / ols.bse)[names], 0, atol=0.15)
    np.testing.assert_allclose(fitted.fit_.bse[names], ols.bse[names], rtol=0.1)


@pytest.mark.sampling
def test_an_offset_column_is_no_predictor():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"days": rng.uniform(1, 30, 200), "a": rng.normal(size=200)})
    counts = rng.poisson(table.days * np.exp(0.5 * table.a))
    fitted = regressor(family="poisson", offset="log(days)", method="auto").fit(table, counts)
    glm = smf.poisson("n ~ a", table.assign(n=counts), exposure=table.days).fit(disp=0)
    np.testing.assert_allclose(fitted.coef_, [0, glm.params["a"]], atol=0.01)
    np.testing.assert_allclose(fitted.predict(table), glm.predict(), rtol=0.03)


@pytest.mark.sampling
def test_a_grid_search_over_priors_in_a_pipeline():
    coding = make_column_transformer((OneHotEncoder(), ["group"]), remainder="passthrough")
    priors = [pms.Ridge(tau=1e-3), pms.Horseshoe()]
    grid = {"shrinkageregressor__prior": priors}
    search = GridSearchCV(make_pipeline(coding, regressor()), grid, cv=2, error_score="raise")
    assert search.fit(X, y).best_params_ == {"shrinkageregressor__prior": priors[1]}
    assert search.best_score_ > 0.7


@pytest.mark.sampling
def test_every_kind_of_table_gives_the_same_fit():
    expected = regressor().fit(X, y).predict(X)
    tables = [
        pl.DataFrame(X.to_dict("list")),
        X.to_numpy(),
        X.to_numpy().tolist(),
        X.astype({"group": "category"}),
        X.set_axis([3, 2, 1, 0], axis=1).reset_index(drop=True),
    ]
    for table in tables:
        np.testing.assert_allclose(regressor().fit(table, y).predict(table), expected)


@pytest.mark.sampling
def test_gaps_are_imputed_and_an_empty_column_keeps_its_place():
    gappy = np.column_stack([np.full(len(y), np.nan), X.a, X.b])
    gappy[::9, 1] = np.nan
    fitted = regressor(missing="impute").fit(gappy, y)
    assert fitted.coef_[0] == 0
    filled = np.nan_to_num(gappy, nan=np.nanmean(gappy[:, 1]))
    np.testing.assert_allclose(fitted.predict(gappy), filled @ fitted.coef_ + fitted.intercept_)


@pytest.mark.sampling
@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_repeats_and_moves_on(source):
    estimator = regressor(random_state=source(1))
    first, second = (estimator.fit(X, y).coef_ for _ in range(2))
    assert (first != second).all()
    np.testing.assert_array_equal(regressor(random_state=source(1)).fit(X, y).coef_, first)


@pytest.mark.sampling
def test_a_failed_fit_leaves_nothing_of_an_earlier_one():
    estimator = regressor().fit(X, y)
    with pytest.raises(ValueError, match="constant"):
        estimator.fit(X, 0 * y)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomial"}, "family must be one of"),
        ({"offset": np.ones(120)}, "offset must name a column"),
        ({"unpenalized": [4]}, "unpenalized holds 4, but X has 4 columns"),
        ({"unpenalized": "gruop"}, "Did you mean 'group'"),
        ({"fit_options": {"tunes": 1}}, "no option 'tunes'"),
        ({"fit_options": {"draws": 1}}, "fit_options can't hold 'draws'"),
        ({"fit_options": 100}, "fit_options must be a dict"),
        ({"random_state": "1"}, "random_state must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        regressor(**options).fit(X, y)
