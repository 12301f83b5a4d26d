"""The mix of moves in a sweep, and how warm-up tunes it. Every plan samples the same posterior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from pmshrink._base.arrays import Floats, Ints
from pmshrink._gibbs import Grades, Logistic
from pmshrink.inference.gibbs.regression import Regression
from pmshrink.priors.mixture import ScaleMixture

# With q a coefficient's precision from the data alone and v its prior variance, a scale counts as
# large once v q reaches _LARGE. The v q of the held columns add up to at most _HELD.
_LARGE, _HELD = 0.5, 5.0
# Separable classes let tau soar. Under fixed thresholds the held v q grow with it, and the
# held coefficients then seldom move.
_HELD_IF_SEPARABLE = 2.0
# With at most this many columns, every round visits them all.
_ALWAYS_VISITED = 48
# With more, it visits about this many of each kind: columns whose scale is large, small ones at
# random, and "favourites", which are small now but were often large in warm-up.
_LARGE_VISITS, _RANDOM_VISITS, _FAVOURITE_VISITS = 64, 24, 96
_FAVOUR = 12.0  # a favourite's visit rate over the share of the time that it was large
# A round takes about as long as a pass over this many columns for each row.
_ROUND_COST = 30
_MOST_ROUNDS, _SWAPS, _BLOCKS = 4, 6, 32
# Latent variables slow the large scales down, so costly held blocks need not keep a faster pace.
_LATENT_PERIOD, _MANY_CELLS = 3, 1_000_000
# With more rows than this a plain swap costs more and succeeds less, so fewer are tried.
_PLAIN_SWAPS, _FEW_ROWS = 200, 100
# For each column, the table of partners has this many more places by score, and by warm-up.
_BY_SCORE, _BY_SHARE = 8, 8
# With this many rows for each large scale, q hardly falls as tau grows, and thresholds follow tau.
_ROWS_TO_SPARE, _TAU_POWER = 10, 0.85
# `quarter_above` over the usual tau / sigma. Thresholds that follow tau need it only further up.
# So do counts, whose noise can't vanish as it does under separation or a falling sigma.
_EARLY_QUARTERING, _LATE_QUARTERING = 2.5, 10.0
# In nanoseconds: a product in a Gram matrix; and for a light sweep, a column and a cell.
_PRODUCT, _LIGHT_COLUMN, _LIGHT_CELL = 0.03, 250, 1.2
# Light sweeps take as long as this many Gram matrices, of which the whole sweep then makes two.
_LIGHT_GRAMS, _MOST_LIGHT = 5, 50
_LIGHT_FOR_SLOW_CLASSES = 3
_FIRST_WINDOW = 10
_LAMBDA_GRID = np.logspace(-4, 12, 321)


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """The thresholds and counts of one predictor's moves. Arrays are by penalized column."""

    #: A coefficient is integrated out while its `lambda` is above this, and otherwise held.
    collapse_above: Floats
    #: A `lambda` above this is large.
    large_above: Floats
    #: The chance that a round visits a column whose scale is small, or large. 0: no visits.
    small_rate: Floats
    large_rate: float = 0.0
    #: The thresholds are for this `tau`, and fall with this power of it. 0: they are fixed.
    usual_tau: float = 1.0
    tau_power: float = 0.0
    #: The SD of the noisy copy of `log(tau)` that they follow.
    tau_noise: float = 0.5
    #: `collapse_above` is quartered once `tau / sigma` is past about this, and at each fourfold.
    quarter_above: float = np.inf
    #: A steeper choice of quarterings restrains `tau` more, and a flatter one makes needless ones.
    steepness: float = 2.5

    #: Each sweep is followed by this many without the collapsed moves.
    light_sweeps: int = 0
    #: Rounds of collapsed moves in a sweep, and the steps in each round.
    rounds: int = 1
    tau_steps: int = 2
    anchored_steps: int = 0
    sigma_steps: int = 2
    swaps: int = 0
    local_steps: int = 4
    #: Once in a sweep.
    held_blocks: int = 0
    conditional_steps: int = 1
    centred_steps: int = 3
    plain_steps: int = 1
    plain_swaps: int = 0
    #: Each block of held coefficients is moved once in this many sweeps.
    held_period: int = 1

    #: For plain swaps: each column's association with the outcome, whose signs align the
    #: coefficients, and a table of columns to propose, with each one at least once.
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    partners: Ints = field(default_factory=lambda: np.zeros(0, int))

    @property
    def times_partner(self) -> Ints:
        return np.bincount(self.partners)


class Survey(NamedTuple):
    """Sums over the rounds of a warm-up window."""

    rounds: int
    #: Two estimates: the count itself, and the sum of the chances of growing large while held.
    times_large: Floats
    log_tau: float
    log_sigma: float
    #: For a typical column of variance 1.
    log_q: float


def windows(sweeps: int) -> Iterator[int]:
    """Cut warm-up into windows of doubling length, of which the last takes what is left."""
    length = _FIRST_WINDOW
    while sweeps >= 3 * length:
        yield length
        sweeps, length = sweeps - length, 2 * length
    yield sweeps


def first_plan(regression: Regression, prior: ScaleMixture, tau: float) -> SweepPlan:
    """Make a plan from the data's shape, and a guess at `tau`."""
    rows, p = len(regression.likelihood.X), len(regression.column_size)
    # Classes in wide data are separable, and moves under the plain likelihood then matter most.
    plan = SweepPlan(np.zeros(p), np.zeros(p), np.zeros(p), plain_steps=3 if p > rows else 1)
    if prior.local != "half_t" or not p:
        return plan
    plan = replace(plan, large_rate=1.0, anchored_steps=2, swaps=min(_SWAPS, 1 + p // 8))
    if p > _ALWAYS_VISITED:
        # Further rounds under the same latent variables gain little.
        rounds = 1 if regression.likelihood.latent_count else round(p / (_ROUND_COST * rows))
        plan = replace(
            plan,
            rounds=min(max(rounds, 1), _MOST_ROUNDS),
            held_blocks=min(_BLOCKS, p // 16),
        )
    if regression.likelihood.latent_count and regression.likelihood.basis is None:
        plan = replace(
            plan,
            plain_swaps=min(p, round(_PLAIN_SWAPS * min(_FEW_ROWS / rows, 1) ** 2)),
            scores=_marginal_scores(regression),
            held_period=_LATENT_PERIOD if rows * p > _MANY_CELLS else 1,
        )
    if plan.plain_swaps and rows <= min(_FEW_ROWS, p) and _is_classes(regression):
        # Under separation the plain walks carry tau and c, at a fraction of these walks' cost.
        plan = replace(plan, tau_steps=1, anchored_steps=1, centred_steps=1)
    sigma = regression.likelihood.parameters.get("sigma", 1.0)
    q = regression.mass / regression.noise_sd**2
    guess = Survey(1, np.zeros((2, p)), np.log(tau), float(np.log(sigma)), np.log(q))
    return revised(plan, regression, prior, [guess])


def revised(
    plan: SweepPlan, regression: Regression, prior: ScaleMixture, surveys: Sequence[Survey]
) -> SweepPlan:
    """Revise a plan to suit what all the chains have just seen."""
    rounds = sum(survey.rounds for survey in surveys)
    if not rounds:
        return plan
    tau = np.exp(sum(survey.log_tau for survey in surveys) / rounds)
    sigma = np.exp(sum(survey.log_sigma for survey in surveys) / rounds)
    typical = tau**2 * np.exp(sum(survey.log_q for survey in surveys) / rounds)
    size = regression.column_size
    large_above = np.sqrt(_LARGE / (typical * size))
    share, chance = np.sum([survey.times_large for survey in surveys], axis=0) / rounds
    if plan.plain_swaps:
        plan = replace(plan, partners=_partners(plan.scores, share))
    if len(size) <= _ALWAYS_VISITED:
        return replace(plan, large_above=large_above, small_rate=np.ones(len(size)))

    large_rate = _LARGE_VISITS / max(share.sum(), _LARGE_VISITS)
    # What the prior alone would give a column says nothing in its favour.
    likely = (share + chance) / 2
    favour = np.minimum(_FAVOUR * np.maximum(likely - likely.mean(), 0), large_rate)
    favour *= _FAVOURITE_VISITS / max(favour.sum(), _FAVOURITE_VISITS)
    follows_tau = prior.tau is None and len(regression.likelihood.X) > _ROWS_TO_SPARE * share.sum()
    seldom_trapped = follows_tau or regression.likelihood.centre is not None
    held = _HELD_IF_SEPARABLE if plan.plain_swaps and not follows_tau else _HELD
    collapse_above = _collapse_thresholds(typical * size, prior.local_df, held)
    return replace(
        plan,
        light_sweeps=_light_sweeps(regression, 2 * stdtr(prior.local_df, -collapse_above).sum()),
        collapse_above=collapse_above,
        large_above=large_above,
        small_rate=np.minimum(favour + _RANDOM_VISITS / len(size), large_rate),
        large_rate=large_rate,
        usual_tau=tau,
        tau_power=_TAU_POWER if follows_tau else 0.0,
        quarter_above=tau / sigma * (_LATE_QUARTERING if seldom_trapped else _EARLY_QUARTERING),
    )


def for_a_long_run(plan: SweepPlan, regression: Regression) -> SweepPlan:
    """Add light sweeps for classes whose tau is slow, as they have no collapsed walk of it."""
    if not regression.is_softmax or not (plan.plain_swaps and _is_classes(regression)):
        return plan
    return replace(plan, light_sweeps=max(plan.light_sweeps, _LIGHT_FOR_SLOW_CLASSES))


def _light_sweeps(regression: Regression, collapsed: float) -> int:
    """Count the light sweeps, which pay where more columns are collapsed than there are rows."""
    rows, p = len(regression.likelihood.X), len(regression.column_size)
    if collapsed <= rows or regression.likelihood.basis is not None or not _is_classes(regression):
        return 0
    gram, light = _PRODUCT * collapsed * rows**2, p * (_LIGHT_COLUMN + _LIGHT_CELL * rows)
    return min(int(_LIGHT_GRAMS * gram / light), _MOST_LIGHT)


def _is_classes(regression: Regression) -> bool:
    """Tell whether the rows are logistic, with few enough trials to be separable."""
    is_logistic = issubclass(regression.kernel, Logistic | Grades)
    return is_logistic and regression.likelihood.centre is None


def _marginal_scores(regression: Regression) -> Floats:
    """Score each penalized column in proportion to its correlation with the outcome."""
    data = regression.likelihood
    residual = data.y - data.mass * data.y.sum() / data.mass.sum()
    return residual @ data.X[: len(residual), regression.free :] / np.sqrt(regression.column_size)


def _partners(scores: Floats, share: Floats) -> Ints:
    """List the columns for plain swaps, most often those that score high or were often large."""
    p = len(scores)
    by_score = 1 / (10 + np.argsort(np.argsort(-np.abs(scores), kind="stable"))) ** 1.5
    by_share = np.maximum(share - share.mean(), 0)
    odds = _BY_SCORE * by_score / by_score.sum() + _BY_SHARE * by_share / (by_share.sum() or 1)
    return np.repeat(np.arange(p), 1 + (p * odds).astype(int))


def _collapse_thresholds(information: Floats, df: float, held: float) -> Floats:
    """Find thresholds at one v q for all columns: the highest that holds at most `held` in all."""
    tail = 2 * stdtr(df, -_LAMBDA_GRID)
    held_squares = np.cumsum(-np.diff(tail) * _LAMBDA_GRID[1:] * _LAMBDA_GRID[:-1])
    for level in _LARGE * 0.7 ** np.arange(40):
        thresholds = np.sqrt(level / information)
        if information @ np.interp(thresholds, _LAMBDA_GRID[1:], held_squares) <= held:
            return thresholds
    return np.zeros(len(information))
