"""Fits without sampling: independent draws from a normal approximation to the posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink.fit import Fit
from pmshrink.inference.block_guess import guess_blocks
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.model import Model
from pmshrink.results.draws import ParameterDraws

GRADES, CLASSES = ["none", "mild", "marked", "severe"], ["lung", "bone", "skin"]


def fake_fit(model, *, draws=250, chains=2, seed=0, tau=1.0, jitter=0.05, method="nuts", **fields):
    """A `Fit` of any family, under Normal(0, tau) priors whatever the model's own prior.

    `tau` is on the standardized scale: a number, one per penalized column, or `np.inf` for a
    flat prior. The dispersion, `tau` and the variances vary by the share `jitter`. With
    `jitter=0`, a Gaussian model's draws are from its exact posterior given `sigma`. `fields`
    replace those of the `Posterior`, such as `approximate=True`.
    """
    posterior = fake_posterior(model.problem, (chains, draws), seed, tau, jitter)
    if model.problem.levels:
        posterior = _with_groups(model.problem, posterior, seed)
    settings = Settings(draws=draws, chains=chains, seed=seed, progress=False, n_jobs=1)
    return Fit(model, replace(posterior, **fields), method=method, settings=settings, options={})


def fake_posterior(problem, shape, seed, tau, jitter):
    if problem.family.predictors > 1:
        return _fake_classes(problem, shape, seed, tau, jitter)
    rng = np.random.default_rng(seed)
    obs, family = problem.obs, problem.family
    Z = np.column_stack([np.ones(len(obs)), problem.X])
    sd = np.full(Z.shape[1], float(problem.unpenalized_sd))
    sd[1:][problem.penalized] = tau
    centre = np.r_[problem.intercept_mean, np.zeros(Z.shape[1] - 1)]

    mode = centre.copy()
    named = family.guessed(2.0) | {p.name: 1.0 for p in family.parameters if p.in_outcome_units}
    for _ in range(25):
        eta = (Z @ mode + obs.offset)[:, None]
        information = obs.mass * family.information(obs, eta, named)
        score = obs.weights * family.derivatives(obs, eta, named)[0][:, 0]
        precision = Z.T @ (information[:, None] * Z) + np.diag(sd**-2)
        step = np.linalg.solve(precision, Z.T @ score - (mode - centre) / sd**2)
        mode += step
        if "sigma" in named:
            residual = np.sqrt(np.average((obs.y - Z @ mode) ** 2, weights=obs.weights))
            named["sigma"] = max(residual, 0.1)
        if np.abs(step).max() < 1e-10:
            break

    root = np.linalg.inv(np.linalg.cholesky(precision))
    beta = mode + rng.standard_normal((*shape, len(mode))) @ root

    def about_one():
        return np.exp(jitter * rng.standard_normal(shape))

    def jittered(value):
        if np.ndim(value):
            moved = value + jitter * rng.standard_normal((*shape, len(value)))
            return np.sort(moved) if family.is_ordered else moved
        return value * about_one()

    named = {name: jittered(value) for name, value in named.items()}
    factor, prior_sd = about_one(), sd[1:][problem.penalized]
    shrinks = np.isfinite(prior_sd).any()
    by_row = {name: x[:, :, None] for name, x in named.items()}
    log_lik = family.log_density(obs, (beta @ Z.T + obs.offset)[..., None], by_row)
    return Posterior(
        parameters=ParameterDraws.of(
            beta.reshape(-1, len(mode), 1),
            {k: x.reshape(-1, *x.shape[2:]) for k, x in named.items()},
        ),
        contrasts=problem.contrasts,
        variances=(factor[..., None] * prior_sd) ** 2,
        scales={"tau": factor * np.median(prior_sd)} if shrinks else {},
        stats={
            "lp": log_lik @ obs.weights + problem.log_jacobian,
            "diverging": np.zeros(shape, bool),
        },
    )


def _with_groups(problem, posterior, seed):
    """Effects of about the right size, which ignore the coefficients."""
    rng, guess, draws = np.random.default_rng(seed), guess_blocks(problem)[0], posterior.parameters
    noise = rng.normal(size=(len(draws), *guess.effects.shape)) / np.sqrt(
        guess.information + guess.sds**-2
    )
    effects = problem.family.axis.centred((guess.effects + noise).mT)
    sds = guess.sds[guess.block.starts[:-1]]
    sds = sds * np.exp(0.2 * rng.normal(size=(len(draws), len(sds))))
    named = {**draws.named, "group_effects": effects, "group_sd": sds}
    if guess.block.pairs:  # small enough for any matrix of them to be positive definite
        correlations = rng.uniform(0.2, 0.6, (len(draws), len(guess.block.pairs)))
        named["group_correlation"] = correlations
    return replace(posterior, parameters=replace(draws, named=named))


def _fake_classes(problem, shape, seed, tau, jitter):
    """Each class against the rest."""
    each = [
        fake_posterior(own, shape, [seed, k], tau, jitter)
        for k, own in enumerate(problem.by_predictor())
    ]
    coefficients = np.dstack([own.parameters.coefficients() for own in each])
    coefficients -= coefficients.mean(axis=2, keepdims=True)
    return replace(each[0], parameters=ParameterDraws.of(coefficients, {}))


def simulated_table(family, rows=120, seed=0):
    """Columns `a`, `b` (in large units), `c` (noise), a factor `group` and the outcome `y`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.normal(500, 100, rows),
            "c": rng.normal(size=rows),
            "group": rng.choice(["low", "mid", "top"], rows),
        },
        index=[f"row{i}" for i in range(rows)],
    )
    eta = 0.5 + 0.8 * table.a - 0.005 * (table.b - 500) + 0.6 * (table.group == "top")
    return _with_outcome(table, family, eta, rng)


def _with_outcome(table, family, eta, rng):
    rows = len(table)
    if family == "survival":
        event, censoring = rng.weibull(1.5, rows) * np.exp(-eta / 1.5), rng.uniform(0, 2, rows)
        return table.assign(y=np.minimum(event, censoring), died=1 * (event < censoring))
    outcomes = {
        "gaussian": lambda: 40 + 10 * eta + rng.normal(0, 5, rows),
        "student_t": lambda: 40 + 10 * eta + 5 * rng.standard_t(3, rows),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
        "gamma": lambda: 100 * np.exp(eta) * rng.gamma(2, 0.5, rows),
        "ordinal": lambda: pd.cut(
            eta + rng.logistic(size=rows), [-np.inf, -0.5, 0.7, 2, np.inf], labels=GRADES
        ),
        "multinomial": lambda: np.array(CLASSES)[
            (np.column_stack([eta, -table.a, 0 * eta]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
        ],
    }
    return table.assign(y=outcomes[family]())


def outcome_of(family):
    """The left side of a formula for `simulated_table(family)`."""
    return "Surv(y, died)" if family == "survival" else "y"


def simulated_fit(family="gaussian", **options):
    """A fake fit to `simulated_table(family)`, and that table. `options` go to the model."""
    table = simulated_table(family)
    model = Model.from_formula(f"{outcome_of(family)} ~ .", table, family=family, **options)
    return fake_fit(model), table


def grouped_table(family, rows=120, sites=8, raters=5, sd=1.0, seed=0):
    """Rows in `site`s of two `ward`s each, crossed with `rater`s. `size` is the site's own."""
    rng = np.random.default_rng(seed)
    site, rater = rng.permutation(rows) % sites, rng.permutation(rows) % raters
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    table["size"] = rng.normal(size=sites)[site]
    levels = sd * rng.normal(size=sites)[site] + sd / 2 * rng.normal(size=raters)[rater]
    eta = 0.8 * table.a - 0.5 * table.b + 0.5 * table["size"] + levels
    labels = {
        "site": [f"s{s:03}" for s in site],
        "ward": rng.integers(2, size=rows),
        "rater": rater,
    }
    return _with_outcome(table.assign(**labels), family, eta, rng)


def grouped_model(family, groups="(1 | site)", table=None, **options):
    table = grouped_table(family) if table is None else table
    formula = f"{outcome_of(family)} ~ a + b + c + size + {groups}"
    return Model.from_formula(formula, table, family=family, **options)


def grouped_fit(family, groups="(1 | site)", draws=100, **shape):
    """A fake fit to `grouped_table`, and that table."""
    table = grouped_table(family, **shape)
    return fake_fit(grouped_model(family, groups, table), draws=draws), table
