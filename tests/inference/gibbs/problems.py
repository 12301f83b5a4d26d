"""Small problems for the Gibbs sampler's tests."""

import numpy as np
from scipy.special import expit

from pmshrink.families import FAMILIES, Observations
from pmshrink.inference.convergence import ess_and_rhat
from pmshrink.inference.dense_blocks import dense_blocks
from pmshrink.inference.gibbs import method as gibbs
from pmshrink.inference.problem import Problem, Settings
from pmshrink.priors import RegularizedHorseshoe


def problem_of(X, y, family="gaussian", prior=None, unpenalized=(), **observed):
    obs, family = Observations.of(y, **observed), FAMILIES[family]
    penalized = ~np.isin(np.arange(X.shape[1]), unpenalized)
    return Problem(
        X=X - np.average(X, axis=0, weights=obs.mass),
        shrunk=dense_blocks(penalized, prior or RegularizedHorseshoe()),
        obs=obs,
        family=family,
        intercept_mean=family.null_intercept(obs),
        unpenalized_sd=2.0,
        sigma_scale=1.5,
        log_jacobian=-3.0,
    )


def simulated(rows, columns, family="gaussian", *, seed=0, **options):
    """The first two columns matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    eta = 0.5 + X[:, :2] @ [1.5, -1.0][:columns] + options.get("offset", 0)
    if family == "gaussian":
        return problem_of(X, eta + 0.7 * rng.normal(size=rows), **options)
    if FAMILIES[family].outcome_type.name == "counts":
        y = FAMILIES[family].sample(eta[:, None], {"phi": 2.0}, np.ones(rows), rng)
        return problem_of(X, y, family, **options)
    y = rng.binomial(np.asarray(options.get("trials", 1), int), expit(eta))
    return problem_of(X, y, family, **options)


def sample(problem, *, draws=1000, chains=4, seed=1, n_jobs=1, refit=False, **options):
    settings = Settings(draws, chains, seed, progress=False, n_jobs=n_jobs, refit=refit)
    return gibbs.sample(problem, settings, gibbs.Options(**options))


def mean_and_error(draws):
    """Of each variable in chains x draws x variables, with its Monte Carlo standard error."""
    return draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)) / np.sqrt(ess_and_rhat(draws)[0])


def slopes(posterior):
    return posterior.by_chain(posterior.parameters.slopes.squeeze(-1))


def named(posterior, name):
    values = posterior.parameters.named[name]
    return posterior.by_chain(
        values.squeeze(-1) if name in ("Intercept", "group_effects") else values
    )
