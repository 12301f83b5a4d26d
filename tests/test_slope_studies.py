"""Group slopes in the PyMC model, and under NUTS and ADVI."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.formula.api import mixedlm

import pmshrink as pms
from pmshrink.inference.density import Density
from pmshrink.inference.parameterization import PARAMETERIZATIONS
from tests.fakes import grouped_table

QUIET = {"seed": 1, "progress": False, "n_jobs": 1}


def uncompiled(model, outputs):
    """Make a function of a PyMC model's flat, unconstrained point, and give that point's size."""
    sizes = {
        model.rvs_to_values[rv].name: tuple(
            len(model.coords[dim]) for dim in model.named_vars_to_dims.get(rv.name, ())
        )
        for rv in model.free_RVs
    }
    function = model.compile_fn(
        model.replace_rvs_by_values(outputs),
        inputs=model.value_vars,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in sizes.values()])

    def at(point):
        parts = zip(sizes.items(), np.split(point, ends[:-1]), strict=True)
        return function({name: part.reshape(shape) for (name, shape), part in parts})

    return at, ends[-1]


@pytest.mark.parametrize("bar", ["|", "||"])
def test_the_density_matches_scipy(bar):
    table = grouped_table("poisson", rows=30, sites=3)
    # Such columns are their own standardized ones.
    table[["a", "b"]] = np.sqrt(30) * np.linalg.qr(stats.zscore(table[["a", "b"]].to_numpy()))[0]
    formula = f"y ~ a + b + (a + b {bar} site)"
    own = pms.Model.from_formula(formula, table, family="poisson", unpenalized_scale=2)
    model = own.pymc_model
    names = ["Intercept", "coefficients", "group_effects", "group_sd", "group_correlation"]
    parameters, size = uncompiled(model, [model[name] for name in names if name in model])
    point = np.random.default_rng(0).normal(0, 0.7, size)
    intercept, slopes, effects, sds, *correlations = parameters(point)

    matrix, expected = np.eye(3), 0.0
    if bar == "|":
        matrix[np.triu_indices(3, 1)] = matrix[np.tril_indices(3, -1)] = correlations[0]
        # The determinants of all 3 x 3 correlation matrices integrate to this.
        expected = np.log(np.linalg.det(matrix) / (3 * np.pi**2 / 16))
    lines, sites = effects.reshape(3, 3).T, pd.factorize(table.site, sort=True)[0]
    columns = table.assign(one=1)[["one", "a", "b"]].to_numpy()
    eta = np.sum(columns * (np.append(intercept, slopes) + lines[sites]), axis=1)
    jacobian = [
        (np.hstack(parameters(point + step)) - np.hstack(parameters(point - step))) / 2e-6
        for step in 1e-6 * np.eye(size)
    ]
    expected += (
        stats.poisson.logpmf(table.y, np.exp(eta)).sum()
        + stats.norm.logpdf(intercept, own.problem.intercept_mean, 2)
        + stats.norm.logpdf(slopes, 0, 2).sum()
        + stats.multivariate_normal.logpdf(lines, cov=matrix * np.outer(sds, sds)).sum()
        + np.sum(np.log(2) + stats.t.logpdf(sds, 3))
        + np.linalg.slogdet(jacobian)[1]
    )
    assert uncompiled(model, [model.logp()])[0](point)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.sampling
def test_each_class_has_its_own_lines_with_one_covariance():
    table = grouped_table("multinomial", rows=60, sites=4).eval("b = 50 + 10 * b")
    own = pms.Model.from_formula("y ~ b + (b | site)", table, family="multinomial")
    names = ["group_effects", "group_sd", "group_correlation"]
    model = own.pymc_model
    effects, sds, correlations = pm.draw(
        [model[name] for name in names], 300, random_seed=0, mode="FAST_COMPILE"
    )
    # A contrast of two classes has twice the covariance.
    lines = (effects[..., 0] - effects[..., 1]).reshape(300, 2, 4) / sds[..., None] / np.sqrt(2)
    rest = (lines[:, 1] - correlations * lines[:, 0]) / np.sqrt(1 - correlations**2)
    assert stats.kstest(np.append(lines[:, 0], rest), "norm").pvalue > 1e-3

    outputs = [model[name] for name in ("Intercept", "coefficients", "group_effects")]
    at, size = uncompiled(model, [*outputs, model.datalogp])
    intercept, slopes, effects, found = at(np.random.default_rng(0).normal(0, 0.5, size))
    sites, b = pd.factorize(table.site, sort=True)[0], table[["b"]].to_numpy()
    eta = intercept + effects[sites] + b * (slopes + effects[4 + sites])
    expected = special.log_softmax(eta, axis=1)[np.arange(60), own.dataset.obs.codes].sum()
    assert found == pytest.approx(expected)


@pytest.mark.sampling
def test_nuts_and_advi_agree_with_mixedlm():
    rng, site = np.random.default_rng(0), np.arange(720) % 60
    lines = rng.multivariate_normal([10, 0.5], [[4, -0.3], [-0.3, 0.09]], 60)[site]
    table = pd.DataFrame({"site": site, "dose": rng.uniform(0, 10, 720)})
    table["y"] = lines[:, 0] + lines[:, 1] * table.dose + rng.normal(size=720)
    theirs = mixedlm("y ~ dose", table, groups="site", re_formula="~dose").fit()
    model = pms.Model.from_formula("y ~ dose + (dose | site)", table)
    sds = np.sqrt(np.diag(theirs.cov_re))
    nuts = model.fit("nuts", chains=2, tune=400, draws=1000, **QUIET)
    for fit, slack in (nuts, 1), (model.fit("fullrank_advi", **QUIET), 2):
        assert (abs(fit.params - theirs.fe_params) < 0.15 * slack * theirs.bse_fe).all()
        assert_allclose(fit.bse, theirs.bse_fe, rtol=0.1 * slack)
        assert_allclose(fit.group_sd.mean(), sds, rtol=0.05 * slack)
        correlation = theirs.cov_re.iloc[0, 1] / sds.prod()
        assert fit.group_correlation.mean().item() == pytest.approx(correlation, abs=0.06 * slack)
    own = [effects["dose"] for effects in theirs.random_effects.values()]
    assert_allclose(nuts.group_effects["dose | site"].mean(), own, atol=0.02)

    # The user's model is the sampler's, and reports in the same units.
    density, users = Density(model.problem, PARAMETERIZATIONS["blended"]), model.pymc_model
    point, names = density.start(rng), ["group_effects", "group_sd", "group_correlation"]
    places = [density.places[rv.name.replace("_standardized", "")] for rv in users.free_RVs]
    at, _ = uncompiled(users, [users.logp(), *(users[name] for name in names)])
    logp, *found = at(np.hstack([point[place] for place in places]))
    assert logp == pytest.approx(density(point)[0], rel=1e-10)
    ours = model.to_user_units(density.posterior(point[None, None], rng, stats={})).named
    assert_allclose(np.hstack(found), np.hstack([ours[name].ravel() for name in names]))


def lines_table(seed, groups=12, rows=480):
    rng, site = np.random.default_rng(seed), np.arange(rows) % groups
    table = pd.DataFrame({"site": site, "x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    intercepts, slopes = rng.normal([0, 0.5], size=(groups, 2))[site].T
    table["y"] = intercepts + slopes * table.x + table.z / 2 + rng.normal(size=rows)
    return table, table.assign(x=table.x.mask(rng.random(rows) < 0.3))


def short_fit(table, **options):
    model = pms.Model.from_formula("y ~ x + z + (x | site)", table, **options)
    return model.fit(chains=1, draws=200, tune=100, **QUIET)


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_imputation_keeps_most_of_the_spread_of_the_slopes():
    ratios = []
    for whole, gappy in map(lines_table, range(3)):
        fits = short_fit(whole), short_fit(gappy, missing="multiple", imputations=4)
        assert fits[1].params["x"] == pytest.approx(fits[0].params["x"], abs=0.15)
        ratios.append(fits[1].group_sd["x | site"].mean() / fits[0].group_sd["x | site"].mean())
    # Imputing from one line for all groups keeps three quarters.
    assert 0.86 < np.mean(ratios) < 1.05


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
def test_after_imputation_a_gap_s_variance_adds_to_the_group_s():
    whole, gappy = lines_table(0)
    fit = short_fit(gappy.assign(z=whole.z.mask(gappy.x.isna())), missing="multiple", imputations=8)
    for site, name in (3, "x"), (99, "x"), (99, "z"):
        row = pd.DataFrame({"site": [site], "x": 0.0, "z": 0.0})
        each = row.loc[[0] * len(whole)].assign(**{name: whole[name].to_numpy()})
        expected = fit.predict_draws(each, "link").to_numpy().std()
        found = fit.predict_draws(row.assign(**{name: np.nan}), "link").to_numpy().std()
        assert found == pytest.approx(expected, rel=0.08), (site, name)

    selection = pms.select(fit, folds=2, groups="site", **QUIET)
    assert selection.submodel(0).forced == ("x",) and np.isfinite(selection.table.elpd).all()
