import numpy as np
import pytest

from pmshrink import R2D2, Horseshoe, Lasso, Model, RegularizedHorseshoe, Ridge
from pmshrink.inference.convergence import SamplingWarning
from pmshrink.inference.modes import checked, starting_modes
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.results.draws import ParameterDraws

rng = np.random.default_rng(0)
X, noise = rng.normal(size=(1000, 5)), rng.normal(size=1000)


def in_large_units(effect, unit=1e5, **options):
    return Model(X, unit * (effect * X[:, 0] + noise), standardize=False, **options)


def chain_means(model, method):
    settings = Settings(100, chains=2, seed=1, progress=False, n_jobs=1)
    return model.sample(method, settings, {"tune": 200}).reported()[..., 0].mean(axis=1)


@pytest.mark.parametrize("shape", [(1000, 5), (8, 3), (30, 5000)])
@pytest.mark.parametrize(
    "prior", [RegularizedHorseshoe(), Horseshoe(local_df=3), Ridge(), Lasso(), R2D2()]
)
def test_standardized_problems_keep_their_starts(shape, prior):
    columns = np.random.default_rng(1).normal(size=shape)
    for y in 1e6 * (columns[:, 0] + noise[: shape[0]]), np.arange(shape[0]) % 2:
        assert starting_modes(Model(columns, y, prior=prior).problem, 4) == []


@pytest.mark.sampling
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_chains_find_the_mode_that_dominates(method):
    slope = np.polyfit(X[:, 0], X[:, 0] + noise, 1)[0]
    for unit in 1e5, 1e8:
        found = chain_means(in_large_units(1, unit), method)
        np.testing.assert_allclose(found, unit * slope, rtol=0.03)
    assert np.abs(chain_means(in_large_units(0.15), method)).max() < 100
    assert sorted(chain_means(in_large_units(0.29), method) > 1e4) == [False, True]


@pytest.mark.sampling
def test_one_column_in_small_units_among_ordinary_ones():
    y = X[:, 0] + X[:, 1] + noise > 0
    plain, small = (Model(X * [unit, 1, 1, 1, 1], y, standardize=False) for unit in (1, 1e-5))
    expected = 1e5 * chain_means(plain, "gibbs")
    np.testing.assert_allclose(chain_means(small, "gibbs"), expected, rtol=0.1)


@pytest.mark.sampling
def test_a_close_call_is_never_silent():
    with pytest.raises(ValueError, match="chains=4"):
        in_large_units(0.29).fit("gibbs", chains=1, progress=False)
    with pytest.warns(SamplingWarning, match="disagree.*standardize=True"):
        in_large_units(0.29).fit("gibbs", draws=100, thin=1, seed=1, progress=False)


def test_chains_that_all_lose_the_effects_are_reported():
    problem, zeros = in_large_units(1).problem, np.zeros((2, 9, 5))
    posterior = Posterior(ParameterDraws(zeros.reshape(-1, 5, 1), {}), zeros, {}, {})
    assert "lost effects" in checked(posterior, problem, starting_modes(problem, 2)).trouble[0]


@pytest.mark.sampling
def test_advi_finds_the_effects_in_very_large_units():
    slope = np.polyfit(X[:, 0], X[:, 0] + noise, 1)[0]
    fit = in_large_units(1, 1e8).fit("advi", seed=1, progress=False, n_jobs=1)
    assert fit.params["x0"] == pytest.approx(1e8 * slope, rel=0.03)
