"""Gibbs chains on a pool of threads, and the draws that they fill in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from pmshrink._base.arrays import CACHED_CELLS, Floats, chunks
from pmshrink._base.progress import progress_bar
from pmshrink._base.workers import worker_threads
from pmshrink.data.lazy_columns import LazyColumns
from pmshrink.inference.gibbs.chain import Chain, Draws, Point
from pmshrink.inference.gibbs.passes import map_sharing_passes
from pmshrink.inference.gibbs.plan import SweepPlan, first_plan, revised, windows
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.inference.modes import Mode
from pmshrink.inference.problem import Settings
from pmshrink.priors.mixture import ScaleMixture

# Warm-up grows by this many sweeps for each that the kept part of a run gains.
_WARM_UP_SHARE = 0.25
_DENSE_TAU, _DENSE_SIGMA = 30, 0.1  # times the usual start

type _RunAll = Callable[[Callable[[int], Any]], list[Any]]


class Start(NamedTuple):
    """Where an earlier chain ended, and the plans that it had come to."""

    point: Point
    plans: list[SweepPlan]


class Chains:
    """The chains of one fit, and their draws.

    Each has its own generator, and they meet only between stages. So the draws don't depend on the
    number of threads.
    """

    def __init__(
        self,
        regression: Regression,
        prior: ScaleMixture,
        settings: Settings,
        modes: Sequence[Mode] = (),
    ) -> None:
        self._settings, self._likelihood = settings, regression.likelihood
        self._parts, tau = regression.by_predictor, _starting_taus(regression, prior)[0]
        # SFC64 is quicker than NumPy's default, and wide data need thousands of variates a sweep.
        rngs = np.random.Generator(np.random.SFC64(settings.seed)).spawn(settings.chains)
        self.chains = [_started(regression, prior, rng, at % 2 == 0) for at, rng in enumerate(rngs)]
        for chain, mode in zip(self.chains, cycle(modes)):
            _move_to(chain, mode, regression, prior)
        self._follow([first_plan(part, prior, tau) for part in self._parts])
        #: Each array starts with chains x draws.
        self.draws = Draws.empty(regression, prior, settings.chains, settings.draws)
        #: Sweeps per kept draw, on average.
        self.thin: float = 0

    def undisturbed(self) -> Start:
        """Move the first chain to the guess at the family's parameters, and give that start."""
        own = np.hstack([[], *self._likelihood.own_parameters.values()])
        sigma = float(self._likelihood.parameters.get("sigma", 1.0))
        point = self.chains[0].point()._replace(parameters=own, sigma=sigma)
        self.chains[0].place(point)
        return Start(point, self.plans)

    def resume(self, start: Start, is_dispersed: bool = False) -> None:
        """Go on from an earlier chain. If `is_dispersed`, keep the own coefficients and scales."""
        self._follow(start.plans)
        for chain in self.chains:
            point = start.point
            if is_dispersed:
                own = chain.point()
                point = point._replace(beta=own.beta, local=own.local, tau=own.tau, slab=own.slab)
                point = point._replace(units=own.units)
            chain.place(point)

    def warm_up(self, sweeps: int) -> None:
        """Make one window of warm-up, and then revise the plans."""
        with self._stage("Gibbs", sweeps) as run_all:
            self._warm_up(run_all, sweeps)

    def sample(self, tune: int, thin: int) -> None:
        with self._stage("Gibbs", tune + thin * self._settings.draws) as run_all:
            for sweeps in windows(tune):
                self._warm_up(run_all, sweeps)
            self.thin = thin
            run_all(lambda chain: self._record(chain, 0))

    def extend(self, thin: float) -> None:
        """Run on until the draws are this far apart, keeping an even share of the old ones.

        The earliest are dropped, so that warm-up grows with the run. Thinning alone would dilute
        an unfinished one until the diagnostics missed it.
        """
        draws, growth = self._settings.draws, thin / self.thin
        count = int(draws * (1 - _WARM_UP_SHARE * (growth - 1)) / growth)
        # Counted from the last, so that the spacing stays even across the join.
        kept = draws - 1 - np.round(growth * np.arange(count)[::-1]).astype(int)
        self.thin = thin

        def run_on(chain: int) -> None:
            for arrays in self.draws:
                array = arrays[chain]
                for chunk in chunks(count, array[0].size, CACHED_CELLS):
                    array[chunk] = array[kept[chunk]]
            self._record(chain, count)

        with self._stage(f"Gibbs, {thin:.3g} sweeps a draw", thin * (draws - count)) as run_all:
            run_all(run_on)

    def _warm_up(self, run_all: _RunAll, sweeps: int) -> None:
        found = run_all(lambda chain: self.chains[chain].warm_up(sweeps))
        self._follow(
            [
                revised(plan, part, surveys)
                for plan, part, *surveys in zip(self.plans, self._parts, *found, strict=True)
            ]
        )

    def _follow(self, plans: list[SweepPlan]) -> None:
        #: One for each linear predictor.
        self.plans = plans
        for chain in self.chains:
            chain.follow(*plans)

    def _record(self, chain: int, start: int) -> None:
        """Fill a chain's draws from `start` on, at the whole gaps on either side of `thin`."""
        gaps = np.diff(np.round(self.thin * np.arange(self._settings.draws - start + 1)))
        self.chains[chain].record(gaps, Draws(*(array[chain, start:] for array in self.draws)))

    def _interrupt(self) -> None:
        for chain in self.chains:
            chain.control.is_interrupted = True

    @contextmanager
    def _stage(self, label: str, sweeps: float) -> Iterator[_RunAll]:
        """Yield a function that runs a job for each chain, under one progress bar."""
        count, shown = len(self.chains), sum(chain.sweeps for chain in self.chains)

        def report() -> None:
            nonlocal shown
            before, shown = shown, sum(chain.sweeps for chain in self.chains)
            advance(shown - before)

        def run_all(job: Callable[[int], Any]) -> list[Any]:
            for fixed in self._likelihood.fixed:
                if isinstance(X := fixed.columns.X, LazyColumns):
                    # On the pool, so that this thread stays free to report and to answer Ctrl-C.
                    together = partial(map_sharing_passes, X, job, count, self._interrupt)
                    return workers.map(together, [self._settings.n_jobs], report)[0]
            return workers.map(job, range(count), report)

        with (
            progress_bar(label, count * sweeps, self._settings.progress) as advance,
            worker_threads(min(count, self._settings.n_jobs), self._interrupt) as workers,
        ):
            yield run_all


def _starting_taus(
    regression: Regression, prior: ScaleMixture, times: Floats | float = 1
) -> Floats:
    """Guess each tau: its prior's scale, unless the columns would then explain too much."""
    if prior.tau is not None:
        return np.array([prior.tau])
    blocks, taus = (prior, *prior.further), []
    for at, (own, factor) in enumerate(zip(blocks, np.resize(times, len(blocks)), strict=True)):
        scale = own.global_scale * (regression.noise_sd if own.follows_noise else 1)
        if total_size := regression.column_size[regression.block_of == at].sum():
            scale = min(scale, regression.noise_sd / np.sqrt(total_size))
        taus.append(own.under_ceiling(factor * scale))
    return np.array(taus)


def _tied(local: Floats, regression: Regression, prior: ScaleMixture) -> Floats:
    """Give all of a curve's columns the half-t lambda of its first."""
    if prior.local != "half_t":
        return local
    own = np.where(regression.leaders < 0, np.arange(len(regression.leaders)), regression.leaders)
    return local.reshape(-1, len(own))[:, own].ravel()


def _started(
    regression: Regression, prior: ScaleMixture, rng: np.random.Generator, is_dense: bool
) -> Chain:
    """Start a chain at a random point, so that R-hat can tell when chains don't meet.

    With more columns than rows, `sigma` can hide many real effects, and a chain that starts without
    them can take thousands of sweeps to find them. One that `is_dense` starts with too many.
    """
    count = len(regression.by_predictor)
    p = count * len(regression.column_size)
    tau_factor, slab_factor, sigma_factor = np.exp(rng.uniform(-1, 1, 3))
    chain, likelihood = Chain(regression, prior, rng), regression.likelihood
    if is_dense and likelihood.has_sigma and prior.follows_noise and p > regression.mass:
        tau_factor, sigma_factor = tau_factor * _DENSE_TAU, sigma_factor * _DENSE_SIGMA
    local = np.ones(p) if prior.local == "constant" else np.exp(rng.uniform(-2, 2, p))
    factors = np.append(tau_factor, np.exp(rng.uniform(-1, 1, len(prior.further))))
    taus = _starting_taus(regression, prior, factors)
    tau, units = taus[0], taus / taus[0]
    local = _tied(
        local * np.tile(units.take(regression.block_of, mode="clip"), count), regression, prior
    )
    slab = np.inf if prior.slab_scale is None else prior.slab_scale * slab_factor
    sigma = likelihood.parameters["sigma"] * sigma_factor if likelihood.has_sigma else 1.0
    own = [at * np.exp(rng.uniform(-1, 1)) for at in likelihood.own_parameters.values()]
    point = Point(
        np.zeros(count * regression.free + p), local, tau, slab, sigma, np.hstack([[], *own])
    )
    point = point._replace(units=units)
    if guess := regression.group_guess:
        sds = guess.sds[likelihood.groups.starts[:-1]]
        spread = rng.normal(size=guess.effects.shape) / np.sqrt(guess.information + guess.sds**-2)
        sds = sds * np.exp(rng.uniform(-1, 1, len(sds)))
        # So small that the correlation matrix is positive definite.
        correlations = rng.uniform(-1, 1, len(likelihood.groups.pairs)) / len(sds)
        point = point._replace(
            effects=(guess.effects + spread).ravel(),
            effect_sds=sds,
            effect_correlations=correlations,
        )
    chain.place(point)
    return chain


def _move_to(chain: Chain, mode: Mode, regression: Regression, prior: ScaleMixture) -> None:
    """Widen the chain's scales to admit the mode's effects."""
    if not mode.scale:
        return
    point = chain.point()
    count = len(regression.by_predictor)
    point.beta.reshape(count, -1)[:, regression.free :] = mode.effects.reshape(count, -1)
    local, tau = point.local, point.tau
    if prior.local == "half_t":
        if prior.tau is None:
            least = regression.noise_sd / np.sqrt(regression.mass * regression.column_size.sum())
            tau = max(tau, prior.under_ceiling(least))
        local = _tied(np.maximum(local, np.abs(mode.effects) / tau), regression, prior)
    else:
        tau = max(tau, mode.scale / point.units.min())
    chain.place(point._replace(local=local, tau=tau, slab=max(point.slab, mode.scale)))
