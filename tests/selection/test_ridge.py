"""Projections under a ridge, against their objective written out in full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from pmshrink._base.workers import worker_threads
from pmshrink.families import FAMILIES
from pmshrink.selection.projection import project_path
from pmshrink.selection.space import TermSpace
from tests.fakes import grouped_fit, simulated_fit


def projected(fit, path, ridge, forced=()):
    draws, space = fit.as_reference().draws, TermSpace(fit.model.dataset, forced)
    with worker_threads(1) as workers:
        which, sizes = np.arange(len(draws)), range(len(path) + 1)
        return project_path(space, draws, which, path, sizes, workers, ridge=ridge)[-1]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_ridge_projection_minimizes_the_kl_plus_the_penalty(family):
    fit = simulated_fit(family)[0]
    dataset, draw = fit.model.dataset, fit.parameters.take(slice(1))
    found = projected(fit, (0, 1), 70, forced=[2])
    X, eta = dataset.X[:, found.columns], draw.eta(dataset.X, dataset.obs).ravel()
    weight = draw.named["sigma"][0] ** -2 if family == "gaussian" else None

    def kl(beta):
        gap = beta[0] + X @ beta[1:] - eta
        each = weight * gap**2 / 2 if family == "gaussian" else np.exp(eta) * (np.expm1(gap) - gap)
        return each.mean()

    def total(beta):
        effects = (beta[1:] * X.std(axis=0))[1:]  # the forced column comes first
        return kl(beta) + 70 / len(X) * effects @ effects / 2

    def unscaled(values):
        slopes = values[1:] / X.std(axis=0)
        return np.append(values[0] - slopes @ X.mean(axis=0), slopes)

    best = unscaled(minimize(lambda x: total(unscaled(x)), np.zeros(4), jac="3-point", tol=1e-10).x)
    assert_allclose(found.parameters.coefficients()[0, :, 0], best, rtol=1e-4, atol=1e-5)
    expected = np.log1p(2 * kl(best)) / 2 if family == "gaussian" else kl(best)
    assert found.kl[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("make", [simulated_fit, grouped_fit])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_weak_ridge_changes_nothing_and_a_strong_one_leaves_no_terms(family, make):
    fit = make(family)[0]
    for ridge, path in (1e-9, (1, 0)), (1e11, ()):
        found, expected = projected(fit, (1, 0), ridge), projected(fit, path, 0)
        assert_allclose(found.kl, expected.kl, atol=1e-6)
        slopes = expected.parameters.slopes if path else 0
        assert_allclose(found.parameters.slopes, slopes, atol=1e-5)
