"""How a table is written must change neither the prior on its predictions nor any ranking."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.inference.convergence import sampling_trouble
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.selection.references.draws import StoredDraws
from tests.fakes import fake_fit

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
FORMULAS = [
    "g + h + x",
    "x * g * b",
    "g * h + x * z",
    "g * h * x",
    "g + h + g:h + g:b + g:h:z",
    "g:h + x + I(x**2) + I(x**3)",
    "g / x + z",
    "g + h + x:g + x:h",
    "(x + I(x**2)) * g",
    "x + z + I(x * z) + poly(z, 3, raw=True) * h",
    "bs(x, df=4, lower_bound=LOW, upper_bound=HIGH) * z",
]


def table(rows=90, seed=0):
    rng = np.random.default_rng(seed)
    found = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "y"])
    for name, levels in {"g": 3, "h": 4, "b": 2}.items():
        found[name] = rng.choice(list("pqrs"[:levels]), rows)
    return found.assign(w=rng.integers(1, 4, rows))


def rewritten(data, seed):
    """With other labels in another order, and other units; also `x`'s bounds in those."""
    rng, data = np.random.default_rng(seed), data.copy()
    for name in "ghb":
        data[name] = data[name].map(dict(zip("pqrs", rng.permutation(list("ABCD")), strict=True)))
    scales, shifts = 10.0 ** rng.uniform(-3, 3, 2), rng.uniform(-200, 200, 2)
    data[["x", "z"]] = (data[["x", "z"]] + shifts) * scales
    return data, (np.array([-5, 5]) + shifts[0]) * scales[0]


def model_of(formula, data, bounds=(-5, 5), **options):
    formula = formula.replace("LOW", str(bounds[0])).replace("HIGH", str(bounds[1]))
    return pms.Model.from_formula(
        f"y ~ {formula}", data, weights="w", weight_type="frequency", **options
    )


def prior_columns(model, new):
    """What each of the prior's coefficients adds to each new row's prediction."""
    return (model.dataset.design.matrix(new) - model.units.centres) @ model.units.recipes


@pytest.mark.parametrize("formula", FORMULAS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_the_priors_columns_are_the_same_but_for_order_and_sign(formula, seed):
    data = table(120, seed)
    other, bounds = rewritten(data, seed)
    # One cell of g and h is empty in training, and its prediction must not change either.
    training = (np.arange(120) < 90) & ~((data.g == "p") & (data.h == "p"))
    ours = prior_columns(model_of(formula, data[training]), data)
    theirs = prior_columns(model_of(formula, other[training], bounds), other)
    assert ours.shape == theirs.shape
    gaps = np.minimum(*(np.abs(ours[:, :, None] + s * theirs[:, None]).max(0) for s in (1, -1)))
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-5


@pytest.mark.parametrize("formula", FORMULAS[:9])
def test_unpenalized_terms_have_the_same_prior_covariance(formula):
    data, found = table(200), []
    training = (data.g != "p") | (data.h != "p")
    for version in (data, rewritten(data, 3)[0]):
        terms = [term.name for term in model_of(formula, version).dataset.design.terms]
        columns = prior_columns(model_of(formula, version[training], unpenalized=terms), version)
        found.append(columns @ columns.T)
    assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize("formula", FORMULAS)
@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_the_ranking_is_the_same(formula, seed):
    data, rankings = table(seed=seed), []
    eta = np.random.default_rng(seed).normal(size=(1, 90))
    for version, bounds in ((data, (-5, 5)), rewritten(data, seed)):
        dataset = model_of(formula, version, bounds).dataset
        reference = pms.Reference.from_parts(
            dataset, StoredDraws(eta[..., None], {"sigma": np.ones(1)})
        )
        ranking = pms.select(reference, validate=None, **QUIET).ranking
        rankings.append(dataset.design.find(ranking, "ranking"))
    assert rankings[0] == rankings[1]


def test_a_fold_without_the_reference_level_treats_the_others_alike():
    data = table()
    fold = model_of("h + x", data).reweighted(data.w * (data.h != "p"))
    alone = model_of("h + x", data[data.h != "p"])
    assert_allclose(fold.problem.X, alone.problem.X, atol=1e-12)


def test_a_term_that_adds_nothing_to_its_parents_gets_0():
    data = table().assign(x=lambda rows: 1000 + (rows.x > 0))
    assert model_of("x + I(x**2)", data).sampled.tolist() == [True, False]
    with pytest.raises(ValueError, match=r"redundant or constant: 'I\(x \*\* 2\)'"):
        model_of("x + I(x**2)", data, prior=pms.Flat())


def test_a_flat_prior_takes_slopes_by_two_factors():
    assert model_of("x:g + x:h", table(), prior=pms.Flat()).problem.X.shape[1] == 3 + 3


@pytest.mark.sampling
@pytest.mark.parametrize("name", ["Aachen", "Zurich"])
def test_the_one_high_site_is_found_under_any_name(name):
    rng = np.random.default_rng(0)
    site = np.repeat([name, *(f"M{k}" for k in range(19))], 15)
    data = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcy")).assign(site=site)
    data["y"] += 2.0 * (site == name)
    fit = pms.Model.from_formula("y ~ .", data).fit("gibbs", draws=400, **QUIET)
    assert fit.predict(data)[:15].mean() == pytest.approx(data.y[:15].mean(), abs=0.25)
    assert pms.select(fit, **QUIET).submodel().terms == ["site"]
    assert fit.kappa["site[T.M7]" if name == "Aachen" else "site[T.Zurich]"] < 0.1


@pytest.mark.sampling
@pytest.mark.parametrize("unpenalized", [(), ["year", "I(year**2)"], ["year", "square"]])
def test_a_curve_far_from_the_origin_is_found(unpenalized):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": np.tile(np.arange(1990, 2025), 4)})
    data = data.assign(square=data.year**2, y=0.05 * (data.year - 2005) ** 2 + rng.normal(size=140))
    formula = "y ~ year + square" if "square" in unpenalized else "y ~ year + I(year**2)"
    fit = pms.Model.from_formula(formula, data, unpenalized=unpenalized).fit("gibbs", **QUIET)
    expected = smf.ols(formula, data).fit()
    assert_allclose((fit.params.to_numpy() - expected.params) / expected.bse, 0, atol=0.15)
    assert_allclose(fit.bse, expected.bse, rtol=0.07)


def test_convergence_is_judged_on_contrasts():
    fit = fake_fit(model_of("h + x", table()), draws=1000)
    assert not fit.diagnostics["trouble"]
    shares = np.r_[fit.design.parts[0].means, 0]
    shift = np.array([0, 5.0])[:, None, None] * np.sqrt(shares * (1 - shares))  # in one chain

    def trouble_after(move):
        draws = fit.posterior.parameters
        moved = (fit.posterior.by_chain(draws.slopes[..., 0]) + move).reshape(draws.slopes.shape)
        return sampling_trouble(replace(fit.posterior, parameters=replace(draws, slopes=moved)))

    assert not trouble_after(shift)
    assert "chains disagree" in trouble_after(shift * [1, 0, 0, 0, 0])[0]


def test_a_product_is_filled_as_an_interaction_is():
    data = table().assign(x=lambda rows: (rows.x + 300).mask(rows.index % 9 == 0))
    product, interaction = (
        model_of(f"x + z + {term}", data, missing="impute").dataset for term in ("I(x*z)", "x:z")
    )
    assert_allclose(product.X[::9], interaction.X[::9])
    weights = data.w * (data.x != data.x.max())
    assert_allclose(product.reweighted(weights).X, interaction.reweighted(weights).X)


def test_an_unpenalized_interaction_is_forced_with_its_parents():
    fit = fake_fit(model_of("x * z + g", table(), unpenalized="x:z"))
    assert pms.project(fit, []).forced == ("x", "z", "x:z")


def test_many_unpenalized_columns_keep_their_prior_in_the_fit_and_its_folds():
    X = np.random.default_rng(0).normal(size=(40, 25))
    model = pms.Model(X, X[:, 0] ** 2, unpenalized=[f"x{j}" for j in range(25)])
    assert_allclose(model.problem.X, (X - X.mean(axis=0)) / X.std(axis=0))
    few = pms.Model(X[:, :20], X[:, 0] ** 2, unpenalized=model.unpenalized[:20])
    fold = few.reweighted(np.arange(40) < 32).problem.X
    assert_allclose(fold.T @ fold / 32, np.eye(20), atol=1e-12)


def test_a_loaded_fit_keeps_the_columns_that_it_was_sampled_on(tmp_path, monkeypatch):
    fit = fake_fit(model_of("x * g + h", table(), unpenalized="h"))
    pms.save(fit, tmp_path / "fit.nc")
    monkeypatch.delattr(PriorColumns, "of")
    loaded = pickle.loads(pickle.dumps(pms.load(tmp_path / "fit.nc")))
    assert_allclose(loaded.posterior.parameters.slopes, fit.posterior.parameters.slopes)
    assert_allclose(loaded.draws, fit.draws)
