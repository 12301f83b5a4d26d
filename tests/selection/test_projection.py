from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import pmshrink as pms
from pmshrink import _proj
from pmshrink.families.projectors.phi import PhiProjector
from pmshrink.selection import projection
from pmshrink.selection.solvers.base import ProjectionError
from tests.selection import plain
from tests.selection.cases import FAMILIES, names, projpred_case, select, simulate

each_family = pytest.mark.parametrize("family", FAMILIES)


def glm(case, draw, columns):
    families = sm.families
    family = {"gaussian": families.Gaussian, "binomial": families.Binomial}.get(
        case.family, families.Poisson
    )()
    if case.family == "negative_binomial":
        family = families.NegativeBinomial(alpha=1 / case.dispersion[draw])
    target, Z = plain.mean(case.family, case.eta[draw]), plain.with_intercept(case.X, columns)
    return sm.GLM(target, Z, family, offset=case.offset, var_weights=case.mass).fit(tol=1e-13)


@each_family
@pytest.mark.parametrize("extras", [False, True])
def test_each_draw_matches_statsmodels(family, extras):
    case = simulate(family, draws=8, extras=extras)
    case.X = case.X * [1, 1e4, 1, 1e-3, 1, 1] + [0, 0, 50, 0, 0, 0]
    found = pms.project(case.reference(), ["x3", "x1", "x2"]).draws
    assert list(found.columns) == ["Intercept", "x3", "x1", "x2"]
    assert_allclose(found, [glm(case, s, [3, 1, 2]).params for s in range(8)], 1e-6, 1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_kl_is_a_direct_sum_over_the_outcomes(family):
    case = simulate(family, draws=3, extras=True)
    submodel, counts = pms.project(case.reference(), ["x1"]), np.arange(3000)[:, None]
    sums = []
    for draw, beta in enumerate(submodel.draws.to_numpy()):
        phi = None if case.dispersion is None else case.dispersion[draw]
        truth, near = (
            plain.distribution(family, plain.mean(family, eta), phi, case.trials).logpmf(counts)
            for eta in (case.eta[draw], beta[0] + beta[1] * case.X[:, 1] + case.offset)
        )
        possible = np.isfinite(truth)
        each = np.exp(truth) * (np.where(possible, truth, 0) - np.where(possible, near, 0))
        sums.append(each.sum(axis=0) @ case.weights / case.mass.sum())
    assert_allclose(submodel.kl, np.mean(sums), rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
@pytest.mark.parametrize("columns", [[], [0, 2], range(6)])
def test_the_dispersion_is_projected_too(family, columns):
    case = simulate(family, rows=30, draws=3, extras=True)
    found = pms.project(case.reference(), names(columns)).dispersion
    assert_allclose(found, plain.project(case, columns, range(3))[2], rtol=1e-5)


@pytest.mark.parametrize("phi", [0.02, 1.0, 50.0, 1e7])
@pytest.mark.parametrize("level", [1e-3, 1.0, 1e6])
def test_phi_is_unchanged_where_the_means_are(phi, level):
    mu = level * np.array([[0.5, 1.0, 2.0]])
    found = PhiProjector(mu, {"phi": np.array([phi])}, np.full(3, 1 / 3)).project(mu)
    # What matters is the variance that phi implies.
    assert_allclose(1 + level / found, 1 + level / phi, rtol=1e-5)


def test_phi_at_counts_of_a_million_is_the_gamma_shape():
    """There a negative binomial is a gamma, whose projection SciPy finds by maximum likelihood."""
    mu = 1e6 * np.array([[0.4, 1.0, 1.6]])
    found = PhiProjector(mu, {"phi": np.array([5.0])}, np.full(3, 1 / 3)).project(
        np.full((1, 3), 1e6)
    )
    quantiles = stats.gamma.ppf((np.arange(20000) + 0.5) / 20000, 5, scale=mu.T / 5)
    assert_allclose(found, stats.gamma.fit(quantiles.ravel(), floc=0)[0], rtol=1e-3)


def test_projected_count_intervals_cover():
    case = simulate("negative_binomial", rows=600, draws=100, signal=1.4)
    submodel = pms.project(case.reference(offset=None), ["x1"])
    ends = submodel.predict_interval(case.X, seed=0)
    assert 0.93 < np.mean((ends["lower"] <= case.y) & (case.y <= ends["upper"])) < 0.99


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_zeros_millions_and_unequal_exposures(family):
    case = simulate(family, draws=4)
    exposure = np.log(np.geomspace(1, 5000, 60))
    case.offset, case.eta = exposure, 2.5 * case.eta + exposure
    case.y = np.random.default_rng(0).poisson(np.exp(case.eta[0])).astype(float)
    case.y[:3], case.y[-1], case.eta[:, -1] = 0, 1e6, np.log(1e6)
    submodel = pms.project(case.reference(), ["x0", "x2"])
    Z = plain.with_intercept(case.X, [0, 2])
    for draw, beta in enumerate(submodel.draws.to_numpy()):
        mu = np.exp(Z @ beta + exposure)
        phi = None if case.dispersion is None else case.dispersion[draw]
        factor, weight = plain.irls_weights(family, mu, phi)
        score = Z.T @ (factor * (np.exp(case.eta[draw]) - mu))
        assert_allclose(np.linalg.solve(Z.T * weight @ Z, score), 0, atol=1e-6)
    assert np.isfinite(submodel.log_density(case.X, case.y, offset=exposure)).all()


@pytest.mark.parametrize("name", ["heart", "diabetes", "bodyfat"])
def test_matches_projpred(shared, name):
    reference, expected = projpred_case(shared, name)
    submodel = pms.project(reference, expected["projection"]["terms"])
    draws = pd.concat([submodel.draws, submodel.dispersion], axis=1)
    for found, key in ((draws.mean(), "mean"), (draws.std(), "sd")):
        assert found.to_dict() == pytest.approx(expected["projection"][key], abs=1e-5)


@each_family
def test_a_weight_is_that_many_copies(family):
    case = simulate(family, draws=10, extras=True)
    case.weights[:5] = 0
    rows = np.repeat(np.arange(60), case.weights.astype(int))
    copies = case.fitted(
        **{name: getattr(case, name)[rows] for name in ("X", "y", "offset", "trials")},
        weights=np.ones(len(rows)),
    )
    copies.eta, copies.dispersion = case.eta[:, rows], case.dispersion
    weighted, expanded = (pms.project(c.reference(), ["x0", "x4"]) for c in (case, copies))
    assert_allclose(weighted.draws, expanded.draws, atol=1e-8)
    assert_allclose(weighted.kl, expanded.kl)


@each_family
def test_constant_and_duplicated_columns_get_coefficient_0(family):
    case = simulate(family, draws=5)
    X = np.column_stack([case.X, np.full(60, 0.1), 3 * case.X[:, 0] + 1])
    found = pms.project(case.reference(X), ["x6", "x0", "x7", "x1"]).draws
    expected = pms.project(case.reference(), ["x0", "x1"]).draws
    assert_allclose(found[expected.columns], expected, atol=1e-7)
    assert not found[["x6", "x7"]].to_numpy().any()


def test_forced_terms_come_first_and_do_not_count():
    reference = simulate("gaussian").reference(unpenalized=["x5"])
    submodel = pms.project(reference, ["x0", "x5"])
    assert (submodel.terms, list(submodel.params.index)) == (["x0"], ["Intercept", "x5", "x0"])
    assert list(pms.project(reference, "x0", forced=[]).params.index) == ["Intercept", "x0"]


def test_thinning_is_even():
    reference = simulate("binomial", draws=91).reference()
    every = pms.project(reference, ["x0"], max_draws=None).draws
    assert_allclose(pms.project(reference, ["x0"], max_draws=10).draws, every[::10])


@each_family
def test_blocks_and_threads_change_nothing(family, monkeypatch):
    reference = simulate(family, draws=70).reference()
    whole = select(reference, validate=None).submodel(3)
    monkeypatch.setattr(projection, "_CELLS_FOR_ONE", 1)
    parts = select(reference, validate=None, n_jobs=3).submodel(3)
    assert_allclose(parts.draws, whole.draws, atol=1e-7)
    assert_allclose(parts.kl, whole.kl)


def test_a_projection_that_does_not_converge_is_an_error(monkeypatch):
    kernel = _proj.project
    monkeypatch.setattr(_proj, "project", partial(kernel, max_iterations=1))
    with pytest.raises(
        ProjectionError, match=r"did not converge .*iteration limit.*near certainty"
    ):
        pms.project(simulate("binomial").reference(), ["x0"])


def test_a_misspelt_term_suggests_the_nearest():
    with pytest.raises(ValueError, match=r"terms names 'X1'.*'x1'"):
        pms.project(simulate("gaussian").reference(), ["X1"])
