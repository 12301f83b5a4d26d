import numpy as np
import pytest
import statsmodels.api as sm

from pmshrink.families import FAMILIES, Observations
from pmshrink.families.newton import NewtonFit

rng = np.random.default_rng(0)
X = sm.add_constant(rng.normal(size=(60, 2)))
WEIGHTS, OFFSET = rng.integers(1, 4, 60).astype(float), rng.normal(size=60) / 2
COUNTS = rng.poisson(np.exp(X @ [1, 1, 0] + OFFSET))


def fitted(name, named, obs, columns=X, ridge=0.0):
    fit = NewtonFit(FAMILIES[name], obs, columns, np.full(columns.shape[1], ridge))
    for _ in range(40):
        fit.step(named)
    return fit


@pytest.mark.parametrize(
    ("name", "named", "y", "theirs"),
    [
        ("gaussian", {"sigma": 3.0}, COUNTS, sm.families.Gaussian()),
        ("binomial", {}, COUNTS > 2, sm.families.Binomial()),
        ("poisson", {}, COUNTS, sm.families.Poisson()),
        ("poisson", {}, COUNTS * 1e6, sm.families.Poisson()),  # the first full step overflows
        ("negative_binomial", {"phi": 2.0}, COUNTS, sm.families.NegativeBinomial(alpha=0.5)),
    ],
)
def test_the_maximum_and_the_influence_match_statsmodels(name, named, y, theirs):
    def exact(weights):
        return sm.GLM(1.0 * y, X, theirs, offset=OFFSET, var_weights=weights).fit(tol=1e-13).params

    fit = fitted(name, named, Observations.of(y, WEIGHTS, OFFSET))
    np.testing.assert_allclose(fit.coefficients, exact(WEIGHTS), atol=1e-6)
    nudge = 0.01 * (np.arange(60) == 7)
    moved = (exact(WEIGHTS + nudge) - exact(WEIGHTS - nudge)) / 0.02
    assert fit.influence(named, 1)[7] == pytest.approx(moved[1], rel=1e-3)


@pytest.mark.parametrize("sigma", [1.0, 1e-12])
def test_a_ridge_shares_an_effect_between_duplicated_columns(sigma):
    x = X[:, 1]
    fit = fitted("gaussian", {"sigma": sigma}, Observations.of(2 * x), X[:, [1, 1]], ridge=5.0)
    np.testing.assert_allclose(fit.coefficients, x @ x / (x @ x + 2.5 * sigma**2), rtol=1e-3)


def test_a_step_keeps_within_its_reach():
    fit = NewtonFit(FAMILIES["gaussian"], Observations.of(100.0 * COUNTS), X, np.zeros(3))
    full = fit.step({"sigma": 1.0}, reach=2)
    np.testing.assert_allclose(full, np.linalg.lstsq(X, 100.0 * COUNTS)[0])
    assert np.abs(X @ fit.coefficients).max() == pytest.approx(2)
