"""What every registered family must do, against SciPy and brute force."""

from typing import NamedTuple

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp

import pmshrink as pms
from pmshrink.families import FAMILIES, Observations
from tests.fakes import fake_fit
from tests.families.known import KNOWN, is_discrete, log_density, outcomes

pytestmark = pytest.mark.parametrize("name", [name for name in FAMILIES if name != "survival"])

ETA = np.array([-3.0, -0.2, 0.4, 2.0, 13.8])
OBS = Observations.of(np.array([0.0, 2, 1, 9, 1e6]), trials=np.array([1.0, 5, 1, 12, 1e6]))
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


def scipys(name, eta, trials=1, **named):
    return KNOWN[name].distribution(eta, trials, **KNOWN[name].parameters | named)


def test_the_density_is_scipys(name):
    family, named = FAMILIES[name], KNOWN[name].parameters
    assert [each.name for each in family.parameters] == list(named)
    expected = log_density(scipys(name, ETA, OBS.trials), OBS.y)
    assert_allclose(family.log_density(OBS, ETA, named), expected, rtol=1e-8)
    assert_allclose(family.mean(ETA), scipys(name, ETA).mean(), rtol=1e-8)
    assert_allclose(family.link(family.mean(ETA)), ETA)


def test_the_derivatives_are_the_finite_differences(name):
    family, named, step = FAMILIES[name], KNOWN[name].parameters, 1e-3
    y, chance = outcomes(scipys(name, ETA[:4]))
    obs = Observations(y, 1.0, 0.0, 1.0)
    low, mid, high = (family.log_density(obs, ETA[:4] + k * step, named) for k in (-1, 0, 1))
    slope, curvature = family.derivatives(obs, ETA[:4], named)
    assert_allclose(slope, (high - low) / (2 * step), rtol=1e-5, atol=1e-6)
    bend = (2 * mid - low - high) / step**2
    expected = (chance * bend).sum(axis=0)
    assert_allclose(family.information(obs, ETA[:4], named), expected, rtol=1e-4)
    wanted = bend if (bend > 0).all() else np.broadcast_to(expected, np.shape(curvature))
    assert_allclose(np.broadcast_to(curvature, wanted.shape), wanted, rtol=1e-4)


@pytest.mark.sampling
def test_pytensor_agrees_with_numpy(name):
    import pymc as pm
    import pytensor.tensor as pt

    family, values = FAMILIES[name], KNOWN[name].parameters
    eta, named = pt.as_tensor(ETA), {k: pt.as_tensor(np.float64(v)) for k, v in values.items()}
    expected = family.log_density(OBS, ETA, values)
    kernel = family.log_kernel(OBS, eta, named).eval(mode="FAST_COMPILE")
    assert_allclose(kernel + family.log_constant(OBS), expected, rtol=1e-8)
    with pm.Model(coords={"row": range(len(OBS))}) as model:
        family.observe(OBS, eta, named)
    logp = model.logp(sum=False)[0].eval(mode="FAST_COMPILE")
    assert_allclose(logp, expected, rtol=1e-8)
    for each in family.parameters:
        with pm.Model() as model:
            variable = each.add_prior(each.name, {"sigma_scale": 1.0})
        (graph,), (free,) = model.replace_rvs_by_values([variable]), model.value_vars
        found = graph.eval({free: each.unconstrained(values[each.name])}, mode="FAST_COMPILE")
        assert found == pytest.approx(values[each.name])


def test_samples_follow_the_density(name):
    rng, frozen = np.random.default_rng(0), scipys(name, 0.4, 3)
    y = FAMILIES[name].sample(np.full(100_000, 0.4), KNOWN[name].parameters, np.array(3.0), rng)
    uniform = frozen.cdf(y) - (frozen.pmf(y) * rng.random(len(y)) if is_discrete(frozen) else 0)
    assert stats.kstest(uniform, "uniform").pvalue > 0.001


class Study(NamedTuple):
    fit: pms.Fit
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray


def study(name, rows=30, draws=30):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(rows, 3)), rng.normal(0, 0.3, rows)
    weights = rng.integers(1, 3, rows)
    y = scipys(name, 0.3 + X @ [0.8, -0.5, 0.4] + offset).rvs(random_state=rng)
    model = pms.Model(X, y, family=name, weights=weights, offset=offset)
    return Study(fake_fit(model, draws=draws, chains=2, tau=0.5), X, y, weights, offset)


def kl_from(name, eta, named, weights):
    """The KL from the distribution at `eta` and `named`, as a function of another's."""
    y, chance = outcomes(truth := scipys(name, eta, **named))
    own = log_density(truth, y)

    def kl(other, **changed):
        gaps = own - log_density(scipys(name, other, **named | changed), y)
        return np.average((chance * gaps).sum(axis=0), weights=weights)

    return kl


def closest(name, data, columns, eta, named):
    """The coefficients that are nearest in KL, their linear predictor, and that KL."""
    Z = np.column_stack([np.ones(len(eta)), data.X[:, columns]])
    kl = kl_from(KNOWN[name].located_as or name, eta, named, data.weights)
    start = np.linalg.lstsq(Z, eta - data.offset)[0]
    found = minimize(lambda b: kl(Z @ b + data.offset), start, method="SLSQP", tol=1e-14)
    return found.x, Z @ found.x + data.offset, found.fun


@pytest.mark.parametrize("columns", [[], [0, 2]])
def test_a_projection_is_the_closest_by_brute_force(name, columns):
    data, kls = study(name, draws=1), []
    found = pms.project(data.fit, [f"x{j}" for j in columns])
    etas = data.fit.predict_draws(data.X, "link", offset=data.offset)
    for draw in range(2):
        eta, named = etas[draw].to_numpy(), data.fit.family_draws.iloc[draw].to_dict()
        coefficients, nearest, _ = closest(name, data, columns, eta, named)
        assert_allclose(found.draws.iloc[draw], coefficients, atol=1e-5)
        kl, projected = kl_from(name, eta, named, data.weights), dict(named)
        for first in list(named)[:1]:
            best = minimize_scalar(
                lambda log: kl(nearest, **{first: np.exp(log)}),  # noqa: B023
                np.log(named[first]) + np.array([-0.1, 0.1]),
            )
            projected[first] = np.exp(best.x)
        assert found.family_draws.iloc[draw].to_dict() == pytest.approx(projected, rel=1e-4)
        kls.append(kl(nearest, **(projected if KNOWN[name].kl_follows_dispersion else {})))
    assert found.kl == pytest.approx(np.mean(kls), rel=1e-4)


def test_the_full_model_projects_onto_itself(name):
    fit = study(name).fit
    found = pms.project(fit, ["x0", "x1", "x2"])
    assert 0 <= found.kl < 1e-13
    assert_frame_equal(found.draws, fit.draws, atol=1e-7)
    assert_frame_equal(found.family_draws, fit.family_draws, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_loo_is_a_plain_loop_over_the_rows(name):
    data, family = study(name, rows=12, draws=50), FAMILIES[name]
    found = pms.select(data.fit, max_size=1, clusters=1, validate="loo", exhaustive=True, **QUIET)

    def log_lik(model):
        eta = model.predict_draws(data.X, "link", offset=data.offset).to_numpy()
        named = {k: v.to_numpy() for k, v in model.family_draws.items()}
        return log_density(scipys(name, eta, **named), data.y[:, None])

    means = data.fit.predict_draws(data.X, offset=data.offset).to_numpy()
    by_term = [log_lik(pms.project(data.fit, terms)) for terms in (["x0"], ["x1"], ["x2"], [])]
    typical, expected = data.fit.family_draws.mean().to_dict(), []
    for row, own in enumerate(log_lik(data.fit)):
        log_weights = array_stats.psislw(own)[0]
        target = family.link(means @ np.exp(log_weights))
        best = np.argmin([closest(name, data, [j], target, typical)[2] for j in range(3)])
        expected.append([logsumexp(log_weights + by_term[at][row]) for at in (-1, best)])
    assert_allclose(found.pointwise.elpd.unstack(), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_results_load_as_they_were_saved(name, tmp_path):
    data = study(name)
    selection = pms.select(data.fit, validate="loo", **QUIET)
    for result in (data.fit, selection, selection.submodel(2)):
        pms.save(result, tmp_path / "result.nc")
        loaded = pms.load(tmp_path / "result.nc")
        assert str(loaded.summary()) == str(result.summary())
        if result is not selection:
            assert_frame_equal(loaded.family_draws, result.family_draws, check_exact=True)
            ours, theirs = (x.log_density(data.X, data.y, offset=0) for x in (loaded, result))
            assert ours.equals(theirs)


def test_a_reference_and_an_evaluation_take_it(name):
    data = study(name, rows=60)
    eta = data.fit.predict_draws(data.X, "link", offset=data.offset).T
    given = {"weights": data.weights, "offset": data.offset}
    reference = pms.Reference(
        data.X, data.y, eta, family=name, family_draws=data.fit.family_draws, **given
    )
    assert pms.project(reference, "x0").kl == pytest.approx(pms.project(data.fit, "x0").kl)
    table = pms.evaluate(data.fit, data.X, data.y, **given).table
    assert set(FAMILIES[name].metrics) < set(table.index)
    assert (table.lower < table.estimate).all() and (table.estimate < table.upper).all()
