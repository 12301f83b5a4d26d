import numpy as np
import pytest
from scipy import optimize, special, stats

from pmshrink import Model, RegularizedHorseshoe
from pmshrink.inference.parameterization import PARAMETERIZATIONS

pytestmark = pytest.mark.sampling

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial"]


def density_of(model, parameterization="blended"):
    from pmshrink.inference.density import Density

    return Density(model.problem, PARAMETERIZATIONS[parameterization])


def data(family, rows=30, columns=3):
    rng = np.random.default_rng(rows)
    X = 5 + rng.normal(size=(rows, columns)) * np.arange(1, columns + 1)
    y = rng.integers(0, 5, rows) + (family == "gaussian") * 10 * rng.normal(size=rows)
    extras = {
        "weights": rng.integers(1, 4, rows),
        "weight_type": "frequency",
        "offset": rng.normal(size=rows),
    }
    if family == "binomial":
        extras["trials"] = rng.integers(4, 9, rows)
    return X, y, extras


def half_t(value, df):
    """The log density of log(value)."""
    return np.sum(np.log(2 * value) + stats.t.logpdf(value, df))


@pytest.mark.parametrize("parameterization", ["non_centred", "blended"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_whole_density_matches_scipy(family, parameterization):
    X, y, extras = data(family)
    prior = RegularizedHorseshoe(0.5, global_df=2, local_df=3, slab_scale=1.5, slab_df=6)
    model = Model(X, y, family=family, prior=prior, unpenalized="x1", unpenalized_scale=2, **extras)
    density, rng = density_of(model, parameterization), np.random.default_rng(0)
    point = density.start(rng)
    free = {name: point[place] for name, place in density.places.items()}
    drawn = density.posterior(point[None, None], rng, stats={})
    standardized, user = drawn.parameters, model.to_user_units(drawn)
    eta = user.intercept.item() + X @ user.slopes[0, :, 0] + extras["offset"]
    weights, trials = extras["weights"], extras.get("trials", 1)
    n = np.sum(weights * trials)
    mean, expected = weights @ y / n, 0.0
    if family == "gaussian":
        noise = standardized.named["sigma"].item()
        rows, expected = stats.norm.logpdf(y, eta, user.named["sigma"]), half_t(noise, 3)
    elif family == "binomial":
        rows, noise = stats.binom.logpmf(y, trials, special.expit(eta)), (mean - mean**2) ** -0.5
    elif family == "poisson":
        rows, noise = stats.poisson.logpmf(y, np.exp(eta)), mean**-0.5
    else:
        phi = user.named["phi"].item()
        rows, noise = stats.nbinom.logpmf(y, phi, phi / (phi + np.exp(eta))), (1 / mean + 1 / phi)
        noise, expected = noise**0.5, stats.halfnorm.logpdf(phi**-0.5) - np.log(phi) / 2

    tau, slab = drawn.scales["tau"].item(), drawn.scales["slab"].item()
    local, beta = np.exp(free["beta_lambda"]), standardized.slopes[0, [0, 2], 0]
    variances = 1 / (slab**-2 + (tau * local) ** -2)
    np.testing.assert_allclose(drawn.variances[0, 0], variances)
    expected += (
        weights @ rows
        + stats.norm.logpdf(standardized.intercept.item(), model.problem.intercept_mean, 2)
        + stats.norm.logpdf(standardized.slopes[0, 1, 0], 0, 2)
        + stats.norm.logpdf(beta, 0, np.sqrt(variances)).sum()
        + np.log(beta / free["beta_z"]).sum()
        + half_t(tau / (0.5 / 1.5 * noise / np.sqrt(n)), 2)
        + half_t(local, 3)
        + stats.invgamma.logpdf((slab / 1.5) ** 2, 3, scale=3)
        + 2 * np.log(slab / 1.5)
    )
    value, gradient = density(point)
    assert value == pytest.approx(expected, rel=1e-10)
    numeric = optimize.approx_fprime(point, lambda x: density(x)[0], 1e-7)
    np.testing.assert_allclose(gradient, numeric, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_are_copies(family):
    X, y, extras = data(family)
    extras["weights"][:4] = [0, 1, 3, 0]
    copies = np.repeat(np.arange(len(y)), extras["weights"])
    others = {name: value[copies] for name, value in extras.items() if "weight" not in name}
    weighted = density_of(Model(X, y, family=family, **extras))
    copied = density_of(Model(X[copies], y[copies], family=family, **others))
    point = weighted.start(np.random.default_rng(0))
    np.testing.assert_allclose(np.hstack(weighted(point)), np.hstack(copied(point)), rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_users_model_is_the_samplers(family):
    X, y, extras = data(family)
    if family == "poisson":
        del extras["weights"]
    model = Model(X, y, family=family, unpenalized="x1", **extras)
    density, theirs = density_of(model), model.pymc_model
    rng = np.random.default_rng(0)
    point = density.start(rng)
    values = {}
    for variable in theirs.free_RVs:
        value = point[density.places[variable.name.replace("_standardized", "")]]
        values[theirs.rvs_to_values[variable].name] = value if variable.ndim else value[0]
    outputs = theirs.replace_rvs_by_values([theirs["Intercept"], theirs["coefficients"]])
    logp, *coefficients = theirs.compile_fn(
        [theirs.logp(), *outputs], inputs=theirs.value_vars, mode="FAST_COMPILE"
    )(values)
    assert logp == pytest.approx(density(point)[0], rel=1e-10)
    ours = model.to_user_units(density.posterior(point[None, None], rng, stats={}))
    np.testing.assert_allclose(np.hstack(coefficients), ours.coefficients()[0, :, 0])


def test_one_program_serves_every_shape_and_setting():
    programs = set()
    for rows, columns, unpenalized in [(30, 1, ()), (5, 40, "x3"), (200, 7, ["x0", "x6"])]:
        X, y, _ = data("gaussian", rows, columns)
        prior = RegularizedHorseshoe(columns / 3, slab_df=rows)
        density = density_of(Model(X, y, prior=prior, unpenalized=unpenalized))
        assert density.size == 4 + 2 * columns - len(
            density.problem.X.T[~density.problem.penalized]
        )
        assert np.isfinite(np.hstack(density(density.guess))).all()
        programs.add(density.program)
    assert len(programs) == 1


def test_a_gaussian_density_does_not_grow_with_the_rows():
    few, many = (density_of(Model(*data("gaussian", rows)[:2])) for rows in (20, 20_000))
    assert len(few.buffer) == len(many.buffer)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_error_in_the_compiled_graph_is_raised():
    density = density_of(Model(*data("gaussian")[:2]))
    density.layout[-1] -= 1  # so that two arrays' lengths disagree
    with pytest.raises(RuntimeError, match="log density failed"):
        density(density.guess)
