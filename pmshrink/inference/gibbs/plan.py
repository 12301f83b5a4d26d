"""The mix of moves in a sweep, and how warm-up tunes it. Every plan samples the same posterior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.priors.mixture import ScaleMixture

# With q a coefficient's precision from the data alone and v its prior variance, a scale counts as
# large once v q reaches this.
_LARGE = 0.5
_LARGE_IN_CURVE = 3  # a curve's held columns are drawn well by its scan
# With at most this many columns, all are collapsed, and every sweep visits them all.
_ALWAYS_VISITED = 48
_TAU_POWER = 0.85
# Plain moves of single columns fail where collapsing the other coefficients cuts q by this factor.
# With a sigma and this few rows, visits cost little more than they do, and go further.
_COLLINEAR, _FEW_ROWS = 8, 150

# A sweep visits about this many columns of each kind: those whose scale is large, small ones at
# random, and "favourites", which are small now but were often large in warm-up.
_LARGE_VISITS, _RANDOM_VISITS, _FAVOURITE_VISITS = 64, 20, 60
_FAVOUR = 12.0  # a favourite's visit rate over the share of the time that it was large
_SWAPS, _CHUNKS = 6, 32
_HELD_BELOW = 0.7  # times the least large scale
_VISITS_BESIDE_SCANS = 0.5  # times the usual number

# The plain moves' rounds, and their steps for each large scale. They assume a few more of those.
_ROUNDS, _BIRTHS, _WALKS, _PLAIN_SWAPS, _PLAIN_CHUNKS, _MORE_LARGE = 3, 1.5, 1, 3, 4, 3
# For each column, the table of candidates has this many more places by score, and by warm-up.
_BY_SCORE, _BY_FAVOUR = 0.5, 1
_PLAIN_BLOCK_STEPS = 4
_FIRST_WINDOW = 5
# A sweep moves all curves, or up to so many, or else this share of them.
_CURVES_A_SWEEP, _LONGEST_PERIOD = 40, 3


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """The thresholds and counts of one predictor's moves. Arrays are by penalized column."""

    #: A coefficient is integrated out while its `lambda` is above this, and otherwise held.
    collapse_above: Floats
    #: A `lambda` above this is large.
    large_above: Floats
    #: The chance that a sweep visits a column whose scale is small, or large. 0: no visits.
    small_rate: Floats
    large_rate: float = 0.0
    #: The thresholds are for this `tau / sigma`, and fall with this power of it. 0: they are fixed.
    usual_tau: float = 1.0
    tau_power: float = 0.0
    #: The SD of the noisy copy of its logarithm that they follow.
    tau_noise: float = 0.7

    #: The steps of the collapsed moves.
    tau_steps: int = 2
    anchored_steps: int = 0
    sigma_steps: int = 2
    swaps: int = 0
    local_steps: int = 4
    held_chunks: int = 0
    block_steps: int = 1
    #: Scans of all columns that follow those.
    scans: int = 0
    #: Each curve's half-t lambda is moved once in so many sweeps. 0: there is none.
    curve_period: int = 0
    #: The steps given the coefficients.
    conditional_steps: int = 1
    centred_steps: int = 3
    #: Rounds of moves under the plain likelihood, and the steps in each.
    plain_rounds: int = 1
    plain_anchored_steps: int = 0
    #: The steps of each of several blocks' tau, after the rounds.
    plain_block_steps: int = 0
    births: int = 0
    plain_walks: int = 0
    plain_swaps: int = 0
    #: The held columns are drawn afresh in this many chunks, once in `held_period` sweeps.
    plain_chunks: int = 0
    held_period: int = 2
    #: A plain walk's step, over the prior SD of the least large scale.
    walk_size: float = 3.0

    #: Each column's association with the outcome, whose signs align swapped coefficients.
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    #: A table of the columns to propose for births and swaps, with each one outside the curves.
    candidates: Ints = field(default_factory=lambda: np.zeros(0, int))

    @cached_property
    def candidate_chances(self) -> Floats:
        return np.bincount(self.candidates, minlength=len(self.large_above)) / len(self.candidates)

    @property
    def moves_columns(self) -> bool:
        """Whether the rounds under the plain likelihood move single columns."""
        return bool(self.births or self.plain_walks or self.plain_swaps or self.plain_chunks)


class Survey(NamedTuple):
    """Sums over the sweeps of a warm-up window."""

    sweeps: int
    #: Two estimates: the count itself, and the sum of the chances of growing large while held.
    times_large: Floats
    #: The rest are summed over this many measurements, in units of `sigma`.
    screens: int
    log_tau: float
    #: For a typical column of variance 1, with the other large coefficients collapsed and held.
    log_q: float
    log_plain_q: float


def windows(sweeps: int) -> Iterator[int]:
    """Cut warm-up into windows of doubling length, of which the last takes what is left."""
    length = _FIRST_WINDOW
    while sweeps >= 3 * length:
        yield length
        sweeps, length = sweeps - length, 2 * length
    yield sweeps


def first_plan(regression: Regression, prior: ScaleMixture, tau: float) -> SweepPlan:
    """Make a plan from the data's shape, and a guess at `tau`."""
    p = len(regression.column_size)
    if prior.local != "half_t" or not p:
        return _all_collapsed(regression, np.zeros(p))
    sigma = float(regression.likelihood.parameters.get("sigma", 1.0))
    log_tau, log_q = np.log([tau / sigma, regression.mass * (sigma / regression.noise_sd) ** 2])
    return plan_from(regression, Survey(1, np.zeros((2, p)), 1, log_tau, log_q, log_q))


def revised(plan: SweepPlan, regression: Regression, surveys: Sequence[Survey]) -> SweepPlan:
    """Revise a plan to suit what all the chains have just seen, if they measured anything."""
    seen = Survey._make(map(sum, zip(*surveys, strict=True)))
    return plan_from(regression, seen) if seen.screens else plan


def plan_from(regression: Regression, seen: Survey) -> SweepPlan:
    """Plan the moves of a horseshoe."""
    tau, q, plain_q = np.exp(np.array([seen.log_tau, seen.log_q, seen.log_plain_q]) / seen.screens)
    data, is_single = regression.likelihood, regression.leaders < 0
    least = np.where(is_single, _LARGE, _LARGE_IN_CURVE)
    plan = _all_collapsed(regression, np.sqrt(least / (tau**2 * q * regression.column_size)))
    p, curves = int(is_single.sum()), len(np.unique(regression.leaders[~is_single]))
    plan = replace(
        plan,
        collapse_above=np.where(is_single, 0, plan.large_above),
        curve_period=min(-(-curves // _CURVES_A_SWEEP), _LONGEST_PERIOD),
        usual_tau=tau,
        large_rate=1.0,
        swaps=min(_SWAPS, 1 + p // 8),
        anchored_steps=2,
        # Classes have no collapsed walks.
        plain_anchored_steps=2 * regression.is_softmax,
    )
    if p <= _ALWAYS_VISITED:  # several blocks have walks of their own
        return replace(plan, tau_steps=1, anchored_steps=1) if regression.block_of.any() else plan
    plan = replace(plan, tau_power=_TAU_POWER)
    shares = seen.times_large / seen.sweeps * is_single
    # What the prior alone would give a column says nothing in its favour.
    favour, large = (
        np.maximum(shares.mean(axis=0) - shares[:, is_single].mean(), 0),
        shares[0].sum(),
    )
    if len(data.X) >= regression.free + p and data.basis is None:
        return _by_scans(_by_visits(plan, favour, large, p))
    are_visits_cheap = data.has_sigma and len(data.X) <= _FEW_ROWS
    if are_visits_cheap or plain_q > _COLLINEAR * q or data.basis is not None:
        return _by_visits(plan, favour, large, p)
    plan = _by_plain_moves(plan, _marginal_scores(regression), favour, large + _MORE_LARGE)
    return replace(plan, candidates=plan.candidates[is_single[plan.candidates]])


def _all_collapsed(regression: Regression, large_above: Floats) -> SweepPlan:
    rows, p = len(regression.likelihood.X), len(large_above)
    # Classes in wide data are separable, and moves under the plain likelihood then matter most.
    is_wide = np.sum(regression.leaders < 0) > rows
    rounds = 3 if is_wide else 1
    block_steps = rounds if is_wide or regression.is_softmax else 0
    return SweepPlan(
        np.zeros(p), large_above, np.ones(p), plain_rounds=rounds, plain_block_steps=block_steps
    )


def _by_visits(plan: SweepPlan, favour: Floats, large: float, p: int) -> SweepPlan:
    """Move the local scales of `p` single columns with the large coefficients integrated out."""
    large_rate = _LARGE_VISITS / max(large, _LARGE_VISITS)
    rate = np.minimum(_FAVOUR * favour, large_rate)
    rate *= _FAVOURITE_VISITS / max(rate.sum(), _FAVOURITE_VISITS)
    return replace(
        plan,
        collapse_above=_HELD_BELOW * plan.large_above,
        small_rate=np.minimum(rate + _RANDOM_VISITS / p, large_rate),
        large_rate=large_rate,
        block_steps=2,
        held_chunks=min(_CHUNKS, p // 16),
    )


def _by_scans(plan: SweepPlan) -> SweepPlan:
    """Move every local scale in turn, which tall data allow, in place of redrawing held ones."""
    return replace(
        plan,
        collapse_above=plan.large_above,
        small_rate=_VISITS_BESIDE_SCANS * plan.small_rate,
        large_rate=_VISITS_BESIDE_SCANS * plan.large_rate,
        held_chunks=0,
        scans=1,
    )


def _by_plain_moves(plan: SweepPlan, scores: Floats, favour: Floats, large: float) -> SweepPlan:
    """Move the local scales under the plain likelihood, more often the more of them are large."""
    p, ranks = len(scores), np.argsort(np.argsort(-np.abs(scores), kind="stable"))
    by_score = 1 / (10 + ranks) ** 1.5
    odds = _BY_SCORE * by_score / by_score.sum() + _BY_FAVOUR * favour / (favour.sum() or 1)
    return replace(
        plan,
        collapse_above=plan.large_above,
        large_rate=0.0,
        tau_steps=0,
        anchored_steps=0,
        block_steps=0,
        plain_block_steps=_PLAIN_BLOCK_STEPS,
        centred_steps=1,
        plain_rounds=_ROUNDS,
        plain_anchored_steps=2,
        births=round(_BIRTHS * large),
        plain_walks=round(_WALKS * large),
        plain_swaps=round(_PLAIN_SWAPS * large),
        plain_chunks=min(round(_PLAIN_CHUNKS * large), p // 8),
        scores=scores,
        candidates=np.repeat(np.arange(p, dtype=np.intc), 1 + (p * odds).astype(int)),
    )


def _marginal_scores(regression: Regression) -> Floats:
    """Score each penalized column in proportion to its correlation with the outcome."""
    data = regression.likelihood
    exposure = data.mass if data.exposure is None else data.exposure
    residual = data.y - exposure * data.y.sum() / exposure.sum()
    return residual @ data.X[: len(residual), regression.free :] / np.sqrt(regression.column_size)
