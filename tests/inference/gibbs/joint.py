"""A joint-distribution test (Geweke 2004), in short independent runs.

Parameters from the prior, with an outcome simulated from them, are a draw from that outcome's
posterior, and exact moves keep them one. So no function of the parameters and the outcome may
change its mean. Independent runs give honest standard errors, which one long run does not when
the prior has Cauchy tails.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.stats import rankdata, wishart

from pmshrink.data.groups.block import GroupBlock
from pmshrink.data.groups.terms import Grouping
from pmshrink.families import FAMILIES, Observations
from pmshrink.families.causes import Causes
from pmshrink.families.follow_up import FollowUp
from pmshrink.families.survival import STEP_DF, STEP_SCALE, Survival
from pmshrink.inference import block_guess
from pmshrink.inference.dense_blocks import DenseBlock, dense_blocks
from pmshrink.inference.gibbs.augmentations import AUGMENTATIONS, with_all_rows, with_fixed_rows
from pmshrink.inference.gibbs.chain import Chain, Point
from pmshrink.inference.gibbs.columns import KernelColumns
from pmshrink.inference.gibbs.fixed import FixedRows
from pmshrink.inference.gibbs.live import Live
from pmshrink.inference.gibbs.plan import SweepPlan
from pmshrink.inference.gibbs.rare import RareColumns
from pmshrink.inference.gibbs.regression import regression_of
from pmshrink.inference.problem import Problem

SHAPES = {"tall": (12, 5), "wide": (4, 9)}
INTERCEPT_MEAN, FREE_SD, SIGMA_SCALE = 0.4, 0.8, 0.7
GROUP_SCALE, LKJ_SHAPE = SIGMA_SCALE, 2.0
COVERED = [name for name, family in FAMILIES.items() if family.augmentation is not None]
#: A draw from the prior of each family parameter, by its name. A new augmentation adds its own.
PARAMETER_PRIORS = {
    "sigma": lambda rng: SIGMA_SCALE * abs(rng.standard_t(3)),
    "nu": lambda rng: 1 + rng.gamma(2, 10),
    "phi": lambda rng: rng.normal() ** -2,
    "shape": lambda rng: rng.normal() ** -2,
    "log_baseline_hazard": lambda rng: centred_walk(STEP_SCALE * rng.standard_t(STEP_DF, 2)),
    "cutpoints": lambda rng: centred_walk(rng.exponential(10) * rng.dirichlet(np.ones(4))),
}
LEARNT = {
    "survival": Survival(cuts=(0.2, 0.7), last_follow_up=2.0),
    "ordinal": FAMILIES["ordinal"].with_classes(range(6)),
    "multinomial": FAMILIES["multinomial"].with_classes(range(3)),
}
LATE = replace(
    LEARNT["survival"],
    first_entry=0.0,
    strata=(("a",), ("b",)),
    cells=(0, 1, 2, 3, 3, 4),
    cell_shares=(0.1, 0.3, 0.1, 0.2, 0.3),
    stretches=((0, 0.0, 2.0), (1, 0.25, 2.0)),
)
# Leaving out runs by their outcome alone keeps the rest draws from their posteriors.
LARGEST_COUNT, LARGEST_LOG_AMOUNT = 1e7, 30
NO_MOVES = {
    "tau_steps": 0,
    "sigma_steps": 0,
    "swaps": 0,
    "local_steps": 0,
    "held_chunks": 0,
    "conditional_steps": 0,
    "centred_steps": 0,
    "plain_rounds": 0,
    "block_steps": 0,
    "plain_block_steps": 0,
    "curve_period": 0,
}


def centred_walk(steps):
    walk = np.cumsum([0, *steps])
    return walk - walk.mean()


def lkj(size, rng):
    """A Wishart's correlations are LKJ, with a shape of (df - size + 1) / 2."""
    if size == 1:
        return np.ones((1, 1))
    matrix = wishart.rvs(2 * LKJ_SHAPE + size - 1, np.eye(size), random_state=rng)
    return matrix / np.sqrt(np.outer(*[matrix.diagonal()] * 2))


@dataclass
class World:
    """A model with an unpenalized column, offsets, a duplicated column and perhaps trials."""

    prior: object
    family_name: str
    shape: str
    column_scale: float = 1.0
    trials_scale: int = 1
    #: Whether each row comes twice, with fractional weights that add up to 1.
    split: bool = False
    #: For a surrogate likelihood: how far to put its centres astray, and whether to correct it.
    astray: float = 0.0
    is_corrected: bool = True
    #: For each grouping: a row's level is its number modulo this, so 2 and 4 are nested.
    groups: tuple[int, ...] = ()
    #: For each grouping, the sizes of its sets of correlated terms. All but its first are slopes.
    sets: tuple[tuple[int, ...], ...] = ()
    #: Sweeps of warm-up from an unrelated point, which tune the moves to the outcome.
    warm_up: int = 0
    #: Whether most rows are fixed Gaussians, as in tall data.
    has_fixed_rows: bool = False
    #: Whether two columns beside those get the move for rare ones.
    rare: bool = False
    #: Whether survival rows enter late, in two strata of which one lacks the first interval.
    is_late: bool = False
    #: Whether a cause competes with the event, and whether people are split into two rows.
    has_competing: bool = False
    in_parts: bool = False
    #: Whether the penalized columns are in three blocks, of which the last has a curve or two.
    has_blocks: bool = False

    def __post_init__(self):
        rng = np.random.default_rng(0)
        n, columns = SHAPES[self.shape]
        X = rng.normal(size=(n, columns)) + rng.normal(size=(n, 1))
        X[:, -1] = X[:, -2]
        self.X = self.column_scale * X
        self.penalized = np.arange(columns) != 1
        self.p = columns - 1
        self.shrunk = dense_blocks(self.penalized, None)
        if self.has_blocks:
            first, second, bent = {5: ([0], [4], [2, 3]), 9: ([0, 7], [2, 8], [3, 4, 5, 6])}[
                columns
            ]
            curves = DenseBlock(np.array(bent), None, curves=np.minimum(bent[::-1], 4))
            self.shrunk = *(DenseBlock(np.array(x), None) for x in (first, second)), curves
        self.offset = rng.normal(size=n) / 2
        self.family = (FAMILIES | LEARNT)[self.family_name]
        self.family = LATE if self.is_late else self.family
        self.predictors, self.intercept_mean = self.family.predictors, INTERCEPT_MEAN
        if self.family.axis.labels:
            self.offset, self.intercept_mean = np.zeros(n), INTERCEPT_MEAN * np.array([1, 0, -1])
        self.censoring = np.linspace(0.3, 2, n)
        self.trials = (
            1.0 + np.arange(n) % 3 if "trials" in self.family.outcome_type.options else np.ones(n)
        )
        self.trials *= self.trials_scale
        self.ordered = np.column_stack([np.ones(n), self.X[:, 1], self.X[:, self.penalized]])
        self.block, self.template = self._block() if self.groups else None, None
        self.effect_columns = self.block.matrix.toarray() if self.groups else None
        any_outcome = np.arange(n) % 2.0 + (self.family_name == "gamma")
        self.template = replace(regression_of(self._problem(any_outcome)), smallest_sigma=0)
        self.own_parameters = self.template.likelihood.own_parameters
        self.unrelated = self.from_prior(rng)

    def _block(self):
        terms = []
        for size, sets in zip(self.groups, self.sets or [(1,)] * len(self.groups), strict=True):
            links = [at > 0 for count in sets for at in range(count)]
            levels = tuple(zip(range(size)))
            terms += [
                Grouping((f"g{size}",), levels, str(at) if at else None, is_correlated)
                for at, is_correlated in enumerate(links)
            ]
        sizes = [len(term.levels) for term in terms]
        codes = np.arange(len(self.X))[:, None] % sizes + np.cumsum([0, *sizes[:-1]])
        values = self.ordered[:, [int(term.slope or 0) for term in terms]]
        return GroupBlock(codes, tuple(terms), slope_values=values if self.sets else None)

    def plan(self, **changes):
        """Every move, with thresholds and rates that differ by column and are often crossed."""
        ramp = np.linspace(0, 1, self.p)
        plan = SweepPlan(np.zeros(self.p), np.zeros(self.p), np.zeros(self.p))
        if self.prior.local == "half_t":
            plan = replace(
                plan,
                collapse_above=0.4 + 0.8 * ramp[::-1],
                large_above=1 + ramp,
                small_rate=0.15 + 0.8 * ramp,
                large_rate=0.9,
                swaps=2,
                held_chunks=2,
                curve_period=int(self.has_blocks),
            )
        return replace(plan, **{"plain_block_steps": 1} | changes)

    def from_prior(self, rng):
        prior, p = self.prior, self.p * self.predictors
        named = {each.name: PARAMETER_PRIORS[each.name](rng) for each in self.family.parameters}
        if self.is_late:
            walk = np.cumsum([0, *(LATE.step_scales * rng.standard_t(STEP_DF, 4))])
            named["log_baseline_hazard"] = walk - walk @ LATE.cell_shares
        noise_sd = np.sqrt(self.family.noise_variance(self.template.noise_statistic, named))
        taus = []
        for own in prior, *prior.further:
            tau = own.global_scale * abs(rng.standard_t(prior.global_df))
            tau = prior.tau or tau * (noise_sd if prior.follows_noise else 1)
            taus.append(
                own.tau_ceiling * np.arcsinh(tau / own.tau_ceiling) if own.tau_ceiling else tau
            )
        tau, units = taus[0], np.divide(taus, taus[0])
        slab = np.inf
        if prior.slab_scale:
            slab = prior.slab_scale * np.sqrt(prior.slab_df / rng.chisquare(prior.slab_df))
        local = np.ones(p)
        if prior.local == "exponential":
            local = np.sqrt(rng.exponential(2, p))
        elif prior.local == "half_t":
            local = np.abs(rng.standard_t(prior.local_df, p))
        elif prior.local == "chi":
            local = np.sqrt(rng.chisquare(prior.local_df, p))
            odds = np.divide(*rng.gamma(prior.r2_shapes))
            tau = np.sqrt(odds / (local @ local)) * prior.global_scale
            tau *= noise_sd if prior.follows_noise else 1
        if self.has_blocks:
            leaders, local = self.template.leaders, local.reshape(self.predictors, -1)
            if prior.local == "half_t":
                local = np.where(leaders < 0, local, local[:, leaders])
            local = (local * units[self.template.block_of]).ravel()
        sd = ((slab**-2 + (tau * local) ** -2) ** -0.5).reshape(self.predictors, -1)
        sd = np.concatenate([np.full((self.predictors, 2), FREE_SD), sd], axis=1).ravel()
        own = np.hstack([[], *(named[name] for name in self.own_parameters)])
        point = Point(sd * rng.normal(size=len(sd)), local, tau, slab, named.get("sigma", 1.0), own)
        point = point._replace(units=units)
        if not self.groups:
            return point
        sds = GROUP_SCALE * np.abs(rng.standard_t(3, len(self.block.terms)))
        effects, correlations = [], []
        for own in self.block.sets:
            matrix = lkj(own.stop - own.start, rng)
            normals = rng.normal(size=(self.predictors, len(matrix), self.block.sizes[own.start]))
            each = sds[own, None] * np.linalg.cholesky(matrix) @ normals
            effects.append(each.reshape(self.predictors, -1))
            correlations += [matrix[pair] for pair in combinations(range(len(matrix)), 2)]
        return point._replace(
            effects=np.hstack(effects).ravel(),
            effect_sds=sds,
            effect_correlations=np.array(correlations),
        )

    def _named(self, point):
        named, start = {"sigma": point.sigma}, 0
        for name, at in self.own_parameters.items():
            named[name] = point.parameters[start : start + at.size].reshape(at.shape)
            start += at.size
        return named

    def _eta(self, point):
        beta = point.beta.reshape(self.family.predictors, -1)
        eta = self.offset[:, None] + self.intercept_mean + self.ordered @ beta.T
        if self.groups:
            eta += self.effect_columns @ point.effects.reshape(self.family.predictors, -1).T
        return eta

    def _observed(self, y):
        time, seed = None, y.astype(float).view(np.uint64)
        if self.family_name == "survival":
            y, time = y < self.censoring, np.minimum(y, self.censoring)
        obs = Observations.of(y, offset=self.offset, trials=self.trials, time=time)
        if self.has_competing:  # its hazard follows a column
            other = np.random.default_rng(seed).exponential(np.exp(self.X[:, 0]))
            rows = FollowUp(np.minimum(time, other), np.where(other < time, 2, obs.y))
            obs = replace(obs, y=1.0 * (rows.status == 1), follow_up=rows)
        if self.is_late:
            strata = np.arange(len(y)) % 2
            entry = np.where(strata, 0.1 + self.censoring / 2, self.censoring / 4)
            rows = FollowUp(np.maximum(time, entry + 1e-9), obs.y, entry, strata)
            obs = replace(obs, follow_up=rows)
        return replace(obs, blocks=(self.block,) if self.groups else ())

    def _problem(self, y):
        constants = self.intercept_mean, FREE_SD, SIGMA_SCALE
        X, obs = self.X, self._observed(y)
        if self.split:
            part = np.linspace(0.02, 0.6, len(y))
            rows = np.tile(np.arange(len(y)), 2)
            X, obs = X[rows], replace(obs.take(rows), weights=np.r_[part, 1 - part])
        if self.in_parts:
            X, obs = self._in_parts(obs)
        problem = Problem(X, self.shrunk, obs, self.family, *constants)
        if self.has_competing:
            family, means = Causes.of(self.family, ("event", "other")), [INTERCEPT_MEAN, -1]
            problem = replace(problem, family=family, intercept_mean=means).by_predictor()[0]
        if self.groups and self.template:  # any guess is right, and making one takes long
            block_guess._known[problem] = (self.template.group_guess,)
        return problem

    def _in_parts(self, obs):
        """Split each row that is still at risk soon after its entry."""
        rows, cut = obs.followed, obs.followed.entry + 0.15
        later = np.flatnonzero(rows.exit > cut)
        people = np.r_[np.arange(len(obs)), later]
        y = np.r_[obs.y * (rows.exit <= cut), obs.y[later]]
        times = np.r_[np.minimum(rows.exit, cut), rows.exit[later]], np.r_[rows.entry, cut[later]]
        parts = FollowUp(times[0], y, times[1], rows.stratum[people], people)
        return self.X[people], replace(obs.take(people), y=y, follow_up=parts)

    def outcome(self, point, rng):
        """None if it has too large a count, too short a time, or an extreme amount."""
        if (point.effect_sds < 1e-5 * point.sigma).any():  # the kernel's prior ends at LEAST_RATIO
            return None
        with np.errstate(over="ignore"):
            rows = self._observed(np.ones(len(self.X)))
            family = self.family.for_rows(rows)
            y = family.sample(self._eta(point), self._named(point), self.trials, rng)
        if rows.follow_up and (y - rows.follow_up.entries).min() < 1 / LARGEST_COUNT:
            return None
        if self.family_name == "gamma" and np.abs(np.log(y)).max() > LARGEST_LOG_AMOUNT:
            return None
        return None if self.family.outcome_type.name == "counts" and y.max() > LARGEST_COUNT else y

    def regression(self, y):
        # The prior's constants must not follow the simulated outcome.
        problem = self._problem(y)
        likelihood = AUGMENTATIONS[self.family.augmentation][1](problem)
        if self.has_fixed_rows and likelihood.centre is None:
            likelihood = replace(likelihood, centre=np.zeros(likelihood.y.shape))
        if likelihood.centre is not None:
            centre = likelihood.centre + self.astray
            likelihood = replace(likelihood, centre=centre, is_corrected=self.is_corrected)
        if self.has_fixed_rows:
            fixed = self._fixed_rows(problem)
            if self.rare:  # any columns, and any values as their common ones, would be right
                rare = RareColumns.among(fixed.columns, 2, np.arange(2), np.array([0.8, -0.5]))
                likelihood = replace(likelihood, rare=rare)
            likelihood = with_fixed_rows(likelihood, [fixed] * self.predictors)
        else:
            likelihood = with_all_rows(likelihood, problem)
        return replace(self.template, likelihood=likelihood)

    def _fixed_rows(self, problem):
        """Rough weights and leads, with every fourth row live: any would be right."""
        rows, obs = np.arange(len(problem.X)), problem.obs
        each = 0.5 + obs.y if self.family.outcome_type.name == "counts" else 0.3 + 0.1 * (rows % 3)
        live = Live(rows[::4], 1.0 + (rows[::4] == 0))  # the first stands for the second too
        fixed = FixedRows.of(KernelColumns.of(problem), obs.mass * each * (rows != 1), live)
        return fixed.near(np.ones(fixed.columns.count), 0.2 * np.cos(rows))

    def _residual(self, point, y):
        slope, _ = self.family.derivatives(self._observed(y), self._eta(point), self._named(point))
        return slope.ravel() * point.sigma

    def features(self, points, outcomes):
        """Functions of the points and outcomes, with a row for each run."""
        fields = map(np.array, zip(*points, strict=True))
        beta, local, tau, slab, sigma, own, effects, sds, correlations, units = fields
        tau, slab, sigma = tau[:, None], slab[:, None], sigma[:, None]
        by_predictor = beta.reshape(len(beta), self.predictors, -1)
        free, beta = (x.reshape(len(beta), -1) for x in np.split(by_predictor, [2], axis=2))
        z = beta * np.sqrt(slab**-2 + (tau * local) ** -2)
        residual = np.array(list(map(self._residual, points, outcomes)))
        scalars = np.log(
            np.hstack([tau, np.minimum(slab, 1e9), sigma, np.abs(own), sds, tau * units[:, 1:]])
        )
        by_column = [np.log(local), np.log(local) ** 2, 1.0 * (local > 2), z**2, np.log(z**2)]
        by_column.append(np.log(beta**2))
        if self.has_blocks:
            plain = np.log(local / np.tile(units[:, self.template.block_of], self.predictors))
            by_column += [plain, plain**2]
        if self.predictors > 1:  # how a column's coefficients go together
            by_column.append(np.tanh(by_predictor.prod(axis=1)))
            by_column.append(np.log(by_predictor.mean(axis=1) ** 2))
        if self.groups:
            scores = effects / np.tile(np.repeat(sds, self.block.sizes, axis=1), self.predictors)
            by_column += [scores, scores**2, np.tanh(effects * free[:, :1])]
        if self.sets:
            by_term = np.split(scores[:, : self.block.size], self.block.starts[1:-1], axis=1)
            by_column += [np.tanh(effects * free[:, 1:2]), np.tanh(by_term[0] * by_term[1])]
            for (a, b), rho in zip(self.block.pairs, correlations.T[..., None], strict=True):
                rest = (by_term[b] - rho * by_term[a]) ** 2 / (1 - rho**2)
                by_column += [rho, rho**2, rho * by_term[a] * by_term[b], rest]
        return np.hstack(
            [
                scalars,
                scalars**2,
                scalars[:, :1] * scalars[:, 1:],
                free,
                free**2,
                residual,
                *by_column,
                *[part.mean(axis=1, keepdims=True) for part in [residual**2, *by_column]],
            ]
        )


def _simulate(world, stages, runs, sweeps, seed):
    """The features of each run, before and after."""
    rng = np.random.default_rng(seed)
    stages = stages or [(world.prior, world.plan())]
    before, after, outcomes = [], [], []
    while len(before) < runs:
        point = world.from_prior(rng)
        if (y := world.outcome(point, rng)) is None:
            continue
        before.append(point)
        outcomes.append(y)
        regression = world.regression(y)
        for prior, plan in stages:
            chain = Chain(regression, prior, rng)
            chain.follow(plan)
            if world.warm_up:
                chain.place(world.unrelated)
                chain.warm_up(world.warm_up)
            chain.place(point)
            chain.run(sweeps)
            assert chain.control.refused == 0
            point = chain.point()
        after.append(point)
    return world.features(before, outcomes), world.features(after, outcomes)


def _largest_mean(values):
    varied = values[:, values.std(axis=0) > 1e-9]
    return np.abs(varied.mean(axis=0) / varied.std(axis=0)).max() * np.sqrt(len(values))


def largest_drift(world, stages=None, *, runs=1500, sweeps=8, seed=0):
    """The largest change in a feature's mean, in standard errors.

    A run goes through the `stages`, each a prior and a plan: by default the world's own.
    """
    before, after = _simulate(world, stages, runs, sweeps, seed)
    return _largest_mean(after - before)


def largest_circulation(world, plan, *, runs=8000, seed=0):
    """Likewise for f(before) g(after) - g(before) f(after), which a reversible sweep keeps at 0."""
    both = np.stack(_simulate(world, [(world.prior, plan)], runs, 1, seed))
    before, after = rankdata(both.reshape(2 * runs, -1), axis=0).reshape(both.shape) / runs - 1
    f, g = np.triu_indices(both.shape[2], 1)
    return _largest_mean(before[:, f] * after[:, g] - before[:, g] * after[:, f])
