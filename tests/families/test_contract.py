"""What every registered family must do, against SciPy and brute force."""

from dataclasses import replace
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
from pmshrink.validation.metrics import metrics_of
from tests.fakes import fake_fit
from tests.families.known import (
    CUTS,
    END,
    KNOWN,
    Chances,
    chance_of_exactly,
    family_of,
    log_density,
    observed,
    outcomes,
    status_of,
)

pytestmark = pytest.mark.parametrize("name", FAMILIES)

ETA = np.array([-3.0, -0.2, 0.4, 2.0, 13.8])
COUNTS, TRIALS = np.array([0.0, 2, 1, 9, 1e6]), np.array([1.0, 5, 1, 12, 1e6])
TIMES = np.array([0.1, CUTS[0], 0.5, END, 1.2])
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


@pytest.fixture(autouse=True)
def known_cuts(monkeypatch):
    monkeypatch.setattr("pmshrink.families.survival.cuts_for", lambda sets: np.array(CUTS))


def scipys(name, eta, trials=1, **named):
    eta = family_of(name).axis.dropped(eta)
    return KNOWN[name].distribution(eta, trials, **KNOWN[name].parameters | named)


def examples(name):
    """The family, with some outcomes and linear predictors in its form."""
    family = family_of(name)
    if KNOWN[name].is_censored:  # at a larger eta the risk rounds to 1
        return family, observed(name, TIMES, None), ETA[:, None] / 6
    y = COUNTS + 0.01 * KNOWN[name].is_positive
    obs = Observations.of(y % family.width) if family.classes else observed(name, y, TRIALS)
    return family, obs, np.outer(ETA, [0.5, -0.3, -0.2] if family.axis.labels else [1])


def test_the_density_is_scipys(name):
    (family, obs, eta), named = examples(name), KNOWN[name].parameters
    assert [each.name for each in family.parameters] == list(named)
    expected = log_density(scipys(name, eta, obs.trials), obs.as_given["y"])
    assert_allclose(family.log_density(obs, eta, named), expected, rtol=1e-8)
    assert_allclose(family.prediction(eta, named), scipys(name, eta).mean(), rtol=1e-8)
    assert_allclose(family.axis.centred(family.link(family.mean(eta))), eta)


def test_the_derivatives_are_the_finite_differences(name):
    (family, _, eta), named, step = examples(name), KNOWN[name].parameters, 1e-3
    y, chance = outcomes(scipys(name, eta := eta[:4]))
    obs, eta, informations = observed(name, y, np.ones(1)), eta[None], []
    slopes, curvatures = family.derivatives(obs, eta, named)
    for at, move in enumerate(step * np.eye(family.predictors)):
        low, mid, high = (family.log_density(obs, eta + k * move, named) for k in (-1, 0, 1))
        assert_allclose(slopes[..., at], (high - low) / (2 * step), rtol=1e-5, atol=1e-6)
        bend = (2 * mid - low - high) / step**2
        informations.append((chance * bend).sum(axis=0))
        wanted = bend if (bend > 0).all() else np.broadcast_to(informations[-1], bend.shape)
        assert_allclose(np.broadcast_to(curvatures[..., at], wanted.shape), wanted, rtol=1e-4)
    information = (chance * family.information(obs, eta[0], named)).sum(axis=0)
    assert_allclose(information, np.mean(informations, 0), rtol=1e-4)


@pytest.mark.sampling
def test_pytensor_agrees_with_numpy(name):
    import pymc as pm
    import pytensor.tensor as pt

    (family, obs, at), values = examples(name), KNOWN[name].parameters
    eta, named = (
        pt.as_tensor(family.axis.dropped(at)),
        {k: pt.as_tensor(np.float64(v)) for k, v in values.items()},
    )
    expected = family.log_density(obs, at, values)
    tensors, data = replace(obs, y=pt.as_tensor(obs.y)), family.graph_data(obs)
    given = named | {key: pt.as_tensor(x) for key, (x, _) in data.items()}
    kernel = family.log_kernel(tensors, eta, given).eval(mode="FAST_COMPILE")
    assert_allclose(kernel + family.log_constant(obs), expected, rtol=1e-8)
    for weights in (1, 2):
        with pm.Model(coords={"row": range(len(obs))}) as model:
            family.observe(obs.reweighted(weights * obs.weights), eta, named)
        logp = model.logp(sum=False)[0].eval(mode="FAST_COMPILE")
        assert_allclose(logp, weights * expected, rtol=1e-8)
    for each in family.parameters:
        with pm.Model(coords={dim: range(len(x)) for x, dim in data.values() if dim}) as model:
            given = {"sigma_scale": 1.0} | {key: x for key, (x, _) in data.items()}
            variable = each.add_prior(each.name, given)
        (graph,), (free,) = model.replace_rvs_by_values([variable]), model.value_vars
        found = graph.eval({free: each.unconstrained(values[each.name])}, mode="FAST_COMPILE")
        assert found == pytest.approx(values[each.name])


def test_samples_follow_the_density(name):
    (family, _, eta), rng = examples(name), np.random.default_rng(0)
    frozen, eta = scipys(name, eta[2], 3), eta[np.full(100_000, 2)]
    y = family.sample(eta, KNOWN[name].parameters, np.array(3.0), rng)
    uniform = frozen.cdf(y) - chance_of_exactly(frozen, y) * rng.random(len(y))
    assert stats.kstest(uniform, "uniform").pvalue > 0.001


class Study(NamedTuple):
    fit: pms.Fit
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    #: None for a family that takes none.
    offset: np.ndarray | None

    def eta(self, coefficients, columns=(0, 1, 2)):
        linear = np.column_stack([np.ones(len(self.X)), self.X[:, list(columns)]]) @ coefficients
        return linear if self.offset is None else linear + self.offset[:, None]

    def drawn(self, model):
        """The linear predictor, as rows x draws x predictors."""
        frame = model.predict_draws(self.X, "link", offset=self.offset)
        shape = getattr(frame.columns, "levshape", (1, -1))
        return frame.to_numpy().reshape(len(frame), *shape).swapaxes(1, -1)


def study(name, rows=30, draws=30):
    rng, family = np.random.default_rng(0), family_of(name)
    X, offset = rng.normal(size=(rows, 3)), rng.normal(0, 0.3, rows)
    data = Study(
        None,
        X,
        None,
        rng.integers(1, 3, rows),
        offset if "offset" in family.outcome_type.options else None,
    )
    truth = np.array([0.3, 0.8, -0.5, 0.4])
    truth = np.column_stack([truth, truth[::-1], 0 * truth])[:, : family.predictors]
    y = scipys(name, data.eta(truth)).rvs(random_state=rng)
    y[: len(family.classes)] = family.classes  # so that each has a row
    y[-1] = END if KNOWN[name].is_censored else y[-1]  # so that the study lasts until then
    given = {"weights": data.weights, "weight_type": "frequency", "offset": data.offset}
    model = pms.Model(X, y, family=name, **given, **status_of(name, y))
    return data._replace(fit=fake_fit(model, draws=draws, chains=2, tau=0.5), y=y)


def kl_from(truth, name, named, weights, mixing=None):
    """The KL from the distribution `truth`, as a function of another's `eta` and parameters.

    With `mixing`, it is the mean KL from the draws along `truth`'s last axis, by those weights.
    """
    y, chance = outcomes(truth)
    own = chance * log_density(truth, y)
    if mixing is not None:
        y, chance, own = y[..., 0], chance @ mixing, own @ mixing

    def kl(other, **changed):
        gaps = own - chance * log_density(scipys(name, other, **named | changed), y)
        return np.average(gaps.sum(axis=0), weights=weights)

    return kl


def closest(name, data, columns, truth, named, mixing=None):
    """The coefficients that are nearest in KL, any vector parameter beside them, and that KL."""
    kl = kl_from(truth, KNOWN[name].located_as or name, named, data.weights, mixing)
    shape = 1 + len(columns), data.fit.family.predictors
    size = sum(len(x) for x in named.values() if np.ndim(x))
    centre = np.average(data.X[:, columns], 0, data.weights)

    def unpacked(x):
        coefficients = x[size:].reshape(shape).copy()
        if "cutpoints" in named:
            coefficients[0] = 0
            return coefficients, {"cutpoints": np.cumsum([x[0], *np.exp(x[1:size])])}
        if "log_baseline_hazard" in named:  # it is the average row's
            coefficients[0] = -centre @ coefficients[1:]
            return coefficients, {"log_baseline_hazard": x[:size]}
        return data.fit.family.axis.centred(coefficients), {}

    def loss(x):
        coefficients, own = unpacked(x)
        return kl(data.eta(coefficients, columns), **own)

    found = minimize(loss, np.zeros(size + np.prod(shape)), method="SLSQP", tol=1e-15)
    return *unpacked(found.x), found.fun


@pytest.mark.parametrize("columns", [[], [0, 2]])
def test_a_projection_is_the_closest_by_brute_force(name, columns):
    data, kls = study(name, draws=1), []
    found = pms.project(data.fit, [f"x{j}" for j in columns])
    for draw, eta in enumerate(data.drawn(data.fit).swapaxes(0, 1)):
        named = {key: x[draw] for key, x in data.fit.parameters.of_family.items()}
        located = scipys(KNOWN[name].located_as or name, eta, **named)
        coefficients, vector, _ = closest(name, data, columns, located, named)
        assert_allclose(found.parameters.coefficients()[draw], coefficients, atol=1e-5)
        kl = kl_from(scipys(name, eta, **named), name, named, data.weights)
        nearest, projected = data.eta(coefficients, columns), named | vector
        for first in list(found.parameters.single_numbers)[:1]:
            best = minimize_scalar(
                lambda log: kl(nearest, **{first: np.exp(log)}),  # noqa: B023
                np.log(named[first]) + np.array([-0.1, 0.1]),
            )
            projected[first] = np.exp(best.x)
        for key, values in found.parameters.of_family.items():
            assert_allclose(values[draw], projected[key], rtol=0 if vector else 1e-4, atol=1e-5)
        kls.append(kl(nearest, **(projected if KNOWN[name].kl_follows_dispersion else {})))
    assert found.kl == pytest.approx(np.mean(kls), rel=1e-4)


def test_the_full_model_projects_onto_itself(name):
    fit = study(name).fit
    found = pms.project(fit, ["x0", "x1", "x2"])
    assert 0 <= found.kl < 1e-13
    assert_frame_equal(found.draws, fit.draws, atol=1e-7)
    # A relative error is that of the hazard, not of its logarithm.
    natural = np.exp if KNOWN[name].is_censored else np.positive
    assert_frame_equal(natural(found.family_draws), natural(fit.family_draws), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_loo_is_a_plain_loop_over_the_rows(name):
    data = study(name, rows=12, draws=50)
    family, located_as = data.fit.family, KNOWN[name].located_as or name
    found = pms.select(data.fit, max_size=1, clusters=1, validate="loo", exhaustive=True, **QUIET)

    def by_draw(model):
        return scipys(name, data.drawn(model), **model.parameters.of_family)

    def log_lik(model):
        return log_density(by_draw(model), data.y[:, None])

    def target(weights):
        """What the search aims at: the mean prediction, or for times the mixture of the draws."""
        if KNOWN[name].is_censored:
            return drawn, typical, weights
        mean = np.tensordot(drawn.mean().reshape(12, 100, -1), weights, (1, 0))
        if family.classes:
            return Chances(mean), typical
        return scipys(located_as, family.link(mean), **typical), typical

    drawn = by_draw(data.fit)
    by_term = [log_lik(pms.project(data.fit, terms)) for terms in (["x0"], ["x1"], ["x2"], [])]
    typical, expected = {k: x.mean(axis=0) for k, x in data.fit.parameters.of_family.items()}, []
    for row, own in enumerate(log_lik(data.fit)):
        log_weights = array_stats.psislw(own)[0]
        aim = target(np.exp(log_weights))
        best = np.argmin([closest(name, data, [j], *aim)[2] for j in range(3)])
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
            ours, theirs = (
                x.log_density(data.X, data.y, offset=data.offset, **status_of(name, data.y))
                for x in (loaded, result)
            )
            assert ours.equals(theirs)


def test_a_reference_and_an_evaluation_take_it(name):
    data = study(name, rows=60)
    eta = data.fit.family.axis.dropped(data.drawn(data.fit).swapaxes(0, 1))
    given = {"weights": data.weights, "weight_type": "frequency", "offset": data.offset}
    given |= status_of(name, data.y)
    cuts = CUTS if KNOWN[name].is_censored else None
    reference = pms.Reference(
        data.X, data.y, eta, family=name, cuts=cuts, family_draws=data.fit.family_draws, **given
    )
    assert pms.project(reference, "x0").kl == pytest.approx(pms.project(data.fit, "x0").kl)
    table = pms.evaluate(data.fit, data.X, data.y, **given).table
    assert set(metrics_of(data.fit.family)) < set(table.index)
    assert (table.lower < table.estimate).all() and (table.estimate < table.upper).all()
