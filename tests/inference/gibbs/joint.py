"""A joint-distribution test (Geweke 2004), in short independent runs.

Parameters from the prior, with an outcome simulated from them, are a draw from that outcome's
posterior, and exact moves keep them one. So no function of the parameters and the outcome may
change its mean. Independent runs give honest standard errors, which one long run does not when
the prior has Cauchy tails.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pmshrink._gibbs import Chain
from pmshrink.families import FAMILIES, Observations
from pmshrink.inference.gibbs.plan import Plan
from pmshrink.inference.gibbs.regression import regression_of
from pmshrink.inference.problem import Problem

SHAPES = {"tall": (12, 5), "wide": (4, 9)}
INTERCEPT_MEAN, FREE_SD, SIGMA_SCALE = 0.4, 0.8, 0.7
NO_MOVES = {
    "tau_steps": 0,
    "slab_steps": 0,
    "sigma_steps": 0,
    "swaps": 0,
    "local_steps": 0,
    "background_blocks": 0,
    "conditional_steps": 0,
    "centred_steps": 0,
    "plain_steps": 0,
}


@dataclass
class World:
    """A model with an unpenalized column, offsets, a duplicated column and, if binomial, trials."""

    prior: object
    family: str
    shape: str
    column_scale: float = 1.0

    def __post_init__(self):
        rng = np.random.default_rng(0)
        n, columns = SHAPES[self.shape]
        X = rng.normal(size=(n, columns)) + rng.normal(size=(n, 1))
        X[:, -1] = X[:, -2]
        self.X = self.column_scale * X
        self.penalized = np.arange(columns) != 1
        self.p = columns - 1
        self.offset = rng.normal(size=n) / 2
        self.binomial = self.family == "binomial"
        self.trials = 1.0 + np.arange(n) % 3 if self.binomial else np.ones(n)
        self.ordered = np.column_stack([np.ones(n), self.X[:, 1], self.X[:, self.penalized]])
        self.template = self._regression(np.arange(n) % 2.0)

    def plan(self, **changes):
        """Every move, with thresholds and rates that differ by column and are often crossed."""
        ramp = np.linspace(0, 1, self.p)
        plan = Plan(np.zeros(self.p), np.zeros(self.p), np.zeros(self.p), rounds=2, slab_steps=1)
        if self.prior.local == "half_t":
            plan = replace(
                plan,
                collapse_above=0.4 + 0.8 * ramp[::-1],
                large_above=1 + ramp,
                small_rate=0.15 + 0.8 * ramp,
                large_rate=0.9,
                swaps=2,
                background_blocks=2,
            )
        return replace(plan, **changes)

    def from_prior(self, rng):
        prior, p = self.prior, self.p
        sigma = 1.0 if self.binomial else SIGMA_SCALE * abs(rng.standard_t(3))
        tau = prior.global_scale * abs(rng.standard_t(prior.global_df))
        tau = prior.tau or tau * (sigma if prior.follows_noise else 1)
        slab = np.inf
        if prior.slab_scale:
            slab = prior.slab_scale * np.sqrt(prior.slab_df / rng.chisquare(prior.slab_df))
        local = np.ones(p)
        if prior.local == "exponential":
            local = np.sqrt(rng.exponential(2, p))
        elif prior.local == "half_t":
            local = np.abs(rng.standard_t(prior.local_df, p))
        sd = np.r_[FREE_SD, FREE_SD, (slab**-2 + (tau * local) ** -2) ** -0.5]
        return sd * rng.normal(size=p + 2), local, tau, slab, sigma

    def outcome(self, point, rng):
        eta = INTERCEPT_MEAN + self.offset + self.ordered @ point[0]
        if self.binomial:
            return rng.binomial(self.trials.astype(int), expit(eta)).astype(float)
        return eta + point[4] * rng.normal(size=len(eta))

    def _regression(self, y):
        obs = Observations.of(y, offset=self.offset, trials=self.trials)
        family = FAMILIES[self.family]
        return regression_of(
            Problem(self.X, self.penalized, obs, family, None, INTERCEPT_MEAN, FREE_SD, SIGMA_SCALE)
        )

    def regression(self, y):
        # The prior's constants must not follow the simulated outcome.
        if self.binomial:
            return replace(self.template, target=y)
        return replace(self._regression(y), smallest_sigma=0.0)

    def features(self, points, y):
        """Functions of the points and outcomes, with a row for each run."""
        beta, local, tau, slab, sigma = (np.array(part) for part in zip(*points, strict=True))
        tau, slab, sigma = tau[:, None], slab[:, None], sigma[:, None]
        z = beta[:, 2:] * np.sqrt(slab**-2 + (tau * local) ** -2)
        eta = INTERCEPT_MEAN + self.offset + beta @ self.ordered.T
        residual = y - self.trials * expit(eta) if self.binomial else (y - eta) / sigma
        scalars = np.log(np.hstack([tau, np.minimum(slab, 1e9), sigma]))
        by_column = [np.log(local), np.log(local) ** 2, 1.0 * (local > 2), z**2, np.log(z**2)]
        by_column.append(np.log(beta[:, 2:] ** 2))
        return np.hstack(
            [
                scalars,
                scalars**2,
                scalars[:, :1] * scalars[:, 1:],
                beta[:, :2],
                beta[:, :2] ** 2,
                residual,
                *by_column,
                *[part.mean(axis=1, keepdims=True) for part in [residual**2, *by_column]],
            ]
        )


def largest_drift(world, stages=None, *, runs=1500, sweeps=8, seed=0):
    """The largest change in a feature's mean, in standard errors.

    A run goes through the `stages`, each a prior and a plan: by default the world's own.
    """
    rng = np.random.default_rng(seed)
    stages = stages or [(world.prior, world.plan())]
    before, after, outcomes = [], [], []
    for _ in range(runs):
        point = world.from_prior(rng)
        before.append(point)
        outcomes.append(world.outcome(point, rng))
        regression = world.regression(outcomes[-1])
        for prior, plan in stages:
            chain = Chain(regression, prior, rng)
            chain.follow(plan)
            chain.place(*point)
            chain.run(sweeps)
            assert chain.refused == 0
            point = chain.point()
        after.append(point)
    change = world.features(after, np.array(outcomes)) - world.features(before, np.array(outcomes))
    moved = change[:, change.std(axis=0) > 1e-9]
    return np.abs(moved.mean(axis=0) / moved.std(axis=0)).max() * np.sqrt(runs)
