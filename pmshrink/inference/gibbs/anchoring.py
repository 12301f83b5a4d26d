"""Finding the fixed rows of tall data, by a few short runs of one chain.

Each round samples under the last round's rows, without the correction, and then expands every
observation's likelihood where its fit was. That is Newton's method, averaged over the posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink._base.options import draw_seed
from pmshrink._base.progress import progress_bar
from pmshrink._base.workers import Workers, worker_threads
from pmshrink._gibbs import FixedSurrogate
from pmshrink.inference.gibbs.augmentations import with_fixed_rows
from pmshrink.inference.gibbs.chains import Chains, Start
from pmshrink.inference.gibbs.columns import KernelColumns
from pmshrink.inference.gibbs.fixed import FixedRows
from pmshrink.inference.gibbs.live import FEWEST_LIVE, live_rows, loose_rows, row_peaks
from pmshrink.inference.gibbs.rare import RareColumns
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.inference.modes import Mode
from pmshrink.inference.problem import Problem, Settings
from pmshrink.priors.mixture import ScaleMixture

# With fewer rows, in all or for each column, latent variables for them all are as quick.
_FEWEST_ROWS, _ROWS_A_COLUMN = 1000, 3
_MOST_ROUNDS, _USUAL_ROUNDS = 10, 4
_SETTLING_SWEEPS, _MEASURED_SWEEPS, _LAST_SWEEPS = 3, 10, 80
_LONGEST_STEP = 2  # of a centre, on the link scale
# The weights still serve after the centres have moved so many sigmas, in root mean square.
_SETTLED = 0.2
# Latent variables for all rows are quicker than a surrogate that is accepted less often than the
# first, or than the second over the number of columns.
_LEAST_ACCEPTANCE, _BREAK_EVEN = 0.4, 30
# With a larger share of loose rows the classes are nearly separable, and need the plain moves.
_MOSTLY_LOOSE = 0.7
# With fewer events the whole likelihood is far from Gaussian, and chains stick in its tails. Latent
# variables for all rows are then better, up to this many rows x columns^2.
_FEWEST_EVENTS, _CHEAP_SWEEP = 40, 1e9


class Anchored(NamedTuple):
    """A regression with fixed rows, and where the chain that found them ended."""

    regression: Regression
    start: Start


def wants_fixed_rows(problem: Problem) -> bool:
    """Say whether a problem is tall enough, and not Gaussian already."""
    rows, columns = problem.X.shape
    is_tall = rows >= max(_FEWEST_ROWS, _ROWS_A_COLUMN * columns)
    return is_tall and problem.family.augmentation != "already_normal"


def anchored(
    problem: Problem,
    regression: Regression,
    prior: ScaleMixture,
    settings: Settings,
    modes: Sequence[Mode],
) -> Anchored | None:
    """Give a regression without rows its fixed ones, unless they would seldom be accepted."""
    columns, rng = KernelColumns.of(problem), np.random.default_rng([settings.seed, 1])
    given, unit = regression.likelihood, problem.family.outcome_unit(problem.obs)
    if prior.local == "half_t":
        information = problem.obs.mass / regression.noise_sd**2
        given = replace(given, rare=RareColumns.of(columns, regression.free, information))
    centres = np.zeros(given.y.shape) if given.centre is None else given.centre
    peaks, least = row_peaks(problem), _least_acceptance(problem)
    anchors = [_Anchor(FixedRows.empty(columns), x, peaks, unit) for x in np.atleast_2d(centres)]

    start: Start

    def as_anchored(is_corrected: bool) -> Regression:
        centre = np.reshape([each.centre for each in anchors], given.y.shape)
        likelihood = replace(given, centre=centre, is_corrected=is_corrected)
        fixed = [each.fixed for each in anchors]
        return replace(regression, likelihood=with_fixed_rows(likelihood, fixed))

    def one_chain() -> Chains:
        own = replace(settings, draws=1, chains=1, seed=draw_seed(rng), progress=False)
        return Chains(as_anchored(False), prior, own, modes[-1:])

    def run_round(sweeps: int, may_settle: bool) -> tuple[bool, bool]:
        """Move the anchors. Say whether they were accepted often enough, and have settled."""
        nonlocal start
        chains = one_chain()
        chains.resume(start)
        (chain,) = chains.chains
        for length in _SETTLING_SWEEPS, sweeps:
            chains.warm_up(length)
            surrogates = chain.fixed_surrogates()
            found = [each.take_departures() for each in surrogates]
            is_near = min(each.take_acceptance() for each in surrogates) >= least
        start = Start(chain.point(), chains.plans)
        betas = np.split(start.point.beta, len(anchors))
        settled = [
            anchor.move(own, seen, beta, start.point.sigma, is_near and may_settle, workers)
            for anchor, own, seen, beta in zip(anchors, surrogates, found, betas, strict=True)
        ]
        return is_near, all(settled)

    with (
        progress_bar("Approximating the likelihood", _USUAL_ROUNDS, settings.progress) as advance,
        worker_threads(settings.n_jobs) as workers,
    ):
        first = one_chain()
        start = first.undisturbed()
        for anchor, surrogate in zip(anchors, first.chains[0].fixed_surrogates(), strict=True):
            anchor.begin(surrogate, workers)
        del first, surrogate  # each holds columns x columns
        is_cheap = len(problem.X) * columns.count**2 < _CHEAP_SWEEP
        if is_cheap and min(each.information for each in anchors) < _FEWEST_EVENTS:
            return None
        for number in range(1, _MOST_ROUNDS):
            is_near, is_settled = run_round(_MEASURED_SWEEPS, True)
            advance(number < _USUAL_ROUNDS)
            if is_settled:
                break
        # A long run repays precise anchors, and they may still save poor ones.
        if not (settings.refit and is_near):
            is_near = run_round(_LAST_SWEEPS, False)[0]
        advance(1)
    is_separable = any(each.loose_share > _MOSTLY_LOOSE for each in anchors)
    return Anchored(as_anchored(True), start) if is_near and not is_separable else None


def are_stuck(chains: Chains, problem: Problem) -> bool:
    """Say whether some chain has accepted its fixed rows far less often than anchors must be."""
    surrogates = [each for chain in chains.chains for each in chain.fixed_surrogates()]
    return min(each.take_acceptance() for each in surrogates) < _least_acceptance(problem) / 2


def _least_acceptance(problem: Problem) -> float:
    return min(_LEAST_ACCEPTANCE, _BREAK_EVEN / (1 + problem.X.shape[1]))


@dataclass(eq=False)
class _Anchor:
    """One linear predictor's fixed rows so far, and the fits at which they are expanded."""

    fixed: FixedRows
    centre: Floats
    peaks: Floats
    #: The outcome's spread, on the link scale.
    unit: float
    loose_share: float = 0
    #: The rows' whole curvature, which is about the number of events if those are rare.
    information: float = 0

    def begin(self, surrogate: FixedSurrogate, workers: Workers) -> None:
        """Start at the null model, but for rows whose own outcome says enough."""
        zeros = np.zeros(len(self.centre))
        step = np.where(surrogate.expansions(zeros)[0] >= 1, 0, -self.centre)
        self.centre = self.centre + step
        self._weigh(surrogate.expansions(step), zeros, zeros > 0, workers)

    def move(
        self,
        surrogate: FixedSurrogate,
        departures: tuple[Floats, Floats],
        beta: Floats,
        sigma: float,
        may_settle: bool,
        workers: Workers,
    ) -> bool:
        """Move to where the fits were, and say whether that was near enough to keep the weights."""
        longest, (mean, variance) = _LONGEST_STEP * self.unit, departures
        step = mean.clip(-longest, longest)
        # At this distance above the mean, a row's slope is about its average.
        leads = (surrogate.expansions(step)[2] * variance / 2).clip(-self.unit, self.unit)
        self.centre = self.centre + step + leads
        expanded, old = surrogate.expansions(step + leads), self.fixed
        squares, variance = ((step + leads) / sigma) ** 2, variance / sigma**2
        is_loose = loose_rows(squares + variance, expanded[0])
        squares -= 2 * variance / _MEASURED_SWEEPS  # less Monte Carlo error
        is_settled = (
            may_settle
            and np.sum(squares * old.weights) < _SETTLED**2 * old.weights.sum()
            and np.count_nonzero(old.weights[is_loose]) < FEWEST_LIVE
        )
        if is_settled:
            times = expanded[0, old.weights > 0].sum() / old.weights.sum()
            self.fixed = replace(old, weights=times * old.weights, lower=times**0.5 * old.lower)
        else:
            self._weigh(expanded, variance, is_loose, workers)
        self.fixed, self.loose_share = self.fixed.near(beta, leads), is_loose.mean()
        return bool(is_settled)

    def _weigh(self, expanded: Floats, variance: Floats, is_loose: Bools, workers: Workers) -> None:
        """Fix all rows but those whose likelihood is furthest from quadratic over their range."""
        columns, (weights, slopes, _) = self.fixed.columns, expanded
        # A rare column's rows count even while the prior holds it at 0, as it can break away.
        misfit = weights * (variance + self.peaks / weights.sum()) ** 1.5
        self.information = weights.sum()
        live = live_rows(misfit, is_loose, weights + np.abs(slopes), columns.count)
        self.fixed = FixedRows.of(columns, np.where(is_loose, 0, weights), live, workers)
