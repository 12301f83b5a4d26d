"""Sampled models of grades and classes, against statsmodels and the binomial family."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pmshrink as pms
from tests.fakes import simulated_table

pytestmark = pytest.mark.sampling
both = pytest.mark.parametrize("family", ["ordinal", "multinomial"])
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
METHODS = [("nuts", pms.Flat()), ("gibbs", pms.Ridge(tau=30)), ("fullrank_advi", pms.Flat())]


@pytest.mark.parametrize(("method", "prior"), METHODS)
def test_a_flat_prior_gives_ordered_model_s_answers(method, prior):
    table = simulated_table("ordinal", 800)
    fit = pms.Model(table[["a", "b", "c"]], table.y, prior=prior).fit(method, chains=2, **QUIET)
    theirs = OrderedModel(table.y, table[["a", "b", "c"]], distr="logit")
    found = theirs.fit(method="newton", disp=0)
    assert_allclose((fit.params - found.params[:3]) / found.bse[:3], 0, atol=0.15)
    assert_allclose(fit.bse, found.bse[:3], rtol=0.1)
    gaps = fit.cutpoints.mean() - theirs.transform_threshold_params(found.params)[1:-1]
    assert_allclose(gaps / fit.cutpoints.std(), 0, atol=0.15)


@pytest.mark.parametrize(("method", "prior"), METHODS)
def test_a_flat_prior_gives_mnlogit_s_answers(method, prior):
    table = simulated_table("multinomial", 800)
    X = table[["a", "b", "c"]]
    fit = pms.Model(X, table.y, family="multinomial", prior=prior).fit(method, chains=2, **QUIET)
    theirs = sm.MNLogit(table.y, sm.add_constant(X)).fit(disp=0)
    for at, label in enumerate(["lung", "skin"]):
        draws = (fit.draws[label] - fit.draws["bone"]).to_numpy()
        assert_allclose((draws.mean(0) - theirs.params[at]) / theirs.bse[at], 0, atol=0.2)
        assert_allclose(draws.std(0), theirs.bse[at], rtol=0.1)


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
@both
def test_two_levels_are_the_binomial_family(family, method):
    table = simulated_table("binomial", 80)
    theirs = {"prior": pms.Ridge(tau=0.4)} if family == "multinomial" else {}
    ours = {"prior": pms.Ridge(tau=0.4 / np.sqrt(2)), "unpenalized_scale": 5 / np.sqrt(2)}
    binary = pms.Model.from_formula("y ~ .", table, **theirs).fit(**QUIET)
    model = pms.Model.from_formula("y ~ .", table, family=family, **(ours if theirs else {}))
    fit = model.fit(method, **QUIET)
    assert_allclose(fit.predict(table)[1], binary.predict(table), atol=0.01)
    assert_allclose(
        (fit.effects().estimate.values - binary.params[1:]) / binary.bse[1:], 0, atol=0.1
    )
    found, expected = (pms.select(x, max_draws=None, **QUIET) for x in (fit, binary))
    assert found.ranking[:2] == expected.ranking[:2]
    assert_allclose(found.reference_scores["brier"], expected.reference_scores["brier"], rtol=0.01)


# Each pair compiles a model. Classes share a prior's scales in a way of its own, while grades
# reach every prior through the noise's SD alone.
@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("ordinal", pms.RegularizedHorseshoe()),
        ("multinomial", pms.RegularizedHorseshoe()),
        ("multinomial", pms.Lasso()),
        ("multinomial", pms.R2D2()),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_gibbs_and_nuts_agree_under_weights_whatever_the_levels_order(family, prior):
    table = simulated_table(family, 70).astype({"y": "category"})
    turned = table.assign(y=table.y.cat.reorder_categories(table.y.cat.categories[::-1]))
    options = {
        "family": family,
        "prior": prior,
        "weights": np.resize([0.4, 1.6], 70),
        "weight_type": "sampling",
        "unpenalized": "c",
    }
    gibbs = pms.Model.from_formula("y ~ .", table, **options).fit("gibbs", draws=3000, **QUIET)
    nuts = pms.Model.from_formula("y ~ .", turned, **options).fit("nuts", chains=2, **QUIET)
    found = gibbs.predict(table)
    assert_allclose(found, nuts.predict(table)[found.columns], atol=0.02)
    assert (gibbs.kappa - nuts.kappa).abs().max() < 0.06


@both
@pytest.mark.parametrize("weights", [None, np.resize([1, 2], 120)], ids=["plain", "weighted"])
def test_the_pymc_model_s_variables_give_its_likelihood(family, weights):
    import pymc as pm

    table = simulated_table(family)
    model = pms.Model.from_formula(
        "y ~ a + b", table, family=family, weights=weights, weight_type="frequency", unpenalized="b"
    )
    built, point = model.pymc_model, model.pymc_model.initial_point()
    point = {k: x + np.random.default_rng(0).normal(0, 0.3, x.shape) for k, x in point.items()}
    names = ["coefficients", "cutpoints" if family == "ordinal" else "Intercept"]
    outputs = [*built.replace_rvs_by_values([built[n] for n in names]), built.logp([built["y"]])]
    compiled = built.compile_fn(
        outputs, inputs=built.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    slopes, level, logp = compiled(point)
    eta, named = table[["a", "b"]].to_numpy() @ slopes, {"cutpoints": level}
    obs = model.dataset.obs
    eta = eta[:, None] if family == "ordinal" else eta + level
    assert logp == pytest.approx(obs.weights @ model.family.log_density(obs, eta, named))
    assert set(pm.draw(built["y"], random_seed=0, mode="FAST_COMPILE")) <= set(
        range(model.family.width)
    )


@both
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("validate", ["auto", "kfold"])
def test_a_level_of_one_row_gives_finite_scores(family, place, validate):
    table = simulated_table("gaussian", 60)
    y = np.delete(np.arange(4), place)[pd.qcut(table.pop("y"), 3, labels=False)]
    y[7] = place
    fit = pms.Model(table, y, family=family).fit(draws=500, **QUIET)
    selection = pms.select(fit, validate=validate, **QUIET)
    assert np.isfinite(selection.table.drop(columns="term")).all(axis=None)
    assert -12 < selection.pointwise.elpd.loc["row7"].min() < -2
    found = pms.evaluate(selection.submodel(1), **QUIET).table
    assert np.isfinite(found.loc[["elpd", "brier", "accuracy"]]).all(axis=None)


def test_signals_name_the_class_and_wide_classes_converge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 120))
    y = (2.5 * X[:, :3] + rng.gumbel(size=(90, 3))).argmax(axis=1)
    fit = pms.Model(X, np.array(["a", "b", "c"])[y], family="multinomial").fit(**QUIET)
    assert not fit.diagnostics["trouble"]
    found = fit.signals().set_index("term")
    assert (
        found["class"].to_dict() == {"x0": "a", "x1": "b", "x2": "c"} and (found.effect > 0).all()
    )
    assert pms.plot_signals(fit).has_data()
    assert set(pms.select(fit, validate=None, max_size=3, **QUIET).ranking) == {"x0", "x1", "x2"}


@both
def test_the_estimators_take_any_number_of_classes(family):
    table = simulated_table(family)
    y, options = table.pop("y"), {"draws": 500, "random_state": 1}
    classifier = pms.ShrinkageClassifier(**options).fit(table, y)
    assert classifier.fit_.family.name == family and list(classifier.classes_) == sorted(set(y))
    expected = classifier.fit_.predict(table)[classifier.classes_]
    assert_allclose(classifier.predict_proba(table), expected)
    assert list(classifier.predict(table)) == list(expected.idxmax(axis=1))
    assert classifier.coef_.shape == (1 if family == "ordinal" else 3, 4)
    selector = pms.ProjectionSelector(size=1, **options).fit(table, y)
    assert selector.fit_.family.name == family and list(selector.get_feature_names_out()) == ["a"]


def test_a_class_without_weight_gets_no_probability():
    table = simulated_table("multinomial")
    y = table.pop("y")
    classifier = pms.ShrinkageClassifier(draws=500, random_state=1).fit(table, y, 1 * (y != "lung"))
    assert_allclose(classifier.predict_proba(table)[:, 1], 0, atol=1e-300)


@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_many_grades_do_not_shrink_a_strong_slope():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    y = pd.qcut(5 * x[:, 0] + rng.logistic(size=200), 100, labels=False)
    theirs = OrderedModel(y, x, distr="logit")
    expected = theirs.fit(method="bfgs", maxiter=500, disp=0, skip_hessian=True).params[0]
    model = pms.Model(x, y, family="ordinal", prior=pms.Ridge(tau=100))
    # The cutpoints mix slowly under Gibbs. At this `thin` the slope's mean is good to 0.6%.
    for fit in model.fit("gibbs", thin=4, **QUIET), model.fit("nuts", chains=2, **QUIET):
        assert fit.params["x0"] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("order", [["low", "high"], ["a", "b"]])
def test_two_grades_have_the_coefficients_of_the_second_sorted_class(order):
    table, options = simulated_table("binomial"), {"draws": 500, "random_state": 1}
    X, y = table[["a"]], pd.Categorical.from_codes(table.y, order, ordered=True)
    expected = pms.ShrinkageClassifier(**options).fit(X, y)
    for estimator in (pms.ShrinkageClassifier(), pms.ProjectionSelector(size=1)):
        found = estimator.set_params(family="ordinal", **options).fit(X, y)
        assert list(found.classes_) == sorted(order)
        assert_allclose(np.ravel(found.coef_), expected.coef_[0], atol=0.06)
        assert_allclose(found.intercept_, expected.intercept_[0], atol=0.06)


@pytest.mark.parametrize(
    "labels",
    [pd.Categorical([*"zma"], [*"zma"]), pd.Categorical([2, 0, 1]), np.array([*"201"])],
    ids=["unsorted", "numbered", "digits"],
)
def test_the_selector_has_the_classifier_s_classes(labels):
    table, options = simulated_table("multinomial"), {"draws": 500, "random_state": 1}
    X, y = table[["a"]], labels[table.y.factorize()[0]]
    classifier = pms.ShrinkageClassifier(**options).fit(X, y)
    selector = pms.ProjectionSelector(size=1, **options).fit(X, y)
    assert list(selector.classes_) == list(classifier.classes_) == sorted(labels)
    assert_allclose(selector.coef_, classifier.coef_, atol=0.05)
    assert_allclose(selector.intercept_, classifier.intercept_, atol=0.05)
